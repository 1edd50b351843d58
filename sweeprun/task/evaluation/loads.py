"""What each joint and each foot has to bear, at the physics' own rate and after every limit."""

import math
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from sweeprun.task.evaluation.tape import Take
from sweeprun.task.model.actuators import MOST_VOLTS, Actuator, actuators_of, control_ranges
from sweeprun.task.model.body import HINGE, SLIDE, Body, plain_name
from sweeprun.task.model.drives import Rating, ratings_of
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.stance import ground_contacts

_AT_THE_LIMIT = 0.98
_POINTS, _FOOTFALL_S = 300, 4.0  # that are kept for drawing


def _rating_of(own: list[Actuator]) -> Rating:
    """Where the file names no motor: what its actuators can give at most."""
    model, joint, peak, top_speed = own[0].model, own[0].joint, 0.0, math.inf
    for each in own:
        most = [np.abs(limits).max() for limits in [each.force_range()] if limits]
        most += [np.abs(each.gain * control_ranges(model)[each.controls[0]]).max()] * (each.kind == "motor")
        peak += abs(each.gear) * min(most, default=math.inf)
        if each.is_dc and (volts := model.actuator_gainprm[each.index, MOST_VOLTS]):
            resistance, constant = model.actuator_gainprm[each.index, :2]
            stall, top_speed = abs(each.gear) * constant * volts / resistance, volts / constant / abs(each.gear)
            return Rating(min(peak, stall), top_speed, top_speed * max(0.0, 1 - peak / stall))
    limit = np.abs(model.jnt_actfrcrange[joint]).max() if model.jnt_actfrclimited[joint] else math.inf
    return Rating(float(min(peak, limit)), top_speed)


class Loads:
    """Rows are physics steps, and columns are joints or feet."""

    def __init__(self, stance: Body, takes: Sequence[Take], most_steps: int, *, with_feet: bool = False) -> None:
        model, self._step = takes[0].model, takes[0].model.opt.timestep
        actuators, known = actuators_of(model), ratings_of(model)
        scalar = np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE)) & stance.has_body[model.jnt_bodyid])
        self._stance, self._feet = stance, [foot.body for foot in find_feet(stance)] if with_feet else []
        rows: list[Any] = []
        for take in takes:
            data = mujoco.MjData(take.model)
            # A step's force acts over all of it, so it goes with the speed at its start: the last row's.
            for _ in take.each_physics_step(data, most_steps):
                rows.append(np.concatenate([data.qfrc_actuator, data.qvel, data.qpos, self._on_feet(take.model, data)]))
            if (most_steps := most_steps - len(take.states)) <= 0:
                break
        forces, speeds, positions, self._foot_forces = np.split(
            np.array(rows), np.cumsum([model.nv, model.nv, model.nq]), 1
        )
        driven = {each.joint for each in actuators}
        self._joints = [j for j in scalar.tolist() if j in driven or forces[:, model.jnt_dofadr[j]].any()]
        self._names = [plain_name(model, "joint", joint) or f"joint {joint + 1}" for joint in self._joints]
        self._ratings = []
        for joint, name in zip(self._joints, self._names, strict=True):
            own = [each for each in actuators if each.joint == joint]
            rating = _rating_of(own) if own else Rating(math.inf, math.inf)
            # Its limits are the model's, which `motor_strength` may have changed.
            given = known.get(name, rating)
            self._ratings.append(given._replace(peak=rating.peak) if name in known else rating)
        dofs = model.jnt_dofadr[self._joints]
        self._speeds, self._angles = (
            np.vstack([speeds[:1], speeds[:-1]])[:, dofs],
            positions[:, model.jnt_qposadr[self._joints]],
        )
        self._torques = forces[:, dofs] - self._speeds * [rating.drag for rating in self._ratings]

    def _on_feet(self, model: mujoco.MjModel, data: mujoco.MjData) -> Any:
        forces, force = np.zeros(len(self._feet)), np.zeros(6)
        for contact in np.flatnonzero(ground_contacts(self._stance, data)) if self._feet else ():
            mujoco.mj_contactForce(model, data, contact, force)
            forces += force[0] * np.isin(self._feet, model.body_weldid[model.geom_bodyid[data.contact.geom[contact]]])
        return forces

    @property
    def _rms(self) -> Any:
        return np.sqrt((self._torques**2).mean(axis=0))

    @property
    def _saturation(self) -> Any:
        """The share of the time at which a joint gave all that its motor could at that speed."""
        pairs = zip(self._ratings, self._torques.T, self._speeds.T, strict=True)
        shortfalls = [(rating.most_torque(speed * np.sign(torque)) - np.abs(torque)) for rating, torque, speed in pairs]
        return np.array(
            [
                (each <= (1 - _AT_THE_LIMIT) * r.peak).mean() * (r.peak < math.inf)
                for each, r in zip(shortfalls, self._ratings, strict=True)
            ]
        )

    def metrics(self, seconds: float) -> dict[str, float]:
        """Each is that of the joint with the most. `seconds` is how long an episode lasts."""
        if not self._joints:
            return {}
        metrics = {"peak_torque": np.abs(self._torques).max(), "rms_torque": self._rms.max()}
        metrics["saturation"] = self._saturation.max()
        if rated := [
            rms / each.continuous for rms, each in zip(self._rms, self._ratings, strict=True) if each.continuous
        ]:
            metrics["thermal_load"] = max(rated)
        if any(rating.heat for rating in self._ratings):
            # A drive that brakes gives nothing back to the battery.
            watts = self._torques * self._speeds + self._torques**2 * [rating.heat for rating in self._ratings]
            metrics["electrical_energy"] = watts.clip(0).sum(axis=1).mean() * seconds
        return {name: float(value) for name, value in metrics.items()}

    def details(self) -> dict[str, Any]:
        """docs/motors.md explains each field."""
        model, joints, feet = self._stance.model, [], []
        drawn = np.linspace(0, len(self._torques) - 1, _POINTS).astype(int)
        for column, (joint, rating) in enumerate(zip(self._joints, self._ratings, strict=True)):
            torques, speeds, angles = self._torques[:, column], self._speeds[:, column], self._angles[:, column]
            sizes, watts = np.abs(torques), np.abs(torques * speeds)
            figures = {
                "peak_torque": sizes.max(),
                "p99_torque": np.percentile(sizes, 99),
                "rms_torque": self._rms[column],
            }
            figures |= {"peak_speed": np.abs(speeds).max(), "peak_power": watts.max(), "mean_power": watts.mean()}
            figures |= {"saturation": self._saturation[column], "range_used": np.ptp(angles)}
            figures |= {"range": np.ptp(model.jnt_range[joint]) if model.jnt_limited[joint] else math.inf}
            figures |= {"torque_limit": rating.peak, "top_speed": rating.top_speed, "corner_speed": rating.corner_speed}
            figures |= {"continuous_torque": rating.continuous or math.inf}
            rows = [*drawn, sizes.argmax(), np.abs(speeds).argmax()]
            points = np.column_stack([speeds * np.sign(torques), sizes])[rows].round(4).tolist()
            numbers = {name: float(value) if value < math.inf else None for name, value in figures.items()}
            joints.append({"name": self._names[column], **numbers, "points": points})
        shown = round(_FOOTFALL_S / self._step)
        first = max(0, min(shown, len(self._torques) - shown))  # once it has got going
        for link, forces in zip(self._feet, self._foot_forces.T, strict=True):
            edges = np.flatnonzero(np.diff(forces[first : first + shown] > 0, prepend=False, append=False))
            figures = {"peak_force": float(forces.max()), "ground_share": float((forces > 0).mean())}
            footfalls = ((first + edges) * self._step).round(4).reshape(-1, 2).tolist()
            feet.append({"name": plain_name(model, "body", link) or f"body {link}", **figures, "footfalls": footfalls})
        return {"joints": joints, "feet": feet}
