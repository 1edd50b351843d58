"""job.json: what a process is asked to do."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from sweeprun.store.atomic import write_json
from sweeprun.store.layout import FORMAT, JobFolder, refuse_newer_format, working_folder
from sweeprun.store.migrate.files import upgrade_job
from sweeprun.store.task_files import TaskFile, make_known


@dataclass(frozen=True)
class UserCode:
    """Where the launcher finds the user's modules, and the hashes of the files that must not change meanwhile."""

    cwd: str = "."
    sys_path: list[str] = field(default_factory=list)
    sources: Mapping[str, str] = field(default_factory=dict)
    task_file: TaskFile | None = None

    def __post_init__(self) -> None:
        make_known(self.task_file)

    @classmethod
    def of_this_process(cls) -> Self:
        return cls(working_folder(), [working_folder(), *map(os.path.abspath, sys.path)])


@dataclass(frozen=True, kw_only=True)
class _Job:
    main_file: str  # of the robot's snapshot
    code: UserCode = UserCode()

    def xml(self, folder: JobFolder) -> Path:
        return folder.robot / self.main_file

    def write(self, folder: JobFolder, *, durable: bool) -> None:
        write_json(folder.job, {"format": FORMAT, **asdict(self)}, durable=durable)

    @classmethod
    def read(cls, folder: JobFolder) -> Self:
        content = upgrade_job(json.loads(folder.job.read_bytes()), folder)
        refuse_newer_format({"format": content.pop("format")}, folder.job)
        return cls(code=UserCode(**content.pop("code")), **content)


@dataclass(frozen=True, kw_only=True)
class CheckJob(_Job):
    env: str
    env_kwargs: Mapping[str, Any]
    reward: str | None = None


@dataclass(frozen=True, kw_only=True)
class TrainingJob(_Job):
    name: str
    steps: int  # where to stop, which a rung puts before the settings' steps
    settings: Mapping[str, Any]  # with every default spelt out
    wants_loads: bool = False  # of an evaluation
    is_checked: bool = False  # so an evaluation need not check it again
    variants: Sequence[Mapping[str, Any] | None] = (None,)  # the env's kwargs each time that it plays, or else its own
