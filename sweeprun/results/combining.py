"""One score for a body from its scores on several tasks."""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from sweeprun.results.seed_scores import SeedScores

MEAN_RANK, WORST, WEIGHTS = WAYS = ("mean_rank", "worst", "weights")
ByTask = Mapping[str, SeedScores]


def combine(bodies: Sequence[ByTask], way: str, weights: Mapping[str, float]) -> list[SeedScores]:
    """A mean rank comes out negated, so that higher is better for all three ways."""
    whole = [body for body in bodies if all(body[task].may_win for task in weights)]
    means = {task: sorted(body[task].mean or 0 for body in whole) for task in weights}
    return [_combined(body, way, weights, means) for body in bodies]


def _rank_among(value: float, others: list[float]) -> float:
    """Ties share their places."""
    low, high = bisect_left(others, value), bisect_right(others, value)
    return 1 + len(others) - high + (high - low) / 2


def _combined(body: ByTask, way: str, weights: Mapping[str, float], means: Mapping[str, list[float]]) -> SeedScores:
    nulls, barred = sum(body[task].nulls for task in weights), any(body[task].barred for task in weights)
    if not all(body[task].values for task in weights):
        return SeedScores([], nulls)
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
    parts = tuple(body[task] for task in weights) if way == MEAN_RANK else ()
    return SeedScores([value - statistics.fmean(single) + exact for value in single], nulls, barred, seeds, parts)
