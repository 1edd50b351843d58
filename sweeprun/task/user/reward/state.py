"""What a reward function is given. docs/rewards.md explains each field."""

from typing import NamedTuple

from sweeprun.task.kernels.primitives import Doubles

# The rules write it into a stretch of the task's state: first where each of the six arrays at its end ends, then
# these, then FROM_NOW, and then those arrays.
SIZE, BUSY, RESULT, DT, TIME = range(5, 10)
_VECTORS = ("velocity_", "", "up_", "forward_", "spin_", "command_")
FROM_NOW = ("power", "height", "turn_rate", "reward", "posture", *(name + axis for name in _VECTORS for axis in "xyz"))
ARRAYS = TIME + 1 + len(FROM_NOW)


class State(NamedTuple):
    dt: float
    time: float
    power: float
    height: float
    turn_rate: float
    pay: float
    fallen: bool
    velocity: Doubles
    position: Doubles
    up: Doubles
    forward: Doubles
    angular_velocity: Doubles
    command: Doubles
    action: Doubles
    last_action: Doubles
    qpos: Doubles
    qvel: Doubles
    contacts: Doubles
    contact_forces: Doubles


def unpack(n: Doubles) -> State:
    at, ends = ARRAYS - 3 * len(_VECTORS), (int(n[0]), int(n[1]), int(n[2]), int(n[3]), int(n[4]))
    dt, time, power, height, turn_rate, pay, posture = n[DT:at]
    velocity, position, up, forward, spin, command = n[at:ARRAYS].reshape(-1, 3)
    last_action, action, qpos = n[ARRAYS : ends[0]], n[ends[0] : ends[1]], n[ends[1] : ends[2]]
    qvel, contacts, forces = n[ends[2] : ends[3]], n[ends[3] : ends[4]], n[ends[4] :]
    arrays = velocity, position, up, forward, spin, command, action, last_action, qpos, qvel, contacts, forces
    return State(dt, time, power, height, turn_rate, pay, posture > 0, *arrays)


def seed_of(s: State) -> int:
    """For a function that draws random numbers. It follows from the step, so a run repeats and resumes exactly."""
    return int((abs(s.position[0]) + abs(s.height) + s.time) * 1e12 % 2**32)
