"""What a real robot meets and a model does not: a payload, other ground, weaker motors, latency, noise and pushes.

Each is drawn at the start of an episode, into the state. So a checkpoint holds it, and each control step writes
it into the env's own copy of the model.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.task.catalogue.locomotor import CONDITIONS
from sweeprun.task.kernels.primitives import (
    Doubles,
    Integers,
    Pointer,
    Sim,
    clip,
    doubles,
    doubles_at,
    draw,
    integers,
    kernel,
    places,
)
from sweeprun.task.model.actuators import KD, KP, RESISTANCE, Actuator, actuators_of
from sweeprun.task.model.body import FREE, SLIDE, Body, name_of
from sweeprun.task.model.drives import ratings_of
from sweeprun.task.model.feet import chain_to

# Its state: each condition's value, a stream of random numbers, the physics steps so far, and the earlier controls.
PAYLOAD, FRICTION, STRENGTH, LATENCY, NOISE, PUSH, _STREAM, _SUBSTEP, _CONTROLS = range(9)
_KI, _MUSCLE_FORCE, _MUSCLE_SCALE = 5, 2, 3  # places in gainprm
_PUSH_EVERY_S = 2.0
# How much noise each part gets, for each radian on a joint's angle. Speeds are differences of such readings.
_NOISE_ON = {"height": 0.25, "up": 1, "velocity": 5, "spin": 10, "joint_positions": 1, "joint_velocities": 25}
_NOISE_ON |= {"endless_joints": 1, "height_scan": 1}


class Conditions(NamedTuple):
    slot: int
    ranges: Doubles  # a low and a high for each of CONDITIONS. Empty if all are at their defaults
    writes: Integers  # for each number of the model that changes: its address, its condition, and a `_Write`'s power
    terms: Doubles  # and its base and factor
    controls_at: Integers  # empty if they reach the actuators at once, and as they are
    is_force: Integers  # for each control: whether it is a force as it stands, with no gain in the model to scale
    remembered: int  # control steps
    physics_step: float
    noise: Doubles  # for each observed number. Empty without noise
    push_every: int  # control steps
    pushed_at: Integers  # the root's speeds, with the x and y that each goes along
    pushed_along: Doubles


def state_size(conditions: Conditions) -> int:
    return int(_CONTROLS + conditions.remembered * conditions.controls_at.size) if conditions.ranges.size else 0


def changes_the_model(options: Mapping[str, Any]) -> bool:
    return any(options[name] != CONDITIONS[name].default for name in ("payload", "friction", "motor_strength"))


class _Write(NamedTuple):
    """Some numbers of the model become base + factor x condition ** power."""

    field: str
    at: Any
    condition: int
    base: Any
    factor: Any
    power: int = 1


def _payload(stance: Body) -> Iterator[_Write]:
    model, trunk = stance.model, stance.trunks[0]
    counts = {joint: {FREE: 3, SLIDE: 1}.get(model.jnt_type[joint], 0) for joint in stance.root_joints}
    # MuJoCo takes the inertia of a body without limbs from dof_M0, and not from its mass.
    dofs = [model.jnt_dofadr[joint] + nth for joint, count in counts.items() for nth in range(count)]
    for field, at in (("body_mass", [trunk]), ("body_subtreemass", [*chain_to(model, trunk), 0]), ("dof_M0", dofs)):
        yield _Write(field, at, PAYLOAD, getattr(model, field)[at], 1.0)


def _told_forces(model: mujoco.MjModel) -> list[int]:
    """The feedforward controls of DC motors and PID servos. Each comes after its position and its velocity."""
    told = [each for each in actuators_of(model) if (each.is_dc or each.is_pid) and each._takes("FF")]
    return [each.controls[each._takes("POS") + each._takes("VEL")] for each in told]


def _gains(actuator: Actuator) -> list[int]:
    """The places in its gainprm to which its force is proportional."""
    model, index = actuator.model, actuator.index
    if model.actuator_plugin[index] >= 0:
        raise InvalidRobot(
            f"motor_strength cannot scale {name_of(model, 'actuator', index)}, whose force comes from a plugin. "
            "Use one of MuJoCo's own actuators, or --motors."
        )
    if actuator.kind == "muscle":
        return [_MUSCLE_FORCE if model.actuator_gainprm[index, _MUSCLE_FORCE] >= 0 else _MUSCLE_SCALE]
    return [KP, _KI, KD] if actuator.is_dc else [0, 1, 2]


def _strength(model: mujoco.MjModel) -> Iterator[_Write]:
    def scaled(field: str, at: Any, power: int = 1) -> _Write:
        return _Write(field, at, STRENGTH, 0.0, getattr(model, field)[at], power)

    for field in ("actuator_forcerange", "jnt_actfrcrange", "tendon_actfrcrange"):
        if hasattr(model, field):  # MuJoCo 3.3.0 has no limit on a tendon
            yield scaled(field, np.s_[:])
    yield scaled("actuator_ctrlrange", _told_forces(model))
    for each in actuators_of(model):
        yield scaled("actuator_gainprm", (each.index, _gains(each)))
        if each.is_dc:
            yield scaled("actuator_gainprm", (each.index, RESISTANCE), -1)
        elif each.kind != "muscle":  # whose bias is its passive stretch
            yield scaled("actuator_biasprm", (each.index, [0, 1, 2]))
    for name, rating in ratings_of(model).items():
        if rating.drag:
            dof = model.joint(name).dofadr
            yield _Write("dof_damping", dof, STRENGTH, model.dof_damping[dof] - rating.drag, rating.drag)


def _writes(stance: Body, options: Mapping[str, Any]) -> Iterator[_Write]:
    if options["payload"]:
        yield from _payload(stance)
    if options["friction"] is not None:
        for field, columns in (("geom_friction", 1), ("flex_friction", 1), ("pair_friction", 2)):
            yield _Write(field, np.s_[:, :columns], FRICTION, 0.0, 1.0)
    if options["motor_strength"] != 1:
        yield from _strength(stance.model)


def make_conditions(
    stance: Body, model: mujoco.MjModel, options: Mapping[str, Any], parts: Sequence[Any], dt: float, slot: int
) -> Conditions:
    """For an env that runs on `model`, which is the stance's or a copy of it."""
    is_on = any(options[name] != kwarg.default for name, kwarg in CONDITIONS.items())
    ranges = {name: np.broadcast_to(options[name] or 0.0, 2) for name in CONDITIONS}
    writes, terms = [], []
    for write in _writes(stance, options):
        array = getattr(model, write.field)
        for offset, *numbers in np.broadcast(
            np.arange(array.size).reshape(array.shape)[write.at], write.base, write.factor
        ):
            writes.append((array.ctypes.data + 8 * offset, write.condition, write.power))
            terms.append(numbers)
    forces = _told_forces(model) if options["motor_strength"] != 1 else []
    pushed: dict[int, Any] = {}
    for joint in stance.root_joints if options["push"] else ():
        axes: Any = {FREE: np.eye(3)[:2], SLIDE: [stance.axis(joint)]}.get(model.jnt_type[joint], [])
        pushed |= {model.jnt_dofadr[joint] + nth: axis[:2] for nth, axis in enumerate(axes)}
    return Conditions(
        slot=slot,
        ranges=doubles(*ranges.values()) if is_on else doubles(),
        writes=integers(writes),
        terms=doubles(terms),
        controls_at=integers(places(stance.rest, "ctrl") if options["latency"] or forces else ()),
        is_force=integers(np.isin(range(model.nu), forces)),
        remembered=2 + int(ranges["latency"][1] / dt + 0.5),
        physics_step=float(model.opt.timestep),
        noise=doubles(*([_NOISE_ON.get(part.name, 0)] * part.size for part in parts if options["noise"])),
        push_every=max(1, round(_PUSH_EVERY_S / dt)),
        pushed_at=integers(places(stance.rest, "qvel")[integers([*pushed])]),
        pushed_along=doubles(*pushed.values()),
    )


def for_export(conditions: Conditions, state: Pointer, data: mujoco.MjData) -> dict[str, Any]:
    """What play.py needs of this episode's conditions, beyond the model."""
    strength = state[conditions.slot + STRENGTH] if conditions.controls_at.size else 1.0
    factors = np.where(conditions.is_force, strength, np.ones_like(data.ctrl))
    return {"late_steps": latency_in_steps(conditions, state), "control_factors": factors}


@kernel
def apply(conditions: Conditions, state: Pointer) -> None:
    for i in range(conditions.terms.size // 2):
        value = state[conditions.slot + conditions.writes[3 * i + 1]]
        value = value if conditions.writes[3 * i + 2] > 0 else 1 / value
        doubles_at(conditions.writes[3 * i])[0] = conditions.terms[2 * i] + conditions.terms[2 * i + 1] * value


@kernel
def _scale_forces(conditions: Conditions, sim: Sim) -> None:
    for i in range(conditions.controls_at.size):
        if conditions.is_force[i]:
            sim.memory[conditions.controls_at[i]] *= sim.state[conditions.slot + STRENGTH]


@kernel
def begin(conditions: Conditions, sim: Sim, seed: float) -> None:
    """After the controls have been set to the stance's."""
    state, slot, count = sim.state, conditions.slot, conditions.controls_at.size
    state[slot + _STREAM] = 1 + (int(seed) * 69621 + 12345) % (2**31 - 2)  # apart from the stream that it came from
    for nth in range(_STREAM):
        state[slot + nth] = draw(state, slot + _STREAM, conditions.ranges[2 * nth], conditions.ranges[2 * nth + 1])
    apply(conditions, state)
    _scale_forces(conditions, sim)
    for i in range(conditions.remembered * count):
        state[slot + _CONTROLS + i] = sim.memory[conditions.controls_at[i % count]]


@kernel
def latency_in_steps(conditions: Conditions, state: Pointer) -> float:
    """Physics steps, which need not be whole."""
    return float(state[conditions.slot + LATENCY]) / conditions.physics_step if conditions.controls_at.size else 0.0


def late_steps(conditions: Conditions, state: Pointer) -> int:
    return round(latency_in_steps(conditions, state))


@kernel
def deliver(conditions: Conditions, sim: Sim, frame_skip: int) -> None:
    """Before a physics step: the controls that arrive by now. One that arrives within it acts for its share of it."""
    state, slot, count = sim.state, conditions.slot, conditions.controls_at.size
    if state[slot + _SUBSTEP] < frame_skip:
        late = latency_in_steps(conditions, state)
        first = slot + _CONTROLS + int(late // frame_skip) * count
        held = clip(late % frame_skip - state[slot + _SUBSTEP], 0.0, 1.0)
        for i in range(count):
            newer, older = state[first + i], state[first + count + i]
            sim.memory[conditions.controls_at[i]] = newer + held * (older - newer)
        state[slot + _SUBSTEP] += 1


@kernel
def send(conditions: Conditions, sim: Sim, frame_skip: int) -> None:
    """The controls that have just been set go into the queue."""
    state, first, count = sim.state, conditions.slot + _CONTROLS, conditions.controls_at.size
    _scale_forces(conditions, sim)
    for i in range(conditions.remembered * count - 1, -1, -1):
        state[first + i] = state[first + i - count] if i >= count else sim.memory[conditions.controls_at[i]]
    state[conditions.slot + _SUBSTEP] = 0.0
    deliver(conditions, sim, frame_skip)


@kernel
def push(conditions: Conditions, sim: Sim, steps: float) -> None:
    """A sudden change of its speed, in any level direction."""
    if conditions.pushed_at.size and steps % conditions.push_every == 0:
        speed, along = sim.state[conditions.slot + PUSH], conditions.pushed_along
        angle = draw(sim.state, conditions.slot + _STREAM, -math.pi, math.pi)
        for i in range(conditions.pushed_at.size):
            sim.memory[conditions.pushed_at[i]] += speed * (
                along[2 * i] * math.cos(angle) + along[2 * i + 1] * math.sin(angle)
            )


@kernel
def add_noise(conditions: Conditions, state: Pointer, observation: Pointer) -> None:
    for i in range(conditions.noise.size):
        reach = math.sqrt(3.0) * conditions.noise[i] * state[conditions.slot + NOISE]
        observation[i] += draw(state, conditions.slot + _STREAM, -reach, reach)
