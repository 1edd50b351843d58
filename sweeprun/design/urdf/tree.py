"""A URDF's joints, as one tree of links. Those that cannot move are fixed where they are held."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeprun.design.urdf.elements import Notices, by_name, child, moved, numbers, pose_from, pose_of, turn_about
from sweeprun.design.urdf.shapes import Shape, Shapes
from sweeprun.errors import InvalidRobot
from sweeprun.robot.markup import Element
from sweeprun.values import listed

_STRAY_MASS = 1e-3  # of the robot's. A link with no joint and no more than this is only a marker
_EXTRA_MASS = 0.1  # and one on the trunk with less than this is a sensor or a cover
_FULL_TURN, _ENDLESS = 6.27, 1500  # ranges, of which the second is too much even for degrees
_ROUND = 0.65  # a shape's least reach from an axis, over its most. The box around a wheel has 0.71


@dataclass(eq=False)
class Joint:
    element: Element
    name: str
    kind: str
    parent: str
    child: str
    pose: Any
    axis: Any
    range: tuple[float, float] | None
    mimics: tuple[str, float, float] | None  # a joint, a multiplier and an offset

    def number(self, tag: str, attribute: str) -> float:
        """0 if it is not given."""
        value = abs(numbers(child(self.element, tag), attribute, 0))
        return float(value) if value < np.inf else 0.0

    def fix_at(self, value: float) -> None:
        move = pose_from(self.axis * value) if self.kind == "prismatic" else turn_about(self.axis, value)
        self.kind, self.pose, self.range = "fixed", self.pose @ move, (value, value)


def _read_joint(element: Element) -> Joint:
    kind, limit, mimic = element.get("type").strip().lower(), child(element, "limit"), child(element, "mimic")
    parent, end = ((each.get("link") if (each := child(element, tag)) else "") for tag in ("parent", "child"))
    pose, axis = pose_of(child(element, "origin")), np.array([1.0, 0, 0])
    joint = Joint(element, element.get("name"), kind, parent, end, pose, axis, None, None)
    if kind not in ("revolute", "continuous", "prismatic"):
        return joint
    if not (axis := numbers(child(element, "axis"), "xyz", *axis)).any():
        raise InvalidRobot(f"{element.describe()} has an axis of 0 0 0. Give it a direction, or make it fixed.")
    joint.axis = axis / np.linalg.norm(axis)
    if kind != "continuous" and limit and (limit.get("lower") or limit.get("upper")):
        joint.range = numbers(limit, "lower", 0), numbers(limit, "upper", 0)
    if mimic and mimic.get("joint"):
        joint.mimics = mimic.get("joint"), numbers(mimic, "multiplier", 1), numbers(mimic, "offset", 0)
    return joint


def mass_of(link: Element) -> float:
    return float(numbers(child(child(link, "inertial"), "mass"), "value", 0))


def _copies(robot: Element) -> dict[str, Element]:
    """Fusion's exporter writes a link that closes a loop once for each parent, in the frame of that joint."""
    children = [end.get("link") for joint in robot.find("joint") for end in joint.find("child")]
    copies = {}
    for name in {name for name in children if children.count(name) == 2}:
        links = [link for link in robot.find("link") if link.get("name") == name]
        if len(links) == 2 and mass_of(links[0]) == mass_of(links[1]):
            copies[name] = links[1]
    return copies


def _frame_of(copy: Element, link: Element) -> Any:
    """In the link's frame. Their centres of mass are one point."""
    own, its = (pose_of(child(child(each, "inertial"), "origin")) for each in (link, copy))
    return own @ np.linalg.inv(its)


class Tree:
    """`joints` are by their child. `placed` is the turn of its joint to the world, if that has one.

    `second_parents` are the joints that close loops, each with its pose in its child.
    """

    def __init__(self, robot: Element, shapes: Shapes, notices: Notices) -> None:
        copies, afloat = _copies(robot), dict[str, Any]()
        self._notices, self.links = notices, by_name(robot, "link", without=copies.values())
        self.joints, self.second_parents = dict[str, Joint](), dict[Joint, Any]()
        self.links.pop("world", None)
        for joint in map(_read_joint, by_name(robot, "joint").values()):
            for name in (name for name in (joint.parent, joint.child) if name not in (*self.links, "world")):
                raise InvalidRobot(f"{joint.element.describe()} names the link {name!r}, which it lacks. Add it.")
            if joint.parent == "world" or joint.kind == "floating":
                afloat[joint.child] = joint.pose[:3, :3]
            elif joint.child == "world":
                afloat[joint.parent] = joint.pose[:3, :3].T
            elif self.joints.setdefault(joint.child, joint) is not joint:
                link = self.links[joint.child]
                self.second_parents[joint] = _frame_of(copies.get(joint.child, link), link)
        for second, frame in self.second_parents.items():  # Fusion measures all joints from a link's last copy
            self.joints[second.child].pose = self.joints[second.child].pose @ np.linalg.inv(frame)
            for joint in self.below(second.child):
                joint.pose = frame @ joint.pose
        self.root, turn = self._find_root(afloat)
        self.placed = None if np.allclose(turn, np.eye(3)) else turn
        light = _EXTRA_MASS * sum(map(mass_of, self.links.values()))
        on_trunk = [name for name in self.welded(self.root) if not self.moving_below(name)]
        extras = {name for name in on_trunk if mass_of(self.links[name]) < light}
        self.shapes = {name: shapes.of(link, is_an_extra=name in extras) for name, link in self.links.items()}
        self._settle_ranges()
        self._resolve_mimics()

    def below(self, link: str) -> list[Joint]:
        return [joint for joint in self.joints.values() if joint.parent == link]

    def _subtree(self, link: str) -> Iterator[str]:
        yield link
        for joint in self.below(link):
            yield from self._subtree(joint.child)

    def welded(self, link: str) -> dict[str, Any]:
        """It and the links that are fixed below it, with their poses in its frame."""
        poses = {link: np.eye(4)}
        for joint in (joint for joint in self.below(link) if joint.kind == "fixed"):
            poses |= {name: joint.pose @ pose for name, pose in self.welded(joint.child).items()}
        return poses

    def moving_below(self, link: str) -> list[Joint]:
        return [joint for name in self.welded(link) for joint in self.below(name) if joint.kind != "fixed"]

    def shapes_on(self, link: str) -> list[Shape]:
        """With those of the links that are fixed below it, in its frame."""
        poses = self.welded(link)
        return [shape._replace(pose=pose @ shape.pose) for name, pose in poses.items() for shape in self.shapes[name]]

    def _find_root(self, afloat: dict[str, Any]) -> tuple[str, Any]:
        """Takes away the links that no joint holds, and those above the trunk that only hold it in place.

        `afloat` has the turns of those that are held by the world or a floating joint. Returns the root and its turn.
        """
        roots = [name for name in self.links if name not in self.joints]
        if not self.joints:
            raise InvalidRobot("it has no joints between its links. If it is a part, give the file that includes it.")
        for name in sorted(self.links.keys() - {name for root in roots for name in self._subtree(root)}):
            raise InvalidRobot(f"its joints go in a circle, above link {name!r}. Correct their parents.")
        weight = {root: sum(mass_of(self.links[name]) for name in self._subtree(root)) for root in roots}
        root = max(roots, key=lambda root: (bool(self.below(root)), weight[root], len([*self._subtree(root)])))
        for stray in (name for name in roots if name != root):
            if (stray not in afloat or self.below(stray)) and weight[stray] > _STRAY_MASS * weight[root]:
                problem = f"no joint holds link {stray!r}, which weighs {weight[stray]:g} kg"
                raise InvalidRobot(f"{problem}. A robot is one tree of links: add a joint, or remove that.")
            if self.links[stray].children:
                self._notices.add("What no joint holds is left out: {}.", stray)
            for name in list(self._subtree(stray)):
                self.joints.pop(name, None)
                del self.links[name]
        turn = afloat.get(root, np.eye(3))
        while len(below := self.below(root)) == 1 and below[0].kind == "fixed":
            if mass_of(self.links[root]) or self.links[root].find("collision", "visual"):
                break
            if not np.allclose(below[0].pose[:3, :3], np.eye(3)):
                below[0].pose[:3, 3] = 0  # its axes are the robot's, but a CAD origin may be anywhere
                break
            del self.links[root], self.joints[below[0].child]
            root = below[0].child
        return root, turn

    def is_a_wheel(self, joint: Joint) -> bool:
        """Whether it carries no other, and its link reaches about as far from its axis on every side."""
        corners = [shape.corners for shape in self.shapes_on(joint.child)]
        if joint.kind == "prismatic" or self.moving_below(joint.child) or not corners:
            return False
        across = np.linalg.svd([joint.axis])[2][1]
        ways = np.array([moved(turn_about(joint.axis, eighth * np.pi / 4), across) for eighth in range(8)])
        reach = (np.vstack(corners) @ ways.T).max(axis=0)
        return bool(reach.min() > _ROUND * reach.max())

    def _settle_ranges(self) -> None:
        """Exporters write 0 to 0 where no range was typed in, so that locks a joint only where the rest was."""
        has_ranges = any(joint.range and joint.range[0] < joint.range[1] for joint in self.joints.values())
        for joint in (joint for joint in self.joints.values() if joint.kind not in ("fixed", "continuous")):
            if joint.kind not in ("revolute", "prismatic"):
                kinds = listed(["revolute", "continuous", "prismatic", "fixed"])
                raise InvalidRobot(f"{joint.element.describe('type')} is no joint that it can have. Those are {kinds}.")
            lower, upper = joint.range or (np.inf, 0)
            if joint.range and lower > upper and joint.range not in ((0, -1), (1, -1)):  # pybullet's ways to say none
                joint.range = lower, upper = upper, lower
                self._notices.add("A lower limit above the upper is swapped with it: {}.", joint.name)
            is_a_wheel = self.is_a_wheel(joint)
            is_typed_in = has_ranges and (joint.kind == "prismatic" or joint.number("limit", "effort"))
            if lower == upper and (lower or (is_typed_in and not is_a_wheel and not joint.mimics)):
                joint.fix_at(lower)
                self._notices.add("A joint whose two limits are the same is fixed there: {}.", joint.name)
            elif lower >= upper or upper - lower > (_FULL_TURN if is_a_wheel else _ENDLESS):
                joint.range = None
                if lower >= upper and not (is_a_wheel or joint.mimics):
                    self._notices.add("No limits are set where the file has no range: {}.", joint.name)

    def _resolve_mimics(self) -> None:
        """Each then names the joint at the head of its chain."""
        named = {joint.name: joint for joint in self.joints.values()}
        for joint in named.values():
            seen = {joint.name}
            while joint.mimics and joint.kind != "fixed":
                name, multiplier, offset = joint.mimics
                if name not in named or name in seen:
                    problem = "which mimics it in turn" if name in seen else "which is no joint of it"
                    raise InvalidRobot(f"{joint.element.describe()} mimics {name!r}, {problem}. Correct that.")
                seen.add(name)
                if (leader := named[name]).kind == "fixed":
                    joint.fix_at(multiplier * (leader.range or (0, 0))[0] + offset)
                elif leader.mimics:
                    head, times, plus = leader.mimics
                    joint.mimics = head, multiplier * times, multiplier * plus + offset
                else:
                    break
