"""MJCF as URDF. MuJoCo's own reader of URDF is the judge here, and pinocchio in benchmarks/to_urdf.py."""

import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from sweeprun.design.converting import convert
from sweeprun.design.order import Order
from sweeprun.design.urdf.writing import urdf_from
from sweeprun.design.worker import answer
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from sweeprun.robot.source import Robot
from sweeprun.task.model.drives import ratings_of
from tests.support import ROBOTS, WORM

WEDGE = trimesh.Trimesh([[0, 0, 0], [9, 0, 1], [1, 4, 0], [2, 1, 3]], [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]])
ODD = """<mujoco model="odd &amp; old">
<compiler angle="radian"/>
<asset>
  <mesh name="wedge" file="wedge.stl" scale="0.01 -0.02 0.03"/>
  <mesh name="moved" file="wedge.stl" scale="0.01 0.01 0.01" refpos="1 2 3" refquat="0 1 0 0"/>
  <mesh name="typed" vertex="0 0 0  .1 0 0  0 .2 0  0 0 .05"/>
</asset>
<worldbody>
  <geom type="plane" size="0 0 1"/>
  <body name="trunk" pos="1 2 1" euler="0.3 0 0">ROOT<geom type="box" size=".2 .1 .05" pos=".05 0 0"/>
    <site name="trunk" pos=".1 0 .1"/>
    <body name="thigh" pos=".2 .1 0" quat="1 0 1 0">
      <joint name="swing" axis="0 1 0" pos=".02 0 .01" ref="0.4" range="-1 1.5" damping="0.3"/>
      <joint name="reach" type="slide" axis="1 0 1" pos="0 .03 0" ref="0.1" range="-.2 .3"/>
      <joint name="twist" axis="1 2 3" pos="0 0 -.04" stiffness="2"/>
      <geom name="bone" type="capsule" size=".02" fromto="0 0 0 .1 .05 -.2"/>
      <body pos="0 0 -.2" euler="0 -1.5707963267948966 0.7"><geom type="mesh" mesh="wedge" pos=".01 0 0" euler="1 2 3"/>
        <body name="toe--tip" pos=".1 0 0"><joint name="ankle" type="ball" pos="0 .01 0" range="0 1"/>
          <geom type="ellipsoid" size=".03 .02 .01"/><geom type="mesh" mesh="moved"/><geom type="mesh" mesh="typed"/>
        </body>
      </body>
    </body>
    <body name="crank" pos="-.2 0 0"><joint name="crank" axis="0 1 0" ref="0.2"/><geom type="cylinder" size=".03 .01"/>
      <body name="rod" pos="0 0 -.1"><joint name="rod" axis="0 1 0"/><geom size=".02"/></body>
    </body>
    <body name="tail" pos="-.3 0 0"><joint name="tail" ref="-0.3"/><geom size=".02" pos=".1 0 0"/></body>
  </body>
  <body name="toy" pos="3 0 1"><freejoint/><geom size=".1"/></body>
</worldbody>
<tendon><fixed name="cord"><joint joint="twist" coef="0.5"/></fixed></tendon>
<equality>
  <joint joint1="tail" joint2="crank" polycoef="0.1 -2 0 0 0"/>
  <connect name="pin" body1="rod" body2="thigh" anchor=".1 0 0"/>
  <joint name="cam" joint1="rod" joint2="swing" polycoef="0 1 1 0 0"/>
</equality>
<actuator>
  <motor joint="swing" gear="-30" ctrlrange="-0.5 0.5"/><position joint="reach" kp="9" forcerange="-70 70"/>
  <motor tendon="cord" ctrlrange="-8 8"/><position joint="crank" kp="3"/>
</actuator>
</mujoco>"""
ROOTS = {
    "free": "<freejoint/>",
    "planar": '<joint type="slide" axis="1 0 0"/><joint type="slide"/><joint axis="0 1 0"/>',
    "bolted": "",
}
HINGES = ("swing", "reach", "twist", "crank", "rod", "tail")


def written(root="free"):
    files = {"robot.xml": ODD.replace("ROOT", ROOTS[root]).encode(), "wedge.stl": WEDGE.export(file_type="stl")}
    made, notices = urdf_from(files, "odd.urdf")
    return mujoco.MjModel.from_xml_string(files["robot.xml"].decode(), files), made, " ".join(notices)


def as_mujoco_reads(made):
    keeping = '<mujoco><compiler fusestatic="false" boundmass="1e-12" boundinertia="1e-14" strippath="false"/></mujoco>'
    return mujoco.MjModel.from_xml_string(made["odd.urdf"].decode().replace("</robot>", f"{keeping}</robot>"), made)


def posed(model, angles, ankle):
    data = mujoco.MjData(model)
    for name, angle in (angles | ankle).items():
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    return data


def on_trunk(data, points):
    return (points - data.body("trunk").xpos) @ data.body("trunk").xmat.reshape(3, 3)


def inertia(model, data, body):
    turn = data.body("trunk").xmat.reshape(3, 3).T @ data.body(body).ximat.reshape(3, 3)
    return turn @ np.diag(model.body(body).inertia) @ turn.T


def reach(model, data, body, ways):
    """How far its shapes go along each of those ways."""
    ends = []
    for geom in np.flatnonzero(model.geom_bodyid == model.body(body).id):
        kind, size, mesh = model.geom_type[geom], model.geom_size[geom], model.geom_dataid[geom]
        own = ways @ data.body("trunk").xmat.reshape(3, 3).T @ data.geom_xmat[geom].reshape(3, 3)
        x, y, z = np.abs(own).T
        corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        ellipsoid, cylinder = np.linalg.norm(own * size, axis=1), np.hypot(x, y) * size[0] + z * size[1]
        by_kind = {2: size[0], 3: size[0] + z * size[1], 4: ellipsoid, 5: cylinder, 6: np.abs(own) @ size}
        ends.append(ways @ on_trunk(data, data.geom_xpos[geom]) + by_kind.get(kind, (own @ corners.T).max(axis=1)))
    return np.max(ends, axis=0)


@pytest.mark.parametrize("root", ROOTS)
def test_at_any_angles_its_masses_and_shapes_are_where_the_mjcf_has_them(root):
    (model, made, _), rng = written(root), np.random.default_rng(0)
    angles, turns, other = (
        dict(zip(HINGES, rng.uniform(-1, 1, 6), strict=True)),
        rng.uniform(-1, 1, 3),
        as_mujoco_reads(made),
    )
    ours = posed(model, angles, {"ankle": Rotation.from_euler("XYZ", turns).as_quat(scalar_first=True)})
    theirs = posed(other, angles, {f"ankle_{axis}": turn for axis, turn in zip("xyz", turns, strict=True)})
    ways = Rotation.random(30, rng=rng).apply([1, 0, 0])
    assert other.body_mass.sum() == pytest.approx(model.body("trunk").subtreemass[0])
    for body, link in (
        (name, name) if name else (3, "thigh.child") for name in ("trunk", "thigh", "", "toe--tip", "rod", "tail")
    ):
        assert other.body(link).mass == pytest.approx(model.body(body).mass)
        assert on_trunk(theirs, theirs.body(link).xipos) == pytest.approx(
            on_trunk(ours, ours.body(body).xipos), abs=1e-9
        )
        assert inertia(other, theirs, link) == pytest.approx(inertia(model, ours, body), rel=1e-4, abs=1e-9)
        assert reach(other, theirs, link, ways) == pytest.approx(reach(model, ours, body, ways), abs=2e-4)


def test_limits_gears_and_meshes_are_the_users():
    _, made, _ = written()
    robot = ElementTree.fromstring(made["odd.urdf"])

    def numbers(joint, tag):
        return {
            name: float(text) for name, text in robot.find(f"joint[@name='{joint}']/{tag}").items() if name != "joint"
        }

    assert robot.get("name") == "odd & old"
    assert numbers("swing", "limit") == {"lower": -1, "upper": 1.5, "effort": 15, "velocity": 100}
    assert [numbers(joint, "limit")["effort"] for joint in HINGES] == [15, 70, 4, 1000, 0, 0]
    assert numbers("swing", "dynamics")["damping"] == 0.3
    assert numbers("tail", "mimic") == pytest.approx({"multiplier": -2, "offset": -0.3 + 0.1 + 2 * 0.2})
    assert made["odd_meshes/wedge.stl"] == WEDGE.export(file_type="stl")


@pytest.mark.parametrize(
    "said",
    [
        "joints of thigh and toe--tip",
        "range: ankle",
        "springs of twist",
        "<tendon>: cord",
        "together: pin",
        "constraints cam",
        "left out: toy",
        "effort of 1000 stands for no limit: crank",
        "ellipsoid is a mesh",
        "dynamics: reach, cord and crank",
    ],
)
def test_what_urdf_cannot_hold_is_said(said):
    _, made, notices = written()
    assert said in notices
    assert said.replace("--", "- -") in made["odd.urdf"].decode()


def test_a_body_with_no_actuators_has_no_efforts():
    made, _ = urdf_from({"robot.xml": re.sub("(?s)<actuator>.*</actuator>", "", WORM).encode()}, "worm.urdf")
    assert [each.get("effort") for each in ElementTree.fromstring(made["worm.urdf"]).iter("limit")] == ["0"]


def test_our_importer_closes_its_loop_again():
    model, made, _ = written()
    back = answer(Order(Robot.from_xml(made.pop("odd.urdf").decode(), assets=made), {}, (), ()))
    again = mujoco.MjModel.from_xml_string(back.xml, back.assets)
    (loop,) = np.flatnonzero(again.eq_type == mujoco.mjtEq.mjEQ_CONNECT)
    ends = again.site_bodyid[[again.eq_obj1id[loop], again.eq_obj2id[loop]]]
    assert {again.body(end).name for end in ends} == {"rod", "thigh"}
    assert again.body_mass.sum() == pytest.approx(model.body("trunk").subtreemass[0])


def test_a_urdf_with_new_motors_comes_back_as_the_same_robot(tmp_path):
    def model_of(path, motors=None):
        return mujoco.MjModel.from_xml_path(str(convert(str(path), f"{tmp_path}/{path.stem}/", Reading(), motors)[0]))

    new, _ = convert(str(ROBOTS / "pup.urdf"), str(tmp_path / "new.URDF"), Reading(), str(ROBOTS / "motors.toml"))
    first, again = model_of(ROBOTS / "pup.urdf", str(ROBOTS / "motors.toml")), model_of(new)
    assert [again.body(n).name for n in range(again.nbody)] == [first.body(n).name for n in range(first.nbody)]
    for field in ("body_mass", "body_ipos", "body_pos", "jnt_axis", "jnt_range", "dof_damping", "key_qpos"):
        assert getattr(again, field) == pytest.approx(getattr(first, field), abs=1e-4), field
    for name, rating in ratings_of(again).items():
        assert rating[:2] == pytest.approx(ratings_of(first)[name][:2], rel=1e-5)


@pytest.mark.parametrize("xml", ["<mujoco><worldbody/></mujoco>", WORM.replace('joint="', 'joint="no ')])
def test_a_file_that_is_no_robot_is_named_and_nothing_is_written(tmp_path, xml):
    (tmp_path / "bad.xml").write_text(xml)
    with pytest.raises(InvalidRobot, match=r"bad\.xml cannot be written as URDF"):
        convert(str(tmp_path / "bad.xml"), str(tmp_path / "bad.urdf"), Reading(), None)
    assert [*map(Path.as_posix, tmp_path.iterdir())] == [f"{tmp_path}/bad.xml"]
