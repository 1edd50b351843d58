"""gymnasium's six locomotion envs: what each assumes of a robot, and its arithmetic as parts."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from gymnasium.envs.registration import load_env_creator

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.builtin import gymnasium_fit as fit
from sweeprun.task.builtin.forward import Forward, ForwardRuntime, start_of
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.kernels.primitives import places
from sweeprun.task.model import checks
from sweeprun.task.model.actuators import control_ranges
from sweeprun.task.model.body import Body
from sweeprun.task.parts.plain import ANYTHING, Costs, Drive, Health, Progress, Seen, bounded, weighted
from sweeprun.task.spec import Task
from sweeprun.task.user.runtime import ExternalRuntime


def _setting(env: MujocoEnv, kwarg: str, *default: Any) -> Any:
    """Each env keeps its kwargs under private names."""
    return getattr(env, f"_{kwarg}", *default)


def _strictly(bounds: Any) -> tuple[float, float]:
    return math.nextafter(float(bounds[0]), math.inf), math.nextafter(float(bounds[1]), -math.inf)


class GymnasiumRuntime(ForwardRuntime[MujocoEnv]):
    first_joints: tuple[str, ...]  # which the env assumes and never checks
    hidden_positions: int  # the leading qpos that it may leave out of the observation
    velocity_range, has_normal_noise = ANYTHING, False
    # Each kwarg that bounds a qpos while the robot is healthy, with its index and its words.
    health_readings: tuple[tuple[str, int, str], ...] = ()

    def make(self, like: MujocoEnv | None, **arguments: Any) -> AnyEnv:
        env = super().make(like, **arguments)
        raw: Any = env.unwrapped
        raw.model.actuator_ctrlrange[:] = control_ranges(raw.model)
        raw._set_action_space()
        return env

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        cautions = checks.check_robot(body)
        if misfit := fit.root_misfit(self.task.id, self.first_joints, body):
            raise InvalidRobot(misfit)
        return cautions + checks.check_start(body) + checks.check_floor(body)

    def why_ended(self, env: MujocoEnv) -> str | None:
        return fit.why_unhealthy(self.task.id, self.health_readings, env)

    def parts(self, env: MujocoEnv) -> Forward | None:
        own_class: Any = load_env_creator(str(gymnasium.spec(self.task.id).entry_point))
        if type(env) is not own_class:
            return None
        hidden = self.hidden_positions if _setting(env, "exclude_current_positions_from_observation") else 0
        (qpos, qvel, ctrl), count = (places(env.data, field) for field in ("qpos", "qvel", "ctrl")), env.model.nu
        ranges = [(qpos[index], _setting(env, kwarg)) for kwarg, index, _ in self.health_readings]
        ranges += [(np.append(qpos[2:], qvel), each) for each in [_setting(env, "healthy_state_range", None)] if each]
        healthy = bounded(*((at, bounds if isinstance(self, Ant) else _strictly(bounds)) for at, bounds in ranges))
        pay, ends = float(_setting(env, "healthy_reward", 0)), bool(_setting(env, "terminate_when_unhealthy", False))
        usual = Forward(
            start_of(env, _setting(env, "reset_noise_scale"), normal_velocities=self.has_normal_noise),
            Drive(ctrl, np.zeros(count), np.ones(count)),
            Progress(weighted(qpos[0]), float(_setting(env, "forward_reward_weight")), float(env.dt)),
            Health(healthy, pay, ends),
            Costs(count, float(_setting(env, "ctrl_cost_weight")), in_float32=True),
            Seen(bounded((qpos[hidden:], ANYTHING), (qvel, self.velocity_range), *self.also_observed(env))),
        )
        return self.adapted(env, usual)

    def also_observed(self, env: MujocoEnv) -> list[tuple[Any, Any]]:
        return []

    def adapted(self, env: MujocoEnv, usual: Forward) -> Forward:
        return usual


def _with_contacts(env: MujocoEnv, usual: Forward, x: Any, forces: Any, **costs: Any) -> Forward:
    contacts, weight = bounded((places(env.data, "cfrc_ext"), forces)), float(_setting(env, "contact_cost_weight"))
    return usual._replace(
        progress=usual.progress._replace(x=x, then_contact_forces=True),
        costs=usual.costs._replace(contacts=contacts, contact_weight=weight, **costs),
    )


class Ant(GymnasiumRuntime):
    first_joints, hidden_positions, has_normal_noise = ("free",), 2, True
    health_readings = (("healthy_z_range", 2, "the torso is at z="),)

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        cautions, main = super().check_model(body, kwargs), kwargs.get("main_body", 1)
        index = mujoco.mj_name2id(body.model, mujoco.mjtObj.mjOBJ_BODY, main) if isinstance(main, str) else main
        if not (0 < index < body.model.nbody and body.has_body[index]):
            raise InvalidRobot(
                f"{self.task.id} follows body {main!r}, which is no part of the robot. Pass --env-kwarg main_body=NAME."
            )
        return cautions

    def also_observed(self, env: MujocoEnv) -> list[tuple[Any, Any]]:
        return [(places(env.data, "cfrc_ext")[1:], _setting(env, "contact_force_range"))] * _setting(
            env, "include_cfrc_ext_in_observation"
        )

    def adapted(self, env: MujocoEnv, usual: Forward) -> Forward:
        x = places(env.data, "xpos")[env.model.body(_setting(env, "main_body")).id, 0]
        return _with_contacts(env, usual, weighted(x), _setting(env, "contact_force_range"))


class HalfCheetah(GymnasiumRuntime):
    first_joints, hidden_positions, has_normal_noise = ("slide x",), 1, True


class Swimmer(GymnasiumRuntime):
    first_joints, hidden_positions = ("slide x", "slide y"), 2


class Walker2d(GymnasiumRuntime):
    first_joints, hidden_positions, velocity_range = ("slide x", "slide z", "hinge y"), 1, (-10.0, 10.0)
    health_readings = (
        ("healthy_z_range", 1, "the torso is at z="),
        ("healthy_angle_range", 2, "the torso's angle is "),
    )


Hopper = Walker2d  # but for its healthy_state_range


class Humanoid(GymnasiumRuntime):
    first_joints, hidden_positions = ("free",), 2
    health_readings = Ant.health_readings
    # Each field that it may observe, with the leading rows that it leaves out.
    _OBSERVED = (("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1))

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        cautions = super().check_model(body, kwargs)
        if body.model.body_mass[~body.has_body].any():
            text = f"{self.task.id} counts the props' mass in the centre that it follows, so it pays too little."
            cautions.append(Caution(None, text))
        return cautions

    def also_observed(self, env: MujocoEnv) -> list[tuple[Any, Any]]:
        return [
            (places(env.data, field)[skipped:], ANYTHING)
            for field, skipped in self._OBSERVED
            if _setting(env, f"include_{field}_in_observation")
        ]

    def adapted(self, env: MujocoEnv, usual: Forward) -> Forward:
        x = weighted(places(env.data, "xipos")[:, 0], env.model.body_mass / env.model.body_mass.sum())
        costs = tuple(map(float, _setting(env, "contact_cost_range")))
        return _with_contacts(env, usual, x, ANYTHING, in_float32=False, contact_range=costs)


class OtherVersion(ExternalRuntime):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._newest: GymnasiumRuntime = globals()[task.id.rpartition("-v")[0]](task)

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        return self._newest.check_model(body, kwargs)

    def why_ended(self, env: AnyEnv) -> str | None:
        return self._newest.why_ended(env) if isinstance(env, MujocoEnv) else None
