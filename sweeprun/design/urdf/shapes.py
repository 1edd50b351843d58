"""A link's <collision> and <visual> shapes, and their geoms."""

import hashlib
import itertools
import os
import re
from difflib import get_close_matches
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.design.inertia import quaternion_of
from sweeprun.design.urdf.elements import child, moved, numbers, pose_of
from sweeprun.design.urdf.files import Files
from sweeprun.design.urdf.meshes import as_stl, triangles_in
from sweeprun.errors import InvalidRobot
from sweeprun.robot.address import address_of
from sweeprun.robot.markup import Element

_NEEDS = {
    "box": ("size",),
    "sphere": ("radius",),
    "cylinder": ("radius", "length"),
    "capsule": ("radius", "length"),
    "mesh": (),
}
_GREY = (0.5, 0.5, 0.5, 1)


class Mesh(NamedTuple):
    name: str
    data: bytes
    ending: str


class Shape(NamedTuple):
    link: str
    kind: str
    size: Any  # as MuJoCo has it, or a mesh's scale
    bounds: Any
    pose: Any
    rgba: Any
    is_solid: bool
    mesh: Mesh | None

    @property
    def corners(self) -> Any:
        return moved(self.pose, np.array([*itertools.product(*np.transpose(self.bounds))]))


def size_of(shapes: list[Shape]) -> float:
    return float(np.linalg.norm(np.ptp(np.vstack([shape.corners for shape in shapes]), axis=0)))


def _geometry_of(element: Element) -> Element | None:
    geometry = child(element, "geometry")
    if not (geometry and geometry.children):
        return None
    given = next(iter(geometry.find(*_NEEDS)), geometry.children[0])
    if given.tag not in _NEEDS:
        meant = get_close_matches(given.tag.lower(), _NEEDS, n=1)
        advice = f"Did you mean <{meant[0]}>?" if meant else f"Make it one of these: {', '.join(_NEEDS)}."
        raise InvalidRobot(f"{given.describe()} is no shape of URDF's. {advice}")
    for name in (name for name in _NEEDS[given.tag] if not given.get(name) and element.tag == "collision"):
        raise InvalidRobot(f"{given.describe()} has no {name}. Give it one.")
    return given


def _primitive(given: Element) -> tuple[Any, Any]:
    """Its size and its bounds."""
    if given.tag == "box":
        size = half = numbers(given, "size", 0, 0, 0) / 2
    else:
        radius = numbers(given, "radius", 0)
        length = 2 * radius if given.tag == "sphere" else numbers(given, "length", 0)
        size, half = np.array([radius, length / 2 * (given.tag != "sphere"), 0]), np.array([radius, radius, length / 2])
    return size, np.array([-half, half])


class Shapes:
    """`assets` are the meshes of the geoms that have been added."""

    def __init__(self, robot: Element, files: Files) -> None:
        self._files, self._meshes, self.assets = files, dict[Any, str](), dict[str, bytes]()
        self._colours = {each.get("name"): child(each, "color") for each in robot.find("material")}
        given = [each.get("meshdir") for block in robot.find("mujoco") for each in block.find("compiler")]
        self._folders = [files.folder / address_of(folder) for folder in (".", *given, "..")]

    def of(self, link: Element, *, is_an_extra: bool) -> list[Shape]:
        """An extra, such as a camera, can do without its mesh."""
        shapes = (self._read(each, link, is_an_extra=is_an_extra) for each in link.find("collision", "visual"))
        return [shape for shape in shapes if shape]

    def _read(self, element: Element, link: Element, *, is_an_extra: bool) -> Shape | None:
        """None for one that has no size, as exporters write for a link that is only a frame."""
        if not (given := _geometry_of(element)):
            return None
        is_solid, mesh = element.tag == "collision", None
        if given.tag != "mesh":
            size, bounds = _primitive(given)
        elif mesh := self._read_mesh(given, is_needed=is_solid and not is_an_extra):
            size, triangles = numbers(given, "scale", 1, 1, 1), triangles_in(mesh.data, mesh.ending)
            bounds = np.array([triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))]) * size
        else:
            return None
        if not (size.all() and np.ptp(bounds, axis=0).any() if mesh else bounds[1].min() > 0):
            return None
        material = child(element, "material")
        colour = material and (child(material, "color") or self._colours.get(material.get("name")))
        pose, rgba = pose_of(child(element, "origin")), numbers(colour, "rgba", *_GREY)
        return Shape(link.get("name"), given.tag, size, bounds, pose, rgba, is_solid, mesh)

    def _read_mesh(self, given: Element, *, is_needed: bool) -> Mesh | None:
        if not (filename := given.get("filename").strip()):
            return None
        stem, ending = os.path.splitext(os.path.basename(address_of(filename)))
        if (data := self._files.read(given, self._folders)) is None:
            if is_needed:
                problem = f"the collision mesh {filename} is missing. {self._files.advice_for(filename)}"
                raise InvalidRobot(f"{given.describe()}: {problem}")
            self._files.notices.add("It is made without {}, which cannot be found.", stem + ending)
            return None
        mesh = Mesh(re.sub(r"[^\w-]", "_", stem, flags=re.ASCII), data, ending[1:].lower())
        try:
            if len(triangles_in(data, mesh.ending)):
                return mesh
        except Exception as error:  # each format's reader has errors of its own
            if is_needed:
                problem = f"the collision mesh {filename} cannot be read: {error}. Replace that file."
                raise InvalidRobot(f"{given.describe()}: {problem}") from None
            self._files.notices.add("It is made without {}, which cannot be read.", stem + ending)
            return None
        self._files.notices.add("A mesh with no triangles is left out: {}.", stem + ending)
        return None

    def _mesh_in(self, spec: Any, shape: Shape, mesh: Mesh) -> str:
        data = as_stl(mesh.data, mesh.ending, is_solid=shape.is_solid)
        if self.assets.setdefault(path := f"meshes/{mesh.name}.stl", data) != data:
            self.assets[path := f"meshes/{mesh.name}_{hashlib.sha256(data).hexdigest()[:6]}.stl"] = data
        if (key := (path, *shape.size)) not in self._meshes:
            self._meshes[key] = f"{mesh.name}_{len(self._meshes) + 1}"
            added = spec.add_mesh(name=self._meshes[key], file=path, scale=shape.size)
            added.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # it is never used, and a sheet has no volume
        return self._meshes[key]

    def add_geom(self, spec: Any, body: Any, shape: Shape) -> Any:
        geom = body.add_geom(type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}"), rgba=shape.rgba)
        geom.pos, geom.quat = shape.pose[:3, 3], quaternion_of(shape.pose[:3, :3])
        geom.contype = geom.conaffinity = int(shape.is_solid)
        if shape.mesh:
            geom.meshname = self._mesh_in(spec, shape, shape.mesh)
        else:
            geom.size = shape.size
        return geom
