"""One robot's scores over its seeds, and what they can tell."""

import heapq
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from sweeprun.results.criterion import Criterion
from sweeprun.results.record import Result

# These say nothing about a robot yet. Any other run without a score counts against it.
_UNFINISHED = ("pending", "running", "interrupted")
# Each robot is tested against the leader and this many others, so that a large ranking takes linear time.
_STRONGEST = 5


@dataclass(frozen=True)
class SeedScores:
    values: list[float]
    nulls: int = 0  # seeds that ended without one that counts
    barred: bool = False  # all of its values are from flagged runs, so it may not win
    seeds: tuple[int, ...] = ()  # of the values
    parts: tuple["SeedScores", ...] = ()  # each task's, where the values are mean ranks
    least_margin: float = 0.0

    @classmethod
    def of_values(cls, values: Sequence[float | None]) -> Self:
        return cls([value for value in values if value is not None], values.count(None))

    @classmethod
    def of(cls, records: Iterable[Result], criterion: Criterion) -> Self:
        ended = [(record, criterion.value(record)) for record in records if record.status not in _UNFINISHED]
        scored = [(record, value) for record, value in ended if value is not None]
        sound = [(record, value) for record, value in scored if not criterion.barring(record)]
        counted = sound or scored
        seeds = tuple(record.seed for record, _ in counted)
        return cls([value for _, value in counted], len(ended) - len(counted), bool(scored) and not sound, seeds)

    @cached_property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None

    @property
    def may_win(self) -> bool:
        return bool(self.values) and not self.barred

    @cached_property
    def variance(self) -> float:
        """Between seeds."""
        mean = self.mean or 0
        return sum((value - mean) * (value - mean) for value in self.values) / (len(self.values) - 1)

    @cached_property
    def margin(self) -> float | None:
        """Half of the mean's 95% confidence interval."""
        count = len(self.values)
        return max(self.least_margin, _t_critical(count - 1) * math.sqrt(self.variance / count)) if count > 1 else None

    def standing(self, reached: tuple[float, ...] = ()) -> tuple[bool, bool, tuple[float, ...], bool, float]:
        """Sorts best first. Going further comes first, and a lucky seed must not lift a robot whose others failed."""
        return self.mean is None, self.barred, tuple(-far for far in reached), self.nulls > 0, -(self.mean or 0)

    def lead_over(self, other: "SeedScores") -> tuple[float, float | None]:
        """The difference of the means, and half of Welch's 95% interval for it."""
        lead = (self.mean or 0) - (other.mean or 0)
        if len(self.values) < 2 or len(other.values) < 2:
            return lead, None
        ours, theirs = self.variance / len(self.values), other.variance / len(other.values)
        if not 0 < ours + theirs < math.inf:
            return lead, ours + theirs
        share = ours / (ours + theirs)
        freedom = 1 / (share**2 / (len(self.values) - 1) + (1 - share) ** 2 / (len(other.values) - 1))
        return lead, _t_critical(freedom) * math.sqrt(ours + theirs)

    def surely_beats(self, other: "SeedScores") -> bool:
        lead, margin = self.lead_over(other)
        # Ranks hide how close the scores behind them were, so those must bear the lead out too.
        pairs = list(zip(self.parts, other.parts, strict=False))
        sure_wins = sum(ours.surely_beats(theirs) for ours, theirs in pairs)
        losses = sum(ours.lead_over(theirs)[0] < 0 for ours, theirs in pairs)
        return margin is not None and lead > margin and (not pairs or sure_wins > losses)


def in_order(scores: Sequence[SeedScores], tie_breakers: Sequence[str]) -> list[int]:
    return sorted(range(len(scores)), key=lambda index: (scores[index].standing(), tie_breakers[index]))


def tied_with_first(best_first: Sequence[SeedScores]) -> list[int]:
    """A robot may be the best unless some other surely beats it. So one wild leader does not tie them all."""
    several = {index: each for index, each in enumerate(best_first) if each.margin is not None}
    if 0 not in several:
        return []
    strongest = heapq.nlargest(_STRONGEST, several.values(), key=lambda each: (each.mean or 0) - (each.margin or 0))
    judges = [several.pop(0), *(each for each in strongest if not each.nulls)]
    return [index for index, each in several.items() if not any(judge.surely_beats(each) for judge in judges)]


def as_finalists(scores: Sequence[SeedScores]) -> list[SeedScores]:
    """A few seeds may agree by chance, and the winner's most of all. So none is taken for steadier than all are."""
    several = [each for each in scores if len(each.values) > 1]
    if not (freedom := sum(len(each.values) - 1 for each in several)):
        return list(scores)
    spread = math.sqrt(sum(each.variance * (len(each.values) - 1) for each in several) / freedom)
    return [replace(each, least_margin=_t_critical(freedom) * spread / math.sqrt(len(each.values))) for each in scores]


def _t_critical(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit  # slow to import, and one seed does without

    return float(stdtrit(degrees_of_freedom, 0.975))
