"""What the policy observes: a list of named parts, which the kernel and the exported player both follow."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.kernels.primitives import Pointer, Sim, doubles, integers, kernel, places, velocity_at
from sweeprun.task.locomotor.noise import limb_joints
from sweeprun.task.locomotor.rules import START_HEIGHT, STEPS, YAW, Locomotor, Senses, X, Y, Z
from sweeprun.task.model.body import BALL, HINGE, Body, is_wheel
from sweeprun.task.model.ground import NO_GROUND, ground_height
from sweeprun.task.model.mirror import Mirror, Swap
from sweeprun.task.model.names import Names, numbered
from sweeprun.task.model.posture import FORWARD, LEFT, LEVEL, UP, body_axis

# Each kind of part, with the numbers that one reading of it gives. Vectors are in the body's frame.
KINDS = {
    "value": 1,  # as it is
    "angle": 2,  # its sine and cosine
    "height": 1,  # above the ground, less that at the start
    "direction": 3,  # a fixed one of the world's, which `numbers` gives
    "velocity": 3,  # the trunk's
    "spin": 3,
    "beat": 2,  # a sine and a cosine that advance by `numbers[0]` radians in each control step
    "place": 3,  # of a body, from the centre of mass
    "ground": 1,  # its height, each of `numbers` metres ahead
    "target": 4,  # the way to the x and y in two slots, and how far that is in units of `numbers[0]`, up to 2
}
_VALUE, _ANGLE, _HEIGHT, _DIRECTION, _VELOCITY, _SPIN, _BEAT, _PLACE, _GROUND, _TARGET = range(len(KINDS))
_SLOT = len(KINDS)  # a value in the task's state
STATE = "state"
# The beat changes sign, so that the two sides can take turns.
_SIGNS_IN_THE_MIRROR = {
    **dict.fromkeys(("direction", "velocity", "place"), (1, -1, 1)),
    "spin": (-1, 1, -1),
    "beat": (-1, -1),
    "target": (1, -1, 1, 1),
}
_SCAN_LENGTHS = (-0.5, 0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)


class Part(NamedTuple):
    name: str
    kind: str
    field: str = ""  # of MjData, or else STATE. The exported player reads that as its own attribute of the part's name
    indices: Any = ()  # into the flattened field: a reading for each
    numbers: Any = ()
    signs: Any = ()  # of a goal's values in the mirror

    @property
    def size(self) -> int:
        readings = len(self.indices) if self.field else len(self.numbers) if self.kind == "ground" else 1
        return KINDS[self.kind] * readings


def parts_of_body(stance: Body, beat: float, last_action_slot: int, *, scans: bool) -> list[Part]:
    """All that does not depend on the goal."""
    model, joints = stance.model, limb_joints(stance)
    endless = [
        j for j in joints if model.jnt_type[j] == HINGE and not model.jnt_limited[j] and not model.jnt_stiffness[j]
    ]
    positions = [
        model.jnt_qposadr[j] + np.arange(4 if model.jnt_type[j] == BALL else 1) for j in joints if j not in endless
    ]
    return [
        Part("height", "height"),
        Part("up", "direction", numbers=(0.0, 0.0, 1.0)),
        Part("velocity", "velocity"),
        Part("spin", "spin"),
        # Without a beat, a policy that was always shaken by its noise may stand still for ever once that is off.
        Part("beat", "beat", numbers=(beat,)),
        Part("other_trunks", "place", "xipos", 3 * integers(stance.trunks[1:])),
        Part("joint_positions", "value", "qpos", integers(*positions)),
        Part("joint_velocities", "value", "qvel", np.flatnonzero(np.isin(model.dof_jntid, joints))),
        Part("activations", "value", "act", range(model.na)),
        Part("endless_joints", "angle", "qpos", model.jnt_qposadr[[j for j in endless if not is_wheel(stance, j)]]),
        Part("last_action", "value", STATE, range(last_action_slot, last_action_slot + model.nu)),
        Part("height_scan", "ground", numbers=doubles(_SCAN_LENGTHS if scans else ()) * stance.length),
    ]


def senses_of(parts: Sequence[Part], data: mujoco.MjData) -> Senses:
    at = [
        places(data, part.field).ravel()[integers(part.indices)] if part.field not in ("", STATE) else part.indices
        for part in parts
    ]
    kinds = [_SLOT if (part.kind, part.field) == ("value", STATE) else list(KINDS).index(part.kind) for part in parts]
    numbers = [part.numbers for part in parts]
    ends = (integers(0, np.cumsum([*map(len, each)])) for each in (at, numbers))
    return Senses(integers(kinds), integers(*at), doubles(*numbers), *ends)


def columns_of(part: Part, names: Names) -> list[str]:
    if part.name == "last_action":
        return [f"{part.name}/{name}" for name in names.controls]
    if part.field in ("", STATE):
        return numbered(part.name, part.size)
    read = names.of_field(part.field)
    return [name for index in part.indices for name in numbered(f"{part.name}/{read[index]}", KINDS[part.kind])]


def in_the_mirror(part: Part, mirror: Mirror, data: mujoco.MjData) -> Swap:
    signs = part.signs or _SIGNS_IN_THE_MIRROR.get(part.kind, [1] * part.size)
    if part.field in ("", STATE):
        return mirror.action if part.name == "last_action" else Swap.in_place(signs)
    swap = mirror.on_places(places(data, part.field).ravel()[integers(part.indices)])
    if part.kind == "angle":
        return swap.each_as((1, 1))._replace(signs=doubles([(sign, 1) for sign in swap.signs]))
    return swap if part.kind == "value" else swap.each_as(signs)


@kernel
def _in_body_frame(robot: Locomotor, sim: Sim, out: Pointer, n: int, x: float, y: float, z: float) -> int:
    """Writes a vector of the world's at `out[n]`, and returns the next free place."""
    for which in (FORWARD, LEFT, UP):
        axis = body_axis(robot.posture, sim.memory, which)
        out[n + which] = axis[0] * x + axis[1] * y + axis[2] * z
    return n + 3


@kernel
def _read_place(robot: Locomotor, sim: Sim, out: Pointer, n: int, kind: int, at: int, numbers: Pointer) -> int:
    memory, state = sim.memory, sim.state
    if kind == _PLACE:
        x, y, z = memory[at] - state[X], memory[at + 1] - state[Y], memory[at + 2] - state[Z]
        return _in_body_frame(robot, sim, out, n, x, y, z)
    if kind == _ANGLE:
        out[n], out[n + 1] = math.sin(memory[at]), math.cos(memory[at])
        return n + 2
    if kind == _TARGET:
        x, y = state[at] - state[X], state[at + 1] - state[Y]
        away = max(math.hypot(x, y), 1e-12)
        n = _in_body_frame(robot, sim, out, n, x / away, y / away, 0.0)
        out[n] = min(away / numbers[0], 2.0)
    else:
        out[n] = state[at] if kind == _SLOT else memory[at]
    return n + 1


@kernel
def observe(robot: Locomotor, sim: Sim, out: Pointer) -> None:
    memory, state, senses, spin, n = sim.memory, sim.state, robot.senses, robot.spin_at, 0
    for part in range(senses.kinds.size):
        kind, numbers = senses.kinds[part], senses.numbers[senses.number_ends[part] : senses.number_ends[part + 1]]
        if kind == _HEIGHT:
            out[n], n = state[Z] - state[LEVEL] - state[START_HEIGHT], n + 1
        elif kind == _DIRECTION:
            n = _in_body_frame(robot, sim, out, n, numbers[0], numbers[1], numbers[2])
        elif kind == _VELOCITY:
            at = robot.posture.position_at
            x, y, z = velocity_at(memory, spin, robot.pivot_at, memory[at], memory[at + 1], memory[at + 2])
            n = _in_body_frame(robot, sim, out, n, x, y, z)
        elif kind == _SPIN:
            n = _in_body_frame(robot, sim, out, n, memory[spin], memory[spin + 1], memory[spin + 2])
        elif kind == _BEAT:
            out[n], out[n + 1], n = math.sin(numbers[0] * state[STEPS]), math.cos(numbers[0] * state[STEPS]), n + 2
        elif kind == _GROUND:
            for ahead in numbers:
                x, y = state[X] + ahead * math.cos(state[YAW]), state[Y] + ahead * math.sin(state[YAW])
                height = ground_height(robot.posture.ground, sim, state, x, y, math.inf)
                out[n], n = -state[START_HEIGHT] if height == NO_GROUND else height - state[LEVEL], n + 1
        for i in range(senses.at_ends[part], senses.at_ends[part + 1]):
            n = _read_place(robot, sim, out, n, kind, senses.at[i], numbers)
