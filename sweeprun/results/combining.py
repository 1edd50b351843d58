"""One score for a body from its scores on several tasks."""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sweeprun.results.seed_scores import Interval, SeedScores, ranges_apart

MEAN_RANK, WORST, WEIGHTS = WAYS = ("mean_rank", "worst", "weights")
ByTask = Mapping[str, SeedScores]


def combine(bodies: Sequence[ByTask], way: str, weights: Mapping[str, float]) -> list[SeedScores]:
    """A mean rank comes out negated, so that higher is better for all three ways."""
    whole = {place: body for place, body in enumerate(bodies) if all(body[task].may_win for task in weights)}
    means = {task: sorted(body[task].mean or 0 for body in whole.values()) for task in weights}
    scores = [_combined(body, way, weights, means) for body in bodies]
    if way == MEAN_RANK:
        by_task = [_possible_places([body[task] for body in whole.values()]) for task in weights]
        for place, own in zip(whole, zip(*by_task, strict=True), strict=True):
            best, worst = (statistics.fmean(ends, list(weights.values())) for ends in zip(*own, strict=True))
            if len(scores[place].values) > 1:
                scores[place] = replace(scores[place], bounds=(-worst, -best))
    return scores


def _possible_places(scores: Sequence[SeedScores]) -> list[Interval]:
    """On one task, each robot is behind all who surely beat it, and ahead of all whom it surely beats."""
    ranges, count = ranges_apart(scores), len(scores)
    lows, highs = sorted(low for low, _ in ranges), sorted(high for _, high in ranges)
    return [(1 + count - bisect_right(lows, high), count - bisect_left(highs, low)) for low, high in ranges]


def _rank_among(value: float, others: list[float]) -> float:
    """Ties share their places."""
    low, high = bisect_left(others, value), bisect_right(others, value)
    return 1 + len(others) - high + (high - low) / 2


def _combined(body: ByTask, way: str, weights: Mapping[str, float], means: Mapping[str, list[float]]) -> SeedScores:
    nulls, barred = sum(body[task].nulls for task in weights), any(body[task].barred for task in weights)
    if not all(body[task].values for task in weights):
        return SeedScores([], nulls, barred)
    if way == WORST:
        worst = min((body[task] for task in weights), key=lambda scores: scores.mean or 0)
        return SeedScores(worst.values, nulls, barred, worst.seeds)
    others = {task: list(means[task]) for task in weights} if way == MEAN_RANK else {}
    if not barred:
        for task, theirs in others.items():
            theirs.remove(body[task].mean or 0)

    def score(values: Mapping[str, float]) -> float:
        if way == WEIGHTS:
            return sum(weight * values[task] for task, weight in weights.items())
        ranks = [_rank_among(values[task], others[task]) for task in weights]
        return -statistics.fmean(ranks, list(weights.values()))

    # The score is that of the tasks' means. The single seeds give only its spread.
    exact = score({task: body[task].mean or 0 for task in weights})
    by_seed = {task: dict(zip(body[task].seeds, body[task].values, strict=True)) for task in weights}
    seeds = tuple(sorted(set.intersection(*map(set, by_seed.values()))))
    single = [score({task: by_seed[task][seed] for task in weights}) for seed in seeds] or [exact]
    return SeedScores([value - statistics.fmean(single) + exact for value in single], nulls, barred, seeds)
