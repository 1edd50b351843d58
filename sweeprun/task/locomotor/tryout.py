"""Standing a robot up for a few seconds, to see what servos it needs and what would count as its collapse."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.locomotor.controls import USUAL_RANGE_RAD, Controls
from sweeprun.task.locomotor.noise import reset_noise
from sweeprun.task.model import posture
from sweeprun.task.model.body import Body
from sweeprun.task.model.ground import find_ground

# A body settles for at least the first of these times. One that is still moving gets up to the last.
_SETTLING_S = (2.0, 2.0, 4.0)
# Without a servo, a body holds its pose if it keeps this share of its height, and tilts less than this.
_HELD_HEIGHT, _HELD_TILT = 0.8, math.radians(20)
_FIRMNESSES = (1.0, 2.0, 4.0)
_AMPLE = 0.7  # of its weight times its height, which is about what real robots' motors give
_SUNK = 0.4  # of its height
_FLAT_HEIGHT = 0.2  # as a share of the length
_TALL_CLEARANCE, _SPRAWLING_CLEARANCE = 0.4, 0.7


class Settled(NamedTuple):
    drop: float  # of the centre of mass
    tilt: float
    data: mujoco.MjData


class Collapse(NamedTuple):
    min_height: float | None = None
    trunk_box: Any = ()


def settle(stance: Body, controls: Controls) -> Settled:
    """Where zero action leaves it."""
    model, data, trunk = stance.model, mujoco.MjData(stance.model), stance.trunks[0]
    controls.begin(data)
    # A nudge, or a body that is balanced exactly would seem to stand.
    data.qvel[:] = reset_noise(stance, 0.05)[1] * np.random.default_rng(0).choice((-1, 1), model.nv)
    for seconds in _SETTLING_S:
        mujoco.mj_step(model, data, max(1, min(10_000, round(seconds / model.opt.timestep))))
        mujoco.mj_kinematics(model, data)
        tilt = math.acos(np.clip(data.xmat[trunk, 6:] @ stance.rest.xmat[trunk, 6:], -1, 1))
        if np.abs(data.qvel).max() < 0.01 or tilt > math.radians(posture.DEFAULT_MAX_TILT):
            break
    return Settled(stance.rest_height - float(stance.centre(data)[2]), tilt, data)


def _holds_pose(stance: Body, controls: Controls, height: float) -> bool:
    settled = settle(stance, controls)
    return settled.drop < (1 - _HELD_HEIGHT) * height and (
        settled.tilt < _HELD_TILT or not posture.has_an_upside(stance)
    )


def copy_of(stance: Body) -> Body:
    """One whose model may be changed."""
    return Body(copy.copy(stance.model), stance.rest.qpos)


def _servo_firmness(stance: Body, height: float, control: str, ample_torque: float) -> float | None:
    """The least with which zero action holds the pose, or else the usual. None for no servos."""
    limp = Controls(stance, USUAL_RANGE_RAD)
    if control == "direct" or not limp.motors:
        return None
    if not math.isfinite(height):
        return _FIRMNESSES[0] if control == "servo" else None
    if control == "auto" and _holds_pose(stance, limp, height):
        return None
    # A narrow base needs balance, which no stiffness gives.
    for firmness in _FIRMNESSES if has_a_wide_base(stance, height) else ():
        controls = Controls(firmer := copy_of(stance), USUAL_RANGE_RAD)
        controls.add_servos(firmness, ample_torque)
        if _holds_pose(firmer, controls, height):
            return firmness
    return _FIRMNESSES[0]


def has_a_wide_base(stance: Body, height: float) -> bool:
    return not stance.has_geom.any() or height < max(posture.foot_spreads(stance, height), default=0)


def must_balance(stance: Body, heading: Any) -> bool:
    height = posture.height_above_ground(stance, stance.rest, find_ground(stance, heading))
    return math.isfinite(height) and not has_a_wide_base(stance, height)


def _collapse_rule(stance: Body, controls: Controls, height: float, fall_height: Any) -> Collapse:
    if fall_height is None or not math.isfinite(height):
        return Collapse()
    if fall_height != "auto":
        return Collapse(fall_height * height)
    if not stance.has_geom.any() or height < _FLAT_HEIGHT * stance.length:
        return Collapse()
    data = stance.rest
    # A body on a wide base that sinks without toppling is a lower body than it looked. One on a narrow base must
    # balance, so where zero action leaves it says nothing. Nor does it for one that sinks to the ground.
    if has_a_wide_base(stance, height):
        settled = settle(stance, controls)
        if settled.tilt < math.radians(posture.DEFAULT_MAX_TILT) and settled.drop < _SUNK * height:
            height, data = height - max(0.0, settled.drop), settled.data
    if posture.stands_tall(stance, height):
        return Collapse(height / 2, posture.trunk_box(stance, data, height, _TALL_CLEARANCE))
    # A sprawler may crouch as low as it likes. But one that carries its trunk high has fallen when it ploughs with it.
    return Collapse(None, posture.trunk_box(stance, data, height, _SPRAWLING_CLEARANCE))


def ample_torque_for(stance: Body, heading: Any) -> float:
    height = posture.height_above_ground(stance, stance.rest, find_ground(stance, heading))
    return _AMPLE * stance.mass * abs(stance.model.opt.gravity[2]) * max(height, stance.length / 3) or math.inf


def try_out(
    stance: Body, heading: Any, options: Mapping[str, Any], ample_torque: float
) -> tuple[float | None, Controls, float, Collapse]:
    """Its added servos' firmness, its controls, its action range and its collapse rule. It may change the model."""
    height = posture.height_above_ground(stance, stance.rest, find_ground(stance, heading))
    controls = Controls(stance, USUAL_RANGE_RAD)
    if firmness := _servo_firmness(stance, height, options["control"], ample_torque):
        controls.add_servos(firmness, ample_torque)
    action_range = controls.suitable_range() if options["action_range"] == "auto" else options["action_range"]
    return firmness, controls, action_range, _collapse_rule(stance, controls, height, options["fall_height"])
