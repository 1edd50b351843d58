"""The built-in envs, described as data for the compiled stepping loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.mujoco.ant_v5 import AntEnv
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from gymnasium.envs.mujoco.humanoid_v5 import HumanoidEnv
from gymnasium.envs.mujoco.swimmer_v5 import SwimmerEnv
from gymnasium.envs.mujoco.walker2d_v5 import Walker2dEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.monitor import Monitor

from sweeprun.task.guard import MAX_SQUARED_STATE, InstabilityGuard
from sweeprun.task.locomotion import LocomotionEnv
from sweeprun.task.state import clocks, layers
from sweeprun.train.fused.network import Integers
from sweeprun.train.fused.simulation import Bounded, Task, Weighted

_ANYTHING = (-np.inf, np.inf)
_KNOWN_WRAPPERS = (Monitor, InstabilityGuard, TimeLimit, OrderEnforcing, PassiveEnvChecker)


def _at(env: Any, field: str) -> Integers:
    """Where each element of an MjData field lies. They share one buffer, in an order that MuJoCo may change."""
    array = getattr(env.data, field)
    first = (array.ctypes.data - env.data.qpos.ctypes.data) // 8
    indices: Integers = first + np.arange(array.size, dtype=np.int64).reshape(array.shape)
    return indices


def _bounded(*parts: tuple[Any, Any]) -> Bounded:
    """From pairs of indices and the range that they share."""
    rows = [(index, low, high) for indices, (low, high) in parts for index in np.ravel(indices).tolist()]
    at, low, high = zip(*rows, strict=True) if rows else ((), (), ())
    return Bounded(np.array(at, np.int64), np.array(low, np.float64), np.array(high, np.float64))


def _weighted(at: Any = (), weights: Any = 1.0) -> Weighted:
    indices = np.array(at, np.int64).ravel()
    return Weighted(indices, np.full(indices.size, weights, np.float64))


def _strictly(bounds: Any) -> tuple[float, float]:
    return np.nextafter(float(bounds[0]), np.inf), np.nextafter(float(bounds[1]), -np.inf)


def _locomotion(env: Any) -> dict[str, Any]:
    centres, shares = _at(env, "xipos")[env.body.has_body], env.body.mass_shares[env.body.has_body]
    seen = (_at(env, "qpos")[env.positions], _at(env, "qvel")[env.velocities], _at(env, "act"))
    return {
        "then_kinematics": True,
        "ctrl": _weighted(_at(env, "ctrl"), env.ctrl_reach),
        "ctrl_centre": env.ctrl_centre.copy(),
        "observation": _bounded(*((part, _ANYTHING) for part in seen)),
        "x": _weighted(centres[:, 0], shares),
        "forward_weight": 1.0,
        "forward_divisor": 1.0,
        "ctrl_cost_weight": float(env.cost_per_squared_action),
        "ctrl_cost_in_float32": False,
        "height": _weighted(centres[:, 2], shares),
        "min_height": float(env.min_height),
        "reset_noise": float(env.reset_noise_scale),
    }


def _gymnasium(env: Any, hidden: int, *more: tuple[Any, Any], velocities: Any = _ANYTHING) -> dict[str, Any]:
    """What all six share. `hidden` leading positions may be left out of the observation; `more` is added."""
    positions = _at(env, "qpos")[hidden if env._exclude_current_positions_from_observation else 0 :]
    return {
        "observation": _bounded((positions, _ANYTHING), (_at(env, "qvel"), velocities), *more),
        "x": _weighted(_at(env, "qpos")[0]),
        "forward_weight": float(env._forward_reward_weight),
        "forward_divisor": float(env.dt),
        "ctrl_cost_weight": float(env._ctrl_cost_weight),
        "healthy_reward": float(getattr(env, "_healthy_reward", 0)),
        "ends_when_unhealthy": bool(getattr(env, "_terminate_when_unhealthy", False)),
        "reset_noise": float(env._reset_noise_scale),
    }


def _upright(env: Any, *more: tuple[Any, Any]) -> dict[str, Any]:
    _, height, angle = _at(env, "qpos")[:3]
    healthy = _bounded((height, _strictly(env._healthy_z_range)), (angle, _strictly(env._healthy_angle_range)), *more)
    return {**_gymnasium(env, 1, velocities=(-10, 10)), "healthy": healthy}


def _hopper(env: Any) -> dict[str, Any]:
    state = np.concatenate((_at(env, "qpos")[2:], _at(env, "qvel")))
    return _upright(env, (state, _strictly(env._healthy_state_range)))


def _ant(env: Any) -> dict[str, Any]:
    forces = _at(env, "cfrc_ext")
    seen = forces[1:] if env._include_cfrc_ext_in_observation else ()
    return {
        **_gymnasium(env, 2, (seen, env._contact_force_range)),
        "then_contact_forces": True,
        "x": _weighted(_at(env, "xpos")[env.model.body(env._main_body).id, 0]),
        "contacts": _bounded((forces, env._contact_force_range)),
        "contact_cost_weight": float(env._contact_cost_weight),
        "healthy": _bounded((_at(env, "qpos")[2], env._healthy_z_range)),
        "normal_velocity_noise": True,
    }


def _humanoid(env: Any) -> dict[str, Any]:
    seen = [
        (_at(env, field)[skipped:], _ANYTHING)
        for field, skipped in (("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1))
        if getattr(env, f"_include_{field}_in_observation")
    ]
    return {
        **_gymnasium(env, 2, *seen),
        "then_contact_forces": True,
        "x": _weighted(_at(env, "xipos")[:, 0], env.model.body_mass / env.model.body_mass.sum()),
        "ctrl_cost_in_float32": False,
        "contacts": _bounded((_at(env, "cfrc_ext"), _ANYTHING)),
        "contact_cost_weight": float(env._contact_cost_weight),
        "contact_cost_low": float(env._contact_cost_range[0]),
        "contact_cost_high": float(env._contact_cost_range[1]),
        "healthy": _bounded((_at(env, "qpos")[2], _strictly(env._healthy_z_range))),
    }


_DESCRIBERS: dict[type, Callable[[Any], dict[str, Any]]] = {
    LocomotionEnv: _locomotion,
    AntEnv: _ant,
    HalfCheetahEnv: lambda env: {**_gymnasium(env, 1), "normal_velocity_noise": True},
    HopperEnv: _hopper,
    HumanoidEnv: _humanoid,
    SwimmerEnv: lambda env: _gymnasium(env, 2),
    Walker2dEnv: _upright,
}


def describe(monitored: Any) -> Task | None:
    """None for any other env, and for a subclass or a wrapper, which may do anything."""
    *wrappers, env = layers(monitored)
    kinds = [type(wrapper) for wrapper in wrappers]
    if type(env) not in _DESCRIBERS or kinds[:2] != [Monitor, InstabilityGuard] or env.data.qpos.itemsize != 8:
        return None
    if not set(kinds) <= set(_KNOWN_WRAPPERS):
        return None
    usual: dict[str, Any] = {
        "frame_skip": int(env.frame_skip),
        "episode_steps": min((limit for _, _, limit in clocks(monitored)), default=2**62),
        "then_kinematics": False,
        "then_contact_forces": False,
        "ctrl": _weighted(_at(env, "ctrl")),
        "ctrl_centre": np.zeros(env.model.nu),
        "healthy_reward": 0.0,
        "ctrl_cost_in_float32": True,
        "contacts": _bounded(),
        "contact_cost_weight": 0.0,
        "contact_cost_low": -np.inf,
        "contact_cost_high": np.inf,
        "healthy": _bounded(),
        "height": _weighted(),
        "min_height": -np.inf,
        "ends_when_unhealthy": True,
        "initial_state": np.concatenate((env.init_qpos, env.init_qvel)),
        "state_at": np.concatenate((_at(env, "qpos"), _at(env, "qvel"))),
        "n_positions": int(env.model.nq),
        "normal_velocity_noise": False,
        "max_squared_state": MAX_SQUARED_STATE,
    }
    return Task(**{**usual, **_DESCRIBERS[type(env)](env)})
