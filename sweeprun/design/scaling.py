"""`--vary KIND:PATTERN`, as factors on the file's own values."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.direction import direction_of, welded_to
from sweeprun.design.inertia import Mass, by_id
from sweeprun.design.mounting import bought_motors, grown, require_weighed_motors, reweigh, store_numbers
from sweeprun.design.order import Change
from sweeprun.design.stretching import lengthen, resize
from sweeprun.design.transmissions import joints_of_actuator, joints_of_tendon
from sweeprun.design.travel import multiply
from sweeprun.errors import NoMatch
from sweeprun.task.model.actuators import KD, KP, RESISTANCE, Actuator, actuators_of
from sweeprun.task.model.body import Body, fits, matching, name_of, plain_name
from sweeprun.task.model.drives import PREFIX, ratings_of

_LACKS = {
    "length": "no length, as it is a wheel, a ball or a point",
    "mass": "no mass but that of its motors",
    "torque": "no actuator whose force can be scaled",
}


class _Matched(NamedTuple):
    joints: set[int]
    tendons: set[int]
    actuators: list[Actuator]


def _links(body: Body, change: Change) -> list[int]:
    return matching(body.model, "body", np.flatnonzero(body.has_body).tolist(), change.pattern, f"--vary {change.kind}")


def _matched(body: Body, change: Change) -> _Matched:
    """A tendon or an actuator goes by its own name, or by those of all the joints that it moves."""
    model = body.model
    limbs = [j for j in range(model.njnt) if body.has_body[model.jnt_bodyid[j]] and j not in body.root_joints]
    joints = {joint for joint in limbs if fits(plain_name(model, "joint", joint), change.pattern)}

    def is_meant(kind: str, index: int, moved: set[int]) -> bool:
        return fits(plain_name(model, kind, index), change.pattern) or (bool(moved) and moved <= joints)

    spans = {tendon: joints_of_tendon(model, tendon) for tendon in range(model.ntendon)}
    tendons = {tendon for tendon, moved in spans.items() if moved & {*limbs} and is_meant("tendon", tendon, moved)}
    actuators = [
        each
        for each in actuators_of(model)
        if is_meant("actuator", each.index, joints_of_actuator(each)) or each.tendon in tendons
    ]
    if not (joints or tendons or actuators):
        matching(model, "joint", limbs, change.pattern, f"--vary {change.kind}")
    return _Matched(joints, tendons, actuators)


def _scale_gains(actuator: Any, each: Actuator, stiffness: float, damping: float) -> None:
    if each.is_dc:
        actuator.gainprm[KP] *= stiffness
        actuator.gainprm[KD] *= damping
        return
    # Where it is above zero it is a damping ratio, from which the compiler works out the damping.
    actuator.biasprm[2] *= damping / math.sqrt(stiffness) if actuator.biasprm[2] > 0 else damping
    actuator.biasprm[:2] *= stiffness
    if not each.is_pid:
        actuator.gainprm[0] *= damping if each.is_told_a_speed else stiffness


def _has_gains(each: Actuator) -> bool:
    is_told_a_turn = each.model.actuator_gaintype[each.index] == compat.constant("mjtGain", "mjGAIN_SO3")
    return not each.plugin_gain and (each.stiffness > 0 or each.is_told_a_speed or is_told_a_turn)


def _scale_force(actuator: Any, each: Actuator, factor: float) -> None:
    """A servo with a limit keeps its gains."""
    model = each.model
    multiply(actuator, forcerange=factor, ffrange=factor)
    tendons = compat.settings_of(model, ["tendon_actfrclimited"]).values() if each.tendon is not None else ()
    is_limited = each.force_range() or any(limited[each.tendon] for limited in tendons)
    if each.is_dc:
        actuator.gainprm[RESISTANCE] /= factor
        if each.kind == "motor" and each.gain == 1:
            multiply(actuator, ctrlrange=factor)
    elif each.kind == "muscle":
        column = 2 if actuator.gainprm[2] > 0 else 3  # its force, or else the scale from which that follows
        actuator.gainprm[column] *= factor
        actuator.biasprm[column] *= factor
    elif _has_gains(each):
        _scale_gains(actuator, each, *[1.0 if is_limited else factor] * 2)
    elif not each.plugin_gain:
        actuator.gainprm[:3] *= factor
        actuator.biasprm[:3] *= factor


def _scale_torque(spec: Any, body: Body, change: Change) -> None:
    model, chosen = body.model, _matched(body, change).actuators
    moved = {joint for each in chosen for joint in joints_of_actuator(each)}
    for index in sorted(moved & bought_motors(model)):  # it would be stronger at the same mass and heat
        raise NoMatch(
            f"--vary torque matches {name_of(model, 'joint', index)}, whose motor has a mass from its data sheet or "
            "from evolve, and would grow stronger for nothing. Vary motor: or ratio: instead, or evolve it."
        )
    strengthen(spec, model, chosen, change.factor)


def strengthen(spec: Any, model: mujoco.MjModel, chosen: list[Actuator], factor: float) -> None:
    actuators, joints, tendons = (by_id(spec, model, kind) for kind in ("actuator", "joint", "tendon"))
    moved, ratings = {joint for each in chosen for joint in joints_of_actuator(each)}, ratings_of(model)
    for each in chosen:
        _scale_force(actuators[each.index], each, factor)
    for tendon in {each.tendon for each in chosen if each.tendon is not None}:
        multiply(tendons[tendon], actfrcrange=factor)
    for joint in (joints[index] for index in sorted(moved)):
        multiply(joint, actfrcrange=factor)
        if rating := ratings.get(joint.name):
            compat.add_damping(joint, rating.drag * (factor - 1))
            scaled = {name: getattr(rating, name) * factor for name in ("peak", "drag")}
            store_numbers(spec, PREFIX + joint.name, rating._replace(**scaled))


def _scale_springs(spec: Any, body: Body, change: Change) -> None:
    """The stiffness or the damping of joints, tendons and actuators."""
    model, matched, ratings = body.model, _matched(body, change), ratings_of(body.model)
    actuators, joints, tendons = (by_id(spec, model, kind) for kind in ("actuator", "joint", "tendon"))
    stiffness, damping = (change.factor, 1.0) if change.kind == "stiffness" else (1.0, change.factor)
    for joint in map(joints.__getitem__, matched.joints):
        multiply(joint, stiffness=stiffness, damping=damping)
        # As a time constant and a damping ratio, these override the joint's linear terms.
        multiply(joint, springdamper=(1 / damping, damping / math.sqrt(stiffness)))
        if rating := ratings.get(joint.name):  # its drag is part of the motor's curve
            compat.add_damping(joint, -rating.drag * (damping - 1))
    for tendon in matched.tendons:
        multiply(tendons[tendon], stiffness=stiffness, damping=damping)
    for each in matched.actuators:
        multiply(actuators[each.index], damping=damping)
        if _has_gains(each):
            _scale_gains(actuators[each.index], each, stiffness, damping)


def _scale_mass(spec: Any, body: Body, change: Change) -> bool:
    """A body that has no mass stands for those that are welded to it."""
    model = body.model
    links = [
        part for link in _links(body, change) for part in ([link] if model.body_mass[link] else welded_to(model, link))
    ]
    growths = grown(model, dict.fromkeys(links, change.factor))
    reweigh(spec, model, {link: Mass.of(model, link).times(growth) for link, growth in growths.items()})
    return any(growth != 1 for growth in growths.values())


def _saved(model: mujoco.MjModel) -> bytes:
    mujoco.mj_saveModel(model, None, buffer := np.zeros(mujoco.mj_sizeModel(model), np.uint8))
    return buffer.tobytes()


def _changes_nothing(change: Change) -> NoMatch:
    lacks = _LACKS.get(change.kind, f"no {change.kind}")
    return NoMatch(f"what {change.pattern!r} matches has {lacks}, so a factor changes nothing. Vary something else.")


def _scale_lengths(spec: Any, changes: list[Change]) -> None:
    body = Body(spec.compile())
    require_weighed_motors(body.model)
    links = {change: _links(body, change) for change in changes}
    for change in changes:
        if all(direction_of(body, link) is None for link in links[change]):
            raise _changes_nothing(change)
    lengthen(spec, body, *((links[change], change.factor) for change in changes))


def _scale_other(spec: Any, change: Change) -> None:
    body = Body(model := spec.compile())
    if change.kind in ("size", "mass"):
        require_weighed_motors(model)
    if change.kind == "size":
        _links(body, change)
        resize(spec, body, change.factor)
        return
    if change.kind == "mass":
        has_changed = _scale_mass(spec, body, change)
    else:
        (_scale_torque if change.kind == "torque" else _scale_springs)(spec, body, change)
        has_changed = _saved(spec.compile()) != _saved(model)
    if not has_changed:
        raise _changes_nothing(change)


def scale(spec: Any, changes: list[Change]) -> None:
    """In one order, however they were given. The motors' point masses must be off."""
    if lengths := sorted(change for change in changes if change.kind == "length"):
        _scale_lengths(spec, lengths)
    for change in sorted(change for change in changes if change.kind != "length"):
        _scale_other(spec, change)
