"""`track`: follow a commanded velocity and turn rate, which change every few seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sweeprun.flags import Caution
from sweeprun.task.catalogue.locomotor import TRACK
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.kernels.primitives import Pointer, Sim, draw, kernel
from sweeprun.task.locomotor import rules
from sweeprun.task.locomotor.env import LocomotorEnv
from sweeprun.task.locomotor.observation import STATE, Part
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, GOAL_STREAM, Locomotor

_SLOTS = ("command_forward", "command_left", "command_turn", "speed_errors", "turn_errors", "best_return")
_FORWARD, _LEFT, _TURN, _SPEED_ERRORS, _TURN_ERRORS, _BEST = range(FIRST_FREE_SLOT, FIRST_FREE_SLOT + len(_SLOTS))


class Track(NamedTuple):
    command_seconds: float
    max_speed: float
    backward_share: float
    sideways_share: float
    max_turn_rate: float
    turn_weight: float

    def begin(self, robot: Locomotor, sim: Sim) -> None:
        _new_command(self, sim.state)

    def reward(self, robot: Locomotor, sim: Sim) -> tuple[float, bool]:
        """Pays by how much less the errors are than those of standing still."""
        state, dt = sim.state, robot.dt
        cos, sin = math.cos(state[rules.YAW]), math.sin(state[rules.YAW])
        forward = state[rules.VELOCITY_X] * cos + state[rules.VELOCITY_Y] * sin
        left = state[rules.VELOCITY_Y] * cos - state[rules.VELOCITY_X] * sin
        speed_error = math.hypot(forward - state[_FORWARD], left - state[_LEFT])
        turn_error = abs(state[rules.TURN_RATE] - state[_TURN])
        speed = math.hypot(state[_FORWARD], state[_LEFT])
        best = (speed + self.turn_weight * abs(state[_TURN])) * dt
        state[_SPEED_ERRORS] += speed_error
        state[_TURN_ERRORS] += turn_error
        state[_BEST] += best
        if speed > 0:
            state[rules.DISTANCE] += (forward * state[_FORWARD] + left * state[_LEFT]) / speed * dt
        command = state[_FORWARD], state[_LEFT], state[_TURN]
        period = self.command_seconds / dt
        if math.floor((state[rules.STEPS] + 0.5) / period) > math.floor((state[rules.STEPS] - 0.5) / period):
            _new_command(self, state)
        return rules.settle_up(robot, sim, best - (speed_error + self.turn_weight * turn_error) * dt, 1.0, command)


@kernel
def _new_command(track: Track, state: Pointer) -> None:
    forward = draw(state, GOAL_STREAM, -track.backward_share, 1.0)
    left = draw(state, GOAL_STREAM, -track.sideways_share, track.sideways_share)
    scale = track.max_speed / max(1.0, math.hypot(forward, left))
    state[_FORWARD], state[_LEFT] = scale * forward, scale * left
    state[_TURN] = draw(state, GOAL_STREAM, -track.max_turn_rate, track.max_turn_rate)


class TrackEnv(LocomotorEnv):
    task, pay_name, played_as, slots = TRACK, "tracking", "track", _SLOTS

    def goal(self) -> Track:
        return Track(*(float(self.options[name]) for name in Track._fields))

    def observed_goal(self) -> list[Part]:
        return [Part("command", "value", STATE, (_FORWARD, _LEFT, _TURN), signs=(1, -1, -1))]

    def goal_cautions(self) -> list[Caution]:
        if not (self.setup.is_planar and (self.options["sideways_share"] or self.options["max_turn_rate"])):
            return []
        text = "It is planar, so it cannot turn or step aside as commanded."
        return [Caution(None, f"{text} Pass --env-kwarg max_turn_rate=0 --env-kwarg sideways_share=0.")]

    def goal_metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        played = [episode for episode in episodes if episode.last_info]
        steps = sum(episode.steps for episode in played)
        totals = {name: sum(episode.last_info[name] for episode in played) for name in _SLOTS}
        if not played:
            return {}
        errors = {"speed_error": totals["speed_errors"] / steps, "turn_error": totals["turn_errors"] / steps}
        return {**errors, "best_return": totals["best_return"] / len(played)}
