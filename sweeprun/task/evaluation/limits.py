"""The most that the actuators can give each joint, and when they gave it."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.task.evaluation.tape import Take
from sweeprun.task.model.actuators import MOST_VOLTS, Actuator, actuator_moments, actuators_of, control_ranges
from sweeprun.task.model.body import Body

_NEARLY = 0.02  # of a limit
_UNLIMITED = (-math.inf, math.inf)
_MUSCLE_FORCE, _MUSCLE_SCALE = 2, 3  # in its gainprm


class Limits(NamedTuple):
    """Each has a column for each degree of freedom."""

    peak: Any
    top_speed: Any
    corner_speed: Any
    reached: Any  # a row for each physics step: whether the joint, or an actuator on it, was at its limit


def _moments(stance: Body, nudge: float) -> Any:
    model, data = stance.model, mujoco.MjData(stance.model)
    data.qpos[:] = stance.rest.qpos
    mujoco.mj_integratePos(model, data.qpos, np.ones(model.nv), nudge)
    mujoco.mj_fwdPosition(model, data)
    return actuator_moments(model, data)


def levers_of(stance: Body) -> Any:
    """At the stance, or else beside it: a tendon has no moment on a joint that it runs straight through."""
    model, (own, beside) = stance.model, (_moments(stance, nudge) for nudge in (0.0, 0.1))
    least = 1e-9 * np.maximum(np.abs(own), np.abs(beside)).max(axis=1, keepdims=True)
    levers = np.select([np.abs(own) > least, np.abs(beside) > least], [own, beside])
    for each in actuators_of(model):  # adhesion presses on the ground, and turns no joint
        levers[each.output] *= model.actuator_trntype[each.index] != mujoco.mjtTrn.mjTRN_BODY
    return levers


def _curve(actuator: Actuator, controls: Any) -> tuple[float, float]:
    """The force at which a DC motor stalls, and its speed without a load."""
    gains = actuator.model.actuator_gainprm[actuator.index]
    told_volts = np.abs(controls).max(initial=0) if actuator.is_dc and actuator._takes("VOLTAGE") else 0.0
    if not actuator.is_dc or not (volts := gains[MOST_VOLTS] or told_volts):
        return math.inf, math.inf
    resistance, constant = gains[:2]
    return constant * volts / resistance, volts / constant


def _force_range(actuator: Actuator, controls: Any) -> Any:
    model, index, ranges = actuator.model, actuator.index, list[Any]([_UNLIMITED])
    if model.actuator_forcelimited[index]:
        ranges.append(model.actuator_forcerange[index])
    if actuator.kind == "motor":
        ranges.append(np.sort(actuator.gain * controls[0]))
    elif actuator.kind == "muscle":
        force, scale = model.actuator_gainprm[index, [_MUSCLE_FORCE, _MUSCLE_SCALE]]
        ranges.append((-(force if force >= 0 else scale / model.actuator_acc0[actuator.output]), 0.0))
    if actuator.tendon is not None and hasattr(model, "tendon_actfrcrange"):  # MuJoCo 3.3.0 has none
        ranges += [model.tendon_actfrcrange[actuator.tendon]] * bool(model.tendon_actfrclimited[actuator.tendon])
    return np.array([max(low for low, _ in ranges), min(high for _, high in ranges)])


def _reaches(forces: Any, ends: Any, stall: float = math.inf, of_top_speed: Any = 0.0) -> Any:
    """An end at zero only means that it works one way."""
    reached = np.zeros(len(forces), bool)
    for side, end in zip((-1, 1), ends, strict=True):
        if 0 < (peak := min(side * end, stall)) < math.inf:
            most = np.clip(stall * (1 - side * of_top_speed), -peak, peak) if stall < math.inf else peak
            reached |= side * forces >= most - _NEARLY * peak
    return reached


def limits_in(take: Take, levers: Any) -> Limits:
    """From the episode's own model, which `motor_strength` may have changed."""
    model, steps, controls = take.model, take.steps, control_ranges(take.model)
    ends, reached = np.zeros((model.nv, 2)), np.zeros(steps["qvel"].shape, bool)
    top_speed, corner_speed = np.full(model.nv, math.inf), np.zeros(model.nv)
    actuators = [Actuator(model, index) for index in range(compat.actuator_count(model))]
    for each, following in zip(actuators, [*(each.output for each in actuators[1:]), len(levers)], strict=True):
        (stall, top), forces = _curve(each, controls[each.controls]), _force_range(each, controls[each.controls])
        for output in range(each.output, following):  # an orientation servo has three
            dofs = np.flatnonzero(levers[output])
            ends[dofs] += np.sort(np.outer(levers[output, dofs], forces.clip(-stall, stall)))
            force, speed = steps["actuator_force"][:, output], steps["actuator_velocity"][:, output]
            at_limit = _reaches(force, forces, stall, speed / top)
            if each.kind == "muscle" and model.actuator_actnum[each.index]:  # its length and speed lower its force
                at_limit |= steps["act"][:, model.actuator_actadr[each.index]] >= 1 - _NEARLY
            reached[:, dofs] |= at_limit[:, None]
            if top < math.inf:
                top_speed[dofs] = top / np.abs(levers[output, dofs])
                corner_speed[dofs] = top_speed[dofs] * max(0.0, 1 - np.abs(forces).max() / stall)
    for joint in np.flatnonzero(model.jnt_actfrclimited):
        dof, own = model.jnt_dofadr[joint], model.jnt_actfrcrange[joint]
        ends[dof] = ends[dof].clip(*own)
        reached[:, dof] |= _reaches(steps["qfrc_actuator"][:, dof], own)
    return Limits(np.abs(ends).max(axis=1), top_speed, corner_speed, reached)
