from dataclasses import replace

from sweeprun.results.seed_scores import SeedScores
from sweeprun.sweep.selection.race_rules import STANDARD_RACE

NAMES = [f"b{index:02}" for index in range(20)]


def test_another_set_of_rules_cuts_otherwise():
    scores = {entrant: SeedScores([entrant]) for entrant in range(20)}
    assert STANDARD_RACE.start(NAMES, 5).after(scores).left == list(range(19, 7, -1))
    assert replace(STANDARD_RACE, early_cuts=((0.5, 0.1, 3),)).start(NAMES, 5).after(scores).left == [19, 18, 17]


def test_an_early_round_without_scores_drops_only_the_flagged():
    scores = {entrant: SeedScores([], nulls=1) for entrant in range(20)} | {0: SeedScores([9.0], barred=True)}
    assert STANDARD_RACE.start(NAMES, 5).after(scores).left == list(range(1, 20))
