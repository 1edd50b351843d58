"""`reach`: go to one target after another. Each is worth a point, which is paid as the robot closes in."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sweeprun.flags import Caution
from sweeprun.task import kwargs as read
from sweeprun.task.kernels.primitives import Pointer, Sim, kernel
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.locomotor import rules
from sweeprun.task.locomotor.base import SHARED_KWARGS, LocomotorTask
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, GOAL_STREAM, Locomotor, X, Y, draw

if TYPE_CHECKING:
    from sweeprun.task.evaluation.episode import Episode

_SLOTS = ("target_x", "target_y", "targets_reached", "metres_to_go", "metres_at_first")
_TARGET_X, _TARGET_Y, _REACHED, _TO_GO, _AT_FIRST = range(FIRST_FREE_SLOT, FIRST_FREE_SLOT + len(_SLOTS))
# Shares of `target_distance`.
_NEAREST, _RADIUS = 0.5, 0.1


class ReachRules(NamedTuple):
    frame_skip: int
    state_size: int
    robot: Locomotor
    targets: int
    target_distance: float
    spread: float  # in radians, about the heading

    def reset(self, sim: Sim) -> None:
        rules.begin(self.robot, sim)
        sim.state[_TARGET_X], sim.state[_TARGET_Y] = sim.state[X], sim.state[Y]
        _next_target(self, sim.state)

    def act(self, sim: Sim, action: Pointer) -> None:
        rules.drive(self.robot, sim, action)

    def after_physics_step(self, sim: Sim) -> None:
        rules.meter(self.robot, sim)

    def reward(self, sim: Sim) -> tuple[float, bool]:
        rules.measure(self.robot, sim)
        state = sim.state
        to_go = _metres_to_go(self, state) if state[_REACHED] < self.targets else 0.0
        closer = state[_TO_GO] - to_go
        pay = closer / state[_AT_FIRST]
        state[_TO_GO] = to_go
        state[rules.DISTANCE] += closer
        command = state[_TARGET_X] - state[X], state[_TARGET_Y] - state[Y], 0.0
        if to_go == 0 and state[_REACHED] < self.targets:
            state[_REACHED] += 1
            if state[_REACHED] < self.targets:
                _next_target(self, state)
        return rules.settle_up(self.robot, sim, pay, 1 / self.target_distance, command)

    def observe(self, sim: Sim, out: Pointer) -> None:
        state = sim.state
        dx, dy = state[_TARGET_X] - state[X], state[_TARGET_Y] - state[Y]
        away = max(math.hypot(dx, dy), 1e-12)
        n = rules.write_in_body_frame(
            self.robot, sim, out, rules.sense(self.robot, sim, out), dx / away, dy / away, 0.0
        )
        out[n] = min(away / self.target_distance, 2.0)


@kernel
def _metres_to_go(reach: ReachRules, state: Pointer) -> float:
    return max(
        0.0, math.hypot(state[_TARGET_X] - state[X], state[_TARGET_Y] - state[Y]) - _RADIUS * reach.target_distance
    )


@kernel
def _next_target(reach: ReachRules, state: Pointer) -> None:
    """Placed from the last target and not from the robot, so that all robots get the same."""
    ground = reach.robot.posture.ground
    bearing = math.atan2(ground.heading_y, ground.heading_x) + reach.spread * draw(state, GOAL_STREAM, -0.5, 0.5)
    away = reach.target_distance * draw(state, GOAL_STREAM, _NEAREST, 1.0)
    state[_TARGET_X] += away * math.cos(bearing)
    state[_TARGET_Y] += away * math.sin(bearing)
    state[_TO_GO] = state[_AT_FIRST] = _metres_to_go(reach, state)


class Reach(LocomotorTask):
    id, short_name = "sweeprun/Reach-v0", "reach"
    kwargs: Mapping[str, Kwarg] = {
        **SHARED_KWARGS,
        "targets": Kwarg(10, read.count),
        "target_distance": Kwarg(4.0, read.positive),
        "spread": Kwarg(360.0, read.between(0, 360)),
    }
    pay_unit = "targets"
    own_metrics = ("targets_reached",)
    pay_name, goal_size, played_as = "progress", 4, "reach"
    constants: Mapping[str, float] = {"radius": _RADIUS, "nearest": _NEAREST}
    info_slots: Mapping[str, int] = {name: FIRST_FREE_SLOT + index for index, name in enumerate(_SLOTS)}

    def rules_for(self, robot: Locomotor, options: Mapping[str, Any]) -> ReachRules:
        own = int(options["targets"]), float(options["target_distance"]), math.radians(options["spread"])
        return ReachRules(robot.frame_skip, rules.state_size(robot), robot, *own)

    def check_env(self, env: Any) -> list[Caution]:
        cautions = super().check_env(env)
        if env.setup.is_planar and env.options["spread"]:
            cautions.append(
                Caution(None, "It is planar, so it cannot reach targets to its sides. Pass --env-kwarg spread=0.")
            )
        return cautions

    def target_to_draw(self, env: Any) -> tuple[float, ...]:
        return env.task_state[_TARGET_X], env.task_state[_TARGET_Y]

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return {"targets_reached": statistics.fmean(e.last_info.get("targets_reached", 0) for e in episodes)}
