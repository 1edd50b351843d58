"""All that a run needs to carry on exactly where it was. Both engines keep it in the same objects."""

import random
from collections import deque
from typing import Any

import numpy as np
import torch

from sweeprun.store.arrays import read_arrays, write_arrays
from sweeprun.store.layout import RunFolder
from sweeprun.task.envs.state import capture_physics, restore_physics, set_elapsed_steps
from sweeprun.task.user.sources import changed_file
from sweeprun.train.engine import Engine
from sweeprun.train.history import plain_numbers

RESTARTED_EPISODE = (
    "It resumed at a new episode, because its checkpoint does not hold its envs' whole state, "
    "so its score differs a little from an uninterrupted run's."
)


def _capture_env(monitor: Any, exact: bool) -> dict[str, Any]:
    env, guard = monitor.unwrapped, monitor.env
    saved = {"episodes": guard.episodes, "unstable_steps": guard.unstable_steps}
    under_way = {"physics": capture_physics(env), "rewards": np.array(monitor.rewards)} if exact else {}
    return {"generator": env.np_random.bit_generator.state, **saved, **under_way}


def capture(model: Engine, *, exact: bool) -> dict[str, Any]:
    """Between an update and the next rollout. Without `exact`, the episodes under way are left out."""
    wrapper = model.get_vec_normalize_env()
    optimizer = model.policy.optimizer.state_dict()["state"]
    return {
        "steps": model.num_timesteps,
        "own_steps": model.num_timesteps,  # "steps" may come to count other starts too
        "epochs": model._n_updates,
        "weights": {name: tensor.numpy() for name, tensor in model.policy.state_dict().items()},
        "adam": {str(i): {name: tensor.numpy() for name, tensor in state.items()} for i, state in optimizer.items()},
        "window": [{name: episode[name] for name in "rlt"} for episode in model.ep_info_buffer or ()],
        "successes": [float(success) for success in model.ep_success_buffer or ()],
        "unlogged": plain_numbers(model.logger.name_to_value),
        "torch_random": torch.get_rng_state().numpy(),
        "numpy_random": np.random.get_state(legacy=False),
        "python_random": random.getstate(),
        "normalization": model.get_normalization(),
        "envs": [_capture_env(monitor, exact) for monitor in model.monitors],
        "under_way": exact
        and {
            "observations": model._last_obs,
            "episode_starts": model._last_episode_starts,
            "returns": wrapper and wrapper.returns,
        },
    }


def restore(model: Engine, saved: dict[str, Any]) -> bool:
    """Into a model that was just built with the same settings. Returns whether its episodes go on."""
    assert model.env is not None
    wrapper, optimizer = model.get_vec_normalize_env(), model.policy.optimizer
    model.env.reset()  # uses up the seeds that the constructor left for the first reset
    model.num_timesteps, model._n_updates = saved.get("own_steps", saved["steps"]), saved["epochs"]
    model.policy.load_state_dict({name: torch.tensor(array) for name, array in saved["weights"].items()})
    adam = {int(i): {name: torch.tensor(array) for name, array in state.items()} for i, state in saved["adam"].items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": adam})
    model.ep_info_buffer = deque(saved["window"], maxlen=model._stats_window_size)
    model.ep_success_buffer = deque(saved["successes"], maxlen=model._stats_window_size)
    under_way = saved["under_way"]
    for monitor, env in zip(model.monitors, saved["envs"], strict=True):
        monitor.unwrapped.np_random.bit_generator.state = env["generator"]
        monitor.env.episodes, monitor.env.unstable_steps = env["episodes"], env["unstable_steps"]
        if under_way and not restore_physics(monitor.unwrapped, env["physics"]):
            under_way = None
        if under_way:
            monitor.rewards = env["rewards"].tolist()
            set_elapsed_steps(monitor, len(monitor.rewards))
    model.set_normalization(saved["normalization"])
    for name, value in saved["unlogged"].items():
        model.logger.record(name, value)
    if under_way:
        model._last_obs, model._last_episode_starts = under_way["observations"], under_way["episode_starts"]
        if wrapper:
            wrapper.returns = under_way["returns"]
    torch.set_rng_state(torch.tensor(saved["torch_random"]))
    np.random.set_state(saved["numpy_random"])
    version, words, gauss = saved["python_random"]
    random.setstate((version, tuple(words), gauss))
    return bool(under_way)


def save(folder: RunFolder, state: dict[str, Any]) -> None:
    if folder.checkpoint.exists():
        folder.checkpoint.replace(folder.previous_checkpoint)
    write_arrays(folder.checkpoint, state)


def load_furthest(folder: RunFolder, steps: int, before_ending: int) -> dict[str, Any] | None:
    usable = []
    for path in filter(lambda path: path.exists(), folder.checkpoints):
        state = read_arrays(path)
        if state is None:
            print(f"{path.name} is damaged, so it is not used.")
            path.unlink()
        elif edited := changed_file(state["history"].get("read_files", {})):
            print(f"{edited} has changed since {path.name} was saved, so that is not used.")
            path.unlink()
        else:
            # An ending is fitted to one length of run. Any other goes on from just before it.
            state = state["before_ending"] if state.get("before_ending") and state["ends_at"] != steps else state
            usable += [state] if state["steps"] <= (steps if state.get("before_ending") else before_ending) else []
    return max(usable, key=lambda state: state["steps"], default=None)
