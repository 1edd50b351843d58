import mujoco
import numpy as np
import pytest

from sweeprun.errors import UsageError
from sweeprun.robot.source import Robot, as_robot
from tests.robot.robot_files import (
    MESH_BODY,
    assert_same_model,
    mjcf,
    model_of,
    reason_for,
    tetrahedron,
    write,
)

MESH_ROBOT = mjcf(MESH_BODY, '<compiler meshdir="m"/><asset><mesh file="part.obj"/></asset>')


def test_every_form_becomes_a_robot(tmp_path):
    robot = Robot.from_path("a.xml", name="a", tags={"generation": 3}, steps=10)
    assert as_robot(robot) is robot
    assert (robot.path, robot.name, robot.tags, robot.settings) == (
        "a.xml",
        "a",
        {"generation": 3},
        {"steps": 10},
    )
    assert as_robot(tmp_path / "a.xml").path == str(tmp_path / "a.xml")
    assert model_of("\ufeff\n " + mjcf()).body_mass[1] == 2
    assert model_of(mujoco.MjSpec.from_string(mjcf())).body_mass[1] == 2
    with pytest.raises(UsageError, match="not int"):
        as_robot(7)


def test_relative_paths_are_fixed_when_the_robot_is_made(tmp_path, monkeypatch):
    write(tmp_path, {"a/r.xml": MESH_ROBOT, "a/m/part.obj": tetrahedron(0.6)})
    monkeypatch.chdir(tmp_path)
    robots = [Robot.from_path("a/r.xml"), Robot.from_xml(MESH_ROBOT, base_dir="a")]
    monkeypatch.chdir("a/m")
    assert [model_of(robot).body_mass[1] for robot in robots] == pytest.approx([36, 36])


@pytest.mark.parametrize("name", ["m/part.obj", "part.obj", "other/PART.obj"])
def test_assets_in_memory_come_before_those_on_disk(tmp_path, name):
    write(tmp_path, {"m/part.obj": tetrahedron()})
    robot = Robot.from_xml(MESH_ROBOT, base_dir=tmp_path, assets={name: tetrahedron(0.6).encode()})
    assert model_of(robot).body_mass[1] == pytest.approx(36)


@pytest.mark.parametrize("compiled_before", [False, True])
def test_a_spec_keeps_every_digit_and_is_left_unchanged(compiled_before):
    limb = """<body euler="10 20 30"><joint name="j" range="-9 9"/>
        <geom type="capsule" size=".1" fromto="0 0 0 1 0 0"/></body>"""
    spec = mujoco.MjSpec.from_string(mjcf(limb, tail='<actuator><position joint="j" kp="3"/></actuator>'))
    if compiled_before:
        spec.compile()
    random = np.random.default_rng(0).random
    spec.option.timestep = random() / 100
    spec.bodies[1].pos = [random(), 1 + 1e-13, 1e-13]
    spec.geoms[0].fromto = random(6)
    spec.joints[0].range = [-random(), random()]
    spec.actuators[0].gear[0] = random()
    spec.bodies[1].add_body(pos=random(3), quat=random(4)).add_geom(size=random(3), density=random())
    expected = spec.copy().compile()
    robot = Robot.from_spec(spec)
    assert spec.compiler.savecompiled and spec.compiler.savecanonical
    assert_same_model(spec.compile(), expected)
    spec.option.timestep = 1
    assert_same_model(model_of(robot), expected)


def test_a_spec_brings_its_own_files_and_those_of_attached_specs(tmp_path):
    spec, arm = (
        mujoco.MjSpec.from_file(str(write(tmp_path / name, {"r.xml": MESH_ROBOT, "m/part.obj": tetrahedron(edge)})))
        for name, edge in [("main", 0.6), ("arm", 1.2)]
    )
    hand = mujoco.MjSpec.from_string(MESH_ROBOT, assets={"m/part.obj": tetrahedron(0.3).encode()})
    assert model_of(spec).body_mass[1] == pytest.approx(36)
    assert model_of(hand).body_mass[1] == pytest.approx(4.5)
    spec.attach(arm, frame=spec.worldbody.add_frame(), prefix="arm-")
    spec.attach(hand, frame=spec.worldbody.add_frame(), prefix="hand-")
    assert model_of(spec).body_mass[1:] == pytest.approx([36, 288, 4.5])


def test_a_spec_that_cannot_be_written_is_invalid_only_when_submitted():
    spec = mujoco.MjSpec.from_string(mjcf())
    spec.add_texture(name="t", type=mujoco.mjtTexture.mjTEXTURE_2D, width=1, height=1).data = b"abc"
    robot = Robot.from_spec(spec, name="child")
    assert robot.name == "child"
    assert "cannot write this MjSpec" in reason_for(robot)
