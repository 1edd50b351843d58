"""gymnasium's six locomotion envs: what each assumes of a robot, and its arithmetic as rules."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task import kwargs as read
from sweeprun.task.kernels.forward import ANYTHING, ForwardRules, bounded, forward_rules, weighted
from sweeprun.task.kernels.primitives import integers, places
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.spec import Task
from sweeprun.task.user.external import ExternalTask

if TYPE_CHECKING:
    from sweeprun.task.model.body import Body


def _kwargs(frame_skip: int, forward: float, ctrl: float, noise: float, /, **more: Kwarg) -> dict[str, Kwarg]:
    return {
        "frame_skip": Kwarg(frame_skip, read.count),
        "forward_reward_weight": Kwarg(forward, read.number),
        "ctrl_cost_weight": Kwarg(ctrl, read.number),
        "reset_noise_scale": Kwarg(noise, read.non_negative),
        "exclude_current_positions_from_observation": Kwarg(True, read.flag),
        **more,
    }


def _can_fall(reward: float, heights: list[float]) -> dict[str, Kwarg]:
    return {
        "healthy_reward": Kwarg(reward, read.number),
        "healthy_z_range": Kwarg(heights, read.bounds),
        "terminate_when_unhealthy": Kwarg(True, read.flag),
    }


def _strictly(bounds: Any) -> tuple[float, float]:
    return math.nextafter(float(bounds[0]), math.inf), math.nextafter(float(bounds[1]), -math.inf)


class GymnasiumTask(Task):
    python_step_s = 4e-5
    pay_kwargs = ("forward_reward_weight", "ctrl_cost_weight", "contact_cost_weight", "healthy_reward")
    first_joints: tuple[str, ...]  # which the env assumes and never checks
    hidden_positions: int  # the leading qpos that it may leave out of the observation
    velocity_range = ANYTHING
    # Each kwarg that bounds a qpos while the robot is healthy, with its index and its words.
    health_readings: tuple[tuple[str, int, str], ...] = ()

    def make(self, **arguments: Any) -> Any:
        from sweeprun.task.model.actuators import control_ranges

        env = super().make(**arguments)
        raw = env.unwrapped
        raw.model.actuator_ctrlrange[:] = control_ranges(raw.model)
        raw._set_action_space()
        return env

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        from sweeprun.task.model import checks as model_checks
        from sweeprun.task.model import fit

        cautions = model_checks.check_robot(body)
        if misfit := fit.root_misfit(self.id, self.first_joints, body):
            raise InvalidRobot(misfit)
        return cautions + model_checks.check_start(body) + model_checks.check_floor(body)

    def why_ended(self, env: Any) -> str | None:
        from sweeprun.task.model import fit

        return fit.why_unhealthy(self.id, self.health_readings, env)

    def rules(self, env: Any) -> ForwardRules | None:
        import gymnasium
        from gymnasium.envs.registration import load_env_creator

        own_class: Any = load_env_creator(str(gymnasium.spec(self.id).entry_point))
        if type(env) is not own_class:
            return None
        hidden = self.hidden_positions if env._exclude_current_positions_from_observation else 0
        qpos, qvel = places(env.data, "qpos"), places(env.data, "qvel")
        shared = {
            "observation": bounded((qpos[hidden:], ANYTHING), (qvel, self.velocity_range), *self.also_observed(env)),
            "x": weighted(qpos[0]),
            "forward_weight": float(env._forward_reward_weight),
            "forward_divisor": float(env.dt),
            "ctrl_cost_weight": float(env._ctrl_cost_weight),
            "healthy_reward": float(getattr(env, "_healthy_reward", 0)),
            "ends_when_unhealthy": bool(getattr(env, "_terminate_when_unhealthy", False)),
            "reset_noise": float(env._reset_noise_scale),
        }
        return forward_rules(env, **{**shared, **self.own_rules(env)})

    def also_observed(self, env: Any) -> list[tuple[Any, Any]]:
        return []

    def own_rules(self, env: Any) -> dict[str, Any]:
        return {}


class Ant(GymnasiumTask):
    id = "Ant-v5"
    first_joints, hidden_positions = ("free",), 2
    health_readings = (("healthy_z_range", 2, "the torso is at z="),)
    kwargs = _kwargs(
        5,
        1.0,
        0.5,
        0.1,
        **_can_fall(1.0, [0.2, 1.0]),
        main_body=Kwarg(1, read.name_or_index),
        contact_cost_weight=Kwarg(5e-4, read.number),
        contact_force_range=Kwarg([-1.0, 1.0], read.bounds),
        include_cfrc_ext_in_observation=Kwarg(True, read.flag),
    )

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        import mujoco

        cautions, main = super().check_model(body, kwargs), self.with_defaults(kwargs)["main_body"]
        index = mujoco.mj_name2id(body.model, mujoco.mjtObj.mjOBJ_BODY, main) if isinstance(main, str) else main
        if not (0 < index < body.model.nbody and body.has_body[index]):
            raise InvalidRobot(
                f"{self.id} follows body {main!r}, which is no part of the robot. Pass --env-kwarg main_body=NAME."
            )
        return cautions

    def also_observed(self, env: Any) -> list[tuple[Any, Any]]:
        return [(places(env.data, "cfrc_ext")[1:], env._contact_force_range)] * env._include_cfrc_ext_in_observation

    def own_rules(self, env: Any) -> dict[str, Any]:
        return {
            "then_contact_forces": True,
            "x": weighted(places(env.data, "xpos")[env.model.body(env._main_body).id, 0]),
            "contacts": bounded((places(env.data, "cfrc_ext"), env._contact_force_range)),
            "contact_cost_weight": float(env._contact_cost_weight),
            "healthy": bounded((places(env.data, "qpos")[2], env._healthy_z_range)),
            "normal_velocity_noise": True,
        }


class HalfCheetah(GymnasiumTask):
    id = "HalfCheetah-v5"
    first_joints, hidden_positions = ("slide x",), 1
    kwargs = _kwargs(5, 1.0, 0.1, 0.1)

    def own_rules(self, env: Any) -> dict[str, Any]:
        return {"normal_velocity_noise": True}


class Swimmer(GymnasiumTask):
    id = "Swimmer-v5"
    first_joints, hidden_positions = ("slide x", "slide y"), 2
    kwargs = _kwargs(4, 1.0, 1e-4, 0.1)


class Walker2d(GymnasiumTask):
    id = "Walker2d-v5"
    first_joints, hidden_positions, velocity_range = ("slide x", "slide z", "hinge y"), 1, (-10.0, 10.0)
    health_readings = (
        ("healthy_z_range", 1, "the torso is at z="),
        ("healthy_angle_range", 2, "the torso's angle is "),
    )
    kwargs = _kwargs(
        4, 1.0, 1e-3, 5e-3, **_can_fall(1.0, [0.8, 2.0]), healthy_angle_range=Kwarg([-1.0, 1.0], read.bounds)
    )

    def healthy_ranges(self, env: Any) -> list[tuple[Any, Any]]:
        _, height, angle = places(env.data, "qpos")[:3]
        return [(height, _strictly(env._healthy_z_range)), (angle, _strictly(env._healthy_angle_range))]

    def own_rules(self, env: Any) -> dict[str, Any]:
        return {"healthy": bounded(*self.healthy_ranges(env))}


class Hopper(Walker2d):
    id = "Hopper-v5"
    kwargs = _kwargs(
        4,
        1.0,
        1e-3,
        5e-3,
        **_can_fall(1.0, [0.7, math.inf]),
        healthy_angle_range=Kwarg([-0.2, 0.2], read.bounds),
        healthy_state_range=Kwarg([-100.0, 100.0], read.bounds),
    )

    def healthy_ranges(self, env: Any) -> list[tuple[Any, Any]]:
        state = integers(places(env.data, "qpos")[2:], places(env.data, "qvel"))
        return [*super().healthy_ranges(env), (state, _strictly(env._healthy_state_range))]


class Humanoid(GymnasiumTask):
    id = "Humanoid-v5"
    first_joints, hidden_positions = ("free",), 2
    health_readings = Ant.health_readings
    # Each field that it may observe, with the leading rows that it leaves out.
    _OBSERVED = (("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1))
    kwargs = _kwargs(
        5,
        1.25,
        0.1,
        1e-2,
        **_can_fall(5.0, [1.0, 2.0]),
        contact_cost_weight=Kwarg(5e-7, read.number),
        contact_cost_range=Kwarg([-math.inf, 10.0], read.bounds),
        **{f"include_{field}_in_observation": Kwarg(True, read.flag) for field, _ in _OBSERVED},
    )

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        cautions = super().check_model(body, kwargs)
        if body.model.body_mass[~body.has_body].any():
            text = f"{self.id} counts the props' mass in the centre that it follows, so it pays too little."
            cautions.append(Caution(None, text))
        return cautions

    def also_observed(self, env: Any) -> list[tuple[Any, Any]]:
        return [
            (places(env.data, field)[skipped:], ANYTHING)
            for field, skipped in self._OBSERVED
            if getattr(env, f"_include_{field}_in_observation")
        ]

    def own_rules(self, env: Any) -> dict[str, Any]:
        return {
            "then_contact_forces": True,
            "x": weighted(places(env.data, "xipos")[:, 0], env.model.body_mass / env.model.body_mass.sum()),
            "ctrl_cost_in_float32": False,
            "contacts": bounded((places(env.data, "cfrc_ext"), ANYTHING)),
            "contact_cost_weight": float(env._contact_cost_weight),
            "contact_cost_low": float(env._contact_cost_range[0]),
            "contact_cost_high": float(env._contact_cost_range[1]),
            "healthy": bounded((places(env.data, "qpos")[2], _strictly(env._healthy_z_range))),
        }


TASKS = (Ant(), HalfCheetah(), Hopper(), Humanoid(), Swimmer(), Walker2d())


class _OtherVersion(ExternalTask):
    """Such as Hopper-v4. It runs as any env does, but assumes of a robot what its v5 assumes."""

    def __init__(self, env: str, newest: GymnasiumTask) -> None:
        super().__init__(env)
        self._alike = type(newest)()
        self._alike.id = env

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        return self._alike.check_model(body, kwargs)

    def why_ended(self, env: Any) -> str | None:
        return self._alike.why_ended(env)


def other_version(env: str) -> Task | None:
    newest = f"{env.rpartition('-v')[0]}-v5"
    return next((_OtherVersion(env, task) for task in TASKS if task.id == newest), None)
