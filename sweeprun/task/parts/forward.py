"""The goals of `walk` and `march`: to go along the heading."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

from sweeprun.flags import Caution
from sweeprun.task.parts import Now, Robot, Sim, part

_RECENT = 1.0  # in units of sqrt(height / gravity), so that a stride's own sway is averaged out
_NEARLY = 0.25
_FAST_ENOUGH = 0.85
_CRAWL = 0.05  # as a share of the pace


def _crawl(robot: Robot, asked: float = math.inf) -> float | None:
    """Its pay for a step. Under costs or among obstacles, a robot that has a gait may well earn less."""
    has_costs = any(value for name, value in robot.options.items() if name.endswith("_cost"))
    is_plain = not (robot.reward or has_costs) and robot.options["terrain"] in ("auto", "flat")
    return min(_CRAWL * robot.pace, asked / 4) * robot.dt if is_plain else None


def _going_nowhere(robot: Robot, metrics: Mapping[str, float], asked: float = math.inf) -> list[Caution]:
    """The texts hold no figures, so that a table can say them once for all the robots that they concern."""
    least = min(_CRAWL * robot.pace, asked / 2) * robot.episode_steps * robot.dt
    if robot.reward or metrics["distance"] >= least:
        return []
    if not robot.tried.can_shift():
        text = "This body cannot move: its hardest efforts barely shift it. Give it stronger motors or freer joints."
        return [Caution("cannot_move", text)]
    text = "No gait was found, though the body can move, so its score may be far too low."
    return [Caution("no_gait", f"{text} Train it for longer, or on more seeds.")]


@part(pays="forward")
class Walk(NamedTuple):
    def pay(self, sim: Sim, now: Now) -> float:
        metres: float = (now.velocity_x * now.heading_x + now.velocity_y * now.heading_y) * sim.dt
        now.command_x, now.command_y = now.heading_x, now.heading_y
        now.distance += metres
        return metres

    def crawl(self, robot: Robot) -> float | None:
        return _crawl(robot)

    def verdict(self, robot: Robot, metrics: Mapping[str, float]) -> list[Caution]:
        return _going_nowhere(robot, metrics)


@part(pays="forward", reports=("recent_speed",))
class March(NamedTuple):
    speed: float  # 0 for as fast as it can
    forgetting: float  # the share of its recent speed that each step replaces

    @classmethod
    def make(cls, robot: Robot) -> Self:
        speed = 0.0 if robot.options["speed"] == "max" else robot.options["speed"]
        return cls(speed, min(1.0, robot.dt * robot.pace / robot.size / _RECENT))

    def begin(self, sim: Sim, now: Now) -> None:
        now.aim_x, now.aim_y, now.aim_speed = now.heading_x, now.heading_y, self.speed
        now.command_x, now.command_y, now.command_z = now.heading_x, now.heading_y, self.speed

    def pay(self, sim: Sim, now: Now) -> float:
        """Each metre is paid. With a set speed, only as far as it holds that."""
        speed: float = now.velocity_x * now.heading_x + now.velocity_y * now.heading_y
        now.distance += speed * sim.dt
        now.recent_speed += (speed - now.recent_speed) * self.forgetting
        if self.speed > 0:
            error = now.recent_speed / self.speed - 1
            # The first half rises steadily from rest, and the second tells nearly right from right.
            speed = self.speed * (1 - abs(error) + math.exp(-((error / _NEARLY) ** 2))) / 2
        return speed * sim.dt

    def crawl(self, robot: Robot) -> float | None:
        return _crawl(robot, self.speed or math.inf)

    def verdict(self, robot: Robot, metrics: Mapping[str, float]) -> list[Caution]:
        cautions = _going_nowhere(robot, metrics, self.speed or math.inf)
        slides = metrics.get("foot_slip", 0) > metrics.get("speed", 0) / 2
        if slides and robot.feet and all(robot.steps) and not cautions:
            text = "Its feet slide at over half its speed, so its score leans on the floor's friction."
            cautions.append(Caution("skates", f"{text} For a surer gait, raise --env-kwarg slipping_weight."))
        # Over the whole episode's time, so that a fall counts.
        if self.speed and metrics["distance"] < _FAST_ENOUGH * self.speed * robot.episode_steps * robot.dt:
            short = f"It fell over {1 - _FAST_ENOUGH:.0%} short of {self.speed:g} m/s."
            cautions.append(Caution("too_slow", f"{short} Train it for longer, or ask for less."))
        return cautions
