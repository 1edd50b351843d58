"""The records of a sweep, and finding some by the name that a user typed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from sweeprun.errors import SweeprunError, UsageError, unknown_name
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import Vocabulary
from sweeprun.results.ranking import Ranking, Row, leaders, rank
from sweeprun.results.record import FIELDS, SCORED, Result, as_table, snapshot_of
from sweeprun.results.verdict import Verdict, verdict_of
from sweeprun.robot.source import Robot
from sweeprun.values import parse_count

_NAMES_LISTED = 20


@dataclass(frozen=True)
class RankedRobot:
    """One body over its seeds."""

    name: str
    rank: int | None
    score: float | None  # the mean fitness
    interval: tuple[float, float] | None  # its 95% confidence interval
    runs: list[Result] = field(repr=False)
    robot: Robot | None = field(repr=False)  # as it was submitted; from a folder, its stored copy
    best: Result | None = field(repr=False)
    names: list[str] = field(repr=False)  # all that it was submitted under
    may_win: bool
    may_be_best: bool
    task_scores: dict[str, float | None]  # in a ranking over several tasks


class Results(Sequence[Result]):
    """Records in input order: each robot's seeds, then the next robot's."""

    def __init__(
        self, records: Iterable[Result], rank_by: Any = None, robots: Mapping[str, Robot] | None = None
    ) -> None:
        self._records = list(records)
        self.criterion = Criterion.of(rank_by)
        self._robots = robots or {}

    @property
    def rank_by(self) -> str:
        texts = {self.criterion.fitness_on(record.settings).text for record in self}
        return texts.pop() if len(texts) == 1 else self.criterion.text

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: int | slice) -> "Result | Results":
        if isinstance(index, slice):
            return Results(self._records[index], self.criterion, self._robots)
        return self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return f"Results({self._records!r})"

    def ranked_by(self, rank_by: Any = None, *, allow: Any = None, group_by: str | None = None) -> "Results":
        """The same runs under another fitness."""
        criterion = self.criterion.but(rank_by, allow, group_by)
        if rank_by is not None or group_by is not None:
            criterion.require(Vocabulary.of(self))
        return Results(map(criterion.scored, self), criterion, self._robots)

    @property
    def best(self) -> Result | None:
        """The best seed of the robot that ranks first, or None if no sound robot has a score."""
        first = leaders(self, self.criterion)
        if len(first) > 1:
            raise SweeprunError("these runs are on different tasks, so none is best. Pick one task's records.")
        return first[0].best if first else None

    def _only_ranking(self) -> Ranking | None:
        every = rank(self, self.criterion)
        if len(scored := [ranking for ranking in every if ranking.rows[0].rank] or every) > 1:
            raise SweeprunError("these runs are on different tasks, so they have several rankings. Use rankings().")
        return scored[0] if scored else None

    def ranking(self) -> list[RankedRobot]:
        """The robots, best first."""
        only = self._only_ranking()
        return [self._public(row) for row in only.robots] if only else []

    def rankings(self) -> dict[str, list[RankedRobot]]:
        """A ranking for each task and group."""
        return {each.task: [self._public(row) for row in each.robots] for each in rank(self, self.criterion)}

    @property
    def verdict(self) -> Verdict:
        only = self._only_ranking()
        return verdict_of(only) if only else Verdict("No robot has a score.")

    def _public(self, row: Row) -> RankedRobot:
        robot = self._robots.get(row.name)
        if robot is None and (stored := next(filter(None, map(snapshot_of, row.records)), None)):
            robot = Robot.from_path(stored, name=row.name, tags=row.records[0].tags)
        return RankedRobot(
            name=row.name,
            rank=row.rank,
            score=row.mean,
            interval=row.interval,
            runs=row.records,
            robot=robot,
            best=row.best,
            names=row.names,
            may_win=row.seeds.may_win,
            may_be_best=row.seeds.may_win and (row.rank == 1 or row.ties_with_best),
            task_scores={task: scores.mean for task, scores in row.by_task.items()},
        )

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each record, and a column for each field, metric and tag."""
        try:
            import pandas
        except ImportError:
            raise SweeprunError("to_pandas() needs pandas: pip install pandas") from None
        header, rows = as_table(self, FIELDS)
        return pandas.DataFrame(rows, columns=header)


class SweepStopped(SweeprunError):
    """The sweep ended early, on a full disk or `sweeprun stop`. `results` holds what it had reached."""

    def __init__(self, message: str, results: Results | None = None) -> None:
        super().__init__(message)
        self.results = results


def find_runs(records: Results, name: str, seed: str | None = None) -> list[Result]:
    """By a robot's name, its path, a run's id, or else `best`."""
    found = [record for record in records if record.name == name]
    found = found or [record for record in records if name in (record.robot, record.run_id)]
    if not found and name == "best":
        found = _leader(records)
    if not found:
        names = {record.name for record in records}
        error = unknown_name("robot", name, names)
        if len(names) > _NAMES_LISTED and "Did you mean" not in str(error):
            raise UsageError(f"unknown robot {name!r}. `sweeprun results` lists the names.")
        raise error
    if seed is None:
        return found
    wanted, seeds = parse_count("--seed", seed, minimum=0), sorted({record.seed for record in found})
    if wanted not in seeds:
        raise UsageError(f"{found[0].name} has no seed {wanted}. Its seeds: {', '.join(map(str, seeds))}.")
    return [record for record in found if record.seed == wanted]


def _leader(records: Results) -> list[Result]:
    first = leaders(records, records.criterion)
    if not first:
        raise SweeprunError(f"no sound run has a value for {records.rank_by} yet, so none is best. Name a robot.")
    if len(first) > 1:
        raise UsageError("this folder ranks several tasks, so no robot is best. Name one.")
    return first[0].records


def best_of(runs: list[Result], criterion: Criterion) -> Result:
    """The best seed; of the task that was launched last, if there are several."""
    trained = [record for record in runs if record.status in SCORED] or runs
    return rank(trained, criterion)[-1].rows[0].shown


def best_run(records: Results, name: str, seed: str | None = None) -> Result:
    return best_of(find_runs(records, name, seed), records.criterion)
