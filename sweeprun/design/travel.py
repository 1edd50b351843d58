"""The lengths that follow from a stretched robot's shape: those of its slides, tendons, servos and muscles.

Forces, gains, springs, rotors and times belong to parts that are bought, and stay.
"""

from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.inertia import by_id
from sweeprun.design.transmissions import is_fixed, joins_two_sites, joints_of_tendon
from sweeprun.errors import InvalidRobot
from sweeprun.task.model.actuators import Actuator, actuators_of
from sweeprun.task.model.body import FREE, SLIDE, Body, name_of

_COUPLINGS = {int(mujoco.mjtEq.mjEQ_JOINT): "joint", int(mujoco.mjtEq.mjEQ_TENDON): "tendon"}


def multiply(element: Any, **factors: Any) -> None:
    """Those of its fields that this MuJoCo has."""
    for name, value in compat.settings_of(element, factors).items():
        setattr(element, name, value * np.array(factors[name]))


def _slides(body: Body) -> Any:
    return (body.model.jnt_type == SLIDE) & body.has_body[body.model.jnt_bodyid]


def scale_slides_and_contacts(spec: Any, body: Body, size: float) -> None:
    model = body.model
    joints, geoms, slides = by_id(spec, model, "joint"), by_id(spec, model, "geom"), _slides(body)
    for joint in np.flatnonzero(slides).tolist():
        multiply(joints[joint], **dict.fromkeys(("range", "ref", "springref", "springyield", "margin"), size))
    # Friction against spinning and rolling is a length: that of the contact's patch.
    own = {geoms[geom].name: geoms[geom] for geom in np.flatnonzero(body.has_geom).tolist()}
    for geom in own.values():
        multiply(geom, margin=size, gap=size, friction=(1, size, size))
    for pair in (pair for pair in spec.pairs if pair.geomname1 in own or pair.geomname2 in own):
        multiply(pair, margin=size, gap=size, friction=(1, 1, size, size, size))
    free = model.jnt_dofadr[(model.jnt_type == FREE) & body.has_body[model.jnt_bodyid]]
    speeds = np.isin(range(model.nv), [*model.jnt_dofadr[slides], *free, *free + 1, *free + 2])
    places = np.isin(range(model.nq), model.jnt_qposadr[slides])
    for key, qpos, qvel in zip(spec.keys, model.key_qpos, model.key_qvel, strict=False):
        key.qpos = qpos * np.where(places, size, 1)
        if qvel.any():
            key.qvel = qvel * np.where(speeds, size, 1)


def _tendon_factor(old: Body, new: mujoco.MjModel, tendon: int, size: float) -> float:
    """One over sites keeps its strain in the file's pose. One over hinges alone measures an angle."""
    if is_fixed(new, tendon):
        return size if _slides(old)[list(joints_of_tendon(new, tendon))].any() else 1.0
    before = old.model.tendon_length0[tendon]
    return float(new.tendon_length0[tendon] / before) if before else size


def _actuator_factor(each: Actuator, factors: dict[str, Any], size: float) -> float:
    if each.joint is not None:
        return float(factors["joint"][each.joint])
    if each.tendon is not None:
        return float(factors["tendon"][each.tendon])
    return size if joins_two_sites(each) and not each.model.actuator_gear[each.output, 3:].any() else 1.0


def _scale_actuators(spec: Any, model: mujoco.MjModel, factors: dict[str, Any], size: float) -> None:
    actuators, controls, activations = by_id(spec, model, "actuator"), np.ones(model.nu), np.ones(model.na)
    for each in actuators_of(model):
        actuator, factor = actuators[each.index], _actuator_factor(each, factors, size)
        multiply(actuator, lengthrange=factor, cranklength=size)
        if factor != 1 and (each.stiffness > 0 or each.is_told_a_speed):
            multiply(actuator, ctrlrange=factor, velrange=factor, actrange=factor)
            controls[each.controls[0]] = factor
            if each.offset:
                actuator.biasprm[0] *= factor
            if each.remembers_its_target:
                activations[model.actuator_actadr[each.index]] = factor
    for key, ctrl, act in zip(spec.keys, model.key_ctrl, model.key_act, strict=False):
        if ctrl.any():
            key.ctrl = ctrl * controls
        if act.any():
            key.act = act * activations


def scale_travel(spec: Any, old: Body, size: float) -> None:
    """`old` is the robot before it was stretched. `size` is 1 unless all of it was, alike."""
    model = old.model
    new = spec.compile() if model.ntendon else model
    tendons = [_tendon_factor(old, new, tendon, size) for tendon in range(model.ntendon)]
    factors: dict[str, Any] = {"joint": np.where(_slides(old), size, 1.0), "tendon": tendons}
    for index, tendon in by_id(spec, model, "tendon").items():
        factor = tendons[index]
        multiply(tendon, range=factor, margin=factor, springyield=factor)
        if tendon.springlength[0] != -1:  # which stands for its length in the file's pose
            multiply(tendon, springlength=factor)
        if is_fixed(model, index) and factor != 1 and not _slides(old)[list(joints_of_tendon(model, index))].all():
            raise InvalidRobot(
                f"{name_of(model, 'tendon', index)} adds a slide's metres to a hinge's radians, so it has no one size. "
                "Write its coefficients in a template."
            )
    for index, equality in enumerate(spec.equalities):
        if kind := _COUPLINGS.get(int(model.eq_type[index])):
            follower, leader = model.eq_obj1id[index], model.eq_obj2id[index]
            per = factors[kind][leader] if leader >= 0 else 1.0
            equality.data[:5] *= factors[kind][follower] / per ** np.arange(5)
    _scale_actuators(spec, model, factors, size)
