"""In global coordinates a body could leave out `pos`, and then took the frame of its inertia."""

import math

from sweeprun.errors import InvalidRobot
from sweeprun.robot.legacy.frames import ORIGIN, Frame
from sweeprun.robot.legacy.values import Dialect, Values
from sweeprun.robot.markup import Element


def implied_frame(body: Element, childclass: str, dialect: Dialect) -> tuple[Frame, bool]:
    """The body's frame, and whether it is exactly the one that MuJoCo used to choose.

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
