"""The rules that the default task and gymnasium's six share: pay for speed along x, less costs, while healthy."""

import math
from typing import Any, NamedTuple, TypeVar

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from sweeprun.task.kernels.c_functions import (
    draw_normal,
    draw_uniform,
    mj_forward,
    mj_kinematics,
    mj_rne_post_constraint,
)
from sweeprun.task.kernels.primitives import (
    Doubles,
    Integers,
    Pointer,
    Sim,
    clip,
    doubles,
    integers,
    kernel,
    places,
    to_float32,
)
from sweeprun.task.model.body import Body
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.mirror import Mirror, Symmetry
from sweeprun.task.model.names import Names
from sweeprun.task.runtime import Columns, Portable, Runtime

Env = TypeVar("Env", bound=MujocoEnv)
_FIELDS = ("qpos", "qvel", "act", "cinert", "cvel", "qfrc_actuator", "cfrc_ext")  # that it may observe
ANYTHING = (-math.inf, math.inf)
_X_BEFORE, _CTRL_COST = range(2)


class Bounded(NamedTuple):
    """Places in `sim.memory`, with a range for each."""

    at: Integers
    low: Doubles
    high: Doubles


class Weighted(NamedTuple):
    at: Integers
    weights: Doubles


def bounded(*parts: tuple[Any, Any]) -> Bounded:
    """From pairs of places and the range that they share."""
    rows = [(place, low, high) for some, (low, high) in parts for place in integers(some)]
    at, low, high = zip(*rows, strict=True) if rows else ((), (), ())
    return Bounded(integers(at), doubles(low), doubles(high))


def weighted(at: Any = (), weights: Any = 1.0) -> Weighted:
    return Weighted(integers(at), doubles([1.0] * integers(at).size) * weights)


@kernel
def _weighted_sum(terms: Weighted, memory: Pointer) -> float:
    total = 0.0
    for i in range(terms.at.size):
        total += terms.weights[i] * memory[terms.at[i]]
    return total


@kernel
def _is_within(limits: Bounded, memory: Pointer) -> bool:
    for i in range(limits.at.size):  # noqa: SIM110
        if not limits.low[i] <= memory[limits.at[i]] <= limits.high[i]:
            return False
    return True


class ForwardRules(NamedTuple):
    frame_skip: int
    state_size: int
    then_kinematics: bool
    then_contact_forces: bool
    ctrl: Weighted  # ctrl = centre + weight * action
    ctrl_centre: Doubles
    observation: Bounded  # clipped to the ranges
    # reward = forward_weight * (change in x) / forward_divisor + healthy_reward - costs
    x: Weighted
    forward_weight: float
    forward_divisor: float
    healthy_reward: float
    ctrl_cost_weight: float
    ctrl_cost_in_float32: bool
    contacts: Bounded  # clipped to the ranges, squared and summed
    contact_cost_weight: float
    contact_cost_low: float
    contact_cost_high: float
    healthy: Bounded  # while all are within their ranges
    height: Weighted  # and this is at least min_height
    min_height: float
    ends_when_unhealthy: bool
    initial_state: Doubles  # qpos, then qvel
    state_at: Integers
    n_positions: int
    reset_noise: float
    normal_velocity_noise: bool

    def reset(self, sim: Sim) -> None:
        """Draws from the env's own generator, as its `reset` would."""
        scale = self.reset_noise
        for i in range(self.state_at.size):
            if self.normal_velocity_noise and i >= self.n_positions:
                noise = scale * draw_normal(sim.generator)
            else:
                noise = -scale + 2 * scale * draw_uniform(sim.generator)
            sim.memory[self.state_at[i]] = self.initial_state[i] + noise
        mj_forward(sim.model, sim.data)

    def act(self, sim: Sim, action: Pointer) -> None:
        sim.state[_X_BEFORE] = _weighted_sum(self.x, sim.memory)
        single, double = to_float32(0), 0.0
        for i in range(self.ctrl.at.size):
            sim.memory[self.ctrl.at[i]] = self.ctrl_centre[i] + self.ctrl.weights[i] * action[i]
            single += action[i] * action[i]
            double += 1.0 * action[i] * action[i]
        # gymnasium squares the float32 action as it is.
        if self.ctrl_cost_in_float32:
            sim.state[_CTRL_COST] = to_float32(self.ctrl_cost_weight) * single
        else:
            sim.state[_CTRL_COST] = self.ctrl_cost_weight * double

    def reward(self, sim: Sim) -> tuple[float, bool]:
        memory, contacts = sim.memory, self.contacts
        if self.then_kinematics:
            mj_kinematics(sim.model, sim.data)
        if self.then_contact_forces:
            mj_rne_post_constraint(sim.model, sim.data)
        squares = 0.0
        for i in range(contacts.at.size):
            squares += clip(memory[contacts.at[i]], contacts.low[i], contacts.high[i]) ** 2
        contact_cost = clip(self.contact_cost_weight * squares, self.contact_cost_low, self.contact_cost_high)
        healthy = _is_within(self.healthy, memory) and not _weighted_sum(self.height, memory) < self.min_height
        speed = (_weighted_sum(self.x, memory) - sim.state[_X_BEFORE]) / self.forward_divisor
        reward = self.forward_weight * speed + healthy * self.healthy_reward - (sim.state[_CTRL_COST] + contact_cost)
        return reward, self.ends_when_unhealthy and not healthy

    def observe(self, sim: Sim, out: Pointer) -> None:
        seen = self.observation
        for i in range(seen.at.size):
            out[i] = clip(sim.memory[seen.at[i]], seen.low[i], seen.high[i])


def forward_rules(env: MujocoEnv, **own: Any) -> ForwardRules:
    """For an unwrapped env: the usual values, with its own in their place."""
    usual: dict[str, Any] = {
        "frame_skip": int(env.frame_skip),
        "state_size": 2,
        "then_kinematics": False,
        "then_contact_forces": False,
        "ctrl": weighted(places(env.data, "ctrl")),
        "ctrl_centre": doubles([0.0] * env.model.nu),
        "healthy_reward": 0.0,
        "ctrl_cost_in_float32": True,
        "contacts": bounded(),
        "contact_cost_weight": 0.0,
        "contact_cost_low": -math.inf,
        "contact_cost_high": math.inf,
        "healthy": bounded(),
        "height": weighted(),
        "min_height": -math.inf,
        "ends_when_unhealthy": True,
        "initial_state": doubles(env.init_qpos, env.init_qvel),
        "state_at": integers(places(env.data, "qpos"), places(env.data, "qvel")),
        "n_positions": int(env.model.nq),
        "normal_velocity_noise": False,
    }
    return ForwardRules(**{**usual, **own})


class ForwardRuntime(Runtime[Env]):
    def columns(self, env: Env) -> Columns | None:
        if not isinstance(own := self.rules(env), ForwardRules):
            return None
        names = Names(env.model)
        return Columns(names.at_places(own.observation.at, _FIELDS), names.controls)

    def symmetry(self, env: Env) -> Symmetry:
        if not isinstance(own := self.rules(env), ForwardRules):
            return super().symmetry(env)
        # An action beyond gymnasium's range would be clipped.
        reach = own.ctrl.weights * np.abs(env.action_space.high)  # type: ignore[attr-defined]

        def begin(data: mujoco.MjData) -> None:
            mujoco.mj_resetData(env.model, data)
            data.qpos[:] = env.init_qpos

        def act(data: mujoco.MjData, action: Any) -> None:
            data.ctrl[:] = own.ctrl_centre + reach * action

        mirror = Mirror(Body(env.model, env.init_qpos), (1, 0), own.frame_skip, begin, act)
        return Symmetry(mirror.on_places(own.observation.at), mirror.action)

    def physics(self, env: Env) -> Physics | None:
        return Physics(env.model, env.frame_skip) if self.rules(env) else None

    def use_physics(self, env: Env, physics: Physics) -> None:
        env.model, env.frame_skip = physics

    def portable(self, env: Env) -> Portable:
        if not isinstance(own := self.rules(env), ForwardRules):
            return super().portable(env)
        facts = {
            name: getattr(own, name) for name in ("frame_skip", "then_contact_forces", "ctrl_centre", "min_height")
        }
        facts.update(ends_when_unhealthy=own.ends_when_unhealthy, ctrl_reach=own.ctrl.weights, fields=_FIELDS)
        # Places in MuJoCo's memory differ between versions, so it gets places in these fields laid end to end.
        order, body = integers(*(places(env.data, field) for field in _FIELDS)).tolist(), Body(env.model)
        for name, (at, low, high) in (("observed", own.observation), ("healthy", own.healthy)):
            facts.update({name: integers([*map(order.index, at)]), f"{name}_low": low, f"{name}_high": high})
        return Portable("forward", {**facts, "mass_shares": body.mass_shares, "trunk": body.trunks[0]})
