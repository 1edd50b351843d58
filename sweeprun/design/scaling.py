"""One `--vary KIND:PATTERN`, as a factor on the file's own values."""

from typing import Any

import numpy as np

from sweeprun import compat
from sweeprun.design.inertia import Mass, by_id, fix_masses
from sweeprun.design.order import Change
from sweeprun.design.stretching import along_link, stretch_links
from sweeprun.errors import NoMatch
from sweeprun.task.model.actuators import KD, KP, RESISTANCE, Actuator, actuators_of
from sweeprun.task.model.body import Body, fits, matching, plain_name
from sweeprun.task.model.drives import PREFIX, ratings_of


def _links(body: Body, change: Change) -> list[int]:
    return matching(body.model, "body", np.flatnonzero(body.has_body).tolist(), change.pattern, f"--vary {change.kind}")


def _joints_and_actuators(body: Body, change: Change) -> tuple[list[int], list[Actuator]]:
    """An actuator goes by its own name, or by its joint's."""
    model, every = body.model, actuators_of(body.model)
    limbs = [j for j in range(model.njnt) if body.has_body[model.jnt_bodyid[j]] and j not in body.root_joints]
    named = [each for each in every if fits(plain_name(model, "actuator", each.index), change.pattern)]
    joints = [joint for joint in limbs if fits(plain_name(model, "joint", joint), change.pattern)]
    if not named and not joints:
        matching(model, "joint", limbs, change.pattern, f"--vary {change.kind}")
    return joints, [each for each in every if each in named or each.joint in joints]


def _scale_torque(spec: Any, body: Body, change: Change) -> bool:
    """A servo with a limit keeps its gains."""
    model, factor, ratings = body.model, change.factor, ratings_of(body.model)
    own, joints = by_id(spec, model, "actuator"), by_id(spec, model, "joint")
    chosen = _joints_and_actuators(body, change)[1]
    for each in chosen:
        actuator = own[each.index]
        actuator.forcerange = actuator.forcerange * factor
        if each.is_dc:
            actuator.gainprm[RESISTANCE] /= factor
            if each.kind == "motor" and each.gain == 1:
                actuator.ctrlrange = actuator.ctrlrange * factor
        elif each.kind == "muscle":
            column = 2 if actuator.gainprm[2] > 0 else 3  # its force, or else the scale from which that follows
            actuator.gainprm[column] *= factor
            actuator.biasprm[column] *= factor
        elif each.kind == "motor" or not each.force_range():
            actuator.gainprm[:3], actuator.biasprm[:3] = (
                model.actuator_gainprm[each.index, :3] * factor,
                model.actuator_biasprm[each.index, :3] * factor,
            )
    for joint in (joints[index] for index in {each.joint for each in chosen if each.joint is not None}):
        joint.actfrcrange = joint.actfrcrange * factor
        if rating := ratings.get(joint.name):
            compat.set_linear_term(joint, "damping", compat.linear_term(joint, "damping") + rating.drag * (factor - 1))
            numeric = next(each for each in spec.numerics if each.name == PREFIX + joint.name)
            scaled = {name: getattr(rating, name) * factor for name in ("peak", "continuous", "drag")}
            numeric.data = list(rating._replace(**scaled))
    return bool(chosen)


def _scale_springs(spec: Any, body: Body, change: Change) -> bool:
    """A joint's own stiffness or damping, and its servo's."""
    model, (joints, actuators), values = body.model, _joints_and_actuators(body, change), []
    own, is_stiffness = by_id(spec, model, "actuator"), change.kind == "stiffness"
    for joint in map(by_id(spec, model, "joint").__getitem__, joints):
        values.append(compat.linear_term(joint, change.kind))
        compat.set_linear_term(joint, change.kind, values[-1] * change.factor)
    for each in (each for each in actuators if each.kind == "servo" and not each.plugin_gain):
        values.append(each.stiffness if is_stiffness else each.damping)
        actuator = own[each.index]
        if each.is_dc:
            actuator.gainprm[KP if is_stiffness else KD] *= change.factor
            continue
        actuator.biasprm[:3] = model.actuator_biasprm[each.index, :3] * np.where(
            [is_stiffness] * 2 + [not is_stiffness], change.factor, 1
        )
        if is_stiffness and not each.is_pid:
            actuator.gainprm[0] *= change.factor
    return any(values)


def scale(spec: Any, change: Change) -> None:
    body = Body(model := spec.compile())
    if change.kind == "size":
        whole = dict.fromkeys(np.flatnonzero(body.has_body).tolist(), np.eye(3) * change.factor)
        stretch_links(spec, body, whole, is_whole=True)
    elif change.kind == "length":
        stretch_links(spec, body, {link: along_link(body, link, change.factor) for link in _links(body, change)})
    elif change.kind == "mass":
        fix_masses(spec, model)
        links = by_id(spec, model, "body")
        for link in (link for link in _links(body, change) if model.body_mass[link] > 0):
            Mass.of(model, link).times(change.factor).write(links[link])
    elif not (_scale_torque if change.kind == "torque" else _scale_springs)(spec, body, change):
        raise NoMatch(
            f"what {change.pattern!r} matches has no {change.kind}, so a factor changes nothing. Give it some."
        )
