"""How a robot moved in its episodes: where it faced, its tilt, its strides, and how much it slid and shook."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from sweeprun.store.findings import GAIT_METRICS
from sweeprun.task.evaluation.tape import Rows, replay
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.ground import axes_along

_FEWEST_STEPS = 16  # in which a frequency can be told
_TRAVEL_S = 1.0  # over which the way that it goes is taken, so that a stride's sway does not count
_STILL_RAD_S = 0.05
_VIBRATING = 0.75  # of the highest frequency that the control steps can show
_STAGES = (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel, mujoco.mj_flex, mujoco.mj_collision)
_SEEN, _OF_CONTACTS = ("xpos", "xmat", "xipos", "cvel", "subtree_com", "qvel"), ("geom", "pos", "frame", "friction")


def _motion(stance: Body, rows: Rows) -> SimpleNamespace:
    """Each of `_SEEN` at each control step, and their contacts with the ground, as arrays."""
    model, data, seen, contacts = stance.model, mujoco.MjData(stance.model), [], []
    for row in replay(rows, data):
        for stage in _STAGES:
            stage(model, data)
        # From positions, since a limb that reverses at each step may be at rest whenever it is looked at.
        mujoco.mj_differentiatePos(model, data.qvel, 1, rows["qpos"][max(0, row - 1)], data.qpos)
        seen.append([getattr(data, name).copy() for name in _SEEN])
        contacts.append([np.full(data.ncon, row), *(getattr(data.contact, name).copy() for name in _OF_CONTACTS)])
    states = dict(zip(_SEEN, map(np.array, zip(*seen, strict=True)), strict=True))
    touches = dict(zip(("row", *_OF_CONTACTS), map(np.concatenate, zip(*contacts, strict=True)), strict=True))
    on_ground = (stance.has_geom[touches["geom"]].sum(axis=1) == 1) & (touches["geom"] >= 0).all(axis=1)
    return SimpleNamespace(**states, **{name: values[on_ground] for name, values in touches.items()})


def _slips(stance: Body, motion: SimpleNamespace) -> Any:
    """For each touch of the ground: how fast that point moved along it."""
    rows, frames = motion.row, motion.frame
    links = stance.model.geom_bodyid[motion.geom[stance.has_geom[motion.geom]]]
    arms, velocities = motion.pos - motion.subtree_com[rows, stance.model.body_rootid[links]], motion.cvel[rows, links]
    return np.linalg.norm(np.cross(velocities[:, 3:] + np.cross(velocities[:, :3], arms), frames[:, :3]), axis=1)


def _spectrum(changes: Any) -> tuple[Any, Any]:
    """The columns' summed power, by frequency in cycles for each step."""
    windowed = (changes - changes.mean(axis=0)) * np.hanning(len(changes))[:, None]
    return np.fft.rfftfreq(len(changes)), (np.abs(np.fft.rfft(windowed, axis=0)) ** 2).sum(axis=1)


def _is_still(moves: Any, dt: float) -> bool:
    return bool(moves[len(moves) // 2 :].std(axis=0).max(initial=0) < _STILL_RAD_S * dt)


def _measures(stance: Body, heading: Any, rows: Rows, dt: float) -> Iterator[tuple[str, float, float]]:
    """Each with its weight among the episodes."""
    model, trunk, steps, motion = stance.model, stance.trunks[0], len(rows), _motion(stance, rows)
    turns, centres, slips = motion.xmat.reshape(steps, -1, 3, 3), stance.centre(motion), _slips(stance, motion)
    axes = axes_along(heading) @ stance.rest.xmat[trunk].reshape(3, 3)
    forward, _, up = np.einsum("tij,aj->ati", turns[:, trunk], axes)
    yield "tilt", np.degrees(np.arccos(up[:, 2].clip(-1, 1))).mean(), steps
    yield "foot_slip", slips.sum() / max(1, slips.size), slips.size
    span = min(steps - 1, max(1, round(_TRAVEL_S / dt)))
    moved, facing = (centres[span:] - centres[:-span]) @ (1, 1j, 0), forward[span // 2 :] @ (1, 1j, 0)
    errors, metres = np.abs(np.angle(moved * facing[: len(moved)].conj(), deg=True)), np.abs(moved)
    yield "heading_error", errors @ metres / max(metres.sum(), 1e-300), metres.sum()
    of_limbs = np.isin(model.dof_jntid, stance.limb_joints)
    moves, joints = motion.qvel[1:, of_limbs], model.dof_jntid[of_limbs]
    if steps < _FEWEST_STEPS or not moves.size:
        return
    # A wheel's speed may ripple, but it does not reverse.
    swings = moves[:, ~np.isin(joints, joints[np.abs(moves.sum(axis=0)) > 2 * math.pi])]
    frequencies, power = _spectrum(swings)
    yield "vibration", 0.0 if _is_still(swings, dt) else power[frequencies > _VIBRATING / 2].sum() / power.sum(), steps
    if _is_still(moves, dt):
        yield "stride_hz", 0.0, steps
        return
    frequencies, power = _spectrum(moves)
    if feet := find_feet(stance):
        soles = [motion.xpos[:, foot.body] + turns[:, foot.body] @ foot.centres.mean(axis=0) - centres for foot in feet]
        frequencies, power = _spectrum(np.diff(np.hstack(soles), axis=0))
    # The strongest of the bands a tenth wide, since no stride is quite as long as the last.
    nearby = np.abs(frequencies[:, None] - frequencies) <= 0.1 * frequencies[:, None]
    band = nearby[(nearby @ power).argmax()] * power
    yield "stride_hz", band @ frequencies / max(band.sum(), 1e-300) / dt, steps


def usual_friction(stance: Body, rows: Rows) -> float | None:
    """Of what touched the ground. None if nothing did."""
    frictions = _motion(stance, rows).friction[:, 0]
    return float(np.median(frictions)) if frictions.size else None


def gait_metrics(stance: Body, heading: Any, episodes: Sequence[Rows], dt: float) -> dict[str, float]:
    totals, weights = defaultdict[str, float](float), defaultdict[str, float](float)
    for name, value, weight in (each for rows in episodes for each in _measures(stance, heading, rows, dt)):
        totals[name], weights[name] = totals[name] + value * weight, weights[name] + weight
    return {name: float(totals[name] / weights[name]) if weights[name] else math.nan for name in GAIT_METRICS[1:]}
