"""What can be told about a robot from its model, before any env is made."""

from collections import defaultdict
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.envs.state import why_not_capturable
from sweeprun.task.model.actuators import Actuator, actuators_of, control_ranges, has_range
from sweeprun.task.model.body import HINGE, Body, name_of
from sweeprun.task.model.soundness import check_soundness, refuse_what_cannot_move
from sweeprun.task.model.stance import find_key, ground_contacts, limit_violations
from sweeprun.values import listed

_FALL_SECONDS = 3.0
_FAR_OUTSIDE_RAD = 0.1


def check_robot(body: Body, heading: Any = (1.0, 0.0, 0.0), direction: str = "x") -> list[Caution]:
    model = body.model
    if model.nu == 0:
        raise InvalidRobot("it has no actuators, so there is nothing to learn. Add an <actuator> section.")
    for field in ("body_pos", "body_quat", "body_mass", "geom_pos", "geom_size", "jnt_pos", "actuator_gear"):
        if not np.isfinite(getattr(model, field)).all():
            raise InvalidRobot(f"a {field.replace('_', ' ')} is NaN or infinite. Correct what wrote the file.")
    cautions = _check_ranges(model) + check_soundness(body)
    if not body.can_travel_along(heading):
        axis = " ".join(f"{round(part, 3) + 0.0:g}" for part in heading)
        raise InvalidRobot(
            f"nothing that its actuators drive can travel along {direction}. "
            f'Give the root body a <freejoint/>, or a <joint type="slide" axis="{axis}"/>.'
        )
    refuse_what_cannot_move(body)
    if unsaved := why_not_capturable(model):
        text = f"MuJoCo cannot save {unsaved}, so a run that is stopped resumes at a new episode, and not exactly."
        cautions.append(Caution("inexact_resume", text))
    return cautions


def _control_name(actuator: Actuator, control: int) -> str:
    name = name_of(actuator.model, "actuator", actuator.index)
    if actuator.joint is not None:
        name += f" (on {name_of(actuator.model, 'joint', actuator.joint)})"
    return f"control {control - actuator.controls[0] + 1} of {name}" if len(actuator.controls) > 1 else name


def refuse_missing_range(model: mujoco.MjModel) -> None:
    for actuator in actuators_of(model):
        for control in actuator.controls:
            if not has_range(model.actuator_ctrlrange[control]):
                name = _control_name(actuator, control)
                raise InvalidRobot(
                    f'{name} has no range, or the range "0 0", so it would stay at 0. Give it a wider ctrlrange.'
                )


def _check_ranges(model: mujoco.MjModel) -> list[Caution]:
    ranges, given = control_ranges(model), has_range(model.actuator_ctrlrange)
    if not has_range(ranges).any():
        refuse_missing_range(model)
    held, in_degrees, inferred = [], [], defaultdict(list)
    for actuator in actuators_of(model):
        for control in actuator.controls:
            if not has_range(ranges[control]):
                held.append(_control_name(actuator, control))
            elif not given[control] and (natural := actuator.natural_range()):
                inferred[natural[1]].append(_control_name(actuator, control))
        if given[actuator.controls[0]] and _looks_like_degrees(actuator, ranges[actuator.controls[0]]):
            in_degrees.append(_control_name(actuator, actuator.controls[0]))
    cautions = [
        Caution(None, f"There is no ctrlrange for {listed(names)}, so the range is {source}.")
        for source, names in inferred.items()
    ]
    if held:
        text = f"There is no range for {listed(held)}, so that control is held at 0. To use it, give it a ctrlrange."
        cautions.append(Caution("unused_control", text))
    if in_degrees:
        text = f"The ctrlrange of {listed(in_degrees)} looks like degrees, but MuJoCo always reads it as radians."
        cautions.append(Caution("suspect_range", f"{text} Divide it by 57.3."))
    return cautions


def _looks_like_degrees(actuator: Actuator, controls: Any) -> bool:
    if actuator.kind != "servo" or not actuator.is_on_a_hinge() or not actuator.gear:
        return False
    model = actuator.model
    furthest = np.abs((actuator.gain * controls + actuator.offset) / actuator.stiffness / actuator.gear).max()
    limit = np.abs(model.jnt_range[actuator.joint]).max() if model.jnt_limited[actuator.joint] else np.pi
    return bool(furthest > max(2 * np.pi, 10 * limit))


def check_start(body: Body, noise: float | None = None) -> list[Caution]:
    """For a task that starts at `qpos0`. `noise` is given for one that moves every position by that many metres."""
    model, data, texts = body.model, body.simulation(), []
    key, depth = find_key(model), -min(data.contact.dist[ground_contacts(body, data)], default=0.0)
    at_key = key and f"Leave out --env: march starts at its key {key[1]!r}."
    if depth > 0.02 * body.length:
        advice = at_key or "Raise its root body."
        texts.append(f"It starts {depth:.2g} m inside the floor, which pushes it out. {advice}")
    hinges = [(abs(move), joint) for joint, move in limit_violations(body, data.qpos) if model.jnt_type[joint] == HINGE]
    angle, joint = max(hinges, default=(0.0, 0))
    # gymnasium's own ant starts outside its limits, so without a key that shows a better stance only ours warns.
    if angle > _FAR_OUTSIDE_RAD and (key or noise is not None):
        advice = at_key or "Leave out --env: march starts it inside them."
        texts.append(f"It starts with {name_of(model, 'joint', joint)} {angle:.2g} rad outside its limits. {advice}")
    if noise is not None and noise > 0.1 * body.length:
        texts.append(
            f"The reset noise of {noise:g} m is large for this {body.length:.2g} m body, and can start it under the "
            "floor. Lower reset_noise_scale, or leave out --env: march's noise scales with the body."
        )
    return [Caution("bad_start", text) for text in texts]


def check_floor(body: Body) -> list[Caution]:
    model, data = body.model, body.simulation()
    while data.time < _FALL_SECONDS and not ground_contacts(body, data).any() and not data.warning.number.any():
        mujoco.mj_step(model, data)
    height = body.centre(data)[2]
    solid = ~body.has_geom & (model.geom_contype + model.geom_conaffinity > 0)
    something_below = (data.geom_xpos[solid, 2] < height).any()
    if data.time >= _FALL_SECONDS and body.rest_height - height > 3 * body.length and not something_below:
        return [Caution("no_floor", "There is no floor that it collides with, so it falls for ever. Add a plane geom.")]
    return []
