"""How a robot moved in its episodes: its speed, where it faced, its tilt, its strides and how much its feet slid."""

import itertools
import math
from typing import Any

import mujoco
import numpy as np

from sweeprun.store.findings import GAIT_METRICS
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.ground import axes_along

# Gaits differ little from one episode to the next, and looking at one costs more than a small robot's step.
_MOST_STEPS = 1500
_FEWEST_STEPS = 16  # in which a frequency can be told
_TRAVEL_S = 1.0  # over which the way that it goes is taken, so that a stride's sway does not count
_STILL_RAD_S = 0.05
_VIBRATING = 0.75  # of the highest frequency that the control steps can show


def _spectrum(signals: Any) -> tuple[Any, Any]:
    """The power in each column's rate of change, summed, by frequency in cycles for each step."""
    changes = np.diff(signals, axis=0)
    windowed = (changes - changes.mean(axis=0)) * np.hanning(len(changes))[:, None]
    return np.fft.rfftfreq(len(changes)), (np.abs(np.fft.rfft(windowed, axis=0)) ** 2).sum(axis=1)


class GaitMeter:
    """It keeps each step's state, and works the rest out in a simulation of its own."""

    def __init__(self, stance: Body, heading: Any = (1.0, 0.0)) -> None:
        self._stance, self._heading = stance, heading
        self._episodes: list[list[Any]] = []
        self._steps = 0

    def begin(self) -> None:
        self._episodes.append([])

    def after_step(self, data: mujoco.MjData) -> None:
        if self._steps < _MOST_STEPS:
            self._episodes[-1].append((data.qpos.copy(), data.qvel.copy(), data.mocap_pos.copy()))
            self._steps += 1

    def _touches(self, data: mujoco.MjData) -> Any:
        """For each point at which it touches the ground: its body's `cvel`, its place, and the ground's normal."""
        model, contacts = self._stance.model, data.contact
        geoms = contacts.geom
        ours = self._stance.has_geom[geoms]
        touching = (ours[:, 0] != ours[:, 1]) & (geoms >= 0).all(axis=1)
        bodies, normals = model.geom_bodyid[geoms[touching][ours[touching]]], contacts.frame[touching, :3]
        arms = contacts.pos[touching] - data.subtree_com[model.body_rootid[bodies]]
        return data.cvel[bodies], arms, normals

    def _replay(self, states: list[Any], feet: list[Any]) -> list[Any]:
        stance, model, data = self._stance, self._stance.model, mujoco.MjData(self._stance.model)
        bodies, rows, touches = [foot.body for foot in feet], [], []
        for data.qpos[:], data.qvel[:], data.mocap_pos[:] in states:
            for stage in (
                mujoco.mj_kinematics,
                mujoco.mj_comPos,
                mujoco.mj_comVel,
                mujoco.mj_flex,
                mujoco.mj_collision,
            ):
                stage(model, data)
            rows.append((stance.centre(data), data.xmat[stance.trunks[0]].copy(), data.xpos[bodies], data.xmat[bodies]))
            touches.append(self._touches(data))
        velocities, arms, normals = map(np.concatenate, zip(*touches, strict=True))
        slips = np.cross(velocities[:, 3:] + np.cross(velocities[:, :3], arms), normals)
        return [*map(np.array, zip(*rows, strict=True)), np.linalg.norm(slips, axis=1)]

    def metrics(self, dt: float) -> dict[str, float]:
        stance, model = self._stance, self._stance.model
        feet, measured = find_feet(stance), dict[str, list[tuple[float, float]]]()
        axes = axes_along(self._heading) @ stance.rest.xmat[stance.trunks[0]].reshape(3, 3)
        limbs = stance.has_body[model.dof_bodyid] & ~np.isin(model.dof_jntid, stance.root_joints)

        def note(name: str, value: float, weight: float) -> None:
            if weight > 0:
                measured.setdefault(name, []).append((value, weight))

        for states in filter(None, self._episodes):
            centres, turns, places, foot_turns, slips = self._replay(states, feet)
            forward, _, up = np.einsum("tij,aj->ati", turns.reshape(-1, 3, 3), axes)
            note("tilt", np.degrees(np.arccos(up[:, 2].clip(-1, 1))).mean(), len(states))
            note("foot_slip", slips.sum() / max(1, slips.size), slips.size)
            span = min(len(states) - 1, max(1, round(_TRAVEL_S / dt)))
            if span:
                moved, facing = (centres[span:] - centres[:-span]) @ (1, 1j, 0), forward[span // 2 :] @ (1, 1j, 0)
                errors = np.abs(np.angle(moved * facing[: len(moved)].conj(), deg=True))
                note("heading_error", errors @ np.abs(moved) / max(np.abs(moved).sum(), 1e-300), np.abs(moved).sum())
            if len(states) < _FEWEST_STEPS or not limbs.any():
                continue
            # From positions, since a limb that reverses at each step may be at rest whenever it is looked at.
            speeds = np.zeros((len(states) - 1, model.nv))
            for speed, (before, after) in zip(speeds, itertools.pairwise(states), strict=True):
                mujoco.mj_differentiatePos(model, speed, dt, before[0], after[0])
            frequencies, power = _spectrum(speeds[:, limbs].cumsum(axis=0))
            is_moving = speeds[len(speeds) // 2 :, limbs].std(axis=0).max() > _STILL_RAD_S
            note("vibration", is_moving and power[frequencies > _VIBRATING / 2].sum() / power.sum(), len(states))
            if feet:
                soles = np.array([foot.centres.mean(axis=0) for foot in feet])
                soles = places + np.einsum("tfij,fj->tfi", foot_turns.reshape(len(states), -1, 3, 3), soles)
                frequencies, power = _spectrum((soles - centres[:, None]).reshape(len(states), -1))
            # The strongest of the bands a tenth wide, since no stride is quite as long as the last.
            nearby = np.abs(frequencies[:, None] - frequencies) <= 0.1 * frequencies[:, None]
            band = nearby[(nearby @ power).argmax()] * power
            note("stride_hz", band @ frequencies / max(band.sum(), 1e-300) / dt, len(states))
        totals = {name: (sum(v * w for v, w in pairs), sum(w for _, w in pairs)) for name, pairs in measured.items()}
        means = {name: float(total / weight) for name, (total, weight) in totals.items()}
        return {name: means.get(name, math.nan) for name in GAIT_METRICS if name != "speed"}
