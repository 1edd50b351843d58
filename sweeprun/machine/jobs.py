"""What a backend is asked to do and what it answers. The local and the Dask backend both speak this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

STOP_GRACE_S = 5.0


@dataclass(frozen=True)
class Job:
    """One process's work. It reads its orders from `folder` and leaves its results there."""

    key: str
    # It has `warm(notify)`, called once in the fork server, and `run(context)`. As "module:word" it gets a fork
    # server of its own, which calls `warm(notify, word)`.
    module: str
    folder: Path
    log: Path
    cores: int = 1
    timeout: float | None = None
    stall_timeout: float | None = None
    # For a backend with no shared disk: the files in `folder` that the job reads. `inputs` never
    # change and are given with their SHA-256, so that they need to travel only once.
    inputs: Mapping[str, str] = field(default_factory=dict)
    state_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Started:
    key: str
    host: str
    pid: int
    cpus: tuple[int, ...]


@dataclass(frozen=True)
class Progress:
    key: str
    report: Mapping[str, Any]


# `lost` is no fault of the job's: its fork server or its worker went away.
Ending = Literal["exited", "crashed", "stopped", "timeout", "stalled", "lost", "disk_full"]


@dataclass(frozen=True)
class Ended:
    key: str
    how: Ending
    cause: str = ""
    suspended_s: float = field(default=0.0, compare=False)  # which do not count against its time limit


@dataclass(frozen=True)
class Notice:
    text: str


Event = Started | Progress | Ended | Notice


@dataclass(frozen=True)
class Capacity:
    cores: int
    limited_by: str
    max_jobs: int

    @classmethod
    def of(cls, cores: int, limited_by: str, jobs: int | None) -> "Capacity":
        if jobs is not None and jobs < cores:
            return cls(cores, f"--jobs {jobs}", jobs)
        if jobs is not None and jobs > cores:
            limited_by += f", so --jobs {jobs} cannot be reached"
        return cls(cores, limited_by, cores)

    def slots(self, cores_per_job: int = 1) -> int:
        return min(self.max_jobs, self.cores // cores_per_job)


class Backend(Protocol):
    """Runs jobs. Only `wake` and `capacity` may be called from a second thread."""

    def capacity(self) -> Capacity: ...

    def warm(self, module: str) -> None:
        """Get ready for jobs of this module, without waiting."""

    def start(self, module: str, cores: int, claim: Callable[[], Job | None]) -> bool:
        """If there is room now, call `claim` and start its job, if it gives one. False means no room."""

    def stop(self, key: str, *, force: bool = False) -> None:
        """Ask a job to save and end, and kill it after the grace time; or, with `force`, at once."""

    def wait(self, timeout: float | None) -> list[Event]:
        """Block until something happens or there may be room. Every job gets exactly one `Ended`."""

    def wake(self) -> None:
        """Make `wait` return."""

    def close(self) -> None:
        """End every process."""
