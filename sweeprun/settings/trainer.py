"""A kind of trainer: sweeprun's own PPO, or a user's script. All that differs between the two is asked of this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sweeprun.flags import Caution
from sweeprun.settings.fields import SettingValues
from sweeprun.store.findings import Findings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import RunState
from sweeprun.task.user.sources import mentions


@dataclass(frozen=True)
class Inputs:
    """All that its runs take from outside their robots."""

    sources: dict[str, str]  # the hash of each of the user's files that they read where it lies
    files: dict[str, bytes] = field(default_factory=dict)  # to put in each run's folder
    frozen: dict[str, str] = field(default_factory=dict)  # like `sources`, for the user's files among those


class Trainer(ABC):
    # Whether sweeprun itself loads the robot and trains. If so it upgrades, checks and evaluates the robot, sees the
    # steps go by, and can continue a shorter run. If not, the robot's files are a copy that the trainer may change.
    is_ours: bool
    timeout_advice: str

    def __init__(self, settings: SettingValues) -> None:
        self.settings = settings

    @abstractmethod
    def validate(self) -> None:
        """Raises UsageError for settings that it cannot follow."""

    @property
    @abstractmethod
    def engine(self) -> str: ...

    @property
    @abstractmethod
    def job_module(self) -> str: ...

    @abstractmethod
    def rounded(self, steps: int) -> int:
        """The steps that a run's id ends in."""

    @abstractmethod
    def recorded(self) -> dict[str, Any]:
        """The `settings` field of a record: what decides the result, apart from robot, seed and versions."""

    @abstractmethod
    def inputs(self, *, local: bool, out: OutputFolder | None = None) -> Inputs:
        """Raises UsageError for one that is not there, and of which `out` has no copy."""

    def inputs_named_after(self, name: str) -> dict[str, str] | None:
        """The hashes of the files that only the robot of this name reads. None if its name can change nothing."""
        return None

    @abstractmethod
    def describe_task(self, inputs: Inputs) -> str:
        """The `task` field of a record."""

    def may_report(self, inputs: Inputs, metric: str) -> bool | None:
        """Whether the user's code may give a metric of this name. None if it can give none."""
        return any(mentions(path, metric) for path in inputs.sources)

    def score_cautions(self, state: RunState) -> list[Caution]:
        return []

    def estimate_seconds(self, findings: Findings) -> float | None:
        return None

    @abstractmethod
    def describe_steps(self) -> str: ...

    def describe_engine(self) -> str:
        return self.engine

    @abstractmethod
    def remarks(self) -> Iterable[str]:
        """For the plan: what in these settings may not do what the user meant."""
