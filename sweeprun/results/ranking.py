"""Putting robots in order, and saying how sure that order is."""

import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sweeprun.flags import FROM_SCRATCH
from sweeprun.results.combining import MEAN_RANK, WEIGHTS, WORST, combine
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import PAY, look_up
from sweeprun.results.grouping import OF_THE_BODY, Field, Variants, differing, flatten, split, withdrawn_as
from sweeprun.results.record import SCORED, Result
from sweeprun.results.seed_scores import Interval, SeedScores, around, as_finalists, as_rivals, tied_with_first
from sweeprun.store.trials import INHERITED
from sweeprun.task.registry import find_task
from sweeprun.values import is_number

SECOND_ROW = "A robot's second row, without a rank, is its earlier training, or a longer one that is not complete."
_COMBINED_MEASURES = {MEAN_RANK: "mean rank", WEIGHTS: "weighted sum", WORST: "worst task"}


class Row:
    """One body under one set of settings, over its seeds."""

    sign = 1  # a mean rank is kept negated, so that higher is better
    rank: int | None = None
    ties_with_best = False
    is_outgrown = False  # a row of longer runs stands for the robot, or until those are done, one of shorter runs
    varied: dict[str, Any]  # its values of the settings that differ in its ranking

    def __init__(self, records: Sequence[Result], combined: Mapping[str, Any] | None, criterion: Criterion) -> None:
        def task(record: Result) -> str | None:
            return record.combined["task"] if combined and record.combined else None

        def marked(record: Result, mark: str) -> Any:
            return record.race.get(mark) if record.race and record.race["by"] == criterion.text else None

        runs: dict[tuple[str | None, int], Result] = {}
        for record in records:
            key = task(record), record.seed
            runs[key] = max(runs.get(key, record), record, key=_progress)
        self.records = list(runs.values())  # each run once
        self.names = list(dict.fromkeys(record.name for record in records))
        self.name = self.label = self.names[0]  # its ranking adds to the label what sets it apart from its namesakes
        self.settings, self.withdrawn_as = self.records[0].settings, withdrawn_as(self.records[0])

        fresh = [record for record in self.records if marked(record, "fresh")]
        self.on_fresh_seeds = {task(r) for r in fresh if r.status in SCORED} == set(map(task, self.records))
        is_finalist = any(not marked(record, "compared") for record in fresh)
        last_round = max(marked(record, "left_after") or 0 for record in self.records)
        self.left_after: int | None = None if is_finalist else last_round or None

        self.counted = fresh if self.on_fresh_seeds else self.records  # those that its score is from
        self.seeds = SeedScores.of(self.counted, criterion)
        self.by_task = {
            name: SeedScores.of([record for record in self.counted if task(record) == name], criterion)
            for name in (combined["weights"] if combined else ())
        }
        sound = [record for record in self.counted if not criterion.barring(record)]
        scores = [(value, record) for record in sound if (value := criterion.value(record)) is not None]
        self.best = max(scores, key=lambda pair: pair[0])[1] if scores else None
        self.shown = self.best or self.records[0]  # the run that stands for it
        barring = [self.withdrawn_as, *(flag for record in self.records for flag in criterion.barring(record))]
        self.barring = list(dict.fromkeys(filter(None, barring)))  # the flags for which some of its runs may not win

    @property
    def flags(self) -> list[str]:
        return list(dict.fromkeys(flag for record in self.records for flag in record.flags))

    def runs_behind(self, task: str = "") -> list[Result]:
        """Those that its score is the mean of, or its score on one task of several."""
        own = [record for record in self.counted if not task or (record.combined or {}).get("task") == task]
        return [record for record in own if record.seed in self.by_task.get(task, self.seeds).seeds]

    @property
    def mean(self) -> float | None:
        return None if self.seeds.mean is None else self.sign * self.seeds.mean

    @property
    def margin(self) -> float | None:
        return self.seeds.margin

    @property
    def interval(self) -> Interval | None:
        if self.sign > 0:
            return around(self.mean, self.margin)
        return self.seeds.bounds and (-self.seeds.bounds[1], -self.seeds.bounds[0])

    @property
    def steps(self) -> int:
        return max(record.steps or 0 for record in self.records)

    @property
    def statuses(self) -> Counter[str]:
        return Counter(record.status for record in self.records)

    def mean_of(self, name: str) -> float | None:
        """Of a record's number, metric or tag, over the seeds that its score is from. None if one lacks it."""
        values = [look_up(record, name) for record in self.counted if record.status in SCORED]
        values = values or [look_up(record, name) for record in self.counted]  # a body's own need no training
        return statistics.fmean(values) if values and all(map(is_number, values)) else None

    @property
    def warnings(self) -> dict[str, str]:
        """Each with the seeds that it holds for, as in "seed 2", unless it holds for all that have a result."""
        seeds: defaultdict[str, dict[int, None]] = defaultdict(dict)
        for record in self.records:
            for warning in record.warnings:
                seeds[warning][record.seed] = None
        scored = {record.seed for record in self.records if record.status in SCORED}
        return {
            warning: "" if scored <= set(own) else f"seed{'s' * (len(own) > 1)} {', '.join(map(str, own))}"
            for warning, own in seeds.items()
        }

    @property
    def stopped_at(self) -> int | None:
        return min((record.steps or 0 for record in self.records if record.status == "stopped"), default=None)

    @property
    def reached(self) -> tuple[float, float]:
        """How far a selector has let it go."""
        return self.left_after or math.inf, self.stopped_at or math.inf


@dataclass
class Ranking:
    task: str
    measure: str  # what its scores are
    unit: str
    rows: list[Row]
    tasks: list[str]  # those that it combines
    varied: list[str]  # the settings that differ between its rows
    criterion: Criterion

    @property
    def leader(self) -> Row | None:
        return self.rows[0] if self.rows[0].seeds.may_win and self.rows[0].rank else None

    @property
    def robots(self) -> list[Row]:
        """Each once, however often it has been trained on."""
        return [row for row in self.rows if not row.is_outgrown]

    @property
    def contenders(self) -> list[Row]:
        """The leader, and the sound robots that went as far."""
        return [row for row in self.rows if row.rank and row.seeds.may_win and row.reached == self.rows[0].reached]

    @property
    def notes(self) -> list[str]:
        scored, notes = [row for row in self.rows if row.rank], []
        if any(row.is_outgrown for row in self.rows):
            notes.append(SECOND_ROW)
        if any(map(_inherits, self.rows)):
            notes.append(
                "Trials go on from their parents' policies, and often score more than they would from scratch."
            )
        if compared := [name for name in differing([row.varied for row in scored]) if name not in OF_THE_BODY]:
            notes.append(f"These runs differ in {', '.join(compared)}, so the ranking compares more than bodies.")
        if len(scored) > 1 and any(len(row.records) == (len(self.tasks) or 1) and not row.left_after for row in scored):
            notes.append("With one seed, close ranks may be luck. --seeds 3 or more gives confidence intervals.")
        has_trained = any(record.eprewmean is not None for row in self.rows for record in row.records)
        if has_trained and all(row.mean is None for row in self.rows):
            notes.append(f"No run has a value for {self.criterion.text}. Rank by another field.")
        return notes


def rank(records: Iterable[Result], rank_by: Any) -> list[Ranking]:
    """One ranking for each field. `rank_by` is a Criterion, an expression or a function."""
    every, criterion = list(records), Criterion.of(rank_by)
    return [_ranking(each, every) for each in split(every, criterion)]


def leaders(records: Iterable[Result], rank_by: Any) -> list[Row]:
    """The first of each ranking in which a sound robot has a score."""
    return [ranking.leader for ranking in rank(records, rank_by) if ranking.leader]


def in_rank_order(records: Sequence[Result], rank_by: Any) -> list[Result]:
    places = {(r.run_id, r.status): None for each in rank(records, rank_by) for row in each.rows for r in row.records}
    order = {key: place for place, key in enumerate(places)}
    return sorted(records, key=lambda record: order.get((record.run_id, record.status), len(order)))


def rows_of(
    entrants: Sequence[Sequence[Result]], combined: Mapping[str, Any] | None, criterion: Criterion, alike: bool = False
) -> list[Row]:
    """In the entrants' order. With `alike`, all count as having gone equally far."""
    rows = [Row(records, combined, criterion) for records in entrants]
    if combined:
        _combine(rows, combined, alike)
    return rows


def _combine(rows: Sequence[Row], combined: Mapping[str, Any], alike: bool = False) -> None:
    # Ranks are taken among those that went at least as far.
    for reached in {row.reached for row in rows}:
        rivals = [row for row in rows if alike or row.reached >= reached]
        scores = combine([row.by_task for row in rivals], combined["combine"], combined["weights"])
        for row, seeds in zip(rivals, scores, strict=True):
            if row.reached == reached:
                row.seeds, row.sign = seeds, -1 if combined["combine"] == MEAN_RANK else 1


def _progress(record: Result) -> tuple[bool, bool, int, bool]:
    return record.status == "done", record.status in SCORED, record.steps or 0, bool(record.race)


def _ranking(entered: Field, records: list[Result]) -> Ranking:
    combined, criterion = entered.combined, entered.criterion
    rows = rows_of([[records[place] for place in entrant] for entrant in entered.entrants], combined, criterion)
    _mark_outgrown(rows)
    if combined:  # a row that has no rank takes no place from the others
        _combine([row for row in rows if not (row.is_outgrown or row.withdrawn_as)], combined)
    _readmit(rows)
    rows.sort(key=lambda row: (bool(row.withdrawn_as), row.is_outgrown, row.seeds.standing(row.reached)))
    scored = [row for row in rows if row.mean is not None and not (row.is_outgrown or row.withdrawn_as)]
    for place, row in enumerate(scored, 1):
        row.rank = place
    units = {measure_of(record, criterion)[1] for record in rows[0].records}
    unit = units.pop() if len(units) == 1 and rows[0].sign > 0 else ""
    measure = _COMBINED_MEASURES[combined["combine"]] if combined else criterion.text
    tasks = list(combined["weights"]) if combined else []
    ranking = Ranking(entered.title, measure, unit, rows, tasks, _mark_varied(rows), criterion)
    _mark_ties(ranking.contenders, len(scored))
    return ranking


def _mark_ties(contenders: list[Row], scored: int) -> None:
    finalists = [row for row in contenders if row.on_fresh_seeds]
    for row, seeds in zip(finalists, as_finalists([row.seeds for row in finalists]), strict=True):
        row.seeds = seeds
    # Only fresh seeds leave behind the luck that beat those who went out earlier.
    picked_among = len(contenders) if finalists else scored
    for row, seeds in zip(contenders, as_rivals([row.seeds for row in contenders], picked_among), strict=True):
        row.seeds = seeds
    for index in tied_with_first([row.seeds for row in contenders]):
        contenders[index].ties_with_best = True


def _mark_outgrown(rows: list[Row]) -> None:
    """A robot is never set against itself: its longer runs take the place of its shorter ones, once they are done."""
    by_name: defaultdict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        by_name[row.name, row.withdrawn_as].append(row)
    for own in by_name.values():
        for shorter, longer in itertools.permutations(own, 2):
            before, after = shorter.settings, longer.settings
            goes_on = after.get("steps_before") or {**before, "steps": None} == {**after, "steps": None}
            is_longer = goes_on and (after["steps"] or 0, longer.steps) > (before["steps"] or 0, shorter.steps)
            # A trial that began from its parent's policy gives way to its runs from scratch, even if they fail.
            if (is_alone := _inherits(shorter) and not _inherits(longer)) or is_longer:
                is_done = (longer.mean is not None and not longer.stopped_at) or (is_alone and longer.seeds.nulls)
                (shorter if is_done or shorter.mean is None else longer).is_outgrown = True


def _inherits(row: Row) -> bool:
    return row.settings.get("init_from") == INHERITED


def _readmit(rows: list[Row]) -> None:
    """A race's loser is back in the running if, compared on fresh seeds, it outscores one who still is."""
    running = [row for row in rows if row.seeds.may_win and not (row.left_after or row.is_outgrown)]
    lowest = min((row.seeds.mean or 0 for row in running), default=-math.inf)
    for row in rows:
        if row.on_fresh_seeds and (row.seeds.mean or 0) >= lowest:
            row.left_after = None


def pay_unit(settings: Mapping[str, Any]) -> str:
    return find_task(settings["env"]).pay_unit if "env" in settings and not settings.get("reward") else ""


def measure_of(record: Result, criterion: Criterion) -> tuple[str, str]:
    """What its fitness is, and in which unit."""
    fitness = criterion.fitness_for(record)
    return fitness.text, pay_unit(record.settings) if fitness.text in PAY else fitness.unit


def _mark_varied(rows: list[Row]) -> list[str]:
    flat, robots = [_comparable(row.records[0]) for row in rows], [row for row in rows if not row.is_outgrown]
    among_all, among_robots = (Variants((r.name, r.settings) for r in each) for each in (rows, robots))
    of_namesakes = {name for names in among_all.differing.values() for name in names}
    # That a search trains its children more briefly is its method, and no setting that the user varied.
    compared = [values for row, values in zip(rows, flat, strict=True) if not _inherits(row)]
    varied = [name for name in differing(compared) if name not in OF_THE_BODY or name in of_namesakes]
    for row, values in zip(rows, flat, strict=True):
        row.varied = {name: values.get(name) for name in varied}
        row.label = (among_all if row.is_outgrown else among_robots).label(row.name, row.settings)
    return varied


def _comparable(record: Result) -> dict[str, Any]:
    values = flatten(settings := record.settings)
    # Within a ranking, the kwargs can differ only in what they pay.
    if kwargs := values.pop("env_kwargs", None):
        task = find_task(settings["env"])
        changed = kwargs.keys() - task.at_default(kwargs)
        values |= {name: kwargs[name] for name in task.pay_kwargs if name in changed}
    # Each child of an evolution has a parent of its own, which would only fill the table with paths.
    did_not_fit = any(warning.startswith(FROM_SCRATCH) for warning in record.warnings)
    return {**values, "init_from": bool(values.get("init_from")) and not did_not_fit}
