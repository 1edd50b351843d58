"""Locomotion-v0: go as far along x as you can in 20 seconds, in any posture."""

import os
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from sweeprun.flags import Caution
from sweeprun.task.builtin.forward import Forward, ForwardRuntime, centre_of, start_of
from sweeprun.task.envs.state import SAMPLE_XML, mjcf_path
from sweeprun.task.evaluation.watchers import Watcher
from sweeprun.task.kernels.primitives import integers, places
from sweeprun.task.model import checks
from sweeprun.task.model.actuators import control_ranges
from sweeprun.task.model.body import Body
from sweeprun.task.parts.plain import ANYTHING, Drive, Progress, Seen, bounded


class LocomotionEnv(MujocoEnv, EzPickle):
    """Pays the metres that the robot's centre of mass moves along x, so standing still scores 0."""

    def __init__(
        self,
        xml_file: str | os.PathLike[str] = SAMPLE_XML,
        control_dt: float = 0.04,
        episode_seconds: float = 20.0,
        ctrl_cost_weight: float = 0.01,
        reset_noise_scale: float = 0.01,
        fall_height: float | None = None,
        **rendering: Any,
    ) -> None:
        path = mjcf_path(xml_file)
        arguments = (path, control_dt, episode_seconds, ctrl_cost_weight, reset_noise_scale, fall_height)
        EzPickle.__init__(self, *arguments, **rendering)
        MujocoEnv.__init__(self, path, frame_skip=1, observation_space=None, **rendering)
        self.frame_skip = max(1, round(control_dt / self.model.opt.timestep))
        self.metadata = {**self.metadata, "render_fps": max(1, round(1 / self.dt))}
        self.episode_steps = max(1, round(episode_seconds / self.dt))
        self.elapsed_steps = 0
        self.reset_noise_scale = reset_noise_scale
        self.body = Body(self.model)
        self.min_height = -np.inf if fall_height is None else fall_height * self.body.rest_height
        self.cost_per_squared_action = ctrl_cost_weight * self.dt / max(1, self.model.nu)
        low, high = control_ranges(self.model).T
        self.ctrl_centre, self.ctrl_reach = (high + low) / 2, (high - low) / 2
        self.positions, self.velocities = self.body.observed_positions(), self.body.observed_velocities()
        self.observation_space = Box(-np.inf, np.inf, self._observe().shape, dtype=np.float64)

    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def _set_action_space(self) -> Box:
        self.action_space = Box(-1.0, 1.0, (self.model.nu,), dtype=np.float32)
        return self.action_space

    def _observe(self) -> NDArray[np.float64]:
        return np.concatenate((self.data.qpos[self.positions], self.data.qvel[self.velocities], self.data.act))

    def reset_model(self) -> NDArray[np.float64]:
        noise = self.reset_noise_scale
        self.data.qpos[:] = self.init_qpos + self.np_random.uniform(-noise, noise, self.model.nq)
        self.data.qvel[:] = self.np_random.uniform(-noise, noise, self.model.nv)
        mujoco.mj_forward(self.model, self.data)
        self.elapsed_steps = 0
        return self._observe()

    def step(self, action: NDArray[np.float32]) -> tuple[NDArray[np.float64], Any, bool, bool, dict[str, Any]]:
        clipped = np.asarray(action, dtype=np.float64).clip(-1.0, 1.0)
        x_before = self.body.centre(self.data)[0]
        self.data.ctrl[:] = self.ctrl_centre + self.ctrl_reach * clipped
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        # mj_step leaves the bodies' positions as they were before its last integration.
        mujoco.mj_kinematics(self.model, self.data)
        x, _, height = self.body.centre(self.data).tolist()
        forward, cost = float(x - x_before), self.cost_per_squared_action * float(clipped @ clipped)
        self.elapsed_steps += 1
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        info = {"x_position": x, "reward_forward": forward, "reward_ctrl": -cost}
        fell, out_of_time = bool(height < self.min_height), self.elapsed_steps >= self.episode_steps
        return self._observe(), forward - cost, fell, out_of_time, info


class LocomotionRuntime(ForwardRuntime):
    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        noise = self.task.with_defaults(kwargs)["reset_noise_scale"]
        return checks.check_robot(body) + checks.check_start(body, noise) + checks.check_floor(body)

    def watcher(self, env: LocomotionEnv) -> Watcher:
        advice = "Locomotion-v0 pays for that too. Leave out --env: march ends such an episode."
        return Watcher(env, judge_posture=True, advice=advice)

    def parts(self, env: LocomotionEnv) -> Forward:
        data = env.data
        seen = integers(places(data, "qpos")[env.positions], places(data, "qvel")[env.velocities], places(data, "act"))
        return Forward(
            start_of(env, env.reset_noise_scale),
            Drive(places(data, "ctrl"), env.ctrl_centre, env.ctrl_reach, float(env.cost_per_squared_action)),
            Progress(*centre_of(env.body), min_height=float(env.min_height)),
            Seen(bounded((seen, ANYTHING))),
        )
