"""The parts of Locomotion-v0 and of gymnasium's six. Their envs are in Python, and these do the same sums."""

import math
from typing import Any, NamedTuple

from sweeprun.task.kernels.c_functions import draw_normal, draw_uniform, mj_kinematics, mj_rne_post_constraint
from sweeprun.task.kernels.primitives import Doubles, Integers, Now, Pointer, Sim, clip, doubles, integers, kernel
from sweeprun.task.kernels.rules import part

ANYTHING = (-math.inf, math.inf)


class Bounded(NamedTuple):
    """Places in `sim.memory`, with a range for each."""

    at: Integers
    low: Doubles
    high: Doubles


def bounded(*parts: tuple[Any, Any]) -> Bounded:
    """From pairs of places and the range that they share."""
    rows = doubles([(place, *bounds) for some, bounds in parts for place in integers(some)])
    return Bounded(integers(rows[::3]), doubles(rows[1::3]), doubles(rows[2::3]))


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


@part(keeps=("squared_action",))
class Drive(NamedTuple):
    at: Integers
    centre: Doubles
    reach: Doubles
    cost: float

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        now.squared_action = 0.0
        for i in range(self.at.size):
            sim.memory[self.at[i]] = self.centre[i] + self.reach[i] * action[i]
            now.squared_action += 1.0 * action[i] * action[i]

    def pay(self, sim: Sim, now: Now) -> Any:
        return -self.cost * now.squared_action


@part(keeps=("distance", "x_before"))
class Progress(NamedTuple):
    """Of a weighted mean of points. The episode ends once that is below `min_height`."""

    x_at: Integers
    shares: Doubles
    pay_per_metre: float = 1.0
    min_height: float = -math.inf
    then_kinematics: bool = True  # mj_step leaves the bodies' positions as they were before its last integration

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        now.x_before = _mean_along(self, sim, 0)

    def measure(self, sim: Sim, now: Now) -> None:
        if self.then_kinematics:
            mj_kinematics(sim.model, sim.data)

    def pay(self, sim: Sim, now: Now) -> Any:
        metres = _mean_along(self, sim, 0) - now.x_before
        now.distance += metres
        return self.pay_per_metre * metres

    def ends(self, sim: Sim, now: Now) -> bool:
        return _mean_along(self, sim, 2) < self.min_height


@kernel
def _mean_along(progress: Progress, sim: Sim, axis: int) -> float:
    total = 0.0
    for i in range(progress.x_at.size):
        total += progress.shares[i] * sim.memory[progress.x_at[i] + axis]
    return total


@part(keeps=("is_healthy",))
class Health(NamedTuple):
    limits: Bounded = bounded()
    reward: float = 0.0
    ends_without: bool = False

    def pay(self, sim: Sim, now: Now) -> Any:
        now.is_healthy = 1.0
        for i in range(self.limits.at.size):
            if not self.limits.low[i] <= sim.memory[self.limits.at[i]] <= self.limits.high[i]:
                now.is_healthy = 0.0
        return now.is_healthy * self.reward

    def ends(self, sim: Sim, now: Now) -> bool:
        return self.ends_without and now.is_healthy == 0


@part(when="is_on")
class ContactCost(NamedTuple):
    is_on: bool = False
    forces: Bounded = bounded()  # clipped to the ranges, squared and summed
    weight: float = 0.0
    least: float = -math.inf
    most: float = math.inf

    def pay(self, sim: Sim, now: Now) -> Any:
        mj_rne_post_constraint(sim.model, sim.data)
        squares = 0.0
        for i in range(self.forces.at.size):
            squares += clip(sim.memory[self.forces.at[i]], self.forces.low[i], self.forces.high[i]) ** 2
        return -clip(self.weight * squares, self.least, self.most)


@part()
class Seen(NamedTuple):
    numbers: Bounded  # clipped to the ranges

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        for i in range(self.numbers.at.size):
            out[i] = clip(sim.memory[self.numbers.at[i]], self.numbers.low[i], self.numbers.high[i])
