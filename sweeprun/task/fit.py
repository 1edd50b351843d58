"""What gymnasium's envs assume of a robot's joints and never check."""

from typing import Any

import numpy as np

from sweeprun.task.body import BALL, FREE, HINGE, SLIDE, Body

_X, _Y, _Z = np.eye(3)
_PLANAR = [(SLIDE, _X), (SLIDE, _Z), (HINGE, _Y)]
_FIRST_JOINTS: dict[str, list[tuple[int, Any]]] = {
    "Ant": [(FREE, None)],
    "Humanoid": [(FREE, None)],
    "HalfCheetah": [(SLIDE, _X)],
    "Hopper": _PLANAR,
    "Walker2d": _PLANAR,
    "Swimmer": [(SLIDE, _X), (SLIDE, _Y)],
}
_ORDINALS = ("first", "second", "third")


def family_of(env: str) -> str | None:
    """Which of gymnasium's locomotion envs this is, in any version."""
    family = env.rpartition("-v")[0]
    return family if family in _FIRST_JOINTS else None


def _describe(kind: int, axis: Any) -> str:
    if kind in (FREE, BALL):
        return "is free" if kind == FREE else "is a ball joint"
    nearest = int(np.argmax(np.abs(axis)))
    direction = "-" * bool(axis[nearest] < 0) + "xyz"[nearest]
    if abs(axis[nearest]) < 0.999:
        direction = "({:.2g}, {:.2g}, {:.2g})".format(*axis)
    return f"slides along {direction}" if kind == SLIDE else f"turns about {direction}"


def root_misfit(env: str, body: Body) -> str | None:
    model, advice = body.model, "Change the root joints, or leave out --env: the default task takes any."
    for joint, (kind, axis) in enumerate(_FIRST_JOINTS.get(family_of(env) or "", [])):
        wanted = f"{env} needs one that {_describe(kind, axis)}"
        if joint >= model.njnt:
            return f"it has no {_ORDINALS[joint]} joint, and {wanted}. {advice}"
        if not body.has_body[model.jnt_bodyid[joint]]:
            return f"its {_ORDINALS[joint]} joint belongs to a prop, which {env} would take for the robot. {advice}"
        agreement = 1.0 if axis is None else float(body.axis(joint) @ axis)
        # Only the forward direction and the height have a sign that matters.
        if model.jnt_type[joint] != kind or (abs(agreement) if axis is _Y else agreement) < 0.999:
            found = _describe(model.jnt_type[joint], body.axis(joint))
            effect = "reward height" if joint == 0 and found == "slides along z" else "misread the robot"
            return f"its {_ORDINALS[joint]} joint {found}, but {wanted}, so it would {effect}. {advice}"
    return None


def why_unhealthy(env_id: str, env: Any) -> str | None:
    """Why one of gymnasium's envs has just ended an episode, with the kwarg that would change that."""
    family, raw = family_of(env_id), env.unwrapped
    if family in (None, "HalfCheetah", "Swimmer"):
        return None
    planar = family in ("Hopper", "Walker2d")
    readings = [("healthy_z_range", "the torso is at z=", raw.data.qpos[1 if planar else 2])]
    if planar:
        readings.append(("healthy_angle_range", "the torso's angle is ", raw.data.qpos[2]))
    for kwarg, what, value in readings:
        low, high = getattr(raw, f"_{kwarg}", (-np.inf, np.inf))
        if not low < value < high:
            wider = f"{min(low, round(value - 0.5, 1)):g},{high:g}" if value <= low else f"{low:g},{value + 0.5:.1f}"
            hint = ""
            if planar and kwarg == "healthy_z_range" and raw.model.qpos0[1] == 0:
                hint = " It reads z from the second joint, which needs ref= set to the torso's height."
            return (
                f"{what}{value:.3g}, outside {env_id}'s {kwarg} ({low:g}, {high:g}).{hint} "
                f"Pass --env-kwarg {kwarg}={wider}, or leave out --env."
            )
    return None
