"""Fitting motors, together with each other feature."""

import re

import mujoco
import numpy as np
import pytest

from sweeprun import Robot, UsageError
from sweeprun.design.order import Fitting, Motor, read_motors
from sweeprun.design.workshop import built
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from sweeprun.study.search.maker import Maker
from sweeprun.task.model.drives import ratings_of
from tests.design.models import PUP, assert_same, changed, compiled, made, model_of, xml_of
from tests.support import ROBOTS

URDF, MOTORS = ROBOTS / "pup.urdf", ROBOTS / "motors.toml"
SAMPLE = read_motors(MOTORS)
LEG = """<mujoco><option timestep="0.004"/><default>{default}</default><worldbody>
<body name="trunk"><freejoint/><geom size="0.1"/><site name="a" pos="0 0 0.1"/>
<body pos="0.3 0 0"><joint name="knee" axis="0 1 0" armature="0.01"/><geom size="0.02"/><site name="b" pos="0 0 0.1"/>
<body pos="0.1 0 0"><joint name="ankle" axis="0 1 0"/><geom size="0.02"/><site name="c" pos="0 0 0.1"/></body>
</body></body></worldbody>
<tendon><spatial name="short"><site site="a"/><site site="b"/></spatial>
<spatial name="long"><site site="a"/><site site="c"/></spatial></tendon>
<actuator>{actuators}</actuator></mujoco>"""
SERVO = '<position name="servo" joint="knee" kp="30" forcerange="-20 20"/>'
needs_actuator_rotors = pytest.mark.skipif(not hasattr(mujoco.MjsActuator, "armature"), reason="this MuJoCo has none")


def leg(actuators=SERVO, default=""):
    return LEG.format(default=default, actuators=actuators)


def fitted(xml, pattern="*", motor="medium"):
    return changed(xml, fittings=[Fitting(pattern, SAMPLE.motors[motor], 7)])


def mass(robot):
    return compiled(robot).body_mass.sum()


def peaks(robot):
    ratings = ratings_of(compiled(robot))
    return [ratings[name].peak for name in ("front_left_hip", "front_left_knee")]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="robot.xml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def with_lines(saved):
    return lambda *lines: saved("\n".join([MOTORS.read_text().partition("[joints]")[0], "[joints]", *lines]), "m.toml")


def test_choosing_the_files_own_motor_changes_nothing():
    robot = made(URDF, {"motor:*_knee": "medium"}, MOTORS)
    assert peaks(robot) == pytest.approx([18.2, 18.2])
    assert mass(robot) == pytest.approx(9.4, rel=1e-5)
    assert xml_of(robot) == xml_of(made(URDF, {"size": 1}, MOTORS))


def test_a_search_of_some_joints_starts_from_the_files_own_motor(with_lines):
    vary = {"motor:*_knee": ["small", "large"], "ratio:*_knee": (4, 9)}
    assert Maker(URDF, vary, MOTORS, Reading()).unchanged() == {"motor_knee": "medium", "ratio_knee": 7}
    mixed = with_lines('"*" = "medium"', '"front_*" = "large"')
    assert Maker(URDF, vary, mixed, Reading()).unchanged() == {"ratio_knee": 1}


def test_choices_of_motor_and_ratio_meet_on_each_joint():
    robot = made(URDF, {"motor:*_knee": "large", "motor:*": "small", "ratio:front_*": 10}, MOTORS)
    assert peaks(robot) == pytest.approx([13, 50])
    assert mass(robot) == pytest.approx(4.6 + 8 * 0.25 + 4 * 0.75, rel=1e-5)


def test_a_ratio_is_varied_though_a_later_line_overrides_its_own(with_lines):
    motors = with_lines('"*_knee" = "small"', '"*" = { motor = "medium", ratio = 7 }')
    assert peaks(made(URDF, {"ratio:*_knee": 4}, motors)) == pytest.approx([18.2, 10.4])


def test_a_narrower_line_stays_an_exception_to_a_varied_one(with_lines):
    motors = with_lines('"*" = "medium"', '"*_knee" = { motor = "medium", ratio = 7 }')
    assert peaks(made(URDF, {"ratio:*": 4}, motors)) == pytest.approx([10.4, 18.2])


@pytest.mark.parametrize(
    ("vary", "complaint"),
    [
        ({"ratio:*_hip": 4}, "which has no motor"),
        ({"ratio:*_knee": 4, "ratio:front_*": 5}, "both choose for front_left_knee"),
        ({"ratio:front_*e*e": 4, "ratio:*_ankle": 5}, "matches no joint"),
        ({"ratio:front_*nee": 4, "ratio:front_l*nee": 5, "ratio:front_r*nee": 6}, "take every joint"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(with_lines, vary, complaint):
    with pytest.raises(UsageError, match=complaint):
        made(URDF, vary, with_lines('"*_knee" = "small"'))


@pytest.mark.parametrize("motor", ["small", "medium", "large"])
@pytest.mark.parametrize(
    ("change", "factor", "structure"),
    [("size", 0.5, 4.6 / 8), ("length:*_thigh", 1.5, 4.6 + 4 * 0.2 * 0.5), ("mass:*", 2, 9.2)],
)
def test_a_motor_weighs_the_same_on_any_limb(saved, motor, change, factor, structure):
    at_once = made(URDF, {change: factor, "motor:*": motor}, MOTORS)
    assert mass(at_once) == pytest.approx(structure + 12 * SAMPLE.motors[motor].mass, rel=1e-4)
    best = saved(xml_of(made(URDF, {"motor:*": motor}, MOTORS)))
    assert_same(xml_of(made(best, {change: factor})), xml_of(at_once))


def test_a_template_takes_motors_and_changes_as_a_file_does(saved):
    template = saved(PUP.replace('value="4.4"', 'value="{{ trunk }}"'), "pup.urdf")
    vary = {"length:*_thigh": 1.2, "mass:*_shin": 2, "damping:*": 3, "motor:*_knee": "large"}
    assert_same(xml_of(made(template, {"trunk": 4.4, **vary}, MOTORS)), xml_of(made(URDF, vary, MOTORS)))


@pytest.mark.parametrize(("first", "second"), [("large", "large"), ("large", "small"), ("small", "large")])
def test_a_second_motor_takes_the_place_of_the_first(saved, first, second):
    best = saved(xml_of(made(URDF, {"motor:*": first, "ratio:*": 9, "length:*_thigh": 0.8}, MOTORS)))
    once = made(URDF, {"motor:*": second, "length:*_thigh": 0.8}, MOTORS)
    assert_same(xml_of(made(best, {"motor:*": second}, MOTORS)), xml_of(once))


def test_a_motor_with_no_line_keeps_the_ratio_that_its_joint_has(saved, with_lines):
    best = saved(xml_of(made(URDF, {"ratio:*": 9}, MOTORS)))
    robot = made(best, {"motor:*_knee": "large"}, with_lines())
    assert peaks(robot) == pytest.approx([23.4, 45])
    assert mass(robot) == pytest.approx(9.4 + 4 * 0.35, rel=1e-5)


@pytest.mark.parametrize(("vary", "motors"), [({"size": 1.2}, None), ({"motor:*": "small"}, MOTORS)])
def test_motors_whose_file_lacks_their_masses_are_not_weighed_wrongly(saved, vary, motors):
    whole = xml_of(made(URDF, {"motor:*": "large"}, MOTORS))
    with pytest.raises(UsageError, match="Make it again from the robot that it came from"):
        made(saved(re.sub('<numeric name="sweeprun/mount/.*?/>', "", whole)), vary, motors)


def test_a_motor_of_unknown_mass_weighs_what_it_replaces():
    robot = built(Robot.from_path(URDF), Reading(), fittings=[Fitting("*", Motor(2, 200), 7, replaces=0.4)])
    assert mass(robot) == pytest.approx(9.4, rel=1e-5)


def test_a_new_rotor_replaces_the_old_armature():
    assert model_of(fitted(leg())).joint("knee").armature == pytest.approx(8e-5 * 49)


@needs_actuator_rotors
def test_nothing_of_the_old_motor_is_inherited():
    old = leg(default='<position armature="0.02" damping="0.3" timeconst="0.1"/>')
    assert_same(fitted(old), fitted(leg()))


@needs_actuator_rotors
def test_a_delay_is_kept_wherever_it_was_written():
    delay = 'delay="0.02" nsample="5"'
    for old in (leg(SERVO.replace("/>", f" {delay}/>")), leg(default=f"<position {delay}/>")):
        assert model_of(fitted(old)).actuator_delay == pytest.approx([0.02])


def test_a_sensor_of_the_old_actuator_watches_the_new():
    old = leg().replace("</mujoco>", '<sensor><actuatorfrc actuator="servo"/></sensor></mujoco>')
    assert model_of(fitted(old)).sensor_objid.tolist() == [0]


def test_a_motor_takes_the_place_of_tendons_actuators_or_is_refused():
    pulled = '<muscle tendon="{}" force="50" lengthrange="0.2 0.5"/>'
    assert model_of(fitted(leg(pulled.format("short") * 2))).nu == 1
    assert model_of(fitted(leg(pulled.format("long")))).actuator_trnid[:, 0].tolist() == [1, 2]
    with pytest.raises(InvalidRobot, match="drives joint 'knee' and joint 'ankle'"):
        fitted(leg(pulled.format("long")), "knee")


def test_joints_without_names_get_motors():
    assert model_of(fitted(re.sub('name="(knee|ankle)"', "", leg("")))).nu == 2


@pytest.mark.parametrize("timestep", [0.002, 0.004, 0.01])
@pytest.mark.parametrize("rotor", [0, 8e-5])
def test_a_motor_keeps_to_its_speed_limit_on_a_light_link(rotor, timestep):
    bare = leg('<motor joint="ankle" ctrlrange="-1 1"/>').replace('"0.004"', f'"{timestep}" gravity="0 0 0"')
    bare = bare.replace('armature="0.01"', 'armature="10"')
    model = model_of(changed(bare, fittings=[Fitting("*", SAMPLE.motors["medium"]._replace(rotor_inertia=rotor), 12)]))
    data, speeds = mujoco.MjData(model), []
    for step in range(400):
        data.ctrl = 99 * (-1) ** (step // 40)
        mujoco.mj_step(model, data)
        speeds.append(data.joint("ankle").qvel[0])
    assert np.abs(speeds).max() == pytest.approx(2400 * np.pi / 30 / 12, rel=0.12)


@pytest.mark.parametrize(
    ("keys", "watts"),
    [
        ("torque_constant = 0.1\nresistance = 0.2", 20),
        ("torque_constant = 0.1\nphase_resistance = 0.2", 30),
        ("motor_constant = 0.2", 25),
    ],
)
def test_the_heat_of_a_newton_metre_follows_from_each_kind_of_data_sheet(saved, keys, watts):
    path = saved(f'[motors.m]\npeak_torque = 2\nno_load_speed = 100\n{keys}\n[joints]\n"*" = "m"', "m.toml")
    assert ratings_of(model_of(changed(leg(), fittings=read_motors(path).fittings)))["knee"].heat == pytest.approx(
        watts
    )
