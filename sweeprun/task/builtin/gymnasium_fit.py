"""What gymnasium's envs assume of a robot's joints and never check."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweeprun.task.model.body import BALL, FREE, HINGE, SLIDE, Body

_X, _Y, _Z = np.eye(3)
_JOINTS: dict[str, tuple[int, Any]] = {
    "free": (FREE, None),
    "slide x": (SLIDE, _X),
    "slide y": (SLIDE, _Y),
    "slide z": (SLIDE, _Z),
    "hinge y": (HINGE, _Y),
}
_ORDINALS = ("first", "second", "third")


def _describe(kind: int, axis: Any) -> str:
    if kind in (FREE, BALL):
        return "is free" if kind == FREE else "is a ball joint"
    nearest = int(np.argmax(np.abs(axis)))
    direction = "-" * bool(axis[nearest] < 0) + "xyz"[nearest]
    if abs(axis[nearest]) < 0.999:
        direction = "({:.2g}, {:.2g}, {:.2g})".format(*axis)
    return f"slides along {direction}" if kind == SLIDE else f"turns about {direction}"


def root_misfit(env: str, first_joints: Sequence[str], body: Body) -> str | None:
    model, advice = body.model, "Change the root joints, or leave out --env: the default task takes any."
    for joint, (kind, axis) in enumerate(_JOINTS[name] for name in first_joints):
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


def why_unhealthy(env_id: str, readings: Sequence[tuple[str, int, str]], raw: Any) -> str | None:
    for kwarg, index, what in readings:
        value = raw.data.qpos[index]
        low, high = getattr(raw, f"_{kwarg}", (-np.inf, np.inf))
        if not low < value < high:
            wider = f"{min(low, round(value - 0.5, 1)):g},{high:g}" if value <= low else f"{low:g},{value + 0.5:.1f}"
            hint = ""
            if (kwarg, index) == ("healthy_z_range", 1) and raw.model.qpos0[1] == 0:
                hint = " It reads z from the second joint, which needs ref= set to the torso's height."
            return (
                f"{what}{value:.3g}, outside {env_id}'s {kwarg} ({low:g}, {high:g}).{hint} "
                f"Pass --env-kwarg {kwarg}={wider}, or leave out --env."
            )
    return None
