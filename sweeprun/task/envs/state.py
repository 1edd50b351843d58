"""A built-in env's file and clocks, and saving and restoring it in mid-episode, exactly."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.errors import InvalidRobot

AnyEnv = gymnasium.Env[Any, Any]
SAMPLE_XML = Path(__file__).with_name("sample.xml")  # the robot of an env that is given none
_INTEGRATION = mujoco.mjtState.mjSTATE_INTEGRATION


def mjcf_path(xml_file: str | os.PathLike[str]) -> str:
    """Absolute, since gymnasium looks any other name up among its own robots."""
    file = Path(xml_file).expanduser()
    if file.suffix.lower() in (".urdf", ".xacro") and b"<robot" in file.read_bytes():
        command = f"sweeprun convert {file} -o {file.name.partition('.')[0]}/"
        raise InvalidRobot(f"{file} is URDF. `{command}` writes the MJCF that an env takes.")
    return os.path.abspath(file)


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


def time_limit_of(env: AnyEnv) -> int | None:
    return min((limit for _, _, limit in clocks(env)), default=None)


def set_elapsed_steps(env: AnyEnv, steps: int) -> None:
    for owner, attribute, _ in clocks(env):
        setattr(owner, attribute, steps)


def why_not_capturable(model: mujoco.MjModel) -> str | None:
    """What the model has that is no part of the state that MuJoCo hands out."""
    if compat.may_sleep(model):
        return "which of its bodies sleep"
    return "the state of its IPC contacts" if compat.has_ipc_contacts(model) else None


def capture_physics(env: Any) -> dict[str, Any]:
    state = np.empty(mujoco.mj_stateSize(env.model, _INTEGRATION))
    mujoco.mj_getState(env.model, env.data, state, _INTEGRATION)
    # The next reward starts from these positions, which lag the state by part of a step.
    saved = {"state": state, "xpos": env.data.xpos.copy(), "xipos": env.data.xipos.copy()}
    slots = list(getattr(env, "slots", ()))  # an env without them remembers nothing from one step to the next
    return {**saved, "slots": slots, "task": env.compiled.state.copy()} if slots else saved


def restore_physics(env: Any, saved: dict[str, Any]) -> bool:
    """False, with nothing changed, if the task that was saved kept other numbers."""
    if saved.get("slots", []) != list(getattr(env, "slots", ())):
        return False
    mujoco.mj_setState(env.model, env.data, saved["state"], _INTEGRATION)
    env.data.xpos[:], env.data.xipos[:] = saved["xpos"], saved["xipos"]
    if "task" in saved:
        env.compiled.state[:] = saved["task"]
    return True
