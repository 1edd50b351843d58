"""What a robot does in its stance with zero action, and what its file has that the task leaves unused."""

from collections.abc import Iterator

import mujoco
import numpy as np

from sweeprun.flags import Caution
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.locomotor.tryout import has_a_wide_base, settle
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.ground import find_ground
from sweeprun.task.model.posture import height_above_ground
from sweeprun.task.model.soundness import check_overlaps
from sweeprun.task.model.stance import key_names

_SHAKING_RAD_S, _WATCHED_STEPS = 5.0, 50
_MOST_SAG = 0.3  # of its height


def check_at_rest(robot: Robot) -> Iterator[Caution]:
    stance, model = robot.on_level, robot.on_level.model
    yield from check_overlaps(stance)
    actuators, height = (
        actuators_of(model),
        height_above_ground(stance, stance.rest, find_ground(stance, robot.heading)),
    )
    servos = [each for each in actuators if each.kind == "servo" and each.joint is not None]
    if (
        robot.choices["keyframe"] == "qpos0"
        and not robot.options["keyframe"]
        and model.nkey == 1
        and key_names(model)[0]
    ):
        name = key_names(model)[0]
        yield Caution(
            None, f"Its only key is not used, since it is not named home. To start there, pass keyframe={name}."
        )
    if "held at 0" not in robot.choices["control"] and any(
        each.is_told_a_speed and each.joint in {servo.joint for servo in servos} for each in actuators
    ):
        text = "Its joints have velocity servos beside their position servos, and the policy drives both."
        yield Caution(None, f"{text} To hold the velocity targets at 0, pass hold_speed_targets=true.")
    if not servos or not np.isfinite(height):
        return
    settled, speeds = settle(stance, robot.level_controls), []
    for _ in range(_WATCHED_STEPS):
        mujoco.mj_step(model, settled.data)
        speeds.append(settled.data.qvel[model.jnt_dofadr[[servo.joint for servo in servos]]])
    shaking = np.median(np.abs(np.diff(speeds, axis=0)), axis=0)
    if shaking.max() > _SHAKING_RAD_S:
        worst, speed = servos[shaking.argmax()], np.abs(speeds).max()
        gains = f"kp {worst.stiffness:g} and kv {abs(worst.damping):g}"
        text = (
            f"At rest it shakes at {speed:.0f} rad/s: {gains} are too much for a timestep of {model.opt.timestep:g} s."
        )
        yield Caution("suspect_model", f'{text} Lower those gains or the timestep, or use integrator="implicitfast".')
    elif (
        "own servo" in robot.choices["control"]
        and has_a_wide_base(stance, height)
        and settled.drop > _MOST_SAG * height
    ):
        sag = f"it sags from {height:.2g} m to {height - settled.drop:.2g} m"
        yield Caution("suspect_model", f"Its servos cannot hold the stance: {sag}. Raise their kp or their forcerange.")
