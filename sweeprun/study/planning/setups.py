"""A set-up: settings that have been resolved, with the files and code that they name. It is hashed and stored once."""

import hashlib
import os
import sys
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeprun.design.order import Fitting, read_motors
from sweeprun.design.workshop import built
from sweeprun.errors import UsageError
from sweeprun.provenance import CHECKS, deciding_versions
from sweeprun.robot.reading import READING_NAMES
from sweeprun.robot.snapshot import Snapshot, take_snapshot
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings, overridden
from sweeprun.settings.presets import PRESETS
from sweeprun.settings.stored import restored
from sweeprun.settings.trainer import Inputs
from sweeprun.store.atomic import digest_of
from sweeprun.store.jobs import UserCode
from sweeprun.store.layout import OutputFolder, RunFolder, working_folder
from sweeprun.store.terms import StoredSetup

_CODE_AND_SETTINGS = (".py", ".sh", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
_NAMING_FILES = ("reward", "motors", "init_from", "init_steps")  # these count by what is in the files
_CHOOSING_A_PRESET = {"env", "preset", "n_envs"}


@dataclass(frozen=True)
class Setup:
    settings: Settings
    stored: StoredSetup
    options: Options
    contents: Mapping[str, bytes] = field(default_factory=dict)  # by hash: its files, until the folder has them
    is_reopened: bool = False

    @classmethod
    def of(cls, settings: Settings, options: Options) -> "Setup":
        """Reads the user's files now. Raises UsageError for one that is not there."""
        out, parent = OutputFolder(options.out), settings.init_from
        if parent and not os.path.isabs(parent) and not out.manifests():
            raise UsageError(f"--init-from {parent} is no file, and {out.path} has no robots yet. Launch it first.")
        inputs = settings.trainer.inputs(local=options.cluster is None, out=out)
        files = {path: hashlib.sha256(data).hexdigest() for path, data in inputs.files.items()}
        contents = {files[path]: data for path, data in inputs.files.items()}
        if motors := settings.motors:
            read_motors(motors)
            data = Path(motors).expanduser().read_bytes()
            contents[motors := hashlib.sha256(data).hexdigest()] = data
        named = files, motors, inputs.sources, inputs.frozen, working_folder(), list(map(os.path.abspath, sys.path))
        task = settings.trainer.describe_task(inputs)
        stored = StoredSetup(settings.recorded, task, settings.spelt_out, *named, dict(deciding_versions()))
        return cls(settings, stored, options, contents)

    @classmethod
    def reopened(cls, stored: StoredSetup, options: Options) -> "Setup":
        """Its working folder is the one that it had, unless that is gone."""
        stored = stored if os.path.isdir(stored.cwd) else replace(stored, cwd=working_folder())
        return cls(restored(stored.settings), stored, options, is_reopened=True)

    def but(self, **changes: Any) -> "Setup":
        """The files that it has are kept, unless the changes name others."""
        settings = overridden(
            self._less_its_preset() if changes.keys() & _CHOOSING_A_PRESET else self.settings, changes
        )
        is_the_users = settings.env != self.settings.env and not (settings.task.is_built_in and not self.stored.sources)
        if is_the_users or changes.keys() & {"command", *_NAMING_FILES}:
            return Setup.of(settings, self.options)
        return self._with(settings)

    def _less_its_preset(self) -> Settings:
        """With only what differs from that, so that another can take its place."""
        settings, preset = self.settings, PRESETS[self.settings.preset_name]
        usual = vars(preset.resolve({}, settings.env_count))
        ppo = {name: value for name, value in vars(settings.hyper).items() if value != usual[name]}
        n_envs = None if settings.env_count == preset.n_envs else settings.env_count
        return replace(settings, ppo=ppo, n_envs=n_envs, scale_lr=False) if settings.trainer.is_ours else settings

    def going_on(self, name: str, had: int, **changes: Any) -> "Setup":
        """For runs that start from a robot's own, of `had` steps."""
        settings = overridden(self.settings, {**changes, "init_from": name, "init_steps": None, "steps_before": had})
        files = {path: sha256 for path, sha256 in self.stored.files.items() if path.startswith(RunFolder.REWARD)}
        return self._with(settings, files=files)

    def _with(self, settings: Settings, **more: Any) -> "Setup":
        # What has not changed is shown as it was, though today's defaults may leave out more of it or less.
        before, shown = self.settings.recorded, self.stored.recorded
        recorded = {k: shown.get(k, v) if before.get(k) == v else v for k, v in settings.recorded.items()}
        stored = replace(self.stored, recorded=recorded, settings=settings.spelt_out, **more)
        if (settings.env, settings.env_kwargs) != (self.settings.env, self.settings.env_kwargs):
            stored = replace(stored, task=settings.trainer.describe_task(self.inputs))
        return replace(self, settings=settings, stored=stored)

    @cached_property
    def out(self) -> OutputFolder:
        return OutputFolder(self.options.out)

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.stored.sources, frozen=self.stored.frozen)

    @cached_property
    def _task(self) -> list[Any]:
        """What decides the checks' findings for a body, on given libraries."""
        code = [sorted(hashes.values()) for hashes in (self.stored.sources, self.stored.frozen)]
        return [self.settings.env, self.settings.spelt_out["env_kwargs"], code]

    @cached_property
    def digest(self) -> str:
        """Of all that decides a result, but for the body, the seed, a relative, and where training stops."""
        left_out = (*_NAMING_FILES, *READING_NAMES, *["steps"] * (not self.settings.hyper.depends_on_steps))
        decisive = {name: value for name, value in self.settings.recorded.items() if name not in left_out}
        parent = {path: sha256 for path, sha256 in self.stored.files.items() if not path.startswith(RunFolder.REWARD)}
        return digest_of([self._task, decisive, parent, self.stored.versions])

    @cached_property
    def check_digest(self) -> str | None:
        return digest_of([self._task, deciding_versions(), CHECKS]) if self.settings.trainer.is_ours else None

    def code(self, own_sources: Mapping[str, str]) -> UserCode:
        """With the sources that must not change under a sweep. A script may well write to its other files."""
        stored, endings = self.stored, "" if self.settings.trainer.is_ours else _CODE_AND_SETTINGS
        guarded = {
            os.path.abspath(os.path.join(stored.cwd, path)): digest
            for path, digest in {**stored.sources, **own_sources}.items()
            if path.endswith(endings)
        }
        return UserCode(stored.cwd, [stored.cwd, *stored.sys_path], guarded)

    @cached_property
    def fittings(self) -> list[Fitting]:
        """Raises UsageError for a file of motors that cannot be used."""
        if not (path := self.settings.motors):
            return []
        source = self.out.files / str(self.stored.motors) if self.is_reopened else path
        if not os.path.isfile(os.path.expanduser(source)):
            raise UsageError(f"this folder has no copy of {path}. Launch the new robots with --motors instead.")
        if not (fittings := read_motors(str(source)).fittings):
            raise UsageError(f"--motors: {path} puts no motor on a joint. Add a [joints] table to it.")
        return fittings

    def require_motors(self) -> None:
        _ = self.fittings

    def snapshot(self, robot: Robot, known: Container[str] = ()) -> Snapshot:
        """As MJCF, and with its motors. A script gets a URDF as it is, if it can. Raises InvalidRobot."""
        is_ours = self.settings.trainer.is_ours
        if not robot.is_built and (is_ours or self.settings.motors or self.settings.reading.overrides):
            robot = built(robot, self.settings.reading, fittings=self.fittings)
        return take_snapshot(robot, upgrade=is_ours, known=known)
