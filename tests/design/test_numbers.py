"""What `check` says of numbers that cannot be meant, and of starts that look wrong."""

import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun.checks.job import check_robot
from sweeprun.design.workshop import built
from sweeprun.robot.reading import Reading
from sweeprun.task.model import posture
from sweeprun.task.model.body import Body
from sweeprun.task.registry import find_task
from tests.design.builds import BUILDS, five_bar, urdf
from tests.design.test_linkages import CORNERS, joint, link, rod
from tests.task.bodies import DOG, TORQUE_DOG


@pytest.fixture
def checked(tmp_path):
    def check(text, **kwargs):
        if text.startswith("<robot"):
            (tmp_path / "made.urdf").write_text(text)
            text = built(sweeprun.Robot.from_path(tmp_path / "made.urdf"), Reading()).xml
        (path := tmp_path / "made.xml").write_text(text)
        return check_robot(path, tmp_path, find_task("march").id, {"episode_seconds": 1, **kwargs})

    return check


@pytest.mark.parametrize("build", BUILDS)
def test_a_sound_build_gets_no_warning_and_can_fall(checked, build):
    found = checked(urdf(build))
    assert (found.reason, found.warnings) == (None, []) and found.choices["fall_height"] != "none"


@pytest.mark.parametrize("build", BUILDS)
def test_one_that_is_too_weak_is_told_once_what_it_needs_and_keeps_its_fall_rule(checked, build):
    found = checked(urdf(build, effort=0.03))
    (warning,) = found.warnings
    assert "has only 0.03 N m. Standing takes" in warning and found.flags == ["suspect_model"]
    assert found.choices["fall_height"] != "none"


def test_one_weak_motor_among_strong_ones_is_named(checked):
    (warning,) = checked(urdf("quadruped").replace('effort="1.5"', 'effort="0.02"', 3)).warnings
    assert "joint 'front_left_knee' has only 0.02 N m" in warning


def test_the_torque_that_it_is_told_is_what_a_knee_bears(checked):
    # A quarter of 1.8 kg, on a shin of 0.1 m that slopes by about 0.7 rad.
    (warning,) = checked(urdf("quadruped", effort=0.1)).warnings
    assert float(warning.partition("Standing takes ")[2].split()[0]) == pytest.approx(0.27, abs=0.04)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            urdf("quadruped", effort=100).replace('"10"', '"50"'),
            "placeholder: 100 N m on a robot of 1.8 kg. Standing takes",
        ),
        (TORQUE_DOG.replace("-18 18", "-5000 5000"), "placeholder: 5000 N m"),
        (five_bar(0.04).replace(' forcerange="-1.5 1.5"', ""), "has no limit on a robot of 1.68 kg. Standing takes"),
        (urdf("quadruped", ranges=60), "limits of -90 to 90 rad, which look like degrees"),
    ],
    ids=["effort", "gear", "unlimited", "degrees"],
)
def test_a_number_that_cannot_be_meant_is_named(checked, text, words):
    (warning,) = checked(text).warnings
    assert words in warning


def test_mjcf_that_faces_backwards_is_told_the_flags_unless_it_has_a_direction(checked):
    spec = mujoco.MjSpec.from_string(DOG)
    spec.worldbody.first_body().quat = 0, 0, 0, 1
    spec.keys[0].qpos = np.r_[0, 0, 0.3, 0, 0, 0, 1, np.array(spec.keys[0].qpos)[7:]]
    spec.compile()  # or MuJoCo 3 cannot write it
    assert "it needs --up z --forward -x." in checked(spec.to_xml()).warnings[0]
    assert not checked(spec.to_xml(), direction=180).warnings


def test_a_urdf_that_was_kept_as_in_ros_is_not_then_told_to_turn(checked):
    assert not checked(urdf("folded on wheels", np.diag([-1, -1, 1]))).warnings


def test_one_that_starts_on_its_belly_is_told_so(checked):
    assert "starts with its trunk on the ground" in checked(urdf("flat hexapod"), pose="*:0").warnings[0]


def test_a_wheeled_base_with_arms_is_not_told_that_it_lies(checked):
    parts = [link("trunk", '<box size="0.3 0.15 0.5"/>', at="0 0 0.25", mass=3)]
    for name, (x, y) in CORNERS.items():
        parts += joint(name, "trunk", f"{x} {y} -0.08", kind="continuous"), link(name, '<sphere radius="0.04"/>')
    for side, y in (("left", 0.1), ("right", -0.1)):
        parts += joint(side, "trunk", f"0 {y} 0.45"), rod(side, 0, -0.2)
        parts += joint(f"{side}_elbow", side, "0 0 -0.2"), rod(f"{side}_elbow", 0.15, -0.1)
    found = checked(f'<robot name="r">{"".join(parts)}</robot>')
    assert found.reason is None and "It has legs" not in " ".join(found.warnings)


def test_one_with_a_limp_leg_keeps_its_fall_rule(checked):
    assert checked(urdf("quadruped").replace('effort="1.5"', 'effort="0"', 3)).choices["fall_height"] != "none"


@pytest.mark.parametrize(("drop", "expected"), [(0.1, posture.UPRIGHT), (0.3, posture.UNDER_FLOOR)])
def test_a_trunk_is_under_the_floor_when_its_shape_is_wherever_its_mass_lies(drop, expected):
    trunk = '<freejoint/><inertial pos="0 0 -0.2" mass="1" diaginertia="1 1 1"/><geom type="box" size="0.1 0.1 0.02"/>'
    world = f'<geom type="plane" size="0 0 1"/><body pos="0 0 0.2">{trunk}</body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{world}</worldbody></mujoco>")
    body, data = Body(model, trees=[0]), mujoco.MjData(model)
    data.qpos[2] -= drop
    mujoco.mj_kinematics(model, data)
    sim, _state = posture.start_in_python(body, data, posture.STATE_SIZE)
    assert posture.judge_posture(posture.make_posture(body, (1, 0), None, None), sim, 0.0, np.inf) == expected
