"""A run's record, and the records of a sweep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from sweeprun.errors import SweeprunError

if TYPE_CHECKING:
    from sweeprun.train.saved import TrainedPolicy

Status = Literal["pending", "running", "done", "stopped", "invalid", "diverged", "failed", "timeout", "interrupted"]
SCORED = ("done", "stopped")
SCORES = ("eprewmean", "eplenmean", "recent_return", "eval_mean", "eval_std", "distance", "reward_parts")


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    """One robot and seed. docs/output-folder.md explains each field."""

    robot: str
    name: str
    run_id: str
    dir: str | None = field(default=None, repr=False)
    status: Status
    reason: str | None = None
    warnings: list[str] = field(default_factory=list, repr=False)
    eprewmean: float | None = None
    eplenmean: float | None = field(default=None, repr=False)
    episodes: int | None = field(default=None, repr=False)
    recent_return: float | None = field(default=None, repr=False)
    curve: list[list[Any]] = field(default_factory=list, repr=False)
    eval_mean: float | None = field(default=None, repr=False)
    eval_std: float | None = field(default=None, repr=False)
    distance: float | None = field(default=None, repr=False)
    reward_parts: dict[str, float | None] | None = field(default=None, repr=False)
    zero_action_return: float | None = field(default=None, repr=False)
    unstable_steps: int | None = field(default=None, repr=False)
    control_step: float | None = field(default=None, repr=False)
    env: str | None = field(default=None, repr=False)
    seed: int = 0
    steps: int | None = 0
    planned_steps: int = field(default=0, repr=False)
    updates: int | None = field(default=0, repr=False)
    engine: str = field(default="", repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    tags: dict[str, Any] = field(default_factory=dict, repr=False)
    host: str | None = field(default=None, repr=False)
    pid: int | None = field(default=None, repr=False)
    cpus: list[int] | None = field(default=None, repr=False)
    torch_threads: int | None = field(default=None, repr=False)
    versions: dict[str, str] | None = field(default=None, repr=False)
    wall_s: float | None = field(default=None, repr=False)
    rollout_s: float | None = field(default=None, repr=False)
    update_s: float | None = field(default=None, repr=False)
    steps_per_s: float | None = field(default=None, repr=False)
    peak_rss_mb: float | None = field(default=None, repr=False)
    cached: bool = field(default=False, repr=False)
    resumed_from: int = field(default=0, repr=False)
    attempts: int = field(default=0, repr=False)
    spans: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {name: getattr(self, name) for name in FIELDS}

    def load_policy(self) -> "TrainedPolicy":
        """The trained policy with its normalisation. This imports torch."""
        if self.status not in SCORED or self.engine == "command" or self.dir is None:
            why = "your own script trained it" if self.status in SCORED else f"its status is {self.status}"
            raise SweeprunError(f"{self.name} has no policy to load: {why}.")
        from sweeprun.train.saved import TrainedPolicy

        return TrainedPolicy(Path(self.dir))


FIELDS = tuple(entry.name for entry in fields(Result))


class Results(Sequence[Result]):
    """Records in input order: each robot's seeds, then the next robot's."""

    def __init__(self, records: Iterable[Result], rank_by: str = "eprewmean") -> None:
        self._records = list(records)
        self.rank_by = rank_by

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: int | slice) -> "Result | Results":
        return Results(self._records[index], self.rank_by) if isinstance(index, slice) else self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return f"Results({self._records!r})"

    @property
    def best(self) -> Result | None:
        """The best seed of the robot that ranks first, or None if nothing has a score."""
        from sweeprun.report.ranking import rank

        leaders = [ranking.rows[0] for ranking in rank(self, self.rank_by) if ranking.rows[0].mean is not None]
        if len(leaders) > 1:
            raise SweeprunError("these runs are on different tasks, so none is best. Pick one task's records.")
        return leaders[0].best if leaders else None

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each record and a column for each field."""
        try:
            import pandas
        except ImportError:
            raise SweeprunError("to_pandas() needs pandas: pip install pandas") from None
        return pandas.DataFrame([record.to_dict() for record in self], columns=list(FIELDS))
