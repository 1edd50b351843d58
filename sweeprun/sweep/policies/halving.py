"""Successive halving: train everyone briefly, and only the best for longer.

A rung is the full-length run stopped at an earlier step. It is kept as a run of its own, which the next
rung, or a later plain launch, continues.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sweeprun.errors import UsageError
from sweeprun.results.ranking import SeedScores, task_of
from sweeprun.settings import Settings
from sweeprun.store.run_ids import recipe_of
from sweeprun.sweep.plan import PlannedRun
from sweeprun.sweep.search import Search, SearchPolicy
from sweeprun.values import count_text, plural

# Measured in docs/search.md: before this, eprewmean says little about how a body will end up.
DEFAULT_MIN_STEPS = 100_000

Candidate = list[PlannedRun]  # one robot under one set of settings, with all its seeds


def promoted(scores: Sequence[SeedScores], tie_breakers: Sequence[str], factor: int) -> set[int]:
    """The indices of the top ceil(n / factor)."""
    order = sorted(range(len(scores)), key=lambda index: (scores[index].standing(), tie_breakers[index]))
    return set(order[: math.ceil(len(scores) / factor)])


def _candidates_by_task(items: Sequence[PlannedRun]) -> list[list[Candidate]]:
    tasks: defaultdict[str, defaultdict[tuple[str, str], Candidate]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        # A robot that is listed twice takes one place.
        tasks[task_of(item.entry.settings)][recipe_of(item.entry.run_id), item.entry.settings_key].append(item)
    return [list(candidates.values()) for candidates in tasks.values()]


@dataclass
class Halving(SearchPolicy):
    factor: int
    min_steps: int | None = None
    rank_by: str = "eprewmean"
    compares_robots = True

    def rungs(self, steps: int) -> list[int]:
        """The steps of each rung before the full length."""
        budget, budgets = self.min_steps or max(DEFAULT_MIN_STEPS, math.ceil(steps / self.factor**2)), []
        while budget < steps:
            budgets.append(budget)
            budget *= self.factor
        return budgets

    def validate(self, every: Sequence[Settings]) -> None:
        if not all(settings.trainer.is_ours for settings in every):
            raise UsageError("--halving needs sweeprun's own checkpoints, so it cannot go with --command.")
        if every and not self.rungs(steps := max(settings.steps for settings in every)):
            raise UsageError(f"--halving has no rung below {steps:,} steps. Give a smaller --min-steps.")

    def describe(self, steps: int) -> dict[str, str]:
        rungs = ", ".join(map(count_text, self.rungs(steps)))
        return {"halving": f"the best 1/{self.factor} by {self.rank_by} go on at {rungs} steps"}

    def share_left(self, reached: int, steps: int) -> float:
        """Each rung ahead lowers the chance that a run goes on."""
        spans = pairwise([reached, *(rung for rung in self.rungs(steps) if rung > reached), steps])
        return float(sum((end - start) / steps / self.factor**rung for rung, (start, end) in enumerate(spans)))

    def decide(self, search: Search) -> None:
        fields = _candidates_by_task(search.items)
        for rung in self.rungs(max((item.settings.steps for item in search.items), default=0)):
            scores = iter(self._scores_at(rung, [candidate for field in fields for candidate in field], search))
            fields = [self._promote(field, [next(scores) for _ in field], rung, search) for field in fields]
        search.train([item for field in fields for candidate in field for item in candidate])

    def _scores_at(self, rung: int, candidates: list[Candidate], search: Search) -> list[SeedScores]:
        logged = [search.logged_scores(candidate, rung, self.rank_by) for candidate in candidates]
        unknown = [item for seeds, known in zip(candidates, logged, strict=True) if not known for item in seeds]
        records = iter(search.wait(search.train(unknown, until=rung)))
        return [
            SeedScores.of_values(known) if known else SeedScores.of([next(records) for _ in seeds], self.rank_by)
            for seeds, known in zip(candidates, logged, strict=True)
        ]

    def _promote(self, field: list[Candidate], scores: list[SeedScores], rung: int, search: Search) -> list[Candidate]:
        if all(seeds.nulls for seeds in scores):
            search.announce(f"Halving at {rung:,} steps: no robot has a score yet, so all go on. Raise --min-steps.")
            return field
        kept = promoted(scores, [seeds[0].entry.run_id + seeds[0].entry.name for seeds in field], self.factor)
        why = f"halving kept the best {len(kept):,} of {len(field):,} by {self.rank_by} at this step."
        search.stop([item for index, seeds in enumerate(field) if index not in kept for item in seeds], why)
        search.announce(f"Halving at {rung:,} steps: {len(kept):,} of {plural(len(field), 'robot')} go on.")
        return [candidate for index, candidate in enumerate(field) if index in kept]
