"""A run's record."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sweeprun.errors import SweeprunError
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.manifest import SCRIPT_ENGINE
from sweeprun.store.outcomes import field_names
from sweeprun.store.run_state import Standing

if TYPE_CHECKING:
    from sweeprun.results.policy import TrainedPolicy

SCORED = ("done", "stopped")
FAILURES = ("invalid", "diverged", "failed", "timeout", "interrupted")
SCORES = ("eprewmean", "eplenmean", "recent_return", "eval_mean", "eval_std", "distance", "reward_parts")


class _Curve:
    """Takes a curve as JSON text, and parses it when it is first read. Curves are most of a large sweep's bytes."""

    def __get__(self, record: object, _: type | None = None) -> list[list[Any]]:
        if record is None:
            return cast(list[list[Any]], "[]")  # how a dataclass asks for the field's default
        values = vars(record)
        if isinstance(values["curve"], str):
            values["curve"] = json.loads(values["curve"])
        return cast(list[list[Any]], values["curve"])

    def __set__(self, record: object, curve: list[list[Any]] | str) -> None:
        vars(record)["curve"] = curve


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Standing):
    """One robot and seed. docs/output-folder.md explains each field."""

    robot: str
    name: str
    run_id: str
    dir: str | None = None
    curve: _Curve = _Curve()
    env: str | None = None
    seed: int = 0
    planned_steps: int | None = None
    engine: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    fitness: float | None = None
    fitness_reason: str | None = None
    task: str | None = None
    race: dict[str, Any] | None = None
    combined: dict[str, Any] | None = None
    loads: dict[str, Any] | None = None  # this and the next come only from `evaluate`
    stress: dict[str, Any] | None = None

    def __repr__(self) -> str:
        shown = ("name", "seed", "run_id", "status", "eprewmean", "steps", "reason")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def but(self, **changes: Any) -> "Result":
        """A copy with some fields changed. `dataclasses.replace` would parse its curve."""
        return Result(**{**vars(self), **changes})

    def to_dict(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {name: getattr(self, name) for name in FIELDS}

    def load_policy(self) -> "TrainedPolicy":
        """The trained policy with its normalisation. This imports torch."""
        if why := why_no_policy(self):
            raise SweeprunError(f"{self.name} has no policy to load: {why}.")
        from sweeprun.results.policy import TrainedPolicy

        return TrainedPolicy(Path(cast(str, self.dir)))


# People read tables by position, so a field that is not named here comes after these.
_ORDER = """
robot name run_id dir status reason warnings eprewmean eplenmean episodes recent_return curve eval_mean eval_std
distance reward_parts zero_action_return unstable_steps control_step env seed steps planned_steps updates engine
settings tags host pid cpus torch_threads versions wall_s rollout_s update_s steps_per_s peak_rss_mb cached
resumed_from attempts spans flags metrics fitness fitness_reason task starts race combined cleaned shortcuts
"""
FIELDS = tuple(dict.fromkeys([*_ORDER.split(), *field_names(Result)]))


def cleaned_advice(folder: object) -> str:
    return f"`sweeprun clean` removed it. To train it again, delete {folder} and repeat the command that made it"


def why_no_policy(record: Result) -> str | None:
    if record.status not in SCORED:
        return f"its status is {record.status}"
    if record.cleaned:
        return cleaned_advice(record.dir)
    return "your own script trained it" if record.engine == SCRIPT_ENGINE or record.dir is None else None


def snapshot_of(record: Result) -> Path | None:
    """The robot's main file, once its run has started."""
    if record.dir is None:
        return None
    folder = RunFolder(Path(record.dir))
    try:
        return TrainingJob.read(folder).xml(folder)
    except (OSError, ValueError, KeyError):
        return None


def as_table(records: Sequence[Result], fields: Sequence[str]) -> tuple[list[str], list[list[Any]]]:
    """A header and rows, with a further column for each metric and tag, as in `metrics.mass` and `tags.legs`."""
    nested = {(table, key): None for table in ("metrics", "tags") for each in records for key in getattr(each, table)}
    rows = [
        [*(getattr(record, name) for name in fields), *(getattr(record, table).get(key) for table, key in nested)]
        for record in records
    ]
    return [*fields, *(f"{table}.{key}" for table, key in nested)], rows
