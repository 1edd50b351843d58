"""Saving and restoring a built-in env in mid-episode, exactly."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from numpy.typing import NDArray

from sweeprun import compat

AnyEnv = gymnasium.Env[Any, Any]
SAMPLE_XML = Path(__file__).with_name("sample.xml")  # the robot of an env that is given none
_INTEGRATION = mujoco.mjtState.mjSTATE_INTEGRATION


def layers(env: AnyEnv) -> Iterator[Any]:
    """The wrappers from the outside in, then the env itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def clocks(env: AnyEnv) -> list[tuple[Any, str, int]]:
    """Whatever counts an episode's steps in order to cut it off: its owner, its attribute and its limit."""
    found: list[tuple[Any, str, int]] = []
    for layer in layers(env):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            found.append((layer, "_elapsed_steps", layer._max_episode_steps))
        elif hasattr(layer, "episode_steps") and hasattr(layer, "elapsed_steps"):
            found.append((layer, "elapsed_steps", layer.episode_steps))
    return found


def set_elapsed_steps(env: AnyEnv, steps: int) -> None:
    for owner, attribute, _ in clocks(env):
        setattr(owner, attribute, steps)


def why_not_capturable(model: mujoco.MjModel) -> str | None:
    """What the model has that is no part of the state that MuJoCo hands out."""
    if compat.may_sleep(model):
        return "which of its bodies sleep"
    return "the state of its IPC contacts" if compat.has_ipc_contacts(model) else None


def task_state(env: AnyEnv, size: int) -> NDArray[np.float64]:
    """The array in which a task's rules keep what they remember. It belongs to the unwrapped env."""
    state: NDArray[np.float64] = vars(env.unwrapped).setdefault("task_state", np.zeros(size))
    return state


def capture_physics(env: MujocoEnv) -> dict[str, Any]:
    model, data = env.model, env.data
    state = np.empty(mujoco.mj_stateSize(model, _INTEGRATION))
    mujoco.mj_getState(model, data, state, _INTEGRATION)
    # The next reward starts from these positions, which lag the state by part of a step.
    saved = {"state": state, "xpos": data.xpos.copy(), "xipos": data.xipos.copy()}
    slots = getattr(env, "slots", ())  # an env without them remembers nothing from one step to the next
    return {**saved, "slots": list(slots), "task": task_state(env, len(slots)).copy()} if slots else saved


def restore_physics(env: MujocoEnv, saved: dict[str, Any]) -> bool:
    """False, with nothing changed, if the task that was saved kept other numbers."""
    if saved.get("slots", []) != (slots := list(getattr(env, "slots", ()))):
        return False
    model, data = env.model, env.data
    mujoco.mj_setState(model, data, saved["state"], _INTEGRATION)
    data.xpos[:], data.xipos[:] = saved["xpos"], saved["xipos"]
    if slots:
        task_state(env, len(slots))[:] = saved["task"]
    return True
