"""Rigid frames and MJCF's ways to state an orientation. Quaternions are (w, x, y, z)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Vector = Sequence[float]

ORIGIN = (0.0, 0.0, 0.0)
NO_ROTATION = (1.0, 0.0, 0.0, 0.0)
AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_TINY = 1e-14


class Frame(NamedTuple):
    """A position and orientation in the world. Its methods take world values into the frame."""

    pos: Vector = ORIGIN
    quat: Vector = NO_ROTATION

    @property
    def is_rotated(self) -> bool:
        return any(self.quat[1:])

    def direction(self, vector: Vector) -> Vector:
        return rotate(inverse(self.quat), vector) if self.is_rotated else vector

    def point(self, point: Vector) -> Vector:
        return self.direction(subtract(point, self.pos))

    def orientation(self, quat: Vector) -> Vector:
        return multiply(inverse(self.quat), quat)

    def inertia(self, full: Vector) -> Vector:
        """An inertia tensor in MJCF's order: xx, yy, zz, xy, xz, yz."""
        xx, yy, zz, xy, xz, yz = full
        rows = ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))
        x, y, z = (rotate(self.quat, axis) for axis in AXES.values())
        pairs = ((x, x), (y, y), (z, z), (x, y), (x, z), (y, z))
        return [dot(left, [dot(row, right) for row in rows]) for left, right in pairs]


def subtract(a: Vector, b: Vector) -> Vector:
    return [p - q for p, q in zip(a, b, strict=True)]


def dot(a: Vector, b: Vector) -> float:
    return sum(p * q for p, q in zip(a, b, strict=True))


def cross(a: Vector, b: Vector) -> Vector:
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def unit(vector: Vector) -> Vector:
    """Raises ValueError for a vector that is too short to have a direction."""
    length = math.hypot(*vector)
    if length < _TINY:
        raise ValueError("it gives no direction")
    return [value / length for value in vector]


def inverse(quat: Vector) -> Vector:
    return (quat[0], -quat[1], -quat[2], -quat[3])


def multiply(a: Vector, b: Vector) -> Vector:
    turn = cross(a[1:], b[1:])
    return (a[0] * b[0] - dot(a[1:], b[1:]), *(a[0] * b[i] + b[0] * a[i] + turn[i - 1] for i in (1, 2, 3)))


def rotate(quat: Vector, vector: Vector) -> Vector:
    return multiply(multiply(quat, (0.0, *vector)), inverse(quat))[1:]


def from_axis_angle(axis: Vector, radians: float) -> Vector:
    return (math.cos(radians / 2), *(math.sin(radians / 2) * value for value in unit(axis)))


def from_euler(radians: Vector, sequence: str) -> Vector:
    quat: Vector = NO_ROTATION
    for letter, angle in zip(sequence, radians, strict=True):
        step = from_axis_angle(AXES[letter.lower()], angle)
        # Lower-case axes turn with the frame; upper-case ones stay fixed.
        quat = multiply(quat, step) if letter.islower() else multiply(step, quat)
    return quat


def from_z_axis(direction: Vector) -> Vector:
    """The smallest rotation that takes z to `direction`; about x, when it points straight down."""
    x, y, z = unit(direction)
    sine = math.hypot(x, y)
    return from_axis_angle((-y, x, 0.0) if sine > 1e-10 else AXES["x"], math.atan2(sine, z))


def from_xy_axes(x_axis: Vector, y_axis: Vector) -> Vector:
    x = unit(x_axis)
    z = unit(cross(x, y_axis))
    y = cross(z, x)
    # Each row is the quaternion times four times one of its components: the largest is the most exact.
    rows = (
        (1 + x[0] + y[1] + z[2], y[2] - z[1], z[0] - x[2], x[1] - y[0]),
        (y[2] - z[1], 1 + x[0] - y[1] - z[2], y[0] + x[1], z[0] + x[2]),
        (z[0] - x[2], y[0] + x[1], 1 - x[0] + y[1] - z[2], z[1] + y[2]),
        (x[1] - y[0], z[0] + x[2], z[1] + y[2], 1 - x[0] - y[1] + z[2]),
    )
    return unit(rows[max(range(4), key=lambda index: rows[index][index])])
