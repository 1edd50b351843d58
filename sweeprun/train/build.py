"""From settings to a PPO model with its envs."""

import inspect
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from sweeprun.settings import Settings
from sweeprun.settings.hyperparameters import ACTIVATIONS, Hyperparameters
from sweeprun.store.layout import RunFolder
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.make import make_env, runtime_of
from sweeprun.train.engine import Engine, StockPPO
from sweeprun.train.inheritance import names_in
from sweeprun.train.tying import linear_layers


class _ShapedMonitor(Monitor[Any, Any]):
    """It keeps the scores that the guard pays, and hands the learner the whole reward."""

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, score, *rest = super().step(action)
        return observation, float(score) + self.env.shaping, *rest  # type: ignore[attr-defined]


def ppo_arguments(hyper: Hyperparameters) -> dict[str, Any]:
    """Nothing here may refer to sweeprun: model.zip must open where it is not installed."""
    arguments = {name: value for name, value in vars(hyper).items() if name in inspect.signature(PPO).parameters}
    widths = hyper.net_arch
    arguments["policy_kwargs"] = {
        "net_arch": {net: list(sizes) for net, sizes in widths.items()} if isinstance(widths, dict) else list(widths),
        "activation_fn": getattr(torch.nn, ACTIVATIONS[hyper.activation]),
        "log_std_init": hyper.log_std_init,
        "ortho_init": hyper.ortho_init,
    }
    if hyper.lr_schedule == "linear":
        arguments["learning_rate"] = LinearSchedule(hyper.learning_rate, 0.0, 1.0)
    return arguments


def _begin_without(model: Engine, columns: Sequence[int]) -> None:
    """Random weights on a history would drown the beat and the present, so it has to earn its say."""
    for first, *_ in linear_layers(model.policy) if columns else ():
        first.weight.detach()[:, columns] = 0
        first.weight.detach().mul_((1 - len(columns) / first.in_features) ** -0.5)


def build_model(
    settings: Settings, xml: Path, notices: list[str], like: AnyEnv | None = None, folder: RunFolder | None = None
) -> Engine:
    """`like` is an env that was made with the same arguments."""
    kwargs = settings.kwargs_in(folder)
    first = make_env(settings.env, xml, kwargs, like=like)
    others = [make_env(settings.env, xml, kwargs, like=first) for _ in range(settings.env_count - 1)]
    env: VecEnv = DummyVecEnv([partial(_ShapedMonitor, each) for each in (first, *others)])
    if settings.normalize:
        space = env.observation_space
        keys = [key for key in space if isinstance(space[key], spaces.Box)] if isinstance(space, spaces.Dict) else None
        has_numbers = bool(keys) or isinstance(space, spaces.Box)
        env = VecNormalize(env, gamma=settings.hyper.gamma, norm_obs=has_numbers, norm_obs_keys=keys or None)
    arguments = {"seed": settings.seed, "device": "cpu", **ppo_arguments(settings.hyper)}
    engine: type[Engine] = StockPPO
    boxes = isinstance(env.observation_space, spaces.Box) and isinstance(env.action_space, spaces.Box)
    # SB3 treats an image of bytes in ways of its own.
    if settings.trainer.engine == "fused" and (not boxes or env.observation_space.dtype == np.uint8):
        notices.append("The fused engine needs Box spaces of numbers, which this env lacks, so stock SB3 trained it.")
    elif settings.trainer.engine == "fused":
        from sweeprun.train.fused.ppo import FusedPPO  # the stock engine does without numba

        engine = FusedPPO
    model = engine(
        "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy", env, **arguments
    )
    if engine is not StockPPO and settings.task.is_built_in:
        obstacles = (runtime_of(settings.env).compile(each.unwrapped) for each in (first, *others))
        if obstacle := next(filter(None, obstacles), None):
            notices.append(f"{settings.env} ran its own Python step, on one core, because {obstacle}.")
        model.cores = 0 if obstacle else settings.cores_per_job
    model.set_costs(settings.hyper.termination_cost, settings.hyper.saturation_cost)
    model.column_names = names_in(settings.env, first)
    _begin_without(model, model.column_names.get("past", ()))
    model.hide_from_actor(model.column_names.get("unseen", ()))
    return model
