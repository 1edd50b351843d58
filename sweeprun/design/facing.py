"""Which way is up for a robot, and which is forward.

Each sign in the robot scores each of the 24 ways to set it down. ROS's convention decides what they leave open.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import quaternion_of
from sweeprun.robot.reading import vector_of
from sweeprun.task.model.body import FREE, Body, plain_name
from sweeprun.task.model.feet import balls_by_link, find_feet
from sweeprun.task.model.limbs import PARALLEL, Limb, limbs_of, span
from sweeprun.task.model.solving import middle_of, place, position_of
from sweeprun.task.model.stance import has_weight

TURNED = "sweeprun/turned/"  # then the flags, as the name of a <numeric> in a file that they have turned
ADDED_ROOT = "sweeprun_root"  # a URDF's free joint
_AXES, _NAMES = np.vstack([np.eye(3), -np.eye(3)]), ("x", "y", "z", "-x", "-y", "-z")
# The rows of each are forward, left and up.
_TURNS = np.array([(x, np.cross(z, x), z) for x, z in itertools.permutations(_AXES, 2) if not x @ z])
_FORWARD, _LEFT, _UP = range(3)
# ROS's, and then those of CAD programs, whose front view faces -y under z and z under y.
_USUAL_UP, _USUAL_FORWARD = np.array([0, 0.1, 0.6]), np.array([0.4, -0.02, 0.02])
_SQUARE = 0.996  # the cosine of 5 degrees
_CLEAR = 0.25  # a lead in the score
_LEFT_AND_RIGHT, _FEET, _KNEES, _TOES = "its names for left and right", "where its feet are", "its knees", "its toes"
_CAMERAS = {"camera", "cam", "realsense", "kinect", "zed", "sonar", "ultrasonic"}  # a lidar sees all round
_WORDS = {
    "l": "left links gauche izquierda izquierdo 左",
    "r": "right rechts droit droite derecha derecho 右",
    "f": "front fore vorne vorn avant delantera delantero 前",
    "b": "rear back hind h hinten arriere trasera trasero 后 後",
}
_SIDES = {word: side for side, words in _WORDS.items() for word in words.split()}
_JOINED = re.compile("(left|right|front|rear|back|hind|^[lr](?=hip|leg|thigh|knee|ankle|foot|arm|shoulder|wheel))")
# As in FL, RH and lm. An r beside l or r is the rear.
_CODES = {
    code: (side, end.translate({ord("h"): "b", ord("r"): "b"}))
    for side, end in itertools.product("lr", "fbhrm")
    for code in (side + end, end + side)
}

Part = tuple[list[str], Any]  # the words of its name, and its place
Places = dict[str, Any]  # of a URDF's links, of which the model lacks those that are only frames
Sign = tuple[str, Any]  # what it is, and its score for each turn


def _unit(vector: Any, full: float) -> Any:
    """It is shorter than 1 if the vector is shorter than `full`."""
    return vector / max(float(np.linalg.norm(vector)), full, 1e-12)


def _words(name: str) -> list[str]:
    """Each side is one letter."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]", name)]
    words = [part for word in words for part in _JOINED.split(word) if part]
    return [part for word in words for part in _CODES.get(word, (_SIDES.get(word, word),))]


def _between_twins(parts: list[Part], first: str, second: str) -> Any:
    """The mean way from a part of the second side to the one whose name differs only in being of the first."""
    twins = defaultdict[tuple[str, ...], dict[str, Any]](dict)
    for words, at in parts:
        if len(sides := {first, second} & {*words}) == 1:
            twins[tuple("" if word in sides else word for word in words)][sides.pop()] = at
    ways = [each[first] - each[second] for each in twins.values() if len(each) == 2]
    return np.mean(ways, axis=0) if ways else np.zeros(3)


def _named_parts(body: Body) -> list[Part]:
    model, rest = body.model, body.rest
    places = {"joint": rest.xipos[model.jnt_bodyid], "body": rest.xipos, "geom": rest.geom_xpos}
    return [
        ([kind, *_words(plain_name(model, kind, nth))], at) for kind in places for nth, at in enumerate(places[kind])
    ]


def _signs_in_names(body: Body, turns: Any) -> Iterator[Sign]:
    parts, near = _named_parts(body), 0.05 * body.length
    # Left and right are now and then named as seen from the front, so they count for less.
    yield _LEFT_AND_RIGHT, 2 * turns[:, _LEFT] @ _unit(_between_twins(parts, "l", "r"), near)
    yield "its names for front and rear", 3 * turns[:, _FORWARD] @ _unit(_between_twins(parts, "f", "b"), near)
    if heads := [at for words, at in parts if {"head", "neck"} & {*words}]:
        way = _unit(np.mean(heads, axis=0) - body.centre(body.rest), 3 * near)
        yield "its head", np.minimum(turns[:, _FORWARD] @ way + turns[:, _UP] @ way, 0.7)


def _signs_in_cameras(body: Body, links: Places, turns: Any) -> Iterator[Sign]:
    """A camera may be above the trunk or below it, so the best turn about each upright scores 0."""
    named = [({*_words(name)}, at) for name, at in links.items()]
    if cameras := [at for words, at in named if words & _CAMERAS and "b" not in words]:
        ahead, aside, _ = (turns @ _unit(np.mean(cameras, axis=0) - body.centre(body.rest), 0.15 * body.length)).T
        yield "its camera", 0.7 * (ahead - np.maximum(np.abs(ahead), np.abs(aside)))


def _symmetry(body: Body, axes: Any) -> Any:
    """From 0 to 1 for each axis: whether its limbs are their own mirror image along it."""
    misses = []
    # A joint may be anchored anywhere along its axis, and a link's mass may be copied from its twin unmirrored.
    for places in (body.rest.xanchor[body.limb_joints], body.rest.xipos[body.model.jnt_bodyid[body.limb_joints]]):
        points = places - places.mean(axis=0)
        mirrored = points - 2 * (axes @ points.T)[..., None] * axes[:, None]
        misses.append(np.linalg.norm(points[:, None] - mirrored[:, None], axis=-1).min(axis=2).mean(axis=1))
    return np.clip(1 - np.min(misses, axis=0) / (0.05 * body.length), 0, 1)


def legs_of(body: Body) -> list[Limb]:
    """The limbs that are like its longest pair."""
    limbs = limbs_of(body)
    spans = [span(body, limb) for limb in limbs]
    for limb, length in zip(limbs, spans, strict=True):
        alike = [
            other
            for other, its in zip(limbs, spans, strict=True)
            if len(other.joints) == len(limb.joints) and abs(its - length) <= 0.2 * length
        ]
        if len(alike) > 1:
            return alike
    return []


def _first_joint(body: Body, leg: Limb) -> int:
    return int(leg.joints[0] if leg.joints else body.model.body_jntadr[leg.end])


def _signs_in_legs(body: Body, legs: list[Limb], turns: Any) -> Iterator[Sign]:
    model, rest, (forwards, lefts, ups) = body.model, body.rest, turns.transpose(1, 0, 2)
    firsts = [_first_joint(body, leg) for leg in legs]
    hips, length = rest.xanchor[firsts], span(body, legs[0])
    place(body, middle := body.scratch, middle_of(body))
    feet = [(leg.tip + position_of(body, middle, leg.end, leg.tip)[:, -1]) / 2 for leg in legs]
    # Legs that can turn all the way round may have been drawn in the air.
    is_held = all(model.jnt_limited[leg.joints].all() for leg in legs)
    down = _unit(np.mean(feet, axis=0) - (hips.mean(axis=0) + rest.xipos[body.trunks[0]]) / 2, 0.5 * length)
    if legs[0].joints:
        yield _FEET, (3 if is_held else 1.5) * ups @ -down
    else:
        yield "what it rolls on", _rolling(body, legs, ups)
    yield "its symmetry", 1.5 * _symmetry(body, lefts)
    spreads = np.ptp(turns @ hips.T, axis=-1)
    if len(legs) > 2:
        yield "the plane of its hips", -3 * spreads[:, _UP] / (np.sort(spreads)[:, 1] + 0.1 * length)
    # Most legs bend fore and aft. Those that swing about an upright axis stand in two rows instead.
    swings = (len(legs) > 2) & (np.abs(ups @ rest.xaxis[firsts].T).mean(axis=1) > PARALLEL)
    axles = [model.body_jntadr[leg.end] if leg.is_wheeled else (leg.bends or leg.joints)[-1] for leg in legs]
    longer = (spreads[:, _FORWARD] - spreads[:, _LEFT]) / (spreads.max(axis=1) + 1e-9)
    ahead, aside, _ = (turns @ ([leg.tip for leg in legs] - hips).T).transpose(1, 0, 2) ** 2
    out = ((aside - ahead) / np.maximum(aside + ahead, (0.3 * length) ** 2)).mean(axis=1)  # they stick out sideways
    # Legs in a ring are a little longer one way, too.
    rows = np.clip(2 * longer * np.abs(longer) + out**3 / 2, -0.5, 0.5) + 0.5
    _, sideways, upwards = ((turns @ rest.xaxis[axles].T) ** 2).mean(axis=-1).T
    yield "the way that its legs swing", np.where(swings, rows, sideways + upwards / 4)
    if all(leg.bends for leg in legs):
        knees = np.mean([_knee_way(body, leg, middle) for leg in legs], axis=0)
        # A biped's mostly point forwards. Others' point back, but too often not for that to settle it.
        yield _KNEES, (0.3 if len(legs) == 2 and not legs[0].is_wheeled else -0.1) * forwards @ knees
    if len(legs) == 2 and all(len(leg.bends) > 2 and not leg.is_wheeled for leg in legs):
        soles = np.vstack([leg.balls[:, :3] - leg.points[2] for leg in legs]) @ forwards.T
        ahead = (soles.max(axis=0) + soles.min(axis=0)) / (np.ptp(soles, axis=0) + 0.05 * length)
        is_level = (np.abs(forwards @ down) < 0.5) & (np.abs(lefts @ rest.xaxis[axles[0]]) > 0.5)
        yield _TOES, np.clip(3 * ahead, -0.7, 0.7) * is_level


def _rolling(body: Body, wheels: list[Limb], ups: Any) -> Any:
    """A cart's wheels reach the ground, and perhaps a caster, but nothing reaches lower. Without one it balances."""
    ends = {wheel.end for wheel in wheels}
    others = np.vstack([np.zeros((0, 4)), *(balls for link, balls in balls_by_link(body).items() if link not in ends)])
    ground = np.max([ups @ wheel.tip - wheel.radius for wheel in wheels], axis=0)
    clearances = (ups @ others[:, :3].T - others[:, 3] - ground[:, None]) / wheels[0].radius
    # A caster bears it only from beyond its centre of mass.
    axle = np.mean([wheel.tip for wheel in wheels], axis=0)
    centre = body.centre(body.rest) - axle
    back = centre - ups * (ups @ centre)[:, None]
    along, reach = back @ (others[:, :3] - axle).T, np.linalg.norm(back, axis=1, keepdims=True)
    is_beyond = along > reach**2 + (0.02 * body.length) ** 2
    is_too_low, has_a_caster = (clearances < -0.2).any(axis=1), ((clearances < 0.2) & is_beyond).any(axis=1)
    # What touches the ground by the axle as well is no caster, but a trunk that lies on its back.
    lies = ((clearances < 0.2) & (np.abs(along) < reach * wheels[0].radius)).any(axis=1)
    return np.select([is_too_low, has_a_caster & ~lies], [-0.7, 1.4], 0.7 * ups @ _unit(centre, wheels[0].radius / 2))


def _knee_way(body: Body, leg: Limb, middle: mujoco.MjData) -> Any:
    """Where its knee points, and where its hip takes it, in the middle of their ranges."""
    hip, knee = leg.bends[:2]
    end = position_of(body, middle, body.model.jnt_bodyid[knee], leg.points[2])[:, -1]
    bend = np.cross(_unit(middle.xanchor[knee] - middle.xanchor[hip], 0), _unit(end - middle.xanchor[knee], 0))
    bent = np.cross(_unit(leg.tip - leg.points[0], 0), body.axis(knee)) * (bend @ middle.xaxis[knee])
    swung = (middle.xanchor[knee] - leg.points[1]) / np.linalg.norm(leg.points[1] - leg.points[0])
    return _unit(bent + swung / 2, 0.3)


def _across(body: Body, frame: Any) -> Any:
    """From one side to the other, by its names, or else from a leg to its mirror image. Zero if nothing shows it."""
    named, legs = _unit(_between_twins(_named_parts(body), "l", "r"), 0), legs_of(body)
    if named.any() or not legs:
        return named
    hips = body.rest.xanchor[[_first_joint(body, leg) for leg in legs]]
    ends = body.rest.xipos[[leg.end for leg in legs]]
    # The first leg may be its own image.
    ways = np.array([_unit(one - other, 0) for each in (hips, ends) for one in each[:2] for other in each])
    squareness = np.abs(ways @ frame.T).max(axis=1)
    return ways[((_symmetry(body, ways) + 0.1 * squareness) * ways.any(axis=1)).argmax()]


def _squared(body: Body, frame: Any) -> Any:
    """The frame, turned a little if the robot is drawn at an angle to it, as one with a leg along each axis is."""
    left = _across(body, frame)
    nearest = (axes := _AXES @ frame)[(axes @ left).argmax()]
    if not body.limb_joints or not left.any():
        return frame
    own, drawn = _symmetry(body, np.array([left, nearest]))
    normal, turn = np.cross(nearest, left), np.empty(9)
    mujoco.mju_quat2Mat(turn, _unit(np.array([1 + nearest @ left, *normal]), 0))
    return frame @ turn.reshape(3, 3).T if own > drawn + 0.5 else frame


class _Choice:
    """The best of some turns. `frame` is the one in which ROS's convention would hold."""

    def __init__(self, body: Body, turns: Any, frame: Any, links: Places, *, is_placed: bool = False) -> None:
        self._body, self._turns, self.legs = body, turns, legs_of(body)
        self._signs = signs = dict([*_signs_in_names(body, turns), *_signs_in_cameras(body, links, turns)])
        if self.legs:
            signs |= _signs_in_legs(body, self.legs, turns)
        ups, forwards = turns[:, _UP] @ frame.T, turns[:, _FORWARD] @ frame.T
        if is_placed:
            signs["its joint to the world"] = 2 * ups[:, _UP] + 0.3 * forwards[:, _FORWARD]
        self._shown = np.sum([*signs.values()], axis=0)
        # Left and right may be swapped, so they say what is up only if ROS or the feet agree, or to break a tie.
        self._either_way = self._shown + 0.95 * (np.abs(signs[_LEFT_AND_RIGHT]) - signs[_LEFT_AND_RIGHT])
        usual = ups @ _USUAL_UP + forwards @ _USUAL_FORWARD
        named, unnamed = ((each + usual).round(6).argmax() for each in (self._shown, self._either_way))
        feet = signs.get(_FEET, np.zeros(len(turns)))
        is_borne_out = ups[named, _UP] > _SQUARE or feet[named] > feet[unnamed] + 1e-3
        is_upright = turns[:, _UP] @ turns[named if is_borne_out else unnamed, _UP] > _SQUARE
        self._take(np.where(is_upright, self._shown + usual, -np.inf).round(6).argmax())

    def _take(self, best: Any) -> None:
        turns, signs = self._turns, self._signs
        self._best, self.turn = best, turns[best]
        self.up, self.forward = (_NAMES[(_AXES @ self.turn[row]).argmax()] for row in (_UP, _FORWARD))
        unturned = np.trace(turns, axis1=1, axis2=2).argmax()
        leads = {name: scores[self._best] - scores[unturned] for name, scores in signs.items()}
        self.lead = sum(leads.values())
        self.reasons = [name for name in sorted(leads, key=leads.__getitem__)[:-3:-1] if leads[name] > _CLEAR]
        self._backwards = np.isclose(turns, self.turn * [[-1], [-1], [1]]).all(axis=(1, 2))
        behind = {name: scores[self._backwards].max() for name, scores in signs.items() if self._backwards.any()}
        self._fronts = {name for name in behind if signs[name][best] > behind[name] + _CLEAR}  # what shows its front
        self._fronts -= set() if _TOES in signs else {_KNEES}  # with no foot below, they may be elbows

    def keep_to(self, frame: Any) -> None:
        """Left and right are swapped too often to turn it round in that frame, unless another sign agrees."""
        if self._fronts == {_LEFT_AND_RIGHT} and (np.diag(self.turn @ frame.T) * (-1, -1, 1)).min() > _SQUARE:
            self._take(self._backwards.argmax())

    def doubts(self) -> Iterator[str]:
        body, best = self._body, self._best
        rivals = self._turns[np.all([each > each[best] - _CLEAR for each in (self._shown, self._either_way)], axis=0)]
        questions = {_UP: "which way is up", _FORWARD: "where its front is"}
        unknown = [text for row, text in questions.items() if (rivals[:, row] @ self.turn[row] < 0.5).any()]
        # Without legs nearly nothing shows, so only a body that lies across its way is in doubt.
        sizes = np.ptp(body.rest.xipos[body.has_body] @ self.turn.T, axis=0)
        if unknown and (self.legs or sizes.argmax() == _LEFT):
            yield f"Little in it shows {' or '.join(unknown)}."
        elif self._fronts == {_LEFT_AND_RIGHT} and not np.allclose(self.turn, np.eye(3)):
            yield "Only its names for left and right tell its front from its back, and they are often swapped."
        against = [name for name, each in self._signs.items() if each.max() - each[best] > max(0.9, np.ptp(each) / 3)]
        # A foot that is a motor's housing may reach further back than forwards.
        if against := [name for name in against if name != _TOES or _KNEES not in self._fronts]:
            yield f"That does not fit {', nor '.join(against)}."


def facing_otherwise(body: Body) -> str | None:
    """For MJCF, which starts as it is written: a notice, if it clearly does not stand along z and face along x."""
    is_told = any(plain_name(body.model, "numeric", nth).startswith(TURNED) for nth in range(body.model.nnumeric))
    if is_told or not has_weight(body) or body.model.jnt_type[root := body.root_joints[0]] != FREE:
        return None
    if plain_name(body.model, "joint", root) == ADDED_ROOT:  # its import has weighed the signs, and said so
        return None
    choice = _Choice(body, _TURNS, np.eye(3), {})
    # Limbs without knees may be anything, so they need two signs.
    signs_needed = 1 if all(leg.bends or leg.is_wheeled for leg in choice.legs) else 2
    if not choice.legs or choice.lead < 2 * _CLEAR or len(choice.reasons) < signs_needed:
        return None
    why, flags = ", and by ".join(choice.reasons), f"--up {choice.up} --forward {choice.forward}"
    return f"It starts as it is written, to go along x. Going by {why}, it needs {flags}."


def _feet_when(body: Body, turn: Any) -> int:
    qpos = body.model.qpos0.copy()
    qpos[3:7] = quaternion_of(turn)
    return len(find_feet(Body(body.model, qpos, trees=[0])))


def off_centre(stance: Body) -> float:
    """How far the middle of its legs is to the left of its root's origin, if that is enough to matter."""
    if not (ends := [limb.end for leg in legs_of(stance) for limb in (leg, *leg.branches)]):
        return 0.0
    left = float(stance.rest.xipos[ends, _LEFT].mean() - stance.rest.xpos[stance.trunks[0], _LEFT])
    return left if abs(left) > 0.01 * stance.length else 0.0


def upright(
    model: mujoco.MjModel, up: str | None, forward: str | None, placed: Any = None, links: Places | None = None
) -> tuple[Any, list[str]]:
    """The turn whose rows are its forward, left and up, and notices. `placed` is the turn of its joint to the world."""
    body, frame = Body(model, trees=[0]), np.eye(3) if placed is None else placed
    links = links or {}
    # It may be square with the world that it is joined to, or with its own axes. Both flags mean the latter.
    turns = _TURNS if up and forward else np.vstack([_TURNS @ _squared(body, frame), _TURNS])
    for row, given in ((_UP, up), (_FORWARD, forward)):
        turns = turns[turns[:, row] @ vector_of(given) > 0.7] if given else turns
    choice = _Choice(body, turns, frame, links, is_placed=placed is not None)
    as_in_ros = turns[turns[:, _UP] @ frame[_UP] > _SQUARE]
    is_tipped = len(as_in_ros) and choice.turn[_UP] @ frame[_UP] < _SQUARE
    if is_tipped and not _feet_when(body, choice.turn) and _feet_when(body, frame) >= len(choice.legs) > 0:
        choice = _Choice(body, as_in_ros, frame, links, is_placed=placed is not None)
    choice.keep_to(frame)
    given_up, given_forward = (" (as given)" if flag else "" for flag in (up, forward))
    text = f"Its {choice.up} is taken as up{given_up} and its {choice.forward} as forward{given_forward}"
    doubts = list(choice.doubts())
    if np.allclose(choice.turn, np.eye(3)):
        text += ", as in ROS."
    else:
        slant = np.degrees(np.arccos(np.abs(choice.turn).max(axis=1).min().clip(max=1)))
        text += f", but for a slant of {slant:.0f} degrees" if slant > 1 else ""
        text += f", going by {', and by '.join(choice.reasons)}" if choice.reasons else ""
        text += ", so it was turned."
    if doubts:
        text = f"{text} {' '.join(doubts)} See it with `sweeprun check --picture`; --up and --forward set them."
    return choice.turn, [text] if doubts or not np.allclose(choice.turn, np.eye(3)) else []
