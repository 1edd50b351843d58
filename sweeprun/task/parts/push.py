"""The goal of `push`: move a box along the ground, in a direction that each episode draws."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from sweeprun.flags import Caution
from sweeprun.task.locomotor.props import Prop
from sweeprun.task.model.body import extents
from sweeprun.task.model.ground import axes_along
from sweeprun.task.parts import VECTOR, Now, Observed, Pointer, Robot, Sim, draw_goal, in_body_frame, kernel, part
from sweeprun.task.parts.standing import not_learned, require_ground

_BOX = "sweeprun_box"
# In lengths of the robot. The box is deep enough to slide before it tips, and taller than the robot's centre of mass.
_HALF_DEPTH, _HALF_WIDTH, _LEAST_HEIGHT, _GAP = 0.4, 0.5, 0.25, 0.1
_TALLER = 1.3
_LEAST_REACH, _BEYOND_ITS_FRONT, _FLAG_AHEAD = 0.7, 0.2, 2.0
_ON_ITS_BASE = math.cos(math.radians(30))
_CRAWL = 0.02  # as a share of the pace


def _front(robot: Robot) -> float:
    """How far it reaches ahead of its centre of mass."""
    stance = robot.stance
    ends = extents(stance.model, stance.rest, stance.has_geom.nonzero()[0], axes_along(robot.heading))[1]
    return float(ends[:, 0].max() - stance.centre(stance.rest) @ robot.heading)


@part(pays="pushing", keeps=("box_x", "box_y", "box_yaw"), reports=("target_x", "target_y"))
class Push(NamedTuple):
    position_at: int
    rotation_at: int
    length: float  # the robot's
    reach: float  # from its centre of mass, in lengths
    bearing: float
    spread: float

    @classmethod
    def props(cls, robot: Robot) -> list[Prop]:
        length = robot.stance.length
        mass = robot.options["box_mass"] or robot.options["box_share"] * robot.stance.mass
        height = max(_TALLER * min(robot.tried.height, length), _LEAST_HEIGHT * length)
        ahead = _front(robot) + (_GAP + _HALF_DEPTH) * length
        return [Prop(_BOX, "box", (_HALF_DEPTH * length, _HALF_WIDTH * length, height / 2), (ahead, 0, 0), mass)]

    @classmethod
    def make(cls, robot: Robot) -> Self:
        bearing, spread = (math.radians(robot.options[name]) for name in ("direction", "spread"))
        places = robot.place_of(_BOX), robot.place_of(_BOX, "xmat")
        reach = max(_LEAST_REACH, _front(robot) / robot.stance.length + _BEYOND_ITS_FRONT)
        return cls(*places, robot.stance.length, reach, bearing, 0.0 if robot.is_planar else spread)

    def begin(self, sim: Sim, now: Now) -> None:
        bearing = self.bearing + self.spread * draw_goal(sim, -0.5, 0.5)
        now.aim_x, now.aim_y = now.command_x, now.command_y = math.cos(bearing), math.sin(bearing)
        _follow_box(self, sim, now)

    def pay(self, sim: Sim, now: Now) -> Any:
        """A box that is flung out of reach or tumbled gains nothing, but what it loses always counts."""
        metres = _follow_box(self, sim, now)
        x, y, cos, sin = now.x - now.box_x, now.y - now.box_y, math.cos(now.box_yaw), math.sin(now.box_yaw)
        behind, beside = abs(x * cos + y * sin) / self.length, abs(y * cos - x * sin) / self.length
        gap = math.hypot(max(0.0, behind - _HALF_DEPTH), max(0.0, beside - _HALF_WIDTH))
        if gap > self.reach or sim.memory[self.rotation_at + 8] < _ON_ITS_BASE:
            metres = min(0.0, metres)
        now.distance += metres
        return metres

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("heading", VECTOR, sense="imu"), Observed("box", [*VECTOR, -1], noise=1)]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        """The way to push, where the box is in lengths of the robot, up to 2, and how it is turned."""
        out[0], out[1], out[2] = in_body_frame(now, now.aim_x, now.aim_y, 0.0)
        x, y = now.box_x - now.x, now.box_y - now.y
        unit = max(self.length, math.hypot(x, y) / 2)
        out[3], out[4], out[5] = in_body_frame(now, x / unit, y / unit, 0.0)
        out[6] = math.sin(2 * (now.box_yaw - now.yaw))

    def crawl(self, robot: Robot) -> float | None:
        return None if robot.reward else _CRAWL * robot.pace * robot.dt

    def cautions(self, robot: Robot) -> list[Caution]:
        require_ground(robot, "push against")
        return []

    def verdict(self, robot: Robot, metrics: Mapping[str, float]) -> list[Caution]:
        has_pushed = metrics["distance"] > _CRAWL * robot.pace * robot.episode_steps * robot.dt
        return [] if has_pushed else not_learned(robot, "It hardly moved the box", "lower box_share or box_mass")


@kernel
def _follow_box(push: Push, sim: Sim, now: Now) -> Any:
    """How far the box has gone the right way since the last call. The target keeps ahead of it."""
    x, y = sim.memory[push.position_at], sim.memory[push.position_at + 1]
    metres = (x - now.box_x) * now.aim_x + (y - now.box_y) * now.aim_y
    now.box_x, now.box_y, now.box_yaw = x, y, math.atan2(sim.memory[push.rotation_at + 3], sim.memory[push.rotation_at])
    now.target_x, now.target_y = x + _FLAG_AHEAD * push.length * now.aim_x, y + _FLAG_AHEAD * push.length * now.aim_y
    return metres


@part(pays="approaching", keeps=("astray", "recent_speed"), shapes=True, exported=False)
class Approaching(NamedTuple):
    """For bringing its front to the middle of the box's back. Leaving it costs as much, so circling earns nothing."""

    length: float
    forgetting: float

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(robot.stance.length, min(1.0, robot.dt * robot.pace / robot.size))

    def pay(self, sim: Sim, now: Now) -> Any:
        back = _HALF_DEPTH * self.length
        x, y = now.x + self.length / 2 * now.forward_x, now.y + self.length / 2 * now.forward_y
        astray = math.hypot(now.box_x - back * now.aim_x - x, now.box_y - back * now.aim_y - y)
        closer, now.astray = now.astray - astray if now.steps > 1 else 0.0, astray
        speed = now.velocity_x * now.aim_x + now.velocity_y * now.aim_y
        now.recent_speed += (speed - now.recent_speed) * self.forgetting  # which the style goes by
        return closer
