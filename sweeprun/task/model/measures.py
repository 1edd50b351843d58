"""The volumes of a body and of its geoms."""

import math

import mujoco
import numpy as np

from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import solid_geoms


def _mesh_volume(model: mujoco.MjModel, mesh: int) -> float:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return abs(float(np.linalg.det(vertices[faces]).sum())) / 6


def geom_volume(model: mujoco.MjModel, geom: int) -> float:
    kinds, kind, (a, b, c) = mujoco.mjtGeom, int(model.geom_type[geom]), model.geom_size[geom].tolist()
    if kind in (int(kinds.mjGEOM_MESH), int(kinds.mjGEOM_SDF)):
        return _mesh_volume(model, model.geom_dataid[geom])
    ball, barrel = 4 / 3 * math.pi * a**3, 2 * math.pi * a * a * b
    volumes: dict[int, float] = {
        int(kinds.mjGEOM_SPHERE): ball,
        int(kinds.mjGEOM_CAPSULE): ball + barrel,
        int(kinds.mjGEOM_CYLINDER): barrel,
        int(kinds.mjGEOM_ELLIPSOID): 4 / 3 * math.pi * a * b * c,
        int(kinds.mjGEOM_BOX): 8 * a * b * c,
    }
    return volumes.get(kind, 0.0)


def volume_of(body: Body) -> float:
    """The sum over its geoms. A link that has geoms which collide is taken to have the others only for its looks."""
    model = body.model
    collides = solid_geoms(body)
    counts = body.has_geom & (collides | ~np.isin(model.geom_bodyid, model.geom_bodyid[collides]))
    return sum(geom_volume(model, geom) for geom in np.flatnonzero(counts).tolist())
