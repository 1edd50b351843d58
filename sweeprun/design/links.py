"""A URDF's links and joints, repaired so that MuJoCo's importer takes them and no mass is lost or gained."""

import hashlib
import io
import itertools
import os
import re
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from sweeprun.errors import InvalidRobot
from sweeprun.robot.markup import Document, Element
from sweeprun.robot.urdf import Urdf
from sweeprun.values import listed

_MOST_STL_FACES = 200_000  # that MuJoCo reads
_MOST_DRAWN_FACES, _CELLS = 20_000, 80
_TOKEN_MASS = 1e-4  # of the robot's, for a moving link that has none
_STRAY_MASS = 1e-3  # of the robot's. A link with no joint and no more than this is only a marker
_SHAPES = {"box": ("size",), "sphere": ("radius",), "cylinder": ("radius", "length"), "capsule": ("radius", "length")}
_MOVING = ("revolute", "continuous", "prismatic")
_COMPILER = {"discardvisual": "false", "strippath": "false", "inertiafromgeom": "false", "fusestatic": "true"}
_SEEN_TO = ("meshdir", "strippath", "discardvisual", "fusestatic", "balanceinertia")  # by the import's own repairs
_OPTION = {"timestep": "0.004", "integrator": "implicitfast"}
_INERTIA = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}


class Drive(NamedTuple):
    """What the importer leaves out of a joint."""

    effort: float
    velocity: float
    mimics: tuple[str, float, float] | None  # a joint, a multiplier and an offset


def _numbers(element: Element | None, attribute: str, *default: float) -> Any:
    words = element.get(attribute).replace(",", " ").split() if element else []
    try:
        numbers = np.array([float(word) for word in words] or default)
    except ValueError:
        numbers = np.array([np.nan])
    if element and (np.isnan(numbers).any() or len(numbers) not in (len(default), 1 if attribute == "scale" else -1)):
        count = f"{len(default)} numbers" if len(default) > 1 else "a number"
        raise InvalidRobot(
            f"{element.describe(attribute).partition(', ')[2]}: {attribute} must be {count}. Correct it."
        )
    return np.broadcast_to(numbers, len(default)) if len(default) > 1 else float(numbers[0])


def _child(element: Element | None, tag: str) -> Element | None:
    return next(iter(element.find(tag)), None) if element else None


def _mass_of(link: Element) -> Any:
    return _numbers(_child(_child(link, "inertial"), "mass"), "value", 0)


def _text(numbers: Any) -> str:
    return " ".join(repr(float(number)) for number in np.ravel(numbers))


def _rpy(origin: Element | None) -> Any:
    if not (origin and origin.get("quat_xyzw")):
        return _numbers(origin, "rpy", 0, 0, 0).copy()
    quaternion = _numbers(origin, "quat_xyzw", 0, 0, 0, 1).copy()
    if origin.get("rpy") or not quaternion.any():
        where = origin.describe("quat_xyzw").partition(", ")[2]
        raise InvalidRobot(f"{where}: an origin takes rpy, or a quat_xyzw that is not all zeros. Give it one of them.")
    return Rotation.from_quat(quaternion).as_euler("xyz")


def _copy_origin(source: Element | None, target: ElementTree.Element) -> tuple[Any, Any]:
    xyz, rpy = _numbers(_child(source, "origin"), "xyz", 0, 0, 0), _rpy(_child(source, "origin"))
    SubElement(target, "origin", xyz=_text(xyz), rpy=_text(rpy))
    return xyz, Rotation.from_euler("xyz", rpy).as_matrix()


@lru_cache(256)
def _converted(data: bytes, ending: str, *, is_solid: bool) -> tuple[bytes, str, Any]:
    """The mesh in a format that MuJoCo reads, with that format's ending and the mesh's bounds."""
    scene = trimesh.load_scene(io.BytesIO(data), file_type=ending, skip_materials=True)
    mesh: Any = scene.to_mesh()
    if ending == "dae" and (unit := re.search(rb"<unit[^>]*meter=.([\d.e+-]+)", data)):
        mesh.apply_scale(float(unit[1]))
    if is_solid and len(mesh.faces) > _MOST_STL_FACES:
        mesh = mesh.convex_hull  # which is all that MuJoCo collides
    elif not is_solid and len(mesh.faces) > _MOST_DRAWN_FACES:  # every run would have to load them all
        cell = mesh.extents.max() / _CELLS
        mesh = trimesh.Trimesh((mesh.vertices / cell).round() * cell, mesh.faces)
        mesh.update_faces(mesh.nondegenerate_faces() & mesh.unique_faces())
    if len(np.unique(mesh.vertices, axis=0)) < 4:
        raise ValueError("it has fewer than 4 vertices")
    if len(mesh.faces) > _MOST_STL_FACES:
        return mesh.export(file_type="obj", include_normals=False, include_texture=False).encode(), "obj", mesh.bounds
    return mesh.export(file_type="stl"), "stl", mesh.bounds


class Links:
    """`text` is a URDF with nothing in it but what the importer reads, whose root floats."""

    def __init__(self, urdf: Urdf) -> None:
        self._meshes, self.assets, self.drives = urdf.meshes, dict[str, bytes](), dict[str, Drive]()
        self._repairs: dict[str, list[str]] = {}
        source = Document(urdf.text, "it").root
        self._colours = {each.get("name"): _child(each, "color") for each in source.find("material")}
        self._robot = ElementTree.Element("robot", name=source.get("name") or "robot")
        self._add_settings([part for block in source.find("mujoco") for part in block.children])
        links, joints = {link.get("name"): link for link in source.find("link")}, source.find("joint")
        parents = self._parents(links, joints)
        root = self._root(links, parents)
        masses = self._masses(links, parents)
        SubElement(self._robot, "link", name="world")
        for name, link in links.items():
            self._add_link(link, masses[name])
        floating = SubElement(self._robot, "joint", name="sweeprun_root", type="floating")
        floating.extend([ElementTree.Element("parent", link="world"), ElementTree.Element("child", link=root)])
        for child, (parent, joint) in parents.items():
            self._add_joint(joint, parent, child)
        self.text = ElementTree.tostring(self._robot, encoding="unicode")
        self.notices = [*urdf.notices, *(text.format(listed(names)) for text, names in self._repairs.items())]

    def _note(self, text: str, name: str) -> None:
        if name not in self._repairs.setdefault(text, []):
            self._repairs[text].append(name)

    def _add_settings(self, given: list[Element]) -> None:
        """`given` is what its <mujoco> holds."""
        block, left_out = SubElement(self._robot, "mujoco"), "Its <mujoco> has {}, which is left out."
        SubElement(block, "compiler", _COMPILER)
        option = SubElement(block, "option", _OPTION)
        for part in given:
            if part.tag == "option":
                option.attrib.update(part.attributes)
                option.extend(ElementTree.Element("flag", flag.attributes) for flag in part.find("flag"))
            elif part.tag == "size":
                SubElement(block, "size", part.attributes)
            elif part.tag == "compiler":
                for name in (name for name in part.attributes if name not in _SEEN_TO):
                    self._note(left_out, name)
            else:
                self._note(left_out, f"<{part.tag}>")

    @staticmethod
    def _parents(links: dict[str, Element], joints: list[Element]) -> dict[str, tuple[str, Element]]:
        parents: dict[str, tuple[str, Element]] = {}
        for joint in joints:
            parent, child = ((end.get("link") if (end := _child(joint, tag)) else "") for tag in ("parent", "child"))
            if unknown := [name for name in (parent, child) if name not in links and name != "world"]:
                raise InvalidRobot(
                    f"joint {joint.get('name')!r} names the link {unknown[0]!r}, which it lacks. Add it."
                )
            if child in parents:
                raise InvalidRobot(f"link {child!r} has two parents, but URDF has no closed loops. Remove a joint.")
            parents[child] = parent, joint
        return parents

    def _root(self, links: dict[str, Element], parents: dict[str, tuple[str, Element]]) -> str:
        """Takes away the links above the trunk that only hold it in place."""
        links.pop("world", None)
        for child in [child for child, (parent, _) in parents.items() if parent == "world"]:
            del parents[child]
            self._note("Its link {} was joined to the world, and now moves freely.", child)
        roots = [name for name in links if name not in parents]
        used = [name for name in roots if any(parent == name for parent, _ in parents.values())]
        if len(used) != 1:
            found = f"separate parts, from {listed(used)}" if used else "no joints between its links"
            raise InvalidRobot(f"it has {found}. A robot must be one tree of links.")
        for stray in sorted(set(roots) - set(used)):
            if (mass := _mass_of(links[stray])) > _STRAY_MASS * sum(map(_mass_of, links.values())):
                raise InvalidRobot(f"no joint holds link {stray!r}, which weighs {mass:g} kg. Add one, or remove it.")
            del links[stray]
            self._note("No joint holds {}, so that is left out.", stray)
        root = used[0]
        while len(below := [child for child, (parent, _) in parents.items() if parent == root]) == 1:
            joint, origin = parents[below[0]][1], _child(parents[below[0]][1], "origin")
            is_plain = joint.get("type") in ("fixed", "floating") and not _rpy(origin).any()
            if links[root].children or not is_plain:
                break
            del links[root], parents[root := below[0]]
        return root

    def _masses(self, links: dict[str, Element], parents: dict[str, tuple[str, Element]]) -> dict[str, float]:
        masses = {name: _mass_of(link) for name, link in links.items()}
        if min(masses.values()) < 0 or not 0 < (total := sum(masses.values())) < np.inf:
            raise InvalidRobot("its links have no mass, or a negative one. Give each an <inertial> with its <mass>.")
        welded: dict[str, float] = {}
        for name, mass in masses.items():
            owner = name
            for _ in links:  # bounded, since joints may go in a circle
                if owner in parents and parents[owner][1].get("type") == "fixed":
                    owner = parents[owner][0]
            welded[owner] = welded.get(owner, 0.0) + mass
        for name in (name for name, mass in welded.items() if mass < total * 1e-7):
            masses[max(masses, key=masses.__getitem__)] -= _TOKEN_MASS * total
            masses[name] += _TOKEN_MASS * total
            self._note("A link that moves needs a mass, so {} took a little from the heaviest.", name)
        return masses

    def _add_link(self, source: Element, mass: float) -> None:
        link = SubElement(self._robot, "link", name=source.get("name"))
        corners = [point for shape in source.find("collision", "visual") for point in self._add_shape(shape, link)]
        if not mass:
            return
        given, inertial = _child(source, "inertial"), SubElement(link, "inertial")
        centre, turn = _copy_origin(given, inertial)
        tensor = np.zeros((3, 3))
        for name, (row, column) in _INERTIA.items():
            tensor[row, column] = tensor[column, row] = _numbers(_child(given, "inertia"), name, 0)
        sides = np.ptp((np.array(corners) - centre) @ turn, axis=0).clip(0.01) if corners else np.full(3, 0.02)
        least, middle, most = moments = np.linalg.eigvalsh(tensor)
        # No body has more inertia than its whole mass would at its far end.
        if least <= 1e-6 * mass * sides.min() ** 2 or (corners and least > 4 * mass * (sides @ sides)):
            tensor = np.diag(mass * (sides @ sides - sides**2) / 12)
            if mass > 1e-3:
                self._note(
                    "The inertia of {} is zero or impossible, so that of a box of its size is used.", source.get("name")
                )
        elif least + middle < most * (1 + 1e-9):
            axes = np.linalg.eigh(tensor)[1]
            tensor = (
                axes @ np.diag(moments + np.array([1, 1, 0]) * ((most - least - middle) / 2 + 1e-6 * most)) @ axes.T
            )
            if least + middle < 0.999 * most:
                self._note(
                    "The inertia of {} is impossible, so its two smaller moments were raised.", source.get("name")
                )
        SubElement(inertial, "mass", value=_text(mass))
        SubElement(inertial, "inertia", {name: _text(tensor[at]) for name, at in _INERTIA.items()})

    def _add_shape(self, source: Element, link: ElementTree.Element) -> Any:
        """Returns the corners of its bounding box."""
        geometry = _child(source, "geometry")
        given = next(iter(geometry.find("mesh", *_SHAPES)), None) if geometry else None
        if given and given.tag == "mesh":
            attributes, bounds = self._mesh(given, is_solid=source.tag == "collision")
        elif given:
            sizes = {name: _numbers(given, name, *[0] * (3 if name == "size" else 1)) for name in _SHAPES[given.tag]}
            radius = sizes.get("radius", 0)
            half = (
                sizes["size"] / 2
                if "size" in sizes
                else np.array([radius, radius, sizes.get("length", 2 * radius) / 2])
            )
            attributes, bounds = {name: _text(size) for name, size in sizes.items() if half.min() > 0}, [-half, half]
        if not given or not attributes:
            return []
        shape = SubElement(link, source.tag)
        position, turn = _copy_origin(source, shape)
        SubElement(SubElement(shape, "geometry"), given.tag, attributes)
        material = _child(source, "material")
        if colour := material and (_child(material, "color") or self._colours.get(material.get("name"))):
            rgba = _text(_numbers(colour, "rgba", 0.6, 0.6, 0.6, 1))
            SubElement(SubElement(shape, "material", name=rgba), "color", rgba=rgba)
        return position + np.array([*itertools.product(*np.transpose(bounds))]) @ turn.T

    def _mesh(self, given: Element, *, is_solid: bool) -> tuple[dict[str, str], Any]:
        if (data := self._meshes.get(filename := given.get("filename"))) is None:
            return {}, None
        stem, ending = os.path.splitext(os.path.basename(filename.replace("\\", "/")))
        try:
            data, ending, bounds = _converted(data, ending[1:].lower(), is_solid=is_solid)
        except Exception as error:  # each format's reader has errors of its own
            if is_solid:
                raise InvalidRobot(f"the collision mesh {filename} cannot be read: {error}. Save it as STL.") from None
            self._note("It is drawn without {}, which cannot be read.", stem + ending)
            return {}, None
        scale, name = _numbers(given, "scale", 1, 1, 1), "meshes/" + re.sub(r"[^\w-]", "_", stem)
        if self.assets.setdefault(path := f"{name}.{ending}", data) != data:
            self.assets[path := f"{name}_{hashlib.sha256(data).hexdigest()[:6]}.{ending}"] = data
        return {"filename": path, "scale": _text(scale)}, bounds * scale

    def _add_joint(self, source: Element, parent: str, child: str) -> None:
        name, kind, limit = source.get("name"), source.get("type").lower(), _child(source, "limit")
        if kind not in (*_MOVING, "fixed"):
            raise InvalidRobot(
                f"joint {name!r} is {kind or 'of no type'}, which no motor drives. Make it revolute or fixed."
            )
        lower, upper = (_numbers(limit, end, 0) for end in ("lower", "upper"))
        if kind == "revolute" and lower >= upper:
            is_locked = limit is not None and bool(limit.get("lower")) and lower == upper != 0
            kind = "fixed" if is_locked else "continuous"
            self._note(f"There is no range for {{}}, so that {'is fixed' if is_locked else 'turns freely'}.", name)
        joint = SubElement(self._robot, "joint", name=name, type=kind)
        joint.extend([ElementTree.Element("parent", link=parent), ElementTree.Element("child", link=child)])
        _copy_origin(source, joint)
        if kind == "fixed":
            return
        SubElement(joint, "axis", xyz=_text(_numbers(_child(source, "axis"), "xyz", 1, 0, 0)))
        if kind != "continuous" and lower < upper:
            SubElement(joint, "limit", lower=_text(lower), upper=_text(upper))
        dynamics, mimic = _child(source, "dynamics"), _child(source, "mimic")
        SubElement(joint, "dynamics", {each: _text(_numbers(dynamics, each, 0)) for each in ("damping", "friction")})
        mimics = (mimic.get("joint"), _numbers(mimic, "multiplier", 1), _numbers(mimic, "offset", 0)) if mimic else None
        self.drives[name] = Drive(abs(_numbers(limit, "effort", 0)), abs(_numbers(limit, "velocity", 0)), mimics)
