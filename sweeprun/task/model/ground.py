"""The ground: which geoms a robot can stand on, and how high they are under a point."""

import itertools
import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.kernels.c_functions import mj_ray_hfield, mj_ray_mesh, mju_ray_geom
from sweeprun.task.kernels.primitives import (
    Doubles,
    Integers,
    Pointer,
    Sim,
    address_of,
    clip,
    doubles,
    integers,
    kernel,
    places,
)
from sweeprun.task.model.body import Body, extents

NO_GROUND = -math.inf
SCRATCH_SIZE = 6
_LONGEST_RUN = 15
_PLANE, _HEIGHT_FIELD, _MESH = 0, 1, 7  # of mjtGeom


class Ground(NamedTuple):
    """A row for each geom."""

    geoms: Integers
    kinds: Integers
    positions_at: Integers
    rotations_at: Integers
    sizes: Doubles  # three for each
    # Its bounding box about its position, along the heading, across it and upwards: three lows, then three highs.
    boxes: Doubles
    # Runs of rows that can be passed over together: where each ends, and its box about its first geom, without heights.
    run_ends: Integers
    run_boxes: Doubles
    heading_x: float
    heading_y: float
    blur: float = 0.0  # a point this near to a geom counts as over it


def axes_along(heading: Any) -> Any:
    """Forward, left and up, as rows."""
    return doubles(heading[0], heading[1], 0, -heading[1], heading[0], 0, 0, 0, 1).reshape(3, 3)


def ground_geoms(body: Body) -> Integers:
    """Those that physics cannot move, and that the robot collides with."""
    model, ours = body.model, body.has_geom
    off = int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    if model.opt.disableflags & off:
        return integers()
    types = np.bitwise_or.reduce([0, *model.geom_contype[ours], *model.flex_contype])
    affinities = np.bitwise_or.reduce([0, *model.geom_conaffinity[ours], *model.flex_conaffinity])
    collides = ((model.geom_contype & affinities) | (model.geom_conaffinity & types)) != 0
    collides[model.pair_geom1[ours[model.pair_geom2]]] = collides[model.pair_geom2[ours[model.pair_geom1]]] = True
    return integers(np.flatnonzero(collides & (model.body_treeid[model.geom_bodyid] < 0)))


def _runs(model: mujoco.MjModel, geoms: Integers) -> list[list[int]]:
    """Of neighbouring rows that move as one. A plane has no bounds, so it runs alone."""
    owners = np.where(model.geom_type[geoms] == _PLANE, -1 - geoms, model.geom_bodyid[geoms])
    groups = ([*rows] for _, rows in itertools.groupby(range(geoms.size), owners.__getitem__))
    return [rows[first : first + _LONGEST_RUN] for rows in groups for first in range(0, len(rows), _LONGEST_RUN)]


def find_ground(body: Body, heading: Any) -> Ground:
    model, data, geoms, axes = body.model, body.rest, ground_geoms(body), axes_along(heading)
    centres, (low, high) = data.geom_xpos[geoms] @ axes.T, extents(model, data, geoms, axes)
    runs = _runs(model, geoms)
    run_boxes = [np.array([low[run].min(axis=0), high[run].max(axis=0)])[:, :2] - centres[run[0], :2] for run in runs]
    low, high = low - centres, high - centres
    return Ground(
        geoms=geoms,
        kinds=integers(model.geom_type[geoms]),
        positions_at=integers(places(data, "geom_xpos")[geoms, 0]),
        rotations_at=integers(places(data, "geom_xmat")[geoms, 0]),
        sizes=doubles(model.geom_size[geoms]),
        boxes=doubles(*(doubles(*pair) for pair in zip(low, high, strict=True))),
        run_ends=integers([run[-1] + 1 for run in runs]),
        run_boxes=doubles(*run_boxes),
        heading_x=float(heading[0]),
        heading_y=float(heading[1]),
    )


@kernel
def ray_down(ground: Ground, sim: Sim, scratch: Pointer, row: int, x: float, y: float, z: float) -> Any:
    """How far below that point the geom is. Negative if it is not there."""
    scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], scratch[5] = x, y, z, 0.0, 0.0, -1.0
    start, down, kind = address_of(scratch, 0), address_of(scratch, 3), ground.kinds[row]
    if kind == _HEIGHT_FIELD:
        return mj_ray_hfield(sim.model, sim.data, ground.geoms[row], start, down, 0)
    if kind == _MESH:
        return mj_ray_mesh(sim.model, sim.data, ground.geoms[row], start, down, 0)
    place, turn = address_of(sim.memory, ground.positions_at[row]), address_of(sim.memory, ground.rotations_at[row])
    return mju_ray_geom(place, turn, ground.sizes.ctypes.data + 24 * row, start, down, kind, 0)


@kernel
def _surface(ground: Ground, sim: Sim, scratch: Pointer, row: int, x: float, y: float) -> float:
    memory, at, turn, kind = sim.memory, ground.positions_at[row], ground.rotations_at[row], ground.kinds[row]
    dx, dy, box = x - memory[at], y - memory[at + 1], 6 * row
    if kind == _PLANE:
        upward = memory[turn + 8]
        return memory[at + 2] - (memory[turn + 2] * dx + memory[turn + 5] * dy) / upward if upward > 0.1 else NO_GROUND
    along, across = dx * ground.heading_x + dy * ground.heading_y, dy * ground.heading_x - dx * ground.heading_y
    boxes, blur = ground.boxes, ground.blur
    if not (boxes[box] - blur <= along <= boxes[box + 3] + blur):
        return NO_GROUND
    if not (boxes[box + 1] - blur <= across <= boxes[box + 4] + blur):
        return NO_GROUND
    along, across = clip(along, -blur, blur), clip(across, -blur, blur)
    x -= along * ground.heading_x - across * ground.heading_y
    y -= along * ground.heading_y + across * ground.heading_x
    above = memory[at + 2] + boxes[box + 5] + 1.0
    # Of a signed distance field, only the bounding box is known here.
    drop = 1.0 if kind > _MESH else ray_down(ground, sim, scratch, row, x, y, above)
    return above - drop if drop >= 0 else NO_GROUND


@kernel
def ground_height(ground: Ground, sim: Sim, scratch: Pointer, x: float, y: float, z: float) -> float:
    """Of the highest surface there. What is wholly overhead counts only if there is nothing else."""
    highest = overhead = NO_GROUND
    memory, boxes, blur, end = sim.memory, ground.run_boxes, ground.blur, 0
    for run in range(ground.run_ends.size):
        first, end, box = end, ground.run_ends[run], 4 * run
        dx, dy = x - memory[ground.positions_at[first]], y - memory[ground.positions_at[first] + 1]
        along, across = dx * ground.heading_x + dy * ground.heading_y, dy * ground.heading_x - dx * ground.heading_y
        beyond = max(boxes[box] - along, boxes[box + 1] - across, along - boxes[box + 2], across - boxes[box + 3])
        if end - first > 1 and beyond > blur:
            continue
        for row in range(first, end):
            surface = _surface(ground, sim, scratch, row, x, y)
            if ground.kinds[row] != _PLANE and memory[ground.positions_at[row] + 2] + ground.boxes[6 * row + 2] > z:
                overhead = max(overhead, surface)
            else:
                highest = max(highest, surface)
    return overhead if highest == NO_GROUND else highest
