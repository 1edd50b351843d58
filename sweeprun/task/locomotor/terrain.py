"""Generated ground. One tile repeats, and follows the robot a whole tile at a time, so the ground has no end."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.task.model.body import Body, extents
from sweeprun.task.model.ground import axes_along, ground_geoms
from sweeprun.task.model.posture import height_above_ground
from sweeprun.task.model.stance import has_weight, lifting, standing, touches_ground

TERRAIN_BODY = "sweeprun_terrain"
# In metres, before `terrain_scale`. What depends on the difficulty is given at a difficulty of 1.
_TILE, _LEVEL_START = 6.0, 1.0
_STEEPEST_DEGREES = 30.0
_CELL, _BUMPS = 0.2, 0.12
_TREADS, _RISER = 11, 0.2
_GAPS, _GAP = 4, 0.4
_DEPTH = 1.0
_CELLS, _JITTER = 4, 0.25  # each cell of a tile's grid has one obstacle, about its middle
_BLOCK_HALF_WIDTHS, _BLOCK, _POST_RADIUS, _POST = (0.25, 0.45), 0.16, 0.25, 1.5
_STAGGER = 0.382  # of a tile. By the golden ratio, the posts of a few tiles close every straight lane
_USUAL_LENGTHS = (0.4, 2.0)  # of the robots that meet obstacles of just these sizes
_OF_ANY_CONTACT = ("condim", "friction", "solref", "solimp", "margin", "gap", "adhesion")
CONTACT_SETTINGS = (*_OF_ANY_CONTACT, "contype", "conaffinity", "priority", "solmix")
_PAIR_SETTINGS = (*_OF_ANY_CONTACT, "solreffriction")
_COLOURS = ((0.76, 0.79, 0.84, 1), (0.66, 0.7, 0.77, 1))
_OBSTACLE_COLOUR = (0.5, 0.56, 0.68, 1)


class Tiling(NamedTuple):
    length: float = 0.0  # of a tile; zero where the ground is not tiled
    rise: float = 0.0  # from one tile to the next
    stagger: float = 0.0  # and how far that lies to the left


class Layout:
    """Geoms in the terrain's frame, whose x is the heading and whose origin is under the robot's start."""

    def __init__(self, spec: mujoco.MjSpec, options: Mapping[str, Any], body_length: float) -> None:
        self.spec, self.difficulty, self.scale = spec, options["difficulty"], options["terrain_scale"]
        if options["terrain"] == "obstacles":
            self.scale *= body_length / float(np.clip(body_length, *_USUAL_LENGTHS))
        self.random = np.random.default_rng(options["terrain_seed"])
        self.tile = _TILE * self.scale
        each_way = min(20, math.ceil(1.5 * body_length / self.tile))
        self.tiles = range(-each_way, each_way + 1)
        self.half_width = (each_way + 0.5) * self.tile
        self.geoms: list[dict[str, Any]] = []

    def plane(self, **placing: Any) -> None:
        self.geoms.append({"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": (0, 0, 1), **placing})

    def blocks(self, spans: list[tuple[float, float, float]], rise: float) -> Tiling:
        """From the start, end and height of each block of one tile."""
        to_next_tile = np.array([self.tile, self.tile, rise * self.scale])
        for tile in self.tiles:
            for start, end, top in np.array(spans) * self.scale + tile * to_next_tile:
                size = (end - start) / 2, self.half_width, _DEPTH * self.scale / 2
                place = (start + end) / 2, 0, top - size[2]
                self.geoms.append({"type": mujoco.mjtGeom.mjGEOM_BOX, "size": size, "pos": place})
        return Tiling(self.tile, rise * self.scale)

    def uneven_parts(self, total: float, count: int) -> Any:
        parts = self.random.uniform(0.8, 1.2, count)
        return parts * total / parts.sum()


def _flat(layout: Layout) -> Tiling:
    layout.plane()
    return Tiling()


def _slope(layout: Layout) -> Tiling:
    half_angle = -math.radians(_STEEPEST_DEGREES * layout.difficulty) / 2
    layout.plane()
    layout.plane(pos=(_LEVEL_START * layout.scale, 0, 0), quat=(math.cos(half_angle), 0, math.sin(half_angle), 0))
    return Tiling()


def _rough(layout: Layout) -> Tiling:
    cells = round(_TILE / _CELL)
    heights = layout.random.uniform(0, 1, (cells, cells))
    offsets = np.arange(cells) * _CELL - _TILE / 2
    heights[np.hypot(*np.meshgrid(offsets, offsets)) < _LEVEL_START / 2] = 0.5
    heights.flat[:2] = 0, 1  # MuJoCo would stretch the heights to these anyway
    heights = np.pad(np.tile(heights, (len(layout.tiles),) * 2), (0, 1), mode="wrap")
    top = max(1e-6, _BUMPS * layout.difficulty) * layout.scale
    size = layout.half_width, layout.half_width, top, _DEPTH * layout.scale
    layout.spec.add_hfield(name=TERRAIN_BODY, nrow=len(heights), ncol=len(heights), size=size, userdata=heights.ravel())
    layout.geoms.append({"type": mujoco.mjtGeom.mjGEOM_HFIELD, "hfieldname": TERRAIN_BODY, "pos": (0, 0, -top / 2)})
    return Tiling(layout.tile)


def _stairs(layout: Layout) -> Tiling:
    """A landing, and a flight up to the next tile's landing."""
    edges = _LEVEL_START + np.cumsum([0, *layout.uneven_parts(_TILE - 2 * _LEVEL_START, _TREADS)])
    tops = np.cumsum(layout.uneven_parts(_RISER * layout.difficulty * (_TREADS + 1), _TREADS + 1))
    return layout.blocks([(-_LEVEL_START, _LEVEL_START, 0), *zip(edges, edges[1:], tops, strict=False)], tops[-1])


def _gaps(layout: Layout) -> Tiling:
    gaps = layout.uneven_parts(_GAP * layout.difficulty * _GAPS, _GAPS)
    platforms = layout.uneven_parts(_TILE - 2 * _LEVEL_START - gaps.sum(), _GAPS - 1)
    ends = _LEVEL_START + np.cumsum(gaps[:-1] + platforms)
    spans = [(end - length, end, 0.0) for end, length in zip(ends, platforms, strict=True)]
    return layout.blocks([(-_LEVEL_START, _LEVEL_START, 0), *spans], 0)


def _obstacles(layout: Layout) -> Tiling:
    """Low blocks to step over, and tall posts to go round. The cell of the start is empty."""
    kinds, random, hard, shapes = mujoco.mjtGeom, layout.random, max(1e-3, layout.difficulty), list[Any]()
    for cell in list(itertools.product(range(_CELLS), repeat=2))[1:]:
        x, y = (np.array(cell) * _TILE / _CELLS + _TILE / 2) % _TILE - _TILE / 2 + random.uniform(-_JITTER, _JITTER, 2)
        size, turn = (*random.uniform(*_BLOCK_HALF_WIDTHS, 2), random.uniform(0.5, 1) * _BLOCK * hard), random.uniform()
        if cell[0] % 2 and cell[1] % 2:
            shapes.append((x, y, turn, kinds.mjGEOM_CAPSULE, (_POST_RADIUS * hard, _POST, 0)))
        else:
            shapes.append((x, y, turn, kinds.mjGEOM_BOX, size))
    layout.plane()
    for along, across, (x, y, turn, kind, size) in itertools.product(layout.tiles, layout.tiles, shapes):
        place = np.array([x + along * _TILE, y + (across + along * _STAGGER) * _TILE, 0]) * layout.scale
        placing = {"pos": place, "quat": (math.cos(turn), 0, 0, math.sin(turn)), "rgba": _OBSTACLE_COLOUR}
        layout.geoms.append({"type": kind, "size": np.array(size) * layout.scale, **placing})
    return Tiling(layout.tile, 0.0, _STAGGER * layout.tile)


_KINDS: dict[str, Callable[[Layout], Tiling]] = {
    "flat": _flat,
    "slope": _slope,
    "rough": _rough,
    "stairs": _stairs,
    "gaps": _gaps,
    "obstacles": _obstacles,
}


def _floors(stance: Body) -> dict[int, float]:
    """What it stands on, every level plane, and every wide slab that is level with those; each with its height."""
    model, data, geoms = stance.model, stance.rest, ground_geoms(stance)
    centre, margin, floors = stance.centre(data), 0.02 * stance.length, {}
    level = centre[2] - height_above_ground(stance)
    for geom, low, high in zip(geoms.tolist(), *extents(model, data, geoms, np.eye(3)), strict=True):
        is_under = (low[:2] < centre[:2]).all() and (centre[:2] < high[:2]).all() and low[2] < level + margin
        is_slab = abs(high[2] - level) < margin and (high - low)[:2].min() > stance.length
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE:
            if data.geom_xmat[geom, 8] > 0.9999:
                floors[geom] = data.geom_xpos[geom, 2]
            elif data.geom_xmat[geom, 8] > 0.5 and math.isfinite(level):
                floors[geom] = level
        elif math.isfinite(level) and (is_under or is_slab):
            floors[geom] = level
    return floors


def _needs_terrain(stance: Body, options: Mapping[str, Any]) -> bool:
    if options["terrain"] != "auto" or not options["keep_scenery"]:
        return True
    # Stepping stones need not be under its middle, so what it touches counts too.
    is_over_nothing = math.isinf(height_above_ground(stance))
    lowered = stance.rest.qpos - 0.01 * stance.length * lifting(stance)
    return has_weight(stance) and is_over_nothing and not touches_ground(stance, mujoco.MjData(stance.model), lowered)


def _contact_settings(stance: Body, floor: mujoco.MjsGeom | None) -> dict[str, Any]:
    """The floor's own, so that the feet grip as their author meant."""
    model = stance.model
    if floor is not None:
        return compat.settings_of(floor, CONTACT_SETTINGS)
    ours = stance.has_geom
    bits = int(np.bitwise_or.reduce([1, *model.geom_contype[ours], *model.geom_conaffinity[ours]]))
    return {"contype": bits, "conaffinity": bits}


def turn_along(heading: Any) -> Any:
    mujoco.mju_mat2Quat(turn := np.zeros(4), axes_along(heading).T.ravel())
    return turn


def add_geom(body: mujoco.MjsBody, **settings: Any) -> mujoco.MjsGeom:
    """A file's defaults hold for every geom that is added to it, so they are undone here."""
    plain = {"pos": (0, 0, 0), "quat": (1, 0, 0, 0), "fromto": [np.nan] * 6, "mass": 1e-12, "density": 0}
    geom = body.add_geom()
    geom.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    for name, value in {**plain, "meshname": "", "material": "", "group": 0, **settings}.items():
        setattr(geom, name, value)
    return geom


def _with_terrain(xml: str, stance: Body, heading: Any, options: Mapping[str, Any]) -> tuple[mujoco.MjSpec, Tiling]:
    """The file's model, with generated ground in place of its floor. The robot's qpos keeps its meaning."""
    model, spec = stance.model, mujoco.MjSpec.from_file(xml)
    floors = _floors(stance)
    floor = max(floors, key=floors.__getitem__, default=None)
    scenery = np.flatnonzero(model.body_treeid[model.geom_bodyid] < 0).tolist()
    replaced = set(floors if options["keep_scenery"] else scenery)
    geoms = compat.geoms_by_id(spec)
    contact = _contact_settings(stance, None if floor is None else geoms[floor])
    for geom in (geoms[index] for index in replaced):
        # Sensors may name it, so it stays, out of reach and out of sight.
        geom.contype, geom.conaffinity, geom.group, geom.material, geom.rgba = 0, 0, 5, "", (0, 0, 0, 0)
    partners = {}
    pairs = [(pair, {model.geom(pair.geomname1).id, model.geom(pair.geomname2).id}) for pair in spec.pairs]
    for pair, ends in pairs:
        if floor in ends:
            partners[geoms[(ends - {floor}).pop()].name] = compat.settings_of(pair, _PAIR_SETTINGS)
    for pair in [pair for pair, ends in pairs if ends & replaced]:
        compat.delete_from(spec, pair)

    layout = Layout(spec, options, stance.length)
    tiling = _KINDS["flat" if options["terrain"] == "auto" else options["terrain"]](layout)
    place = (*stance.centre(stance.rest)[:2], 0.0 if floor is None else floors[floor])
    holder = spec.worldbody.add_body(name=TERRAIN_BODY, mocap=tiling.length > 0, pos=place, quat=turn_along(heading))
    holder.explicitinertial, holder.ipos = True, (0, 0, 0)  # MuJoCo 3 finds no centre for geoms that weigh nothing
    for index, shape in enumerate(layout.geoms):
        geom = add_geom(holder, name=f"{TERRAIN_BODY}_{index}", **{"rgba": _COLOURS[index % 2], **contact, **shape})
        for partner, settings in partners.items():
            spec.add_pair(geomname1=geom.name, geomname2=partner, **settings)
    for key in spec.keys:  # they list the mocap bodies, and only their qpos is used
        key.mpos, key.mquat = np.zeros(0), np.zeros(0)
    if spec.compiler.settotalmass > 0:  # it is shared among all bodies, so the terrain's share must come on top
        spec.compiler.settotalmass /= 1 - spec.compile().body(TERRAIN_BODY).mass[0] / spec.compiler.settotalmass
    return spec, tiling


def on_terrain(
    xml: str, stance: Body, heading: Any, options: Mapping[str, Any]
) -> tuple[Body, Tiling, mujoco.MjSpec | None]:
    """With the scene, if ground was added. Else it is the same stance."""
    if not _needs_terrain(stance, options):
        return stance, Tiling(), None
    spec, tiling = _with_terrain(xml, stance, heading, options)
    return standing(Body(spec.compile()), stance.rest.qpos), tiling, spec
