"""Converts a model from global coordinates to ones that are relative to each body."""

import math
import re
from collections.abc import Iterator

from sweeprun.errors import InvalidRobot
from sweeprun.robot.legacy.frames import AXES, NO_ROTATION, ORIGIN, Frame, Vector
from sweeprun.robot.legacy.values import ORIENTATIONS, Dialect, Values
from sweeprun.robot.markup import Element
from sweeprun.robot.model import Model

_PLACED = ("geom", "site", "camera", "joint", "light")
_PLACEMENT = ("pos", "fromto", "axis", "dir", *ORIENTATIONS)
# No MuJoCo release gave these a meaning in global coordinates.
_UNCONVERTIBLE = ("composite", "flexcomp", "frame", "replicate", "attach")
_DOWN = (0.0, 0.0, -1.0)


def make_local(model: Model) -> Iterator[str]:
    """Yields notices."""
    for element in model.elements(*_UNCONVERTIBLE):
        raise InvalidRobot(
            f'{element.describe()} cannot be converted from coordinate="global". '
            "Take it out, run `sweeprun upgrade`, and add it to the result."
        )
    for body in model.elements("body"):
        if re.search(r"\d[*/]\d", body.get("pos")):
            # MuJoCo 1 read up to the slash. It only says where the body's frame is, so any value gives the same robot.
            yield f'A body has pos="{body.get("pos")}", which is arithmetic. In global coordinates it moves nothing.'
            body.set("pos", re.sub(r"[*/]\S*", "", body.get("pos")))
    dialect = Dialect(model)
    body_frames = _convert_bodies(model, dialect)
    for section in model.root.find("equality"):
        for constraint in section.find("connect", "weld"):
            _convert_anchor(dialect.values(constraint, tag="equality"), body_frames)
    # An inherited placement was a different local one in each body, and is now written out in each.
    for default in dialect.defaults():
        if default.tag in _PLACED:
            default.unset(*_PLACEMENT)


def _convert_bodies(model: Model, dialect: Dialect) -> dict[str, Frame]:
    """Returns the world frames of the bodies, by name."""
    body_frames = {}
    pending = [(world, Frame(), "main") for world in reversed(model.root.find("worldbody"))]
    while pending:
        body, parent_frame, childclass = pending.pop()
        childclass = body.get("childclass") or childclass
        frame = parent_frame
        if body.tag == "body":
            frame = _world_frame(body, childclass, model, dialect)
            body_frames[body.get("name")] = frame
            _place(body, frame, parent_frame)
        for child in body.find(*_PLACED, "inertial"):
            _convert_part(dialect.values(child, childclass), frame)
        pending += [(child, frame, childclass) for child in reversed(body.find("body"))]
    body_frames.pop("", None)
    return body_frames


def _world_frame(body: Element, childclass: str, model: Model, dialect: Dialect) -> Frame:
    if body.get("pos").strip():
        return Values([body], dialect).frame()
    frame, exact = _implied_frame(body, childclass, dialect)
    if not exact and (user := _user_of_axes(body, childclass, model, dialect)):
        raise InvalidRobot(
            f"{body.describe()} has no pos, so its axes were those of its inertia, and {user.describe()} "
            "depends on them. Give the body a pos."
        )
    return frame


def _implied_frame(body: Element, childclass: str, dialect: Dialect) -> tuple[Frame, bool]:
    """Without `pos` a body took the frame of its inertia. That frame, and whether it is exactly MuJoCo's.

    For several geoms or a mesh, the principal axes are not reproduced. Any frame gives the same
    motion, so that matters only to values that are written in the body's own axes.
    """
    from_geoms = dialect.compiler.get("inertiafromgeom", "auto")
    inertials = [dialect.values(inertial) for inertial in body.find("inertial")]
    geoms = [dialect.values(geom, childclass) for geom in body.find("geom")]
    geoms = [geom for geom in geoms if _counts_towards_inertia(geom, dialect)]
    if inertials and not (from_geoms == "true" and geoms):
        return inertials[0].frame(), not inertials[0].has("fullinertia")
    if not geoms or from_geoms == "false":
        raise InvalidRobot(f"{body.describe()} has no pos, and no mass to take it from. Give it a pos.")
    if len(geoms) == 1:
        return geoms[0].frame(), not geoms[0].has("mesh")
    masses = [_mass(geom) for geom in geoms]
    if sum(masses) <= 0:
        return geoms[0].frame(), False
    positions = [geom.frame().pos for geom in geoms]
    centre = [sum(m * pos[axis] for m, pos in zip(masses, positions, strict=True)) / sum(masses) for axis in range(3)]
    return Frame(centre if all(map(math.isfinite, centre)) else ORIGIN), False


def _counts_towards_inertia(geom: Values, dialect: Dialect) -> bool:
    lowest, highest = Values(dialect.compilers[::-1], dialect).vector("inertiagrouprange", (0, 5))
    return lowest <= geom.vector("group", (0,))[0] <= highest


def _mass(geom: Values) -> float:
    if geom.has("mass"):
        return geom.vector("mass", (0.0,))[0]
    shape = geom.text("type", "sphere")
    a, b, c = geom.size()
    if geom.has("fromto"):
        half_length = math.dist(*geom.ends()) / 2
        b, c = (a, half_length) if shape in ("box", "ellipsoid") else (half_length, 0.0)
    ball = 4 / 3 * math.pi
    volumes = {
        "sphere": ball * a**3,
        "capsule": ball * a**3 + 2 * math.pi * a * a * b,
        "cylinder": 2 * math.pi * a * a * b,
        "ellipsoid": ball * a * b * c,
        "box": 8 * a * b * c,
    }
    return geom.vector("density", (1000.0,))[0] * volumes.get(shape, 0.0)


def _user_of_axes(body: Element, childclass: str, model: Model, dialect: Dialect) -> Element | None:
    """An element whose numbers are written in this body's own axes, if there is one."""
    turning = body.find("freejoint") + [
        joint for joint in body.find("joint") if dialect.values(joint, childclass).text("type") in ("ball", "free")
    ]
    joint_names = {joint.get("name") for joint in turning} - {""}
    for section in model.root.find("actuator", "keyframe", "equality"):
        for element in section.children:
            welded = body.get("name") and body.get("name") in (element.get("body1"), element.get("body2"))
            if (
                joint_names & {element.get("joint"), element.get("jointinparent")}
                or (turning and (element.get("qpos") or element.get("qvel")))
                or (welded and element.get("relpose"))
            ):
                return element
    return None


def _convert_part(part: Values, body: Frame) -> None:
    element = part.element
    if element.tag == "joint":
        kind = part.text("type", "hinge")
        if kind != "free":
            _write(element, "pos", body.point(part.vector("pos", ORIGIN)), ORIGIN)
        if kind in ("hinge", "slide"):
            _write(element, "axis", body.direction(part.vector("axis", AXES["z"])), AXES["z"])
    elif element.tag == "light":
        _write(element, "pos", body.point(part.vector("pos", ORIGIN)), ORIGIN)
        _write(element, "dir", body.direction(part.vector("dir", _DOWN)), _DOWN)
    elif part.has("fullinertia"):
        _write(element, "pos", body.point(part.vector("pos", ORIGIN)))
        _write(element, "fullinertia", body.inertia(part.vector("fullinertia", (0.0,) * 6)))
    elif part.has("fromto"):
        _convert_segment(part, body)
    else:
        _place(element, part.frame(), body)


def _convert_segment(part: Values, body: Frame) -> None:
    element, frame, (start, end) = part.element, part.frame(), part.ends()
    if not body.is_rotated:
        _write(element, "fromto", [*body.point(start), *body.point(end)])
        return
    # Two ends leave the roll about them open, and MuJoCo would settle it differently in a turned body.
    shape = part.text("type", "sphere")
    if shape not in ("capsule", "cylinder", "box", "ellipsoid"):
        raise part.fault("fromto", "only a capsule, cylinder, box or ellipsoid can have two ends")
    radius, half_length = part.size()[0], math.dist(start, end) / 2
    element.unset("fromto")
    _write(element, "size", (radius, radius, half_length) if shape in ("box", "ellipsoid") else (radius, half_length))
    _place(element, frame, body)


def _place(element: Element, frame: Frame, parent: Frame) -> None:
    _write(element, "pos", parent.point(frame.pos), ORIGIN)
    element.unset(*(name for name in ORIENTATIONS if name != "quat"))
    _write(element, "quat", parent.orientation(frame.quat), NO_ROTATION)


def _convert_anchor(constraint: Values, body_frames: dict[str, Frame]) -> None:
    element = constraint.element
    frame = body_frames.get(element.get("body1" if element.tag == "connect" else "body2"))
    if frame:
        _write(element, "anchor", frame.point(constraint.vector("anchor", ORIGIN)))


def _write(element: Element, name: str, numbers: Vector, implicit: Vector = ()) -> None:
    """Sets the attribute, unless it is absent and would only say what is implicit."""
    # 15 digits hide the rounding of a subtraction; adding 0.0 turns -0.0 into 0.0.
    rounded = [round(number, 15) + 0.0 for number in numbers]
    if name in element.attributes or rounded != list(implicit):
        element.set(name, " ".join(f"{number:.15g}" for number in rounded))
