"""What a study was asked to do, in the form in which it is stored. `continue` needs nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sweeprun.store.atomic import digest_of
from sweeprun.store.outcomes import fields_of
from sweeprun.store.task_files import TaskFile, make_known


@dataclass(frozen=True)
class StoredSetup:
    """All that decides a run but its body, its seed and its parent. It is resolved once, and never again."""

    recorded: dict[str, Any]  # the `settings` of its records
    task: str
    spelt_out: dict[str, Any] = field(default_factory=dict)  # its settings, with every default
    files: dict[str, str] = field(default_factory=dict)  # the hashes of its reward and parent, by path in a run
    motors: str | None = None  # the hash of that file
    sources: dict[str, str] = field(default_factory=dict)  # of the user's code that is read where it lies
    frozen: dict[str, str] = field(default_factory=dict)  # and of that which is among `files`
    cwd: str = "."
    sys_path: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    part: dict[str, Any] | None = None  # in a ranking over several tasks
    task_file: TaskFile | None = None

    def __post_init__(self) -> None:
        make_known(self.task_file)

    @property
    def _as_named(self) -> dict[str, Any]:
        """An edit gives a task file another id, but not another path."""
        return {**self.recorded, "env": self.task_file["path"]} if self.task_file else self.recorded

    @cached_property
    def id(self) -> str:
        return digest_of(fields_of(self, StoredSetup))[:12]

    @cached_property
    def key(self) -> str:
        """A robot's runs under one key replace each other."""
        return digest_of(self._as_named)[:12]

    @cached_property
    def key_at_any_length(self) -> str:
        return digest_of({**self._as_named, "steps": None})[:12]


class Body(NamedTuple):
    """A robot's snapshot. The files themselves are in the output folder's store."""

    digest: str = ""  # for a robot that cannot be read
    main_file: str = ""
    files: Mapping[str, str] = {}  # their hashes, by path in a run's folder


class Size(NamedTuple):
    steps: int
    seeds: int


@dataclass(frozen=True)
class Terms:
    rule: Literal["all", "halving", "race", "comparison", "search"] = "all"
    # For a newcomer: each point of the grid, on each task. A study of robots that were here before has none.
    cells: tuple[StoredSetup, ...] = ()
    halving: int | None = None
    min_steps: int | None = None
    finalists: tuple[str, ...] = ()  # the names of those that reach a race's final whatever they score before it
    skip_flagged: bool = False
    deadline: float | None = None
    most: Size | None = None  # under a deadline
    had: Size | None = None  # what its robots go on from
    wish: dict[str, Any] | None = None  # what `continue` was to give them
    # Of `continue --add`: who came, and the lengths and the seeds that all the others had had by then.
    newcomers: tuple[str, ...] = ()
    lengths: tuple[int, ...] = ()
    seeds: int = 0


@dataclass(frozen=True)
class RankedBy:
    text: str | None = None  # None leaves it to the task
    is_given: bool = False  # or else the launch goes along with its folder
    is_function: bool = False
    allow: tuple[str, ...] = ()
    group_by: str | None = None
