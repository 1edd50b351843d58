"""The parts of the default task and of gymnasium's six. Their envs are in Python, and these do the same sums."""

import math
from typing import Any, NamedTuple

from sweeprun.task.kernels.c_functions import draw_normal, draw_uniform, mj_kinematics, mj_rne_post_constraint
from sweeprun.task.kernels.primitives import (
    Doubles,
    Integers,
    Now,
    Pointer,
    Sim,
    clip,
    doubles,
    integers,
    kernel,
    to_float32,
)
from sweeprun.task.kernels.rules import part

ANYTHING = (-math.inf, math.inf)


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


@part()
class Start(NamedTuple):
    at: Integers  # qpos, then qvel
    values: Doubles
    noise: float
    normal_from: int  # the first whose noise is normal, and not uniform

    def place(self, sim: Sim, now: Now) -> None:
        """Draws from the env's own generator, as its `reset` would."""
        for i in range(self.at.size):
            if i >= self.normal_from:
                noise = self.noise * draw_normal(sim.generator)
            else:
                noise = -self.noise + 2 * self.noise * draw_uniform(sim.generator)
            sim.memory[self.at[i]] = self.values[i] + noise


@part()
class Drive(NamedTuple):
    at: Integers
    centre: Doubles
    reach: Doubles

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        for i in range(self.at.size):
            sim.memory[self.at[i]] = self.centre[i] + self.reach[i] * action[i]


@part(keeps=("distance", "x_before"))
class Progress(NamedTuple):
    x: Weighted
    weight: float
    divisor: float
    then_kinematics: bool = False
    then_contact_forces: bool = False

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        now.x_before = _weighted_sum(self.x, sim.memory)

    def measure(self, sim: Sim, now: Now) -> None:
        if self.then_kinematics:
            mj_kinematics(sim.model, sim.data)
        if self.then_contact_forces:
            mj_rne_post_constraint(sim.model, sim.data)

    def pay(self, sim: Sim, now: Now) -> Any:
        metres = _weighted_sum(self.x, sim.memory) - now.x_before
        now.distance += metres
        return self.weight * (metres / self.divisor)


@part(keeps=("is_healthy",))
class Health(NamedTuple):
    """It is healthy while all of `limits` hold, and `height` is at least `min_height`."""

    limits: Bounded = bounded()
    reward: float = 0.0
    ends_without: bool = True
    height: Weighted = weighted()
    min_height: float = -math.inf

    def measure(self, sim: Sim, now: Now) -> None:
        now.is_healthy = 0.0 if _weighted_sum(self.height, sim.memory) < self.min_height else 1.0
        for i in range(self.limits.at.size):
            if not self.limits.low[i] <= sim.memory[self.limits.at[i]] <= self.limits.high[i]:
                now.is_healthy = 0.0

    def pay(self, sim: Sim, now: Now) -> Any:
        return now.is_healthy * self.reward

    def ends(self, sim: Sim, now: Now) -> bool:
        return self.ends_without and now.is_healthy == 0


@part(keeps=("ctrl_cost",), exported=False)
class Costs(NamedTuple):
    actions: int
    ctrl_weight: float
    in_float32: bool  # gymnasium squares the action as it is
    contacts: Bounded = bounded()  # clipped to the ranges, squared and summed
    contact_weight: float = 0.0
    contact_range: tuple[float, float] = ANYTHING

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        single, double = to_float32(0), 0.0
        for i in range(self.actions):
            single += action[i] * action[i]
            double += 1.0 * action[i] * action[i]
        now.ctrl_cost = to_float32(self.ctrl_weight) * single if self.in_float32 else self.ctrl_weight * double

    def pay(self, sim: Sim, now: Now) -> Any:
        squares, contacts = 0.0, self.contacts
        for i in range(contacts.at.size):
            squares += clip(sim.memory[contacts.at[i]], contacts.low[i], contacts.high[i]) ** 2
        return -(now.ctrl_cost + clip(self.contact_weight * squares, *self.contact_range))


@part()
class Seen(NamedTuple):
    numbers: Bounded  # clipped to the ranges

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        for i in range(self.numbers.at.size):
            out[i] = clip(sim.memory[self.numbers.at[i]], self.numbers.low[i], self.numbers.high[i])
