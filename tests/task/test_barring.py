"""A score that is known to be wrong wins nothing."""

import pytest

from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.ranking import leaders
from sweeprun.task.evaluation.watchers import Episode
from tests.task.bodies import DOG


def winner(flags, rank_by, allow=None):
    records = [
        Result(robot=name, name=name, run_id=name, status="done", task="t", eprewmean=score, distance=score, flags=own)
        for name, score, own in (("doubtful", 2.0, flags), ("sound", 1.0, []))
    ]
    return leaders(records, Criterion().but(rank_by, allow))[0].name


@pytest.mark.parametrize(("fault", "flag"), [("unstable", "blew_up"), ("dropped_contacts", "dropped_contacts")])
def test_an_evaluation_on_broken_physics_wins_only_if_allowed(player, fault, flag):
    flags = [caution.flag for caution in player(DOG).physics_cautions([Episode(), Episode(**{fault: True})])]
    assert winner(flags, "distance") == "sound"
    assert winner(flags, "distance", allow=flag) == "doubtful"


def test_a_reward_on_its_own_scale_bars_only_a_fitness_that_reads_it():
    assert winner(["scaled_reward"], "eprewmean") == "sound"
    assert winner(["scaled_reward"], "distance") == "doubtful"
