"""Whether a robot is upright, or has fallen, sunk under the floor or left the ground."""

import math
from typing import Any, NamedTuple

import numpy as np

from sweeprun.task.kernels.primitives import Doubles, Pointer, Sim, doubles, doubles_at, kernel, places
from sweeprun.task.model.body import Body, extents
from sweeprun.task.model.ground import NO_GROUND, SCRATCH_SIZE, Ground, axes_along, find_ground, ground_height
from sweeprun.task.model.stance import has_weight

UPRIGHT, TILTED, COLLAPSED, UNDER_FLOOR, LEFT_GROUND = range(5)
POSTURES = ("upright", "tilted", "collapsed", "under_floor", "left_ground")
FORWARD, LEFT, UP = range(3)

DEFAULT_MAX_TILT = 60.0
# Its state: scratch for the ground's rays, then the height of the ground that it last stood over.
SLOTS = (*(f"scratch_{nth}" for nth in range(SCRATCH_SIZE)), "level")
LEVEL, STATE_SIZE = SCRATCH_SIZE, len(SLOTS)
# A step up counts gradually, or a tall stair under the trunk would pass for a collapse.
_STEP_UP_S = 0.5


class Posture(NamedTuple):
    ground: Ground
    position_at: int  # of the trunk's middle
    rotation_at: int
    axes: Doubles  # in the trunk's frame: those that point forward, left and up at the start
    min_uprightness: float  # the cosine of the greatest tilt
    min_height: float  # of the centre of mass above the ground
    # The trunk's bounding box, which must stay off the ground: its centre from the trunk's middle, then
    # its half sizes, in the trunk's frame. Empty if it may touch.
    trunk_box: Doubles
    sinking: float  # how far below the ground the trunk may be
    needs_ground: bool


def start_in_python(body: Body, data: Any, size: int) -> tuple[Sim, Doubles]:
    """For running kernels uncompiled on any MjData of the body's model. The array holds the state."""
    state = doubles([0.0] * size)
    pointers = doubles_at(data.qpos.ctypes.data), doubles_at(state.ctypes.data)
    return Sim(body.model._address, data._address, 0, *pointers), state


def _middle(body: Body) -> tuple[str, int]:
    """A field and a row: the trunk's own centre of mass, or its largest shape if that is above or below them all."""
    model, data, trunk = body.model, body.rest, body.trunks[0]
    if (geoms := (model.body_weldid[model.geom_bodyid] == trunk).nonzero()[0]).size:
        low, high = extents(model, data, geoms, np.eye(3))
        if not low[:, 2].min() <= data.xipos[trunk, 2] <= high[:, 2].max():
            return "geom_xpos", int(geoms[model.geom_rbound[geoms].argmax()])
    return "xipos", trunk


def height_above_ground(stance: Body, heading: Any = (1, 0)) -> float:
    """Of the centre of mass. Infinite where there is no ground."""
    sim, _state = start_in_python(stance, stance.rest, SCRATCH_SIZE)
    field, row = _middle(stance)
    x, y, z = getattr(stance.rest, field)[row]
    return float(stance.rest_height - ground_height(find_ground(stance, heading), sim, sim.state, x, y, z))


def foot_spreads(stance: Body, height: float) -> list[float]:
    """How far apart its lowest parts are, along each of x and y that it can travel along."""
    low, high = extents(stance.model, stance.rest, stance.has_geom.nonzero()[0], np.eye(3))
    feet = low[:, 2] < low[:, 2].min() + 0.25 * height
    spread = high[feet].max(axis=0) - low[feet].min(axis=0)
    return [float(spread[axis]) for axis in (0, 1) if stance.can_travel_along(np.eye(3)[axis])]


def stands_tall(stance: Body, height: float) -> bool:
    """Whether it holds itself up on legs that are under it. A sprawling or flat body may move well while low."""
    if not stance.has_geom.any() or not 0.25 * stance.length < height < math.inf:
        return False
    spreads = foot_spreads(stance, height)
    return len(spreads) < 2 or height > 0.65 * min(spreads)


def trunk_box(stance: Body, data: Any, height: float, clearance: float) -> Doubles:
    """For `Posture`. Empty unless in `data` it clears the ground by that share of the centre of mass's `height`."""
    model, trunk = stance.model, stance.trunks[0]
    geoms, turn = (model.body_weldid[model.geom_bodyid] == trunk).nonzero()[0], data.xmat[trunk].reshape(3, 3)
    if not geoms.size:
        return doubles()
    lowest = extents(model, data, geoms, np.eye(3))[0][:, 2].min()
    if lowest - (stance.centre(data)[2] - height) < clearance * height:
        return doubles()
    low, high = extents(model, data, geoms, turn.T)
    low, high = low.min(axis=0), high.max(axis=0)
    field, row = _middle(stance)
    return doubles((low + high) / 2 - turn.T @ getattr(data, field)[row], (high - low) / 2)


def has_an_upside(stance: Body) -> bool:
    """A swimmer has none, nor has a snake: a long, thin body that is much the same whichever way it has rolled."""
    if not stance.has_geom.any() or stance.has_thrusters:
        return True
    low, high = extents(stance.model, stance.rest, stance.has_geom.nonzero()[0], np.eye(3))
    *level, upwards = high.max(axis=0) - low.min(axis=0)
    thickness = max(min(level), upwards)
    return has_weight(stance) and not (thickness < 0.25 * max(level) and thickness < 1.5 * min(*level, upwards))


def make_posture(
    stance: Body, heading: Any, max_tilt: float | None, min_height: float | None, box: Any = ()
) -> Posture:
    trunk, data, ground = stance.trunks[0], stance.rest, find_ground(stance, heading)
    field, row = _middle(stance)
    # A trunk that is only a frame, or that does not collide, may start below the ground.
    depth = float(stance.rest_height - getattr(data, field)[row, 2]) - height_above_ground(stance, heading)
    return Posture(
        ground=ground,
        position_at=int(places(data, field)[row, 0]),
        rotation_at=int(places(data, "xmat")[trunk, 0]),
        axes=doubles(axes_along(heading) @ data.xmat[trunk].reshape(3, 3)),
        min_uprightness=-2.0 if max_tilt is None else math.cos(math.radians(max_tilt)),
        min_height=-math.inf if min_height is None else float(min_height),
        trunk_box=doubles(box),
        sinking=0.02 * stance.length + max(0.0, depth),
        needs_ground=has_weight(stance) and ground.geoms.size > 0,
    )


@kernel
def body_axis(posture: Posture, memory: Pointer, which: int) -> tuple[float, float, float]:
    """Where one of the body's axes points now, in the world."""
    at = posture.rotation_at
    x, y, z = posture.axes[3 * which], posture.axes[3 * which + 1], posture.axes[3 * which + 2]
    return (
        memory[at] * x + memory[at + 1] * y + memory[at + 2] * z,
        memory[at + 3] * x + memory[at + 4] * y + memory[at + 5] * z,
        memory[at + 6] * x + memory[at + 7] * y + memory[at + 8] * z,
    )


@kernel
def _trunk_touches(posture: Posture, sim: Sim, under: float) -> bool:
    """Whether the lowest corner of its box is about on the ground."""
    memory, box, at = sim.memory, posture.trunk_box, posture.rotation_at
    x, y, z = memory[posture.position_at], memory[posture.position_at + 1], memory[posture.position_at + 2]
    for axis in range(3):
        offset = box[axis] - math.copysign(box[3 + axis], memory[at + 6 + axis])
        x, y, z = x + offset * memory[at + axis], y + offset * memory[at + 3 + axis], z + offset * memory[at + 6 + axis]
    # The ground under the trunk's middle is known already, and mostly settles it.
    if z >= under + posture.sinking:
        return False
    return bool(z < ground_height(posture.ground, sim, sim.state, x, y, z) + posture.sinking)


@kernel
def judge_posture(posture: Posture, sim: Sim, centre_z: float, seconds: float) -> int:
    """`seconds` have passed since the last call. The first call of an episode gives infinity."""
    memory, state, at = sim.memory, sim.state, posture.position_at
    is_tilted = body_axis(posture, memory, UP)[2] < posture.min_uprightness
    if not posture.needs_ground:
        return TILTED if is_tilted else UPRIGHT
    trunk_z = memory[at + 2]
    under = ground_height(posture.ground, sim, state, memory[at], memory[at + 1], trunk_z)
    if under != NO_GROUND:
        state[LEVEL] = min(under, state[LEVEL] + (under - state[LEVEL]) * min(1.0, seconds / _STEP_UP_S))
    elif seconds == math.inf:
        state[LEVEL] = centre_z - max(0.0, 2 * posture.min_height)
    is_low = centre_z - state[LEVEL] < posture.min_height
    if under == NO_GROUND and (is_tilted or is_low or trunk_z < state[LEVEL] - posture.sinking):
        return LEFT_GROUND
    if trunk_z < under - posture.sinking:
        return UNDER_FLOOR
    if is_tilted:
        return TILTED
    return COLLAPSED if is_low or (posture.trunk_box.size > 0 and _trunk_touches(posture, sim, under)) else UPRIGHT
