"""Reads a URDF and finds its meshes. `design` makes MJCF of them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from sweeprun.encoding import to_text
from sweeprun.errors import InvalidRobot
from sweeprun.robot.address import address_of
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.markup import Document, Element
from sweeprun.robot.source import Robot
from sweeprun.values import listed, plural

_HAS_A_ROBOT_TAG = re.compile(rb"<\0*r\0*o\0*b\0*o\0*t\0*[\s>]")
_HARMLESS_XACRO = ("xacro:property", "xacro:arg", "xacro:macro")


class Urdf(NamedTuple):
    text: str
    meshes: dict[str, bytes]  # by their `filename`. A visual that is missing is left out
    notices: list[str]
    paths: tuple[str, ...] = ()  # of the meshes


def _addresses(filename: str, folder: str, packages: Mapping[str, str]) -> Iterator[str]:
    """A package's folder is often renamed, so the rest of the path is also tried from each folder above."""
    path = address_of(unquote(filename.removeprefix("file://")) if filename.startswith("file://") else filename)
    if not (named := re.fullmatch(r"(?:(?:package|model)://|(?:file://)?\$\(find )([^/)]+)\)?/(.*)", filename)):
        yield from (path, address_of("..", path))
    elif named[1] in packages:
        yield address_of(os.path.abspath(packages[named[1]]), named[2])
    else:
        above = [folder, *map(str, Path(folder).parents)]
        parts = [named[1], *address_of(named[2]).split("/")]
        for skipped in range(min(3, len(parts))):
            yield from (address_of(each, *parts[skipped:]) for each in above)


def _refuse_xacro(document: Document, label: str) -> None:
    def is_unexpanded(element: Element) -> bool:
        return any("${" in value or "$(arg" in value for value in element.attributes.values())

    used = [part for element in document.root.find("link", "joint") for part in element.walk()]
    calls = [each for each in document.root.children + used if each.tag.startswith("xacro:")]
    # An include of materials or of Gazebo's settings is often left in a file that is otherwise whole.
    harmless = (*_HARMLESS_XACRO, "xacro:include") if document.root.find("joint") else _HARMLESS_XACRO
    if culprit := next((each for each in calls if each.tag not in harmless), next(filter(is_unexpanded, used), None)):
        raise InvalidRobot(
            f"{culprit.describe()} is xacro that has not been expanded. Run `xacro {label} > robot.urdf` "
            "(pip install xacro), and give that file."
        )


def gather_urdf(robot: Robot, packages: Mapping[str, str]) -> Urdf | None:
    """None if it is no URDF. Raises InvalidRobot."""
    gatherer = Gatherer(robot, strict=False)
    if not _HAS_A_ROBOT_TAG.search(gatherer.main_content.data):
        return None
    document = Document(to_text(gatherer.main_content.data), gatherer.label)
    if document.root.tag != "robot":
        return None
    _refuse_xacro(document, gatherer.label)
    meshes, missing, paths = dict[str, bytes](), dict[str, None](), list[str]()
    compilers = [each for block in document.root.find("mujoco") for each in block.find("compiler")]
    folders = [each.get("meshdir") for each in compilers if each.get("meshdir")]
    for shape in (shape for link in document.root.find("link") for shape in link.find("collision", "visual")):
        for mesh in (each for each in shape.walk() if each.tag == "mesh" and each.get("filename") not in meshes):
            addresses = list(_addresses(name := mesh.get("filename"), gatherer.finder.folder, packages))
            addresses += [address_of(at, tail) for at in folders for tail in (name, os.path.basename(address_of(name)))]
            if found := gatherer.follow(mesh, "filename", addresses):
                meshes[name] = found.content.data
                paths += filter(None, [found.disk_path])
            elif shape.tag == "visual":
                missing[os.path.basename(name)] = None
            else:
                package = re.match(r"package://([^/]+)", name)
                advice = f"Say where that package is: --package {package[1]}=DIR" if package else "Correct the path"
                raise InvalidRobot(f"{mesh.describe()}: the collision mesh {name} is missing. {advice}.")
    notice = f"It is drawn without {plural(len(missing), 'missing visual')}: {listed(list(missing))}."
    return Urdf(document.text, meshes, [notice] * bool(missing), tuple(paths))
