"""The gymnasium env of `walk`, `track` and `reach`. It runs the same compiled rules as the fused engine."""

import os
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from sweeprun.task.envs.default import SAMPLE_XML
from sweeprun.task.envs.state import task_state
from sweeprun.task.evaluation.watchers import Reading
from sweeprun.task.kernels.compiled import ADVANCE, OBSERVE, RESET, REWARD, CompiledRules, addresses_of
from sweeprun.task.locomotor import rules
from sweeprun.task.locomotor.base import LocomotorTask
from sweeprun.task.locomotor.setup import Setup, set_up
from sweeprun.task.model.body import Body
from sweeprun.task.model.posture import LEVEL, POSTURES
from sweeprun.task.registry import find_task
from sweeprun.task.user.reward.running import load_reward

_FOR_RENDERING = ("render_mode", "width", "height", "camera_id", "camera_name", "default_camera_config", "max_geom")
_COSTS = {"energy": rules.ENERGY_PAY, "action_rate": rules.ACTION_RATE_PAY, "tilt": rules.TILT_PAY}


class LocomotorEnv(MujocoEnv, EzPickle):
    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        xml_file: str | os.PathLike[str] = SAMPLE_XML,
        setup: Setup | None = None,
        reward: str | None = None,
        **kwargs: Any,
    ) -> None:
        path, found = os.path.abspath(os.path.expanduser(xml_file)), find_task(task)
        assert isinstance(found, LocomotorTask)
        EzPickle.__init__(self, task, path, reward=reward, **kwargs)
        rendering = {name: kwargs.pop(name) for name in _FOR_RENDERING if name in kwargs}
        self.options = found.with_defaults(found.read_kwargs(kwargs))
        self.own_reward = load_reward(reward) if reward else None
        self.setup = setup or set_up(path, self.options, len(found.info_slots), self.own_reward)
        robot = self.setup.locomotor
        observed = Box(-np.inf, np.inf, (rules.observation_size(robot) + found.goal_size,), dtype=np.float64)
        MujocoEnv.__init__(self, path, robot.frame_skip, observed, **rendering)
        self.metadata = {**self.metadata, "render_fps": round(1 / self.dt)}
        self.episode_steps = max(1, round(self.options["episode_seconds"] / self.dt))
        self.elapsed_steps = 0
        self.rules = found.rules_for(robot, self.options)
        self._compiled = CompiledRules(self.rules)
        self._state = task_state(self, self.rules.state_size)
        self._given = self._state[robot.own.slot :]
        if self.own_reward:
            self.own_reward.watch(self._given)
        costs = {f"reward_{name}": slot for name, slot in _COSTS.items() if self.options[f"{name}_cost"]}
        paid = {f"reward_{'own' if reward else found.pay_name}": rules.PAY, "reward_fall": rules.FALL_PAY, **costs}
        self._info_slots = {
            "x_position": rules.X,
            "y_position": rules.Y,
            "distance": rules.DISTANCE,
            "work": rules.WORK,
        }
        self._info_slots.update(paid, **found.info_slots)
        self._generator: Any = None

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = self.setup.stance.model
        model.vis.global_.offwidth, model.vis.global_.offheight = self.width, self.height
        return model, mujoco.MjData(model)

    def _set_action_space(self) -> Box:
        self.action_space = Box(-1.0, 1.0, (self.model.nu,), dtype=np.float32)
        return self.action_space

    def _run(self, operation: int, numbers: NDArray[Any]) -> bool:
        if self._generator is not self.np_random:
            self._generator, self._addresses = self.np_random, addresses_of(self, self._state)
        return self._compiled(operation, self._addresses, numbers)

    def _observe(self) -> NDArray[np.float64]:
        observation = np.empty(self.observation_space.shape or ())
        self._run(OBSERVE, observation)
        return observation

    @property
    def posture(self) -> str:
        posture = POSTURES[int(self._state[rules.POSTURE])]
        # There, missing the ground is the fall that the terrain is meant to test.
        return "collapsed" if posture == "left_ground" and self.options["terrain"] == "gaps" else posture

    @property
    def rise(self) -> float:
        """How much higher above the ground its centre of mass is than at the start."""
        return float(self._state[rules.Z] - self._state[LEVEL] - self._state[rules.START_HEIGHT])

    def reset_model(self) -> NDArray[np.float64]:
        self._run(RESET, self._state)
        self.elapsed_steps = 0
        return self._observe()

    def step(self, action: NDArray[np.float32]) -> tuple[NDArray[np.float64], Any, bool, bool, dict[str, Any]]:
        action, reward = np.ascontiguousarray(action, np.float32), np.empty(1)
        if action.shape != (self.model.nu,):
            raise ValueError(f"the action must have {self.model.nu} numbers, not the shape {action.shape}")
        self._run(ADVANCE, action)
        terminated = self._run(REWARD, reward)
        self.elapsed_steps += 1
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        state = self._state.tolist()
        info = {"posture": self.posture, **{name: state[slot] for name, slot in self._info_slots.items()}}
        if self.own_reward:
            self.own_reward.raise_failure()
            if parts := self.own_reward.parts(self._given):
                del info["reward_own"]
                info.update({f"reward_{name}": part + info.get(f"reward_{name}", 0.0) for name, part in parts.items()})
        return self._observe(), float(reward[0]), terminated, self.elapsed_steps >= self.episode_steps, info


class LocomotorWatcher:
    """The rules have worked it all out already."""

    ends_at_a_fall = True

    def __init__(self, env: LocomotorEnv) -> None:
        self._env = env
        self.body: Body | None = env.setup.stance

    def begin(self) -> None:
        pass

    def read(self, info: dict[str, Any], *, is_last: bool) -> Reading | None:
        return Reading(info["distance"], self._env.rise, info["posture"], info["work"])
