"""A standing pose for a robot whose file has none: feet level, knees bent, the trunk clear, and balanced."""

from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.model.body import HINGE, Body, equalities
from sweeprun.task.model.feet import balls_by_link
from sweeprun.task.model.limbs import PARALLEL, Limb, across, limbs_of
from sweeprun.task.model.solving import gaps, middle_of, place, position_of, solve
from sweeprun.task.model.stance import UP, Pose, closed, limit_violations, starting_pose

# From hip to foot, as a share of the leg's length: on three legs or on wheels, on two points, and on two flat feet.
_BENT, _BENT_ON_POINTS, _BENT_ON_SOLES = 0.72, 0.85, 0.94
_STRAIGHT = 0.97
# The slopes of a sprawling leg: of its thigh and its shin, or of the whole if it has no knee.
_SPRAWLED = {2: np.exp([0.15j, -1.45j]), 1: np.exp([-0.8j])}
_CLEARANCE = 0.15  # under the trunk, as a share of a leg's length
_MARGIN_RAD, _SPRAWLED_MARGIN_RAD = 0.05, 0.25
_LEVEL, _TILTED = 0.1, 0.5  # sines of a hinge's slope
_SOLE_TILTS, _DRAWN = np.radians(np.linspace(-35, 35, 141)), 70


class Leg(NamedTuple):
    """Places are in the world, at rest."""

    limb: Limb
    moved: list[int]  # the joints that a stance may change
    hip: Any
    axis: Any  # about which it bends
    along: Any  # level, in the plane in which it bends, and forwards or else outwards
    sides: Any  # the lengths of its thigh and shin, or of the whole if it has no knee
    length: float
    foot: Any  # the centre of its tip, or the point over the middle of its sole that is level with its ankle
    below: float  # from there down to the ground
    sole: Any  # the way that is up from it, or None if it has none
    is_planar: bool  # whether its hinges are level and parallel, so that they alone can place its foot

    def knee_angle(self, points: Any) -> float:
        """From its hip, knee and ankle. It is positive with the knee `along`."""
        thigh, shin = np.diff(points[:3], axis=0) @ (self.along + 1j * UP) if self.limb.bends else (0, 0)
        return float(np.angle(thigh * np.conj(shin)))


def _sole(balls: Any, ankle: Any, along: Any, length: float) -> tuple[Any, Any, float]:
    """A leg's `sole`, `foot` and `below`. It is level as it is drawn, unless a tilt sets far more of it down."""
    places = (balls[:, :3] - ankle) @ (along + 1j * UP) * np.exp(1j * _SOLE_TILTS)[:, None]
    bottoms = places.imag - balls[:, 3]
    rises = (bottoms - bottoms.min(axis=1, keepdims=True)) / length
    heels, toes = (pick(np.where(rises < 0.02, places.real, np.nan), axis=1) for pick in (np.nanmin, np.nanmax))
    widths = toes - heels
    flattest = np.flatnonzero(widths >= 0.95 * widths.max())
    best = flattest[len(flattest) // 2] if widths.max() > max(2 * widths[_DRAWN], 0.15 * length) else _DRAWN
    cosine, sine = np.cos(_SOLE_TILTS[best]), np.sin(_SOLE_TILTS[best])
    middle = ankle + (heels[best] + toes[best]) / 2 * (cosine * along - sine * UP)
    return sine * along + cosine * UP, middle, -bottoms[best].min()


def _leg(body: Body, limb: Limb, sprawls: bool) -> Leg | None:
    """None if no joint can lower its end."""
    anchors, axes = body.rest.xanchor, body.rest.xaxis
    lifts = [j for j in limb.joints if body.model.jnt_type[j] == HINGE and abs(axes[j, 2]) < PARALLEL]
    levers = {joint: round(across(limb.tip - anchors[joint], axes[joint]), 6) for joint in lifts}
    if not any(levers.values()):
        return None
    bends = limb.bends or [max(lifts, key=levers.__getitem__)]
    points, axis = np.vstack([anchors[bends], limb.tip]), body.axis(bends[:2][-1])
    is_level = abs(axis[2]) < _TILTED
    along = np.cross(axis, UP) / across(axis, UP) if is_level else np.eye(3)[0]
    outwards = along @ (points[0] + limb.tip - 2 * body.centre(body.rest))
    along = along * np.copysign(1, along[0] if abs(along[0]) > PARALLEL and not sprawls else outwards)
    sides, foot, below = across(np.diff(points, axis=0), axis), limb.tip, limb.radius
    sole = None
    if len(bends) > 2 and not sprawls and not limb.is_wheeled:
        sides = sides[:2]
        sole, foot, below = _sole(limb.balls, points[2], along, sides.sum())
    elif len(bends) > 2:
        sides = np.array([sides[0], sides[1:].sum()])
    is_planar = abs(axis[2]) < _LEVEL and across(axes[bends], axis).max() < _LEVEL
    linked = [joint for each in limb.branches for joint in each.joints if joint not in limb.joints]
    moved = [*(bends if is_planar or sprawls else limb.joints), *linked]
    return Leg(limb, moved, points[0], axis, along, sides, sides.sum(), foot, below, sole, is_planar or sprawls)


def _sprawls(body: Body, leg: Leg) -> bool:
    """Two of three signs: it swings about an upright axis, it bends sideways, and it reaches away from the trunk."""
    first = leg.limb.joints[0]
    swings = abs(body.axis(first)[2]) > PARALLEL and abs(leg.axis[2]) < _TILTED
    outwards = leg.along * np.sign(leg.along @ (leg.hip + leg.foot - 2 * body.centre(body.rest)))
    reaches = ((leg.limb.points - body.rest.xanchor[first]) @ outwards).max() > 0.4 * leg.length
    return int(swings) + int(abs(leg.along[0]) < PARALLEL) + int(reaches) >= 2


def _legs_among(body: Body, limbs: list[Limb], sprawls: bool) -> list[Leg]:
    model, legs = body.model, [leg for limb in limbs if (leg := _leg(body, limb, sprawls))]
    # A limb that does not hang down is a leg as one of three light ones, or beside its twin. Else it is a spine.
    light = [model.body_subtreemass[model.jnt_bodyid[leg.limb.joints[0]]] < body.mass / 4 for leg in legs]
    legs = [
        leg
        for leg, is_light in zip(legs, light, strict=True)
        if leg.foot[2] < leg.hip[2] - 0.5 * leg.length
        or (is_light and sum(light) >= 3)
        or any(across(other.hip - leg.hip, leg.axis) < 0.3 * abs((other.hip - leg.hip) @ leg.axis) for other in legs)
    ]
    # Arms, necks and tails do not reach as low, or begin higher up.
    reach = min((leg.hip[2] - leg.length - leg.below for leg in legs), default=0)
    legs = [leg for leg in legs if leg.hip[2] - 1.35 * (leg.length + leg.below) < reach]
    return [leg for leg in legs if leg.hip[2] < min(each.hip[2] for each in legs) + 0.3 * leg.length]


class Legs:
    """A robot's legs, and how to stand on them. The trunk stays as it is at rest."""

    def __init__(self, body: Body) -> None:
        self._body, limbs = body, limbs_of(body)
        legs = _legs_among(body, limbs, sprawls=False)
        self.sprawl = len(legs) > 2 and 2 * sum(_sprawls(body, leg) for leg in legs) >= len(legs)
        self.all = _legs_among(body, limbs, sprawls=True) if self.sprawl else legs
        self.have_knees = any(leg.limb.bends for leg in self.all)
        self._lengths = np.array([leg.length for leg in self.all])
        trunk = balls_by_link(body).get(body.trunks[0] if self.all else 0, np.zeros((0, 4)))
        self._belly = min([*(trunk[:, 2] - trunk[:, 3]), *(leg.hip[2] for leg in self.all)], default=0)
        followers = [int(body.model.eq_obj1id[each]) for each in equalities(body.model, "JOINT")]
        joints = [*followers, *(joint for leg in self.all for joint in leg.moved)]
        self._solve = partial(solve, body, joints, margin=_SPRAWLED_MARGIN_RAD if self.sprawl else _MARGIN_RAD)

    def lift_the_trunk(self, qpos: Pose) -> bool:
        place(self._body, data := self._body.scratch, qpos)
        lowest = [position_of(self._body, data, leg.limb.end, leg.foot)[2, -1] - leg.below for leg in self.all]
        return bool(np.median(lowest + _CLEARANCE / 3 * self._lengths) < self._belly)

    def stand_already(self) -> bool:
        body, legs = self._body, self.all
        if not self.lift_the_trunk(body.rest.qpos):
            return False
        grounds = np.array([leg.foot[2] - leg.below for leg in legs])
        if not self.have_knees or (grounds > grounds.min() + 0.25 * self._lengths).any():
            return not self.have_knees
        if self.sprawl:  # level legs lie on the ground, even if they hold the trunk off it
            return any(leg.foot[2] < leg.hip[2] - 0.05 * leg.length for leg in legs)
        feet = np.array([leg.foot - body.centre(body.rest) for leg in legs]) @ legs[0].along
        return (
            not any(limit_violations(body, body.model.qpos0))  # then its pose at rest is only a guess
            and max(feet.min(), -feet.max()) < 0.15 * self._lengths.max()
            and all(
                (not leg.limb.bends or across(leg.limb.points[2] - leg.hip, leg.axis) < _STRAIGHT * leg.length)
                and abs((leg.foot - leg.hip) @ leg.along) < 0.5 * leg.length
                and (leg.sole is None or leg.sole[2] == 1)
                and leg.foot[2] < leg.hip[2] - 0.35 * leg.length
                for leg in legs
            )
        )

    def _targets(self, straighter: float) -> Any:
        """From each hip to where its foot belongs, as a complex number: along, and up."""
        legs, lengths = self.all, self._lengths
        if self.sprawl:
            ways = np.array([leg.sides @ _SPRAWLED[len(leg.sides)] for leg in legs])
        else:
            is_biped = len(legs) <= 2 and not legs[0].limb.is_wheeled
            bend = _BENT if not is_biped else _BENT_ON_POINTS if legs[0].sole is None else _BENT_ON_SOLES
            ways = -1j * lengths * [bend if leg.limb.bends else 1 for leg in legs]
        hips = np.array([leg.hip[2] - leg.below for leg in legs])
        lowest = (hips - _STRAIGHT * lengths).max()
        ground = min((hips + ways.imag).max(), max(self._belly - _CLEARANCE * lengths.min(), lowest))
        ups = ground + straighter * min(0, lowest - ground) - hips
        return np.minimum(ways.real, np.sqrt(np.maximum((_STRAIGHT * lengths) ** 2 - ups**2, 0))) + 1j * ups

    def _misses(self, targets: Any, data: mujoco.MjData) -> Any:
        """For each leg: how far along and up its foot is from its target, its sole's slope, and its knee's two."""
        rows = np.zeros((len(targets), 5, self._body.model.nv + 1))
        for leg, target, own in zip(self.all, targets, rows, strict=True):
            position = partial(position_of, self._body, data, leg.limb.end)
            foot = position(leg.foot)
            own[:2] = leg.along @ foot, foot[2]
            own[:2, -1] -= target.real + leg.along @ leg.hip, target.imag + leg.hip[2]
            if leg.sole is not None:
                own[2] = leg.along @ (position(leg.foot + leg.length * leg.sole) - foot)
            if not leg.is_planar:
                own[3:] = np.array([UP, leg.along]) @ (position(leg.foot + leg.length * leg.axis) - foot)
        return rows / self._lengths.mean()

    def _misses_with_knees(self, targets: Any, sides: Any, data: mujoco.MjData) -> list[Any]:
        """Each knee is drawn to that side of the line from hip to foot, and a linkage's second knee to the other."""
        rows = [*self._misses(targets, data)]
        for leg, target, side in zip(self.all, targets, sides, strict=True):
            limbs = [limb for limb in (leg.limb, *leg.limb.branches) if limb.bends]
            for limb, turn in zip(limbs, (0.8 * side, -0.8 * side), strict=False):
                wanted = leg.sides[0] * np.exp(1j * (np.angle(target) + turn))
                knee = position_of(self._body, data, self._body.model.jnt_bodyid[limb.bends[0]], limb.points[1])
                knee[:, -1] -= limb.points[0] + wanted.real * leg.along + wanted.imag * UP
                rows.append(np.array([leg.along, UP]) @ knee / leg.length)
        return rows

    def _costs(self, targets: Any, sides: Any, qpos: Pose) -> Any:
        body, data = self._body, self._body.scratch
        place(body, data, qpos)
        costs, loops = np.linalg.norm(self._misses(targets, data)[..., -1], axis=1), gaps(body, data)
        for nth, leg in enumerate(self.all):
            tip = position_of(body, data, leg.limb.end, leg.limb.tip)[:, -1]
            costs[nth] += 0.03 * (sides[nth] * leg.knee_angle(np.vstack([data.xanchor[leg.limb.bends], tip])) < 0)
            costs[nth] += np.abs(loops[loops[:, body.model.jnt_dofadr[leg.moved]].any(axis=1), -1]).sum() / leg.length
        return costs

    def _each_placed(self, targets: Any) -> Any:
        """A leg has a solution for each way that its knee can point, and its limits may hide one from a start."""
        model, own, middle = self._body.model, self._body.rest.qpos, middle_of(self._body)
        drawn = np.array([leg.knee_angle(leg.limb.points) for leg in self.all])
        # A biped's knees point forwards and an insect's outwards. Others point back, unless they are drawn bent.
        usual = 1 if len(drawn) <= 2 or self.sprawl else -1
        is_linkage = np.array([bool(leg.limb.branches) for leg in self.all])
        is_bent = (np.abs(drawn) > np.where(is_linkage, 0.02, 0.5)) & (np.abs(drawn) < 3) & (not self.sprawl)
        sides = np.where(is_bent, np.sign(drawn), usual)
        owners = np.repeat(range(model.njnt), np.diff([*model.jnt_qposadr, model.nq]))
        best, least = own.copy(), np.full(len(drawn), np.inf)
        for start, pull in [(own, 0)] * bool(is_bent.any()) + [(own, 1), (middle, 1), (middle, -1), (own, -1)]:
            qpos = self._solve(start, partial(self._misses_with_knees, targets, pull * sides), steps=10 * abs(pull))
            qpos = self._solve(qpos, partial(self._misses, targets), steps=20)
            for nth, cost in enumerate(self._costs(targets, sides, qpos)):
                if cost < least[nth] - 0.01:
                    at = np.isin(owners, self.all[nth].moved)
                    best[at], least[nth] = qpos[at], cost
            if least.max() < 0.01:
                break
        return best

    def _misses_together(self, targets: Any, data: mujoco.MjData) -> list[Any]:
        """Level feet matter most. Feet that are under the hips all move as far as puts the centre of mass over them."""
        body, along = self._body, self.all[0].along
        alongs, heights, *slopes = self._misses(targets, data).swapaxes(0, 1)
        if not self.sprawl and all(leg.along @ along > PARALLEL for leg in self.all):
            centre, hips = np.zeros((3, body.model.nv)), np.mean([leg.hip for leg in self.all], axis=0)
            mujoco.mj_jacSubtreeCom(body.model, data, centre, body.trunks[0])
            lean = along @ np.column_stack([centre, data.subtree_com[body.trunks[0]] - hips]) / self._lengths.mean()
            lean[-1] = lean[-1].clip(-0.3, 0.3)
            alongs = alongs - lean
        return [6 * (heights - heights.mean(axis=0)), heights, alongs, *(3 * each for each in slopes)]

    def _is_on_its_feet(self, qpos: Pose) -> bool:
        links = balls_by_link(Body(self._body.model, qpos))
        bottoms = {link: (balls[:, 2] - balls[:, 3]).min() for link, balls in links.items()}
        ends = {limb.end for leg in self.all for limb in (leg.limb, *leg.limb.branches)}
        ground = min(bottoms[end] for end in ends)
        return all(bottoms[link] > ground + 0.01 * self._lengths.mean() for link in bottoms.keys() - ends)

    def stance(self) -> Pose:
        """It bends less than usual if a knee, or a motor beside a wheel, would touch the ground."""
        stances = []
        for targets in map(self._targets, (0, 0.4, 0.8)):
            qpos = self._solve(self._each_placed(targets), partial(self._misses_together, targets))
            stances.append(closed(self._body, qpos))
            if self._is_on_its_feet(stances[-1]):
                return stances[-1]
        return stances[0]


def find_pose(body: Body) -> Pose:
    """Its starting pose if that stands, or if it has no legs that can lift it."""
    start = starting_pose(body, None)
    legs = Legs(Body(body.model, start))
    if not legs.all or legs.stand_already():
        return start
    if soled := [joint for leg in legs.all if leg.sole is not None for joint in leg.moved]:
        # A sole is level as it is drawn, even where the limits do not allow that pose.
        drawn, at = start.copy(), body.model.jnt_qposadr[soled]
        drawn[at] = body.model.qpos0[at]
        legs = legs if np.array_equal(drawn, start) else Legs(Body(body.model, closed(body, drawn)))
    return stance if legs.all and legs.lift_the_trunk(stance := legs.stance()) else start
