"""What a reward function is given. docs/rewards.md explains each field."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sweeprun.task.kernels.primitives import Doubles, kernel

# The rules write it into a stretch of the task's state: these slots first, and then the arrays whose sizes vary.
ACTIONS, POSITIONS, VELOCITIES, BODIES, IS_BUSY, RESULT = range(6)
DT, TIME, POWER, HEIGHT, TURN_RATE, PAY, FALLEN = range(6, 13)
VELOCITY, POSITION, UP, FORWARD, ANGULAR_VELOCITY, COMMAND, VARYING = range(13, 13 + 7 * 3, 3)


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


RewardFunction = Callable[[State], Any]


@kernel
def size_of(actions: float, positions: float, velocities: float, bodies: float) -> int:
    return int(VARYING + 2 * actions + positions + velocities + 2 * bodies)


@kernel
def seed_of(numbers: Doubles) -> int:
    """For a function that draws random numbers. It follows from the step, so a run repeats and resumes exactly."""
    return int((abs(numbers[POSITION]) + abs(numbers[HEIGHT]) + numbers[TIME]) * 1e12 % 2**32)


@kernel
def unpack(numbers: Doubles) -> State:
    last_action = VARYING + int(numbers[ACTIONS])
    qpos = last_action + int(numbers[ACTIONS])
    qvel = qpos + int(numbers[POSITIONS])
    contacts = qvel + int(numbers[VELOCITIES])
    forces = contacts + int(numbers[BODIES])
    return State(
        numbers[DT],
        numbers[TIME],
        numbers[POWER],
        numbers[HEIGHT],
        numbers[TURN_RATE],
        numbers[PAY],
        numbers[FALLEN] > 0,
        numbers[VELOCITY:POSITION],
        numbers[POSITION:UP],
        numbers[UP:FORWARD],
        numbers[FORWARD:ANGULAR_VELOCITY],
        numbers[ANGULAR_VELOCITY:COMMAND],
        numbers[COMMAND:VARYING],
        numbers[VARYING:last_action],
        numbers[last_action:qpos],
        numbers[qpos:qvel],
        numbers[qvel:contacts],
        numbers[contacts:forces],
        numbers[forces:],
    )
