"""What can be wrong with a user's env, whatever the robot."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv, layers

_TELLING = ("body_mass", "body_pos", "geom_size", "jnt_range", "dof_damping", "actuator_gear", "actuator_gainprm")


def check_user_env(env: AnyEnv, model: Any, xml: Path, make: Callable[[Path], AnyEnv]) -> list[Caution]:
    """`make` builds the env from another file. Raises InvalidRobot."""
    space, spaces = env.observation_space, gymnasium.spaces
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    if any(isinstance(part, spaces.Dict | spaces.Tuple) for part in parts):
        raise InvalidRobot("its env's observations are nested, which SB3 cannot take. Wrap it in FlattenObservation.")
    env.reset(seed=0)
    if (simulation := simulation_of(env)) and not _is_same(simulation[0], model) and _does_without(xml, make):
        raise InvalidRobot("the env's model is not this robot's: the env ignores xml_file. Make it load that file.")
    if any(isinstance(layer, gymnasium.wrappers.NormalizeReward) for layer in layers(env)):
        text = (
            "The env scales its own reward (NormalizeReward), differently for each robot, so scores cannot be compared."
        )
        return [Caution("scaled_reward", f"{text} Take that wrapper out: sweeprun normalises for the learner.")]
    return []


def _is_same(first: Any, second: Any) -> bool:
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in _TELLING)


def _does_without(xml: Path, make: Callable[[Path], Any]) -> bool:
    """An env may well alter the robot, so the test is whether it notices that the file is no robot."""
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        (unreadable := Path(folder, xml.name)).write_text("no robot")
        try:
            make(unreadable).reset(seed=0)
        except (Exception, SystemExit):
            return False
    return True
