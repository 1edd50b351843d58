"""A recipe is the hash of all that decides a run's result, but for its seed and where it stops."""

import copy
import functools
import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sweeprun.design.order import Fitting, read_motors
from sweeprun.design.workshop import built
from sweeprun.errors import UsageError
from sweeprun.provenance import CHECKS
from sweeprun.robot.snapshot import Snapshot
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.jobs import UserCode
from sweeprun.store.layout import OutputFolder
from sweeprun.sweep.planning.stored import StoredRobot

_CODE_AND_SETTINGS = (".py", ".sh", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class RecipeBase:
    """What the runs with one set of settings have in common. Raises UsageError for an input that is not there."""

    def __init__(self, settings: Settings, options: Options) -> None:
        self.settings, self.recorded = settings, settings.recorded
        self.settings_key = digest_of(self.recorded)[:12]
        out, parent = OutputFolder(options.out), settings.init_from
        if parent and not os.path.isabs(parent) and not out.manifests():
            raise UsageError(f"--init-from {parent} is no file, and {out.path} has no robots yet. Launch it first.")
        self.inputs = settings.trainer.inputs(local=options.cluster is None, out=out)
        self.task_text = settings.trainer.describe_task(self.inputs)
        self.training_hash = digest_of(self.inputs.training)
        self._task_hash = self.inputs.task and digest_of([self.inputs.task, CHECKS])
        self._fittings = functools.cache(self._read_motors)
        self._code = UserCode.of_this_process()

    def shown_as(self, stored: Mapping[str, Any]) -> "RecipeBase":
        """For a stored robot, whose reward is read from a copy but keeps the name that the user gave."""
        if "reward" not in stored or "reward" not in self.recorded:
            return self
        shown = copy.copy(self)
        shown.recorded = {**self.recorded, "reward": stored["reward"]}
        shown.settings_key = digest_of(shown.recorded)[:12]
        return shown

    def _read_motors(self) -> list[Fitting]:
        if self.settings.motors and not (fittings := read_motors(self.settings.motors).fittings):
            raise UsageError(f"--motors: {self.settings.motors} puts no motor on a joint. Add a [joints] table to it.")
        return fittings if self.settings.motors else []

    def require_motors(self, robot: Robot) -> None:
        """Raises UsageError for a file of them that the robot needs, and that cannot be used."""
        if not (isinstance(robot, StoredRobot) or robot.is_built):
            self._fittings()

    def as_trained(self, robot: Robot) -> Robot:
        """As MJCF, and with its motors. A script gets a URDF as it is. Raises InvalidRobot."""
        if (
            isinstance(robot, StoredRobot)
            or robot.is_built
            or not (self.settings.trainer.is_ours or self.settings.motors)
        ):
            return robot
        return built(robot, self.settings.package, fittings=self._fittings())

    def for_robot(self, snapshot: Snapshot, name: str, parent: str = "") -> tuple[str, dict[str, str]]:
        """The recipe, and the user's files that went into it."""
        text = self.training_hash + snapshot.digest + parent
        own = self.settings.trainer.inputs_named_after(name)
        if own is None:
            return _short_hash(text), self.inputs.sources
        return _short_hash(text + digest_of([name, own])), {**self.inputs.sources, **own}

    def check_key(self, snapshot: Snapshot) -> str | None:
        return _short_hash(self._task_hash + snapshot.digest) if self._task_hash else None

    def user_code(self, sources: dict[str, str]) -> UserCode:
        """With the sources that must not change under a sweep. A script may well write to its other files."""
        endings = "" if self.settings.trainer.is_ours else _CODE_AND_SETTINGS
        guarded = {os.path.abspath(path): hash_ for path, hash_ in sources.items() if path.endswith(endings)}
        return replace(self._code, sources=guarded)
