"""`walk`: go as far as you can along `direction`, without falling."""

import math
from typing import NamedTuple

from sweeprun.task.catalogue.locomotor import WALK
from sweeprun.task.kernels.primitives import Sim
from sweeprun.task.locomotor.env import LocomotorEnv
from sweeprun.task.locomotor.observation import Part
from sweeprun.task.locomotor.rules import DISTANCE, FIRST_FREE_SLOT, VELOCITY_X, VELOCITY_Y, YAW, Locomotor, settle_up
from sweeprun.task.locomotor.setup import heading_of

_HEADING_PAY = FIRST_FREE_SLOT


class Walk(NamedTuple):
    heading_cost: float

    def reward(self, robot: Locomotor, sim: Sim) -> tuple[float, bool]:
        state, ground = sim.state, robot.posture.ground
        metres = (state[VELOCITY_X] * ground.heading_x + state[VELOCITY_Y] * ground.heading_y) * robot.dt
        state[DISTANCE] += metres
        facing = math.cos(state[YAW]) * ground.heading_x + math.sin(state[YAW]) * ground.heading_y
        state[_HEADING_PAY] = -self.heading_cost * 2 * (1 - facing) * robot.dt
        reward, has_fallen = settle_up(robot, sim, metres, 1.0, (ground.heading_x, ground.heading_y, 0.0))
        return reward + state[_HEADING_PAY], has_fallen


class WalkEnv(LocomotorEnv):
    task, pay_name, played_as, slots = WALK, "forward", "walk", ("reward_heading",)

    def goal(self) -> Walk:
        return Walk(float(self.options["heading_cost"]))

    def observed_goal(self) -> list[Part]:
        return [Part("heading", "direction", numbers=heading_of(self.options))]
