"""How a robot stands: its starting pose, set down on the ground."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from sweeprun.errors import InvalidRobot
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import FREE, HINGE, SLIDE, Body, matching, name_of
from sweeprun.task.model.ground import ground_geoms
from sweeprun.task.model.solving import gaps, place, solve

Pose = NDArray[np.float64]

FILES_OWN_POSE = "qpos0"
UP = np.array([0.0, 0.0, 1.0])
_STANDING_KEYS = ("home", "stand", "standing")
_CLOSED = 1e-4  # of its length
_POSING_STEPS, _ROUNDING = 9, 0.05


def key_names(model: mujoco.MjModel) -> list[str]:
    return [model.names[start:].partition(b"\0")[0].decode(errors="replace") for start in model.name_keyadr]


def find_key(model: mujoco.MjModel, wanted: str | None = None) -> tuple[int, str] | None:
    """The keyframe to start from. Only a name says that a key is a stance: the first may be a crouch or a fall."""
    names = key_names(model)
    if wanted is None:
        # An attached model's keys have its prefix.
        bare = [re.split(r"[/_:.-]", name.lower())[-1] for name in names]
        exact = [name.lower() for name in names]
        found = (among.index(name) for among in (exact, bare) for name in _STANDING_KEYS if among.count(name) == 1)
        return next(((index, names[index]) for index in found), None)
    if wanted in names:
        return names.index(wanted), wanted
    if wanted == FILES_OWN_POSE:
        return None
    known = ", ".join(repr(name) for name in names if name) or "none"
    raise InvalidRobot(f"it has no key named {wanted!r} (its keys: {known}). Correct keyframe, or leave it out.")


def limit_violations(body: Body, qpos: Pose) -> Iterator[tuple[int, float]]:
    """Each of the robot's joints that is outside its limits, with the move that would bring it to the nearer."""
    model = body.model
    scalar = np.isin(model.jnt_type, (HINGE, SLIDE))
    for joint in np.flatnonzero(scalar & model.jnt_limited.astype(bool) & body.has_body[model.jnt_bodyid]).tolist():
        value = qpos[model.jnt_qposadr[joint]]
        if move := float(np.clip(value, *model.jnt_range[joint]) - value):
            yield joint, move


def starting_pose(body: Body, key: tuple[int, str] | None) -> Pose:
    model = body.model
    qpos: Pose = (model.key_qpos[key[0]] if key else model.qpos0).copy()
    mujoco.mj_normalizeQuat(model, qpos)
    for joint, move in list(limit_violations(body, qpos)):
        # Somewhat past the limit, so that the joint can move both ways.
        further = min(abs(move), np.ptp(model.jnt_range[joint]) / 4)
        qpos[model.jnt_qposadr[joint]] += move + np.sign(move) * further
    return closed(body, qpos)


def loop_gap(body: Body, qpos: Pose) -> float:
    """The widest gap in any of its loops, in metres, or between coupled joints, in their own unit."""
    place(body, body.scratch, qpos)
    return float(np.abs(gaps(body, body.scratch)[:, -1]).max(initial=0))


def closed(body: Body, qpos: Pose, held: Collection[int] = ()) -> Pose:
    """With its loops closed and its coupled joints in step. Driven joints move only if the others cannot do that."""
    driven = {each.joint for each in actuators_of(body.model)}
    moved = qpos
    for kept in ({*held, *driven}, held):
        if loop_gap(body, moved) > _CLOSED * body.length:
            moved = solve(body, [joint for joint in body.limb_joints if joint not in kept], qpos)
    return moved


def with_angles(body: Body, qpos: Pose, angles: Mapping[str, float]) -> Pose:
    """Sets the joints that match each pattern, and the rest of their linkages follow. Raises InvalidRobot."""
    model, wanted = body.model, dict[int, float]()
    scalar = [joint for joint in body.limb_joints if model.jnt_type[joint] in (HINGE, SLIDE)]
    for pattern, angle in angles.items():
        wanted |= dict.fromkeys(matching(model, "joint", scalar, pattern, "pose"), angle)
    at, posed = model.jnt_qposadr[list(wanted)], qpos.copy()
    # Little by little, or a linkage might close the other way round.
    for values in np.linspace(qpos[at], list(wanted.values()), _POSING_STEPS)[1:]:
        posed[at] = values
        posed = closed(body, posed, wanted)
    for joint, move in list(limit_violations(body, posed)):
        if abs(move) <= 0.005:  # as `check` prints an angle that is at its limit
            posed[model.jnt_qposadr[joint]] += move
            continue
        low, high = model.jnt_range[joint]
        where = f"{name_of(model, 'joint', joint)} outside its limits of {low:.3g} to {high:.3g}"
        raise InvalidRobot(f"pose puts {where}. Give an angle between them, in radians.")
    if np.abs((posed := closed(body, posed))[at] - list(wanted.values())).max() > _ROUNDING:
        raise InvalidRobot("pose pulls a linkage or coupled joints apart. Set only driven joints, within their reach.")
    return posed


def lifting(body: Body) -> Pose:
    """The change in qpos that raises the robot by a metre. Zero if it cannot rise."""
    model, change = body.model, np.zeros(body.model.nq)
    slides: dict[int, list[int]] = {}
    for joint in body.root_joints:
        if model.jnt_type[joint] == FREE:
            change[model.jnt_qposadr[joint] + 2] = 1
        elif model.jnt_type[joint] == SLIDE:
            slides.setdefault(model.body_treeid[model.jnt_bodyid[joint]], []).append(joint)
    for joints in slides.values():
        axes = np.array([body.axis(joint) for joint in joints]).T
        moves = np.linalg.lstsq(axes, UP, rcond=None)[0]
        if np.allclose(axes @ moves, UP, atol=1e-6):
            change[model.jnt_qposadr[joints]] = moves
    return change


def has_weight(body: Body) -> bool:
    """Whether it would fall if nothing held it."""
    model = body.model
    gravity_is_on = model.opt.gravity[2] < 0 and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY
    return bool(gravity_is_on and body.mass_shares @ model.body_gravcomp < 0.999 and lifting(body).any())


def ground_contacts(body: Body, data: mujoco.MjData) -> Any:
    """A mask over `data.contact`: those between the robot and the ground or a prop."""
    model, geoms, flexes = body.model, data.contact.geom, data.contact.flex
    flex_is_ours = np.append(body.has_body[model.flex_vertbodyid[model.flex_vertadr]], False)
    ours = np.where(geoms >= 0, body.has_geom[geoms], flex_is_ours[flexes])
    return (ours[:, 0] != ours[:, 1]) & (data.contact.dist < data.contact.includemargin)


def touches_ground(body: Body, data: mujoco.MjData, qpos: Pose) -> bool:
    data.qpos[:] = qpos
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_flex, mujoco.mj_collision):
        stage(body.model, data)
    return bool(data.ncon and ground_contacts(body, data).any())


def set_down(body: Body, qpos: Pose, *, only_raise: bool = False) -> Pose:
    """The pose moved up or down until it is just clear of the ground. Unchanged if there is none to stand on."""
    ground = ground_geoms(body)
    if not has_weight(body) or not ground.size:
        return qpos
    data, lift, stride = mujoco.MjData(body.model), lifting(body), body.length / 16
    is_inside = touches_ground(body, data, qpos)
    if only_raise and not is_inside:
        return qpos
    heights = data.geom_xpos[ground, 2]
    furthest = np.abs(heights - body.centre(data)[2]).max() + body.model.geom_rbound[ground].max() + body.length
    stride = max(stride, furthest / 2000) * (1 if is_inside else -1)
    for strides in range(1, int(furthest / abs(stride)) + 2):
        if touches_ground(body, data, qpos + strides * stride * lift) != is_inside:
            break
    else:
        return qpos
    inside, clear = sorted(((strides - 1) * stride, strides * stride))
    while clear - inside > 1e-4 * body.length:
        middle = (inside + clear) / 2
        inside, clear = (middle, clear) if touches_ground(body, data, qpos + middle * lift) else (inside, middle)
    return qpos + clear * lift


def standing(body: Body, qpos: Pose) -> Body:
    """The body whose rest is that pose, on the ground."""
    return Body(body.model, set_down(Body(body.model, qpos), qpos.copy()))
