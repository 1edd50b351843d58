"""What holds for a whole sweep. None of it changes a run's result."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results.combining import MEAN_RANK, WAYS, WEIGHTS, WORST
from sweeprun.results.criterion import Criterion, read_allowed, read_group
from sweeprun.results.fitness import Formula, as_fitness
from sweeprun.settings.readers import Flag, read_fields, read_table, read_text
from sweeprun.values import is_number, parse_choice, parse_count, parse_cpu_list, parse_deadline

_CONFLICTS = (
    *(("deadline", other, "chooses the steps for all robots") for other in ("halving", "shard")),
    *(("race", other, "compares all robots in its own way") for other in ("halving", "shard")),
    ("shard", "halving", "sees only its own robots"),
    ("cpus", "cluster", "chooses among this machine's CPUs"),
)


class NamedTask(NamedTuple):
    """One of several tasks for each robot, whose scores make one ranking."""

    settings: Mapping[str, Any]
    weight: float
    fitness: Formula | None  # if not the sweep's


def _read_task(name: str, table: Any) -> NamedTask:
    if isinstance(table, NamedTask):
        return table
    settings = read_table(name, table)
    weight, rank_by = settings.pop("weight", 1.0), settings.pop("rank_by", None)
    if not is_number(weight) or not 0 < weight < math.inf:
        raise UsageError(f"{name}.weight must be a number above zero, not {weight!r}.")
    for key in settings.keys() & {"seed", "seeds"}:
        raise UsageError(f"{name} sets {key}, but all tasks get the same seeds. Set it once, for the whole launch.")
    return NamedTask(settings, float(weight), None if rank_by is None else Formula(rank_by, f"{name}.rank_by"))


def _read_tasks(name: str, value: Any) -> dict[str, NamedTask]:
    tables = read_table(name, value).items()
    return {read_text("a task's name", key): _read_task(f"{name}.{key}", table) for key, table in tables}


class _Moment(float):
    """A deadline that has been read, where a plain number is a duration."""


def _deadline(name: str, value: Any) -> _Moment:
    return value if isinstance(value, _Moment) else _Moment(parse_deadline(name, value))


def _points(name: str, value: Any) -> tuple[dict[str, Any], ...]:
    if not isinstance(value, list | tuple) or not value:
        raise UsageError(f"{name} must be a list of tables of settings, not {value!r}.")
    return tuple(read_table(name, point) for point in value)


def _shard(name: str, value: Any) -> tuple[int, int]:
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"{name} must be I/N with I from 0 to N-1, such as 0/4, not {value!r}.")
    return int(match[1]), int(match[2])


@dataclass(frozen=True)
class Options:
    out: Annotated[str, read_text] = "runs"
    jobs: Annotated[int | None, parse_count] = None
    cpus: Annotated[tuple[int, ...] | None, lambda _, value: parse_cpu_list(value)] = None
    lease: Flag = True
    cluster: Any = None  # a Dask scheduler's address, or a Client
    shard: Annotated[tuple[int, int] | None, _shard] = None
    halving: Annotated[int | None, partial(parse_count, minimum=2)] = None
    min_steps: Annotated[int | None, parse_count] = None
    rank_by: Annotated[Any, lambda _, value: as_fitness(value)] = None  # an expression, or a function of a Result
    race: Flag = False
    allow: Annotated[tuple[str, ...], read_allowed] = ()
    group_by: Annotated[str | None, read_group] = None
    skip_flagged: Flag = False
    tasks: Annotated[Mapping[str, NamedTask], _read_tasks] = field(default_factory=dict)
    combine: Annotated[str | None, partial(parse_choice, choices=WAYS)] = None
    deadline: Annotated[float | None, _deadline] = None  # Unix time, once it has been read
    grid: Annotated[tuple[Mapping[str, Any], ...], _points] = ({},)  # every robot is trained under each of these

    def __post_init__(self) -> None:
        read_fields(self)
        for first, second, why in _CONFLICTS:
            if getattr(self, first) and getattr(self, second):
                raise UsageError(f"--{first} {why}, so it cannot go with --{second}. Drop one.")
        if self.combine and not self.tasks:
            raise UsageError("combine does nothing without several tasks. Add [tasks.NAME] tables, or drop it.")
        if self.combine == WORST and any(task.weight != 1 for task in self.tasks.values()):
            raise UsageError('a weight does nothing with combine = "worst". Drop one.')
        if self.min_steps and not self.halving:
            raise UsageError("--min-steps does nothing without --halving. Add --halving 3, or drop it.")

    @cached_property
    def criterion(self) -> Criterion:
        return Criterion().but(self.rank_by, self.allow, self.group_by)

    @property
    def way_to_combine(self) -> str:
        return self.combine or (WEIGHTS if any(task.weight != 1 for task in self.tasks.values()) else MEAN_RANK)

    @property
    def names_a_ranking(self) -> bool:
        """A race or halving does so even by default: its decisions would make no sense under another fitness."""
        return bool(self.rank_by or self.race or self.halving)


OPTION_NAMES = tuple(each.name for each in fields(Options))
