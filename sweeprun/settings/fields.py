"""Everything that can be set for one robot, whichever trainer it is for."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

from sweeprun.errors import UsageError
from sweeprun.results.record import Result, why_no_policy
from sweeprun.robot.reading import Reading
from sweeprun.settings.hyperparameters import Hyperparameters, read_hyperparameters
from sweeprun.settings.per_sweep import OPTION_NAMES
from sweeprun.settings.presets import PRESETS
from sweeprun.settings.readers import Count, CountOrZero, Flag, flag_of, read_fields, read_table, read_text
from sweeprun.store.layout import JobFolder, RunFolder
from sweeprun.task.registry import DEFAULT_TASK, PLAIN_TASK, find_task
from sweeprun.task.spec import Task
from sweeprun.task.user.reward.source import with_reward
from sweeprun.values import parse_choice, parse_count, parse_duration

ENGINES = ("auto", "fused", "sb3")
_ROBOT_ENDINGS = (".xml", ".mjcf", ".urdf", ".xacro")
_FILE_ENDINGS = (*_ROBOT_ENDINGS, ".zip")
_SHORT_ENDING = 16_384
_MAX_SEED, _MAX_SEEDS = 2**32 - 1, 1_000_000
_FEWEST_WARMUP_ROLLOUTS, _MOST_ON_WARMUPS = 10, 0.4


def _nested_table(name: str, value: Any) -> dict[str, Any]:
    """In TOML, a line that was meant for the top of the file falls into the table above it."""
    table = read_table(name, value)
    for key in table.keys() & {*SETTING_NAMES, *OPTION_NAMES}:
        raise UsageError(
            f"{key} is a setting of its own ({flag_of(key)}), not part of {name}. "
            "In a job file, put it above the first [table]."
        )
    return table


def _ppo(name: str, value: Any) -> dict[str, Any]:
    return read_hyperparameters(_nested_table(name, value))


def _parent(name: str, value: Any) -> str:
    if isinstance(value, Result) and (why := why_no_policy(value)):
        raise UsageError(f"{name}: {value.name} has no policy to start from: {why}.")
    text = read_text(name, getattr(value, "dir", value))
    return os.path.abspath(text) if os.sep in text or _is_a_file_of_a_parent(text) else text


def _is_a_file_of_a_parent(text: str) -> bool:
    return os.path.isfile(text) or RunFolder(Path(text)).model.exists() or text.lower().endswith(_FILE_ENDINGS)


@dataclass(frozen=True)
class SettingValues(Reading):
    env: Annotated[str, lambda name, value: find_task(read_text(name, value)).id] = DEFAULT_TASK.id
    env_kwargs: Annotated[Mapping[str, Any], read_table] = field(default_factory=dict)
    steps: Count = 1_000_000
    seed: CountOrZero = 0
    seeds: Count = 1
    ppo: Annotated[Mapping[str, Any], _ppo] = field(default_factory=dict)
    normalize: Flag = True
    engine: Annotated[str, partial(parse_choice, choices=ENGINES)] = "auto"
    eval_episodes: CountOrZero = 10
    n_envs: Annotated[int | None, parse_count] = None  # by default, the preset's
    scale_lr: Flag = False
    cores_per_job: Count = 1
    timeout: Annotated[float | None, parse_duration] = None
    stall_timeout: Annotated[float, parse_duration] = 600.0
    retries: CountOrZero = 2
    checkpoint_every: Annotated[float, parse_duration] = 60.0
    command: Annotated[str | None, read_text] = None
    tensorboard: Flag = False
    init_from: Annotated[str | None, _parent] = None
    preset: Annotated[str | None, partial(parse_choice, choices=tuple(PRESETS))] = None  # by default, the task's
    reward: Annotated[str | None, read_text] = None
    init_steps: Annotated[int | None, parse_count] = None  # by default, `steps`
    steps_before: CountOrZero = 0  # of `steps`, those that the policy of `init_from` has had. `continue` sets it
    motors: Annotated[str | None, read_text] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.command is not None and self.env == DEFAULT_TASK.id:
            # A script has its own task, so march's metrics, rollout and ending must not shape its launch.
            object.__setattr__(self, "env", PLAIN_TASK.id)
        read_fields(self)
        object.__setattr__(self, "env_kwargs", self._read_kwargs())
        if self.seeds > _MAX_SEEDS:
            raise UsageError(f"--seeds {self.seeds:,} is how many runs each robot gets. Did you mean --seed?")
        if self.seed + self.seeds - 1 > _MAX_SEED:
            raise UsageError(f"seeds go up to {_MAX_SEED}. Choose a smaller --seed.")

    def _read_kwargs(self) -> dict[str, Any]:
        if self.command is not None:  # its trainer refuses any
            return dict(self.env_kwargs)
        given = _nested_table("env_kwargs", self.env_kwargs) if self.task.is_built_in else dict(self.env_kwargs)
        if self.task is DEFAULT_TASK:
            for key in sorted(given.keys() & PLAIN_TASK.kwargs.keys() - DEFAULT_TASK.kwargs.keys()):
                raise UsageError(f"march has no kwarg {key}. Drop it, or use the task that has: --env {PLAIN_TASK.id}.")
        return self.task.read_kwargs(given, has_reward=bool(self.reward))

    @cached_property
    def task(self) -> Task:
        return find_task(self.env)

    @cached_property
    def reading(self) -> Reading:
        return Reading.among(vars(self))

    @property
    def parent_file(self) -> str | None:
        """`init_from`, if it is a robot to train first."""
        given = self.init_from
        return given if given and os.path.isabs(given) and given.lower().endswith(_ROBOT_ENDINGS) else None

    @property
    def parent_run(self) -> str | None:
        """`init_from`, if it is one run's folder or model, from which every seed starts."""
        return self.init_from if os.path.isabs(self.init_from or "") and not self.parent_file else None

    def kwargs_in(self, folder: JobFolder | None) -> Mapping[str, Any]:
        """The env's kwargs in a job's folder, or else here."""
        if folder is None:
            return {**self.env_kwargs, "reward": self.reward} if self.reward else self.env_kwargs
        return with_reward(self.env_kwargs, self.reward, folder)

    @property
    def preset_name(self) -> str:
        return self.preset or self.task.preset

    @property
    def usual_rollout(self) -> int:
        return PRESETS[self.preset_name].rollout

    @property
    def env_count(self) -> int:
        return self.n_envs or PRESETS[self.preset_name].n_envs

    @cached_property
    def hyper(self) -> Hyperparameters:
        """The PPO settings in force, after `n_envs` and `scale_lr` have had their say."""
        hyper = PRESETS[self.preset_name].resolve(self.ppo, self.env_count)
        if not self.scale_lr:
            return hyper
        growth = hyper.n_steps * self.env_count / self.usual_rollout
        return replace(hyper, learning_rate=hyper.learning_rate * math.sqrt(growth))

    @property
    def rollout(self) -> int:
        return self.hyper.n_steps * self.env_count

    def ending_of(self, steps: int) -> int:
        """How many of a run's last steps are its ending. A short run's share is up to twice the usual."""
        steps -= self.steps_before
        usual = self.hyper.ending * steps
        rollouts = math.ceil(max(usual, min(2 * usual, _SHORT_ENDING)) / self.rollout)
        return max(0, min(rollouts * self.rollout, steps - self.rollout))

    @property
    def warmups(self) -> tuple[int, int]:
        """The most starts that a run tries, and the steps of each. One that is fitted to its length may have fewer."""
        hyper, steps = self.hyper, self.steps - self.steps_before
        each = self.rollout * max(_FEWEST_WARMUP_ROLLOUTS, round(hyper.trial_share * steps / self.rollout))
        room = int(_MOST_ON_WARMUPS * steps / each) if hyper.depends_on_steps else hyper.starts
        return max(1, min(hyper.starts, room)), each


SETTING_NAMES = tuple(each.name for each in fields(SettingValues))
