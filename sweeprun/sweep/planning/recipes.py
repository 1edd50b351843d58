"""A recipe is the hash of all that decides a run's result, but for its seed and where it stops."""

import hashlib
import os
from dataclasses import replace

from sweeprun.provenance import CHECKS
from sweeprun.robot.snapshot import Snapshot
from sweeprun.settings import Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.jobs import UserCode

_CODE_AND_SETTINGS = (".py", ".sh", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class RecipeBase:
    """What the runs with one set of settings have in common. Raises UsageError for an input that is not there."""

    def __init__(self, settings: Settings, *, local: bool) -> None:
        self.settings, self.settings_key = settings, digest_of(settings.recorded)[:12]
        self.inputs = settings.trainer.inputs(local=local)
        self.task_text = settings.trainer.describe_task(self.inputs)
        self.training_hash = digest_of(self.inputs.training)
        self._task_hash = self.inputs.task and digest_of([self.inputs.task, CHECKS])
        self._code = UserCode.of_this_process()

    def for_robot(self, snapshot: Snapshot, name: str) -> tuple[str, dict[str, str]]:
        """The recipe, and the user's files that went into it."""
        text = self.training_hash + snapshot.digest + "".join(snapshot.corrections)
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
