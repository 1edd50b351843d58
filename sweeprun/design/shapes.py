"""Moving and stretching what a link holds. Each is written from the compiled model, in the link's own frame."""

from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import matrix_of, quaternion_of
from sweeprun.errors import InvalidRobot
from sweeprun.task.model.body import name_of

SPHERE, CAPSULE, CYLINDER, ELLIPSOID, BOX, MESH = (
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind}"))
    for kind in ("SPHERE", "CAPSULE", "CYLINDER", "ELLIPSOID", "BOX", "MESH")
)
_OF_A_MESH = (
    *("file", "content_type", "inertia", "maxhullvert", "smoothnormal", "material", "refpos", "refquat"),
    *("uservert", "usernormal", "usertexcoord", "userface", "userfacenormal", "userfacetexcoord"),
)


def place(element: Any, link: Any, position: Any, turn: Any = None) -> None:
    """Out of any <frame>. A joint and a light have no `turn`."""
    if getattr(element, "frame", None) is not None:
        element.set_frame(link.add_frame())
    if turn is not None:
        element.alt.type, element.quat = mujoco.mjtOrientation.mjORIENTATION_QUAT, turn
    element.pos = position


def _stretched_axes(stretch: Any, turn: Any, order: Any) -> tuple[Any, Any]:
    """A primitive cannot shear, so its first axis in `order` follows the stretch, and the others stay square to it."""
    axes, upper = np.linalg.qr(stretch @ turn[:, order])
    back = np.argsort(order)
    return (axes * np.sign(upper.diagonal()))[:, back], np.abs(upper.diagonal())[back]


def stretch_primitive(shape: Any, link: Any, kind: int, size: Any, turn: Any, centre: Any, stretch: Any) -> None:
    """Of a geom or a site. What is round keeps its radius, unless it is stretched alike in every direction."""
    is_a_rod, has_ends = kind in (CAPSULE, CYLINDER), not np.isnan(shape.fromto[0])
    width = stretch[0, 0] if np.array_equal(stretch, stretch[0, 0] * np.eye(3)) else 1.0
    order = (2, 0, 1) if is_a_rod or has_ends else np.argsort(-size, kind="stable")
    axes, scales = _stretched_axes(stretch, matrix_of(turn), order)
    size = size * ((width, scales[2], 1) if is_a_rod else scales if kind in (BOX, ELLIPSOID) else width)
    if has_ends:  # which its class may give it, so it must keep them
        half = axes[:, 2] * size[1 if is_a_rod else 2]
        place(shape, link, np.zeros(3), (1, 0, 0, 0))
        shape.fromto, shape.size = [*(centre + half), *(centre - half)], shape.size * width
    else:
        place(shape, link, centre, turn if kind == SPHERE else quaternion_of(axes))
        shape.size = size


def _copy_mesh(spec: Any, old: Any, scale: Any, refquat: Any) -> str:
    """Other links may use the old one too."""
    meshes, stem = {mesh.name: mesh for mesh in spec.meshes}, f"{old.name}_x" + "_".join(f"{s:.6g}" for s in scale)
    while (twin := meshes.get(stem)) is not None:
        if np.allclose([*twin.scale, *twin.refquat], [*scale, *refquat], rtol=1e-12, atol=1e-12):
            return stem
        stem += "_"
    new = spec.add_mesh(name=stem, scale=scale)
    for field in (field for field in _OF_A_MESH if hasattr(old, field)):
        setattr(new, field, getattr(old, field))
    new.refquat = refquat
    return stem


def resize_mesh_of_site(spec: Any, site: Any, factor: float) -> None:
    for old in [mesh for mesh in spec.meshes if mesh.name == getattr(site, "meshname", "")]:
        site.meshname = _copy_mesh(spec, old, old.scale * factor, old.refquat)


def _stretch_mesh(
    spec: Any, model: mujoco.MjModel, index: int, geom: Any, link: Any, centre: Any, stretch: Any
) -> None:
    mesh, old = model.geom_dataid[index], next(each for each in spec.meshes if each.name == geom.meshname)
    # The compiler has moved it to its own centre and axes.
    turn = matrix_of(model.geom_quat[index]) @ matrix_of(model.mesh_quat[mesh]).T
    centre, own = centre - stretch @ turn @ model.mesh_pos[mesh], turn.T @ stretch @ turn
    scale, refquat = old.scale * own.diagonal(), old.refquat
    if not np.allclose(own, np.diag(own.diagonal()), atol=1e-9):
        # Any stretch is a turn, a scale and a turn, and MuJoCo applies `refquat`, `scale` and the geom's own.
        after, scale, before = np.linalg.svd(own @ np.diag(old.scale) @ matrix_of(old.refquat).T)
        hands = np.sign([np.linalg.det(after), np.linalg.det(before)])
        turn, scale, refquat = turn @ after * hands[0], scale * hands.prod(), quaternion_of(before.T * hands[1])
    geom.meshname = _copy_mesh(spec, old, scale, refquat)
    place(geom, link, centre, quaternion_of(turn))


def stretch_geom(spec: Any, model: mujoco.MjModel, index: int, geom: Any, link: Any, centre: Any, stretch: Any) -> None:
    kind = int(model.geom_type[index])
    if kind == MESH:
        _stretch_mesh(spec, model, index, geom, link, centre, stretch)
    elif geom.meshname or kind not in (SPHERE, CAPSULE, CYLINDER, ELLIPSOID, BOX):
        raise InvalidRobot(
            f"{name_of(model, 'geom', index)} cannot be stretched, as its shape follows from an asset. "
            "Make it a mesh, or a primitive with a size."
        )
    else:
        stretch_primitive(geom, link, kind, model.geom_size[index], model.geom_quat[index], centre, stretch)
