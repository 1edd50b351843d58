"""--up, --forward and --passive."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun import Robot
from sweeprun.design.workshop import built
from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.reading import Reading
from sweeprun.settings import Settings
from sweeprun.study.search.maker import Maker
from tests.design.models import PUP, assert_same, compiled, model_of, xml_of
from tests.support import ROBOTS

URDF = ROBOTS / "pup.urdf"
# It keeps the MJCF that it is given, and costs nothing.
COPY = """sh -c 'cp "$1" "$0"/given.xml; echo {\\"eprewmean\\": 4} > "$0"/score.json' {dir} {xml}"""


@pytest.fixture(scope="module")
def mjcf():
    return xml_of(built(Robot.from_xml(PUP), Reading()))


def read(text, **flags):
    return built(Robot.from_xml(text), Reading(**flags))


def nose(model):
    """The way from its trunk to its front legs, as it starts."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    way = data.joint("front_left_knee").xanchor - data.joint("back_left_knee").xanchor
    return (way / np.linalg.norm(way)).round().tolist()


def given_to(record):
    return model_of(next(Path(record.dir).rglob("given.xml")).read_text())


def test_values_are_taken_as_people_write_them():
    assert Reading(up=" +Y", forward="\N{MINUS SIGN}x", passive="b, a") == Reading({}, "y", "-x", ("a", "b"))
    assert Settings(up="Y", passive=["a"]).recorded.items() >= {"up": "y"}.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"up": "w"}, "--up must be"), ({"up": "y", "forward": "-y"}, "one axis"), ({"passive": [3]}, "--passive takes")],
)
def test_bad_values_are_refused(flags, message):
    with pytest.raises(UsageError, match=message):
        Settings(**flags)


@pytest.mark.parametrize(("forward", "way"), [("-x", [-1, 0, 0]), ("y", [0, -1, 0])])
def test_forward_turns_urdf_and_mjcf_alike(mjcf, forward, way):
    first, second = (compiled(read(text, forward=forward)) for text in (PUP, mjcf))
    assert nose(first) == nose(second) == way
    assert second.key_qpos[0, 2] == pytest.approx(model_of(mjcf).key_qpos[0, 2], abs=1e-3)


def test_a_turned_robot_is_not_turned_again_by_the_same_flags():
    once = xml_of(read(PUP, forward="y"))
    again = read(once, forward="y")
    assert_same(once, xml_of(again))
    assert "not turned again" in again.notices[0]


def test_a_world_whose_gravity_is_along_y_is_turned_whole():
    model = compiled(
        read(
            """<mujoco><option gravity="0 -9 0"/><worldbody><geom type="plane" size="1 1 1" zaxis="0 1 0"/>
            <body pos="0 2 0"><freejoint/><geom size=".1"/><body><joint name="a"/><geom size=".1"/></body></body>
            </worldbody><actuator><motor joint="a"/></actuator></mujoco>""",
            up="y",
        )
    )
    assert model.opt.gravity == pytest.approx([0, 0, -9])
    assert model.body_pos[1] == pytest.approx([0, 0, 2])
    assert model.geom_quat[0, 1:3] == pytest.approx([0, 0], abs=1e-6)


def test_passive_joints_have_no_motor_in_urdf_and_mjcf(mjcf):
    for text in (PUP, mjcf):
        model = compiled(read(text, passive="BACK_*_knee"))
        assert model.nu == 10 and model.joint("back_left_knee").damping[0] == pytest.approx(0.02)
        with pytest.raises(InvalidRobot, match=r"in --passive, 'tail' matches no joint. Its names: .*front_left_hip"):
            read(text, passive="tail")
    with pytest.raises(InvalidRobot, match="leaves it no motor"):
        read(mjcf, passive="*")


def test_variants_are_turned_once():
    make = Maker(URDF, {"mass:trunk": [1, 2]}, None, Reading(forward="y"))
    for factor in (1, 2):
        robot = built(make({"mass_trunk": factor}), Reading(forward="y"))
        assert nose(compiled(robot)) == [0, -1, 0] and "again" not in " ".join(robot.notices)


def test_they_make_another_run_which_newcomers_follow_unless_told(tmp_path):
    for name in ("second", "third"):
        (tmp_path / f"{name}.urdf").write_text(PUP.replace('name="pup"', f'name="{name}"'))
    keywords = {"out": tmp_path / "runs", "command": COPY, "jobs": 1}
    (first,) = sweeprun.launch([URDF], forward="-x", **keywords)
    assert first.settings["forward"] == "-x" and nose(given_to(first)) == [-1, 0, 0]
    sweeprun.carry_on(tmp_path / "runs", add=[tmp_path / "second.urdf"], jobs=1)
    records = sweeprun.carry_on(tmp_path / "runs", add=[tmp_path / "third.urdf"], forward="y", jobs=1)
    assert {each.name: nose(given_to(each))[:2] for each in records} == {
        "pup": [-1, 0],
        "second": [-1, 0],
        "third": [0, -1],
    }
    with pytest.raises(UsageError, match="--up says how a new robot's file is read"):
        sweeprun.carry_on(tmp_path / "runs", up="y")
    with pytest.raises(UsageError, match="For another --up, give their files"):
        sweeprun.compare("pup", "second", out=tmp_path / "runs", up="y")
