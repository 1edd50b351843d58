"""Two extra pays that get a gait going. Both are for lifting the feet in turn, to the beat that the policy observes.

By chance alone, four legs find a hop on some seeds and a trot on others, and two find only a quick shuffle, late.
"""

import math
from typing import Any, NamedTuple, Self

from sweeprun.task.kernels.primitives import clip, doubles
from sweeprun.task.model.names import Names
from sweeprun.task.model.posture import LEFT
from sweeprun.task.parts import Doubles, Now, Robot, Sim, kernel, part
from sweeprun.task.parts.style import Legs, legs_of, sole

_HIGH_STEP, _MOST_OVERHANG, _ASIDE = 0.1, 0.4, 0.05  # as shares of the height
_MOST_OFF_BEAT = 1.5  # in high steps
_UNDER_WAY = 0.6  # as a share of the pace
_ON_THE_MOVE = 2.5  # how much more balancing pays then. With less, a tall biped settles for marking time


def _places(robot: Robot) -> list[Any]:
    """Of its feet: forward, left and up from the centre of mass."""
    stance = robot.stance
    axes = stance.rest.xmat[stance.trunks[0]].reshape(3, 3) @ robot.posture.axes.reshape(3, 3).T
    return [(stance.rest.xipos[foot.body] - stance.centre(stance.rest)) @ axes for foot in robot.feet]


def _turns(robot: Robot) -> list[int]:
    """Each foot takes turns with the one behind it and the one across. Empty unless it has a left and a right."""
    places, aside = _places(robot), _ASIDE * robot.size
    sides = [int(at[LEFT] > aside) - int(at[LEFT] < -aside) for at in places]
    if not sides.count(1) == sides.count(-1) == len(sides) / 2:
        return []
    pairs = list(zip(places, sides, strict=True))
    return [side * (-1) ** sum(its == side and other[0] > at[0] for other, its in pairs) for at, side in pairs]


@kernel
def _fast_enough(legs: Legs, now: Now) -> Any:
    """The speed at which it is under way."""
    return min(now.aim_speed if now.aim_speed > 0 else math.inf, _UNDER_WAY * legs.pace)


@part(pays="stepping", shapes=True, when="weight", exported=False)
class Stepping(NamedTuple):
    """It fades as the robot speeds up, so it has no say in the gait of one that is under way."""

    weight: float
    legs: Legs
    beat: float
    turns: Doubles  # for each foot: 1 if it is lifted in the beat's first half, and else -1

    @classmethod
    def make(cls, robot: Robot) -> Self:
        # A user's reward may not want the robot to go anywhere.
        turns = _turns(robot) if all(robot.steps) and not robot.is_biped and not robot.reward else []
        return cls(robot.options["stepping_weight"] if turns else 0.0, legs_of(robot), robot.beat, doubles(turns))

    def pay(self, sim: Sim, now: Now) -> Any:
        enough, lift = _fast_enough(self.legs, now), 0.0
        for foot in range(self.turns.size):
            lift += self.turns[foot] * clip(sole(self.legs, sim, foot)[0] / self.legs.height / _HIGH_STEP, 0.0, 1.0)
        in_time = 2 * lift / self.turns.size * math.sin(self.beat * now.steps)
        # It fades slowly at first, or marking time would pay as well as setting off.
        metres = self.weight * enough * (1 - clip(now.recent_speed / enough, 0.0, 1.0) ** 2) * in_time * sim.dt
        return metres * now.pay_per_metre


@part(pays="balancing", shapes=True, when="weight", exported=False)
class Balancing(NamedTuple):
    """For keeping time with two feet, and keeping them under the centre of mass. Marking time earns the least."""

    weight: float
    legs: Legs
    beat: float
    first: int  # the foot that is lifted in the beat's first half

    @classmethod
    def make(cls, robot: Robot) -> Self:
        if not robot.is_biped:
            return cls(0.0, legs_of(robot), robot.beat, 0)
        # The left one. Of two in one plane, the one whose name comes first.
        names, places = Names(robot.model).bodies, _places(robot)
        first = min((0, 1), key=lambda foot: (-round(places[foot][LEFT], 6), names[robot.feet[foot].body]))
        return cls(robot.options["balancing_weight"], legs_of(robot), robot.beat, first)

    def pay(self, sim: Sim, now: Now) -> Any:
        first, second, height = sole(self.legs, sim, self.first), sole(self.legs, sim, 1 - self.first), self.legs.height
        off_beat = abs((first[0] - second[0]) / height / _HIGH_STEP - math.sin(self.beat * now.steps))
        overhang = math.hypot((first[2] + second[2]) / 2 - now.x, (first[3] + second[3]) / 2 - now.y) / height
        if not (off_beat < _MOST_OFF_BEAT and overhang < _MOST_OVERHANG):
            return 0.0
        share = (1 - off_beat / _MOST_OFF_BEAT) * (1 - overhang / _MOST_OVERHANG)
        share *= 1 + _ON_THE_MOVE * clip(now.recent_speed / _fast_enough(self.legs, now), -0.3, 1.0)
        return self.weight * self.legs.pace * sim.dt * share * now.pay_per_metre
