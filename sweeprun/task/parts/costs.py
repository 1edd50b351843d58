"""Falls, and the costs that are off unless they are asked for. An angle is squared as 2 (1 - its cosine)."""

import math
from typing import Any, NamedTuple, Self

from sweeprun.task.model.posture import UPRIGHT
from sweeprun.task.parts import Now, Robot, Sim, part


@part(pays="fall")
class Falls(NamedTuple):
    metres: float

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(float(robot.options["fall_penalty"] * robot.stance.length))

    def pay(self, sim: Sim, now: Now) -> Any:
        return -self.metres * now.pay_per_metre if now.posture != UPRIGHT else 0.0

    def ends(self, sim: Sim, now: Now) -> Any:
        return now.posture != UPRIGHT


@part(pays="energy", when="energy_cost", exported=False)
class Energy(NamedTuple):
    energy_cost: float

    def pay(self, sim: Sim, now: Now) -> Any:
        return -self.energy_cost * now.power * sim.dt


@part(pays="action_rate", when="action_rate_cost", exported=False)
class ActionRate(NamedTuple):
    action_rate_cost: float

    def pay(self, sim: Sim, now: Now) -> Any:
        return -self.action_rate_cost * now.action_change * sim.dt


@part(pays="tilt", when="tilt_cost", exported=False)
class Tilt(NamedTuple):
    tilt_cost: float

    def pay(self, sim: Sim, now: Now) -> Any:
        return -self.tilt_cost * 2 * (1 - now.up_z) * sim.dt


@part(pays="heading", exported=False)
class FacingAway(NamedTuple):
    heading_cost: float

    def pay(self, sim: Sim, now: Now) -> Any:
        facing = math.cos(now.yaw) * now.heading_x + math.sin(now.yaw) * now.heading_y
        return -self.heading_cost * 2 * (1 - facing) * sim.dt
