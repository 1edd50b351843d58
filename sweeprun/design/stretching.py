"""A longer link, or a larger robot: longer in every way, and set down on the ground again."""

from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import Mass, by_id, fix_masses, matrix_of
from sweeprun.errors import InvalidRobot
from sweeprun.task.model.body import SLIDE, Body, name_of
from sweeprun.task.model.feet import balls_by_link
from sweeprun.task.model.stance import lifting

_KINDS = mujoco.mjtGeom
_OPEN_LOOP = 1e-3  # of the robot's length


def _origin_of(model: mujoco.MjModel, link: int) -> Any:
    return model.jnt_pos[model.body_jntadr[link]].copy() if model.body_jntnum[link] else np.zeros(3)


def _anchor_on_parent(model: mujoco.MjModel, link: int) -> Any:
    return model.body_pos[link] + matrix_of(model.body_quat[link]) @ _origin_of(model, link)


def along_link(body: Body, link: int, factor: float) -> Any:
    """The stretch, in its frame. A link points to where its children attach, or else to the far end of its shape."""
    model, data, origin = body.model, body.rest, _origin_of(body.model, link)
    points = [
        _anchor_on_parent(model, child) - origin for child in np.flatnonzero(model.body_parentid == link).tolist()
    ]
    if not np.any(points):
        balls = balls_by_link(body, data).get(model.body_weldid[link], data.xipos[[link]])
        points = (balls[:, :3] - data.xpos[link]) @ data.xmat[link].reshape(3, 3) - origin
    way = np.linalg.svd(np.array(points))[2][0]
    # A sideways step along its own hinge, which clears a motor, is no part of its length.
    if model.body_jntnum[link] == 1 and model.jnt_type[model.body_jntadr[link]] == mujoco.mjtJoint.mjJNT_HINGE:
        axis = model.jnt_axis[model.body_jntadr[link]]
        if np.linalg.norm(across := way - axis * (way @ axis)) > 0.7:
            way = across / np.linalg.norm(across)
    if np.abs(way).max() > 0.99:
        way = np.eye(3)[np.abs(way).argmax()]
    return np.eye(3) + (factor - 1) * np.outer(way, way)


def _place(element: Any, link: Any, position: Any, turn: Any) -> None:
    """In the link's own frame, so out of any <frame>."""
    if getattr(element, "frame", None) is not None:
        element.set_frame(link.add_frame())
        element.alt.type, element.quat = mujoco.mjtOrientation.mjORIENTATION_QUAT, turn
    element.pos = position


class _Stretching:
    def __init__(self, spec: Any, body: Body) -> None:
        self._spec, self._model = spec, body.model
        self._links, self._geoms, self._sites, self._joints = (
            by_id(spec, body.model, kind) for kind in ("body", "geom", "site", "joint")
        )

    def stretch(self, link: int, stretch: Any, *, is_whole: bool) -> None:
        model, own = self._model, self._links[link]
        origin = np.zeros(3) if is_whole else _origin_of(model, link)

        def moved(point: Any) -> Any:
            return origin + stretch @ (point - origin)

        if model.body_mass[link] > 0:
            Mass.of(model, link).stretched(stretch, origin).write(own)
        for child in np.flatnonzero(model.body_parentid == link).tolist():
            anchor = model.body_pos[child] if is_whole else _anchor_on_parent(model, child)
            _place(self._links[child], own, model.body_pos[child] + moved(anchor) - anchor, model.body_quat[child])
        for joint in np.flatnonzero(model.jnt_bodyid == link).tolist() if is_whole else ():
            self._joints[joint].pos = self._joints[joint].pos * stretch[0, 0]
            if model.jnt_type[joint] == SLIDE:
                self._joints[joint].range = self._joints[joint].range * stretch[0, 0]
        for site in np.flatnonzero(model.site_bodyid == link).tolist():
            self._sites[site].fromto, self._sites[site].size = [np.nan] * 6, model.site_size[site]
            _place(self._sites[site], own, moved(model.site_pos[site]), model.site_quat[site])
        for geom in np.flatnonzero(model.geom_bodyid == link).tolist():
            self._stretch_geom(geom, own, stretch, moved(model.geom_pos[geom]), is_whole)

    def _stretch_geom(self, index: int, link: Any, stretch: Any, centre: Any, is_whole: bool) -> None:
        model, geom, quaternion = self._model, self._geoms[index], self._model.geom_quat[index]
        turn, size, kind = matrix_of(quaternion), model.geom_size[index], _KINDS(int(model.geom_type[index]))
        if kind == _KINDS.mjGEOM_MESH:  # the compiler has moved it to its own centre and axes
            mesh, quaternion = model.geom_dataid[index], np.zeros(4)
            mujoco.mju_mulQuat(quaternion, model.geom_quat[index], model.mesh_quat[mesh] * (1, -1, -1, -1))
            turn = matrix_of(quaternion)
            centre = centre - stretch @ turn @ model.mesh_pos[mesh]
            geom.meshname = self._scaled_mesh(geom.meshname, np.linalg.norm(stretch @ turn, axis=0))
        elif geom.meshname:
            raise InvalidRobot(f"{name_of(model, 'geom', index)} is fitted to a mesh, and so cannot be stretched.")
        scales, width = np.linalg.norm(stretch @ turn, axis=0), stretch[0, 0] if is_whole else 1.0
        if not np.isnan(geom.fromto[0]):
            half = stretch @ turn[:, 2] * size[1 if kind in (_KINDS.mjGEOM_CAPSULE, _KINDS.mjGEOM_CYLINDER) else 2]
            _place(geom, link, np.zeros(3), (1, 0, 0, 0))
            geom.fromto, geom.size = [*(centre + half), *(centre - half)], geom.size * width
            return
        if kind in (_KINDS.mjGEOM_CAPSULE, _KINDS.mjGEOM_CYLINDER):
            geom.size = size * (width, scales[2], 1)
        elif kind != _KINDS.mjGEOM_MESH:
            geom.size = size * (width if kind == _KINDS.mjGEOM_SPHERE else scales)
        _place(geom, link, centre, quaternion)

    def _scaled_mesh(self, name: str, scales: Any) -> str:
        """A copy, since other links may use it too."""
        meshes = {mesh.name: mesh for mesh in self._spec.meshes}
        new_name, old = f"{name}_x" + "_".join(f"{scale:.6g}" for scale in scales), meshes[name]
        if new_name not in meshes:
            new = self._spec.add_mesh(name=new_name, file=old.file, scale=old.scale * scales, inertia=old.inertia)
            for field in ("refpos", "refquat", "maxhullvert", "uservert", "userface", "content_type"):
                setattr(new, field, getattr(old, field))
        return new_name


def _gaps(model: mujoco.MjModel, anchors: dict[int, Any]) -> dict[int, float]:
    """By equality: how far apart its two ends are, in the file's pose."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    gaps = {}
    for equality, points in anchors.items():
        ends = [model.eq_obj1id[equality], model.eq_obj2id[equality]]
        if points is None:
            first, second = data.site_xpos[ends]
        else:
            first, second = data.xpos[ends] + np.einsum("bij,bj->bi", data.xmat[ends].reshape(2, 3, 3), points)
        gaps[equality] = float(np.linalg.norm(first - second))
    return gaps


def _keep_loops_closed(spec: Any, old: Body, stretches: dict[int, Any], *, is_whole: bool) -> None:
    model, before, after = old.model, dict[int, Any](), dict[int, Any]()
    for index, equality in enumerate(spec.equalities):
        if equality.type not in (mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD):
            continue
        before[index] = after[index] = None
        if model.eq_objtype[index] != mujoco.mjtObj.mjOBJ_SITE:
            order = 1 if equality.type == mujoco.mjtEq.mjEQ_CONNECT else -1  # a weld's anchor is on its second body
            before[index], after[index] = model.eq_data[index, :6].reshape(2, 3)[::order], np.zeros((2, 3))
            for end, link in enumerate((model.eq_obj1id[index], model.eq_obj2id[index])):
                origin = np.zeros(3) if is_whole else _origin_of(model, link)
                after[index][end] = origin + stretches.get(link, np.eye(3)) @ (before[index][end] - origin)
            equality.data[:3] = after[index][::order][0]
    were, new = _gaps(model, before), spec.compile()
    for index, gap in _gaps(new, after).items():
        if gap > were[index] * max(1.0, Body(new).length / old.length) + _OPEN_LOOP * old.length:
            loop = f"the closed loop of {name_of(model, 'equality', index)} would be {1000 * gap:.0f} mm open"
            raise InvalidRobot(f"{loop}. Vary the links of both its sides alike, or leave them as they are.")


def _lowest(model: mujoco.MjModel, qpos: Any) -> float:
    body = Body(model, qpos)
    return float(
        min(((balls[:, 2] - balls[:, 3]).min() for balls in balls_by_link(body, body.rest).values()), default=0)
    )


def stretch_links(spec: Any, body: Body, stretches: dict[int, Any], *, is_whole: bool = False) -> None:
    """`body` is that of the spec as it is now. Each link keeps its density."""
    model, stretching = body.model, _Stretching(spec, body)
    fix_masses(spec, model)
    for link, stretch in stretches.items():
        stretching.stretch(link, stretch, is_whole=is_whole)
    _keep_loops_closed(spec, body, stretches, is_whole=is_whole)
    if not (lift := lifting(body)).any():
        return
    rise = _lowest(model, None) - _lowest(spec.compile(), None)
    links = by_id(spec, model, "body")
    for root in {int(model.body_rootid[trunk]) for trunk in body.trunks}:
        _place(links[root], spec.worldbody, model.body_pos[root] + (0, 0, rise), model.body_quat[root])
    new = spec.compile()
    for key, qpos in zip(spec.keys, model.key_qpos, strict=False):
        key.qpos = qpos + lift * (_lowest(model, qpos) - _lowest(new, qpos))
