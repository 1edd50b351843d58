"""`reach`: go to one target after another. Each is worth a point, which is paid as the robot closes in."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from sweeprun.flags import Caution
from sweeprun.task.catalogue.locomotor import REACH
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.kernels.primitives import Pointer, Sim, draw, kernel
from sweeprun.task.locomotor import rules
from sweeprun.task.locomotor.env import LocomotorEnv
from sweeprun.task.locomotor.observation import STATE, Part
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, GOAL_STREAM, Locomotor, X, Y

_SLOTS = ("target_x", "target_y", "targets_reached", "metres_to_go", "metres_at_first")
_TARGET_X, _TARGET_Y, _REACHED, _TO_GO, _AT_FIRST = range(FIRST_FREE_SLOT, FIRST_FREE_SLOT + len(_SLOTS))


class Reach(NamedTuple):
    targets: int
    target_distance: float
    spread: float  # in radians, about the heading
    nearest: float = 0.5  # this and the next are shares of `target_distance`
    radius: float = 0.1

    def begin(self, robot: Locomotor, sim: Sim) -> None:
        sim.state[_TARGET_X], sim.state[_TARGET_Y] = sim.state[X], sim.state[Y]
        _next_target(self, robot, sim.state)

    def reward(self, robot: Locomotor, sim: Sim) -> tuple[float, bool]:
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
                _next_target(self, robot, state)
        return rules.settle_up(robot, sim, pay, 1 / self.target_distance, command, command)


@kernel
def _metres_to_go(reach: Reach, state: Pointer) -> float:
    return max(
        0.0, math.hypot(state[_TARGET_X] - state[X], state[_TARGET_Y] - state[Y]) - reach.radius * reach.target_distance
    )


@kernel
def _next_target(reach: Reach, robot: Locomotor, state: Pointer) -> None:
    """Placed from the last target and not from the robot, so that all robots get the same."""
    ground = robot.posture.ground
    bearing = math.atan2(ground.heading_y, ground.heading_x) + reach.spread * draw(state, GOAL_STREAM, -0.5, 0.5)
    away = reach.target_distance * draw(state, GOAL_STREAM, reach.nearest, 1.0)
    state[_TARGET_X] += away * math.cos(bearing)
    state[_TARGET_Y] += away * math.sin(bearing)
    state[_TO_GO] = state[_AT_FIRST] = _metres_to_go(reach, state)


class ReachEnv(LocomotorEnv):
    task, pay_name, played_as, slots = REACH, "progress", "reach", _SLOTS

    def goal(self) -> Reach:
        options = self.options
        return Reach(int(options["targets"]), float(options["target_distance"]), math.radians(options["spread"]))

    def observed_goal(self) -> list[Part]:
        return [Part("target", "target", STATE, (_TARGET_X,), (self.options["target_distance"],))]

    def goal_cautions(self) -> list[Caution]:
        text = "It is planar, so it cannot reach targets to its sides. Pass --env-kwarg spread=0."
        return [Caution(None, text)] if self.setup.is_planar and self.options["spread"] else []

    def target(self) -> tuple[float, ...]:
        return self.task_state[_TARGET_X], self.task_state[_TARGET_Y]

    def goal_metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return {"targets_reached": statistics.fmean(e.last_info.get("targets_reached", 0) for e in episodes)}
