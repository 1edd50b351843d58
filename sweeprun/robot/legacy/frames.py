"""Rigid frames, and those of MJCF's ways to state an orientation that scipy lacks."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

ORIGIN = (0.0, 0.0, 0.0)
NO_ROTATION = (1.0, 0.0, 0.0, 0.0)


class Frame(NamedTuple):
    """A position and orientation in the world. Its methods take world values into the frame."""

    pos: Any = ORIGIN
    turn: Any = Rotation.identity()

    def direction(self, vector: Any) -> Any:
        return self.turn.inv().apply(vector)

    def point(self, point: Any) -> Any:
        return self.direction(np.subtract(point, self.pos))

    def inertia(self, full: Any) -> Any:
        """An inertia tensor in MJCF's order: xx, yy, zz, xy, xz, yz."""
        tensor, axes = np.take(full, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]), self.turn.as_matrix()
        return (axes.T @ tensor @ axes)[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]


def unit(vector: Any) -> Any:
    """Raises ValueError for a vector that is too short to have a direction."""
    if (length := math.hypot(*vector)) < 1e-14:
        raise ValueError("it gives no direction")
    return np.divide(vector, length)


def from_euler(radians: Any, sequence: str) -> Any:
    turn = Rotation.identity()
    for letter, angle in zip(sequence, radians, strict=True):
        step = Rotation.from_euler(letter, angle)
        # Lower-case axes turn with the frame; upper-case ones stay fixed.
        turn = turn * step if letter.islower() else step * turn
    return turn


def from_z_axis(direction: Any) -> Any:
    """The smallest rotation that takes z to `direction`; about x, when it points straight down."""
    x, y, z = unit(direction)
    sine = math.hypot(x, y)
    return Rotation.from_rotvec(unit((-y, x, 0) if sine > 1e-10 else (1, 0, 0)) * math.atan2(sine, z))


def from_xy_axes(x_axis: Any, y_axis: Any) -> Any:
    x = unit(x_axis)
    z = unit(np.cross(x, y_axis))
    return Rotation.from_matrix(np.column_stack([x, np.cross(z, x), z]))
