"""Putting real motors on a robot's joints."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.inertia import Mass, by_id, fix_masses
from sweeprun.design.order import Fitting
from sweeprun.errors import InvalidRobot
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import HINGE, Body, matching, name_of
from sweeprun.task.model.drives import PREFIX, Rating, ratings_of


def add_drive(spec: Any, joint: Any, rating: Rating, servo: tuple[float, float] | None = None) -> None:
    """An actuator that is told a torque, or with a servo's two gains a position, and gives what its curve allows."""
    actuator = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.gear, actuator.gainprm[:], actuator.biasprm[:], actuator.dynprm[:] = (1, 0, 0, 0, 0, 0), 0, 0, 0
    (kp, kd), most = servo or (0, 0), rating.peak
    if compat.has_dc_motors():
        # With a motor constant of 1, volts are radians a second.
        told = compat.constant("mjtCtrlInput", "mjINPUT_POS" if servo else "mjINPUT_FF")
        controller = [kp, 0, kd, 0, 0, rating.top_speed]
        actuator.set_to_dcmotor(motorconst=[1, 1], resistance=1 / rating.slope, controller=controller, ctrlspec=told)
    else:
        rating = rating._replace(drag=rating.peak / rating.top_speed, corner_speed=0.0)
        compat.set_linear_term(joint, "damping", compat.linear_term(joint, "damping") + rating.slope)
        actuator.dyntype, actuator.gaintype = mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtGain.mjGAIN_FIXED
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE if servo else mujoco.mjtBias.mjBIAS_NONE
        actuator.gainprm[0], actuator.biasprm[:3] = kp or 1, (0, -kp, -kd)
    actuator.forcerange, actuator.forcelimited = (-most, most), True
    actuator.ctrlrange, actuator.ctrllimited, actuator.inheritrange = (0, 0) if servo else (-most, most), not servo, 0
    spec.add_numeric(name=PREFIX + joint.name, data=list(rating), size=len(rating))


def _rating(fitting: Fitting) -> Rating:
    motor, ratio = fitting.motor, fitting.ratio
    heat = motor.resistance / (motor.torque_constant * ratio) ** 2 if motor.resistance else 0.0
    speeds = motor.no_load_speed / ratio, motor.corner_speed / ratio
    return Rating(motor.peak_torque * ratio, *speeds, motor.continuous_torque * ratio, heat)


def fit_motors(spec: Any, fittings: Sequence[Fitting]) -> None:
    model = spec.compile()
    body, old, earlier = Body(model), actuators_of(model), ratings_of(model)
    driven = {each.joint for each in old if each.is_on_a_hinge()}
    limbs = [joint for joint in range(model.njnt) if model.jnt_type[joint] == HINGE and joint not in body.root_joints]
    among = [joint for joint in limbs if joint in driven] or limbs
    chosen = {joint: each for each in fittings for joint in matching(model, "joint", among, each.pattern, "--motors")}
    joints, actuators, links = (by_id(spec, model, kind) for kind in ("joint", "actuator", "body"))
    fix_masses(spec, model)
    masses = {link: Mass.of(model, link) for link in range(1, model.nbody)}
    for index, fitting in sorted(chosen.items()):
        joint, own = joints[index], [each for each in old if each.joint == index]
        servo = next((each for each in own if each.kind == "servo"), None)
        gains = (servo.stiffness * servo.gear**2, sum(each.damping * each.gear**2 for each in own)) if servo else None
        for each in own:
            compat.delete_from(spec, actuators[each.index])
        if joint.name in earlier:
            compat.delete_from(spec, next(each for each in spec.numerics if each.name == PREFIX + joint.name))
            compat.set_linear_term(joint, "damping", compat.linear_term(joint, "damping") - earlier[joint.name].drag)
        joint.actfrclimited, joint.actfrcrange = False, (0, 0)
        # An imported joint's own was only a guess at its rotor's.
        rotor = fitting.motor.rotor_inertia * fitting.ratio**2
        joint.armature = rotor + (0 if rotor and joint.name in earlier else joint.armature)
        add_drive(spec, joint, _rating(fitting), gains)
        if extra := fitting.motor.mass - fitting.replaces:
            link = int(model.body_parentid[model.jnt_bodyid[index]])
            place = (body.rest.xanchor[index] - body.rest.xpos[link]) @ body.rest.xmat[link].reshape(3, 3)
            if masses[link].mass + extra <= 0:
                name = name_of(model, "body", link)
                raise InvalidRobot(f"the motors that are replaced weigh more than {name}. Lower `replaces`.")
            # Where in the link a heavier motor sat is not known, so what is saved comes off all of it.
            masses[link] = (
                masses[link].with_point(extra, place)
                if extra > 0
                else masses[link].times(1 + extra / masses[link].mass)
            )
            masses[link].write(links[link])
    for key in spec.keys:  # the controls are others now
        key.ctrl, key.act = np.zeros(0), np.zeros(0)
