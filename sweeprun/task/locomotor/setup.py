"""Works out from a model all that a robot needs in order to be trained: its ground, stance, controls and falls."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.task.catalogue.locomotor import scans_heights
from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.locomotor import terrain
from sweeprun.task.locomotor.controls import Controls
from sweeprun.task.locomotor.noise import clear_of_ground, reset_noise
from sweeprun.task.locomotor.observation import Part, parts_of_body, senses_of
from sweeprun.task.locomotor.rules import FIRST_FREE_SLOT, Actions, Locomotor, OwnReward, Start, Tiles
from sweeprun.task.locomotor.tryout import copy_of, try_out
from sweeprun.task.model import posture
from sweeprun.task.model.body import Body
from sweeprun.task.model.stance import find_key, set_down, standing
from sweeprun.task.user.reward.running import Reward

# About the pace of an animal's stride, which slows with the square root of its size.
_BEATS_PER_S_AT_1_M, _FEWEST_STEPS_IN_A_BEAT = 2.0, 5
# The action range is chosen to grow with the time that the limbs take over a move.
_WIDEST_QUICK_RANGE_RAD = 0.75


@dataclass(frozen=True)
class Setup:
    stance: Body
    locomotor: Locomotor
    observation: list[Part]
    choices: dict[str, str]
    scene: mujoco.MjSpec | None  # with the terrain, if one was added
    limb_slowness: float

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
    return OwnReward(*functions, slot, *seen, len(bodies))


def set_up(xml: str, options: Mapping[str, Any], goal: list[Part], own_slots: int, reward: Reward | None) -> Setup:
    """`options` are all of the task's kwargs. The task observes `goal` too, and keeps `own_slots` numbers."""
    body = Body(mujoco.MjModel.from_xml_path(xml))
    if not body.trunks:
        raise InvalidRobot("it has no actuator that moves a body, so there is nothing to learn.")
    key = find_key(body.model, options["keyframe"])
    own = standing(body, key)
    # Judged on level ground, so that a robot is driven alike on every terrain.
    level = {**options, "terrain": "auto" if options["terrain"] == "auto" else "flat"}
    on_level, *_ = _with_terrain(xml, copy_of(own), level)
    firmness, action_range, (min_height, trunk_box) = try_out(on_level, heading_of(options), options)
    max_tilt = options["max_tilt"]
    if max_tilt == "auto":
        max_tilt = posture.DEFAULT_MAX_TILT if posture.has_an_upside(on_level) else None
    stance, tiling, scene = _with_terrain(xml, own, options)
    controls = Controls(stance, action_range)
    if firmness:
        controls.add_servos(firmness)

    model, data = stance.model, stance.rest
    frame_skip = max(1, round(options["control_dt"] / model.opt.timestep))
    dt = float(frame_skip * model.opt.timestep)
    scans = scans_heights(options)
    position_noise, velocity_noise = reset_noise(stance, options["reset_noise_scale"])
    penalty = options["fall_penalty"] * stance.length
    beat = 2 * math.pi * min(dt * _BEATS_PER_S_AT_1_M / math.sqrt(stance.length), 1 / _FEWEST_STEPS_IN_A_BEAT)
    observation = [*parts_of_body(stance, beat, FIRST_FREE_SLOT + own_slots, scans=scans), *goal]
    locomotor = Locomotor(
        frame_skip=frame_skip,
        dt=dt,
        last_action_slot=FIRST_FREE_SLOT + own_slots,
        start=Start(
            at=integers(*(places(data, field) for field in ("qpos", "qvel", "act", "ctrl"))),
            values=doubles(
                clear_of_ground(stance, position_noise), [0] * model.nv, controls.activations, controls.centre
            ),
            noise=doubles(position_noise, velocity_noise, [0] * (model.na + model.nu)),
        ),
        actions=Actions(
            integers(places(data, "ctrl")), *map(doubles, (controls.centre, controls.below, controls.above))
        ),
        senses=senses_of(observation, data),
        posture=posture.make_posture(stance, heading_of(options), max_tilt, min_height, trunk_box),
        tiles=_tiles(stance, tiling),
        centres_at=integers(places(data, "xipos")[stance.has_body, 0]),
        mass_shares=doubles(stance.mass_shares[stance.has_body]),
        spin_at=int(places(data, "cvel")[stance.trunks[0], 0]),
        pivot_at=int(places(data, "subtree_com")[model.body_rootid[stance.trunks[0]], 0]),
        forces_at=integers(places(data, "actuator_force")),
        speeds_at=integers(places(data, "actuator_velocity")),
        fall_penalty=float(penalty),
        energy_cost=float(options["energy_cost"]),
        action_rate_cost=float(options["action_rate_cost"]),
        tilt_cost=float(options["tilt_cost"]),
        own=_own_reward(stance, reward, FIRST_FREE_SLOT + own_slots + model.nu),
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
    return Setup(stance, locomotor, observation, choices, scene, action_range / _WIDEST_QUICK_RANGE_RAD)
