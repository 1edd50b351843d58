"""Works out from a model all that a robot needs in order to be trained: its ground, stance, controls and falls."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.task import posture
from sweeprun.task.body import BALL, HINGE, SLIDE, Body
from sweeprun.task.ground import find_ground
from sweeprun.task.kernel import doubles, integers, places
from sweeprun.task.locomotor import terrain
from sweeprun.task.locomotor.controls import USUAL_RANGE_RAD, Controls, is_wheel
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, Actions, Locomotor, Senses, Start, Tiles
from sweeprun.task.stance import find_key, lifting, set_down, standing

# A body settles for at least the first of these times. One that is still moving gets up to the last.
_SETTLING_S = (2.0, 2.0, 4.0)
# Without a servo, a body holds its pose if it keeps this share of its height, and tilts less than this.
_HELD_HEIGHT, _HELD_TILT = 0.8, math.radians(20)
_FIRMNESSES = (1.0, 2.0, 4.0)
# About the pace of an animal's stride, which slows with the square root of its size.
_BEATS_PER_S_AT_1_M, _FEWEST_STEPS_IN_A_BEAT = 2.0, 5
_FLAT_HEIGHT = 0.2  # as a share of the length
_TALL_CLEARANCE, _SPRAWLING_CLEARANCE = 0.4, 0.7
_NOISE_SAMPLES = 8
_SCAN_LENGTHS = (-0.5, 0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)


@dataclass(frozen=True)
class Setup:
    stance: Body
    locomotor: Locomotor
    choices: dict[str, str]

    @property
    def is_planar(self) -> bool:
        ground = self.locomotor.posture.ground
        return not self.stance.can_travel_along((-ground.heading_y, ground.heading_x, 0))


class _Settled(NamedTuple):
    drop: float  # of the centre of mass
    tilt: float
    data: mujoco.MjData


class _Collapse(NamedTuple):
    min_height: float | None = None
    trunk_box: Any = ()


def heading_of(options: Mapping[str, Any]) -> Any:
    angle = math.radians(options["direction"])
    return np.array([math.cos(angle), math.sin(angle), 0.0]).round(15)


def _limb_joints(stance: Body) -> list[int]:
    ours = np.flatnonzero(stance.has_body[stance.model.jnt_bodyid]).tolist()
    return [joint for joint in ours if joint not in stance.root_joints]


def _noise(stance: Body, scale: float) -> tuple[Any, Any]:
    """For qpos and qvel: `scale` radians, or that share of the body's length; and as much again in each second."""
    model = stance.model
    positions, velocities = np.zeros(model.nq), np.zeros(model.nv)
    for joint in _limb_joints(stance):
        if model.jnt_type[joint] in (HINGE, SLIDE):
            size = scale * (stance.length / 4 if model.jnt_type[joint] == SLIDE else 1)
            positions[model.jnt_qposadr[joint]] = velocities[model.jnt_dofadr[joint]] = size
    for joint in stance.root_joints:
        first, kind = model.jnt_dofadr[joint], int(model.jnt_type[joint])
        # Only a spin: a swimmer that started with a push would coast, and be paid for it.
        sizes = {HINGE: [1], SLIDE: [0], BALL: [1, 1, 1]}.get(kind, [0, 0, 0, 1, 1, 1])
        velocities[first : first + len(sizes)] = scale * np.array(sizes)
    return positions, velocities


def _clear_of_ground(stance: Body, noise: Any) -> Any:
    """The stance, raised so that its reset noise does not start a foot in the ground."""
    qpos, lift = stance.rest.qpos.copy(), lifting(stance)
    for signs in np.random.default_rng(0).choice((-1, 1), (_NOISE_SAMPLES, noise.size)) if noise.any() else ():
        qpos += (set_down(stance, qpos + signs * noise, only_raise=True) - qpos - signs * noise) * (lift != 0)
    return qpos


def _settle(stance: Body, controls: Controls) -> _Settled:
    """Where zero action leaves it."""
    model, data, trunk = stance.model, mujoco.MjData(stance.model), stance.trunks[0]
    data.qpos[:], data.ctrl[:], data.act[:] = stance.rest.qpos, controls.centre, controls.activations
    # A nudge, or a body that is balanced exactly would seem to stand.
    data.qvel[:] = _noise(stance, 0.05)[1] * np.random.default_rng(0).choice((-1, 1), model.nv)
    for seconds in _SETTLING_S:
        mujoco.mj_step(model, data, max(1, min(10_000, round(seconds / model.opt.timestep))))
        mujoco.mj_kinematics(model, data)
        tilt = math.acos(np.clip(data.xmat[trunk, 6:] @ stance.rest.xmat[trunk, 6:], -1, 1))
        if np.abs(data.qvel).max() < 0.01 or tilt > math.radians(posture.DEFAULT_MAX_TILT):
            break
    return _Settled(stance.rest_height - float(stance.centre(data)[2]), tilt, data)


def _with_terrain(xml: str, stance: Body, options: Mapping[str, Any]) -> tuple[Body, terrain.Tiling]:
    if not terrain.needs_terrain(stance, options):
        return stance, terrain.Tiling()
    model, tiling = terrain.with_terrain(xml, stance, heading_of(options), options)
    return Body(model, set_down(Body(model, stance.rest.qpos), stance.rest.qpos.copy())), tiling


def _holds_pose(stance: Body, controls: Controls, height: float) -> bool:
    settled = _settle(stance, controls)
    return settled.drop < (1 - _HELD_HEIGHT) * height and (
        settled.tilt < _HELD_TILT or not posture.has_an_upside(stance)
    )


def _copy_of(stance: Body) -> Body:
    """One whose model may be changed."""
    return Body(copy.copy(stance.model), stance.rest.qpos)


def _servo_firmness(stance: Body, height: float, control: str) -> float | None:
    """The least with which zero action holds the pose, or else the usual. None for no servos."""
    limp = Controls(stance, USUAL_RANGE_RAD)
    if control == "direct" or not limp.motors:
        return None
    if not math.isfinite(height):
        return _FIRMNESSES[0] if control == "servo" else None
    if control == "auto" and _holds_pose(stance, limp, height):
        return None
    # A narrow base needs balance, which no stiffness gives.
    for firmness in _FIRMNESSES if _has_a_wide_base(stance, height) else ():
        controls = Controls(trial := _copy_of(stance), USUAL_RANGE_RAD)
        controls.add_servos(firmness)
        if _holds_pose(trial, controls, height):
            return firmness
    return _FIRMNESSES[0]


def _has_a_wide_base(stance: Body, height: float) -> bool:
    return not stance.has_geom.any() or height < max(posture.foot_spreads(stance, height), default=0)


def _collapse_rule(stance: Body, controls: Controls, height: float, fall_height: Any) -> _Collapse:
    if fall_height is None or not math.isfinite(height):
        return _Collapse()
    if fall_height != "auto":
        return _Collapse(fall_height * height)
    if not stance.has_geom.any() or height < _FLAT_HEIGHT * stance.length:
        return _Collapse()
    data = stance.rest
    # A body on a wide base that sinks without toppling is a lower body than it looked. One on a narrow base must
    # balance, so where zero action leaves it says nothing.
    if _has_a_wide_base(stance, height):
        settled = _settle(stance, controls)
        if settled.tilt < math.radians(posture.DEFAULT_MAX_TILT):
            height, data = height - max(0.0, settled.drop), settled.data
    if posture.stands_tall(stance, height):
        return _Collapse(height / 2, posture.trunk_box(stance, data, height, _TALL_CLEARANCE))
    # A sprawler may crouch as low as it likes. But one that carries its trunk high has fallen when it ploughs with it.
    return _Collapse(None, posture.trunk_box(stance, data, height, _SPRAWLING_CLEARANCE))


def _try_out(stance: Body, options: Mapping[str, Any]) -> tuple[float | None, float, _Collapse]:
    """Its added servos' firmness, its action range and its collapse rule. This may change the stance's model."""
    height = posture.height_above_ground(stance, stance.rest, find_ground(stance, heading_of(options)))
    controls = Controls(stance, USUAL_RANGE_RAD)
    if firmness := _servo_firmness(stance, height, options["control"]):
        controls.add_servos(firmness)
    action_range = controls.suitable_range() if options["action_range"] == "auto" else options["action_range"]
    return firmness, action_range, _collapse_rule(stance, controls, height, options["fall_height"])


def _senses(stance: Body, scans: bool, dt: float) -> Senses:
    model, data, joints = stance.model, stance.rest, _limb_joints(stance)
    qpos, trunk = places(data, "qpos"), stance.trunks[0]
    endless = [
        j for j in joints if model.jnt_type[j] == HINGE and not model.jnt_limited[j] and not model.jnt_stiffness[j]
    ]
    positions = [
        qpos[model.jnt_qposadr[j] :][: 4 if model.jnt_type[j] == BALL else 1] for j in joints if j not in endless
    ]
    return Senses(
        plain_at=integers(*positions, places(data, "qvel")[np.isin(model.dof_jntid, joints)], places(data, "act")),
        angles_at=integers(qpos[model.jnt_qposadr[[joint for joint in endless if not is_wheel(stance, joint)]]]),
        spin_at=int(places(data, "cvel")[trunk, 0]),
        pivot_at=int(places(data, "subtree_com")[model.body_rootid[trunk], 0]),
        other_trunks_at=integers(places(data, "xipos")[stance.trunks[1:], 0]),
        beat=2 * math.pi * min(dt * _BEATS_PER_S_AT_1_M / math.sqrt(stance.length), 1 / _FEWEST_STEPS_IN_A_BEAT),
        scan=doubles(_SCAN_LENGTHS if scans else ()) * stance.length,
    )


def _tiles(stance: Body, tiling: terrain.Tiling) -> Tiles:
    if not tiling.length:
        return Tiles(0, 0.0, 0.0, doubles(0, 0, 0))
    holder = stance.model.body(terrain.TERRAIN_BODY)
    at = places(stance.rest, "mocap_pos")[holder.mocapid[0], 0]
    return Tiles(int(at), float(tiling.length), float(tiling.rise), doubles(holder.pos))


def set_up(xml: str, options: Mapping[str, Any], own_slots: int) -> Setup:
    """`options` are all of the task's kwargs. `own_slots` is the state that the task needs for itself."""
    body = Body(mujoco.MjModel.from_xml_path(xml))
    if not body.trunks:
        raise InvalidRobot("it has no actuator that moves a body, so there is nothing to learn.")
    key = find_key(body.model, options["keyframe"])
    own = standing(body, key)
    # Judged on level ground, so that a robot is driven alike on every terrain.
    level = {**options, "terrain": "auto" if options["terrain"] == "auto" else "flat"}
    trial, _ = _with_terrain(xml, _copy_of(own), level)
    firmness, action_range, (min_height, trunk_box) = _try_out(trial, options)
    max_tilt = options["max_tilt"]
    if max_tilt == "auto":
        max_tilt = posture.DEFAULT_MAX_TILT if posture.has_an_upside(trial) else None
    stance, tiling = _with_terrain(xml, own, options)
    controls = Controls(stance, action_range)
    if firmness:
        controls.add_servos(firmness)

    model, data = stance.model, stance.rest
    frame_skip = max(1, round(options["control_dt"] / model.opt.timestep))
    dt = float(frame_skip * model.opt.timestep)
    scans = options["terrain"] in ("stairs", "gaps") if options["height_scan"] == "auto" else options["height_scan"]
    position_noise, velocity_noise = _noise(stance, options["reset_noise_scale"])
    penalty = options["fall_penalty"] * stance.length
    locomotor = Locomotor(
        frame_skip=frame_skip,
        dt=dt,
        last_action_slot=FIRST_FREE_SLOT + own_slots,
        start=Start(
            at=integers(*(places(data, field) for field in ("qpos", "qvel", "act", "ctrl"))),
            values=doubles(
                _clear_of_ground(stance, position_noise), [0] * model.nv, controls.activations, controls.centre
            ),
            noise=doubles(position_noise, velocity_noise, [0] * (model.na + model.nu)),
        ),
        actions=Actions(
            integers(places(data, "ctrl")), *map(doubles, (controls.centre, controls.below, controls.above))
        ),
        senses=_senses(stance, scans, dt),
        posture=posture.make_posture(stance, heading_of(options), max_tilt, min_height, trunk_box),
        tiles=_tiles(stance, tiling),
        centres_at=integers(places(data, "xipos")[stance.has_body, 0]),
        mass_shares=doubles(stance.mass_shares[stance.has_body]),
        forces_at=integers(places(data, "actuator_force")),
        speeds_at=integers(places(data, "actuator_velocity")),
        fall_penalty=float(penalty),
        energy_cost=float(options["energy_cost"]),
        action_rate_cost=float(options["action_rate_cost"]),
        tilt_cost=float(options["tilt_cost"]),
    )
    added = "the file's own" if stance is own else "flat, added"
    collapses = [f"{min_height:.2g} m"] if min_height else []
    collapses += ["trunk down"] * bool(len(trunk_box))
    choices = {
        "keyframe": key[1] if key else "qpos0",
        "control": controls.describe(),
        "action_range": f"{action_range:g} rad",
        "max_tilt": "none" if max_tilt is None else f"{max_tilt:g} degrees",
        "fall_height": " or ".join(collapses) or "none",
        "fall_penalty": f"{penalty:.2g} m",
        "terrain": added if options["terrain"] == "auto" else options["terrain"],
        "height_scan": str(scans).lower(),
    }
    return Setup(stance, locomotor, choices)
