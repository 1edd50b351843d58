"""`march`: go along `direction` as a real robot could, either as fast as possible or at a set speed."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import scipy.optimize  # noqa: F401  # for the mirror: imported in the fork server, and not by every run

from sweeprun.flags import Caution
from sweeprun.task.catalogue.locomotor import MARCH
from sweeprun.task.kernels.primitives import Sim
from sweeprun.task.locomotor.env import LocomotorEnv
from sweeprun.task.locomotor.observation import Part
from sweeprun.task.locomotor.rules import DISTANCE, FIRST_FREE_SLOT, VELOCITY_X, VELOCITY_Y, Locomotor, settle_up
from sweeprun.task.locomotor.setup import heading_of

_RECENT_SPEED = FIRST_FREE_SLOT
_RECENT = 1.0  # in units of sqrt(height / gravity), so that a stride's own sway is averaged out
_NEARLY = 0.25
_FAST_ENOUGH = 0.85


class March(NamedTuple):
    speed: float  # 0 for as fast as it can

    def reward(self, robot: Locomotor, sim: Sim) -> tuple[float, bool]:
        """Each metre is paid. With a set speed, only as far as it holds that."""
        state, x, y = sim.state, robot.posture.ground.heading_x, robot.posture.ground.heading_y
        speed = state[VELOCITY_X] * x + state[VELOCITY_Y] * y
        state[DISTANCE] += speed * robot.dt
        state[_RECENT_SPEED] += (speed - state[_RECENT_SPEED]) * min(
            1.0, robot.dt * robot.style.pace / robot.style.height / _RECENT
        )
        if self.speed > 0:
            error = state[_RECENT_SPEED] / self.speed - 1
            # The first half rises steadily from rest, and the second tells nearly right from right.
            speed = self.speed * (1 - abs(error) + math.exp(-((error / _NEARLY) ** 2))) / 2
        return settle_up(robot, sim, speed * robot.dt, 1.0, (x, y, 0.0), (x, y, self.speed), state[_RECENT_SPEED])


class MarchEnv(LocomotorEnv):
    task, pay_name, played_as, slots = MARCH, "forward", "walk", ("recent_speed",)

    def goal(self) -> March:
        return March(0.0 if self.options["speed"] == "max" else float(self.options["speed"]))

    def observed_goal(self) -> list[Part]:
        return [Part("heading", "direction", numbers=heading_of(self.options))]

    def result_cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        # Over the whole episode's time, so that a fall counts.
        if (speed := self.goal().speed) and metrics["distance"] < _FAST_ENOUGH * speed * self.episode_steps * self.dt:
            text = f"It fell over {1 - _FAST_ENOUGH:.0%} short of {speed:g} m/s. Train it for longer, or ask for less."
            return [Caution("too_slow", text)]
        return []
