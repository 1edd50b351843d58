"""Inverse kinematics: moving some joints until some errors are least, within the limits and with loops closed.

An error is a row of its derivatives by each degree of freedom, and then its value. So errors add and scale as numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np

from sweeprun.task.model.body import HINGE, SLIDE, Body

_KINDS = [int(getattr(mujoco.mjtEq, f"mjEQ_{kind}")) for kind in ("CONNECT", "WELD", "JOINT", "TENDON")]
_LOOP_WEIGHT = 10.0  # for a gap of the robot's length
_LEAST_DAMPING, _LEAST_STEP = 1e-6, 1e-4


def place(body: Body, data: mujoco.MjData, qpos: Any) -> None:
    data.qpos[:] = qpos
    mujoco.mj_kinematics(body.model, data)
    mujoco.mj_comPos(body.model, data)


def position_of(body: Body, data: mujoco.MjData, link: int, point: Any) -> Any:
    """Three rows, for the point of the link that is at `point` at rest."""
    turn = data.xmat[link].reshape(3, 3) @ body.rest.xmat[link].reshape(3, 3).T
    now, jacobian = data.xpos[link] + turn @ (point - body.rest.xpos[link]), np.empty((3, body.model.nv))
    mujoco.mj_jac(body.model, data, jacobian, None, now, link)
    return np.column_stack([jacobian, now])


def gaps(body: Body, data: mujoco.MjData) -> Any:
    """A row for each equation of its loops and coupled joints. `data` has been placed."""
    model = body.model
    if not model.neq:
        return np.zeros((0, model.nv + 1))
    for stage in (mujoco.mj_flex, mujoco.mj_tendon, mujoco.mj_makeConstraint):
        stage(model, data)
    jacobian = np.zeros((data.nefc, model.nv))
    if mujoco.mj_isSparse(model):
        mujoco.mju_sparse2dense(jacobian, data.efc_J, data.efc_J_rownnz, data.efc_J_rowadr, data.efc_J_colind)
    else:
        jacobian[:] = data.efc_J[: jacobian.size].reshape(jacobian.shape)
    rows = np.column_stack([jacobian, data.efc_pos])[: data.ne]
    return rows[np.isin(model.eq_type[data.efc_id[: data.ne]], _KINDS)]


def bounds(body: Body, margin: float = 0.0) -> Any:
    """The least and the greatest qpos, that far inside the limits, or a quarter of a narrow range."""
    model = body.model
    limited = np.isin(model.jnt_type, (HINGE, SLIDE)) & model.jnt_limited.astype(bool)
    ranges, ends = model.jnt_range[limited].T, np.outer((-np.inf, np.inf), np.ones(model.nq))
    ends[:, model.jnt_qposadr[limited]] = ranges + np.outer((1, -1), np.minimum(margin, np.ptp(ranges, axis=0) / 4))
    return ends


def middle_of(body: Body) -> Any:
    """Its pose with each joint in the middle of its range, unless that is a whole turn."""
    low, high = np.nan_to_num(bounds(body), posinf=1e9, neginf=-1e9)
    return np.where(high - low < 6, (low + high) / 2, body.rest.qpos)


def solve(
    body: Body,
    joints: Sequence[int],
    qpos: Any,
    errors: Callable[[mujoco.MjData], Any] = lambda _: [],
    *,
    steps: int = 50,
    margin: float = 0.0,
) -> Any:
    """Levenberg-Marquardt, damped by the error itself, which keeps a straight leg from jumping."""
    model, data, qpos = body.model, body.scratch, qpos.copy()
    dofs = np.flatnonzero(np.isin(model.dof_jntid, joints))
    at, velocity = model.jnt_qposadr[model.dof_jntid[dofs]], np.zeros(model.nv)
    low, high = bounds(body, margin)[:, at]
    for _ in range(steps if dofs.size else 0):
        place(body, data, qpos)
        rows = np.vstack([_LOOP_WEIGHT / body.length * gaps(body, data), *errors(data)])
        jacobian, error = rows[:, dofs], rows[:, -1] * rows[:, dofs].any(axis=1)
        slope = error @ jacobian
        is_free = ~(((qpos[at] <= low) & (slope > 0)) | ((qpos[at] >= high) & (slope < 0)))
        jacobian, damping = jacobian * is_free, error @ error / 4 + _LEAST_DAMPING
        velocity[dofs] = np.linalg.solve(jacobian.T @ jacobian + damping * np.eye(dofs.size), -slope * is_free)
        mujoco.mj_integratePos(model, qpos, velocity, 1)
        qpos[at] = qpos[at].clip(low, high)
        if np.abs(velocity).max() < _LEAST_STEP:
            break
    return qpos
