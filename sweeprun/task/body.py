"""Which part of a model is the robot, and how it is joined to the world."""

from functools import cached_property

import mujoco
import numpy as np
from numpy.typing import NDArray

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{kind}")) for kind in ("FREE", "BALL", "SLIDE", "HINGE")
)
_POSITIONS = {FREE: 7, BALL: 4, SLIDE: 1, HINGE: 1}
_TINY = 1e-6


class Body:
    """The kinematic trees that have actuators. All else in the model is scenery or a prop."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        driven = [body for actuator in range(model.nactuator) for body in self._driven_by(actuator)]
        self._trees = sorted({int(model.body_treeid[body]) for body in driven} - {-1})
        self.has_body: NDArray[np.bool_] = np.isin(model.body_treeid, self._trees)
        self.has_geom: NDArray[np.bool_] = self.has_body[model.geom_bodyid]
        self.mass = float(model.body_mass[self.has_body].sum())
        self.mass_shares: NDArray[np.float64] = model.body_mass * self.has_body / (self.mass or 1.0)
        self._rest = mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._rest)
        self.rest_height = float(self.centre(self._rest)[2])

    def _driven_by(self, actuator: int) -> list[int]:
        model, kinds = self.model, mujoco.mjtTrn
        kind, (target, second) = model.actuator_trntype[actuator], model.actuator_trnid[actuator]
        if kind == kinds.mjTRN_BODY:
            return [target]
        if kind == kinds.mjTRN_TENDON:
            wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
            owners = {int(mujoco.mjtWrap.mjWRAP_JOINT): model.jnt_bodyid}
            owners[int(mujoco.mjtWrap.mjWRAP_SITE)] = model.site_bodyid
            return [owners[model.wrap_type[w]][model.wrap_objid[w]] for w in wraps if model.wrap_type[w] in owners]
        # An orientation servo works between two sites, or else on a ball joint.
        if kind in (kinds.mjTRN_SITE, kinds.mjTRN_SLIDERCRANK) or (kind == kinds.mjTRN_SO3 and second >= 0):
            return [model.site_bodyid[target]]
        return [model.jnt_bodyid[target]]

    def centre(self, data: mujoco.MjData) -> NDArray[np.float64]:
        """The centre of mass, as of the last kinematics."""
        centre: NDArray[np.float64] = self.mass_shares @ data.xipos
        return centre

    def axis(self, joint: int) -> NDArray[np.float64]:
        """In the world's frame, at rest."""
        return np.array(self._rest.xaxis[joint])

    @cached_property
    def root_joints(self) -> list[int]:
        """Each tree's first joints, following a chain of bodies that only slide, as on a gantry."""
        model, joints = self.model, []
        for tree in self._trees:
            body = int(np.argmax(model.body_treeid == tree))
            own = np.flatnonzero(model.jnt_bodyid == body).tolist()
            joints += own
            while all(model.jnt_type[joint] == SLIDE for joint in own):
                children = np.flatnonzero(model.body_parentid == body)
                if len(children) != 1:
                    break
                body = int(children[0])
                own = np.flatnonzero(model.jnt_bodyid == body).tolist()
                joints += [joint for joint in own if not model.jnt_limited[joint]]
        return joints

    def can_travel_along_x(self) -> bool:
        kinds = self.model.jnt_type
        return any(
            kinds[joint] == FREE or (kinds[joint] == SLIDE and abs(self.axis(joint)[0]) > _TINY)
            for joint in self.root_joints
        )

    def observed_positions(self) -> NDArray[np.intp]:
        """Indices into qpos: the robot's own, less those that say where on the ground it is."""
        model = self.model
        indices: list[int] = []
        for joint in np.flatnonzero(self.has_body[model.jnt_bodyid]).tolist():
            kind, start = model.jnt_type[joint], model.jnt_qposadr[joint]
            if kind == SLIDE and joint in self.root_joints and abs(self.axis(joint)[2]) < _TINY:
                continue
            indices += range(start + (2 if kind == FREE else 0), start + _POSITIONS[kind])
        return np.array(indices, dtype=np.intp)

    def observed_velocities(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.has_body[self.model.dof_bodyid])

    @cached_property
    def length(self) -> float:
        """Across its widest extent at rest, in metres."""
        if not self.has_geom.any():
            return float(self.model.stat.extent)
        centres = self._rest.geom_xpos[self.has_geom]
        turned = self._rest.geom_xmat[self.has_geom].reshape(-1, 3, 3)
        boxes = self.model.geom_aabb[self.has_geom]
        centres = centres + np.einsum("gij,gj->gi", turned, boxes[:, :3])
        reach = np.einsum("gij,gj->gi", np.abs(turned), boxes[:, 3:])
        return float(((centres + reach).max(axis=0) - (centres - reach).min(axis=0)).max())
