"""The one way from stored settings to `Settings`. Every default is spelt out in them, so today's change nothing."""

from collections.abc import Mapping
from typing import Any

from sweeprun.settings.per_run import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.task.registry import find_task


def restored(stored: Mapping[str, Any]) -> Settings:
    kwargs = stored.get("env_kwargs", {})
    # The release that stored them may have let through what does nothing.
    idle = find_task(stored.get("env", Settings.env)).idle_kwargs(kwargs, has_reward=bool(stored.get("reward")))
    return Settings(**{**stored, "env_kwargs": {name: value for name, value in kwargs.items() if name not in idle}})


def trained_in(folder: RunFolder) -> Settings:
    return restored(TrainingJob.read(folder).settings)
