"""Closes the loops that URDF had to cut, and finds the joints in them that only follow."""

import itertools
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.design.inertia import quaternion_of
from sweeprun.design.urdf.elements import child, moved, numbers, pose_from, pose_of, text_in, turn_about
from sweeprun.design.urdf.links import Links
from sweeprun.design.urdf.shapes import size_of
from sweeprun.design.urdf.tree import Joint

_CLOSING, _ITS_END = re.compile("closing|closed_?loop", re.I), re.compile(r"_[12ab](_link|_frame)?$", re.I)
_PARALLEL = 0.999  # the cosine between two axes
_MEETING = 0.1  # of a link's length: how far its tip may be from another link, to be pinned to it
_NOTHING = 0.01  # of the most that any joint of a loop moves its ends


class Loop(NamedTuple):
    name: str
    bodies: tuple[str, str]
    poses: tuple[Any, Any]  # of the two frames that meet, each in its body
    axis: Any = None  # of a pin, in those frames. None for a ball
    is_a_weld: bool = False


class Linkage:
    """The robot's loops, in the file's own pose."""

    def __init__(self, links: Links) -> None:
        self._links, self._poses = links, {links.tree.root: np.eye(4)}
        for body in sorted(links.joints, key=lambda body: len(links.chain_to(body))):
            joint = links.joints[body]
            self._poses[body] = self._pose_of(joint.parent) @ joint.pose
        self._middle = np.mean([pose[:3, 3] for pose in self._poses.values()], axis=0)
        found = [*self._between_frames(), *self._of_gazebo(), *self._of_joints()] or [*self._of_meeting_tips()]
        self.loops = [self._in_plane(loop) for loop in found if loop.bodies[0] != loop.bodies[1]]

    def _pose_of(self, link: str) -> Any:
        body, pose = self._links.frames[link]
        return self._poses[body] @ pose

    def places(self) -> dict[str, Any]:
        return {link: self._pose_of(link)[:3, 3] for link in self._links.frames}

    def _axis_of(self, body: str) -> Any:
        return self._poses[body][:3, :3] @ self._links.joints[body].axis

    def _sides(self, first: str, second: str) -> list[list[str]]:
        """The bodies from each of the two up to where their chains join."""
        chains = [self._links.chain_to(body) for body in (first, second)]
        return [[body for body in own if body not in other] for own, other in (chains, chains[::-1])]

    def _loop(self, name: str, ends: dict[str, Any], axis: Any = None, kind: str = "revolute") -> Iterator[Loop]:
        """`ends` has a pose in each of two links."""
        if len(ends) != 2 or kind not in ("revolute", "continuous", "ball", "spherical", "universal", "fixed"):
            self._links.notices.add("A loop that is no pin, ball or weld of two links is left open: {}.", name)
            return
        (first, at), (second, to) = (self._links.frames[link] for link in ends)
        poses = [frame @ pose for frame, pose in zip((at, to), ends.values(), strict=True)]
        is_a_pin = kind in ("revolute", "continuous")
        yield Loop(name, (first, second), (poses[0], poses[1]), axis if is_a_pin else None, kind == "fixed")

    def _at(self, pose: Any, *links: str) -> dict[str, Any]:
        """A pose in the world, in the frame of each."""
        return {link: np.linalg.inv(self._pose_of(link)) @ pose for link in links if link in self._links.frames}

    def _between_frames(self) -> Iterator[Loop]:
        """onshape-to-robot writes closing_NAME_1 and _2, and for a pin the same with _z, further along its axis."""
        frames = self._links.frames
        left = {link for link in frames if _CLOSING.match(link) and not link.endswith("_z")} - self._links.joints.keys()

        def unlikeness(pair: tuple[str, ...]) -> tuple[bool, float]:
            """People name them in other ways too, and then the nearest two belong together."""
            first, second = (self._pose_of(link)[:3, 3] for link in pair)
            return len({_ITS_END.sub("", link) for link in pair}) > 1, float(np.linalg.norm(first - second))

        for pair in sorted(itertools.combinations(sorted(left), 2), key=unlikeness):
            if {*pair} <= left and frames[pair[0]][0] != frames[pair[1]][0]:
                left -= {*pair}
                axis = np.array([0, 0, 1.0]) if all(f"{link}_z" in frames for link in pair) else None
                yield from self._loop(pair[0], dict.fromkeys(pair, np.eye(4)), axis)
        for link in sorted(left):
            self._links.notices.add("A closing frame with no partner closes no loop: {}.", link)

    def _of_gazebo(self) -> Iterator[Loop]:
        """An SDF joint, whose pose is in its child's frame, or a plugin for a fixed one, or pegasus's for a pin."""
        frames = self._links.frames
        for each in (each for block in self._links.robot.find("gazebo") for each in block.find("joint", "plugin")):
            is_fixed = each.tag == "plugin" and "detachable" in each.get("name").lower()
            tags = ("parent_link", "child_link") if is_fixed else ("parent", "child")
            parent, end = (text_in(child(each, tag)).rpartition("::")[2] for tag in tags)
            name = each.get("name") if each.tag == "joint" else end if is_fixed else text_in(child(each, "joint"))
            if {parent, end} & {"", "world"} or (each.tag == "plugin" and not name):
                continue
            for link in (link for link in (parent, end) if link not in frames and not is_fixed):
                advice = "".join(f" Did you mean {near}?" for near in get_close_matches(link, frames, n=1))
                self._links.notices.add(f"{each.describe()} names the link {{}}, which it lacks.{advice}", link)
            given, axis = child(each, "pose"), child(child(each, "axis"), "xyz")
            place, base = numbers(given, None, *[0] * 6), given.get("relative_to") if given else ""
            place[:3] += numbers(child(each, "position"), None, 0, 0, 0)
            base = next((link for link in (base, end) if link in frames), self._links.tree.root)
            pose, way = self._pose_of(base) @ pose_from(place[:3], place[3:]), numbers(axis, None, 0, 0, 1)
            if text_in(child(child(each, "axis"), "use_parent_model_frame")) in ("1", "true"):
                way = way @ pose[:3, :3]
            kind = "fixed" if is_fixed else each.get("type", "ball")  # pegasus's axis is in its code, and varies
            yield from self._loop(name, self._at(pose, parent, end), way, kind)

    def _of_joints(self) -> Iterator[Loop]:
        """A link's second parent, and the <loop_joint> of Isaac Sim."""
        for joint, pose in self._links.tree.second_parents.items():
            ends = {joint.parent: joint.pose, joint.child: pose}
            yield from self._loop(joint.name, ends, joint.axis, joint.kind)
        for each in self._links.robot.find("loop_joint"):
            ends = {end.get("link"): pose_of(end) for end in each.find("link1", "link2")}
            yield from self._loop(each.get("name"), {link: ends[link] for link in ends if link in self._links.frames})

    def _tip_of(self, body: str) -> Any:
        """From its joint to the far end of its shapes."""
        corners = moved(self._poses[body], np.vstack([shape.corners for shape in self._links.shapes[body]]))
        axis, corners = self._axis_of(body), corners - self._poses[body][:3, 3]
        middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        way = middle - axis * (middle @ axis)
        return way * (corners @ way).max() / max(way @ way, 1e-18) + axis * (middle @ axis)

    def _are_a_five_bar(self, sides: list[list[str]]) -> bool:
        bodies = [body for side in sides for body in side]
        return [len(side) for side in sides] == [2, 2] and self._are_parallel(bodies, self._axis_of(bodies[0]))

    def _are_parallel(self, bodies: list[str], axis: Any) -> bool:
        hinges = [body for body in bodies if self._links.joints[body].kind != "prismatic"]
        return hinges == bodies and all(abs(self._axis_of(body) @ axis) > _PARALLEL for body in bodies)

    def _of_meeting_tips(self) -> Iterator[Loop]:
        """Five-bar legs whose file leaves the pins to a script: two limbs in one plane, one ending on the other."""
        links, pinned = self._links, set[str]()
        ends = [body for body in links.joints if links.shapes[body] and not links.tree.moving_below(body)]
        # Fingers meet too, but further from the trunk.
        tips = {body: self._tip_of(body) for body in ends if len(links.chain_to(body)) <= 3}
        for first, second in itertools.permutations(sorted(tips, key=lambda body: tips[body] @ tips[body]), 2):
            if {first, second} & pinned or not self._are_a_five_bar(self._sides(first, second)):
                continue
            pin, start, along = self._poses[first][:3, 3] + tips[first], self._poses[second][:3, 3], tips[second]
            nearest = start + along * np.clip((pin - start) @ along / max(along @ along, 1e-18), 0.5, 1)
            reach = _MEETING * np.linalg.norm(along)
            # The two legs of a planar walker also meet, but in the middle of it.
            if np.linalg.norm(pin - nearest) < reach < abs((pin - self._middle) @ self._axis_of(first)):
                pinned |= {first, second}
                links.notices.add("A tip that lies on another link is pinned to it, as a five-bar leg's: {}.", first)
                yield from self._loop(first, self._at(pose_from(pin), first, second))

    def _lies_on(self, rod: str, body: str) -> bool:
        """Whether the rod's tip does, with parallel hinges all the way round, and off the robot's middle."""
        sides, axis, tip = self._sides(rod, body), self._axis_of(rod), self._tip_of(rod)
        pin, bodies, gap = self._poses[rod][:3, 3] + tip, sides[0] + sides[1], np.inf
        for shape in self._links.shapes[body]:
            at = moved(np.linalg.inv(self._poses[body] @ shape.pose), pin)
            gap = min(gap, float(np.linalg.norm(at - at.clip(*np.sort(shape.bounds, axis=0)))))
        is_near = gap < _MEETING * np.linalg.norm(tip) < abs((pin - self._middle) @ axis)
        return bool(is_near) and len(bodies) > 2 and self._are_parallel(bodies, axis)

    def doubt_open_loops(self, loose: list[Joint]) -> Iterator[Joint]:
        """Those of a link and a rod in no loop, if the rod ends on it, or is beside it while it is loose."""
        links, closed = self._links, self.moves()
        joints = [each for body, each in links.joints.items() if links.shapes[body] and not links.tree.is_a_wheel(each)]
        rods = [each for each in joints if each not in closed and not links.tree.moving_below(each.child)]
        for joint, rod in itertools.product(joints, rods):
            axis, way = self._axis_of(joint.child), (self._poses[rod.child] - self._poses[joint.child])[:3, 3]
            if joint.child in links.chain_to(rod.child) or abs(axis @ self._axis_of(rod.child)) < 0.99:
                continue
            reach = sum(size_of(links.shapes[each.child]) for each in (joint, rod))
            is_beside = joint in loose and joint not in rods and abs(way @ axis) < 0.15 * reach
            if np.linalg.norm(way) < reach and (is_beside or self._lies_on(rod.child, joint.child)):
                text = "A loop seems to be open: nothing holds {}. To close it, fix an empty link to each side of the"
                text += " missing pin, named closing_NAME_1 and closing_NAME_2."
                links.notices.add(text, f"{joint.child} to {rod.child}")
                yield from (joint, rod)

    def _turn(self, body: str, old: Any, new: Any) -> None:
        """Makes its joint start where it has turned the one direction into the other."""
        joint, axis = self._links.joints[body], self._axis_of(body)
        angle = float(np.arctan2(np.cross(old, new) @ axis, old @ new - (old @ axis) * (new @ axis)))
        before, turn = self._poses[body], turn_about(joint.axis, angle)
        for each in (each for each in self._links.joints if body in self._links.chain_to(each)):
            self._poses[each] = before @ turn @ np.linalg.inv(before) @ self._poses[each]
        placed = np.linalg.inv(self._poses[self._links.parent_of(body)]) @ self._poses[body]
        self._links.spec.body(body).quat, self._links.spec.joint(joint.name).ref = quaternion_of(placed[:3, :3]), angle

    def _unfold(self, loop: Loop, sides: list[list[str]], turn: Any) -> None:
        """A five-bar whose two sides lie on each other would move as one stick. It starts as a kite instead."""
        (knee, hip), (other_knee, _) = ([self._poses[body][:3, 3] for body in side] for side in sides)
        axis, pin = self._axis_of(sides[0][0]), self._end_of(loop, 0)[:3, 3]
        upper, lower, apart = np.linalg.norm(np.cross([knee - hip, pin - knee, other_knee - knee], axis), axis=1)
        if apart > _MEETING * upper or not upper:
            return
        down = np.cross(axis, np.cross(knee - hip, axis)) / upper
        if down @ turn[2] > 0.9 and not any(self._links.joints[side[1]].range for side in sides):
            down = -down  # motors that turn all the way round have their zero anywhere
        width = min(upper, 0.6 * lower)
        ahead, offsets = np.cross(axis, down), [abs((each - self._middle) @ axis) for each in (knee, other_knee)]
        ahead *= 1 if ahead @ turn[0] >= 0 else -1
        signs = (1, -1) if offsets[0] >= offsets[1] else (-1, 1)  # the outer knee leads, so left mirrors right
        for end, ((shin, thigh), sign) in enumerate(zip(sides, signs, strict=True)):
            out = sign * width * ahead
            self._turn(thigh, knee - hip, out + down * np.sqrt(upper**2 - width**2))
            old = self._end_of(loop, end)[:3, 3] - self._poses[shin][:3, 3]
            self._turn(shin, old, down * np.sqrt(lower**2 - width**2) - out)

    def _in_plane(self, loop: Loop) -> Loop:
        """Its two frames may be on the two faces of a part, and parallel hinges could never close that gap."""
        bodies = [body for side in self._sides(*loop.bodies) for body in side]
        if not self._are_parallel(bodies, axis := self._axis_of(bodies[0])):
            return loop
        across = pose_from(axis * (axis @ (self._end_of(loop, 0) - self._end_of(loop, 1))[:3, 3]))
        moved_end = np.linalg.inv(self._poses[loop.bodies[1]]) @ across @ self._end_of(loop, 1)
        return loop._replace(poses=(loop.poses[0], moved_end))

    def _end_of(self, loop: Loop, end: int) -> Any:
        return self._poses[loop.bodies[end]] @ loop.poses[end]

    def _points_of(self, loop: Loop) -> list[Any]:
        """Those that are held together, in its two frames. Parallel hinges keep a pin straight by themselves."""
        bodies = [body for side in self._sides(*loop.bodies) for body in side]
        lever = max(np.linalg.norm(self._poses[body][:3, 3] - self._end_of(loop, 0)[:3, 3]) for body in bodies)
        if loop.is_a_weld:
            return [np.zeros(3), *np.eye(3)[:2] * lever / 2]
        axis = None if loop.axis is None else loop.axis / np.linalg.norm(loop.axis)
        if axis is None or self._are_parallel(bodies, self._end_of(loop, 0)[:3, :3] @ axis):
            return [np.zeros(3)]
        return [np.zeros(3), axis * lever / 2]

    def close(self, turn: Any) -> None:
        """The rows of `turn` are the robot's forward, left and up."""
        spec, pairs = self._links.spec, set[tuple[str, ...]]()
        for loop in self.loops:
            if self._are_a_five_bar(sides := self._sides(*loop.bodies)):
                self._unfold(loop, sides, turn)
            for point in self._points_of(loop):
                name = f"{loop.name}_loop_{len(spec.equalities) + 1}"
                for end, body, pose in zip("ab", loop.bodies, loop.poses, strict=True):
                    spec.body(body).add_site(name=f"{name}{end}", pos=moved(pose, point), group=4)
                pin = spec.add_equality(type=mujoco.mjtEq.mjEQ_CONNECT, name=name, name1=f"{name}a", name2=f"{name}b")
                pin.objtype, pin.solref = mujoco.mjtObj.mjOBJ_SITE, (2 * spec.option.timestep, 1)
                pin.solimp[:2] = 0.99  # a light rod bears the whole robot
            base = self._links.parent_of((sides[0] or sides[1])[-1])
            pairs |= {*itertools.combinations(sorted([base, *sides[0], *sides[1]]), 2)}
        for first, second in sorted(pairs):  # they are made to slide past each other
            spec.add_exclude(bodyname1=first, bodyname2=second)

    def moves(self) -> dict[Joint, Any]:
        """For each joint in a loop, how a move of it parts the points that all the loops hold together."""
        points = [(loop, moved(self._end_of(loop, 0), point)) for loop in self.loops for point in self._points_of(loop)]
        moves: dict[Joint, Any] = {}
        for row, (loop, point) in enumerate(points):
            for sign, side in zip((1, -1), self._sides(*loop.bodies), strict=True):
                for body in side:
                    joint, axis = self._links.joints[body], self._axis_of(body)
                    move = axis if joint.kind == "prismatic" else np.cross(axis, point - self._poses[body][:3, 3])
                    moves.setdefault(joint, np.zeros((len(points), 3)))[row] = sign * move
        return moves


def followers(moves: dict[Joint, Any], order: list[Joint]) -> list[Joint]:
    """As few as let the loops move, taken in that order. A motor on each would only fight the others."""
    found: list[Joint] = []
    least = _NOTHING * max((np.linalg.norm(move) for move in moves.values()), default=0)

    def rank(joints: list[Joint]) -> int:
        return int(np.linalg.matrix_rank([moves[joint].ravel() for joint in joints], tol=least)) if joints else 0

    for joint in order:
        if rank([*found, joint]) > rank(found) or not rank([joint]):  # the second only spins a rod or a pin
            found.append(joint)
    return found
