"""One robot's scores over its seeds, and what they can tell."""

import heapq
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import withdrawn_as
from sweeprun.results.record import Result

# These say nothing about a robot yet. Any other run without a score counts against it.
_UNFINISHED = ("pending", "running", "interrupted")
# Each robot is tested against the leader and this many others, so that a large ranking takes linear time.
_STRONGEST = 5
_PEERS = 10  # whose spread a robot shares. Those far behind may vary on quite another scale

Interval = tuple[float, float]
# Seeds, of two robots together. If each seed learns or not by chance, fewer look like a clear win over 5% of the time.
FEWEST_TO_BE_SURE = 6


@dataclass(frozen=True)
class SeedScores:
    values: list[float]
    nulls: int = 0  # seeds that ended without one that counts
    barred: bool = False  # all of its values are from flagged runs, or it was withdrawn, so it may not win
    seeds: tuple[int, ...] = ()  # of the values
    bounds: Interval | None = None  # of a mean rank, whose single seeds hide how close the scores behind them were
    least_margin: float = 0.0
    least_lead: float = 0.0  # that is sure, for a standard error of one seed's spread

    @classmethod
    def of_values(cls, values: Sequence[float | None]) -> Self:
        return cls([value for value in values if value is not None], values.count(None))

    @classmethod
    def of(cls, records: Sequence[Result], criterion: Criterion) -> Self:
        ended = [(record, criterion.value(record)) for record in records if record.status not in _UNFINISHED]
        scored = [(record, value) for record, value in ended if value is not None]
        sound = [(record, value) for record, value in scored if not criterion.barring(record)]
        counted = sound or scored
        seeds = tuple(record.seed for record, _ in counted)
        barred = (bool(scored) and not sound) or (bool(records) and all(map(withdrawn_as, records)))
        return cls([value for _, value in counted], len(ended) - len(counted), barred, seeds)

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
        """Half of the mean's 95% confidence interval, or its longer side."""
        count = len(self.values)
        if self.bounds:
            return max(abs(end - (self.mean or 0)) for end in self.bounds)
        return max(self.least_margin, _t_critical(count - 1) * math.sqrt(self.variance / count)) if count > 1 else None

    def standing(self, reached: tuple[float, ...] = ()) -> tuple[bool, bool, tuple[float, ...], bool, float]:
        """Sorts best first. Going further comes first, and a lucky seed must not lift a robot whose others failed."""
        return self.mean is None, self.barred, tuple(-far for far in reached), self.nulls > 0, -(self.mean or 0)

    def lead_over(self, other: "SeedScores") -> tuple[float, float | None]:
        """The difference of the means, and half of its 95% interval: Welch's, or its rivals' if that is wider."""
        lead, counts = (self.mean or 0) - (other.mean or 0), (len(self.values), len(other.values))
        if min(counts) < 2:
            return lead, None
        ours, theirs = self.variance / counts[0], other.variance / counts[1]
        floor = self.least_lead * math.sqrt(1 / counts[0] + 1 / counts[1])
        if not 0 < ours + theirs < math.inf:
            return lead, max(floor, ours + theirs)
        share = ours / (ours + theirs)
        freedom = 1 / (share**2 / (counts[0] - 1) + (1 - share) ** 2 / (counts[1] - 1))
        return lead, max(floor, _t_critical(freedom) * math.sqrt(ours + theirs))

    def lead_interval(self, other: "SeedScores") -> Interval | None:
        if self.bounds and other.bounds:
            return self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]
        return around(*self.lead_over(other))

    def surely_beats(self, other: "SeedScores") -> bool:
        interval = self.lead_interval(other)
        return interval is not None and interval[0] > 0 and len(self.values) + len(other.values) >= FEWEST_TO_BE_SURE


def around(centre: float | None, margin: float | None) -> Interval | None:
    return None if centre is None or margin is None else (centre - margin, centre + margin)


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


def _pooled(scores: Sequence[SeedScores]) -> tuple[float, int]:
    """The spread between seeds that they have in common, and its degrees of freedom."""
    several = [each for each in scores if len(each.values) > 1]
    freedom = sum(len(each.values) - 1 for each in several)
    return math.sqrt(sum(each.variance * (len(each.values) - 1) for each in several) / (freedom or 1)), freedom


def as_finalists(scores: Sequence[SeedScores]) -> list[SeedScores]:
    """A few seeds may agree by chance, and the winner's most of all. So none is taken for steadier than all are."""
    spread, freedom = _pooled(scores)
    if not freedom:
        return list(scores)
    return [replace(each, least_margin=_t_critical(freedom) * spread / math.sqrt(len(each.values))) for each in scores]


def as_rivals(best_first: Sequence[SeedScores], picked_among: int) -> list[SeedScores]:
    """A lead must stand out from the spread of those next behind, at a level that is shared by all who might lead."""
    several = [each for each in best_first if len(each.values) > 1]
    pooled = {id(each): _pooled(several[place : place + _PEERS]) for place, each in enumerate(several)}
    least = {key: spread * _t_critical(freedom, picked_among) for key, (spread, freedom) in pooled.items()}
    return [replace(each, least_lead=least.get(id(each), 0.0)) for each in best_first]


def ranges_apart(scores: Sequence[SeedScores]) -> list[Interval]:
    """Around each mean, so wide that two robots' order is sure if theirs do not overlap."""
    spread, freedom = _pooled(scores)
    critical = _t_critical(freedom) if freedom else 0.0

    def around_mean(each: SeedScores) -> Interval:
        margin = critical * max(spread, _pooled([each])[0]) / math.sqrt(2 * len(each.values))
        return (each.mean or 0) - margin, (each.mean or 0) + margin

    return list(map(around_mean, scores))


@lru_cache(maxsize=256)
def _t_critical(degrees_of_freedom: float, robots: int = 2) -> float:
    """Any of the robots may be the lucky one, so they share the 5%. For two, that is the two-sided test."""
    from scipy.special import stdtrit  # slow to import, and one seed does without

    return float(stdtrit(degrees_of_freedom, 1 - 0.05 / max(2, robots)))
