"""What a real robot meets and a model does not: a payload, other ground, weaker motors, latency, noise and pushes.

Each is drawn at the start of an episode, into the state. So a checkpoint holds it, and each control step writes
it into the env's own copy of the model.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.task.catalogue.parts import CONDITIONS
from sweeprun.task.kernels.primitives import clip, doubles, draw, integers, places
from sweeprun.task.model.actuators import KD, KP, RESISTANCE, Actuator, actuators_of
from sweeprun.task.model.body import FREE, SLIDE, Body, name_of
from sweeprun.task.model.drives import ratings_of
from sweeprun.task.model.feet import chain_to
from sweeprun.task.parts import Doubles, Integers, Now, Pointer, Robot, Sim, kernel, part

_KI, _MUSCLE_FORCE, _MUSCLE_SCALE = 5, 2, 3  # places in gainprm
_PUSH_EVERY_S = 2.0
_COUNT = len(CONDITIONS.kwargs)


def changes_the_model(options: Mapping[str, Any]) -> bool:
    return any(options[name] != CONDITIONS.kwargs[name].default for name in ("payload", "friction", "motor_strength"))


class _Write(NamedTuple):
    """Some numbers of the model become base + factor x condition ** power."""

    field: str
    at: Any
    condition: str
    base: Any
    factor: Any
    power: int = 1


def _payload(stance: Body) -> Iterator[_Write]:
    model, trunk = stance.model, stance.trunks[0]
    counts = {joint: {FREE: 3, SLIDE: 1}.get(model.jnt_type[joint], 0) for joint in stance.root_joints}
    # MuJoCo takes the inertia of a body without limbs from dof_M0, and not from its mass.
    dofs = [model.jnt_dofadr[joint] + nth for joint, count in counts.items() for nth in range(count)]
    for field, at in (("body_mass", [trunk]), ("body_subtreemass", [*chain_to(model, trunk), 0]), ("dof_M0", dofs)):
        yield _Write(field, at, "payload", getattr(model, field)[at], 1.0)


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
        return _Write(field, at, "motor_strength", 0.0, getattr(model, field)[at], power)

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
            yield _Write("dof_damping", dof, "motor_strength", model.dof_damping[dof] - rating.drag, rating.drag)


def _writes(stance: Body, options: Mapping[str, Any]) -> Iterator[_Write]:
    if options["payload"]:
        yield from _payload(stance)
    if options["friction"] is not None:
        for field, columns in (("geom_friction", 1), ("flex_friction", 1), ("pair_friction", 2)):
            yield _Write(field, np.s_[:, :columns], "friction", 0.0, 1.0)
    if options["motor_strength"] != 1:
        yield from _strength(stance.model)


@part(keeps=(*CONDITIONS.kwargs, "conditions"), when="is_on", exported=False)
class Conditions(NamedTuple):
    """Draws them all, changes the model, and pushes."""

    is_on: bool
    slot: int  # of their values, which the stream of random numbers follows
    ranges: Doubles  # a low and a high for each
    push_every: int  # control steps
    pushed_at: Integers  # the root's speeds, with the x and y that each goes along
    pushed_along: Doubles
    writes: Doubles  # a row for each number of the model: its place, then its condition's slot, base, factor and power

    @classmethod
    def make(cls, robot: Robot) -> Self:
        options, model, pushed = robot.options, robot.model, dict[int, Any]()
        for joint in robot.stance.root_joints if options["push"] else ():
            axes: Any = {FREE: np.eye(3)[:2], SLIDE: [robot.stance.axis(joint)]}.get(model.jnt_type[joint], [])
            pushed |= {model.jnt_dofadr[joint] + nth: axis[:2] for nth, axis in enumerate(axes)}
        writes = [
            np.broadcast(places(model, field)[at], robot.slots[condition], *terms)
            for field, at, condition, *terms in _writes(robot.stance, options)
        ]
        return cls(
            is_on=any(options[name] != kwarg.default for name, kwarg in CONDITIONS.kwargs.items()),
            slot=robot.slots["payload"],
            ranges=doubles(*(np.broadcast_to(options[name] or 0.0, 2) for name in CONDITIONS.kwargs)),
            push_every=max(1, round(_PUSH_EVERY_S / robot.dt)),
            pushed_at=places(robot.stance.rest, "qvel")[integers([*pushed])],
            pushed_along=doubles(*pushed.values()),
            writes=doubles(*map(list, writes)).reshape(-1, 5),
        )

    def place(self, sim: Sim, now: Now) -> None:
        now.conditions = 1 + (int(now.goals) * 69621 + 12345) % (2**31 - 2)  # apart from the stream that it came from
        for nth in range(_COUNT):
            low, high = self.ranges[2 * nth], self.ranges[2 * nth + 1]
            sim.state[self.slot + nth] = draw(sim.state, self.slot + _COUNT, low, high)
        _change_model(self, sim)

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        _change_model(self, sim)

    def measure(self, sim: Sim, now: Now) -> None:
        """A push is a sudden change of its speed, in any level direction. It comes before the step is counted."""
        if self.pushed_at.size and (now.steps + 1) % self.push_every == 0:
            angle, along = draw(sim.state, self.slot + _COUNT, -math.pi, math.pi), self.pushed_along
            for i in range(self.pushed_at.size):
                share = along[2 * i] * math.cos(angle) + along[2 * i + 1] * math.sin(angle)
                sim.memory[self.pushed_at[i]] += now.push * share


@kernel
def _change_model(conditions: Conditions, sim: Sim) -> None:
    for place, slot, base, factor, power in conditions.writes:
        value = sim.state[int(slot)]
        sim.model_memory[int(place)] = base + factor * (value if power > 0 else 1 / value)


@part(keeps=("substep",), when="remembered")
class Wiring(NamedTuple):
    """What happens to the controls on their way: they are delayed, and those that are forces are scaled."""

    remembered: int  # control steps
    queue: int  # the slot of their controls, newest first
    at: Integers
    is_force: Integers

    @classmethod
    def make(cls, robot: Robot) -> Self:
        count, latency = robot.model.nu, np.max(robot.options["latency"])
        forces = _told_forces(robot.model) if robot.options["motor_strength"] != 1 else []
        steps = 2 + int(latency / robot.dt + 0.5) if latency or forces else 0
        queue, at = robot.slot("sent", steps * count), places(robot.stance.rest, "ctrl")
        return cls(steps, queue, at, integers(np.isin(range(count), forces)))

    def place(self, sim: Sim, now: Now) -> None:
        for _ in range(self.remembered):
            _send(self, sim, now)
        _deliver(self, sim, now)

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        _send(self, sim, now)
        _deliver(self, sim, now)

    def after_physics_step(self, sim: Sim, now: Now) -> None:
        if now.substep < sim.frame_skip:
            _deliver(self, sim, now)


@kernel
def _send(wiring: Wiring, sim: Sim, now: Now) -> None:
    count, now.substep = wiring.at.size, 0.0
    for i in range(wiring.queue + wiring.remembered * count - 1, wiring.queue + count - 1, -1):
        sim.state[i] = sim.state[i - count]
    for i in range(count):
        sim.state[wiring.queue + i] = sim.memory[wiring.at[i]] * (now.motor_strength if wiring.is_force[i] else 1.0)


@kernel
def _deliver(wiring: Wiring, sim: Sim, now: Now) -> None:
    """Before a physics step: the controls that arrive by now. One that arrives within it acts for its share of it."""
    late, count = now.latency / (sim.dt / sim.frame_skip), wiring.at.size
    first = wiring.queue + int(late // sim.frame_skip) * count
    held = clip(late % sim.frame_skip - now.substep, 0.0, 1.0)
    for i in range(count):
        newer, older = sim.state[first + i], sim.state[first + count + i]
        sim.memory[wiring.at[i]] = newer + held * (older - newer)
    now.substep += 1


@part(when="is_on", exported=False)
class Noise(NamedTuple):
    is_on: bool
    stream: int
    sizes: Doubles  # for each observed number

    @classmethod
    def make(cls, robot: Robot) -> Self:
        sizes = doubles(*([each.noise] * each.size for each in robot.observation))
        return cls(bool(robot.options["noise"]), robot.slots["conditions"], sizes)

    def filter(self, sim: Sim, now: Now, observation: Pointer) -> None:
        for i in range(self.sizes.size):
            reach = math.sqrt(3.0) * self.sizes[i] * now.noise
            observation[i] += draw(sim.state, self.stream, -reach, reach)
