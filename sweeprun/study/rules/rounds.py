"""The rounds of a race and of halving, and who survives each. This sees only scores, so benchmarks can replay it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sweeprun.results.seed_scores import SeedScores, in_order

# Before this, eprewmean says little about how a body will end up.
DEFAULT_MIN_STEPS = 100_000
FEWEST_IN_A_RACE = 3  # seeds


class Round(NamedTuple):
    """By default, all that was proposed trains to its end."""

    seeds: range | None = None  # counted from the first
    share: float = 1.0  # of the steps
    most_kept: int = 0
    is_final: bool = False  # its seeds have had no part in choosing anybody
    steps: int | None = None  # in place of a share
    kept_share: float = 0.0  # of those who enter it, if that is more than `most_kept`
    clearly_behind: float = math.inf  # in standard errors

    @property
    def is_early(self) -> bool:
        return self.share < 1 or self.steps is not None

    def until(self, steps: int) -> int | None:
        """Where a run of that length pauses."""
        return self.steps or (round(self.share * steps) if self.is_early else None)

    def kept_of(self, entrants: int) -> int:
        return max(self.most_kept, math.ceil(self.kept_share * entrants - 1e-9))


@dataclass(frozen=True)
class RaceRules:
    early_cuts: tuple[tuple[float, float, int], ...]  # at a share of the steps, keep a share of the field, or so many
    small_field: int  # up to this many, early cuts would save little
    contenders: float  # the share of those that train to the end which gets more seeds
    final_seeds: float  # the share of a robot's seeds that is kept for the final
    clearly_behind: float

    def rounds(self, entrants: int, seeds: int) -> list[Round]:
        choosing = seeds - math.ceil(self.final_seeds * seeds) if entrants > 2 else 0
        rounds, left = [], entrants
        finalists = max(2, round(entrants ** (1 / 3)) - 1)
        for share, kept, fewest in self.early_cuts if entrants > self.small_field else ():
            left = max(fewest, round(entrants * kept))
            rounds.append(Round(range(1), share, left))
        for count in range(1, choosing):
            contenders = math.ceil(left * self.contenders ** (count / (choosing - 1)))
            rounds.append(Round(range(count), 1.0, max(finalists + 1, contenders)))
        if choosing:
            # One seed is too little to tell the last finalist from the next robot.
            rounds.append(Round(range(choosing), 1.0, finalists + (choosing == 1)))
        heats = [each._replace(clearly_behind=self.clearly_behind) for each in rounds]
        return [*heats, Round(range(choosing, seeds), is_final=True)]


# The first cut is mild and the second late: the best body may fall over at first, and take the lead only near the end.
# Most seeds are kept for the final: nothing else gives an interval that can be trusted.
STANDARD_RACE = RaceRules(
    early_cuts=((0.3, 0.6, 12), (0.8, 1 / 3, 6)), small_field=12, contenders=1 / 3, final_seeds=0.6, clearly_behind=2.0
)


def halving_rounds(factor: int, min_steps: int | None, steps: int) -> list[Round]:
    """A rung is the full-length run stopped at an earlier step, which the next rung or a later launch continues."""
    rung, rounds = min_steps or max(DEFAULT_MIN_STEPS, math.ceil(steps / factor**2)), []
    while rung < steps:
        rounds.append(Round(steps=rung, kept_share=1 / factor))
        rung *= factor
    return [*rounds, Round()]


def runs_in_all(rounds: Sequence[Round], entrants: int, steps: int) -> float:
    """In full runs' worth of steps for each seed that was proposed, if no robot is dropped for being clearly behind."""
    runs, done = 0.0, dict[int, float]()
    for each in rounds:
        share, places = min(1, (each.until(steps) or steps) / steps), each.seeds or range(1)
        runs += entrants * sum(share - done.get(place, 0) for place in places)
        done, entrants = done | dict.fromkeys(places, share), min(entrants, each.kept_of(entrants))
    return runs


def survivors(
    ended: Round, scores: Sequence[SeedScores], earlier: Sequence[SeedScores | None], tie_breakers: Sequence[str]
) -> list[int]:
    """The best few, less those clearly behind. The runner-up always stays, to measure the winner against."""
    if ended.share < 1:
        scores = [_looking_ahead(now, before) for now, before in zip(scores, earlier, strict=True)]
    # Early on, a robot may lack a score only because none of its episodes has ended.
    order = [
        i for i in in_order(scores, tie_breakers) if scores[i].may_win or (ended.is_early and not scores[i].barred)
    ]
    if not any(each.may_win and not each.nulls for each in scores) and ended.is_early:
        return order
    order = order[: ended.kept_of(len(scores))]
    if not (variances := [each.variance for each in scores if each.may_win and len(each.values) > 1]):
        return order
    # Two seeds say little of one robot's spread, so all share theirs. The median keeps a wild one from widening it.
    first, usual = scores[order[0]], 2 * statistics.median(variances)

    def is_clearly_behind(other: SeedScores) -> bool:
        error = math.sqrt(usual / len(first.values) + usual / max(1, len(other.values)))
        return (first.mean or 0) - (other.mean or 0) > ended.clearly_behind * error

    return order[:2] + [index for index in order[2:] if not is_clearly_behind(scores[index])]


def _looking_ahead(scores: SeedScores, earlier: SeedScores | None) -> SeedScores:
    """A robot that has trained only in part is taken to gain as much again as it has since the round before."""
    if earlier is None or earlier.mean is None or scores.mean is None:
        return scores
    return replace(scores, values=[value + max(0, scores.mean - earlier.mean) for value in scores.values])
