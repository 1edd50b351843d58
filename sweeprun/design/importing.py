"""From a URDF to a robot that stands: a free root, motors, a floor and a stance."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.facing import upright
from sweeprun.design.fitting import SPIN_UP_S, add_drive, passive_joints
from sweeprun.design.inertia import quaternion_of
from sweeprun.design.links import Drive, Links
from sweeprun.design.mounting import MOUNT, Mount, store_numbers
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from sweeprun.robot.urdf import Urdf
from sweeprun.task.model.body import Body, plain_name
from sweeprun.task.model.drives import Rating
from sweeprun.task.model.pose import find_pose
from sweeprun.task.model.soundness import overlaps
from sweeprun.task.model.stance import standing
from sweeprun.values import listed

# In units of the robot's weight times its length: an effort where none is given, and one that is no real motor's.
_USUAL_EFFORT, _PLACEHOLDER = 0.3, 5.0
_USUAL_RAD_S = 20.0
_LOOKS, _SOLIDS = 2, 3  # geom groups, of which viewers show the first


def _add_drives(spec: Any, drives: dict[str, Drive], passive: Sequence[str], notices: list[str]) -> None:
    model = spec.compile()
    free = {plain_name(model, "joint", joint) for joint in passive_joints(model, passive)}
    scale, lacking, huge = 9.81 * model.body_mass.sum() * model.stat.extent, [], {}
    for joint in (joint for joint in spec.joints if joint.name in drives.keys() - free):
        effort, velocity, mimics = drives[joint.name]
        if mimics:
            if mimics[0] not in drives:
                raise InvalidRobot(
                    f"joint {joint.name!r} mimics {mimics[0]!r}, which is no moving joint. Correct that."
                )
            coupling = spec.add_equality(
                type=mujoco.mjtEq.mjEQ_JOINT, name=joint.name, name1=joint.name, name2=mimics[0]
            )
            coupling.objtype, coupling.data[:5] = mujoco.mjtObj.mjOBJ_JOINT, (mimics[2], mimics[1], 0, 0, 0)
            coupling.solref = (2 * spec.option.timestep, 1)
        usual = _USUAL_EFFORT * scale / (1 if joint.type == mujoco.mjtJoint.mjJNT_HINGE else model.stat.extent)
        if not mimics and not 0 < effort < np.inf:
            lacking.append(joint.name)
        elif not mimics and effort > _PLACEHOLDER / _USUAL_EFFORT * usual:
            huge[joint.name] = effort
        effort, velocity = effort if 0 < effort < np.inf else usual, velocity if 0 < velocity < np.inf else _USUAL_RAD_S
        joint.armature = max(SPIN_UP_S, spec.option.timestep) * min(effort, usual) / min(velocity, 2 * _USUAL_RAD_S)
        if not mimics:
            add_drive(spec, joint, Rating(effort, velocity))
            store_numbers(spec, MOUNT + joint.name, Mount(armature=joint.armature))
    if lacking:
        guess = f"{_USUAL_EFFORT * scale:.2g} N m, which suits its size"
        notices.append(f"There is no effort for {listed(lacking)}, so that is {guess}. --motors gives real ones.")
    if huge:
        size = f"{max(huge.values()):g} N m on a robot of {model.body_mass.sum():.3g} kg"
        notices.append(
            f"The effort of {listed(list(huge))} looks like a placeholder: {size}. --motors gives real ones."
        )


def _stand(spec: Any, notices: list[str]) -> None:
    body = Body(spec.compile())
    stance = standing(body, find_pose(body))
    spec.add_key(name="home", qpos=stance.rest.qpos)
    spec.worldbody.first_body().pos = standing(body, body.model.qpos0.copy()).rest.qpos[:3]
    pairs = [[plain_name(body.model, "body", link) for link in pair] for pair in overlaps(stance)]
    for first, second in pairs:
        spec.add_exclude(bodyname1=first, bodyname2=second)
    if pairs:
        notices.append(f"Links that overlap at rest pass through each other: {listed(['/'.join(p) for p in pairs])}.")


def import_urdf(urdf: Urdf, reading: Reading) -> tuple[Any, dict[str, bytes], list[str]]:
    """Its MjSpec, its assets, and what was repaired."""
    links = Links(urdf)
    spec, notices = mujoco.MjSpec.from_string(links.text, assets=links.assets), links.notices
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # it is never used, and a flat mesh has no volume
    turn, turned = upright(spec.compile(), reading.up, reading.forward)
    notices += turned
    # Read again, so that what the importer has fused is plain MJCF.
    spec = mujoco.MjSpec.from_string(spec.to_xml(), assets=links.assets)
    if not np.allclose(turn, np.eye(3)):
        spec.worldbody.first_body().quat = quaternion_of(turn)
        if not spec.option.gravity[2]:  # it was given along the file's own up
            spec.option.gravity = turn @ spec.option.gravity
    if not any(geom.contype for geom in spec.geoms):
        raise InvalidRobot("none of its links has a <collision>, so it would fall through the floor. Add some.")
    for link in spec.bodies:
        has_looks = any(not geom.contype and geom.meshname for geom in link.geoms)
        for geom in link.geoms:
            geom.group = _SOLIDS if geom.contype and has_looks else 0 if geom.contype else _LOOKS
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    _add_drives(spec, links.drives, reading.passive, notices)
    if not spec.actuators:
        raise InvalidRobot("it has no joint that a motor could drive. Give it revolute, continuous or prismatic ones.")
    _stand(spec, notices)
    return spec, links.assets, notices
