"""Which way a link is long."""

import itertools
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import matrix_of
from sweeprun.design.shapes import CAPSULE, MESH, SPHERE
from sweeprun.task.model.body import HINGE, Body, is_wheel
from sweeprun.task.model.feet import solid_geoms

_CORNERS = np.array([*itertools.product((-1, 1), repeat=3)])
_ALIKE = 0.98  # of two lengths, or as the cosine between two directions
_EXACTLY = 1 - 1e-6
_NOTHING = 1e-5  # of the robot's length


def welded_to(model: mujoco.MjModel, link: int) -> list[int]:
    """It, and the bodies below it that have no joint between."""
    children = np.flatnonzero((model.body_parentid == link) & (model.body_jntnum == 0)).tolist()
    return [link, *(each for child in children for each in welded_to(model, child))]


def origin_of(model: mujoco.MjModel, link: int) -> Any:
    return model.jnt_pos[model.body_jntadr[link]].copy() if model.body_jntnum[link] else np.zeros(3)


def anchor_on_parent(model: mujoco.MjModel, link: int) -> Any:
    return model.body_pos[link] + matrix_of(model.body_quat[link]) @ origin_of(model, link)


def _outline(body: Body, geom: int) -> Any:
    """Points in the world, less the radius of what is round."""
    model, kind = body.model, body.model.geom_type[geom]
    half = (0, 0, model.geom_size[geom, 1]) if kind == CAPSULE else model.geom_aabb[geom, 3:] * (kind != SPHERE)
    corners = model.geom_aabb[geom, :3] + _CORNERS * half
    return body.rest.geom_xpos[geom] + corners @ body.rest.geom_xmat[geom].reshape(3, 3).T


def _main_axis(points: Any, hinge: Any, axes: Any, of_shape: Any) -> Any:
    """None if there are two alike. One that is nearly among `axes` is that, so that what was level stays level."""
    # A sideways step along its own hinge, which clears a motor, is no part of its length. A slanted hinge is no step.
    longest = np.linalg.svd(points)[2][0]
    if abs(longest @ hinge) < 0.7 and np.abs(of_shape @ longest).max() < _EXACTLY:
        points = points - np.outer(points @ hinge, hinge)
    _, (first, second, _), (way, _, _) = np.linalg.svd(np.vstack([points, np.zeros((2, 3))]), full_matrices=False)
    if second > _ALIKE * first:
        return None
    nearest = axes[np.abs(axes @ way).argmax()]
    return nearest if second > 1e-6 * first and abs(nearest @ way) > _ALIKE else way


def direction_of(body: Body, link: int) -> Any:
    """In the world: to the joints that it carries, or else to the far end of its shape. None for a wheel or a ball."""
    model, data, parts = body.model, body.rest, welded_to(body.model, link)
    frame, joint = data.xmat[link].reshape(3, 3), int(model.body_jntadr[link])
    origin, has_one_joint = data.xpos[link] + frame @ origin_of(model, link), model.body_jntnum[link] == 1
    hinge = data.xaxis[joint] if has_one_joint and model.jnt_type[joint] == HINGE else np.zeros(3)
    children = np.isin(model.body_parentid, parts) & (model.body_jntnum > 0)
    ends, own = data.xanchor[model.body_jntadr[children]] - origin, np.isin(model.geom_bodyid, parts)
    geoms = np.flatnonzero(own & solid_geoms(body) if (own & solid_geoms(body)).any() else own).tolist()
    shape = np.vstack([_outline(body, geom) for geom in geoms] or [data.xipos[link]]) - origin
    to_ends, to_shape = (np.linalg.norm(points, axis=1).max(initial=0) for points in (ends, shape))
    primitives = [geom for geom in geoms if model.geom_type[geom] not in (SPHERE, MESH)]
    largest = max(primitives, key=model.geom_rbound.__getitem__, default=None)
    axes = frame.T if largest is None else data.geom_xmat[largest].reshape(3, 3).T
    if to_ends > max(to_shape / 4, _NOTHING * body.length):
        way = _main_axis(ends, hinge, frame.T, axes)
        # With legs all around, it is long in the first of its axes that lies among them.
        return frame.T[np.argmax(np.linalg.norm(ends @ frame, axis=0) > to_ends / 2)] if way is None else way
    if to_shape < _NOTHING * body.length or (has_one_joint and is_wheel(body, joint)):
        return None
    return _main_axis(shape, hinge, axes, axes)
