"""What a robot does in its stance with zero action, and what its file has that the task leaves unused."""

import copy
from collections.abc import Iterator

import mujoco
import numpy as np

from sweeprun.flags import Caution
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.model.actuators import Actuator, actuators_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.limbs import limbs_of
from sweeprun.task.model.pose import Legs
from sweeprun.task.model.soundness import check_overlaps
from sweeprun.task.model.stance import key_names
from sweeprun.task.model.strength import too_strong, too_weak

_SHAKING_RAD_S, _WATCHED_STEPS = 5.0, 50
_MOST_SAG = 0.3  # of its height
_LEEWAY, _WIDE_LEEWAY = 1.3, 3.0


def check_at_rest(robot: Robot) -> Iterator[Caution]:
    stance = robot.tried.level
    servos = [each for each in actuators_of(stance.model) if each.kind == "servo" and each.joint is not None]
    yield from check_overlaps(stance)
    yield from _unused(robot, servos)
    if np.isfinite(robot.tried.height):
        found = _lying(stance), too_strong(stance), _unsteady(robot, servos) if servos else None
        yield from filter(None, found)


def _unused(robot: Robot, servos: list[Actuator]) -> Iterator[Caution]:
    model, keys = robot.tried.level.model, key_names(robot.tried.level.model)
    if robot.choices["keyframe"] == "qpos0" and not robot.options["keyframe"] and len(keys) == 1 and keys[0]:
        text = "Its only key is not used, since it is not named home."
        yield Caution(None, f"{text} To start there, pass keyframe={keys[0]}.")
    paired = (each.is_told_a_speed and each.joint in {servo.joint for servo in servos} for each in actuators_of(model))
    if "held at 0" not in robot.choices["control"] and any(paired):
        text = "Its joints have velocity servos beside their position servos, and the policy drives both."
        yield Caution(None, f"{text} To hold the velocity targets at 0, pass hold_speed_targets=true.")


def _lying(stance: Body) -> Caution | None:
    legs = Legs(stance)
    if len(legs.all) < 2 or not legs.have_knees or legs.lift_the_trunk(stance.rest.qpos):
        return None
    base_wheels = {limb.end for limb in limbs_of(stance) if limb.is_wheeled and not limb.bends}
    if any(foot.body in base_wheels for foot in find_feet(stance)):  # then those limbs are arms
        return None
    advice = "See it with `sweeprun check --picture`, and set its joints with --env-kwarg pose=PATTERN:ANGLE."
    return Caution(None, f"It has legs, but starts with its trunk on the ground. {advice}")


def _unsteady(robot: Robot, servos: list[Actuator]) -> Caution | None:
    stance, model, height = robot.tried.level, robot.tried.level.model, robot.tried.height
    settled, data, speeds = robot.tried.settled, copy.copy(robot.tried.settled.data), []
    for _ in range(_WATCHED_STEPS):
        mujoco.mj_step(model, data)
        speeds.append(data.qvel[model.jnt_dofadr[[servo.joint for servo in servos]]])
    shaking = np.median(np.abs(np.diff(speeds, axis=0)), axis=0)
    if shaking.max() > _SHAKING_RAD_S:
        worst = servos[shaking.argmax()]
        gains = f"kp {worst.stiffness:g} and kv {abs(worst.damping):g} are too much for a timestep of"
        text = f"At rest it shakes at {np.abs(speeds).max():.0f} rad/s: {gains} {model.opt.timestep:g} s."
        return Caution("suspect_model", f'{text} Lower those gains or the timestep, or use integrator="implicitfast".')
    # A body that must balance falls however strong it is, so only the sums can tell, and they are rough.
    if robot.tried.must_balance:
        return too_weak(stance, _LEEWAY)
    # Its other legs, or its joints' limits, may bear what one motor cannot.
    weak = too_weak(stance, 1 if settled.drop > _MOST_SAG * height / 3 else _WIDE_LEEWAY)
    if weak or settled.drop < _MOST_SAG * height or "own servo" not in robot.choices["control"]:
        return weak
    sag = f"it sags from {height:.2g} m to {height - settled.drop:.2g} m"
    return Caution("suspect_model", f"Its servos cannot hold the stance: {sag}. Raise their kp or their forcerange.")
