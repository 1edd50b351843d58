"""What gymnasium's locomotion envs assume of a robot and never check. It holds for their older versions too."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.model import checks
from sweeprun.task.model.body import BALL, FREE, HINGE, SLIDE, Body
from sweeprun.task.runtime import Runtime

_X, _Y, _Z = np.eye(3)
_FREE, _PLANAR = [(FREE, None)], [(SLIDE, _X), (SLIDE, _Z), (HINGE, _Y)]
_FIRST_JOINTS: dict[str, list[Any]] = {"Ant": _FREE, "Humanoid": _FREE, "Hopper": _PLANAR, "Walker2d": _PLANAR}
_FIRST_JOINTS |= {"HalfCheetah": [(SLIDE, _X)], "Swimmer": [(SLIDE, _X), (SLIDE, _Y)]}


def _describe(kind: int, axis: Any) -> str:
    if kind in (FREE, BALL):
        return "is free" if kind == FREE else "is a ball joint"
    nearest = int(np.argmax(np.abs(axis)))
    direction = "-" * bool(axis[nearest] < 0) + "xyz"[nearest]
    if abs(axis[nearest]) < 0.999:
        direction = "({:.2g}, {:.2g}, {:.2g})".format(*axis)
    return f"slides along {direction}" if kind == SLIDE else f"turns about {direction}"


class GymnasiumFit(Runtime[Any]):
    @property
    def name(self) -> str:
        return self.task.id.rpartition("-v")[0]

    def _misfit(self, body: Body) -> str | None:
        model, env = body.model, self.task.id
        for joint, (kind, axis) in enumerate(_FIRST_JOINTS[self.name]):
            wanted, nth = f"{env} needs one that {_describe(kind, axis)}", ("first", "second", "third")[joint]
            if joint >= model.njnt:
                return f"it has no {nth} joint, and {wanted}."
            if not body.has_body[model.jnt_bodyid[joint]]:
                return f"its {nth} joint belongs to a prop, which {env} would take for the robot."
            agreement = 1.0 if axis is None else float(body.axis(joint) @ axis)
            # Only the forward direction and the height have a sign that matters.
            if model.jnt_type[joint] != kind or (abs(agreement) if axis is _Y else agreement) < 0.999:
                found = _describe(model.jnt_type[joint], body.axis(joint))
                effect = "reward height" if joint == 0 and found == "slides along z" else "misread the robot"
                return f"its {nth} joint {found}, but {wanted}, so it would {effect}."
        return None

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        model, env, cautions = body.model, self.task.id, checks.check_robot(body)
        if misfit := self._misfit(body):
            raise InvalidRobot(f"{misfit} Change the root joints, or leave out --env: march takes any.")
        cautions += checks.check_start(body) + checks.check_floor(body)
        main = kwargs.get("main_body", 1)
        index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, main) if isinstance(main, str) else main
        if self.name == "Ant" and not (0 < index < model.nbody and body.has_body[index]):
            advice = "Pass --env-kwarg main_body=NAME."
            raise InvalidRobot(f"{env} follows body {main!r}, which is no part of the robot. {advice}")
        if self.name == "Humanoid" and model.body_mass[~body.has_body].any():
            text = f"{env} counts the props' mass in the centre that it follows, so it pays too little."
            cautions.append(Caution(None, text))
        return cautions

    def health_ranges(self, env: Any) -> list[tuple[str, int, Any]]:
        """Each kwarg that bounds a qpos while the robot is healthy, with its index and its value."""
        indices = {"healthy_z_range": 2 if _FIRST_JOINTS[self.name] is _FREE else 1, "healthy_angle_range": 2}
        return [(name, index, getattr(env, f"_{name}")) for name, index in indices.items() if hasattr(env, f"_{name}")]

    def why_ended(self, env: Any) -> str | None:
        for kwarg, index, (low, high) in self.health_ranges(env):
            if not low < (value := env.data.qpos[index]) < high:
                what = "the torso is at z=" if kwarg == "healthy_z_range" else "the torso's angle is "
                text = f"{what}{value:.3g}, outside {self.task.id}'s {kwarg} ({low:g}, {high:g})."
                if index == 1 and env.model.qpos0[1] == 0:
                    text += " It reads z from the second joint, which needs ref= set to the torso's height."
                wider = f"{round(value - 0.5, 1):g},{high:g}" if value <= low else f"{low:g},{value + 0.5:.1f}"
                return f"{text} Pass --env-kwarg {kwarg}={wider}, or leave out --env."
        return None
