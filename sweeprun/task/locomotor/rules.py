"""The kernels that the locomotor tasks share: the start, the controls, the measuring and the costs."""

import math
from typing import NamedTuple

from sweeprun.task.kernels.c_functions import (
    draw_uniform,
    mj_com_pos,
    mj_com_vel,
    mj_forward,
    mj_kinematics,
    mj_rne_post_constraint,
)
from sweeprun.task.kernels.primitives import (
    MODULUS,
    Doubles,
    Integers,
    Pointer,
    Sim,
    address_of,
    call_address,
    clip,
    doubles_at,
    draw,
    kernel,
)
from sweeprun.task.locomotor import conditions
from sweeprun.task.locomotor.conditions import Conditions
from sweeprun.task.locomotor.rhythm import Rhythm, balancing, stepping
from sweeprun.task.locomotor.style import RHYTHM_PAY, Style, mark_down
from sweeprun.task.model import posture
from sweeprun.task.model.posture import FORWARD, LEVEL, UP, UPRIGHT, Posture, body_axis, judge_posture
from sweeprun.task.user.reward import state as given

# The slots of `sim.state`, after the posture's.
(
    GOAL_STREAM,  # of random numbers
    FIRST_GOAL,  # where that began
    STEPS,
    X,  # the centre of mass
    Y,
    Z,
    VELOCITY_X,  # over the last control step
    VELOCITY_Y,
    VELOCITY_Z,
    YAW,  # of the body's forward axis
    TURN_RATE,
    START_HEIGHT,  # above the ground
    POSTURE,
    DISTANCE,  # so far, in the task's own sense
    POWER,  # summed over the physics steps of this control step
    ACTION_CHANGE,
    WORK,  # so far, in joules
    PAY,  # this and the next four are the parts of the last reward
    FALL_PAY,
    ENERGY_PAY,
    ACTION_RATE_PAY,
    TILT_PAY,
    FIRST_FREE_SLOT,
) = range(posture.STATE_SIZE, posture.STATE_SIZE + 23)

Vector = tuple[float, float, float]


class Start(NamedTuple):
    at: Integers
    values: Doubles
    noise: Doubles


class Actions(NamedTuple):
    at: Integers
    centre: Doubles
    below: Doubles
    above: Doubles
    smoothing: float  # the share of the last action that stays in the next


class Senses(NamedTuple):
    """The observation's parts, as `observation.observe` takes them."""

    kinds: Integers
    at: Integers
    numbers: Doubles
    at_ends: Integers  # where each part's share of those two ends
    number_ends: Integers


class Tiles(NamedTuple):
    at: int  # the terrain's position
    length: float
    rise: float
    origin: Doubles


class OwnReward(NamedTuple):
    """The user's, if `fast` is not 0."""

    fast: int  # the addresses of two C functions
    in_python: int
    slot: int  # where its state begins
    qpos_at: Integers
    qvel_at: Integers
    forces_at: Integers  # each body's contact force. Empty if the function never looks at it
    bodies: int
    equalities_at: int  # the byte of mjData at which it counts them


class Locomotor(NamedTuple):
    frame_skip: int
    dt: float
    last_action_slot: int
    start: Start
    actions: Actions
    senses: Senses
    posture: Posture
    tiles: Tiles
    centres_at: Integers
    mass_shares: Doubles
    spin_at: int  # the trunk's angular velocity, then its linear velocity at the pivot
    pivot_at: int
    forces_at: Integers
    speeds_at: Integers
    speed_scales: Doubles
    fall_penalty: float  # in metres
    energy_cost: float
    action_rate_cost: float
    tilt_cost: float
    style: Style
    rhythm: Rhythm
    conditions: Conditions
    own: OwnReward


def state_size(robot: Locomotor) -> int:
    own, actions = robot.own, robot.actions.at.size
    return int(own.slot + (given.size_of(actions, own.qpos_at.size, own.qvel_at.size, own.bodies) if own.fast else 0))


@kernel
def _measure(robot: Locomotor, sim: Sim, seconds: float) -> None:
    memory, state = sim.memory, sim.state
    x = y = z = 0.0
    for i in range(robot.centres_at.size):
        at, share = robot.centres_at[i], robot.mass_shares[i]
        x, y, z = x + share * memory[at], y + share * memory[at + 1], z + share * memory[at + 2]
    forward = body_axis(robot.posture, memory, FORWARD)
    yaw = math.atan2(forward[1], forward[0])
    state[VELOCITY_X], state[VELOCITY_Y] = (x - state[X]) / seconds, (y - state[Y]) / seconds
    state[VELOCITY_Z] = (z - state[Z]) / seconds
    state[TURN_RATE] = ((yaw - state[YAW] + math.pi) % (2 * math.pi) - math.pi) / seconds
    state[X], state[Y], state[Z], state[YAW] = x, y, z, yaw
    state[POSTURE] = judge_posture(robot.posture, sim, z, seconds)


@kernel
def begin(robot: Locomotor, sim: Sim) -> None:
    """Takes two numbers from the env's generator, whatever the robot, so that all robots get the same goals."""
    state, start = sim.state, robot.start
    state[GOAL_STREAM] = state[FIRST_GOAL] = 1 + int(draw_uniform(sim.generator) * (MODULUS - 1))
    state[0] = 1 + int(draw_uniform(sim.generator) * (MODULUS - 1))  # the rays' scratch is free for now
    for i in range(start.at.size):
        sim.memory[start.at[i]] = start.values[i] + start.noise[i] * draw(state, 0, -1.0, 1.0)
    if robot.conditions.ranges.size:
        conditions.begin(robot.conditions, sim, state[FIRST_GOAL])
    mj_forward(sim.model, sim.data)
    _measure(robot, sim, math.inf)
    state[START_HEIGHT] = state[Z] - state[LEVEL]


@kernel
def _move_tiles(robot: Locomotor, sim: Sim) -> None:
    tiles, ground = robot.tiles, robot.posture.ground
    dx, dy = sim.state[X] - tiles.origin[0], sim.state[Y] - tiles.origin[1]
    along = math.floor((dx * ground.heading_x + dy * ground.heading_y) / tiles.length + 0.5)
    across = math.floor((dy * ground.heading_x - dx * ground.heading_y) / tiles.length + 0.5)
    sim.memory[tiles.at] = tiles.origin[0] + tiles.length * (along * ground.heading_x - across * ground.heading_y)
    sim.memory[tiles.at + 1] = tiles.origin[1] + tiles.length * (along * ground.heading_y + across * ground.heading_x)
    sim.memory[tiles.at + 2] = tiles.origin[2] + tiles.rise * along


@kernel
def drive(robot: Locomotor, sim: Sim, action: Pointer) -> None:
    state, actions, change = sim.state, robot.actions, 0.0
    for i in range(actions.at.size):
        value = clip(1.0 * action[i], -1.0, 1.0)
        if actions.smoothing:
            value += actions.smoothing * (state[robot.last_action_slot + i] - value)
        sim.memory[actions.at[i]] = actions.centre[i] + value * (actions.above[i] if value > 0 else actions.below[i])
        change += (value - state[robot.last_action_slot + i]) ** 2
        if robot.own.fast:
            state[robot.own.slot + given.VARYING + actions.at.size + i] = state[robot.last_action_slot + i]
        state[robot.last_action_slot + i] = value
    state[ACTION_CHANGE], state[POWER] = change / max(1, actions.at.size), 0.0
    conditions.apply(robot.conditions, state)
    if robot.conditions.controls_at.size:
        conditions.send(robot.conditions, sim, robot.frame_skip)
    if robot.tiles.length > 0:
        _move_tiles(robot, sim)


@kernel
def meter(robot: Locomotor, sim: Sim) -> None:
    """Braking costs as much as driving."""
    for i in range(robot.forces_at.size):
        sim.state[POWER] += abs(sim.memory[robot.forces_at[i]] * sim.memory[robot.speeds_at[i]] * robot.speed_scales[i])
    if robot.conditions.controls_at.size:
        conditions.deliver(robot.conditions, sim, robot.frame_skip)


@kernel
def measure(robot: Locomotor, sim: Sim) -> None:
    conditions.push(robot.conditions, sim, sim.state[STEPS] + 1)
    # mj_step leaves these as they were before its last integration.
    mj_kinematics(sim.model, sim.data)
    mj_com_pos(sim.model, sim.data)
    mj_com_vel(sim.model, sim.data)
    sim.state[STEPS] += 1
    sim.state[WORK] += sim.state[POWER] / robot.frame_skip * robot.dt
    _measure(robot, sim, robot.dt)


@kernel
def _put(out: Pointer, at: int, vector: Vector) -> None:
    out[at], out[at + 1], out[at + 2] = vector


@kernel
def _own_pay(robot: Locomotor, sim: Sim, pay: float, command: Vector) -> float:
    """The user's function gets copies, so it cannot change the simulation."""
    own, memory, state, spin = robot.own, sim.memory, sim.state, robot.spin_at
    address, actions = address_of(state, own.slot), robot.actions.at.size
    out = doubles_at(address)
    out[given.ACTIONS], out[given.POSITIONS], out[given.VELOCITIES] = actions, own.qpos_at.size, own.qvel_at.size
    out[given.BODIES], out[given.DT], out[given.TIME] = own.bodies, robot.dt, state[STEPS] * robot.dt
    out[given.POWER], out[given.HEIGHT] = state[POWER] / robot.frame_skip, state[Z] - state[LEVEL]
    out[given.TURN_RATE], out[given.PAY] = state[TURN_RATE], pay
    out[given.FALLEN] = 1.0 if state[POSTURE] != UPRIGHT else 0.0
    _put(out, given.VELOCITY, (state[VELOCITY_X], state[VELOCITY_Y], state[VELOCITY_Z]))
    _put(out, given.POSITION, (state[X], state[Y], state[Z]))
    _put(out, given.UP, body_axis(robot.posture, memory, UP))
    _put(out, given.FORWARD, body_axis(robot.posture, memory, FORWARD))
    _put(out, given.ANGULAR_VELOCITY, (memory[spin], memory[spin + 1], memory[spin + 2]))
    _put(out, given.COMMAND, command)
    for i in range(actions):
        out[given.VARYING + i] = state[robot.last_action_slot + i]
    n = given.VARYING + 2 * actions
    for places in (own.qpos_at, own.qvel_at):
        for at in places:
            out[n] = memory[at]
            n += 1
    if own.forces_at.size:
        # Or the forces that hold a closed loop together would count as contacts.
        equalities = doubles_at(sim.data + own.equalities_at)
        counts, equalities[0] = equalities[0], 0.0
        mj_rne_post_constraint(sim.model, sim.data)
        equalities[0] = counts
    for at in own.forces_at:
        force = math.sqrt(memory[at] ** 2 + memory[at + 1] ** 2 + memory[at + 2] ** 2)
        out[n], out[n + own.bodies] = 1.0 if force > 0 else 0.0, force
        n += 1
    out[given.IS_BUSY] = 1.0
    if not call_address(own.fast, address):
        call_address(own.in_python, address)
    out[given.IS_BUSY] = 0.0
    return out[given.RESULT]  # type: ignore[no-any-return]


@kernel
def settle_up(
    robot: Locomotor,
    sim: Sim,
    pay: float,
    pay_per_metre: float,
    command: Vector = (0.0, 0.0, 0.0),
    aim: Vector = (0.0, 0.0, 0.0),
    recent_speed: float = 0.0,
) -> tuple[float, bool]:
    """The reward, from the task's pay less the costs, and whether the robot has fallen.

    `command` is for the user's reward, `aim` for `mark_down`, and `recent_speed` for `stepping`.
    """
    state, dt = sim.state, robot.dt
    has_fallen = state[POSTURE] != UPRIGHT
    if robot.own.fast:
        pay = _own_pay(robot, sim, pay, command)
    state[PAY] = pay
    state[FALL_PAY] = -robot.fall_penalty * pay_per_metre if has_fallen else 0.0
    state[ENERGY_PAY] = -robot.energy_cost * state[POWER] / robot.frame_skip * dt
    state[ACTION_RATE_PAY] = -robot.action_rate_cost * state[ACTION_CHANGE] * dt
    state[TILT_PAY] = -robot.tilt_cost * 2 * (1 - body_axis(robot.posture, sim.memory, UP)[2]) * dt
    if robot.style.weights.size:
        motion = state[Z], state[VELOCITY_Z], state[ACTION_CHANGE], state[POWER] / robot.frame_skip
        rhythm, extra = robot.rhythm, 0.0
        if rhythm.stepping_weight:
            extra = stepping(rhythm, robot.style, robot.posture, sim, state[STEPS], recent_speed, aim[2])
        elif rhythm.balancing_weight:
            extra = balancing(rhythm, robot.style, robot.posture, sim, state[STEPS], state[X], state[Y])
        state[robot.style.slot + RHYTHM_PAY] = extra * pay_per_metre
        pay += extra * pay_per_metre
        pay += mark_down(robot.style, robot.posture, sim, pay, aim, motion)
    return pay + state[FALL_PAY] + state[ENERGY_PAY] + state[ACTION_RATE_PAY] + state[TILT_PAY], has_fallen
