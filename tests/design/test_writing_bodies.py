"""What `convert` and `variants` write, and what they leave alone."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

from sweeprun import Robot, UsageError
from sweeprun.design.converting import convert
from sweeprun.design.order import Fitting, Motor
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.tags import tags_in
from sweeprun.study.search.maker import Maker
from sweeprun.study.search.variants import write_variants
from tests.design.models import changed, model_of
from tests.robot.robot_files import png, tetrahedron, write

LEG = """<mujoco>{head}<worldbody><body name="trunk"><freejoint/><geom size="0.1" mass="1"/>{shapes}
<body pos="0.3 0 0"><joint name="knee" axis="0 1 0"/><geom size="0.02" mass="0.5"/>
<body pos="0.1 0 0"><joint name="ankle" axis="0 1 0"/><geom size="0.02"/></body></body></body></worldbody>
<actuator><position joint="knee" kp="30" gear="2" ctrlrange="-1 3"/>
<position name="ankle" joint="ankle" kp="5" timeconst="0.1"/></actuator>
<keyframe><key ctrl="1 0.25" act="0.125"/></keyframe></mujoco>"""
MOTOR = "[motors.a]\npeak_torque = 2\nno_load_speed = 200\n"


def leg(head="", shapes=""):
    return LEG.format(head=head, shapes=shapes)


def fitted(xml, *changes, replaces=0.0, mass=0.0):
    return changed(xml, *changes, fittings=[Fitting("knee", Motor(2, 200, mass=mass), 6, replaces)])


def variants(file, vary, folder="out", motors=None):
    return write_variants(Maker(file, vary, motors, Reading()), file, Path(folder), None, 0)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def robots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a/leg.xml": leg(), "b/leg.xml": leg("<option gravity='0 0 -1'/>"), "bare.toml": MOTOR}
    write(tmp_path, {**files, "motors.toml": MOTOR + '[joints]\nknee = "a"'})


@pytest.mark.parametrize("other", ["out/leg-2.xml", "b/leg.xml"])
def test_the_variants_of_another_file_are_kept(other):
    variants("a/leg.xml", {"size": "1,2"})
    before = contents()
    with pytest.raises(UsageError, match="variants of another file"):
        variants(other, {"size": "3"})
    assert contents() == before


def test_varying_a_file_again_names_what_is_gone():
    variants("a/leg.xml", {"size": "1,2"})
    _, (notice,) = variants("a/leg.xml", {"size": "1"})
    assert "leg-2.xml" in notice and "leg-1.xml" not in notice


@pytest.mark.parametrize(("blank", "vary"), [("", {"size": "2"}), ("<!-- {{ x }} -->", {"x": "1"})])
def test_a_variant_that_its_source_has_come_to_include_is_kept(blank, vary):
    variants("a/leg.xml", {"size": "1"})
    Path("a/leg.xml").write_text(f'<mujoco>{blank}<include file="../out/leg-1.xml"/></mujoco>')
    with pytest.raises(UsageError, match="robot's own files"):
        variants("a/leg.xml", vary)


@pytest.mark.parametrize("motors", [None, "motors.toml"])
def test_another_robots_conversion_is_not_replaced_in_silence(motors):
    convert("a/leg.xml", "out/", Reading(), motors)
    assert not convert("a/leg.xml", "out", Reading(), motors)[1]
    assert "was made from another file" in convert("b/leg.xml", "out/", Reading(), motors)[1][-1]


def test_a_conversion_keeps_the_file_that_its_robot_includes():
    convert("a/leg.xml", "out/", Reading(), None)
    Path("scene.xml").write_text('<mujoco><include file="out/leg.xml"/></mujoco>')
    with pytest.raises(UsageError, match="robot's own files"):
        convert("scene.xml", "out/leg.xml", Reading(), "motors.toml")


def test_a_file_that_does_not_compile_is_not_called_well():
    Path("bad.xml").write_text(leg(shapes='<geom type="mesh" mesh="none"/>'))
    with pytest.raises(InvalidRobot, match=r"bad\.xml: MuJoCo cannot"):
        variants("bad.xml", {"size": "1"})
    with pytest.raises(InvalidRobot, match=r"new\.xml: MuJoCo cannot"):
        convert("bad.xml", "new.xml", Reading(), None)


def test_a_variant_of_a_variant_keeps_its_tags():
    variants("a/leg.xml", {"size": "1.1", "mass:trunk": "2"})
    (path,), _ = variants("out/leg-1.xml", {"size": "3"}, "again")
    assert tags_in(str(path)) == {"size": 3.3, "mass_trunk": 2}


def test_motors_that_go_on_no_joint_are_refused():
    with pytest.raises(UsageError, match="no motor on any joint"):
        convert("a/leg.xml", "out/", Reading(), "bare.toml")
    with pytest.raises(UsageError, match="no motor on any joint"):
        variants("a/leg.xml", {"size": "2"}, motors="bare.toml")
    assert variants("a/leg.xml", {"motor:knee": "a"}, motors="bare.toml")[0]


@pytest.mark.parametrize("mass", [0, 1.2, 2])
def test_a_link_cannot_have_held_more_motor_than_it_weighs(mass):
    with pytest.raises(InvalidRobot, match="weigh more than"):
        fitted(leg(), replaces=1.2, mass=mass)


def test_a_fitted_servo_keeps_its_range_and_its_keyframes_and_so_do_the_others():
    model = model_of(fitted(fitted(leg())))
    knee, ankle = model.actuator("knee"), model.actuator("ankle")
    assert knee.ctrlrange.tolist() == [-0.5, 1.5]  # its gear was 2
    assert model.key_ctrl[0, [knee.id, ankle.id]].tolist() == [0.5, 0.25]
    assert model.key_act[0, ankle.actadr[0]] == 0.125


def test_a_bought_motor_cannot_be_made_stronger_for_nothing():
    Path("leg.xml").write_text(fitted(leg(), mass=0.2))
    with pytest.raises(UsageError, match="motor: or ratio:"):
        variants("leg.xml", {"torque:*": "2"})
    assert variants("leg.xml", {"torque:ankle": "2"})[0]


def test_assets_that_nothing_names_are_not_published(tmp_path):
    head = """<default><default class="part"><geom type="mesh" mesh="used"/></default></default><asset>
    <mesh file="../used.obj"/><mesh name="old" file="../private.obj"/><hfield file="../private.png" size="1 1 1 1"/>
    <texture name="a" type="2d" file="../used.png"/><material name="worn" texture="a"/>
    <texture name="b" type="2d" file="../private.png"/><material name="spare"><layer texture="b" role="rgb"/></material>
    <texture type="skybox" file="../sky.png"/></asset>"""
    files = dict.fromkeys(("used.obj", "private.obj"), tetrahedron())
    files |= dict.fromkeys(("used.png", "private.png", "sky.png"), png(1))
    path = write(tmp_path, {"c/leg.xml": leg(head, '<geom class="part" material="worn"/>'), **files})
    published = published_files(Robot.from_path(path), "robot.xml")
    assert {Path(name).name for name in published} == {"robot.xml", "used.obj", "used.png", "sky.png"}
    old, new = (mujoco.MjModel.from_xml_path(str(each)) for each in (path, write(tmp_path / "far", published)))
    np.testing.assert_array_equal(new.body_inertia, old.body_inertia)
