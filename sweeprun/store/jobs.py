"""job.json: what a process is asked to do."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from sweeprun.store.atomic import write_json
from sweeprun.store.layout import JobFolder, working_folder


@dataclass(frozen=True)
class UserCode:
    """Where the launcher finds the user's modules, and the hashes of the files that must not change meanwhile."""

    cwd: str = "."
    sys_path: list[str] = field(default_factory=list)
    sources: Mapping[str, str] = field(default_factory=dict)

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
        content = asdict(self)
        code = content.pop("code")
        content.update(entry=content.pop("main_file"), sources=code.pop("sources"), import_paths=code)
        write_json(folder.job, content, durable=durable)

    @classmethod
    def read(cls, folder: JobFolder) -> Self:
        content = json.loads(folder.job.read_bytes())
        code = UserCode(**content.pop("import_paths"), sources=content.pop("sources"))
        return cls(main_file=content.pop("entry"), code=code, **content)


@dataclass(frozen=True, kw_only=True)
class CheckJob(_Job):
    env: str
    env_kwargs: Mapping[str, Any]
    reward: str | None = None


@dataclass(frozen=True, kw_only=True)
class TrainingJob(_Job):
    name: str
    steps: int  # where to stop, which a rung puts before the settings' steps
    settings: Mapping[str, Any]  # the keywords of `Settings`
    task_defaults: dict[str, Any] = field(default_factory=dict)  # of its task's kwargs then. From format 3 on
    wants_loads: bool = False  # of an evaluation
