"""What a real robot meets and a model does not: a payload, other ground, weaker motors, latency, noise and pushes.

Each is drawn at the start of an episode, into the state. So a checkpoint holds it, and each control step writes
it into the env's own copy of the model.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.catalogue.locomotor import CONDITIONS
from sweeprun.task.kernels.primitives import (
    Doubles,
    Integers,
    Pointer,
    Sim,
    doubles,
    doubles_at,
    draw,
    integers,
    kernel,
    places,
)
from sweeprun.task.model.actuators import KD, KP, RESISTANCE, actuators_of
from sweeprun.task.model.body import FREE, SLIDE, Body
from sweeprun.task.model.feet import chain_to

# Its state: each condition's value, a stream of random numbers, the physics steps so far, and the earlier controls.
PAYLOAD, FRICTION, STRENGTH, LATENCY, NOISE, PUSH, _STREAM, _SUBSTEP, _CONTROLS = range(9)
_ADD, _SET, _MULTIPLY, _DIVIDE = range(4)
_PUSH_EVERY_S = 2.0
# How much noise each part gets, for each radian on a joint's angle. Speeds are differences of such readings.
_NOISE_ON = {"height": 0.25, "up": 1, "velocity": 5, "spin": 10, "joint_positions": 1, "joint_velocities": 25}
_NOISE_ON |= {"endless_joints": 1, "height_scan": 1}


class Conditions(NamedTuple):
    slot: int
    ranges: Doubles  # a low and a high for each of CONDITIONS. Empty if all are at their defaults
    writes: Integers  # for each number of the model: its address, its condition, and how that changes it
    originals: Doubles
    controls_at: Integers  # empty without latency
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


def _writes(stance: Body, model: mujoco.MjModel, options: Mapping[str, Any]) -> list[tuple[str, Any, int, int]]:
    """Each is a field of the model, an index into it, a condition and what to do."""
    writes: list[tuple[str, Any, int, int]] = []
    if options["payload"]:
        writes += [("body_mass", [stance.trunks[0]], PAYLOAD, _ADD)]
        writes += [("body_subtreemass", [*chain_to(model, stance.trunks[0]), 0], PAYLOAD, _ADD)]
    if options["friction"] is not None:
        writes += [("geom_friction", np.s_[:, 0], FRICTION, _SET), ("pair_friction", np.s_[:, :2], FRICTION, _SET)]
    if options["motor_strength"] != 1:
        writes += [(field, np.s_[:], STRENGTH, _MULTIPLY) for field in ("actuator_forcerange", "jnt_actfrcrange")]
        for each in actuators_of(model):
            gains = [KP, KD] if each.is_dc else [2] if each.kind == "muscle" else [0]
            writes += [("actuator_gainprm", (each.index, gains), STRENGTH, _MULTIPLY)]
            if each.is_dc:
                writes += [("actuator_gainprm", (each.index, [RESISTANCE]), STRENGTH, _DIVIDE)]
            elif each.kind != "muscle":
                writes += [("actuator_biasprm", (each.index, [0, 1, 2]), STRENGTH, _MULTIPLY)]
    return writes


def make_conditions(
    stance: Body, model: mujoco.MjModel, options: Mapping[str, Any], parts: Sequence[Any], dt: float, slot: int
) -> Conditions:
    """For an env that runs on `model`, which is the stance's or a copy of it."""
    is_on = any(options[name] != kwarg.default for name, kwarg in CONDITIONS.items())
    ranges = {name: np.broadcast_to(options[name] or 0.0, 2) for name in CONDITIONS}
    writes, originals = [], []
    for field, index, condition, how in _writes(stance, model, options):
        array = getattr(model, field)
        offsets = np.arange(array.size).reshape(array.shape)[index].ravel()
        writes += [(array.ctypes.data + 8 * offset, condition, how) for offset in offsets]
        originals += [*getattr(stance.model, field).ravel()[offsets]]
    pushed: dict[int, Any] = {}
    for joint in stance.root_joints if options["push"] else ():
        axes: Any = {FREE: np.eye(3)[:2], SLIDE: [stance.axis(joint)]}.get(model.jnt_type[joint], [])
        pushed |= {model.jnt_dofadr[joint] + nth: axis[:2] for nth, axis in enumerate(axes)}
    return Conditions(
        slot=slot,
        ranges=doubles(*ranges.values()) if is_on else doubles(),
        writes=integers(writes),
        originals=doubles(originals),
        controls_at=integers(places(stance.rest, "ctrl") if options["latency"] else ()),
        remembered=2 + int(ranges["latency"][1] / dt + 0.5),
        physics_step=float(model.opt.timestep),
        noise=doubles(*([_NOISE_ON.get(part.name, 0)] * part.size for part in parts if options["noise"])),
        push_every=max(1, round(_PUSH_EVERY_S / dt)),
        pushed_at=integers(places(stance.rest, "qvel")[integers([*pushed])]),
        pushed_along=doubles(*pushed.values()),
    )


@kernel
def apply(conditions: Conditions, state: Pointer) -> None:
    for i in range(conditions.originals.size):
        value, how = state[conditions.slot + conditions.writes[3 * i + 1]], conditions.writes[3 * i + 2]
        original, number = conditions.originals[i], doubles_at(conditions.writes[3 * i])
        if how in (_ADD, _SET):
            number[0] = value + (original if how == _ADD else 0.0)
        else:
            number[0] = original * value if how == _MULTIPLY else original / value


@kernel
def begin(conditions: Conditions, sim: Sim, seed: float) -> None:
    """After the controls have been set to the stance's."""
    state, slot, count = sim.state, conditions.slot, conditions.controls_at.size
    state[slot + _STREAM] = 1 + (int(seed) * 69621 + 12345) % (2**31 - 2)  # apart from the stream that it came from
    for nth in range(_STREAM):
        state[slot + nth] = draw(state, slot + _STREAM, conditions.ranges[2 * nth], conditions.ranges[2 * nth + 1])
    for i in range(conditions.remembered * count):
        state[slot + _CONTROLS + i] = sim.memory[conditions.controls_at[i % count]]
    apply(conditions, state)


@kernel
def late_steps(conditions: Conditions, state: Pointer) -> int:
    """The latency, in physics steps."""
    return int(state[conditions.slot + LATENCY] / conditions.physics_step + 0.5) if conditions.controls_at.size else 0


@kernel
def deliver(conditions: Conditions, sim: Sim, frame_skip: int) -> None:
    """Before a physics step: the controls that arrive by now."""
    state, slot, count = sim.state, conditions.slot, conditions.controls_at.size
    if state[slot + _SUBSTEP] < frame_skip:
        age = (late_steps(conditions, state) - int(state[slot + _SUBSTEP]) + frame_skip - 1) // frame_skip
        for i in range(count):
            sim.memory[conditions.controls_at[i]] = state[
                slot + _CONTROLS + min(age, conditions.remembered - 1) * count + i
            ]
        state[slot + _SUBSTEP] += 1


@kernel
def send(conditions: Conditions, sim: Sim, frame_skip: int) -> None:
    """The controls that have just been set go into the queue."""
    state, first, count = sim.state, conditions.slot + _CONTROLS, conditions.controls_at.size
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
