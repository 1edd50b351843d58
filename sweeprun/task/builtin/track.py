"""`track`: follow a commanded velocity and turn rate, which change every few seconds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sweeprun.flags import Caution
from sweeprun.task import kwargs as read
from sweeprun.task.kernels.primitives import Pointer, Sim, kernel
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.locomotor import rules
from sweeprun.task.locomotor.base import SHARED_KWARGS, LocomotorTask
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, GOAL_STREAM, Locomotor, draw

if TYPE_CHECKING:
    from sweeprun.task.evaluation.episode import Episode

_SLOTS = ("command_forward", "command_left", "command_turn", "speed_errors", "turn_errors", "best_return")
_FORWARD, _LEFT, _TURN, _SPEED_ERRORS, _TURN_ERRORS, _BEST = range(FIRST_FREE_SLOT, FIRST_FREE_SLOT + len(_SLOTS))


class TrackRules(NamedTuple):
    frame_skip: int
    state_size: int
    robot: Locomotor
    command_seconds: float
    max_speed: float
    backward_share: float
    sideways_share: float
    max_turn_rate: float
    turn_weight: float

    def reset(self, sim: Sim) -> None:
        rules.begin(self.robot, sim)
        _new_command(self, sim.state)

    def act(self, sim: Sim, action: Pointer) -> None:
        rules.drive(self.robot, sim, action)

    def after_physics_step(self, sim: Sim) -> None:
        rules.meter(self.robot, sim)

    def reward(self, sim: Sim) -> tuple[float, bool]:
        """Pays by how much less the errors are than those of standing still."""
        rules.measure(self.robot, sim)
        state, dt = sim.state, self.robot.dt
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
        return rules.settle_up(self.robot, sim, best - (speed_error + self.turn_weight * turn_error) * dt, 1.0, command)

    def observe(self, sim: Sim, out: Pointer) -> None:
        n = rules.sense(self.robot, sim, out)
        out[n], out[n + 1], out[n + 2] = sim.state[_FORWARD], sim.state[_LEFT], sim.state[_TURN]


@kernel
def _new_command(track: TrackRules, state: Pointer) -> None:
    forward = draw(state, GOAL_STREAM, -track.backward_share, 1.0)
    left = draw(state, GOAL_STREAM, -track.sideways_share, track.sideways_share)
    scale = track.max_speed / max(1.0, math.hypot(forward, left))
    state[_FORWARD], state[_LEFT] = scale * forward, scale * left
    state[_TURN] = draw(state, GOAL_STREAM, -track.max_turn_rate, track.max_turn_rate)


_OWN_KWARGS = {
    "command_seconds": Kwarg(5.0, read.positive),
    "max_speed": Kwarg(1.0, read.non_negative),
    "backward_share": Kwarg(0.5, read.between(0, 1)),
    "sideways_share": Kwarg(0.3, read.between(0, 1)),
    "max_turn_rate": Kwarg(1.0, read.non_negative),
    "turn_weight": Kwarg(0.2, read.non_negative),
}


class Track(LocomotorTask):
    id, short_name = "sweeprun/Track-v0", "track"
    kwargs: Mapping[str, Kwarg] = {**SHARED_KWARGS, **_OWN_KWARGS}
    pay_kwargs = (*LocomotorTask.pay_kwargs, "turn_weight")
    own_metrics, pay_metrics = ("speed_error", "turn_error", "best_return"), ("best_return",)
    pay_name, goal_size, played_as = "tracking", 3, "track"
    info_slots: Mapping[str, int] = {name: FIRST_FREE_SLOT + index for index, name in enumerate(_SLOTS)}

    def rules_for(self, robot: Locomotor, options: Mapping[str, Any]) -> TrackRules:
        own = {name: float(options[name]) for name in _OWN_KWARGS}
        return TrackRules(robot.frame_skip, rules.state_size(robot), robot, **own)

    def check_env(self, env: Any) -> list[Caution]:
        cautions = super().check_env(env)
        if env.setup.is_planar and (env.options["sideways_share"] or env.options["max_turn_rate"]):
            text = "It is planar, so it cannot turn or step aside as commanded."
            cautions.append(Caution(None, f"{text} Pass --env-kwarg max_turn_rate=0 --env-kwarg sideways_share=0."))
        return cautions

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        played = [episode for episode in episodes if episode.last_info]
        steps = sum(episode.steps for episode in played)
        totals = {name: sum(episode.last_info[name] for episode in played) for name in _SLOTS}
        if not played:
            return {}
        errors = {"speed_error": totals["speed_errors"] / steps, "turn_error": totals["turn_errors"] / steps}
        return {**errors, "best_return": totals["best_return"] / len(played)}
