"""Putting robots in order, and saying how sure that order is."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sweeprun.report.variants import differing, flatten
from sweeprun.results import SCORED, Result
from sweeprun.store.view import task_of


@dataclass
class Row:
    """One robot under one set of settings, over its seeds."""

    name: str
    records: list[Result]
    scores: list[float]
    best: Result | None  # the seed with the highest score
    mean: float | None
    margin: float | None  # half of the mean's 95% confidence interval
    varied: dict[str, Any] = field(default_factory=dict)  # its values of the settings that differ
    rank: int | None = None
    ties_with_best: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether every seed has a score."""
        return len(self.scores) == len(self.records)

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


def rank(records: Iterable[Result], rank_by: str) -> list[Ranking]:
    """One ranking for each env and its kwargs."""
    tasks: defaultdict[str, defaultdict[tuple[str, str], list[Result]]] = defaultdict(lambda: defaultdict(list))
    texts: dict[int, tuple[str, str]] = {}
    for record in records:
        # Thousands of records share a few settings.
        if id(record.settings) not in texts:
            texts[id(record.settings)] = task_of(record), json.dumps(record.settings, sort_keys=True)
        task, settings = texts[id(record.settings)]
        tasks[task][record.name, settings].append(record)
    return [_ranking(task, list(groups.values()), rank_by) for task, groups in tasks.items()]


def leaders(records: Iterable[Result], rank_by: str) -> list[Row]:
    """The first of each ranking in which anything has a score."""
    return [ranking.rows[0] for ranking in rank(records, rank_by) if ranking.rows[0].mean is not None]


def in_rank_order(records: Iterable[Result], rank_by: str) -> list[Result]:
    return [record for ranking in rank(records, rank_by) for row in ranking.rows for record in row.records]


def _ranking(task: str, groups: list[list[Result]], rank_by: str) -> Ranking:
    rows = sorted((_row(seeds, rank_by) for group in groups for seeds in _versions(group)), key=_standing)
    scored = [row for row in rows if row.mean is not None]
    for place, row in enumerate(scored, 1):
        row.rank = place
        row.ties_with_best = place > 1 and row.stopped_at is None and _cannot_be_told_apart(scored[0], row)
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
        versions[record.run_id.partition("-")[0]].append(record)
    return list(versions.values())


def _row(records: list[Result], rank_by: str) -> Row:
    scored = [record for record in records if getattr(record, rank_by) is not None]
    scores = [getattr(record, rank_by) for record in scored]
    best = max(scored, key=lambda record: getattr(record, rank_by), default=None)
    margin = _t_critical(len(scores) - 1) * math.sqrt(_variance_of_mean(scores)) if len(scores) > 1 else None
    return Row(records[0].name, records, scores, best, statistics.fmean(scores) if scores else None, margin)


def _standing(row: Row) -> tuple[bool, float, bool, float]:
    """Going further comes first, and a lucky seed must not lift a robot whose other seeds failed."""
    return row.mean is None, -(row.stopped_at or math.inf), not row.is_whole, -(row.mean or 0)


def _variance_of_mean(scores: list[float]) -> float:
    mean = statistics.fmean(scores)
    return sum((score - mean) * (score - mean) for score in scores) / (len(scores) - 1) / len(scores)


def _t_critical(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit  # slow to import, and one seed does without

    return float(stdtrit(degrees_of_freedom, 0.975))


def _cannot_be_told_apart(best: Row, other: Row) -> bool:
    """Welch's t-test, two-sided at 5%."""
    if best.margin is None or other.margin is None:
        return False
    gap = abs(statistics.fmean(best.scores) - statistics.fmean(other.scores))
    ours, theirs = _variance_of_mean(best.scores), _variance_of_mean(other.scores)
    if ours + theirs == 0:
        return gap == 0
    share = ours / (ours + theirs)
    freedom = 1 / (share**2 / (len(best.scores) - 1) + (1 - share) ** 2 / (len(other.scores) - 1))
    return gap <= _t_critical(freedom) * math.sqrt(ours + theirs)


def _mark_varied(rows: list[Row]) -> list[str]:
    flat = [flatten(row.records[0].settings) for row in rows]
    # Each child of an evolution has a parent of its own, which would only fill the table with paths.
    flat = [{**values, "init_from": bool(values.get("init_from"))} for values in flat]
    varied = differing(flat)
    for row, values in zip(rows, flat, strict=True):
        row.varied = {name: values.get(name) for name in varied}
    return varied
