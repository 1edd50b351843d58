"""Two extra pays that get a gait going. Both are for lifting the feet in turn, to the beat that the policy observes.

By chance alone, four legs find a hop on some seeds and a trot on others, and two find only a quick shuffle, late.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeprun.task.kernels.primitives import Doubles, Sim, clip, doubles, kernel
from sweeprun.task.locomotor.style import SHORTEST_STRIDE, Style, sole
from sweeprun.task.model.body import Body, is_wheel
from sweeprun.task.model.feet import Foot
from sweeprun.task.model.names import Names
from sweeprun.task.model.posture import LEFT, Posture

# About the pace of an animal's stride, which slows with the square root of its size.
_BEATS_PER_S_AT_1_M, _FEWEST_STEPS_IN_A_BEAT = 2.0, 5
_STYLED_BEAT = SHORTEST_STRIDE / 0.9
_HIGH_STEP, _MOST_OVERHANG, _ASIDE = 0.1, 0.4, 0.05  # as shares of the height
_MOST_OFF_BEAT = 1.5  # in high steps
_UNDER_WAY = 0.6  # as a share of the style's pace


class Rhythm(NamedTuple):
    beat: float  # in radians for each control step
    # At most one of these weights is above 0.
    stepping_weight: float
    balancing_weight: float
    turns: Doubles  # for each foot: 1 if it is lifted in the beat's first half, and else -1


def _places(stance: Body, rules: Posture, feet: list[Foot]) -> list[Any]:
    """Forward, left and up from the centre of mass."""
    axes = stance.rest.xmat[stance.trunks[0]].reshape(3, 3) @ rules.axes.reshape(3, 3).T
    return [(stance.rest.xipos[foot.body] - stance.centre(stance.rest)) @ axes for foot in feet]


def _turns_of_two(stance: Body, rules: Posture, feet: list[Foot]) -> tuple[int, int]:
    """The left foot is lifted first. Of two in one plane, the one whose name comes first is."""
    names, places = Names(stance.model).bodies, _places(stance, rules, feet)
    first, second = ((-round(at[LEFT], 6), names[foot.body]) for foot, at in zip(feet, places, strict=True))
    return (1, -1) if first < second else (-1, 1)


def _turns(stance: Body, rules: Posture, feet: list[Foot], height: float) -> list[int]:
    """Each foot takes turns with the one behind it and the one across. Empty unless it has a left and a right."""
    places = _places(stance, rules, feet)
    sides = [int(at[LEFT] > _ASIDE * height) - int(at[LEFT] < -_ASIDE * height) for at in places]
    if not sides.count(1) == sides.count(-1) == len(sides) / 2:
        return []
    pairs = list(zip(places, sides, strict=True))
    return [side * (-1) ** sum(its == side and other[0] > at[0] for other, its in pairs) for at, side in pairs]


def make_rhythm(
    stance: Body,
    rules: Posture,
    style: Style,
    feet: list[Foot],
    options: Mapping[str, Any],
    slowness: float,
    *,
    balances: bool,
) -> Rhythm:
    """`feet` are the style's. `slowness` is how many times as long as usual its limbs take over a move."""
    per_s = style.pace / style.height / _STYLED_BEAT / max(1.0, slowness)
    beats = style.dt * per_s if feet else style.dt * _BEATS_PER_S_AT_1_M / math.sqrt(stance.length)
    beat = 2 * math.pi * min(beats, 1 / _FEWEST_STEPS_IN_A_BEAT)
    if not feet or any(is_wheel(stance, stance.model.body_jntadr[foot.body]) for foot in feet):
        return Rhythm(beat, 0.0, 0.0, doubles())
    if balances and len(feet) == 2:
        return Rhythm(beat, 0.0, float(options["balancing_weight"]), doubles(_turns_of_two(stance, rules, feet)))
    turns = _turns(stance, rules, feet, style.height)
    return Rhythm(beat, float(options.get("stepping_weight", 0) if turns else 0), 0.0, doubles(turns))


@kernel
def stepping(
    rhythm: Rhythm, style: Style, rules: Posture, sim: Sim, steps: float, speed: float, wanted: float
) -> float:
    """In metres. It fades as the robot speeds up, so it has no say in the gait of one that is under way."""
    enough, lift = min(wanted if wanted > 0 else math.inf, _UNDER_WAY * style.pace), 0.0
    for foot in range(rhythm.turns.size):
        lift += rhythm.turns[foot] * clip(sole(style, rules, sim, foot)[0] / style.height / _HIGH_STEP, 0.0, 1.0)
    in_time: float = 2 * lift / rhythm.turns.size * math.sin(rhythm.beat * steps)
    # It fades slowly at first, or marking time would pay as well as setting off.
    return rhythm.stepping_weight * enough * (1 - clip(speed / enough, 0.0, 1.0) ** 2) * in_time * style.dt


@kernel
def balancing(rhythm: Rhythm, style: Style, rules: Posture, sim: Sim, steps: float, x: float, y: float) -> float:
    """In metres, for keeping time with two feet, and keeping them under its centre of mass at x and y."""
    first, second = sole(style, rules, sim, 0), sole(style, rules, sim, 1)
    lift: float = rhythm.turns[0] * (first[0] - second[0]) / style.height / _HIGH_STEP
    off_beat = abs(lift - math.sin(rhythm.beat * steps))
    overhang = math.hypot((first[2] + second[2]) / 2 - x, (first[3] + second[3]) / 2 - y) / style.height
    if not (off_beat < _MOST_OFF_BEAT and overhang < _MOST_OVERHANG):
        return 0.0
    share = (1 - off_beat / _MOST_OFF_BEAT) * (1 - overhang / _MOST_OVERHANG)
    return rhythm.balancing_weight * style.pace * style.dt * share
