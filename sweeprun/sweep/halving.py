"""Successive halving: train everyone briefly, and only the best for longer.

A rung is the full-length run stopped at an earlier step. It is kept as a run of its own, which the next
rung, or a later plain launch, continues.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from sweeprun.results import Result
from sweeprun.settings import Options
from sweeprun.store.layout import OutputFolder
from sweeprun.store.progress import COLUMN_OF, read_column
from sweeprun.sweep.plan import Planned
from sweeprun.values import plural

# Measured in docs/search.md: before this, eprewmean says little about how a body will end up.
DEFAULT_MIN_STEPS = 100_000

Candidate = list[Planned]  # one robot under one set of settings, with all its seeds


def rung_budgets(steps: int, options: Options) -> list[int]:
    """The steps of each rung before the full length."""
    assert options.halving is not None
    budget = options.min_steps or max(DEFAULT_MIN_STEPS, math.ceil(steps / options.halving**2))
    budgets = []
    while budget < steps:
        budgets.append(budget)
        budget *= options.halving
    return budgets


def promoted(scores: list[float | None], tie_breakers: list[str], factor: int) -> set[int]:
    """The indices of the top ceil(n / factor), with nulls last."""
    order = sorted(range(len(scores)), key=lambda i: (scores[i] is None, -(scores[i] or 0), tie_breakers[i]))
    return set(order[: math.ceil(len(scores) / factor)])


@dataclass
class Halving:
    out: OutputFolder
    options: Options
    train: Callable[[list[Planned]], list[Result]]
    record: Callable[[list[Planned]], None]
    announce: Callable[[str], None]
    is_halted: Callable[[], bool]

    def run(self, items: list[Planned]) -> list[Result]:
        tasks: defaultdict[str, defaultdict[tuple[str, str], Candidate]] = defaultdict(lambda: defaultdict(list))
        for item in items:
            task = repr((item.settings.env, item.settings.env_kwargs))
            # A robot that is listed twice takes one place.
            tasks[task][item.entry.run_id.partition("-")[0], item.entry.settings_key].append(item)
        fields = [list(candidates.values()) for candidates in tasks.values()]
        records: dict[int, Result] = {}
        for budget in rung_budgets(max((item.settings.steps for item in items), default=0), self.options):
            entrants = [item for field in fields for c in field for item in self._entrants(c, budget)]
            self.record(entrants)
            records.update(zip((item.entry.number for item in entrants), self.train(entrants), strict=True))
            if self.is_halted():
                break
            fields = [self._promote(field, budget, records) for field in fields]
        else:
            finalists = [item for field in fields for candidate in field for item in candidate]
            for item in finalists:
                item.entry.rung_id = None
            self.record(finalists)
            records.update(zip((item.entry.number for item in finalists), self.train(finalists), strict=True))
        # Those that were not trained here had finished their full length before.
        rest = [item for item in items if item.entry.number not in records]
        records.update(zip((item.entry.number for item in rest), self.train(rest), strict=True))
        return [records[item.entry.number] for item in items]

    def _logged_scores(self, candidate: Candidate, budget: int) -> list[float | None] | None:
        """From the curves of runs that have already finished their full length, where those can tell."""
        column, scores = COLUMN_OF.get(self.options.rank_by), []
        for item in candidate:
            # Whether an unsteady robot had diverged by the rung is not in its curve.
            if not (column and item.finished and item.finished["status"] == "done") or item.finished["unstable_steps"]:
                return None
            steps = min(item.settings.rounded(budget), item.entry.planned_steps)
            if steps not in (logged := read_column(self.out.run(item.entry.run_id).progress, column)):
                return None
            scores.append(logged[steps])
        return scores

    def _entrants(self, candidate: Candidate, budget: int) -> list[Planned]:
        if self._logged_scores(candidate, budget) is not None:
            return []
        entrants = []
        for item in candidate:
            steps = item.settings.rounded(budget)
            if item.run and steps < item.run.steps:
                rung = replace(item.run, steps=steps)
                item.entry.rung_id = rung.id
                entrants.append(replace(item, run=rung, finished=rung.finished_result(self.out)))
            else:
                item.entry.rung_id = None
                entrants.append(item)
        return entrants

    def _score(self, candidate: Candidate, budget: int, records: dict[int, Result]) -> float | None:
        scores = self._logged_scores(candidate, budget) or [
            getattr(records[item.entry.number], self.options.rank_by) for item in candidate
        ]
        present = [score for score in scores if score is not None]
        return statistics.fmean(present) if len(present) == len(scores) else None

    def _promote(self, field: list[Candidate], budget: int, records: dict[int, Result]) -> list[Candidate]:
        assert self.options.halving is not None
        scores = [self._score(candidate, budget, records) for candidate in field]
        if all(score is None for score in scores):
            self.announce(f"Halving at {budget:,} steps: no robot has a score yet, so all go on. Raise --min-steps.")
            return field
        kept = promoted(scores, [c[0].entry.run_id + c[0].entry.name for c in field], self.options.halving)
        why = f"halving kept the best {len(kept):,} of {len(field):,} by {self.options.rank_by} at this step."
        stopped = [item for index, c in enumerate(field) if index not in kept for item in c if item.entry.rung_id]
        for item in stopped:
            if item.finished:  # its full-length result says more than the rung's
                item.entry.rung_id = None
                del records[item.entry.number]
                continue
            item.entry.stopped = why
            if (record := records[item.entry.number]).status == "stopped":
                records[item.entry.number] = replace(record, reason=why)
        self.record(stopped)
        self.announce(f"Halving at {budget:,} steps: {len(kept):,} of {plural(len(field), 'robot')} go on.")
        return [candidate for index, candidate in enumerate(field) if index in kept]
