"""Standing a robot up for a few seconds, to see what servos it needs and what would count as its collapse."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.envs.guard import BLOW_UP_WARNINGS
from sweeprun.task.locomotor import terrain
from sweeprun.task.locomotor.controls import USUAL_RANGE_RAD, Ample, Controls
from sweeprun.task.locomotor.noise import reset_noise
from sweeprun.task.model import posture
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import FREE, HINGE, Body
from sweeprun.task.model.pose import Legs
from sweeprun.task.model.stance import UP, ground_contacts

# A body settles for at least the first of these times. One that is still moving gets up to the last.
_SETTLING_S = (2.0, 2.0, 4.0)
# Without a servo, a body holds its pose if it keeps this share of its height, and tilts less than this.
_HELD_HEIGHT, _HELD_TILT = 0.8, math.radians(20)
_HELD_RAD = 0.3  # a joint that gives way by more has not held
_TIPPED, _TOPPLED = math.radians(10), math.radians(posture.DEFAULT_MAX_TILT)
_JERKS, _JERKS_S, _SHIFTED = 8, (0.1, 0.3, 1.0), 0.002  # the last as a share of its length
_FIRMNESSES = (1.0, 2.0, 4.0)
_AMPLE = 0.7  # of its weight times its height, which is about what real robots' motors give
_SWING = 1.3  # times as fast as a limb swings by its weight alone
_SUNK = 0.4  # of its height
_FLAT_HEIGHT = 0.2  # as a share of the length
_TALL_CLEARANCE, _SPRAWLING_CLEARANCE = 0.4, 0.7


class Settled(NamedTuple):
    drop: float  # of the centre of mass
    tilt: float
    data: mujoco.MjData
    gave_way: bool  # its joints did. If they held and it is lower all the same, it has tipped over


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
        if np.abs(data.qvel).max() < 0.01 or tilt > _TOPPLED:
            break
    hinges = model.jnt_qposadr[[each.joint for each in actuators_of(model) if each.is_on_a_hinge()]]
    bent = np.abs(data.qpos - stance.rest.qpos)[hinges].max(initial=0)
    # MuJoCo puts a simulation that blows up back at its start, where it would seem to stand.
    if data.warning.number[BLOW_UP_WARNINGS].any():
        return Settled(0.0, math.pi, data, True)
    return Settled(stance.rest_height - float(stance.centre(data)[2]), tilt, data, bent > _HELD_RAD)


def _holds_pose(stance: Body, controls: Controls, height: float) -> bool:
    settled = settle(stance, controls)
    most_tilt = _HELD_TILT if posture.has_an_upside(stance) else math.pi
    return settled.drop < (1 - _HELD_HEIGHT) * height and settled.tilt < most_tilt


def copy_of(stance: Body) -> Body:
    """One whose model may be changed."""
    return Body(copy.copy(stance.model), stance.rest.qpos)


def _servo_firmness(stance: Body, height: float, control: str, ample: Ample | None) -> float | None:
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
        controls.add_servos(firmness, ample)
        if _holds_pose(firmer, controls, height):
            return firmness
    return _FIRMNESSES[0]


def has_a_wide_base(stance: Body, height: float) -> bool:
    return not stance.has_geom.any() or height < max(posture.foot_spreads(stance, height), default=0)


class TryOut:
    """A stance on level ground, so that a robot is driven alike on every terrain."""

    def __init__(self, xml: str, stance: Body, heading: Any, options: Mapping[str, Any]) -> None:
        self.stance, self._heading = stance, heading
        flat = {**options, "terrain": "auto" if options["terrain"] == "auto" else "flat"}
        self.level = level = terrain.on_terrain(xml, copy_of(stance), heading, flat)[0]
        self.height = height = posture.height_above_ground(level, heading)
        self.must_balance = math.isfinite(height) and not has_a_wide_base(level, height)
        gravity, limb = abs(float(level.model.opt.gravity[2])), level.length / 3
        ample = Ample(_AMPLE * level.mass * gravity * max(height, limb), _SWING * math.sqrt(gravity / limb))
        self.ample = ample if options["cap_stiffness"] and ample.torque > 0 else None
        self.firmness = _servo_firmness(level, height, options["control"], self.ample)
        self.controls = Controls(level, USUAL_RANGE_RAD)
        if self.firmness:
            self.controls.add_servos(self.firmness, self.ample)

    @cached_property
    def settled(self) -> Settled:
        return settle(self.level, self.controls)

    @property
    def comes_to_rest(self) -> bool:
        return self.settled.tilt < _TOPPLED and not self.settled.gave_way

    @property
    def rests_on_its_trunk(self) -> bool:
        model, data = self.level.model, self.settled.data
        touching = data.contact.geom[ground_contacts(self.level, data)]
        return self.level.trunks[0] in model.body_weldid[model.geom_bodyid[touching]]

    def tipped_pose(self) -> Any:
        """The stance, pitched as far as it has tipped. None if it is about level, or has rolled to one side."""
        level, model, trunk, left = self.level, self.level.model, self.level.trunks[0], np.cross(UP, self._heading)
        up = self.settled.data.xmat[trunk].reshape(3, 3) @ level.rest.xmat[trunk, 6:]
        pitch, turn = math.atan2(up @ self._heading, up[2]), np.zeros(model.nv)
        if len(level.trunks) > 1 or abs(pitch) < _TIPPED or abs(up @ left) > _TIPPED:
            return None
        for joint in level.root_joints:
            if model.jnt_type[joint] == FREE:
                turn[model.jnt_dofadr[joint] + 3 :][:3] = left @ level.rest.xmat[trunk].reshape(3, 3)
            elif model.jnt_type[joint] == HINGE:
                turn[model.jnt_dofadr[joint]] = left @ level.axis(joint)
        mujoco.mj_integratePos(model, qpos := level.rest.qpos.copy(), turn, pitch)
        return qpos

    def collapse_rule(self, fall_height: Any) -> Collapse:
        if fall_height is None or not math.isfinite(self.height):
            return Collapse()
        if fall_height != "auto":
            return Collapse(fall_height * self.height)
        rule, level = self._rule_from_settling(), self.level
        if rule.min_height or len(rule.trunk_box):
            return rule
        # However low or weak it is, one that stands on legs with knees has fallen when its trunk is down.
        legs = Legs(level)
        stands = legs.have_knees and legs.lift_the_trunk(level.rest.qpos)
        return Collapse(None, posture.trunk_box(level, level.rest, self.height, _TALL_CLEARANCE)) if stands else rule

    def _rule_from_settling(self) -> Collapse:
        level, height, data = self.level, self.height, self.level.rest
        if not level.has_geom.any() or height < _FLAT_HEIGHT * level.length:
            return Collapse()
        # A body that tips or sags to rest is a lower body than it looked, unless its legs give way all the way.
        sags = not self.must_balance and self.settled.tilt < _TOPPLED and self.settled.drop < _SUNK * height
        if sags or self.comes_to_rest:
            height, data = height - max(0.0, self.settled.drop), self.settled.data
        if posture.stands_tall(level, height):
            return Collapse(height / 2, posture.trunk_box(level, data, height, _TALL_CLEARANCE))
        # A sprawler may crouch as low as it likes. One that carries its trunk high has fallen when it ploughs with it.
        return Collapse(None, posture.trunk_box(level, data, height, _SPRAWLING_CLEARANCE))

    def can_shift(self) -> bool:
        """Whether any of some hard jerks, quick or slow, moves any part of it. A gait may be made of very little."""
        level, model, rng = self.level, self.level.model, np.random.default_rng(0)
        for seconds in _JERKS_S:
            data = copy.copy(self.settled.data)
            for _ in range(_JERKS):
                data.ctrl[:] = self.controls.for_action(rng.choice((-1, 1), model.nu))
                mujoco.mj_step(model, data, math.ceil(seconds / model.opt.timestep))
                if np.abs(data.xipos - self.settled.data.xipos)[level.has_body].max() > _SHIFTED * level.length:
                    return True
        return False
