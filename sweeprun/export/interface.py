"""What a controller must know of a policy: its actions, its observations and its rate. For child processes only."""

import math
import re
from itertools import groupby
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.model.actuators import Actuator, actuators_of
from sweeprun.task.model.body import HINGE, SLIDE, Body
from sweeprun.task.model.names import Names
from sweeprun.task.runtime import Columns, Portable
from sweeprun.values import plural

# By the observation's name, or by PART.NAME where a part gives it another meaning. The blanks are fields of parts.
MEANINGS = {
    "height": "m. The height of the whole robot's centre of mass above the ground, less that at step 0",
    "GetUp.height": "m. The height of the whole robot's centre of mass above the ground, less {GetUp.height:.6g}",
    "up": "The world's upward unit vector, in the body's frame",
    "velocity": "m/s, in the body's frame. Of the trunk link's own centre of mass",
    "spin": "rad/s, in the body's frame. The trunk's angular velocity",
    "beat": "The sine and cosine of {Beat.radians:.9g} times the step's number",
    "other_trunks": "m, in the body's frame. From the robot's centre of mass to that of each link",
    "joint_positions": "rad or m, from the joint's own zero. A ball joint has a quaternion (w, x, y, z)",
    "joint_velocities": "rad/s or m/s",
    "activations": "MuJoCo's `act` of each actuator",
    "endless_joints": "The sine and cosine of each angle",
    "last_action": "The filtered actions `f` of the step before, and 0 at step 0",
    "contacts": "1 if that foot bears any force, else 0",
    "height_scan": "m. The ground at these metres ahead of the centre of mass, less that under it: {HeightScan.ahead}",
    "side_scan": "m. In units of {SideScan.length:.6g} m, for 0.75, 1.25 and 1.75 ahead, and within each for 0.25 and "
    "0.75 aside: left + right, then left - right. Each is the highest ground within 0.25 of that point, less the "
    "ground under the robot, and clipped to 0.5 either way",
    "heading": "The level unit vector of the way to go, in the body's frame. In the world it is {Heading.way}",
    "Push.heading": "The level unit vector of the way to push, in the body's frame",
    "box": "The level way from the centre of mass to the box, in the body's frame, in units of {Push.length:.6g} m "
    "and shortened to at most 2. Then the sine of twice the box's yaw less the body's",
    "command": "The wanted speeds: m/s forward, m/s to the left, and rad/s about the vertical",
    "target": "The level unit vector from the centre of mass to the target, in the body's frame. Then its distance, "
    "in units of {Reach.target_distance:g} m and at most 2",
    "cue": "With p = (the step's number mod {Jump.period}) / {Jump.period}: sin(2 pi p), cos(2 pi p), max(0, 1 - 3 p)",
    "jump": "m. The most that its centre of mass has risen in one flight since the cue",
    **{name: f"MuJoCo's `{name}`, in SI units" for name in ("qpos", "act", "cinert", "cvel", "qfrc_actuator")},
    **{name: f"MuJoCo's `{name}`, in SI units, clipped as the env does" for name in ("qvel", "cfrc_ext")},
}


class Control(NamedTuple):
    """In its joint's own units, after any gear."""

    name: str
    sets: str
    centre: float
    above: float  # for an action of 1
    below: float
    limit: float  # of the action
    low: float
    high: float
    kp: float
    kd: float
    most: float  # torque or force
    further: float  # the share by which its scale grows once the robot is down


class Reading(NamedTuple):
    """Neighbouring columns of the observation."""

    name: str
    columns: range
    of: list[str]  # the joints, controls or links that it is read from, in order
    meaning: str
    is_read: bool


class Interface(NamedTuple):
    controls: list[Control]
    observation: list[Reading]
    stance: dict[str, float]  # each hinge and slide of the limbs
    control_dt: float
    physics_dt: float
    smoothing: float
    trunk: str
    axes: Any  # forward, left and up, in the trunk's frame. None if nothing is observed in that frame


def _control(actuator: Actuator, index: int, name: str, drive: Any, limit: float) -> Control:
    model, gear, gain, scale, shift = actuator.model, actuator.gear, actuator.gain, 1.0, 0.0
    is_simple = actuator.tendon is not None or (
        actuator.joint is not None and model.jnt_type[actuator.joint] in (HINGE, SLIDE)
    )
    sets, kp, kd = "MuJoCo's ctrl", 0.0, 0.0
    if is_simple and index == actuator.controls[0] and gear:
        if actuator.kind == "servo":
            sets, kp, kd = "position", actuator.stiffness * gear**2, actuator.damping * gear**2
            scale, shift = gain * gear / kp, actuator.offset * gear / kp
        elif actuator.is_told_a_speed:
            sets, kd = "speed", actuator.damping * gear**2
            scale = gain * gear / kd
        elif actuator.kind == "motor":
            sets, scale = "torque", gain * gear
    elif model.actuator_trntype[actuator.index] == mujoco.mjtTrn.mjTRN_BODY:
        sets, scale = "adhesion", gain
    if model.actuator_actnum[actuator.index] or actuator.plugin_gain:
        sets += ", through dynamics of its own"
    reaches = (drive.below, drive.above) if hasattr(drive, "above") else (drive.reach, drive.reach)
    centre, below, above = (float(each[index]) for each in (drive.centre, *reaches))
    further = float(drive.further[index]) if hasattr(drive, "further") else 0.0
    ends = centre + limit * (1 + further) * np.array([-below, above])
    low, high = np.sort(
        shift + scale * (ends.clip(*model.actuator_ctrlrange[index]) if model.actuator_ctrllimited[index] else ends)
    )
    most = abs(gear) * max(map(abs, actuator.force_range() or [math.inf]))
    most = min(most, max(-low, high)) if sets == "torque" else most
    return Control(
        name, sets, shift + scale * centre, scale * above, scale * below, limit, low, high, kp, kd, most, further
    )


def _meaning(name: str, parts: dict[str, Any], observer: Any) -> str:
    if earlier := re.fullmatch(r"(.+)-(\d+)", name):
        return f"`{earlier[1]}` as it was {plural(int(earlier[2]), 'step')} ago, or at step 0 if that is later"
    is_ours = type(observer).__module__.startswith("sweeprun.")
    known = [MEANINGS[key] for key in (*(f"{kind}.{name}" for kind in parts), name) if key in MEANINGS and is_ours]
    return known[0].format(**parts) if known else f"As `{type(observer).__name__}.observe` in play.py works it out"


def _readings(columns: Columns, portable: Portable, parts: dict[str, Any]) -> list[Reading]:
    rules, readings = portable.rules, []
    observers = [pair for pair in zip(rules.first_columns, rules.parts, strict=True) if hasattr(pair[1], "observe")]
    for name, group in groupby(enumerate(columns.observation), lambda column: re.split(r"[/\[]", column[1])[0]):
        places, names = zip(*group, strict=True)
        firsts = {re.sub(r"\[\d+\]$", "", each): each for each in names[::-1]}  # a joint may have several numbers
        sources = [
            re.sub(r"\[(\d+)\]$", r"[\1:]", each.partition("/")[2]).removesuffix("[0:]") for each in firsts.values()
        ]
        meaning = _meaning(name, parts, [part for first, part in observers if first <= places[0]][-1])
        where, is_read = range(places[0], places[-1] + 1), places[0] not in columns.unseen
        readings.append(Reading(name, where, [*filter(None, sources[::-1])], meaning, is_read))
    return readings


def interface_of(model: mujoco.MjModel, portable: Portable, columns: Columns, limits: Any) -> Interface:
    """`model` is the task's, before an episode's conditions have changed it. `limits` are those of the actions."""
    parts, names = {type(each).__name__: each for each in portable.rules.parts[::-1]}, Names(model)
    owners, drive = {index: each for each in actuators_of(model) for index in each.controls}, parts["Drive"]
    joints = [joint for joint in Body(model).limb_joints if model.jnt_type[joint] in (HINGE, SLIDE)]
    with np.printoptions(precision=6, suppress=True, linewidth=999):
        observation = _readings(columns, portable, parts)
    return Interface(
        [_control(owners[n], n, name, drive, float(limits[n])) for n, name in enumerate(columns.action)],
        observation,
        {names.joints[joint]: float(parts["Start"].values[model.jnt_qposadr[joint]]) for joint in joints},
        portable.rules.dt,
        model.opt.timestep,
        getattr(drive, "smoothing", 0.0),
        names.bodies[portable.trunk],
        parts["Motion"].posture.axes.reshape(3, 3) if "Motion" in parts else None,
    )
