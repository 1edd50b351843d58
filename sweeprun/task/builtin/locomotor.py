"""The gymnasium env of a task that is made of parts. It runs the same compiled rules as the fused engine."""

import copy
import os
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from sweeprun.task.envs.state import SAMPLE_XML, mjcf_path
from sweeprun.task.kernels.compiled import CompiledRules
from sweeprun.task.kernels.rules import Rules, is_on
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.posture import POSTURES
from sweeprun.task.parts.conditions import changes_the_model
from sweeprun.task.parts.own_reward import OwnReward
from sweeprun.task.registry import find_task
from sweeprun.task.user.reward.running import load_reward

_FOR_RENDERING = ("render_mode", "width", "height", "camera_id", "camera_name", "default_camera_config", "max_geom")


def _info_slots(robot: Robot) -> dict[str, int]:
    names = {"x_position": "x", "y_position": "y", "distance": "distance", "shaping": "shaping"}
    for nth, each in enumerate(robot.parts):
        if is_on(each):
            if isinstance(each, OwnReward):
                names = {name: slot for name, slot in names.items() if not name.startswith("reward_")}
            names |= {f"reward_{each.declared.pays}": f"pay_{nth}"} if each.declared.pays else {}
            names |= {name: name for name in each.declared.reports}
    return {name: robot.slots[slot] for name, slot in names.items()}


class LocomotorEnv(MujocoEnv, EzPickle):
    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        xml_file: str | os.PathLike[str] = SAMPLE_XML,
        setup: Robot | None = None,
        reward: str | None = None,
        **kwargs: Any,
    ) -> None:
        path, found = mjcf_path(xml_file), find_task(task)
        EzPickle.__init__(self, task, path, reward=reward, **kwargs)
        rendering = {name: kwargs.pop(name) for name in _FOR_RENDERING if name in kwargs}
        self.options = found.with_defaults(found.read_kwargs(kwargs, has_reward=bool(reward)))
        self.own_reward = load_reward(reward) if reward else None
        self.setup = robot = setup or Robot(path, self.options, found.kinds(), self.own_reward)
        observed = Box(-np.inf, np.inf, (sum(each.size for each in robot.observation),), dtype=np.float64)
        MujocoEnv.__init__(self, path, robot.frame_skip, observed, **rendering)
        self.metadata = {**self.metadata, "render_fps": round(1 / self.dt)}
        self.episode_steps, self.elapsed_steps = robot.episode_steps, 0
        self.slots, self._info_slots = robot.slots, _info_slots(robot)
        self.use_physics(Physics(self.model, robot.frame_skip))
        rules = Rules(robot.parts, robot.frame_skip, robot.dt, robot.first_columns, len(self.slots))
        self.compiled = CompiledRules(rules, self, *observed.shape)
        if self.own_reward:
            self._given = self.compiled.state[self.slots["given[0]"] :]
            self.own_reward.watch(self._given)

    def use_physics(self, physics: Physics) -> None:
        self.model = copy.copy(physics.model) if changes_the_model(self.options) else physics.model
        self.frame_skip = physics.frame_skip

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = self.setup.model
        model.vis.global_.offwidth, model.vis.global_.offheight = self.width, self.height
        return model, mujoco.MjData(model)

    def _set_action_space(self) -> Box:
        self.action_space = Box(-self.setup.action_limits, self.setup.action_limits, dtype=np.float32)
        return self.action_space

    def now(self, name: str) -> float:
        return float(self.compiled.state[self.slots[name]])

    @property
    def posture(self) -> str:
        posture = POSTURES[int(self.now("posture"))]
        # There, missing the ground is the fall that the terrain is meant to test.
        return "collapsed" if posture == "left_ground" and self.options["terrain"] == "gaps" else posture

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:  # neighbouring envs then take their turns out of step
            self.compiled.state[self.slots["episode"]] = seed % 2**31
        return super().reset(seed=seed, options=options)

    def reset_model(self) -> NDArray[np.float64]:
        self.elapsed_steps = 0
        return self.compiled.reset(self)

    def step(self, action: NDArray[np.float32]) -> tuple[NDArray[np.float64], Any, bool, bool, dict[str, Any]]:
        if np.shape(action) != self.action_space.shape:
            raise ValueError(f"the action must have {self.model.nu} numbers, not the shape {np.shape(action)}")
        observation, reward, terminated = self.compiled.step(action)
        self.elapsed_steps += 1
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        state: Any = self.compiled.state.tolist()
        info = {name: state[slot] for name, slot in self._info_slots.items()}
        info["posture"] = self.posture
        if self.own_reward:
            self.own_reward.raise_failure()
            if parts := self.own_reward.parts(self._given):
                del info["reward_own"]
                info.update({f"reward_{name}": part + info.get(f"reward_{name}", 0.0) for name, part in parts.items()})
        return observation, reward, terminated, self.elapsed_steps >= self.episode_steps, info
