"""What each joint and each foot has to bear, at the physics' own rate and after every limit."""

import math
from collections import defaultdict
from typing import Any

import mujoco
import numpy as np

from sweeprun.flags import Caution
from sweeprun.task.evaluation.limits import levers_of, limits_in
from sweeprun.task.evaluation.tape import Take, replay
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import FREE, Body, plain_name
from sweeprun.task.model.drives import Rating, ratings_of
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.stance import ground_contacts

_POINTS, _FOOTFALL_S = 300, 4.0  # that are kept for drawing
_UNRATED = Rating(math.inf, math.inf)
_OVERHEATS = Caution(
    "overheats",
    "A motor bears more than its continuous torque, and would overheat. `sweeprun eval --loads` shows which. "
    "Give it a higher ratio or a larger motor.",
)


class Loads:
    """A motor is sized by its worst episode, so each figure of a joint is the highest among the episodes."""

    def __init__(self, stance: Body, *, in_full: bool = True) -> None:
        """Only `details` needs them in full, which costs as much as playing."""
        model, self._stance, self._levers = stance.model, stance, levers_of(stance)
        is_driven = self._levers.any(axis=0) & (model.jnt_type[model.dof_jntid] != FREE)
        self._dofs = np.flatnonzero(is_driven & stance.has_dof)
        self._joints, known = model.dof_jntid[self._dofs].tolist(), ratings_of(model)
        self._ratings = [known.get(plain_name(model, "joint", joint), _UNRATED) for joint in self._joints]
        # NaN stands for what is not known, and so spreads to all that is worked out from it.
        self._continuous = np.array([rating.continuous or math.nan for rating in self._ratings])
        self._heat = np.array([rating.heat or math.nan for rating in self._ratings])
        self._all_on_joints = all(each.joint in self._joints for each in actuators_of(model))
        self._figures = defaultdict[str, list[Any]](list)  # a row for each episode, and a column for each joint
        self._joules: list[float] = []
        self._in_full, self._points = in_full, list[Any]()
        self._feet: list[list[dict[str, Any]]] = []  # for each episode

    def add(self, take: Take, share_played: float = 1.0) -> None:
        """An episode that was cut short uses energy as if it had gone on at its own rate, or falling would save it."""
        dofs, limits = self._dofs, limits_in(take, self._levers)
        speeds = take.steps["qvel"][:, dofs]
        drag = take.model.dof_damping - self._stance.model.dof_damping  # `motor_strength` changes it
        drag = drag[dofs] + [rating.drag for rating in self._ratings]
        torques = take.steps["qfrc_actuator"][:, dofs] - speeds * drag
        sizes, watts = np.abs(torques), torques * speeds
        figures = {"peak_torque": sizes.max(axis=0), "rms_torque": np.sqrt((torques**2).mean(axis=0))}
        figures |= {"saturation": limits.reached[:, dofs].mean(axis=0), "torque_limit": limits.peak[dofs]}
        # A drive that brakes gives nothing back to the battery.
        self._joules.append((watts + torques**2 * self._heat).clip(0).sum() * take.model.opt.timestep / share_played)
        if self._in_full:
            figures |= {"p99_torque": np.percentile(sizes, 99, axis=0), "peak_speed": np.abs(speeds).max(axis=0)}
            figures |= {"peak_power": np.abs(watts).max(axis=0), "mean_power": np.abs(watts).mean(axis=0)}
            figures |= {"range_used": np.array([np.ptp(self._angles(take, dof)) for dof in dofs.tolist()])}
            figures |= {"top_speed": limits.top_speed[dofs], "corner_speed": limits.corner_speed[dofs]}
            drawn = np.linspace(0, len(torques) - 1, _POINTS).astype(int)[:, None].repeat(dofs.size, axis=1)
            rows = np.vstack([drawn, sizes.argmax(axis=0), np.abs(speeds).argmax(axis=0)])
            self._points.append(np.dstack([speeds * np.sign(torques), sizes])[rows, np.arange(dofs.size)])
            self._feet.append(_feet(self._stance, take))
        for name, values in figures.items():
            self._figures[name].append(values)

    def _angles(self, take: Take, dof: int) -> Any:
        model, joint = take.model, take.model.dof_jntid[dof]
        values = take.steps["qpos"][:, model.jnt_qposadr[joint] :]
        if model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_BALL:
            return values[:, 0]
        half = np.arccos(values[:, 0].clip(-1, 1))
        return 2 * values[:, 1 + dof - model.jnt_dofadr[joint]] / np.sinc(half / np.pi)

    def _worst(self, name: str) -> Any:
        return np.max(self._figures[name], axis=0)

    def metrics(self) -> dict[str, float]:
        """Each is that of the joint with the most. NaN where it is not known for every joint."""
        if not self._dofs.size:
            return {}
        metrics = {name: self._worst(name).max() for name in ("peak_torque", "rms_torque", "saturation")}
        if np.isinf(self._worst("torque_limit")).any():
            metrics["saturation"] = math.nan
        if not np.isnan(self._continuous).all():
            thermal_load = (self._worst("rms_torque") / self._continuous).max()
            metrics["thermal_load"] = thermal_load if self._all_on_joints else math.nan
        if not np.isnan(self._heat).all():
            metrics["electrical_energy"] = np.mean(self._joules) if self._all_on_joints else math.nan
        return {name: float(value) for name, value in metrics.items()}

    def cautions(self) -> list[Caution]:
        return [_OVERHEATS] * bool((self._worst("rms_torque") > self._continuous).any())

    def details(self) -> dict[str, Any]:
        """docs/motors.md explains each field."""
        model, joints = self._stance.model, []
        worst = {name: self._worst(name) for name in self._figures}
        worst["torque_limit"] = np.min(self._figures["torque_limit"], axis=0)
        for column, (joint, rating) in enumerate(zip(self._joints, self._ratings, strict=True)):
            figures = {name: values[column] for name, values in worst.items()}
            name, span = plain_name(model, "joint", joint) or f"joint {joint + 1}", np.ptp(model.jnt_range[joint])
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
                name, span = f"{name} {'xyz'[self._dofs[column] - model.jnt_dofadr[joint]]}", 2 * span
            figures |= {"range": span if model.jnt_limited[joint] else math.inf}
            figures |= {"continuous_torque": self._continuous[column]}
            if rating.drag:  # its curve is not in the model
                figures |= {"top_speed": rating.top_speed}
            hottest = np.argmax([each[column] for each in self._figures["rms_torque"]])
            points = [self._points[hottest][:_POINTS, column], *(each[_POINTS:, column] for each in self._points)]
            numbers = {name: float(value) if math.isfinite(value) else None for name, value in figures.items()}
            joints.append({"name": name, **numbers, "points": np.vstack(points).round(4).tolist()})
        # Each foot has its highest peak, and its footfalls in the episode with the most torque.
        hardest = self._feet[np.square(self._figures["rms_torque"]).sum(axis=1).argmax()]
        feet = [
            foot | {"peak_force": max(each[n]["peak_force"] for each in self._feet)} for n, foot in enumerate(hardest)
        ]
        return {"episodes": len(self._joules), "joints": joints, "feet": feet}


def _feet(stance: Body, take: Take) -> list[dict[str, Any]]:
    """Each step's contacts are worked out again, from the warm start and under the torques that were logged."""
    model, data, step = take.model, mujoco.MjData(take.model), take.model.opt.timestep
    links, ours = [foot.body for foot in find_feet(stance)], stance.has_geom.tolist()
    on_links, force, touches = np.zeros((len(take.steps), model.nbody)), np.zeros(6), []
    link_of = np.append(model.body_weldid[model.geom_bodyid], 0)  # a flex has geom -1
    logged, applied, actuated = take.steps["qfrc_actuator"], data.qfrc_applied, data.qfrc_actuator
    after_velocities = int(mujoco.mjtStage.mjSTAGE_VEL)
    for row in replay(take.at_last_stages, data) if links else ():
        mujoco.mj_fwdPosition(model, data)
        if not data.ncon:
            continue
        mujoco.mj_fwdVelocity(model, data)
        mujoco.mj_fwdActuation(model, data)
        # The actuators stay on, as a solver may use their gains. What a delay or a plugin remembered is made up for.
        np.subtract(logged[row], actuated, out=applied)
        mujoco.mj_forwardSkip(model, data, after_velocities, 1)
        for contact, geoms in enumerate(data.contact.geom.tolist()):
            # Only where a flex touches do the geoms not tell, and asking costs more than the physics.
            if ours[geoms[0]] != ours[geoms[1]] if min(geoms) >= 0 else ground_contacts(stance, data)[contact]:
                mujoco.mj_contactForce(model, data, contact, force)
                touches.append((row, *geoms, force.item(0)))
    rows, *sides, forces = np.array(touches).reshape(-1, 4).T
    np.add.at(on_links, (rows.astype(int), link_of[np.array(sides, int)]), forces)
    shown, feet = round(_FOOTFALL_S / step), []
    first = max(0, min(shown, len(on_links) - shown))  # once it has got going
    for link, forces in zip(links, on_links[:, links].T, strict=True):
        edges = np.flatnonzero(np.diff(forces[first : first + shown] > 0, prepend=False, append=False))
        figures = {"peak_force": float(forces.max()), "ground_share": float((forces > 0).mean())}
        footfalls = ((first + edges) * step).round(4).reshape(-1, 2).tolist()
        feet.append({"name": plain_name(model, "body", link) or f"body {link}", **figures, "footfalls": footfalls})
    return feet
