"""Putting real motors on a robot's joints."""

import math
from collections.abc import Sequence, Set
from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.inertia import Mass, by_id, is_unnamed
from sweeprun.design.mounting import (
    MOUNT,
    Mount,
    link_before,
    mounts_of,
    outweighed,
    require_weighed_motors,
    require_within_links,
    reweigh,
    spread_motors,
    store_numbers,
)
from sweeprun.design.order import Fitting, Motor, fittings_by_joint
from sweeprun.design.transmissions import joints_of_actuator
from sweeprun.errors import InvalidRobot, NoMatch
from sweeprun.task.model.actuators import Actuator, actuators_of, has_range
from sweeprun.task.model.body import FREE, HINGE, Body, fits, matching, name_of, plain_name
from sweeprun.task.model.drives import PREFIX, Rating, ratings_of

# Without a rotor's inertia a light link shakes. A geared motor takes about this long to its top speed.
SPIN_UP_S = 0.005
# A timestep, in units of the time that a motor takes to cross the slope of its curve. Past 2 the torque oscillates.
LONGEST_STEP, _MOST_SUBSTEPS = 1.25, 10
_OF_THE_OLD_MOTOR = ("armature", "damping", "actrange", "lengthrange", "actlimited", "actearly")
_OF_THE_CONTROLLER = ("delay", "nsample", "interp", "group")


def add_drive(spec: Any, joint: Any, rating: Rating, servo: tuple[float, float] | None = None) -> Any:
    """An actuator that is told a torque, or with a servo's two gains a position, and gives what its curve allows."""
    actuator = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.gear, actuator.gainprm[:], actuator.biasprm[:], actuator.dynprm[:] = (1, 0, 0, 0, 0, 0), 0, 0, 0
    for name, inherited in compat.settings_of(actuator, _OF_THE_OLD_MOTOR).items():  # from the top <default>
        setattr(actuator, name, np.zeros_like(inherited) if np.ndim(inherited) else 0)
    (kp, kd), most = servo or (0, 0), rating.peak
    if compat.has_dc_motors():
        # With a motor constant of 1, volts are radians a second.
        told = compat.constant("mjtCtrlInput", "mjINPUT_POS" if servo else "mjINPUT_FF")
        controller = [kp, 0, kd, 0, 0, rating.top_speed]
        actuator.set_to_dcmotor(motorconst=[1, 1], resistance=1 / rating.slope, controller=controller, ctrlspec=told)
    else:
        rating = rating._replace(drag=rating.peak / rating.top_speed, corner_speed=0.0)
        compat.add_damping(joint, rating.slope)
        actuator.dyntype, actuator.gaintype = mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtGain.mjGAIN_FIXED
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE if servo else mujoco.mjtBias.mjBIAS_NONE
        actuator.gainprm[0], actuator.biasprm[:3] = kp or 1, (0, -kp, -kd)
    actuator.forcerange, actuator.forcelimited = (-most, most), True
    actuator.ctrlrange, actuator.ctrllimited, actuator.inheritrange = (0, 0) if servo else (-most, most), not servo, 0
    store_numbers(spec, PREFIX + joint.name, rating)
    return actuator


def _rating(motor: Motor, ratio: float) -> Rating:
    heat = motor.resistance / (motor.torque_constant * ratio) ** 2 if motor.resistance else 0.0
    speeds = motor.no_load_speed / ratio, motor.corner_speed / ratio
    return Rating(motor.peak_torque * ratio, *speeds, motor.continuous_torque * ratio, heat)


def motor_joints(model: mujoco.MjModel) -> dict[str, int]:
    """The hinges that may have a motor, by name: the driven ones, or in a robot with none, all."""
    roots, driven = Body(model).root_joints, {j for each in actuators_of(model) for j in joints_of_actuator(each)}
    limbs = [joint for joint in range(model.njnt) if model.jnt_type[joint] == HINGE and joint not in roots]
    return {plain_name(model, "joint", joint): joint for joint in [j for j in limbs if j in driven] or limbs}


def _chosen(model: mujoco.MjModel, fittings: Sequence[Fitting]) -> dict[int, Fitting]:
    if not (among := motor_joints(model)):
        raise NoMatch("--motors go on the hinges of limbs, and it has none. Leave that out.")
    for each in fittings:
        matching(model, "joint", among.values(), each.pattern, f"--vary {each.varies}" if each.varies else "--motors")
    return {among[name]: fitting for name, fitting in fittings_by_joint(fittings, list(among)).items()}


def _replaced(model: mujoco.MjModel, chosen: Set[int]) -> list[Actuator]:
    replaced = [each for each in actuators_of(model) if joints_of_actuator(each) & chosen]
    for each in replaced:
        if left := sorted(joints_of_actuator(each) - chosen):
            both = " and ".join(name_of(model, "joint", j) for j in (min(joints_of_actuator(each) - {*left}), left[0]))
            raise NoMatch(f"one actuator drives {both}, and only the first is matched. Match both, or neither.")
    return replaced


def _mount(fitting: Fitting, old: Mount) -> Mount:
    """A motor whose mass is not given weighs what the old one did."""
    replaces = old.replaces if old.mass else fitting.replaces
    return Mount(fitting.motor.mass or old.mass or replaces, replaces, fitting.ratio or old.ratio, old.armature)


def _change_masses(spec: Any, model: mujoco.MjModel, gains: Any) -> None:
    masses = {}
    for link in (np.flatnonzero(gains[1:]) + 1).tolist():
        if model.body_mass[link] + gains[link] <= 0:
            raise outweighed(model, link)
        masses[link] = Mass.of(model, link).times(1 + gains[link] / model.body_mass[link])
    reweigh(spec, model, masses)


def _armature(model: mujoco.MjModel, motor: Motor, mount: Mount) -> float:
    if motor.rotor_inertia:
        return motor.rotor_inertia * mount.ratio**2
    rating = _rating(motor, mount.ratio)
    return max(mount.armature, SPIN_UP_S * rating.peak / rating.top_speed, float(model.opt.timestep) * rating.slope)


def _take_over(actuator: Any, servo: Actuator | None, own: Sequence[Actuator], model: mujoco.MjModel) -> Any:
    """Gives a new servo the old one's range. Returns the new control that means the same, in each keyframe."""
    if servo is None:
        torques = (model.key_ctrl[:, each.controls[0]] * each.gain * each.gear for each in own if each.kind == "motor")
        return np.clip(sum(torques, np.zeros(model.nkey)), *actuator.forcerange)

    def angle(controls: Any) -> Any:
        return (servo.gain * controls + servo.offset) / (servo.stiffness * servo.gear or math.inf)

    control = servo.controls[0]
    if has_range(limits := np.sort(angle(model.actuator_ctrlrange[control]))):
        actuator.ctrlrange, actuator.ctrllimited = limits, bool(model.actuator_ctrllimited[control])
    return angle(model.key_ctrl[:, control])


def _rewrite_keys(spec: Any, old: mujoco.MjModel, kept: dict[str, int], controls: dict[str, Any]) -> None:
    """The actuators have other places now. `kept` has the old places of those that stay."""
    for key in spec.keys:
        key.ctrl, key.act = np.zeros(0), np.zeros(0)
    if not (old.key_ctrl.any() or old.key_act.any() or np.any(list(controls.values()))):
        return
    new = spec.compile()
    ctrl, act = np.zeros((old.nkey, new.nu)), np.zeros((old.nkey, new.na))
    for name, values in controls.items():
        ctrl[:, compat.controls_of(new, new.actuator(name).id)[0]] = values
    for name, was in kept.items():
        now, states = new.actuator(name).id, np.arange(old.actuator_actnum[was])
        ctrl[:, compat.controls_of(new, now)] = old.key_ctrl[:, compat.controls_of(old, was)]
        act[:, new.actuator_actadr[now] + states] = old.key_act[:, old.actuator_actadr[was] + states]
    for key, its_ctrl, its_act in zip(spec.keys, ctrl, act, strict=False):
        key.ctrl, key.act = its_ctrl, its_act


def _take_drag_off(joint: Any, ratings: dict[str, Rating]) -> None:
    if joint.name in ratings:
        compat.add_damping(joint, -ratings[joint.name].drag)


def fit_motors(spec: Any, fittings: Sequence[Fitting]) -> None:
    """The motors' point masses must be off, and are left off."""
    require_weighed_motors(model := spec.compile())
    chosen, mounts, ratings = _chosen(model, fittings), mounts_of(model), ratings_of(model)
    joints, actuators, gains = by_id(spec, model, "joint"), by_id(spec, model, "actuator"), np.zeros(model.nbody)
    replaced = _replaced(model, chosen.keys())
    names = {each.index: actuators[each.index].name for each in replaced}
    kept = {actuators[i].name: i for i in range(compat.actuator_count(model)) if i not in names}
    held, controls = spread_motors(model), {}
    settings = {
        each.index: compat.settings_of(actuators[each.index], (*_OF_THE_CONTROLLER, "armature")) for each in replaced
    }
    sensors = [(each, each.objname) for each in spec.sensors if each.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR]
    for index in chosen:
        if is_unnamed(joints[index].name):  # its actuator has to name it
            joints[index].name = f"joint_{index}"
    for each in replaced:
        compat.delete_from(spec, actuators[each.index])
    for index, fitting in sorted(chosen.items()):
        joint, drivers = joints[index], [each for each in replaced if index in joints_of_actuator(each)]
        own = [each for each in drivers if each.joint == index]
        servo = next((each for each in own if each.kind == "servo"), None)
        pd = (servo.stiffness * servo.gear**2, sum(each.damping * each.gear**2 for each in own)) if servo else None
        rotors = joint.armature + sum(settings[each.index].get("armature", 0) * each.gear**2 for each in own)
        old = mounts.get(index, Mount(armature=rotors))
        store_numbers(spec, MOUNT + joint.name, mount := _mount(fitting, old))
        gains[link_before(model, index)] += mount.spread - (old.spread if old.mass else fitting.replaces)
        held[link_before(model, index)] += 0.0 if old.mass else fitting.replaces
        _take_drag_off(joint, ratings)
        joint.actfrclimited, joint.actfrcrange = False, (0, 0)
        joint.armature = _armature(model, fitting.motor, mount)
        actuator = add_drive(spec, joint, _rating(fitting.motor, mount.ratio), pd)
        controls[actuator.name] = _take_over(actuator, servo, own, model)
        for name, value in settings[(servo or drivers[0]).index].items() if drivers else ():
            if name in _OF_THE_CONTROLLER:
                setattr(actuator, name, value)
        for sensor, watched in sensors:
            if watched in (names[each.index] for each in drivers):
                sensor.objname = actuator.name
    require_within_links(model, held)
    _change_masses(spec, model, gains)
    _rewrite_keys(spec, model, kept, controls)


def passive_joints(model: mujoco.MjModel, patterns: Sequence[str]) -> set[int]:
    """Raises NoMatch."""
    among = np.flatnonzero(model.jnt_type != FREE).tolist()
    return {joint for pattern in patterns for joint in matching(model, "joint", among, pattern, "--passive")}


def take_motors_off(spec: Any, patterns: Sequence[str]) -> None:
    """The motors' point masses must be off, and those of these joints stay off."""
    model = spec.compile()
    passive, ratings = passive_joints(model, patterns), ratings_of(model)
    joints, actuators = by_id(spec, model, "joint"), by_id(spec, model, "actuator")
    gone = {actuators[each.index].name: actuators[each.index] for each in _replaced(model, passive)}
    kept = {each.name: index for index, each in actuators.items() if each.name not in gone}
    if not kept:
        raise NoMatch("--passive leaves it no motor. Narrow the pattern.")
    sensors = [each for each in spec.sensors if each.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR and each.objname in gone]
    names = {prefix + joints[index].name for index in passive for prefix in (PREFIX, MOUNT)}
    for each in (*sensors, *gone.values(), *(each for each in spec.numerics if each.name in names)):
        compat.delete_from(spec, each)
    for index in passive:
        _take_drag_off(joints[index], ratings)
    _rewrite_keys(spec, model, kept, {})


def shorten_timestep(spec: Any, fittings: Sequence[Fitting]) -> list[str]:
    """Where a light rotor would pass its top speed within one step. Returns notices."""
    model = spec.compile()
    ratings, timestep = ratings_of(model), model.opt.timestep
    steps = {
        name: timestep * ratings[name].slope * model.dof_invweight0[model.jnt_dofadr[joint]]
        for name, joint in motor_joints(model).items()
        if name in ratings and any(fits(name, each.pattern) for each in fittings)
    }
    parts = math.ceil(max(steps.values(), default=0) / LONGEST_STEP)
    if parts <= 1 or not compat.has_dc_motors():  # a joint's damping, which then stands for the slope, is stable
        return []
    joint = max(steps, key=steps.__getitem__)
    if parts > _MOST_SUBSTEPS:
        raise InvalidRobot(
            f"the motor of {joint} needs a timestep of {timestep / parts:.2g} s, and the file has {timestep:g}. "
            "Check that its rotor_inertia is in kg m^2, or lower the timestep."
        )
    spec.option.timestep = timestep / parts
    return [f"Its timestep is {timestep / parts:.3g} s, as the motor of {joint} would be unstable at {timestep:g}."]
