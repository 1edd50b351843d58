"""A longer link, or a larger robot: longer in every way, and set down on the ground again."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.design.direction import anchor_on_parent, direction_of, origin_of, welded_to
from sweeprun.design.inertia import Mass, by_id, matrix_of
from sweeprun.design.mounting import grown, reweigh
from sweeprun.design.shapes import CAPSULE, SPHERE, place, resize_mesh_of_site, stretch_geom, stretch_primitive
from sweeprun.design.travel import scale_slides_and_contacts, scale_travel
from sweeprun.errors import InvalidRobot
from sweeprun.task.model.body import FREE, Body, name_of
from sweeprun.task.model.feet import balls_by_link
from sweeprun.task.model.stance import lifting

_OPEN_LOOP = 1e-3  # of the robot's length
_AT_A_JOINT = 1.5  # radii from a capsule's end


class _Stretch(NamedTuple):
    """In a body's frame."""

    matrix: Any
    origin: Any
    keeps_its_mass: bool = False

    def moved(self, point: Any) -> Any:
        return self.origin + self.matrix @ (point - self.origin)


def _stretch_masses(spec: Any, model: mujoco.MjModel, stretches: dict[int, _Stretch]) -> None:
    """Each link keeps its density, and its motors their mass."""
    masses = {}
    for link, growth in grown(model, {link: np.linalg.det(each.matrix) for link, each in stretches.items()}).items():
        mass, each = Mass.of(model, link), stretches[link]
        mass = mass._replace(centre=each.moved(mass.centre))
        spread = each.matrix @ mass.spread @ each.matrix.T
        masses[link] = mass if each.keeps_its_mass else mass._replace(spread=spread).times(growth)
    reweigh(spec, model, masses)


def _reaching(model: mujoco.MjModel, geom: int, stretch: _Stretch) -> tuple[Any, Any]:
    """A geom's new centre, and its matrix. A capsule's caps do not grow, so its rod makes up the way to a joint."""
    link, (radius, half, _), centre = model.geom_bodyid[geom], model.geom_size[geom], model.geom_pos[geom]
    if model.geom_type[geom] != CAPSULE:
        return stretch.moved(centre), stretch.matrix
    children = np.flatnonzero(model.body_parentid == link).tolist()
    joints = [stretch.origin, *(anchor_on_parent(model, child) for child in children)]
    axis = matrix_of(model.geom_quat[geom])[:, 2]
    factor = np.linalg.norm(new_axis := stretch.matrix @ axis)

    def gap(way: Any) -> float:
        offsets = np.array(joints) - (centre + half * way)
        beyond = (offsets[np.linalg.norm(offsets, axis=1) < _AT_A_JOINT * radius] @ way).max(initial=0)
        return float(max(0, factor * beyond - max(beyond, radius)) / factor)

    ahead, behind = gap(axis), gap(-axis)
    longer = np.outer(new_axis, axis) * (ahead + behind) / (2 * half)
    return stretch.moved(centre + axis * (ahead - behind) / 2), stretch.matrix + longer


def _stretch_contents(spec: Any, model: mujoco.MjModel, stretches: dict[int, _Stretch], *, is_whole: bool) -> None:
    links = by_id(spec, model, "body")

    def held(kind: str, owners: Any) -> Iterable[tuple[int, Any, Any, _Stretch]]:
        for index, element in by_id(spec, model, kind).items():
            if (link := int(owners[index])) in stretches:
                yield index, element, links[link], stretches[link]

    for index, child, link, each in held("body", model.body_parentid):
        anchor = model.body_pos[index] if is_whole else anchor_on_parent(model, index)
        place(child, link, model.body_pos[index] + each.moved(anchor) - anchor, model.body_quat[index])
    for index, joint, link, each in held("joint", model.jnt_bodyid) if is_whole else ():
        if model.jnt_type[index] != FREE:
            place(joint, link, each.moved(model.jnt_pos[index]))
            joint.axis = model.jnt_axis[index]
    for index, geom, link, each in held("geom", model.geom_bodyid):
        centre, matrix = (each.moved(model.geom_pos[index]), each.matrix) if is_whole else _reaching(model, index, each)
        stretch_geom(spec, model, index, geom, link, centre, matrix)
    for index, site, link, each in held("site", model.site_bodyid):
        kind, centre = int(model.site_type[index]), each.moved(model.site_pos[index])
        # Sensors and thrusters work along a site's axes, so a stretch may not turn them.
        turn = matrix_of(model.site_quat[index])
        along = turn @ np.diag(np.linalg.norm(each.matrix @ turn, axis=0)) @ turn.T
        matrix = each.matrix if is_whole or not np.isnan(site.fromto[0]) else along
        stretch_primitive(site, link, kind, model.site_size[index], model.site_quat[index], centre, matrix)
        if is_whole:
            resize_mesh_of_site(spec, site, each.matrix[0, 0])
    for index, camera, link, each in held("camera", model.cam_bodyid):
        place(camera, link, each.moved(model.cam_pos[index]), model.cam_quat[index])
    for index, light, link, each in held("light", model.light_bodyid):
        place(light, link, each.moved(model.light_pos[index]))
        light.dir = model.light_dir[index]


def _gaps(body: Body, anchors: dict[int, Any]) -> dict[int, float]:
    """By equality: how far apart its two ends are, in the file's pose."""
    model, data = body.model, body.rest
    gaps = {}
    for equality, points in anchors.items():
        ends = [model.eq_obj1id[equality], model.eq_obj2id[equality]]
        if points is None:
            first, second = data.site_xpos[ends]
        else:
            first, second = data.xpos[ends] + np.einsum("bij,bj->bi", data.xmat[ends].reshape(2, 3, 3), points)
        gaps[equality] = float(np.linalg.norm(first - second))
    return gaps


def _keep_loops_closed(spec: Any, old: Body, stretches: dict[int, _Stretch], size: float) -> None:
    model, before, after = old.model, dict[int, Any](), dict[int, Any]()
    for index, equality in enumerate(spec.equalities):
        if equality.type not in (mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD):
            continue
        if is_a_weld := equality.type == mujoco.mjtEq.mjEQ_WELD:
            equality.data[10] *= size  # the lever by which its angles count as lengths
        if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE:
            before[index] = after[index] = None
            continue
        order, ends = -1 if is_a_weld else 1, [model.eq_obj1id[index], model.eq_obj2id[index]]
        points = model.eq_data[index, :6].reshape(2, 3)[::order]  # a weld's anchor is on its second body
        moved = np.array([stretches[e].moved(at) if e in stretches else at for e, at in zip(ends, points, strict=True)])
        given = 6 if is_a_weld and equality.data[6:10].any() else 3  # the compiler works out the rest
        equality.data[:given] = moved[::order].ravel()[:given]
        if given == 6 or old.has_body[ends].all():
            before[index], after[index] = points, moved
    were, new = _gaps(old, before), Body(spec.compile()) if before else old
    for index, gap in _gaps(new, after).items():
        if gap > were[index] * max(1.0, new.length / old.length) + _OPEN_LOOP * old.length:
            loop = f"the closed loop of {name_of(model, 'equality', index)} would be {1000 * gap:.0f} mm open"
            raise InvalidRobot(f"{loop}. Vary the links of both its sides alike, or leave them as they are.")


def _lowest(model: mujoco.MjModel, qpos: Any) -> float:
    body = Body(model, qpos)
    return float(min(((balls[:, 2] - balls[:, 3]).min() for balls in balls_by_link(body).values()), default=0))


def roots_of(body: Body) -> list[int]:
    return np.flatnonzero(body.has_body & ~body.has_body[body.model.body_parentid]).tolist()


def _move_roots(spec: Any, body: Body, shifts: dict[int, Any]) -> None:
    """By so much in the world."""
    model, links = body.model, by_id(spec, body.model, "body")
    for root, shift in shifts.items():
        parent = int(model.body_parentid[root])
        position = model.body_pos[root] + shift @ body.rest.xmat[parent].reshape(3, 3)
        place(links[root], links[parent], position, model.body_quat[root])


def set_down_as(spec: Any, old: Body) -> None:
    """In the file's pose and in each key, its lowest point is as high as it was."""
    if not lifting(old).any():
        return
    body = Body(spec.compile())
    rise = _lowest(old.model, None) - _lowest(body.model, None)
    _move_roots(spec, body, dict.fromkeys(roots_of(body), np.array([0, 0, rise])))
    new, lift = spec.compile(), lifting(body)
    for key, was, qpos in zip(spec.keys, old.model.key_qpos, body.model.key_qpos, strict=False):
        key.qpos = qpos + lift * (_lowest(old.model, was) - _lowest(new, qpos))


def _floor_height(body: Body) -> float | None:
    """None unless a level plane is all that it may stand on."""
    model = body.model
    ground = (model.geom_contype | model.geom_conaffinity).astype(bool) & (model.body_weldid[model.geom_bodyid] == 0)
    is_level = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & np.isclose(body.rest.geom_xmat[:, 8], 1)
    return float(body.rest.geom_xpos[ground, 2].max()) if ground.any() and is_level[ground].all() else None


def _refuse_flexes(model: mujoco.MjModel, links: Iterable[int]) -> None:
    if np.isin([*model.flex_vertbodyid, *model.flex_nodebodyid], list(links)).any():
        raise InvalidRobot("a flex is part of it, and cannot be stretched. Write its size in a template.")


def resize(spec: Any, body: Body, factor: float) -> None:
    """`body` is that of the spec as it is now."""
    model, floor, roots = body.model, _floor_height(body), roots_of(body)
    stretches = dict.fromkeys(np.flatnonzero(body.has_body).tolist(), _Stretch(np.eye(3) * factor, np.zeros(3)))
    _refuse_flexes(model, stretches)
    _stretch_masses(spec, model, stretches)
    _stretch_contents(spec, model, stretches, is_whole=True)
    scale_slides_and_contacts(spec, body, factor)
    about = body.rest.xpos[roots[0]].copy()
    if floor is not None and lifting(body).any():
        about[2] = floor
    _move_roots(spec, body, {root: (factor - 1) * (body.rest.xpos[root] - about) for root in roots})
    for key in spec.keys:
        qpos = np.array(key.qpos)
        for at in model.jnt_qposadr[(model.jnt_type == FREE) & body.has_body[model.jnt_bodyid]]:
            qpos[at : at + 3] = about + factor * (qpos[at : at + 3] - about)
        key.qpos = qpos
    _keep_loops_closed(spec, body, stretches, factor)
    if floor is None:
        set_down_as(spec, body)
    scale_travel(spec, body, factor)


def _stretches_of(body: Body, links: list[int], factor: float) -> dict[int, _Stretch]:
    """Each link that has a length, with all that is welded to it."""
    model, stretches = body.model, dict[int, _Stretch]()
    has_a_shape = np.isin(range(model.nbody), model.geom_bodyid[model.geom_type != SPHERE])
    for link in links:
        if link not in stretches and (way := direction_of(body, link)) is not None:
            parts = welded_to(model, link)
            for part in parts:
                own = way @ body.rest.xmat[part].reshape(3, 3)
                # Such as a ball for a foot, or a sensor: it is carried further out, and is no larger.
                is_carried = not has_a_shape[part] and model.body_mass[part] < model.body_mass[parts].max()
                matrix = np.eye(3) + (factor - 1) * np.outer(own, own)
                stretches[part] = _Stretch(matrix, origin_of(model, part), is_carried and part != link)
    return stretches


def lengthen(spec: Any, body: Body, *changes: tuple[list[int], float]) -> None:
    """By links and their factor. All at once, so that a loop need be closed only after them all."""
    model, stretches = body.model, dict[int, _Stretch]()
    for part, new in (each for change in changes for each in _stretches_of(body, *change).items()):
        old = stretches.get(part, _Stretch(np.eye(3), new.origin, keeps_its_mass=True))
        stretches[part] = _Stretch(new.matrix @ old.matrix, new.origin, old.keeps_its_mass and new.keeps_its_mass)
    _refuse_flexes(model, stretches)
    _stretch_masses(spec, model, stretches)
    _stretch_contents(spec, model, stretches, is_whole=False)
    _keep_loops_closed(spec, body, stretches, 1.0)
    set_down_as(spec, body)
    scale_travel(spec, body, 1.0)
