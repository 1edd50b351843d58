"""policy.npz and play.py. For child processes only."""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch

from sweeprun.export.folder import POLICY, ROBOT
from sweeprun.export.script import numbers_of, script_for
from sweeprun.results.policy import TrainedPolicy, do_without_dynamo
from sweeprun.settings.keywords import trained_in
from sweeprun.store.layout import RunFolder
from sweeprun.task.envs.state import clocks
from sweeprun.task.evaluation.playing import EVALUATION_SEED, MAX_EPISODE_STEPS
from sweeprun.task.make import make_env, prepare_process, runtime_of

_SCENE = "scene.xml"


def _network(trained: TrainedPolicy, activation: str) -> dict[str, Any]:
    policy: Any = trained.model.policy
    layers = [
        layer for layer in (*policy.mlp_extractor.policy_net, policy.action_net) if isinstance(layer, torch.nn.Linear)
    ]
    saved = {"layers": len(layers), "activation": activation}
    saved.update(action_low=policy.action_space.low, action_high=policy.action_space.high)
    for index, layer in enumerate(layers):
        saved.update({f"{name}{index}": tensor.detach().numpy() for name, tensor in layer.named_parameters()})
    wrapper: Any = trained.normalizer
    if wrapper is None:
        return {**saved, "obs_mean": 0.0, "obs_std": 1.0, "obs_clip": np.inf}
    spread = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
    return {**saved, "obs_mean": wrapper.obs_rms.mean, "obs_std": spread, "obs_clip": wrapper.clip_obs}


def _changes(plain: mujoco.MjModel, used: mujoco.MjModel) -> dict[str, Any]:
    """The arrays in which the task's model differs from the file's. Addresses follow from the file."""
    arrays = {name: value for name in dir(used) if isinstance(value := getattr(used, name), np.ndarray)}
    return {
        f"model.{name}": value
        for name, value in arrays.items()
        if not name.startswith(("_", "name")) and "path" not in name
        if value.shape == getattr(plain, name).shape and not np.array_equal(value, getattr(plain, name), equal_nan=True)
    }


def write(run: str, target: Path) -> None:
    settings = trained_in(RunFolder(Path(run)))
    prepare_process()
    do_without_dynamo()
    env = make_env(settings.env, target / ROBOT, settings.env_kwargs)
    observation, _ = env.reset(seed=EVALUATION_SEED)
    raw: Any = env.unwrapped
    portable = runtime_of(settings.env).portable(raw)
    if portable.scene:
        (target / _SCENE).write_text(portable.scene)
    scene = _SCENE if portable.scene else ROBOT
    steps = min((limit for _, _, limit in clocks(env)), default=MAX_EPISODE_STEPS)
    facts = {**numbers_of(portable, raw.data, observation.size), "episode_steps": steps}
    np.savez_compressed(
        target / POLICY,
        scene=scene,
        **_network(TrainedPolicy(Path(run)), settings.hyper.activation),
        **_changes(mujoco.MjModel.from_xml_path(str(target / scene)), raw.model),
        **{f"task.{name}": value for name, value in facts.items()},
    )
    (target / "play.py").write_text(script_for(portable.rules))
