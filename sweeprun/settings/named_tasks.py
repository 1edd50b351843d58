"""Several tasks for each robot, whose scores make one ranking."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results.fitness import Formula
from sweeprun.settings.readers import read_table, read_text
from sweeprun.values import is_number


class NamedTask(NamedTuple):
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


def read_tasks(name: str, value: Any) -> dict[str, NamedTask]:
    tables = read_table(name, value).items()
    return {read_text("a task's name", key): _read_task(f"{name}.{key}", table) for key, table in tables}
