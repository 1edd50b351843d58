"""The gymnasium env that each locomotor task adds its goal to. It runs the same compiled rules as the fused engine."""

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from sweeprun.flags import Caution
from sweeprun.task.catalogue.locomotor import STYLE_TERMS, LocomotorTask
from sweeprun.task.envs.state import SAMPLE_XML, task_state
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.kernels.compiled import ADVANCE, OBSERVE, RESET, REWARD, CompiledRules, addresses_of
from sweeprun.task.kernels.primitives import Pointer, Sim, method
from sweeprun.task.locomotor import conditions, observation, rules
from sweeprun.task.locomotor.observation import Part
from sweeprun.task.locomotor.rules import Locomotor
from sweeprun.task.locomotor.setup import Setup, set_up
from sweeprun.task.locomotor.style import RHYTHM_PAY
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.posture import LEVEL, POSTURES
from sweeprun.task.user.reward.running import load_reward

_FOR_RENDERING = ("render_mode", "width", "height", "camera_id", "camera_name", "default_camera_config", "max_geom")
_COSTS = {"energy": rules.ENERGY_PAY, "action_rate": rules.ACTION_RATE_PAY, "tilt": rules.TILT_PAY}


class Goal(Protocol):
    """A named tuple of numbers and arrays, whose methods are compiled. `begin(robot, sim)`, if any, follows a reset."""

    def reward(self, robot: Locomotor, sim: Sim) -> tuple[float, bool]:
        """After a step has been measured. It adds to the state's DISTANCE, and ends with `rules.settle_up`."""


_begin, _reward = method("begin"), method("reward")


class LocomotorRules(NamedTuple):
    frame_skip: int
    state_size: int
    robot: Locomotor
    goal: Goal

    def reset(self, sim: Sim) -> None:
        rules.begin(self.robot, sim)
        _begin(self.goal, self.robot, sim)

    def act(self, sim: Sim, action: Pointer) -> None:
        rules.drive(self.robot, sim, action)

    def after_physics_step(self, sim: Sim) -> None:
        rules.meter(self.robot, sim)

    def reward(self, sim: Sim) -> tuple[float, bool]:
        rules.measure(self.robot, sim)
        return _reward(self.goal, self.robot, sim)  # type: ignore[no-any-return]

    def observe(self, sim: Sim, out: Pointer) -> None:
        observation.observe(self.robot, sim, out)
        conditions.add_noise(self.robot.conditions, sim.state, out)


class LocomotorEnv(MujocoEnv, EzPickle):
    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012
    task: ClassVar[LocomotorTask]
    pay_name: ClassVar[str]  # of its part of the reward
    played_as: ClassVar[str | None] = None  # its module in export/player
    slots: ClassVar[tuple[str, ...]] = ()  # its own in the state, from FIRST_FREE_SLOT on, by their names in `info`

    def goal(self) -> Goal:
        raise NotImplementedError

    def observed_goal(self) -> list[Part]:
        """What the policy observes besides its body."""
        return []

    def goal_cautions(self) -> list[Caution]:
        return []

    def goal_metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return {}

    def result_cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        return []

    def target(self) -> tuple[float, ...]:
        return ()

    def __init__(
        self,
        xml_file: str | os.PathLike[str] = SAMPLE_XML,
        setup: Setup | None = None,
        reward: str | None = None,
        **kwargs: Any,
    ) -> None:
        path = os.path.abspath(os.path.expanduser(xml_file))
        EzPickle.__init__(self, path, reward=reward, **kwargs)
        rendering = {name: kwargs.pop(name) for name in _FOR_RENDERING if name in kwargs}
        self.options: Mapping[str, Any] = self.task.with_defaults(self.task.read_kwargs(kwargs))
        self.own_reward = load_reward(reward) if reward else None
        self.setup = setup or set_up(
            path, self.task, self.options, self.observed_goal(), len(self.slots), self.own_reward
        )
        robot = self.setup.locomotor
        observed = Box(-np.inf, np.inf, (sum(part.size for part in self.setup.observation),), dtype=np.float64)
        MujocoEnv.__init__(self, path, robot.frame_skip, observed, **rendering)
        self.metadata = {**self.metadata, "render_fps": round(1 / self.dt)}
        self.episode_steps = max(1, round(self.options["episode_seconds"] / self.dt))
        self.elapsed_steps = 0
        self.use_physics(Physics(self.model, robot.frame_skip))
        self.task_state = task_state(self, self.rules.state_size)
        self._given = self.task_state[robot.own.slot :]
        if self.own_reward:
            self.own_reward.watch(self._given)
        costs = {f"reward_{name}": slot for name, slot in _COSTS.items() if self.options[f"{name}_cost"]}
        if robot.style.weights.size:
            costs |= {f"reward_{name}": robot.style.slot + nth for nth, name in enumerate(STYLE_TERMS)}
        for name in ("stepping", "balancing"):
            if getattr(robot.rhythm, f"{name}_weight"):
                costs[f"reward_{name}"] = robot.style.slot + RHYTHM_PAY
        paid = {f"reward_{'own' if reward else self.pay_name}": rules.PAY, "reward_fall": rules.FALL_PAY, **costs}
        measured = {"x_position": rules.X, "y_position": rules.Y, "distance": rules.DISTANCE, "work": rules.WORK}
        self._info_slots = measured | paid | {name: rules.FIRST_FREE_SLOT + i for i, name in enumerate(self.slots)}

    def use_physics(self, physics: Physics) -> None:
        self.model, self.frame_skip = physics
        setup, robot = self.setup, self.setup.locomotor._replace(frame_skip=physics.frame_skip)
        if robot.conditions.ranges.size:
            self.model = copy.copy(self.model) if conditions.changes_the_model(self.options) else self.model
            own = setup.stance, self.model, self.options, setup.observation, robot.dt, robot.conditions.slot
            robot = robot._replace(conditions=conditions.make_conditions(*own))
        self.rules = LocomotorRules(robot.frame_skip, rules.state_size(robot), robot, self.goal())
        self._compiled = CompiledRules(self.rules)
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
            self._generator, self._addresses = self.np_random, addresses_of(self, self.task_state)
        return self._compiled(operation, self._addresses, numbers)

    def _observe(self) -> NDArray[np.float64]:
        observed = np.empty(self.observation_space.shape or ())
        self._run(OBSERVE, observed)
        return observed

    @property
    def posture(self) -> str:
        posture = POSTURES[int(self.task_state[rules.POSTURE])]
        # There, missing the ground is the fall that the terrain is meant to test.
        return "collapsed" if posture == "left_ground" and self.options["terrain"] == "gaps" else posture

    @property
    def rise(self) -> float:
        """How much higher above the ground its centre of mass is than at the start."""
        return float(self.task_state[rules.Z] - self.task_state[LEVEL] - self.task_state[rules.START_HEIGHT])

    def reset_model(self) -> NDArray[np.float64]:
        self._run(RESET, self.task_state)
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
        state = self.task_state.tolist()
        info = {"posture": self.posture, **{name: state[slot] for name, slot in self._info_slots.items()}}
        if self.own_reward:
            self.own_reward.raise_failure()
            if parts := self.own_reward.parts(self._given):
                del info["reward_own"]
                info.update({f"reward_{name}": part + info.get(f"reward_{name}", 0.0) for name, part in parts.items()})
        return self._observe(), float(reward[0]), terminated, self.elapsed_steps >= self.episode_steps, info
