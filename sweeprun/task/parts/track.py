"""The goal of `track`: follow a commanded velocity and turn rate, which change every few seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sweeprun.flags import Caution
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.parts import Now, Observed, Pointer, Robot, Sim, draw_goal, kernel, part

_TOTALS = ("speed_errors", "turn_errors", "best_return")


@part(pays="tracking", reports=("command_forward", "command_left", "command_turn", *_TOTALS))
class Track(NamedTuple):
    """In an export, set `episode.now.command_forward`, `command_left` and `command_turn` to steer the robot."""

    command_seconds: float
    max_speed: float
    backward_share: float
    sideways_share: float
    max_turn_rate: float
    turn_weight: float

    def begin(self, sim: Sim, now: Now) -> None:
        _new_command(self, sim, now)

    def pay(self, sim: Sim, now: Now) -> float:
        """By how much less the errors are than those of standing still."""
        cos, sin = math.cos(now.yaw), math.sin(now.yaw)
        forward, left = now.velocity_x * cos + now.velocity_y * sin, now.velocity_y * cos - now.velocity_x * sin
        speed_error = math.hypot(forward - now.command_forward, left - now.command_left)
        turn_error: float = abs(now.turn_rate - now.command_turn)
        speed = math.hypot(now.command_forward, now.command_left)
        best: float = (speed + self.turn_weight * abs(now.command_turn)) * sim.dt
        now.speed_errors += speed_error
        now.turn_errors += turn_error
        now.best_return += best
        if speed > 0:
            now.distance += (forward * now.command_forward + left * now.command_left) / speed * sim.dt
        now.command_x, now.command_y, now.command_z = now.command_forward, now.command_left, now.command_turn
        period = self.command_seconds / sim.dt
        if math.floor((now.steps + 0.5) / period) > math.floor((now.steps - 0.5) / period):
            _new_command(self, sim, now)
        return best - (speed_error + self.turn_weight * turn_error) * sim.dt

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("command", [1, -1, -1])]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        out[0], out[1], out[2] = now.command_forward, now.command_left, now.command_turn

    def cautions(self, robot: Robot) -> list[Caution]:
        text = "It is planar, so it cannot turn or step aside as commanded."
        advice = "Pass --env-kwarg max_turn_rate=0 --env-kwarg sideways_share=0."
        is_asked = self.sideways_share or self.max_turn_rate
        return [Caution(None, f"{text} {advice}")] if robot.is_planar and is_asked else []

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        if not (played := [episode for episode in episodes if episode.last_info]):
            return {}
        steps = sum(episode.steps for episode in played)
        speed, turn, best = (sum(episode.last_info[name] for episode in played) for name in _TOTALS)
        return {"speed_error": speed / steps, "turn_error": turn / steps, "best_return": best / len(played)}


@kernel
def _new_command(track: Track, sim: Sim, now: Now) -> None:
    forward = draw_goal(sim, -track.backward_share, 1.0)
    left = draw_goal(sim, -track.sideways_share, track.sideways_share)
    scale = track.max_speed / max(1.0, math.hypot(forward, left))
    now.command_forward, now.command_left = scale * forward, scale * left
    now.command_turn = draw_goal(sim, -track.max_turn_rate, track.max_turn_rate)
