"""The rules of a race: its rounds, and who goes on from each. They see only scores, so they can be replayed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sweeprun.results.seed_scores import SeedScores

FEWEST_SEEDS = 3
# benchmarks/winner.py replays these on recorded runs.
# A cut comes at a share of the steps. It keeps a share of the field, and at least so many.
# The first is mild and the second late: the best body may fall over at first, and take the lead only near the end.
_EARLY_CUTS = ((0.3, 0.6, 12), (0.8, 1 / 3, 6))
_SMALL_FIELD = 12  # cuts would save little
_CONTENDERS = 1 / 3  # of those that train to the end
_CLEARLY = 2.0  # standard errors


class Round(NamedTuple):
    seeds: range  # counted from the first
    share: float  # of the steps
    most_kept: int
    is_final: bool = False


def rounds_for(entrants: int, seeds: int) -> list[Round]:
    """Most of a robot's seeds are kept for the final: nothing else gives an interval that can be trusted."""
    choosing = seeds - math.ceil(0.6 * seeds)
    rounds, left = [], entrants
    finalists = max(2, round(entrants ** (1 / 3)) - 1)
    for share, kept, fewest in _EARLY_CUTS if entrants > _SMALL_FIELD else ():
        left = max(fewest, round(entrants * kept))
        rounds.append(Round(range(1), share, left))
    if entrants <= 2:
        choosing = 0
    for count in range(1, choosing):
        contenders = math.ceil(left * _CONTENDERS ** (count / (choosing - 1)))
        rounds.append(Round(range(count), 1.0, max(finalists + 1, contenders)))
    if choosing:
        # One seed is too little to tell the last finalist from the next robot.
        rounds.append(Round(range(choosing), 1.0, finalists + (choosing == 1)))
    return [*rounds, Round(range(choosing, seeds), 1.0, 1, is_final=True)]


def looking_ahead(scores: SeedScores, earlier: SeedScores | None) -> SeedScores:
    """A robot that has trained only in part is taken to gain as much again as it has since the round before."""
    if earlier is None or earlier.mean is None or scores.mean is None:
        return scores
    return replace(scores, values=[value + max(0, scores.mean - earlier.mean) for value in scores.values])


def in_order(scores: Sequence[SeedScores], tie_breakers: Sequence[str]) -> list[int]:
    return sorted(range(len(scores)), key=lambda index: (scores[index].standing(), tie_breakers[index]))


def survivors(scores: Sequence[SeedScores], tie_breakers: Sequence[str], most_kept: int) -> list[int]:
    """The best few, less those that are clearly behind. The runner-up always stays, to measure the winner against."""
    order = [index for index in in_order(scores, tie_breakers) if scores[index].may_win][:most_kept]
    variances = [each.variance for each in scores if each.may_win and len(each.values) > 1]
    if not variances or not order:
        return order
    # Two seeds say little of one robot's spread, so all share theirs. The median keeps a wild one from widening it.
    first, usual = scores[order[0]], 2 * statistics.median(variances)

    def is_close(other: SeedScores) -> bool:
        error = math.sqrt(usual / len(first.values) + usual / len(other.values))
        return first.lead_over(other)[0] <= _CLEARLY * error

    return order[:2] + [index for index in order[2:] if is_close(scores[index])]
