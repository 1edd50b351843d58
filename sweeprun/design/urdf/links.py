"""A URDF's links as MuJoCo's bodies. Those that are fixed together become one, and no mass is lost or gained."""

from functools import reduce
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.facing import ADDED_ROOT
from sweeprun.design.inertia import Mass, quaternion_of
from sweeprun.design.urdf.elements import Notices, child, moved, note_slips, numbers, pose_of
from sweeprun.design.urdf.files import Files
from sweeprun.design.urdf.shapes import Shape, Shapes
from sweeprun.design.urdf.tree import Joint, Tree, mass_of
from sweeprun.encoding import to_text
from sweeprun.errors import InvalidRobot
from sweeprun.robot.markup import Document, Element

_TOKEN_MASS = 1e-4  # of the robot's, for a moving link that has none
_DENSITY = 500  # kg/m^3 of the box around a shape, which motors, plastic and air share
_SEEN_TO = ("meshdir", "strippath", "discardvisual", "fusestatic", "balanceinertia")  # by the import's own repairs
_INERTIA = (("ixx", "ixy", "ixz"), ("ixy", "iyy", "iyz"), ("ixz", "iyz", "izz"))
_LOOKS, _SOLIDS = 2, 3  # geom groups, of which viewers show the first


def read_robot(files: Files) -> Element:
    """Its <robot>, with any xacro expanded."""
    document = Document(to_text(files.gatherer.main_content.data), files.gatherer.label)
    used = [each for part in document.root.find("link", "joint") for each in part.walk()]
    has_expressions = any("${" in value for each in used for value in each.attributes.values())
    if has_expressions or any(each.tag.startswith(("xacro:", "macro")) for each in document.elements):
        from sweeprun.design.urdf.expanding import expanded

        document = expanded(document, files)
    return document.root


def _empty_spec(robot: Element, notices: Notices) -> Any:
    """With the settings of its <mujoco>."""
    top = ElementTree.Element("mujoco", model=robot.get("name") or "robot")
    left_out = "Of its <mujoco>, it is made without {}."
    SubElement(top, "compiler", angle="radian", inertiafromgeom="false")
    option = SubElement(top, "option", timestep="0.004", integrator="implicitfast")
    for part in (part for block in robot.find("mujoco") for part in block.children):
        if part.tag == "option":
            option.attrib.update(part.attributes)
            option.extend(ElementTree.Element("flag", flag.attributes) for flag in part.find("flag"))
        elif part.tag == "size":
            SubElement(top, "size", part.attributes)
        elif part.tag != "compiler":
            notices.add(left_out, f"<{part.tag}>")
        elif names := [name for name in part.attributes if name not in _SEEN_TO]:
            notices.add(left_out, *names)
    return mujoco.MjSpec.from_string(ElementTree.tostring(top, encoding="unicode"))


def _box_mass(shape: Shape) -> Mass:
    sides, turn = np.ptp(shape.bounds, axis=0), shape.pose[:3, :3]
    sides = sides.clip(0.02 * sides.max())
    mass = _DENSITY * sides.prod()
    return Mass(mass, shape.corners.mean(axis=0), turn @ np.diag(mass * sides**2 / 12) @ turn.T, turn)


class Links:
    """`spec` has a floating root and the shapes that collide. `shapes` and `joints` are by body.

    `frames` has each link's body, and its pose in that.
    """

    def __init__(self, files: Files) -> None:
        self.robot, self.notices = read_robot(files), files.notices
        note_slips(self.robot, self.notices)
        self._slips = " ".join(each for each in self.notices.sentences() if "Did you mean" in each)
        self._geoms, self._names = Shapes(self.robot, files), set[str]()
        self.tree = tree = Tree(self.robot, self._geoms, self.notices)
        self.spec, self.assets = _empty_spec(self.robot, self.notices), self._geoms.assets
        self.joints = {name: joint for name, joint in tree.joints.items() if joint.kind != "fixed"}
        self.shapes = {body: tree.shapes_on(body) for body in (tree.root, *self.joints)}
        self.frames = {name: (body, pose) for body in self.shapes for name, pose in tree.welded(body).items()}
        if not self.joints:
            raise InvalidRobot("it has no joint that could move. Give it revolute, continuous or prismatic ones.")
        if not any(self.shapes.values()):
            advice = self._slips or "Add some."
            raise InvalidRobot(f"none of its links has a <collision> or a <visual>, so it has no shape. {advice}")
        self._guessed = {} if self._slips or any(map(mass_of, tree.links.values())) else self._guess_masses()
        self._masses = self._weigh()
        self._make_limbs_solid()
        self._add_body(self.spec.worldbody, tree.root).add_freejoint(name=ADDED_ROOT)
        self.spec.assets = self.assets

    def parent_of(self, body: str) -> str:
        return self.frames[self.joints[body].parent][0]

    def chain_to(self, body: str) -> list[str]:
        """It and the bodies above it, without the trunk."""
        return [body, *self.chain_to(self.parent_of(body))] if body in self.joints else []

    def _guess_masses(self) -> dict[str, Mass]:
        """For a file that was made for a viewer. Each is in its body's frame."""
        guessed = {}
        for name, shapes in self.tree.shapes.items():
            if used := [shape for shape in shapes if shape.is_solid] or shapes:
                placed = [shape._replace(pose=self.frames[name][1] @ shape.pose) for shape in used]
                guessed[name] = reduce(Mass.plus, map(_box_mass, placed))
        total = sum(each.mass for each in guessed.values())
        self.notices.add(
            f"No link has a mass, so each weighs {_DENSITY} kg/m^3 of the boxes around its shapes: {total:.3g} kg"
            " in all. Give each an <inertial> for the real ones."
        )
        return guessed

    def _weigh(self) -> dict[str, float]:
        masses = {name: mass_of(link) for name, link in self.tree.links.items()}
        masses |= {name: each.mass for name, each in self._guessed.items()}
        if min(masses.values()) < 0 or not 1e-6 < (total := sum(masses.values())) < np.inf:
            raise InvalidRobot(
                f"its links have no mass, or a negative one. {self._slips or 'Give each an <inertial>.'}"
            )
        for body in self.shapes:
            if sum(masses[name] for name in self.tree.welded(body)) < total * 1e-7:
                masses[max(masses, key=masses.__getitem__)] -= _TOKEN_MASS * total
                masses[body] += _TOKEN_MASS * total
                self.notices.add("A link that moves needs a mass, so {} took a little from the heaviest.", body)
        return masses

    def _make_limbs_solid(self) -> None:
        """A limb whose end has no <collision> would pass through the floor. Where only the ends have, that is meant."""
        hollow = {body for body, shapes in self.shapes.items() if not any(shape.is_solid for shape in shapes)}
        ends = [body for body in self.joints if body in hollow and not self.tree.moving_below(body)]
        limbs = {body for end in ends if self.shapes[end] for body in self.chain_to(end)}
        for body, shapes in self.shapes.items():
            if shapes and body in hollow and (body in limbs or hollow == self.shapes.keys()):
                shapes += [shape._replace(is_solid=True) for shape in shapes]
                self.notices.add("Where a limb has no <collision>, its visuals collide: {}.", body)

    def _inertia(self, name: str, pose: Any) -> Any:
        """In the frame of its <inertial>, which has that pose."""
        given, mass = child(child(self.tree.links[name], "inertial"), "inertia"), self._masses[name]
        tensor = np.array([[numbers(given, each, 0) for each in row] for row in _INERTIA])
        corners = [moved(np.linalg.inv(pose), shape.corners) for shape in self.tree.shapes[name]]
        sides = np.ptp(np.vstack(corners), axis=0).clip(0.01) if corners else np.full(3, 0.02)
        moments, axes = np.linalg.eigh(tensor)
        least, middle, most = moments
        # No body has more inertia than its whole mass would at its far end.
        if least <= 1e-6 * mass * sides.min() ** 2 or (corners and least > 4 * mass * (sides @ sides)):
            if mass > 1e-3:
                self.notices.add("The inertia of {} is zero or impossible, so that of a box of its size is used.", name)
            return np.diag(mass * (sides @ sides - sides**2) / 12)
        if least + middle < 0.999 * most:
            self.notices.add("The inertia of {} is impossible, so its two smaller moments were raised.", name)
        return axes @ np.diag(moments + np.array([1, 1, 0]) * max(0, (most - least - middle) / 2)) @ axes.T

    def _mass(self, name: str) -> Mass:
        """In its body's frame."""
        if guess := self._guessed.get(name):
            return guess.times(self._masses[name] / guess.mass)
        own = pose_of(child(child(self.tree.links[name], "inertial"), "origin"))
        pose, tensor = self.frames[name][1] @ own, self._inertia(name, own)
        turn = pose[:3, :3]
        return Mass(self._masses[name], pose[:3, 3], turn @ (np.eye(3) * tensor.trace() / 2 - tensor) @ turn.T, turn)

    def _add_body(self, parent: Any, name: str) -> Any:
        body = parent.add_body(name=name)
        reduce(Mass.plus, [self._mass(link) for link in self.tree.welded(name) if self._masses[link]]).write(body)
        is_hidden = any(shape.mesh and not shape.is_solid for shape in self.shapes[name])
        for shape in (shape for shape in self.shapes[name] if shape.is_solid):
            geom = self._geoms.add_geom(self.spec, body, shape)
            geom.name, geom.group = self._new_name(shape), _SOLIDS * is_hidden
        for joint in self.tree.moving_below(name):
            self._add_joint(self._add_body(body, joint.child), joint)
        return body

    def _new_name(self, shape: Shape) -> str:
        name, count = shape.link, 1
        while name in self._names or name == "floor":
            count += 1
            name = f"{shape.link}_{count}"
        self._names.add(name)
        return name

    def _add_joint(self, body: Any, joint: Joint) -> None:
        pose = self.frames[joint.parent][1] @ joint.pose
        body.pos, body.quat = pose[:3, 3], quaternion_of(pose[:3, :3])
        kind = mujoco.mjtJoint.mjJNT_SLIDE if joint.kind == "prismatic" else mujoco.mjtJoint.mjJNT_HINGE
        added = body.add_joint(name=joint.name, type=kind, axis=joint.axis, range=joint.range or (0, 0))
        compat.add_damping(added, joint.number("dynamics", "damping"))
        added.frictionloss = joint.number("dynamics", "friction")
        if joint.mimics:
            leader, multiplier, offset = joint.mimics
            coupling = self.spec.add_equality(
                type=mujoco.mjtEq.mjEQ_JOINT, name=joint.name, name1=joint.name, name2=leader
            )
            coupling.objtype, coupling.data[:5] = mujoco.mjtObj.mjOBJ_JOINT, (offset, multiplier, 0, 0, 0)
            coupling.solref = (2 * self.spec.option.timestep, 1)

    def add_looks(self) -> None:
        """Last, since they make each compilation slower."""
        for name, shapes in self.shapes.items():
            for shape in (shape for shape in shapes if not shape.is_solid):
                self._geoms.add_geom(self.spec, self.spec.body(name), shape).group = _LOOKS
        self.spec.assets = self.assets
