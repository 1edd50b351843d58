"""The goal of `reach`: go to one target after another. Each is worth a point, which is paid as the robot closes in."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from sweeprun.flags import Caution
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.parts import VECTOR, Now, Observed, Pointer, Robot, Sim, draw_goal, in_body_frame, kernel, part

_NEAREST, _RADIUS = 0.5, 0.1  # as shares of `target_distance`


@part(pays="progress", reports=("target_x", "target_y", "targets_reached", "metres_to_go", "metres_at_first"))
class Reach(NamedTuple):
    targets: int
    target_distance: float
    spread: float  # in radians, about the bearing
    bearing: float

    @classmethod
    def make(cls, robot: Robot) -> Self:
        options, bearing = robot.options, math.atan2(robot.heading[1], robot.heading[0])
        return cls(options["targets"], options["target_distance"], math.radians(options["spread"]), bearing)

    def begin(self, sim: Sim, now: Now) -> None:
        now.target_x, now.target_y, now.pay_per_metre = now.x, now.y, 1 / self.target_distance
        _next_target(self, sim, now)

    def pay(self, sim: Sim, now: Now) -> Any:
        to_go = _metres_to_go(self, now) if now.targets_reached < self.targets else 0.0
        closer, now.metres_to_go = now.metres_to_go - to_go, to_go
        pay = closer / now.metres_at_first
        now.distance += closer
        now.aim_x, now.aim_y = now.command_x, now.command_y = now.target_x - now.x, now.target_y - now.y
        if to_go == 0 and now.targets_reached < self.targets:
            now.targets_reached += 1
            if now.targets_reached < self.targets:
                _next_target(self, sim, now)
        return pay

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("target", [*VECTOR, 1])]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        """The way to the target, and how far that is in units of `target_distance`, up to 2."""
        x, y = now.target_x - now.x, now.target_y - now.y
        away = max(math.hypot(x, y), 1e-12)
        out[0], out[1], out[2] = in_body_frame(now, x / away, y / away, 0.0)
        out[3] = min(away / self.target_distance, 2.0)

    def cautions(self, robot: Robot) -> list[Caution]:
        text = "It is planar, so it cannot reach targets to its sides. Pass --env-kwarg spread=0."
        return [Caution(None, text)] if robot.is_planar and self.spread else []

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return {"targets_reached": statistics.fmean(e.last_info.get("targets_reached", 0) for e in episodes)}


@kernel
def _metres_to_go(reach: Reach, now: Now) -> float:
    return max(0.0, math.hypot(now.target_x - now.x, now.target_y - now.y) - _RADIUS * reach.target_distance)


@kernel
def _next_target(reach: Reach, sim: Sim, now: Now) -> None:
    """Placed from the last target and not from the robot, so that all robots get the same."""
    bearing = reach.bearing + reach.spread * draw_goal(sim, -0.5, 0.5)
    away = reach.target_distance * draw_goal(sim, _NEAREST, 1.0)
    now.target_x += away * math.cos(bearing)
    now.target_y += away * math.sin(bearing)
    now.metres_to_go = now.metres_at_first = _metres_to_go(reach, now)
