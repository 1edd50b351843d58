"""Physical measures of a body: its volume, and the work that its actuators do."""

import math
from typing import Any

import mujoco
import numpy as np

from sweeprun.task.kernels.primitives import integers
from sweeprun.task.model.actuators import power_terms
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import solid_geoms

_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
# After an episode's first few control steps, this share is simulated again to measure its work. The golden
# ratio picks them evenly, but out of step with any gait.
_ALWAYS_METERED, _METERED_SHARE, _GOLDEN = 25, 0.2, (math.sqrt(5) - 1) / 2


def _mesh_volume(model: mujoco.MjModel, mesh: int) -> float:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return abs(float(np.linalg.det(vertices[faces]).sum())) / 6


def geom_volume(model: mujoco.MjModel, geom: int) -> float:
    kinds, kind, (a, b, c) = mujoco.mjtGeom, int(model.geom_type[geom]), model.geom_size[geom].tolist()
    if kind in (int(kinds.mjGEOM_MESH), int(kinds.mjGEOM_SDF)):
        return _mesh_volume(model, model.geom_dataid[geom])
    ball, barrel = 4 / 3 * math.pi * a**3, 2 * math.pi * a * a * b
    volumes: dict[int, float] = {
        int(kinds.mjGEOM_SPHERE): ball,
        int(kinds.mjGEOM_CAPSULE): ball + barrel,
        int(kinds.mjGEOM_CYLINDER): barrel,
        int(kinds.mjGEOM_ELLIPSOID): 4 / 3 * math.pi * a * b * c,
        int(kinds.mjGEOM_BOX): 8 * a * b * c,
    }
    return volumes.get(kind, 0.0)


def volume_of(body: Body) -> float:
    """The sum over its geoms. A link that has geoms which collide is taken to have the others only for its looks."""
    model = body.model
    collides = solid_geoms(body)
    counts = body.has_geom & (collides | ~np.isin(model.geom_bodyid, model.geom_bodyid[collides]))
    return sum(geom_volume(model, geom) for geom in np.flatnonzero(counts).tolist())


class WorkMeter:
    """For envs that do not measure it: sums |force x velocity| at the physics rate, in a copy of the simulation."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._copy = model, mujoco.MjData(model)
        self._before: Any = np.empty(mujoco.mj_stateSize(model, _STATE))
        self._turn, terms = 0, power_terms(model)
        self._on_joint = np.array([field == "qfrc_actuator" for field, *_ in terms], bool)
        self._dofs, self._outputs = (integers([term[column] for term in terms]) for column in (1, 2))
        self._dofs, self._scales = self._dofs * self._on_joint, np.array([term[3] for term in terms])

    def begin(self, data: mujoco.MjData) -> None:
        self._steps = self._metered = 0
        self._joules, self._is_due = 0.0, True
        mujoco.mj_getState(self._model, data, self._before, _STATE)

    def after_step(self, data: mujoco.MjData) -> float:
        """The episode's work so far, in joules."""
        model, copy = self._model, self._copy
        if self._is_due:
            mujoco.mj_setState(model, copy, self._before, _STATE)
            copy.ctrl[:] = data.ctrl
            for _ in range(round((data.time - copy.time) / model.opt.timestep)):
                mujoco.mj_step(model, copy)
                forces = np.where(self._on_joint, copy.qfrc_actuator[self._dofs], copy.actuator_force[self._outputs])
                power = np.abs(forces * copy.actuator_velocity[self._outputs] * self._scales).sum()
                self._joules += float(power) * model.opt.timestep
            self._metered += 1
        self._steps, self._turn = self._steps + 1, self._turn + 1
        self._is_due = self._steps < _ALWAYS_METERED or self._turn * _GOLDEN % 1 < _METERED_SHARE
        if self._steps == _ALWAYS_METERED:
            self._at_first, self._joules, self._metered = self._joules, 0.0, 0
        if self._is_due:
            mujoco.mj_getState(model, data, self._before, _STATE)
        if self._steps < _ALWAYS_METERED:
            return self._joules
        return self._at_first + self._joules * (self._steps - _ALWAYS_METERED) / max(1, self._metered)
