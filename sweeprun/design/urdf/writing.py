"""From MJCF to URDF, with the same names, joint angles, masses and poses. For child processes only."""

import io
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from sweeprun.design.inertia import matrix_of
from sweeprun.design.urdf.elements import pose_from, turn_about
from sweeprun.errors import InvalidRobot
from sweeprun.store.atomic import write_files
from sweeprun.task.evaluation.limits import Limits, levers_of, limits_in
from sweeprun.task.evaluation.tape import Tape
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import BALL, FREE, SLIDE, Body, plain_name
from sweeprun.task.model.drives import ratings_of
from sweeprun.task.model.names import Names
from sweeprun.values import listed

_ANY_EFFORT, _ANY_SPEED, _ANY_WAY = 1000, 100, 1000  # URDF must have a number
_HIDDEN_FROM_GROUP = 3
_MASSLESS = "Links with no mass stand between the joints of {}. Gazebo and MuJoCo need some."
_CUT_OPEN = "A loop is cut open, between the links closing_NAME_1 and _2, which belong together: {}."
_NEVER = "URDF has no friction of contacts, no rules for what collides with what, and no settings of the solver."


def _text(*numbers: Any) -> str:
    return " ".join(f"{number:z.12g}" for number in np.hstack(numbers))


def _pose(position: Any, quaternion: Any = (1, 0, 0, 0)) -> Any:
    pose = pose_from(position)
    pose[:3, :3] = matrix_of(quaternion)
    return pose


def _add_origin(parent: Element, pose: Any) -> None:
    """Roll is taken from what the yaw leaves, so it is right too at a quarter turn of pitch, where any yaw does."""
    yaw = np.arctan2(*pose[1::-1, 0].round(14) + 0.0)
    rest = pose_from((0, 0, 0), (0, 0, -yaw)) @ pose
    angles = np.array([np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw])
    SubElement(parent, "origin", xyz=_text(pose[:3, 3].round(12)), rpy=_text(angles.round(12)))


def _limits_of(body: Body) -> Limits:
    data = mujoco.MjData(body.model)
    if not body.model.nu:
        return Limits(np.zeros(body.model.nv), np.full(body.model.nv, np.inf), None, None)
    with (tape := Tape(body.model, data)).recording():
        mujoco.mj_step(body.model, data)
    tape.end_control_step()
    return limits_in(tape.take(), levers_of(body))  # type: ignore[arg-type]


class _Writer:
    """A link's frame is its body's, moved to the body's last joint, since URDF turns a link about its origin."""

    def __init__(self, path: Path, mesh_folder: str) -> None:
        self._spec, self._home, self._mesh_folder = mujoco.MjSpec.from_file(str(path)), path.parent, mesh_folder
        self._model = model = self._spec.compile()
        if not model.njnt:
            raise InvalidRobot("it has no joint, so it is no robot. Give the file that includes it.")
        self._body, self._names, self._ratings = Body(model, trees=[0]), Names(model), ratings_of(model)
        self._limits, self._taken = _limits_of(self._body), defaultdict[str, set[str]](set)
        self._taken["link"].update(self._names.bodies[1:])
        self._taken["joint"].update(self._names.joints)
        self._frames: dict[int, tuple[str, Any]] = {}  # each body's link, and its pose in that
        self._joints: dict[int, Element] = {}
        self.robot, self.meshes = Element("robot", name=self._spec.modelname), dict[str, bytes]()
        self.lost = defaultdict[str, list[str]](list)  # what each sentence is said of
        self._add_root()
        for equality in np.flatnonzero(model.eq_active0).tolist():
            self._add_equality(equality)
        self._note_the_rest()

    def _new(self, kind: str, name: str) -> str:
        while name in self._taken[kind]:
            name += "_"
        self._taken[kind].add(name)
        return name

    def _join(self, name: str, kind: str, parent: str, child: str, pose: Any) -> Element:
        joint = SubElement(self.robot, "joint", name=name, type=kind)
        SubElement(joint, "parent", link=parent), SubElement(joint, "child", link=child)
        _add_origin(joint, pose)
        return joint

    def _add_frame(self, name: str, body: int, pose: Any) -> None:
        link, frame = self._frames[body]
        SubElement(self.robot, "link", name=(name := self._new("link", name)))
        self._join(self._new("joint", f"{name}_fixed"), "fixed", link, name, frame @ pose)

    def _add_root(self) -> None:
        """ROS leaves the joint to the world out of a robot that moves about."""
        model, trunk = self._model, self._body.trunks[0]
        roots = [
            j for j in self._body.root_joints if model.body_rootid[model.jnt_bodyid[j]] == model.body_rootid[trunk]
        ]
        idle = [model.jnt_type[joint] for joint in roots if not self._limits.peak[model.jnt_dofadr[joint]]]
        if FREE not in model.jnt_type[roots] and idle.count(SLIDE) < 2:
            self._frames[0] = SubElement(self.robot, "link", name=self._new("link", "world")).attrib["name"], np.eye(4)
            return self._add_body(int(model.body_rootid[trunk]))
        self.lost["Its root floats freely, without {}."] += [
            self._names.joints[joint] for joint in roots if model.jnt_type[joint] != FREE
        ]
        if not np.allclose(turn := _pose((0, 0, 0), self._body.rest.xquat[trunk]), np.eye(4)):
            SubElement(self.robot, "link", name=(upright := self._new("link", "upright")))
            self._join(self._new("joint", f"{upright}_fixed"), "fixed", upright, self._names.bodies[trunk], turn)
        return self._add_link(trunk, np.eye(4))

    def _add_body(self, body: int) -> None:
        model, name = self._model, self._names.bodies[body]
        parent, frame = self._frames[model.body_parentid[body]]
        frame = frame @ _pose(model.body_pos[body], model.body_quat[body])
        dofs = np.flatnonzero(model.dof_bodyid == body).tolist()
        if not dofs:
            self._join(self._new("joint", f"{name}_fixed"), "fixed", parent, name, frame)
        for dof in dofs:
            child = name if dof == dofs[-1] else self._new("link", f"{name}_{dofs.index(dof) + 1}")
            if child != name:
                SubElement(self.robot, "link", name=child)
                self.lost[_MASSLESS].append(name)
            anchor = model.jnt_pos[model.dof_jntid[dof]]
            self._add_joint(dof, parent, child, frame @ pose_from(anchor))
            parent, frame = child, pose_from(-anchor)
        self._add_link(body, frame if dofs else np.eye(4))

    def _add_joint(self, dof: int, parent: str, child: str, pose: Any) -> None:
        model, index = self._model, int(self._model.dof_jntid[dof])
        name, kind, axis = self._names.joints[index], model.jnt_type[index], model.jnt_axis[index]
        ends = model.jnt_range[index] if model.jnt_limited[index] else None
        drawn = model.qpos0[model.jnt_qposadr[index]]
        if kind == BALL:
            self.lost["A ball joint is three hinges, each with the cone's range: {}."].append(name)
            nth = dof - model.jnt_dofadr[index]
            axis, ends = np.eye(3)[nth], None if ends is None else (-ends[1], ends[1])
            name = self._new("joint", f"{name}_{'xyz'[nth]}")
        elif kind == SLIDE:
            pose, ends = pose @ pose_from(-drawn * axis), (-_ANY_WAY, _ANY_WAY) if ends is None else ends
        else:
            pose = pose @ turn_about(axis, -drawn)
        form = "prismatic" if kind == SLIDE else "continuous" if ends is None else "revolute"
        joint = self._joints[index] = self._join(name, form, parent, child, pose)
        SubElement(joint, "axis", xyz=_text(axis))
        effort, speed, damping = self._limits.peak[dof], self._limits.top_speed[dof], model.dof_damping[dof]
        if rating := self._ratings.get(name):
            speed, damping = rating.top_speed, damping - rating.drag
        if np.isinf(effort):
            self.lost[f"An effort of {_ANY_EFFORT} stands for no limit: {{}}."].append(name)
        if np.isinf(speed) and effort:
            self.lost[f"A velocity of {_ANY_SPEED} stands for no limit: {{}}."].append(name)
        limits = {} if ends is None else {"lower": ends[0], "upper": ends[1]}
        limits["effort"] = np.nan_to_num(effort, posinf=_ANY_EFFORT)
        limits["velocity"] = np.nan_to_num(speed, posinf=_ANY_SPEED)
        SubElement(joint, "limit", {key: _text(value) for key, value in limits.items()})
        SubElement(joint, "dynamics", damping=_text(round(damping, 9)), friction=_text(model.dof_frictionloss[dof]))
        self.lost["It lacks the rotor inertia (armature) of {}."] += [name] * bool(model.dof_armature[dof])
        self.lost["It lacks the springs of {}."] += [name] * bool(model.jnt_stiffness[index])

    def _add_link(self, body: int, frame: Any) -> None:
        model, link = self._model, SubElement(self.robot, "link", name=self._names.bodies[body])
        self._frames[body] = self._names.bodies[body], frame
        if model.body_mass[body]:
            inertial, turn = SubElement(link, "inertial"), matrix_of(model.body_iquat[body])
            _add_origin(inertial, frame @ pose_from(model.body_ipos[body]))
            SubElement(inertial, "mass", value=_text(model.body_mass[body]))
            tensor = turn @ np.diag(model.body_inertia[body]) @ turn.T
            tensor[np.abs(tensor) < 1e-13 * tensor.max()] = 0
            pairs = zip(*np.triu_indices(3), strict=True)
            SubElement(inertial, "inertia", {f"i{'xyz'[i]}{'xyz'[j]}": _text(tensor[i, j]) for i, j in pairs})
        for geom in np.flatnonzero(model.geom_bodyid == body).tolist():
            self._add_geom(link, geom, frame @ _pose(model.geom_pos[geom], model.geom_quat[geom]))
        for site in np.flatnonzero(model.site_bodyid == body).tolist():
            if name := plain_name(model, "site", site):
                self._add_frame(name, body, _pose(model.site_pos[site], model.site_quat[site]))
        for child in np.flatnonzero(model.body_parentid == body).tolist():
            self._add_body(child)

    def _add_geom(self, link: Element, geom: int, pose: Any) -> None:
        model, name, material = self._model, plain_name(self._model, "geom", geom), self._model.geom_matid[geom]
        colour = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material]
        is_shown = model.geom_group < _HIDDEN_FROM_GROUP
        is_seen = colour[3] > 0 and (is_shown[geom] or not is_shown[self._body.has_geom].any())
        is_solid = (
            model.geom_contype[geom] or model.geom_conaffinity[geom] or geom in (*model.pair_geom1, *model.pair_geom2)
        )
        for tag, attributes, within in self._shapes(geom):
            for role in ["visual"] * bool(is_seen) + ["collision"] * bool(is_solid):
                shape = SubElement(link, role, {"name": self._new(role, name)} if name else {})
                _add_origin(shape, pose @ within)
                SubElement(SubElement(shape, "geometry"), tag, attributes)
                if role == "visual":  # ROS takes two materials of one name for the same
                    paint = SubElement(shape, "material", name=bytes((255 * colour.clip(0, 1)).astype(np.uint8)).hex())
                    SubElement(paint, "color", rgba=_text(colour.astype(float).round(4)))

    def _shapes(self, geom: int) -> list[tuple[str, dict[str, str], Any]]:
        """Each is a tag, its attributes, and its pose in the geom's frame."""
        model, size = self._model, self._model.geom_size[geom]
        kind, radius = mujoco.mjtGeom(int(model.geom_type[geom])).name.removeprefix("mjGEOM_").lower(), _text(size[0])
        if kind in ("cylinder", "capsule"):
            ends = [("sphere", {"radius": radius}, pose_from((0, 0, end * size[1]))) for end in (-1, 1)]
            cylinder = "cylinder", {"radius": radius, "length": _text(2 * size[1])}, np.eye(4)
            return [cylinder, *ends] if kind == "capsule" else [cylinder]
        if kind in ("sphere", "box"):
            return [(kind, {"radius": radius} if kind == "sphere" else {"size": _text(2 * size)}, np.eye(4))]
        owner = self._names.bodies[model.geom_bodyid[geom]]
        if kind in ("plane", "hfield"):
            self.lost["It lacks the planes and height fields of {}."].append(owner)
            return []
        import trimesh  # slow to import

        if kind == "ellipsoid":
            self.lost["An ellipsoid is a mesh, on {}."].append(owner)
            ball = trimesh.exchange.stl.export_stl(trimesh.creation.icosphere())
            return [("mesh", {"filename": self._keep("sphere.stl", ball), "scale": _text(size)}, np.eye(4))]
        mesh = model.mesh(model.geom_dataid[geom])
        given = self._spec.mesh(mesh.name)
        file, is_moved = self._home / given.file, given.refpos.any() or given.refquat[1:].any()
        if file.suffix.lower() in (".stl", ".obj") and file.is_file() and not is_moved:
            # MuJoCo has moved the mesh to its centre and its principal axes, and the geom after it.
            back = np.linalg.inv(_pose(model.mesh_pos[mesh.id], model.mesh_quat[mesh.id]))
            return [("mesh", {"filename": self._keep(file.name, file.read_bytes()), "scale": _text(given.scale)}, back)]
        corners, faces = model.mesh_vert[mesh.vertadr[0] :], model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
        made = trimesh.exchange.stl.export_stl(trimesh.Trimesh(corners, faces, process=False))
        return [("mesh", {"filename": self._keep(re.sub(r"[^\w-]", "_", mesh.name) + ".stl", made)}, np.eye(4))]

    def _keep(self, name: str, data: bytes) -> str:
        while self.meshes.setdefault(path := f"{self._mesh_folder}/{name}", data) != data:
            name = f"_{name}"
        return path

    def _add_equality(self, index: int) -> None:
        model, kind = self._model, int(self._model.eq_type[index])
        name, numbers = plain_name(model, "equality", index) or f"equality_{index + 1}", model.eq_data[index]
        first, second = ends = [int(model.eq_obj1id[index]), int(model.eq_obj2id[index])]
        anchors = numbers[:6].reshape(2, 3)
        if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE:
            ends, anchors = model.site_bodyid[ends].tolist(), model.site_pos[ends]
        is_a_gear = kind == mujoco.mjtEq.mjEQ_JOINT and {*ends} <= self._joints.keys() and not numbers[2:5].any()
        if is_a_gear and self._joints[first].find("mimic") is None:
            own, leaders = model.qpos0[model.jnt_qposadr[ends]]
            law = {"multiplier": _text(numbers[1]), "offset": _text(own + numbers[0] - numbers[1] * leaders)}
            SubElement(self._joints[first], "mimic", law, joint=self._names.joints[second])
        elif kind == mujoco.mjtEq.mjEQ_CONNECT and {*ends} <= self._frames.keys():
            for nth, (body, anchor) in enumerate(zip(ends, anchors, strict=True), 1):
                self._add_frame(f"closing_{name}_{nth}", body, pose_from(anchor))
            self.lost[_CUT_OPEN].append(name)
        else:
            self.lost["It lacks the constraints {}."].append(name)

    def _note_the_rest(self) -> None:
        model, names, lost = self._model, self._names, self.lost
        lost["What is not joined to its trunk is left out: {}."] += [
            names.bodies[body] for body in range(1, model.nbody) if body not in self._frames
        ]
        lost["Of the actuators, it has only the limits on their joints, and no gains or dynamics: {}."] += [
            names.actuators[each.index] for each in actuators_of(model) if each.kind != "motor" or each.joint is None
        ]
        lost["It lacks the fluid and the buoyancy that act on {}."] += [
            names.bodies[body]
            for body in self._frames
            if model.opt.density or model.opt.viscosity or model.body_gravcomp[body]
        ]
        kinds = {"tendon": "ntendon", "flex": "nflex", "sensor": "nsensor", "key": "nkey"}
        for kind, count in kinds.items():
            found = [plain_name(model, kind, nth) or f"{kind} {nth + 1}" for nth in range(getattr(model, count))]
            lost[f"It lacks each <{kind}>: {{}}."] += found


def urdf_from(files: dict[str, bytes], name: str) -> tuple[dict[str, bytes], list[str]]:
    """`files` are MJCF, the main one first."""
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        write_files(Path(folder), files)
        return urdf_of(Path(folder, next(iter(files))), name)


def urdf_of(mjcf: Path, name: str) -> tuple[dict[str, bytes], list[str]]:
    """A file of that name with its meshes, and sentences on what it cannot hold."""
    writer = _Writer(mjcf, re.sub(r"[^\w-]", "_", Path(name).stem) + "_meshes")
    notices = [text.format(listed([*dict.fromkeys(names)], 6)) for text, names in writer.lost.items() if names]
    for notice in (notices := [*notices, _NEVER])[::-1]:
        writer.robot.insert(0, ElementTree.Comment(f" {re.sub('-(?=-)', '- ', notice)} "))
    ElementTree.indent(tree := ElementTree.ElementTree(writer.robot))
    tree.write(text := io.BytesIO(), "utf-8", xml_declaration=True)
    return {name: text.getvalue() + b"\n", **writer.meshes}, notices
