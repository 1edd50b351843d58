"""Moving properly: the terms that a gait is marked down for, each scaled by the body's own size and weight.

Their weighted sum C takes the share C / (1 + C) of what the robot has lately been paid. So a robot that goes nowhere
owes nothing, and standing still is never the best that it can do. Most terms level off at 1: a body that has to
pitch, bounce or drag a foot in order to move pays for that, and still gains by going faster.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sweeprun.task.catalogue.parts import STYLE_TERMS
from sweeprun.task.kernels.primitives import doubles, integers, places, velocity_at
from sweeprun.task.locomotor.setup import SHORTEST_STRIDE
from sweeprun.task.model.feet import chain_to
from sweeprun.task.model.ground import NO_GROUND, Ground, ground_height
from sweeprun.task.model.posture import has_an_upside
from sweeprun.task.parts import Doubles, Integers, Now, Robot, Sim, kernel, part

_RECENT_S = 1.0
_CHARGES = tuple(f"reward_{name}" for name in STYLE_TERMS)
# No body needs to go sideways or to buzz, and hurrying comes in lumps.
_UNBOUNDED = tuple(map([*STYLE_TERMS].index, ("veering", "chattering", "hurrying")))
_EFFORT = [*STYLE_TERMS].index("effort")  # at a set speed, robots are ranked by it
_LONGEST_FLIGHT = 3.0  # in units of sqrt(height / gravity)
# As shares of the height: a foot below the first touches, and has been lifted once it is above the second.
_TOUCHING, _LIFTED = 0.025, 0.07
_LOWEST_KNEE, _LOWEST_CENTRE = 0.35, 0.8  # as shares of their heights in the stance


class Legs(NamedTuple):
    ground: Ground
    height: float  # the robot's `size` and `pace`
    pace: float
    feet: Integers  # for each: the places of its body's position, rotation, velocity and pivot, and where its balls end
    balls: Doubles  # x, y, z and a radius


def legs_of(robot: Robot) -> Legs:
    data, rows = robot.stance.rest, []
    for foot, end in zip(robot.feet, np.cumsum([foot.radii.size for foot in robot.feet]), strict=True):
        rows += [places(data, field)[foot.body, 0] for field in ("xpos", "xmat", "cvel")]
        rows += [places(data, "subtree_com")[robot.model.body_rootid[foot.body], 0], end]
    balls = doubles(*(np.column_stack([foot.centres, foot.radii]) for foot in robot.feet))
    return Legs(robot.posture.ground, robot.size, robot.pace, integers(rows), balls)


@kernel
def _clearance(ground: Ground, sim: Sim, x: float, y: float, z: float) -> float:
    under = ground_height(ground, sim, sim.state, x, y, z)
    return math.inf if under == NO_GROUND else z - under


@kernel
def sole(legs: Legs, sim: Sim, foot: int) -> tuple[float, float, float, float]:
    """How high its lowest point is above the ground, how fast that moves along it, and its x and y."""
    memory, feet, balls = sim.memory, legs.feet, legs.balls
    at, turn, x, y, z = feet[5 * foot], feet[5 * foot + 1], 0.0, 0.0, math.inf
    for ball in range(feet[5 * foot - 1] if foot else 0, feet[5 * foot + 4]):
        a, b, c, radius = balls[4 * ball], balls[4 * ball + 1], balls[4 * ball + 2], balls[4 * ball + 3]
        bottom = memory[at + 2] + memory[turn + 6] * a + memory[turn + 7] * b + memory[turn + 8] * c - radius
        if bottom < z:
            x = memory[at] + memory[turn] * a + memory[turn + 1] * b + memory[turn + 2] * c
            y, z = memory[at + 1] + memory[turn + 3] * a + memory[turn + 4] * b + memory[turn + 5] * c, bottom
    velocity = velocity_at(memory, feet[5 * foot + 2], feet[5 * foot + 3], x, y, z)
    return _clearance(legs.ground, sim, x, y, z), math.hypot(velocity[0], velocity[1]), x, y


@part(keeps=("recent_pay", "recent_speed"), reports=_CHARGES, shapes=True, when="is_on", exported=False)
class Style(NamedTuple):
    is_on: bool
    weights: Doubles  # for each of STYLE_TERMS
    charges: int  # the slot of the first of them
    timers: int  # and of how long each foot has been up, and since it landed
    legs: Legs
    steps: Integers  # for each foot: 1, or 0 for a wheel
    weight: float  # in newtons
    knees_at: Integers
    knee_heights: Doubles

    @classmethod
    def make(cls, robot: Robot) -> Self:
        stance, model, data = robot.stance, robot.model, robot.stance.rest
        weights = {name: robot.options[f"{name}_weight"] for name in STYLE_TERMS}
        if not has_an_upside(stance):
            weights |= {"leaning": 0.0, "rocking": 0.0}
        if not robot.feet:
            # It bends as a whole, so no part of it shows where it faces.
            weights |= {"veering": weights["veering"] / 10, "crouching": 0.0}
        links = [link for foot in robot.feet for link in chain_to(model, foot.body)]
        knees = [j for j in range(model.njnt) if model.jnt_bodyid[j] in links and j not in stance.root_joints]
        knees = [joint for joint in knees if data.xanchor[joint, 2] > stance.rest_height - 0.8 * robot.height]
        return cls(
            is_on=robot.options["style"],
            weights=doubles(*weights.values()),
            charges=robot.slots[_CHARGES[0]],
            timers=robot.slot("foot_timers", 2 * len(robot.feet)),
            legs=legs_of(robot),
            steps=integers(robot.steps),
            weight=stance.mass * robot.gravity,
            knees_at=integers(places(data, "xanchor")[knees, 0]),
            knee_heights=doubles(data.xanchor[knees, 2] - stance.rest_height + robot.height),
        )

    def pay(self, sim: Sim, now: Now) -> Any:
        height, pace = self.legs.height, self.legs.pace
        size = math.hypot(now.forward_x, now.forward_y) * math.hypot(now.aim_x, now.aim_y)
        veering = 2 * (1 - (now.forward_x * now.aim_x + now.forward_y * now.aim_y) / size) if size > 0 else 0.0
        leaning = 2 * (1 - now.up_z)  # like veering, a squared angle
        # Any gait bounces, slips, swings and works more at speed, and that must not set a limit on it.
        brisk = pace + max(0.0, now.recent_speed)
        rocking = ((now.spin_x**2 + now.spin_y**2) * height**2 + now.velocity_z**2) / brisk**2
        limping, hurrying, slipping = _footwork(self, sim)
        slipping, chattering = slipping * pace / brisk, now.action_change * pace / brisk
        # Its cost of transport at the speed that is asked of it, or else at a brisk run.
        effort = now.power / self.weight / (now.aim_speed if now.aim_speed > 0 else 4 * brisk)
        terms = veering, leaning, rocking, _crouching(self, sim, now), limping, hurrying, slipping, chattering, effort
        now.recent_pay += (now.reward - now.recent_pay) * min(1.0, sim.dt / _RECENT_S)
        total = 0.0
        for nth in range(len(terms)):
            term = self.weights[nth] * terms[nth]
            is_unbounded = nth in _UNBOUNDED or (nth == _EFFORT and now.aim_speed > 0)
            sim.state[self.charges + nth] = term if is_unbounded else term / (1 + term)
            total += sim.state[self.charges + nth]
        rate = -max(0.0, now.recent_pay) / (1 + total)
        for nth in range(len(terms)):
            sim.state[self.charges + nth] *= rate
        return rate * total


@kernel
def _crouching(style: Style, sim: Sim, now: Now) -> Any:
    """How far its centre of mass has sunk, and its knees towards the ground."""
    memory, total = sim.memory, max(0.0, _LOWEST_CENTRE - now.height / style.legs.height)
    for knee in range(style.knees_at.size):
        at, usual = style.knees_at[knee], style.knee_heights[knee]
        if memory[at + 2] - now.level < usual:
            clearance = _clearance(style.legs.ground, sim, memory[at], memory[at + 1], memory[at + 2])
            total += max(0.0, _LOWEST_KNEE - clearance / usual)
    return total


@kernel
def _footwork(style: Style, sim: Sim) -> tuple[float, float, float]:
    """Its limping, and its feet's mean hurrying and slipping."""
    state, count, height, pace = sim.state, style.steps.size, style.legs.height, style.legs.pace
    limps = hurries = slips = 0.0
    for foot in range(count):
        clearance, speed, _, _ = sole(style.legs, sim, foot)
        up, stride = style.timers + 2 * foot, style.timers + 2 * foot + 1
        state[stride] += sim.dt
        if clearance > _TOUCHING * height:
            state[up] += sim.dt
        elif state[up] > 0:  # it has just landed, and is charged in one lump if that was sooner than suits its size
            hurries += max(0.0, SHORTEST_STRIDE * height / pace - state[stride]) / sim.dt * style.steps[foot]
            state[up] = state[stride] = 0.0
        limps += min(1.0, max(0.0, state[up] * pace / height / _LONGEST_FLIGHT - 1))  # up for longer than any stride
        slips += min(1.0, max(0.0, 1 - clearance / height / _LIFTED)) * speed / pace  # it moves on or near the ground
    return limps, hurries / max(1, count), slips / max(1, count)
