"""`walk`: go as far as you can along `direction`, without falling."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeprun.task.kernels.primitives import Pointer, Sim
from sweeprun.task.kwargs import Kwarg, non_negative
from sweeprun.task.locomotor import rules
from sweeprun.task.locomotor.base import SHARED_KWARGS, LocomotorTask
from sweeprun.task.locomotor.rules import DISTANCE, FIRST_FREE_SLOT, VELOCITY_X, VELOCITY_Y, YAW, Locomotor

_HEADING_PAY = FIRST_FREE_SLOT


class WalkRules(NamedTuple):
    frame_skip: int
    state_size: int
    robot: Locomotor
    heading_cost: float

    def reset(self, sim: Sim) -> None:
        rules.begin(self.robot, sim)

    def act(self, sim: Sim, action: Pointer) -> None:
        rules.drive(self.robot, sim, action)

    def after_physics_step(self, sim: Sim) -> None:
        rules.meter(self.robot, sim)

    def reward(self, sim: Sim) -> tuple[float, bool]:
        rules.measure(self.robot, sim)
        state, ground = sim.state, self.robot.posture.ground
        metres = (state[VELOCITY_X] * ground.heading_x + state[VELOCITY_Y] * ground.heading_y) * self.robot.dt
        state[DISTANCE] += metres
        facing = math.cos(state[YAW]) * ground.heading_x + math.sin(state[YAW]) * ground.heading_y
        state[_HEADING_PAY] = -self.heading_cost * 2 * (1 - facing) * self.robot.dt
        reward, has_fallen = rules.settle_up(self.robot, sim, metres, 1.0, (ground.heading_x, ground.heading_y, 0.0))
        return reward + state[_HEADING_PAY], has_fallen

    def observe(self, sim: Sim, out: Pointer) -> None:
        ground, n = self.robot.posture.ground, rules.sense(self.robot, sim, out)
        rules.write_in_body_frame(self.robot, sim, out, n, ground.heading_x, ground.heading_y, 0.0)


class Walk(LocomotorTask):
    id, short_name = "sweeprun/Walk-v0", "walk"
    kwargs: Mapping[str, Kwarg] = {**SHARED_KWARGS, "heading_cost": Kwarg(0.0, non_negative)}
    pay_kwargs = (*LocomotorTask.pay_kwargs, "heading_cost")
    pay_name, goal_size, played_as = "forward", 3, "walk"
    info_slots: Mapping[str, int] = {"reward_heading": _HEADING_PAY}

    def rules_for(self, robot: Locomotor, options: Mapping[str, Any]) -> WalkRules:
        return WalkRules(robot.frame_skip, rules.state_size(robot), robot, float(options["heading_cost"]))
