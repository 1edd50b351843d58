"""What a part says of the numbers that it observes. Their names, their mirror image and their noise follow."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.model.mirror import Mirror, Swap
from sweeprun.task.model.names import Names, numbered

VECTOR, SPIN = (1, -1, 1), (-1, 1, -1)  # in the body's frame
AS_ITS_TWIN = 0  # the sign with which the mirror maps the joint or the control that is read
SIMULATOR = "simulator"  # the sense of what no real robot can measure


class Observed(NamedTuple):
    name: str
    signs: Any = (1,)  # for each number of one reading: by what the left-right mirror multiplies it
    noise: float = 0.0  # for each radian of noise on a joint's angle
    field: str = ""  # of MjData, if there is a reading for each of several joints, controls or bodies
    indices: Any = ()  # of those, in the flattened field
    sense: str = ""  # by which the kwarg `senses` lets the policy see it. With none it always does
    is_past: bool = False  # it belongs to the history

    @property
    def size(self) -> int:
        return len(self.signs) * (len(self.indices) if self.field else 1)

    def places(self, data: mujoco.MjData) -> Any:
        return places(data, self.field).ravel()[integers(self.indices)]

    def columns(self, names: Names) -> list[str]:
        read = names.of_field(self.field) if self.field else []
        readings = [f"{self.name}/{read[index]}" for index in self.indices] if self.field else [self.name]
        return [column for reading in readings for column in numbered(reading, len(self.signs))]

    def mirrored(self, mirror: Mirror, data: mujoco.MjData) -> Swap:
        if not self.field:
            return Swap.in_place(self.signs)
        swap, signs = mirror.on_places(self.places(data)), np.array(self.signs)
        if len(signs) == 1:  # a plain value, which is mirrored about that of the stance
            return swap
        return swap.each_as(signs)._replace(signs=doubles(np.where(signs == AS_ITS_TWIN, swap.signs[:, None], signs)))


def unseen_and_past(observation: list[Observed], senses: str) -> list[list[int]]:
    """The columns that the policy may not see under that value of the kwarg, and those of the history."""
    columns = [each for each in observation for _ in range(each.size)]
    hidden = [senses != "all" and each.sense not in ("", *senses.split(",")) for each in columns]
    return [np.flatnonzero(chosen).tolist() for chosen in (hidden, [each.is_past for each in columns])]
