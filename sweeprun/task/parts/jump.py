"""The goal of `jump`: at each cue, jump from a stand and land on its feet."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, Self

from sweeprun.flags import Caution
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.parts import SIMULATOR, Now, Observed, Pointer, Robot, Sim, part
from sweeprun.task.parts.standing import not_learned, require_ground

_ATTEMPT = 12.0  # in moments
_TAKE_OFF, _STAND = 1 / 3, 1 / 8  # the first and the last of an attempt
_HOP = 0.03  # of its height


@part(pays="jumping", keeps=("phase", "jump", "highest", "earlier", "flight"), reports=("jump_height",))
class Jump(NamedTuple):
    period: int  # the control steps of an attempt
    attempts: int

    @classmethod
    def make(cls, robot: Robot) -> Self:
        period = min(robot.episode_steps, round(_ATTEMPT * robot.moment / robot.dt))
        return cls(period, robot.episode_steps // period)

    def begin(self, sim: Sim, now: Now) -> None:
        now.pay_per_metre = 1 / self.attempts

    def after_physics_step(self, sim: Sim, now: Now) -> None:
        """A flight counts if it begins soon after the cue, and by what it adds to any that it bounced off."""
        if now.aloft == 0:
            now.flight, now.earlier = 1.0 if now.phase < _TAKE_OFF else 0.0, now.highest
        elif now.flight:
            now.jump, now.highest = max(now.jump, now.rise - now.earlier), max(now.highest, now.rise)

    def pay(self, sim: Sim, now: Now) -> Any:
        """Once an attempt ends in a stand. An episode's pay is then the mean height of its jumps."""
        now.phase = now.steps % self.period / self.period
        if now.phase > 0:
            return 0.0
        metres = now.jump / self.attempts if now.stood >= _STAND * self.period * sim.dt else 0.0
        now.jump_height += metres
        now.jump = now.highest = now.earlier = now.flight = 0.0
        return metres

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("cue", [1, 1, 1]), Observed("jump", [1], sense=SIMULATOR)]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        out[0], out[1] = math.sin(2 * math.pi * now.phase), math.cos(2 * math.pi * now.phase)
        out[2], out[3] = max(0.0, 1 - now.phase / _TAKE_OFF), now.jump

    def crawl(self, robot: Robot) -> float | None:
        return None if robot.reward else _HOP * robot.size / robot.episode_steps

    def cautions(self, robot: Robot) -> list[Caution]:
        require_ground(robot, "jump from")
        if self.period == round(_ATTEMPT * robot.moment / robot.dt):
            return []
        text = "An episode is too short for it to jump, land and stand"
        return [Caution("short_episodes", f"{text}. Raise episode_seconds to {math.ceil(_ATTEMPT * robot.moment)}.")]

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return {"jump_height": fmean(each.last_info.get("jump_height", 0.0) for each in episodes)}

    def verdict(self, robot: Robot, metrics: Mapping[str, float]) -> list[Caution]:
        has_jumped = metrics["jump_height"] > _HOP * robot.size
        return [] if has_jumped else not_learned(robot, "It landed no jump to speak of", "give it stronger motors")


@part(pays="leaping", keeps=("top_speed", "paid_jump"), shapes=True, exported=False)
class Leaping(NamedTuple):
    """For each stage, as it happens: speeding upwards, rising in flight, and keeping still afterwards."""

    size: float
    pace: float
    period: float  # in seconds

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(robot.size, robot.pace, _ATTEMPT * robot.moment)

    def pay(self, sim: Sim, now: Now) -> Any:
        if now.phase == 0:
            now.top_speed = now.paid_jump = 0.0
        faster = max(0.0, now.velocity_z - now.top_speed) if 0 < now.phase < _TAKE_OFF else 0.0
        higher, now.paid_jump = now.jump - now.paid_jump, now.jump
        now.top_speed += faster
        # Mostly in proportion to the jump, or it would do as well never to leave the ground.
        still = now.calm * (now.jump + 0.1 * self.size) if now.phase > _TAKE_OFF and now.stood else 0.0
        return (faster / self.pace * self.size / 2 + 2 * higher + 2 * still * sim.dt / self.period) * now.pay_per_metre
