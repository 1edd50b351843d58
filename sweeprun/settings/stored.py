"""A stored run's settings as they were when it was trained, whatever the defaults are today."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from sweeprun.settings.hyperparameters import Hyperparameters
from sweeprun.settings.per_run import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.run_state import read_result
from sweeprun.values import from_strict_json


def as_trained(job: TrainingJob, recorded: Mapping[str, Any] | None) -> Settings:
    """`recorded` is the `settings` of its record. Only what has changed is spelt out, so that the rest keeps its id."""
    settings = Settings(**job.settings)
    today, then = settings.task.with_defaults({}), from_strict_json(job.task_defaults)
    changed = {name: value for name, value in then.items() if today.get(name) != value}
    settings = replace(settings, env_kwargs={**changed, **settings.env_kwargs}) if changed else settings
    if not recorded or all(recorded.get(name) == settings.recorded.get(name) for name in ("ppo", "n_envs", "engine")):
        return settings
    ppo = asdict(Hyperparameters(**recorded["ppo"]))
    return replace(settings, ppo=ppo, n_envs=recorded["n_envs"], engine=recorded["engine"], scale_lr=False)


def trained_in(folder: RunFolder) -> Settings:
    result = read_result(folder)
    return as_trained(TrainingJob.read(folder), result.settings if result else None)
