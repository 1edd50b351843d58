"""The falls that a robot gets up from. Every robot is dropped at the same angles."""

import math
from typing import Any

import mujoco
import numpy as np

from sweeprun.task.locomotor.controls import USUAL_RANGE_RAD
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import solid_geoms
from sweeprun.task.model.ground import axes_along
from sweeprun.task.model.names import Names
from sweeprun.task.model.posture import FORWARD, LEFT, has_an_upside
from sweeprun.task.model.solving import place
from sweeprun.task.model.stance import set_down

FALLS = 24
# Each is an axis and an angle. A quadruped rolls on to its back or a side, and a biped topples back, forth or aside.
_ROLLS = ((FORWARD, 180), (FORWARD, 90), (FORWARD, -90))
_TOPPLES = ((LEFT, -90), (LEFT, 90), (FORWARD, 90))
_SCATTER_DEGREES = 10
_AS_IT_FELL = math.cos(math.radians(15))
_EASING = np.linspace(0, 2, 40).clip(max=1)  # into its random pose, since a jerk would throw it over


def _turning(stance: Body, axis: Any) -> Any:
    """The root joints' speeds that turn the trunk about that axis, as far as they can."""
    model, spins = stance.model, np.zeros((3, stance.model.nv))
    place(stance, stance.scratch, stance.rest.qpos)
    mujoco.mj_jacBody(model, stance.scratch, None, spins, stance.trunks[0])
    return np.linalg.pinv(spins) @ axis


def why_it_cannot_fall(robot: Robot) -> str | None:
    stance, model, leave = robot.stance, robot.model, "Leave out --env, or leave this robot out."
    if not has_an_upside(stance):
        return f"it is much the same whichever way up it lies, so it has nothing to get up from. {leave}"
    if len(stance.trunks) > 1 or not _turning(stance, axes_along(robot.heading)[LEFT]).any():
        return f"it cannot be turned over, since that takes one root body with a free joint or a hinge. {leave}"
    if {*model.body_weldid[model.geom_bodyid[solid_geoms(stance)]]} <= {foot.body for foot in robot.feet}:
        return "only its feet collide, so it would fall through the floor. Let its trunk collide with the floor."
    return None


def fallen_poses(robot: Robot, seconds: float) -> list[Any]:
    """Where it comes to lie in that time, in a random pose. One that rolls on is stopped, so a side stays a side."""
    stance, model, data, poses = robot.stance, robot.model, mujoco.MjData(robot.model), []
    reach, trunk = np.zeros(model.nu), stance.trunks[0]
    reach[[each.controls[0] for each in actuators_of(model) if each.kind == "servo"]] = USUAL_RANGE_RAD
    by_name = Names(model).control_ranks
    for nth in range(FALLS):
        random, qpos = np.random.default_rng(nth), stance.rest.qpos.copy()
        axis, degrees = (_TOPPLES if robot.tried.must_balance else _ROLLS)[nth % 3]
        turning = _turning(stance, axes_along(robot.heading)[LEFT if robot.is_planar else axis])
        mujoco.mj_integratePos(model, qpos, turning, np.radians(degrees + _SCATTER_DEGREES * random.uniform(-1, 1)))
        robot.controls.begin(data)
        data.qpos[:] = set_down(stance, qpos)
        action = random.uniform(-1, 1, model.nu)[by_name] * reach / robot.action_range
        mujoco.mj_kinematics(model, data)
        dropped = data.xmat[trunk, 6:].copy()
        for share in _EASING:
            data.ctrl[:] = robot.controls.for_action(share * action)
            mujoco.mj_step(model, data, math.ceil(seconds / len(_EASING) / model.opt.timestep))
            if data.xmat[trunk, 6:] @ dropped < _AS_IT_FELL:
                break
        poses.append(data.qpos.copy())
    return poses
