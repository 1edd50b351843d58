"""A joint's motor and gear, as the joint feels them. A robot's file keeps these figures in `<custom>`."""

from typing import NamedTuple

import mujoco

from sweeprun.task.model.body import plain_name

PREFIX = "sweeprun/motor/"  # then the joint's name


class Rating(NamedTuple):
    peak: float
    top_speed: float
    corner_speed: float = 0.0
    continuous: float = 0.0  # 0 if it is not known
    heat: float = 0.0  # watts for each squared newton metre
    drag: float = 0.0  # where MuJoCo has no DC motor, the joint's damping that stands for its loss of torque

    @property
    def slope(self) -> float:
        return self.peak / (self.top_speed - self.corner_speed)


def ratings_of(model: mujoco.MjModel) -> dict[str, Rating]:
    """By the joint's name."""
    names = {index: plain_name(model, "numeric", index) for index in range(model.nnumeric)}
    return {
        name.removeprefix(PREFIX): Rating(*model.numeric(index).data.tolist())
        for index, name in names.items()
        if name.startswith(PREFIX)
    }
