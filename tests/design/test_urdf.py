import os
import re
import signal

import mujoco
import numpy as np
import pytest
import trimesh

import sweeprun
from sweeprun.design.order import Fitting, Motor
from sweeprun.design.workshop import _child, built
from sweeprun.errors import InvalidRobot
from sweeprun.robot.discover import expand
from sweeprun.robot.reading import Reading
from tests.design.models import PUP, compiled
from tests.support import TINY, TINY_FLAGS, worm

TRUNK_BOX = '<box size="0.4 0.16 0.1"/>'
AFLOAT = '<joint name="{0}" type="floating"><parent link="o"/><child link="{0}"/></joint>'
MARKER = '<link name="m"><inertial><mass value="1"/></inertial></link>'
TRUNK_INERTIA = re.search(r"<inertia .*?/>", PUP)[0]


@pytest.fixture
def imported(tmp_path):
    def convert(text, where="pup.urdf", **packages):
        (path := tmp_path / where).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        robot = built(sweeprun.Robot.from_path(path), Reading(packages))
        return compiled(robot), " ".join(robot.notices)

    return convert


def test_it_gets_a_root_motors_a_floor_and_a_stance(imported):
    model, notices = imported(PUP)
    assert (model.nu, model.nq, notices) == (12, 19, "") and model.body_mass.sum() == pytest.approx(9.4)
    assert (model.actuator_forcerange == (-18, 18)).all() and model.joint("front_left_hip").damping[0] >= 0.02
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    mujoco.mj_kinematics(model, data)
    feet = data.geom_xpos[model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE]
    assert feet[:, 2] == pytest.approx(0.022, abs=0.002) and abs(feet[:, 0]) == pytest.approx(0.19, abs=0.03)
    assert -2.6 < data.joint("front_left_knee").qpos[0] < -1


@pytest.mark.parametrize(
    ("old", "new", "notice"),
    [
        (TRUNK_INERTIA, '<inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/>', "trunk"),
        (TRUNK_INERTIA, '<inertia ixx="1" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>', "trunk"),
        ('effort="18"', 'effort="0"', "no effort"),
        ("collision>", "visual>", "its visuals collide"),
        ("front_left_knee", "unnamed_knee", ""),
        ('lower="-0.7" upper="0.7"', 'lower="0.7" upper="-0.7"', "swapped"),
        (
            "</robot>",
            f'<link name="o"/>{AFLOAT.format("trunk")}{MARKER}{AFLOAT.format("m")}</robot>',
            "no joint holds is left out: m",
        ),
        ("<dynamics", "<dynamic", "Did you mean `dynamics`?"),
        ("damping=", "dampng=", "Did you mean `damping`?"),
        ("velocity=", 'velocity="0.5" was=', "only 0.5 rad/s. Walking needs about"),
        ("velocity=", "was=", "no velocity for"),
        ("velocity=", 'velocity="400" was=', "400 rad/s, which is a placeholder or in degrees"),
        ('damping="0.02"', 'damping="100"', "damping of 100 holds"),
        ('damping="0.02"', 'friction="18"', "friction of 18 holds"),
        ("</robot>", '<gazebo reference="trunk"><sensor:camera/></gazebo></robot>', ""),
        (
            "</robot>",
            '<link name="world"/><joint name="w" type="fixed"><parent link="world"/><child link="trunk"/></joint>'
            "</robot>",
            "",
        ),
        (
            "</robot>",
            '<link name="imu"/><joint name="i" type="fixed"><parent link="trunk"/><child link="imu"/></joint></robot>',
            "",
        ),
        ("<collision>", '<visual><geometry><mesh filename="gone.dae"/></geometry></visual><collision>', "gone.dae"),
    ],
)
def test_what_has_one_repair_is_repaired_and_no_mass_is_lost(imported, old, new, notice):
    model, notices = imported(PUP.replace(old, new))
    assert notice in notices and model.body_mass.sum() == pytest.approx(9.4) and (model.nu, model.nq) == (12, 19)


def test_another_encoding_gives_the_same_robot(imported):
    assert (imported(PUP.replace("\n", "\r\n").encode("utf-16"))[0].key_qpos == imported(PUP)[0].key_qpos).all()


def test_an_empty_root_gives_its_axes_and_not_its_place(imported):
    root = """<link name="cad"/><joint name="cad" type="fixed"><parent link="cad"/><child link="trunk"/>
    <origin xyz="1 2 3" rpy="0 0 1.5708"/></joint></robot>"""
    model, notices = imported(PUP.replace("</robot>", root))
    assert model.geom("trunk").pos == pytest.approx([0, 0, 0]) and "its y as forward" in notices


def test_wrong_units_are_named(imported):
    assert "grams" in imported(re.sub(r'mass value="([^"]*)', r'mass value="\1e3', PUP))[1]
    assert "A mesh in mm" in imported(PUP.replace(TRUNK_BOX, '<box size="400 160 100"/>'))[1]


def test_a_huge_effort_at_a_low_velocity_does_not_shake_it_apart(imported):
    model, notices = imported(PUP.replace('effort="18" velocity="30"', 'effort="1000" velocity="0.7"'))
    data = mujoco.MjData(model)
    data.qpos, data.ctrl = model.key_qpos[0], model.actuator_ctrlrange[:, 1]
    data.qpos[2] = 9
    mujoco.mj_step(model, data, 20)
    assert np.abs(data.qvel[6:]).max() < 1 and "placeholder: 1000 N m on a robot of 9.4 kg" in notices


@pytest.mark.parametrize(("pattern", "controls"), [("*", 11), ("*_side", 12)])
def test_a_joint_with_no_effort_gets_a_motor_that_singles_it_out(pattern, controls):
    robot = sweeprun.Robot.from_xml(PUP.replace('effort="18"', 'effort="0"', 1))
    assert compiled(built(robot, Reading(), fittings=[Fitting(pattern, Motor(20, 20))])).nu == controls


def test_a_slow_motor_that_is_replaced_is_not_doubted():
    slow = sweeprun.Robot.from_xml(PUP.replace("velocity=", 'velocity="0.5" was='))
    assert not built(slow, Reading(), fittings=[Fitting("*", Motor(20, 20))]).notices


def test_legs_with_only_visuals_stand_as_solid_ones_do(imported):
    trunk, legs = PUP.split("</link>", 1)
    model, notices = imported(trunk + "</link>" + legs.replace("collision>", "visual>"))
    assert "its visuals collide" in notices and "trunk" not in notices
    assert model.key_qpos == pytest.approx(imported(PUP)[0].key_qpos)


@pytest.mark.parametrize(
    ("name", "kind"), [("package://pup/meshes/t.stl", "stl_ascii"), ("../meshes/t.dae", "dae"), ("file://{}", "stl")]
)
def test_meshes_are_found_and_read(imported, tmp_path, name, kind):
    (mesh := tmp_path / "pup" / "meshes" / f"t.{kind[:3]}").parent.mkdir(parents=True)
    trimesh.creation.box((0.4, 0.16, 0.1)).export(mesh, kind)
    model, _ = imported(PUP.replace(TRUNK_BOX, f'<mesh filename="{name.format(mesh)}"/>'), "pup/urdf/pup.urdf")
    assert np.sort(np.ptp(model.mesh_vert, axis=0)) == pytest.approx([0.1, 0.16, 0.4], abs=1e-6)


def test_a_package_elsewhere_is_named_by_a_flag(imported, tmp_path):
    (tmp_path / "far").mkdir()
    trimesh.creation.box((0.4, 0.16, 0.1)).export(tmp_path / "far" / "t.stl")
    text = PUP.replace(TRUNK_BOX, '<mesh filename="package://parts/t.stl"/>')
    with pytest.raises(InvalidRobot, match=r"parts/t\.stl.*--package parts="):
        imported(text, "here/pup.urdf")
    assert imported(text, "here/pup.urdf", parts=str(tmp_path / "far"))[0].nmesh == 1


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('value="4.4"', 'value="${mass}"', "xacro"),
        (
            "</robot>",
            '<link name="battery"><inertial><mass value="1"/></inertial></link></robot>',
            "holds link 'battery'",
        ),
        ("geometry>", "nothing>", "collision"),
        ("collision>", "colision>", r"no `colision`.*line \d+"),
        ("<box", "<Box", r"pup.urdf, line \d+: <Box> is no shape.* <box>"),
        ("<sphere radius", "<sphere size", r"line \d+: <sphere> has no radius"),
        ('joint name="back_left_knee"', 'joint name="back_left_hip"', r"line \d+: .* name of another joint .line \d+"),
        ("</robot>", '<link name="trunk"/></robot>', "name of another link .line"),
        ('<axis xyz="1 0 0"/>', '<axis xyz="0 0 0"/>', "axis of 0 0 0"),
        ("revolute", "fixed", "joint"),
    ],
)
def test_what_cannot_be_repaired_is_refused_for_its_cause(imported, old, new, complaint):
    with pytest.raises(InvalidRobot, match=complaint):
        imported(PUP.replace(old, new))


def test_a_folder_gives_its_urdfs_only_if_it_has_no_mjcf(tmp_path):
    (tmp_path / "pup.urdf").write_text(PUP)
    (tmp_path / "package.xml").write_text('<package format="2"><name>pup</name></package>')
    assert expand(str(tmp_path)) == [str(tmp_path / "pup.urdf")]
    (tmp_path / "package.xml").unlink()
    (tmp_path / "worm.xml").write_text(worm())
    assert expand(str(tmp_path)) == [str(tmp_path / "worm.xml")]


def test_convert_writes_the_very_robot_that_is_trained(cli):
    (cli.folder / "pup.urdf").write_text(PUP)
    cli("convert", "pup.urdf", "-o", "pup/")
    files = [cli.folder / "pup.urdf", cli.folder / "pup" / "pup.xml"]
    urdf, mjcf = sweeprun.launch(files, steps=512, out=cli.folder / "runs", **{**TINY, "env": "march", "ppo": {}})
    assert (urdf.status, urdf.run_id) == ("done", mjcf.run_id) and urdf.metrics["mass"] == pytest.approx(9.4)
    (checked,) = cli.json("check", "pup.urdf", "--env", "march", *TINY_FLAGS[2:4])
    assert not checked["warnings"] and "knee:-1." in checked["choices"]["pose"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_body_is_not_blamed_for_a_kill_of_the_process_that_builds_it(imported, how):
    imported(PUP)
    os.kill(_child().call("os:getpid"), how)
    assert imported(PUP)[0].nu == 12


def test_an_origin_may_be_turned_by_a_quaternion(imported):
    knee = '<origin xyz="0 0 -0.2"/><axis'
    model, _ = imported(PUP.replace(knee, knee.replace("/>", ' quat_xyzw="0 0.29552 0 0.955336"/>')))
    assert model.body("front_left_shin").quat == pytest.approx([0.955336, 0, 0.29552, 0], abs=1e-5)
    with pytest.raises(InvalidRobot, match="takes rpy, or a quat_xyzw"):
        imported(PUP.replace(knee, knee.replace("/>", ' rpy="0 1 0" quat_xyzw="0 0 0 1"/>')))


def test_its_mujoco_block_is_followed_or_named(imported, tmp_path):
    (tmp_path / "parts").mkdir()
    trimesh.creation.box((0.4, 0.16, 0.1)).export(tmp_path / "parts" / "t.stl")
    block = """<mujoco><compiler meshdir="parts" boundmass="1"/><sensor/>
    <option gravity="0 0 -1.62" timestep="0.002"><flag warmstart="disable"/></option></mujoco></robot>"""
    model, notices = imported(PUP.replace("</robot>", block).replace(TRUNK_BOX, '<mesh filename="t.stl"/>'))
    assert model.opt.gravity == pytest.approx([0, 0, -1.62])
    assert model.opt.timestep == 0.002
    assert model.opt.disableflags == mujoco.mjtDisableBit.mjDSBL_WARMSTART
    assert "boundmass" in notices and "<sensor>" in notices
    assert imported(PUP)[0].opt.timestep == 0.004
