"""Putting robots in order, and saying how sure that order is."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from sweeprun.results.record import SCORED, Result
from sweeprun.results.variants import differing, flatten
from sweeprun.store.run_ids import recipe_of

# These say nothing about a robot yet. Any other run without a score counts against it.
_UNFINISHED = ("pending", "running", "interrupted")


@dataclass(frozen=True)
class SeedScores:
    """One robot's scores over its seeds."""

    values: list[float]
    nulls: int = 0  # seeds that ended without one

    @classmethod
    def of_values(cls, values: Sequence[float | None]) -> Self:
        return cls([value for value in values if value is not None], values.count(None))

    @classmethod
    def of(cls, records: Iterable[Result], rank_by: str) -> Self:
        return cls.of_values([getattr(record, rank_by) for record in records if record.status not in _UNFINISHED])

    @cached_property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None

    @property
    def _variance_of_mean(self) -> float:
        mean, count = self.mean or 0, len(self.values)
        return sum((value - mean) * (value - mean) for value in self.values) / (count - 1) / count

    @cached_property
    def margin(self) -> float | None:
        """Half of the mean's 95% confidence interval."""
        count = len(self.values)
        return _t_critical(count - 1) * math.sqrt(self._variance_of_mean) if count > 1 else None

    def standing(self, stopped_at: int | None = None) -> tuple[bool, float, bool, float]:
        """Sorts best first. Going further comes first, and a lucky seed must not lift a robot whose others failed."""
        return self.mean is None, -(stopped_at or math.inf), self.nulls > 0, -(self.mean or 0)

    def cannot_be_told_from(self, other: "SeedScores") -> bool:
        """Welch's t-test, two-sided at 5%."""
        if self.margin is None or other.margin is None:
            return False
        gap = abs((self.mean or 0) - (other.mean or 0))
        ours, theirs = self._variance_of_mean, other._variance_of_mean
        if ours + theirs == 0:
            return gap == 0
        share = ours / (ours + theirs)
        freedom = 1 / (share**2 / (len(self.values) - 1) + (1 - share) ** 2 / (len(other.values) - 1))
        return gap <= _t_critical(freedom) * math.sqrt(ours + theirs)


@dataclass
class Row:
    """One robot under one set of settings, over its seeds."""

    name: str
    records: list[Result]
    seeds: SeedScores
    best: Result | None  # the seed with the highest score
    varied: dict[str, Any] = field(default_factory=dict)  # its values of the settings that differ
    rank: int | None = None
    ties_with_best: bool = False

    @property
    def mean(self) -> float | None:
        return self.seeds.mean

    @property
    def margin(self) -> float | None:
        return self.seeds.margin

    @property
    def steps(self) -> int:
        return max(record.steps or 0 for record in self.records)

    @property
    def statuses(self) -> Counter[str]:
        return Counter(record.status for record in self.records)

    def mean_of(self, name: str) -> float | None:
        """Of a record's field, over the seeds that have it."""
        values = [value for record in self.records if (value := getattr(record, name)) is not None]
        return statistics.fmean(values) if values else None

    @property
    def warnings(self) -> dict[str, str]:
        """Each with the seeds that it holds for, as in "seed 2", unless it holds for all that have a result."""
        seeds: defaultdict[str, list[int]] = defaultdict(list)
        for record in self.records:
            for warning in record.warnings:
                seeds[warning].append(record.seed)
        scored = {record.seed for record in self.records if record.status in SCORED}
        return {
            warning: "" if scored <= set(own) else f"seed{'s' * (len(own) > 1)} {', '.join(map(str, own))}"
            for warning, own in seeds.items()
        }

    @property
    def stopped_at(self) -> int | None:
        return min((record.steps or 0 for record in self.records if record.status == "stopped"), default=None)


@dataclass
class Ranking:
    task: str
    rows: list[Row]
    varied: list[str]  # the settings that differ between its rows
    notes: list[str]


def task_of(settings: Mapping[str, Any]) -> str:
    """From a record's `settings`. Scores can be compared only between records for which this is the same."""
    if "command" in settings:
        return str(settings["command"])
    return " ".join(
        [settings["env"], *(f"{name}={json.dumps(value)}" for name, value in settings["env_kwargs"].items())]
    )


def rank(records: Iterable[Result], rank_by: str) -> list[Ranking]:
    """One ranking for each env and its kwargs."""
    tasks: defaultdict[str, defaultdict[tuple[str, str], list[Result]]] = defaultdict(lambda: defaultdict(list))
    texts: dict[int, tuple[str, str]] = {}
    for record in records:
        # Thousands of records share a few settings.
        if id(record.settings) not in texts:
            texts[id(record.settings)] = task_of(record.settings), json.dumps(record.settings, sort_keys=True)
        task, settings = texts[id(record.settings)]
        tasks[task][record.name, settings].append(record)
    return [_ranking(task, list(groups.values()), rank_by) for task, groups in tasks.items()]


def leaders(records: Iterable[Result], rank_by: str) -> list[Row]:
    """The first of each ranking in which anything has a score."""
    return [ranking.rows[0] for ranking in rank(records, rank_by) if ranking.rows[0].mean is not None]


def in_rank_order(records: Iterable[Result], rank_by: str) -> list[Result]:
    return [record for ranking in rank(records, rank_by) for row in ranking.rows for record in row.records]


def _ranking(task: str, groups: list[list[Result]], rank_by: str) -> Ranking:
    rows = [_row(seeds, rank_by) for group in groups for seeds in _versions(group)]
    rows.sort(key=lambda row: row.seeds.standing(row.stopped_at))
    scored = [row for row in rows if row.mean is not None]
    for place, row in enumerate(scored, 1):
        row.rank = place
        row.ties_with_best = place > 1 and row.stopped_at is None and scored[0].seeds.cannot_be_told_from(row.seeds)
    varied, notes = _mark_varied(rows), []
    if compared := differing([row.varied for row in scored]):
        notes.append(f"These runs differ in {', '.join(compared)}, so the ranking compares more than bodies.")
    if len(scored) > 1 and any(len(row.records) == 1 for row in scored):
        notes.append("With one seed, close ranks may be luck. --seeds 3 or more gives confidence intervals.")
    if not scored and any(record.eprewmean is not None for row in rows for record in row.records):
        notes.append(f"No run has a value for {rank_by}. Rank by another field.")
    return Ranking(task, rows, varied, notes)


def _versions(records: list[Result]) -> list[list[Result]]:
    """Seeds are pooled only for the very same robot: an edit or an upgrade gives it a row of its own."""
    versions: defaultdict[str, list[Result]] = defaultdict(list)
    for record in records:
        versions[recipe_of(record.run_id)].append(record)
    return list(versions.values())


def _row(records: list[Result], rank_by: str) -> Row:
    scored = (record for record in records if getattr(record, rank_by) is not None)
    best = max(scored, key=lambda record: getattr(record, rank_by), default=None)
    return Row(records[0].name, records, SeedScores.of(records, rank_by), best)


def _t_critical(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit  # slow to import, and one seed does without

    return float(stdtrit(degrees_of_freedom, 0.975))


def _mark_varied(rows: list[Row]) -> list[str]:
    flat = [flatten(row.records[0].settings) for row in rows]
    # Each child of an evolution has a parent of its own, which would only fill the table with paths.
    flat = [{**values, "init_from": bool(values.get("init_from"))} for values in flat]
    varied = differing(flat)
    for row, values in zip(rows, flat, strict=True):
        row.varied = {name: values.get(name) for name in varied}
    return varied
