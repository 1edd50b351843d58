"""How far the URDF of each MJCF file is from it, as pinocchio reads it: `pip install pin`, then

python -m benchmarks.to_urdf robots/*.xml
"""

import sys
from pathlib import Path

import mujoco
import numpy as np
import pinocchio
from scipy.spatial.transform import Rotation

from benchmarks.common import report
from sweeprun.design.urdf.writing import urdf_of
from sweeprun.task.model.names import Names


def errors_of(path: Path) -> tuple[float, float, float]:
    """At random angles and speeds: of any link's pose, and as shares, of the mass and of the kinetic energy."""
    model, rng = mujoco.MjModel.from_xml_path(str(path)), np.random.default_rng(0)
    other = pinocchio.buildModelFromXML(urdf_of(path, "robot.urdf")[0]["robot.urdf"].decode())
    data, state, names = mujoco.MjData(model), other.createData(), Names(model)
    angles, speeds = pinocchio.neutral(other), np.zeros(other.nv)
    for index, name in enumerate(names.joints):
        own = [
            other.joints[other.getJointId(name + end)]
            for end in ("", "_x", "_y", "_z")
            if other.existJointName(name + end)
        ]
        own = own[:1] if other.existJointName(name) else own
        turns, rates = rng.uniform(-1, 1, (2, len(own)))
        for joint, turn, rate in zip(own, turns, rates, strict=True):
            angles[joint.idx_q :][: joint.nq] = turn if joint.nq == 1 else (np.cos(turn), np.sin(turn))
            speeds[joint.idx_v] = rate
        if len(own) == 3:
            before, now, after = (Rotation.from_euler("XYZ", turns + step * rates) for step in (-1e-6, 0, 1e-6))
            turns, rates = now.as_quat(scalar_first=True), (before.inv() * after).as_rotvec() / 2e-6
        if own:
            data.joint(index).qpos, data.joint(index).qvel = turns, rates
    mujoco.mj_forward(model, data)
    pinocchio.framesForwardKinematics(other, state, angles)
    links = [body for body in range(1, model.nbody) if other.existFrame(names.bodies[body], pinocchio.BODY)]
    offsets, energy = [], 0.0
    for body in links:
        has_moved = model.body_jntnum[body] and (body != links[0] or other.existFrame("world"))
        origin = model.jnt_pos[model.body_jntadr[body] + model.body_jntnum[body] - 1] if has_moved else np.zeros(3)
        turn = data.xmat[body].reshape(3, 3).copy()
        theirs = state.oMf[other.getFrameId(names.bodies[body], pinocchio.BODY)]
        offsets.append((pinocchio.SE3(turn, data.xpos[body] + turn @ origin) * theirs.inverse()).homogeneous)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, body, motion := np.zeros(6), 1)
        energy += np.append(model.body_inertia[body], [model.body_mass[body]] * 3) @ motion**2 / 2
    mass = sum(each.mass for each in other.inertias) / model.body_mass[links].sum()
    kinetic = pinocchio.computeKineticEnergy(other, state, angles, speeds) / energy
    return np.ptp(offsets, axis=0).max(), abs(mass - 1), abs(kinetic - 1)


if __name__ == "__main__":
    for given in sys.argv[1:]:
        report(given[-43:], "pose {:.0e}, mass {:.0e}, kinetic energy {:.0e}".format(*errors_of(Path(given))))
