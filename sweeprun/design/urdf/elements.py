"""The numbers and poses in a URDF's elements, and the notices that reading them gives."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import matrix_of
from sweeprun.errors import InvalidRobot
from sweeprun.robot.markup import Element
from sweeprun.values import listed

# The children and attributes that change a robot, so that a slip in their names must not pass unsaid.
_KNOWN = {
    "robot": ("link", "joint"),
    "link": ("inertial", "visual", "collision"),
    "inertial": ("origin", "mass", "inertia"),
    "collision": ("origin", "geometry"),
    "joint": ("origin", "axis", "limit", "dynamics", "mimic"),
    "origin": ("xyz", "rpy"),
    "limit": ("lower", "upper", "effort", "velocity"),
    "dynamics": ("damping", "friction"),
    "mimic": ("multiplier", "offset"),
    "mesh": ("filename", "scale"),
}


class Notices:
    """One sentence for each kind of repair, with all the names that it holds for."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, text: str, *names: str) -> None:
        """The names go in place of the text's {}."""
        self._names.setdefault(text, {}).update(dict.fromkeys(names))

    def sentences(self) -> list[str]:
        return [text.replace("{}", listed(list(names))) for text, names in self._names.items()]


def child(element: Element | None, tag: str) -> Element | None:
    return next(iter(element.find(tag)), None) if element else None


def text_in(element: Element | None) -> str:
    return element.document.text[slice(*element.inner_span())].strip() if element else ""


def numbers(element: Element | None, attribute: str | None, *default: float) -> Any:
    """As many as `default` has. With no attribute, those in the element's text."""
    words = (element.get(attribute) if element and attribute else text_in(element)).replace(",", " ").split()
    try:
        given = np.array([float(word.replace("\N{MINUS SIGN}", "-")) for word in words] or default, float)
    except ValueError:
        given = np.array([np.nan])
    if attribute == "scale" and len(given) == 1:
        given = given.repeat(3)
    if element and (np.isnan(given).any() or len(given) != len(default)):
        count = f"{len(default)} numbers" if len(default) > 1 else "a number"
        raise InvalidRobot(f"{element.describe(attribute)}: {attribute or 'it'} must be {count}. Correct it.")
    return given if len(default) > 1 else float(given[0])


def pose_from(position: Any, rpy: Any = (0, 0, 0)) -> Any:
    """As a 4 by 4 matrix."""
    pose, quaternion = np.eye(4), np.zeros(4)
    mujoco.mju_euler2Quat(quaternion, np.array(rpy, float), "XYZ")
    pose[:3, :3], pose[:3, 3] = matrix_of(quaternion), position
    return pose


def turn_about(axis: Any, angle: float) -> Any:
    pose = np.eye(4)
    pose[:3, :3] = matrix_of([np.cos(angle / 2), *np.sin(angle / 2) * axis])
    return pose


def pose_of(origin: Element | None) -> Any:
    pose = pose_from(numbers(origin, "xyz", 0, 0, 0), numbers(origin, "rpy", 0, 0, 0))
    if origin and origin.get("quat_xyzw"):
        quaternion = numbers(origin, "quat_xyzw", 0, 0, 0, 1)
        if origin.get("rpy") or not quaternion.any():
            advice = "an origin takes rpy, or a quat_xyzw that is not all zeros. Give it one of them."
            raise InvalidRobot(f"{origin.describe('quat_xyzw')}: {advice}")
        pose[:3, :3] = matrix_of(np.roll(quaternion, 1))
    return pose


def moved(pose: Any, points: Any) -> Any:
    return points @ pose[:3, :3].T + pose[:3, 3]


def by_name(robot: Element, tag: str, without: Collection[Element] = ()) -> dict[str, Element]:
    named: dict[str, Element] = {}
    for element in (each for each in robot.find(tag) if each not in without):
        if not element.get("name"):
            raise InvalidRobot(f"{element.describe()} has no name. Give it one.")
        if (first := named.setdefault(element.get("name"), element)) is not element:
            line = first.document.place(first.start).removeprefix(f"{robot.document.label}, ")
            raise InvalidRobot(f"{element.describe()} has the name of another {tag} ({line}). Give each its own.")
    return named


def note_slips(robot: Element, notices: Notices) -> None:
    """ROS passes over a name that it does not know, so such files are about, and are read as it reads them."""
    for element in (robot, *(each for part in robot.find("link", "joint") for each in part.walk())):
        given = {each.tag: each for each in element.children} | dict.fromkeys(element.attributes, element)
        absent = [name for name in _KNOWN.get(element.tag, ()) if name not in given or element is robot]
        for name in (name for name in given if name not in _KNOWN.get(element.tag, ())):
            for meant in get_close_matches(name.lower(), absent, n=1, cutoff=0.8):
                line = robot.document.place(given[name].start).removeprefix(f"{robot.document.label}, ")
                notices.add(f"URDF has no `{name}`, so that is ignored ({{}}). Did you mean `{meant}`?", line)
