"""Works out from a model all that a robot needs in order to be trained: its ground, stance, controls and falls."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.errors import InvalidRobot
from sweeprun.task.catalogue.locomotor import STYLE_KWARGS_OFF, LocomotorTask, scans_heights
from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.locomotor import conditions, style, terrain
from sweeprun.task.locomotor.controls import USUAL_RANGE_RAD, Controls
from sweeprun.task.locomotor.noise import clear_of_ground, limb_joints, reset_noise
from sweeprun.task.locomotor.observation import Part, parts_of_body, senses_of
from sweeprun.task.locomotor.rhythm import make_rhythm
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, Actions, Locomotor, OwnReward, Start, Tiles
from sweeprun.task.locomotor.tryout import ample_torque_for, copy_of, must_balance, try_out
from sweeprun.task.model import posture
from sweeprun.task.model.actuators import power_terms
from sweeprun.task.model.body import HINGE, SLIDE, Body, fits, name_of, plain_name
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.pose import find_pose, with_angles
from sweeprun.task.model.stance import (
    find_key,
    has_weight,
    key_names,
    limit_violations,
    set_down,
    standing,
    starting_pose,
)
from sweeprun.task.user.reward.running import Reward

# The action range is chosen to grow with the time that the limbs take over a move.
_WIDEST_QUICK_RANGE_RAD = 0.75
# The style costs nothing while a robot goes nowhere, so sitting down must count as a fall.
_STYLED_MAX_TILT = 40.0
_MOST_SMOOTHING = 1.25
# A body that balances is past saving long before it is down to half its height, so it has fallen at 0.7.
_SOONER_FALL = 1.4


@dataclass(frozen=True)
class Setup:
    stance: Body
    locomotor: Locomotor
    observation: list[Part]
    choices: dict[str, str]
    scene: mujoco.MjSpec | None  # with the terrain, if one was added
    limb_slowness: float
    on_level: Body  # the same robot, without the terrain
    level_controls: Controls

    @property
    def is_planar(self) -> bool:
        ground = self.locomotor.posture.ground
        return not self.stance.can_travel_along((-ground.heading_y, ground.heading_x, 0))


def heading_of(options: Mapping[str, Any]) -> Any:
    angle = math.radians(options["direction"])
    return np.array([math.cos(angle), math.sin(angle), 0.0]).round(15)


def _with_terrain(
    xml: str, stance: Body, options: Mapping[str, Any]
) -> tuple[Body, terrain.Tiling, mujoco.MjSpec | None]:
    if not terrain.needs_terrain(stance, options):
        return stance, terrain.Tiling(), None
    spec, tiling = terrain.with_terrain(xml, stance, heading_of(options), options)
    model = spec.compile()
    return Body(model, set_down(Body(model, stance.rest.qpos), stance.rest.qpos.copy())), tiling, spec


def _tiles(stance: Body, tiling: terrain.Tiling) -> Tiles:
    if not tiling.length:
        return Tiles(0, 0.0, 0.0, doubles(0, 0, 0))
    holder = stance.model.body(terrain.TERRAIN_BODY)
    at = places(stance.rest, "mocap_pos")[holder.mocapid[0], 0]
    return Tiles(int(at), float(tiling.length), float(tiling.rise), doubles(holder.pos))


def _own_reward(stance: Body, reward: Reward | None, slot: int) -> OwnReward:
    data, bodies = stance.rest, np.flatnonzero(stance.has_body)
    forces = places(data, "cfrc_ext")[bodies, 3] if reward and reward.reads_contacts else ()
    functions = (reward.fast, reward.in_python) if reward else (0, 0)
    seen = integers(places(data, "qpos")), integers(places(data, "qvel")), integers(forces)
    return OwnReward(*functions, slot, *seen, len(bodies), compat.offset_in_data("ne"))


def _stance_of(body: Body, task: LocomotorTask, options: Mapping[str, Any]) -> tuple[Body, str]:
    """With where it comes from."""
    key, found = find_key(body.model, options["keyframe"]), None
    if task.is_for_real_robots and not key and not options["keyframe"]:
        key = (0, key_names(body.model)[0] or "its only key") if body.model.nkey == 1 else None
        found = None if key or not has_weight(body) else find_pose(body)
    qpos, source = (starting_pose(body, key), key[1] if key else "qpos0") if found is None else (found, "found")
    if options["pose"]:
        angles = {
            pattern: float(angle) for pattern, _, angle in (p.rpartition(":") for p in options["pose"].split(","))
        }
        qpos = with_angles(body, qpos, angles)
        for joint, _ in limit_violations(body, qpos):
            low, high = body.model.jnt_range[joint]
            where = f"{name_of(body.model, 'joint', joint)} outside its limits of {low:.3g} to {high:.3g}"
            raise InvalidRobot(f"pose puts {where}. Give an angle between them, in radians.")
    return standing(body, qpos), source


def _angles_text(stance: Body) -> str:
    """As `pose` takes it. Joints that differ only in their first word are given as one pattern, if they agree."""
    model = stance.model
    joints = [joint for joint in limb_joints(stance) if model.jnt_type[joint] in (HINGE, SLIDE)]
    angles = {plain_name(model, "joint", j): round(stance.rest.qpos[model.jnt_qposadr[j]], 2) + 0.0 for j in joints}
    patterns = {}
    for name, angle in angles.items():
        alike = (
            {angles[other] for other in angles if fits(other, wide)} if (wide := "*_" + name.partition("_")[2]) else ()
        )
        patterns[wide if alike == {angle} else name or "*"] = angle
    return ",".join(f"{pattern}:{angle:g}" for pattern, angle in patterns.items() if angle) or "*:0"


def _need_for_smoothing(action_range: float, *, balances: bool) -> float:
    """Slow limbs, which get a wide range, smooth their own motion. And a body that balances must be quick."""
    return min(_MOST_SMOOTHING, (USUAL_RANGE_RAD / action_range) ** 2) * (0.6 if balances else 1.0)


def set_up(
    xml: str, task: LocomotorTask, options: Mapping[str, Any], goal: list[Part], own_slots: int, reward: Reward | None
) -> Setup:
    """`options` are all of the task's kwargs. The task observes `goal` too, and keeps `own_slots` numbers."""
    body = Body(mujoco.MjModel.from_xml_path(xml))
    if not body.trunks:
        raise InvalidRobot("it has no actuator that moves a body, so there is nothing to learn.")
    own, source = _stance_of(body, task, options)
    # Judged on level ground, so that a robot is driven alike on every terrain.
    level = {**options, "terrain": "auto" if options["terrain"] == "auto" else "flat"}
    on_level, *_ = _with_terrain(xml, copy_of(own), level)
    ample = ample_torque_for(on_level, heading_of(options)) if task.is_for_real_robots else math.inf
    firmness, level_controls, action_range, (min_height, trunk_box) = try_out(
        on_level, heading_of(options), options, ample
    )
    balances = bool(options.get("style")) and must_balance(on_level, heading_of(options))
    if balances and min_height and options["fall_height"] == "auto":
        min_height *= _SOONER_FALL
    max_tilt = options["max_tilt"]
    if max_tilt == "auto":
        usual = _STYLED_MAX_TILT if options.get("style") and find_feet(on_level) else posture.DEFAULT_MAX_TILT
        max_tilt = usual if posture.has_an_upside(on_level) else None
    stance, tiling, scene = _with_terrain(xml, own, options)
    controls = Controls(stance, action_range)
    if firmness:
        controls.add_servos(firmness, ample)
    if task.is_for_real_robots:
        controls.hold_speed_targets()

    model, data = stance.model, stance.rest
    frame_skip = max(1, round(options["control_dt"] / model.opt.timestep))
    dt = float(frame_skip * model.opt.timestep)
    scans = scans_heights(options)
    position_noise, velocity_noise = reset_noise(stance, options["reset_noise_scale"])
    penalty = options["fall_penalty"] * stance.length
    judge = posture.make_posture(stance, heading_of(options), max_tilt, min_height, trunk_box)
    styled = {**STYLE_KWARGS_OFF, **options}
    feet, slowness = style.styled_feet(stance, judge, styled), action_range / _WIDEST_QUICK_RANGE_RAD
    manner = style.make_style(stance, judge, feet, styled, dt, FIRST_FREE_SLOT + own_slots + model.nu)
    rhythm = make_rhythm(stance, judge, manner, feet, styled, slowness, balances=balances)
    if reward:  # it may not want the robot to go anywhere
        rhythm = rhythm._replace(stepping_weight=0.0)
    observation = [*parts_of_body(stance, rhythm.beat, FIRST_FREE_SLOT + own_slots, scans=scans), *goal]
    lag = styled["style"] * styled["smoothing"] * _need_for_smoothing(action_range, balances=balances)
    smoothing = math.exp(-dt * manner.pace / manner.height / lag) if lag else 0.0
    varied = conditions.make_conditions(stance, model, options, observation, dt, manner.slot + style.state_size(manner))
    begun, power = mujoco.MjData(model), power_terms(model)
    controls.begin(begun)
    remembered = np.flatnonzero(compat.history_of(begun) != compat.history_of(data))  # by actuators with a delay
    locomotor = Locomotor(
        frame_skip=frame_skip,
        dt=dt,
        last_action_slot=FIRST_FREE_SLOT + own_slots,
        start=Start(
            at=integers(
                *(places(data, field) for field in ("qpos", "qvel", "act", "ctrl")),
                places(data, "history")[remembered] if remembered.size else (),
            ),
            values=doubles(
                clear_of_ground(stance, position_noise),
                [0] * model.nv,
                controls.activations,
                controls.centre,
                compat.history_of(begun)[remembered],
            ),
            noise=doubles(position_noise, velocity_noise, [0] * (model.na + model.nu + remembered.size)),
        ),
        actions=Actions(
            integers(places(data, "ctrl")),
            doubles(controls.centre),
            doubles(controls.below),
            doubles(controls.above),
            smoothing,
        ),
        senses=senses_of(observation, data),
        posture=judge,
        tiles=_tiles(stance, tiling),
        centres_at=integers(places(data, "xipos")[stance.has_body, 0]),
        mass_shares=doubles(stance.mass_shares[stance.has_body]),
        spin_at=int(places(data, "cvel")[stance.trunks[0], 0]),
        pivot_at=int(places(data, "subtree_com")[model.body_rootid[stance.trunks[0]], 0]),
        forces_at=integers([places(data, field)[force] for field, force, _, _ in power]),
        speeds_at=integers([places(data, "actuator_velocity")[speed] for _, _, speed, _ in power]),
        speed_scales=doubles([scale for *_, scale in power]),
        fall_penalty=float(penalty),
        energy_cost=float(options["energy_cost"]),
        action_rate_cost=float(options["action_rate_cost"]),
        tilt_cost=float(options["tilt_cost"]),
        style=manner,
        rhythm=rhythm,
        conditions=varied,
        own=_own_reward(stance, reward, varied.slot + conditions.state_size(varied)),
    )
    added = "the file's own" if stance is own else "flat, added"
    collapses = [f"{min_height:.2g} m"] if min_height else []
    collapses += ["trunk down"] * bool(len(trunk_box))
    choices = {
        "keyframe": source,
        "control": controls.describe(),
        "action_range": f"{action_range:g} rad",
        "max_tilt": "none" if max_tilt is None else f"{max_tilt:g} degrees",
        "fall_height": " or ".join(collapses) or "none",
        "fall_penalty": f"{penalty:.2g} m",
        "terrain": added if options["terrain"] == "auto" else options["terrain"],
        "height_scan": str(scans).lower(),
        "pose": _angles_text(stance),
    }
    # Unless it is paid for balancing, a body hears of a bad step only seconds later, so it must look far ahead.
    slowness = max(slowness, 2.0 * (balances and not rhythm.balancing_weight))
    return Setup(stance, locomotor, observation, choices, scene, slowness, on_level, level_controls)
