"""How a robot moved in its episodes: where it faced, its tilt, its strides, and how much it slid and shook."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.store.findings import GAIT_METRICS
from sweeprun.task.evaluation.tape import States
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import Foot, find_feet
from sweeprun.task.model.ground import axes_along

_FEWEST_STEPS = 16  # in which a frequency can be told
_TRAVEL_S = 1.0  # over which the way that it goes is taken, so that a stride's sway does not count
_STILL_RAD_S = 0.05
_VIBRATING = 0.75  # of the highest frequency that the control steps can show
_STAGES = (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel, mujoco.mj_flex, mujoco.mj_collision)


class _Motion(NamedTuple):
    """A row for each control step."""

    centres: Any
    trunk_turns: Any
    foot_places: Any
    foot_turns: Any
    moves: Any  # of each degree of freedom, since the step before
    slips: Any  # instead, for each touch of the ground: how fast that point moved along it
    frictions: Any  # and its sliding friction


def _motion(stance: Body, feet: list[Foot], states: States) -> _Motion:
    model, data, rows, touches = stance.model, mujoco.MjData(stance.model), [], []
    bodies, before = np.array([foot.body for foot in feet], int), None
    for _ in states.each(data):
        for stage in _STAGES:
            stage(model, data)
        # From positions, since a limb that reverses at each step may be at rest whenever it is looked at.
        mujoco.mj_differentiatePos(
            model, move := np.zeros(model.nv), 1, data.qpos if before is None else before, data.qpos
        )
        before, contacts = data.qpos.copy(), data.contact
        rows.append(
            (stance.centre(data), data.xmat[stance.trunks[0]].copy(), data.xpos[bodies], data.xmat[bodies], move)
        )
        ours = stance.has_geom[geoms := contacts.geom]
        touching = (ours[:, 0] != ours[:, 1]) & (geoms >= 0).all(axis=1)
        links = model.geom_bodyid[geoms[touching][ours[touching]]]
        arms = contacts.pos[touching] - data.subtree_com[model.body_rootid[links]]
        touches.append((data.cvel[links], arms, contacts.frame[touching, :3], contacts.friction[touching, 0]))
    velocities, arms, normals, frictions = map(np.concatenate, zip(*touches, strict=True))
    slips = np.cross(velocities[:, 3:] + np.cross(velocities[:, :3], arms), normals)
    return _Motion._make([*map(np.array, zip(*rows, strict=True)), np.linalg.norm(slips, axis=1), frictions])


def _spectrum(changes: Any) -> tuple[Any, Any]:
    """The columns' summed power, by frequency in cycles for each step."""
    windowed = (changes - changes.mean(axis=0)) * np.hanning(len(changes))[:, None]
    return np.fft.rfftfreq(len(changes)), (np.abs(np.fft.rfft(windowed, axis=0)) ** 2).sum(axis=1)


def _measures(stance: Body, heading: Any, states: States, dt: float) -> Iterator[tuple[str, float, float]]:
    """Each with its weight among the episodes."""
    model, feet, steps = stance.model, find_feet(stance), len(states.qpos)
    motion, axes = _motion(stance, feet, states), axes_along(heading) @ stance.rest.xmat[stance.trunks[0]].reshape(3, 3)
    forward, _, up = np.einsum("tij,aj->ati", motion.trunk_turns.reshape(-1, 3, 3), axes)
    yield "tilt", np.degrees(np.arccos(up[:, 2].clip(-1, 1))).mean(), steps
    yield "foot_slip", motion.slips.sum() / max(1, motion.slips.size), motion.slips.size
    span = min(steps - 1, max(1, round(_TRAVEL_S / dt)))
    moved, facing = (motion.centres[span:] - motion.centres[:-span]) @ (1, 1j, 0), forward[span // 2 :] @ (1, 1j, 0)
    errors, metres = np.abs(np.angle(moved * facing[: len(moved)].conj(), deg=True)), np.abs(moved)
    yield "heading_error", errors @ metres / max(metres.sum(), 1e-300), metres.sum()
    moves = motion.moves[1:, stance.has_body[model.dof_bodyid] & ~np.isin(model.dof_jntid, stance.root_joints)]
    if steps < _FEWEST_STEPS or not moves.size:
        return
    if moves[steps // 2 :].std(axis=0).max() < _STILL_RAD_S * dt:
        yield from (("vibration", 0.0, steps), ("stride_hz", 0.0, steps))
        return
    frequencies, power = _spectrum(moves)
    yield "vibration", power[frequencies > _VIBRATING / 2].sum() / power.sum(), steps
    if feet:
        soles = np.array([foot.centres.mean(axis=0) for foot in feet])
        soles = motion.foot_places + np.einsum("tfij,fj->tfi", motion.foot_turns.reshape(steps, -1, 3, 3), soles)
        frequencies, power = _spectrum(np.diff(soles - motion.centres[:, None], axis=0).reshape(steps - 1, -1))
    # The strongest of the bands a tenth wide, since no stride is quite as long as the last.
    nearby = np.abs(frequencies[:, None] - frequencies) <= 0.1 * frequencies[:, None]
    band = nearby[(nearby @ power).argmax()] * power
    yield "stride_hz", band @ frequencies / max(band.sum(), 1e-300) / dt, steps


def usual_friction(stance: Body, states: States) -> float | None:
    """Of what touched the ground. None if nothing did."""
    frictions = _motion(stance, [], states).frictions
    return float(np.median(frictions)) if frictions.size else None


def gait_metrics(stance: Body, heading: Any, episodes: Sequence[States], dt: float) -> dict[str, float]:
    totals, weights = defaultdict[str, float](float), defaultdict[str, float](float)
    for name, value, weight in (each for states in episodes for each in _measures(stance, heading, states, dt)):
        totals[name], weights[name] = totals[name] + value * weight, weights[name] + weight
    return {name: float(totals[name] / weights[name]) if weights[name] else math.nan for name in GAIT_METRICS[1:]}
