import json
import math
import random
import signal
from collections import deque
from dataclasses import asdict

import pytest

import sweeprun
from sweeprun import UsageError
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import INHERITED, Trial, read_search
from sweeprun.study.search.climbing import Climber
from sweeprun.study.search.request import SearchRequest
from sweeprun.study.search.space import Range
from tests.support import TINY_FLAGS, WORM, wait_until

SPACE = {f"x{nth}": Range(0.0, 1.0) for nth in range(12)}
START, TOP = dict.fromkeys(SPACE, 0.5), [0.1, 0.9] * 6


def gap(trial):
    return math.dist(trial.parameters.values(), TOP)


def climbed(start=START, at_once=1, reopen_at=None, allows=lambda _: True):
    """Scores are noisy, a tenth of the bodies fall, and each is handicapped by how unlike its parent it is."""
    rng, trials, under_way, climber = random.Random(0), [], deque(), Climber(SPACE, 0, [])
    for ended in range(1, 201):
        if ended == reopen_at:
            trials = [Trial(**json.loads(json.dumps(asdict(trial)))) for trial in trials]
            under_way, climber = deque(t for t in trials if t.state == "running"), Climber(SPACE, 0, trials)
        while len(under_way) < at_once and (asked := climber.ask(None if trials else start)):
            trials.append(asked), under_way.append(asked)
        trial = under_way.popleft()
        parent = trials[int(trial.parent)] if trial.parent else trial
        assert parent is trial or parent.state == "scored"
        if allows(trial.parameters):
            score = 10 - gap(trial) ** 2 - math.dist(trial.parameters.values(), parent.parameters.values()) ** 2
            trial.values = [rng.gauss(score, 0.1) * (rng.random() > 0.1)]
            trial.state, trial.name, trial.finished_as = "scored", str(trial.number), ended
        else:
            trial.state = "rejected"
        climber.tell(trial)
    return [trial for trial in trials if trial.values]


@pytest.mark.parametrize("how", [{}, {"at_once": 40}, {"reopen_at": 190, "at_once": 3}, {"start": None}])
def test_it_climbs_in_spite_of_noise_falls_and_the_handicap(how):
    first, *_ = trials = climbed(**how)
    assert min(map(gap, trials[-11:])) < (0.75 if how.get("at_once") == 40 else 0.5) * gap(first)


def test_it_keeps_to_what_is_allowed_though_the_start_is_not():
    trials = climbed(allows=lambda at: at["x1"] + at["x3"] < 0.9)
    assert len(trials) > 100 and min(map(gap, trials[-11:])) < 0.7 * gap(trials[0])


def test_it_refuses_choices():
    with pytest.raises(UsageError, match="climb needs ranges alone"):
        SearchRequest({"template": lambda _: WORM, "vary": {"kind": ["a", "b"]}, "sampler": "climb"})


@pytest.mark.in_process
def test_after_a_kill_the_policy_is_still_handed_on_and_the_final_is_from_scratch(cli):
    (cli.folder / "worm.xml").write_text(WORM)
    flags = "--vary torque:*=0.5:2 --vary size=0.8:1.2 --where size<1.1 --sampler climb --trials 5 --final-seeds 2 -j 1"
    launcher = cli.start("search", "worm.xml", "--steps", 512, *flags.split(), *TINY_FLAGS)
    wait_until(lambda: len(list(cli.folder.glob("runs/runs/*/result.json"))) > 2)
    launcher.send_signal(signal.SIGKILL)
    launcher.communicate()
    cli("continue", "-j", 1)
    records, search = sweeprun.read_results(out := cli.folder / "runs"), read_search(OutputFolder(out))
    assert [trial.inherits for trial in search.counted] == [False, *[True] * 4]
    assert all(trial.parameters["size"] < 1.1 for trial in search.counted)
    assert sum(record.settings["init_from"] == INHERITED for record in records) == 4
    assert {record.settings["init_from"] for record in records if (record.race or {}).get("fresh")} == {None}
