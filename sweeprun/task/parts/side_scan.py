"""What a robot observes in order to steer among obstacles."""

import math
from typing import NamedTuple, Self

from sweeprun.task.catalogue.parts import scans_sides
from sweeprun.task.kernels.primitives import clip
from sweeprun.task.model.ground import Ground, ground_height
from sweeprun.task.parts import Now, Observed, Pointer, Robot, Sim, part

_AHEAD, _ASIDE, _HALF_CELL = (0.75, 1.25, 1.75), (0.25, 0.75), 0.25  # in lengths of the robot


@part(when="is_on")
class SideScan(NamedTuple):
    """The highest ground in each cell of a grid, so that no post slips between two points."""

    is_on: bool
    ground: Ground
    length: float

    @classmethod
    def make(cls, robot: Robot) -> Self:
        length = robot.stance.length
        return cls(scans_sides(robot.options), robot.posture.ground._replace(blur=_HALF_CELL * length), length)

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("side_scan", [1, -1] * len(_AHEAD) * len(_ASIDE), noise=1, sense="scan")]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        """A left cell and its right twin are given as their sum and their difference, which the mirror can map."""
        cos, sin, most, n = self.length * math.cos(now.yaw), self.length * math.sin(now.yaw), self.length / 2, 0
        for ahead in _AHEAD:
            for aside in _ASIDE:
                x, y, dx, dy = now.x + ahead * cos, now.y + ahead * sin, -aside * sin, aside * cos
                left = ground_height(self.ground, sim, sim.state, x + dx, y + dy, math.inf) - now.level
                right = ground_height(self.ground, sim, sim.state, x - dx, y - dy, math.inf) - now.level
                left, right = clip(left, -most, most), clip(right, -most, most)
                out[n], out[n + 1], n = left + right, left - right, n + 2
