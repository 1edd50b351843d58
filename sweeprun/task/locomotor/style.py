"""Moving properly: the terms that a gait is marked down for, each scaled by the body's own size and weight.

Their weighted sum C takes the share C / (1 + C) of what the robot has lately been paid. So a robot that goes nowhere
owes nothing, and standing still is never the best that it can do.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sweeprun.task.catalogue.locomotor import STYLE_TERMS
from sweeprun.task.kernels.primitives import Doubles, Integers, Sim, doubles, integers, kernel, places, velocity_at
from sweeprun.task.model import posture
from sweeprun.task.model.body import Body, is_wheel
from sweeprun.task.model.feet import Foot, chain_to, find_feet
from sweeprun.task.model.ground import NO_GROUND, ground_height
from sweeprun.task.model.posture import FORWARD, LEVEL, UP, Posture, body_axis

# Its state: each term's charge, two pays, and then for each foot how long it has been up and since it landed.
_TERMS = len(STYLE_TERMS)
RHYTHM_PAY, _RECENT_PAY, _FEET = range(_TERMS, _TERMS + 3)
_RECENT_S = 1.0
_EARTH_GRAVITY = 9.81
# The shortest stride and the longest time off the ground, in units of sqrt(height / gravity).
SHORTEST_STRIDE, _LONGEST_FLIGHT = 2.0, 3.0
# As shares of the height: a foot below the first touches, and has been lifted once it is above the second.
_TOUCHING, _LIFTED = 0.025, 0.07
_LOWEST_KNEE, _LOWEST_CENTRE = 0.35, 0.8  # as shares of their heights in the stance


class Style(NamedTuple):
    weights: Doubles  # for each of STYLE_TERMS. Empty if the style is off
    slot: int  # where its state begins
    dt: float
    height: float  # of the centre of mass
    pace: float  # sqrt(gravity x height), the speed at which a walk must become a run
    weight: float  # in newtons
    spin_at: int
    # For each foot: its body's position, rotation, velocity and pivot, whether it steps, and where its balls end.
    feet: Integers
    balls: Doubles  # x, y, z and a radius
    knees_at: Integers
    knee_heights: Doubles


def state_size(style: Style) -> int:
    return int(_FEET + 2 * (style.feet.size // 6)) if style.weights.size else 0


def styled_feet(stance: Body, rules: Posture, options: Mapping[str, Any]) -> list[Foot]:
    stands = rules.needs_ground and 0 < posture.height_above_ground(stance, stance.rest, rules.ground) < math.inf
    return find_feet(stance) if stands and options["style"] else []


def make_style(
    stance: Body, rules: Posture, feet: list[Foot], options: Mapping[str, Any], dt: float, slot: int
) -> Style:
    model, data = stance.model, stance.rest
    height = posture.height_above_ground(stance, data, rules.ground)
    weights = {name: options[f"{name}_weight"] for name in STYLE_TERMS}
    if not posture.has_an_upside(stance):
        weights |= {"leaning": 0.0, "rocking": 0.0}
    if not feet:
        # It bends as a whole, so no part of it shows where it faces.
        weights |= {"veering": weights["veering"] / 10, "crouching": 0.0}
    rows, ends = [], np.cumsum([foot.radii.size for foot in feet])
    for foot, end in zip(feet, ends, strict=True):
        rows += [places(data, field)[foot.body, 0] for field in ("xpos", "xmat", "cvel")]
        rows += [places(data, "subtree_com")[model.body_rootid[foot.body], 0]]
        rows += [not is_wheel(stance, model.body_jntadr[foot.body]), end]
    legs = [link for foot in feet for link in chain_to(model, foot.body)]
    knees = [
        joint for joint in range(model.njnt) if model.jnt_bodyid[joint] in legs and joint not in stance.root_joints
    ]
    knees = [joint for joint in knees if data.xanchor[joint, 2] > stance.rest_height - 0.8 * height]
    knee_heights = data.xanchor[knees, 2] - stance.rest_height + height
    size, gravity = (height if feet else stance.length / 4), math.hypot(*model.opt.gravity) or _EARTH_GRAVITY
    return Style(
        weights=doubles([*weights.values()] if options["style"] else ()),
        slot=slot,
        dt=dt,
        height=float(size),
        pace=math.sqrt(gravity * size),
        weight=stance.mass * gravity,
        spin_at=int(places(data, "cvel")[stance.trunks[0], 0]),
        feet=integers(rows),
        balls=doubles(*(np.column_stack([foot.centres, foot.radii]) for foot in feet)),
        knees_at=integers(places(data, "xanchor")[knees, 0]),
        knee_heights=doubles(knee_heights),
    )


@kernel
def _clearance(rules: Posture, sim: Sim, x: float, y: float, z: float) -> float:
    under = ground_height(rules.ground, sim, sim.state, x, y, z)
    return math.inf if under == NO_GROUND else z - under


@kernel
def sole(style: Style, rules: Posture, sim: Sim, foot: int) -> tuple[float, float, float, float]:
    """How high its lowest point is above the ground, how fast that moves along it, and its x and y."""
    memory, feet, balls = sim.memory, style.feet, style.balls
    at, turn, x, y, z = feet[6 * foot], feet[6 * foot + 1], 0.0, 0.0, math.inf
    for ball in range(feet[6 * foot - 1] if foot else 0, feet[6 * foot + 5]):
        a, b, c, radius = balls[4 * ball], balls[4 * ball + 1], balls[4 * ball + 2], balls[4 * ball + 3]
        bottom = memory[at + 2] + memory[turn + 6] * a + memory[turn + 7] * b + memory[turn + 8] * c - radius
        if bottom < z:
            x = memory[at] + memory[turn] * a + memory[turn + 1] * b + memory[turn + 2] * c
            y, z = memory[at + 1] + memory[turn + 3] * a + memory[turn + 4] * b + memory[turn + 5] * c, bottom
    velocity = velocity_at(memory, feet[6 * foot + 2], feet[6 * foot + 3], x, y, z)
    return _clearance(rules, sim, x, y, z), math.hypot(velocity[0], velocity[1]), x, y


@kernel
def veering(rules: Posture, sim: Sim, way_x: float, way_y: float) -> float:
    """The squared angle between where it faces and where it should. No way is given where a command turns it."""
    x, y, _ = body_axis(rules, sim.memory, FORWARD)
    size = math.hypot(x, y) * math.hypot(way_x, way_y)
    return 2 * (1 - (x * way_x + y * way_y) / size) if size > 0 else 0.0


@kernel
def leaning(rules: Posture, sim: Sim) -> float:
    """The trunk's squared tilt."""
    return 2 * (1 - body_axis(rules, sim.memory, UP)[2])


@kernel
def rocking(style: Style, sim: Sim, climb: float) -> float:
    """The trunk's rolling, pitching and bouncing."""
    roll, pitch = sim.memory[style.spin_at], sim.memory[style.spin_at + 1]
    return ((roll**2 + pitch**2) * style.height**2 + climb**2) / style.pace**2  # type: ignore[no-any-return]


@kernel
def crouching(style: Style, rules: Posture, sim: Sim, centre_z: float) -> float:
    """How far its centre of mass has sunk, and its knees towards the ground."""
    memory, total = sim.memory, max(0.0, _LOWEST_CENTRE - (centre_z - sim.state[LEVEL]) / style.height)
    for knee in range(style.knees_at.size):
        at, usual = style.knees_at[knee], style.knee_heights[knee]
        if memory[at + 2] - sim.state[LEVEL] < usual:
            total += max(0.0, _LOWEST_KNEE - _clearance(rules, sim, memory[at], memory[at + 1], memory[at + 2]) / usual)
    return total


@kernel
def limping(style: Style, up_s: float) -> float:
    """For a foot that is held off the ground for longer than any stride needs."""
    return min(1.0, max(0.0, up_s * style.pace / style.height / _LONGEST_FLIGHT - 1))


@kernel
def hurrying(style: Style, stride_s: float) -> float:
    """For a foot that has just landed: how much sooner that was than suits its size. It is charged as one lump."""
    shortest = SHORTEST_STRIDE * style.height / style.pace
    return max(0.0, shortest - stride_s) / style.dt


@kernel
def slipping(style: Style, clearance: float, speed: float) -> float:
    """For a foot that moves while it is on the ground, or skims it."""
    return min(1.0, max(0.0, 1 - clearance / style.height / _LIFTED)) * speed / style.pace


@kernel
def effort(style: Style, power: float, speed: float) -> float:
    """Its cost of transport at the speed that is asked of it, or else at a brisk run."""
    return power / style.weight / (speed if speed > 0 else 4 * style.pace)


@kernel
def _footwork(style: Style, rules: Posture, sim: Sim) -> tuple[float, float, float]:
    """Its limping, and its feet's mean hurrying and slipping."""
    state, count, limps, hurries, slips = sim.state, style.feet.size // 6, 0.0, 0.0, 0.0
    for foot in range(count):
        clearance, speed, _, _ = sole(style, rules, sim, foot)
        up, stride = style.slot + _FEET + 2 * foot, style.slot + _FEET + 2 * foot + 1
        state[stride] += style.dt
        if clearance > _TOUCHING * style.height:
            state[up] += style.dt
        elif state[up] > 0:
            hurries += hurrying(style, state[stride]) * style.feet[6 * foot + 4]
            state[up] = state[stride] = 0.0
        limps += limping(style, state[up])
        slips += slipping(style, clearance, speed)
    return limps, hurries / max(1, count), slips / max(1, count)


@kernel
def mark_down(
    style: Style,
    rules: Posture,
    sim: Sim,
    pay: float,
    aim: tuple[float, float, float],
    motion: tuple[float, float, float, float],
) -> float:
    """What the step's style costs. `aim` is the way to face and the speed to hold, each 0 for none."""
    state, (centre_z, climb, chattering, power) = sim.state, motion
    limps, hurries, slips = _footwork(style, rules, sim)
    terms = (
        veering(rules, sim, aim[0], aim[1]),
        leaning(rules, sim),
        rocking(style, sim, climb),
        crouching(style, rules, sim, centre_z),
        limps,
        hurries,
        slips,
        chattering,
        effort(style, power, aim[2]),
    )
    recent, total = style.slot + _RECENT_PAY, 0.0
    state[recent] += (pay - state[recent]) * min(1.0, style.dt / _RECENT_S)
    for nth in range(_TERMS):
        total += style.weights[nth] * terms[nth]
    rate = -max(0.0, state[recent]) / (1 + total)
    for nth in range(_TERMS):
        state[style.slot + nth] = rate * style.weights[nth] * terms[nth]
    return rate * total
