"""Halving's rungs, and who goes on from each. This sees only scores, so benchmarks/halving.py can replay it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sweeprun.results.seed_scores import SeedScores, in_order

# Measured in docs/ranking.md: before this, eprewmean says little about how a body will end up.
DEFAULT_MIN_STEPS = 100_000


@dataclass(frozen=True)
class HalvingRules:
    factor: int
    min_steps: int | None = None

    def rungs(self, steps: int) -> list[int]:
        """The steps of each rung before the full length."""
        budget, budgets = self.min_steps or max(DEFAULT_MIN_STEPS, math.ceil(steps / self.factor**2)), []
        while budget < steps:
            budgets.append(budget)
            budget *= self.factor
        return budgets

    def promoted(self, scores: Sequence[SeedScores], tie_breakers: Sequence[str]) -> set[int]:
        """The indices of the top ceil(n / factor), or of all if it is too early, less those that may not win."""
        count = len(scores) if is_too_early(scores) else math.ceil(len(scores) / self.factor)
        return {index for index in in_order(scores, tie_breakers)[:count] if not scores[index].barred}


def is_too_early(scores: Sequence[SeedScores]) -> bool:
    return all(seeds.nulls or seeds.barred for seeds in scores) and not all(seeds.barred for seeds in scores)
