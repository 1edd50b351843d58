"""A standing pose for a robot whose file has none: feet level and under the hips, knees bent, within the limits."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.model.body import HINGE, SLIDE, Body, is_wheel, matching
from sweeprun.task.model.feet import balls_by_link, chain_to
from sweeprun.task.model.stance import Pose, limit_violations, starting_pose

# From hip to foot, as a share of the leg's length: on three legs or more, on two points, and on two flat feet.
_BENT, _BENT_ON_POINTS, _BENT_ON_SOLES = 0.72, 0.85, 0.94
_STRAIGHT = 0.97
_MARGIN_RAD = 0.05


class Leg(NamedTuple):
    """Seen from the side, with x + iz for a place."""

    joints: list[int]  # hip, knee and perhaps ankle. All turn about y
    hip: complex
    thigh: complex
    shin: complex  # to the ankle, or else to the tip
    sole: complex  # from there to the middle of what touches the ground

    @property
    def length(self) -> float:
        return abs(self.thigh) + abs(self.shin)


def _side_view(points: Any) -> Any:
    return points[..., 0] + 1j * points[..., 2]


def _pitching_joints(body: Body, link: int) -> list[int]:
    model, chain = body.model, chain_to(body.model, link)
    own = [j for j in range(model.njnt) if model.jnt_bodyid[j] in chain and j not in body.root_joints]
    pitching = [joint for joint in own if model.jnt_type[joint] == HINGE and abs(body.axis(joint)[1]) > 0.9]
    return [joint for joint in pitching if not is_wheel(body, joint)]


def _below_the_waist(joints: list[int], others: list[list[int]]) -> list[int]:
    """Less those that it shares with another whole limb. Toes share a leg, but are too short to count."""
    limbs = [other for other in others if len({*other} - {*joints}) >= 2]
    return [joint for joint in joints if not any(joint in other for other in limbs)][:3]


def _leg_of(body: Body, joints: list[int], balls: Any) -> Leg | None:
    if len(joints) < 2:
        return None
    hip, knee, *ankle = _side_view(body.rest.xanchor[joints])
    if ankle:
        bottoms = balls[:, 2] - balls[:, 3]
        lowest = balls[bottoms < bottoms.min() + 0.02 * abs(ankle[0] - hip), 0]
        end, sole = ankle[0], complex((lowest.min() + lowest.max()) / 2, bottoms.min()) - ankle[0]
    else:
        reach = np.abs(_side_view(balls) - knee) + balls[:, 3]
        tip = balls[reach > 0.98 * reach.max()].mean(axis=0)
        end, sole = _side_view(tip), -1j * tip[3]
    leg = Leg(joints, hip, knee - hip, end - knee, sole)
    return leg if min(abs(leg.thigh), abs(leg.shin)) > 0.15 * leg.length else None


def _legs_of(body: Body) -> list[Leg]:
    """Arms, necks and tails begin higher up, or do not reach as low."""
    links = balls_by_link(body, body.rest)
    ends = [link for link in links if not any(link in chain_to(body.model, other)[1:] for other in links)]
    chains = {link: _pitching_joints(body, link) for link in ends}
    found = (_leg_of(body, _below_the_waist(chains[link], [*chains.values()]), links[link]) for link in ends)
    limbs = [*{leg.joints[0]: leg for leg in found if leg}.values()]
    # A limb that does not hang down is a leg only as one of four or more light ones. Else it is a spine or a tail.
    light = [leg for leg in limbs if body.model.body_subtreemass[body.model.jnt_bodyid[leg.joints[0]]] < body.mass / 4]
    limbs = light if len(light) >= 4 else [leg for leg in limbs if (leg.thigh + leg.shin).imag < -0.5 * leg.length]
    hips, reaches = (min((leg.hip.imag - share * leg.length for leg in limbs), default=0) for share in (0, 1))
    return [
        leg
        for leg in limbs
        if leg.hip.imag < hips + 0.2 * leg.length and leg.hip.imag - leg.length < reaches + 0.3 * leg.length
    ]


def _bend(body: Body, leg: Leg, foot: complex, knee_side: int) -> tuple[Any, float]:
    """The joints' angles that put its foot there, and how far inside their limits they then are."""
    model, way, (thigh, shin) = body.model, foot - leg.sole - leg.hip, (abs(leg.thigh), abs(leg.shin))
    reach = np.clip(abs(way), 1.001 * abs(thigh - shin) + 1e-9, 0.999 * leg.length)
    to_knee = (
        thigh
        * way
        / abs(way)
        * np.exp(1j * knee_side * math.acos((thigh**2 + reach**2 - shin**2) / (2 * thigh * reach)))
    )
    turns = np.angle([to_knee / leg.thigh, (reach * way / abs(way) - to_knee) / leg.shin, 1])[: len(leg.joints)]
    # A positive angle about y turns x towards -z.
    moves = -np.diff(turns, prepend=0) * np.sign(body.rest.xaxis[leg.joints, 1])
    angles = body.rest.qpos[model.jnt_qposadr[leg.joints]] + moves
    low, high = np.where(model.jnt_limited[leg.joints], model.jnt_range[leg.joints].T, [[-np.pi], [np.pi]])
    angles -= 2 * np.pi * np.round((angles - (low + high) / 2) / (2 * np.pi))
    return angles.clip(low, high), float(np.minimum(angles - low, high - angles).min())


def _posed(body: Body, legs: list[Leg], bend: float, shift: float) -> tuple[Pose, float]:
    qpos, margins = body.rest.qpos.copy(), []
    ground = max(leg.hip.imag + leg.sole.imag - bend * leg.length for leg in legs)
    for leg in legs:
        # A biped's knees point forwards, and those of other robots back, if their limits let them.
        sides = (1, -1) if len(legs) <= 2 else (-1, 1)
        usual, other = (_bend(body, leg, complex(leg.hip.real + shift, ground), side) for side in sides)
        angles, margin = usual if usual[1] >= min(other[1], _MARGIN_RAD) else other
        qpos[body.model.jnt_qposadr[leg.joints]] = angles
        margins.append(margin)
    return qpos, min(margins)


def _stands_already(body: Body, legs: list[Leg]) -> bool:
    feet = [leg.hip + leg.thigh + leg.shin + leg.sole for leg in legs]
    return not any(limit_violations(body, body.rest.qpos)) and all(
        abs(leg.thigh + leg.shin) < _STRAIGHT * leg.length
        and abs(foot.real - leg.hip.real) < 0.5 * leg.length
        and foot.imag < min(leg.hip.imag - 0.4 * leg.length, min(each.imag for each in feet) + 0.25 * leg.length)
        for leg, foot in zip(legs, feet, strict=True)
    )


def find_pose(body: Body) -> Pose | None:
    """None if the file's own pose will do, or if it has no legs that bend fore and aft."""
    start = Body(body.model, starting_pose(body, None))
    mujoco.mj_comPos(start.model, start.rest)
    if not (legs := _legs_of(start)) or _stands_already(body, legs):
        return None
    usual = _BENT if len(legs) > 2 else _BENT_ON_SOLES if len(legs[0].joints) > 2 else _BENT_ON_POINTS
    bends = sorted(np.linspace(0.5, 0.98, 25), key=lambda bend: abs(bend - usual))
    bend = max(bends, key=lambda bend: min(_MARGIN_RAD, _posed(start, legs, bend, 0)[1]))
    shift, middle = 0.0, np.mean([leg.hip.real for leg in legs])
    for _ in range(4):  # until its centre of mass is over the middle of its feet
        posed = Body(body.model, _posed(start, legs, bend, shift)[0])
        shift = float(np.clip(posed.centre(posed.rest)[0] - middle, -0.2 * legs[0].length, 0.2 * legs[0].length))
    return _posed(start, legs, bend, shift)[0]


def with_angles(body: Body, qpos: Pose, angles: Mapping[str, float]) -> Pose:
    """Sets the joints that match each pattern."""
    model, posed = body.model, qpos.copy()
    scalar = [j for j in range(model.njnt) if model.jnt_type[j] in (HINGE, SLIDE) and j not in body.root_joints]
    for pattern, angle in angles.items():
        posed[model.jnt_qposadr[matching(model, "joint", scalar, pattern, "pose")]] = angle
    return posed
