"""A robot's feet, found from its shape: the ends of the limbs that reach down to the ground."""

import itertools
from functools import lru_cache
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.model.body import Body, equalities, is_wheel

# Each is a share of the centre of mass's height, above the robot's lowest point.
_FOOT_BELOW, _SOLE_BELOW, _BELLY_BELOW = 0.4, 0.25, 0.15
_FLAT, _TOUCHING, _SOLE = 0.12, 0.01, 0.07  # two heights and a width, as shares of the length
_CORNERS = np.array([*itertools.product((-1, 1), repeat=3)])
_AROUND = np.array([way for way in itertools.product((-1, 0, 1), repeat=3) if any(way)])


class Foot(NamedTuple):
    body: int  # the jointed one that it is welded to
    # Balls whose hull is about that of its sole: their centres in that body's frame, and their radii.
    centres: Any
    radii: Any


def _balls_of(model: mujoco.MjModel, geom: int) -> tuple[Any, float]:
    """Their centres in the geom's frame, and their radius."""
    kinds, kind, size = mujoco.mjtGeom, int(model.geom_type[geom]), model.geom_size[geom]
    if kind == int(kinds.mjGEOM_CAPSULE):
        return np.outer((-1, 1), (0, 0, size[1])), size[0]
    if kind == int(kinds.mjGEOM_CYLINDER):  # a wheel is one ball, and a rod is two
        return np.outer((-1, 1), (0, 0, max(0.0, size[1] - size[0]))), size[0]
    if kind == int(kinds.mjGEOM_SPHERE):
        return np.zeros((1, 3)), size[0]
    if kind == int(kinds.mjGEOM_ELLIPSOID):
        return np.vstack([np.eye(3), -np.eye(3)]) * (size - size.min()), size.min()
    if kind == int(kinds.mjGEOM_MESH):
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        return vertices[np.unique((vertices @ _AROUND.T).argmax(axis=0))], 0.0
    return model.geom_aabb[geom, :3] + _CORNERS * model.geom_aabb[geom, 3:], 0.0


def solid_geoms(body: Body) -> Any:
    """A mask: those of the robot that can collide."""
    model = body.model
    collides = (model.geom_contype | model.geom_conaffinity).astype(bool)
    collides[[*model.pair_geom1, *model.pair_geom2]] = True
    return collides & body.has_geom


@lru_cache(1)
def balls_by_link(body: Body) -> dict[int, Any]:
    """For each jointed body that can collide, rows of x, y, z and a radius, in the world at rest."""
    model, data, rows = body.model, body.rest, dict[int, list[Any]]()
    for geom in np.flatnonzero(solid_geoms(body)).tolist():
        centres, radius = _balls_of(model, geom)
        placed = data.geom_xpos[geom] + centres @ data.geom_xmat[geom].reshape(3, 3).T
        rows.setdefault(int(model.body_weldid[model.geom_bodyid[geom]]), []).extend((*at, radius) for at in placed)
    return {link: np.unique(balls, axis=0) for link, balls in rows.items()}


def chain_to(model: mujoco.MjModel, link: int) -> list[int]:
    """The bodies from this one up to the world's child."""
    return [link, *chain_to(model, int(model.body_parentid[link]))] if link else []


def find_feet(stance: Body) -> list[Foot]:
    """None for a body that lies on the ground, or has no ground to stand on."""
    model, data, links = stance.model, stance.rest, balls_by_link(stance)
    bottoms = {link: (balls[:, 2] - balls[:, 3]).min() for link, balls in links.items()}
    floor = min(bottoms.values(), default=np.inf)
    height = stance.rest_height - floor
    low = [link for link in links if bottoms[link] < floor + _FOOT_BELOW * height and link not in stance.trunks]
    ends = [link for link in low if not any(link in chain_to(model, other)[1:] for other in low)]
    # A wheel in the air, as on a knee, does not step down.
    aloft = [link for link in ends if bottoms[link] > floor + 3 * _TOUCHING * stance.length]
    ends = [link for link in ends if not (link in aloft and is_wheel(stance, model.body_jntadr[link]))]
    # The two shins of a linkage are one foot.
    pairs = [model.body_weldid[pair].tolist() for pair in equalities(model, "CONNECT").values()]
    spare = {
        max(pair, key=lambda link: (round(bottoms[link], 4), *data.xpos[link].round(4)))
        for pair in pairs
        if {*pair} <= {*ends}
    }
    feet = []
    for link in ends:
        if link not in spare:
            sole = links[link][links[link][:, 2] - links[link][:, 3] < bottoms[link] + _SOLE_BELOW * height]
            if not model.jnt_limited[model.body_jntadr[link]] and not sole[:, 3].any():
                sole = links[link]  # all of a wheel's rim comes round
            feet.append(Foot(link, (sole[:, :3] - data.xpos[link]) @ data.xmat[link].reshape(3, 3), sole[:, 3]))
    lies = bool(feet) and bottoms.get(stance.trunks[0], np.inf) < floor + _BELLY_BELOW * height
    return [] if lies and height < _FLAT * stance.length else feet


def contacts_of(stance: Body, foot: Foot) -> Any:
    """Where it touches the ground at rest."""
    points = stance.rest.xpos[foot.body] + foot.centres @ stance.rest.xmat[foot.body].reshape(3, 3).T
    points[:, 2] -= foot.radii
    low = points[points[:, 2] < points[:, 2].min() + _TOUCHING * stance.length]
    # A round foot has several points near the ground, but touches it at one.
    return low if np.ptp(low, axis=0).max() > _SOLE * stance.length else low.mean(axis=0, keepdims=True)


def balances_on_wheels(stance: Body) -> bool:
    feet = find_feet(stance)
    return 0 < len(feet) <= 2 and all(is_wheel(stance, stance.model.body_jntadr[foot.body]) for foot in feet)
