from dataclasses import replace

from sweeprun.results.seed_scores import SeedScores
from sweeprun.study.rules.rounds import STANDARD_RACE, halving_rounds, survivors


def after_the_first(rounds, scores, names=None):
    return survivors(rounds[0], scores, [None] * len(scores), names or [f"b{index:02}" for index in range(len(scores))])


def test_another_set_of_rules_cuts_otherwise():
    scores = [SeedScores([entrant]) for entrant in range(20)]
    assert after_the_first(STANDARD_RACE.rounds(20, 5), scores) == list(range(19, 7, -1))
    assert after_the_first(replace(STANDARD_RACE, early_cuts=((0.5, 0.1, 3),)).rounds(20, 5), scores) == [19, 18, 17]


def test_an_early_round_without_scores_drops_only_the_flagged():
    scores = [SeedScores([9.0], barred=True), *[SeedScores([], nulls=1)] * 19]
    assert after_the_first(STANDARD_RACE.rounds(20, 5), scores) == list(range(1, 20))


def test_rungs():
    assert [each.steps for each in halving_rounds(3, 100, 900)] == [100, 300, None]
    assert [each.steps for each in halving_rounds(3, 100, 1000)] == [100, 300, 900, None]
    assert [each.steps for each in halving_rounds(3, None, 9_000_000)] == [1_000_000, 3_000_000, None]


def test_halving_rounds_up_puts_nulls_last_and_breaks_ties_without_the_order():
    def scores(*values):
        return [SeedScores.of_values([value]) for value in values]

    assert after_the_first(halving_rounds(3, 1, 9), scores(None, -5, 2, 1)) == [2, 3]
    assert after_the_first(halving_rounds(2, 1, 9), scores(None, None, None, -5), list("dcba")) == [3, 2]
