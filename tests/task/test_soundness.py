"""Models that load but are broken, and numbers that depended on how a model was written."""

import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun.robot.snapshot import standalone_files
from tests.support import ROBOTS
from tests.task.bodies import DOG, FLOOR, SERVO, TORQUE_DOG

TRUNK = '<geom type="box" size="0.22 0.07 0.05" mass="5"/>'
BROKEN = {
    "degrees": ('<compiler angle="radian"/>', "", "suspect_range", 'angle="radian"'),
    "millimetres": (TRUNK, '<geom type="box" size="220 70 50"/>', "suspect_model", "millimetres"),
    "sagging": ('kp="40"', 'kp="1"', "suspect_model", "cannot hold the stance"),
    "shaking": (SERVO, '<position kp="40" kv="40" forcerange="-99 99" inheritrange="1"/>', "suspect_model", "shakes"),
    "sprung": ("<freejoint/>", '<joint type="free" stiffness="50"/>', "suspect_model", "ties it to its start"),
    "jammed": (TRUNK, TRUNK.replace('0.07 0.05"', '0.2 0.2" conaffinity="1"'), "bad_start", "inside each other"),
    "far": (TRUNK, TRUNK + '<inertial pos="3 0 0" mass="5" diaginertia="1 1 1"/>', "suspect_model", "far outside"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_model_is_named_for_its_fault(check, fault):
    old, new, flag, words = BROKEN[fault]
    xml = DOG.replace(old, new).replace("implicitfast", "Euler", fault == "shaking")
    findings = check(xml, episode_seconds=1)
    assert flag in findings.flags and any(words in warning for warning in findings.warnings)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<actuator>", '<equality><weld name="stand" body1="trunk"/></equality><actuator>', "the weld 'stand'"),
        ("<motor ctrlrange", '<motor gear="0" ctrlrange', "no actuator can exert a force"),
        ('ctrlrange="-18 18"', 'ctrlrange="0 0"', '"0 0"'),
    ],
)
def test_one_that_cannot_move_is_invalid(check, old, new, cause):
    assert cause in check(TORQUE_DOG.replace(old, new)).reason


@pytest.mark.parametrize("path", sorted(ROBOTS.glob("*.xml")), ids=lambda path: path.stem)
def test_the_samples_get_no_warning(check, path):
    assert check(path.read_text(), "march", episode_seconds=1).warnings == []


@pytest.mark.parametrize("xml", [DOG.replace('" size', '"size'), DOG + "<mujoco/>"], ids=["no space", "second root"])
def test_syntax_that_mujoco_accepts_is_accepted(xml):
    assert mujoco.MjModel.from_xml_string(xml).nu == 12
    files = standalone_files(sweeprun.Robot.from_xml(xml), "robot.xml")
    assert mujoco.MjModel.from_xml_string(files["robot.xml"].decode()).nu == 12


def test_energy_is_metered_after_a_joints_own_limit(player):
    on_servos = DOG.replace('kp="40" forcerange="-18 18"', 'kp="200" forcerange="-8 8"')
    on_joints = DOG.replace('kp="40" forcerange="-18 18"', 'kp="200"').replace(
        "<joint axis", '<joint actuatorfrcrange="-8 8" axis'
    )
    measured = []
    for xml in (on_servos, on_joints):
        playing, rng = player(xml, episode_seconds=1, action_range=0.5), np.random.default_rng(0)
        measured.append(playing.metrics([playing.play(lambda _, rng=rng: rng.uniform(-1, 1, 12))]))
    assert measured[1]["energy"] == pytest.approx(measured[0]["energy"], rel=0.01) and measured[0]["energy"] > 10
    assert measured[1]["peak_torque"] == pytest.approx(8)


PID = """<extension><plugin plugin="mujoco.pid">
<instance name="p"><config key="kp" value="40"/></instance></plugin></extension>"""
ACTUATORS = {
    "position": 'position kp="40"',
    "filtered": 'position kp="40" timeconst="0.05"',
    "delayed": 'position kp="40" delay="0.1" nsample="30"',
    "intvelocity": 'intvelocity kp="40" actrange="-3 3" ctrlrange="-2 2"',
    "general": 'general gainprm="80" biastype="affine" biasprm="3 -40 0" gear="-1"',
    "motor": 'motor ctrlrange="-18 18"',
    "pid": 'pid kp="40"',
    "pid with a slew": 'pid kp="40" slewmax="2"',
    "dc servo": 'dcmotor motorconst="1" resistance="1" input="pos" controller="40 0 1"',
    "dc volts": 'dcmotor motorconst="1" resistance="1" ctrlrange="-24 24"',
    "plugin": 'plugin plugin="mujoco.pid" instance="p"',
}


@pytest.mark.parametrize("kind", ACTUATORS)
def test_zero_action_holds_the_stance_with_every_actuator(make, kind):
    xml = DOG.replace(SERVO, "").replace("<position ", f"<{ACTUATORS[kind]} ")
    xml = xml.replace("<default>", PID + "<default>", kind == "plugin")
    try:
        mujoco.MjModel.from_xml_string(xml)
    except ValueError:
        assert mujoco.__version__ < "4"
        pytest.skip("this MuJoCo has no such actuator")
    env = make(xml)
    env.reset(seed=0)
    for _ in range(25):
        env.step(np.zeros(env.action_space.shape, np.float32))
        assert np.abs(env.unwrapped.data.qpos - env.unwrapped.setup.stance.rest.qpos)[7:].max() < 0.25


@pytest.mark.filterwarnings("ignore:compiler attribute")
def test_generated_ground_keeps_the_floors_grip_the_keys_and_the_robots_mass(make):
    xml = DOG.replace(FLOOR, FLOOR.replace("/>", ' solmix="7"/>') + '<body mocap="true" pos="0 0 9"/>')
    xml = xml.replace("<compiler ", '<compiler settotalmass="14" boundmass="0.1" ').replace(
        "<key ", '<key mpos="0 0 8" '
    )
    own, model = (make(xml, **kwargs).unwrapped.model for kwargs in ({}, {"terrain": "stairs"}))
    assert model.body("trunk").subtreemass == pytest.approx(own.body("trunk").subtreemass)
    assert not hasattr(model, "geom_solmix") or model.geom_solmix[-1] == 7  # MuJoCo 4 has none


def test_a_specs_own_height_field_keeps_its_sides():
    spec = mujoco.MjSpec.from_string(DOG)
    spec.add_hfield(name="ramp", nrow=3, ncol=2, size=(1, 1, 1, 1), userdata=[0, 0.2, 0.4, 0.6, 0.8, 1])
    written = standalone_files(sweeprun.Robot.from_spec(spec), "robot.xml")["robot.xml"].decode()
    assert mujoco.MjModel.from_xml_string(written).hfield_data == pytest.approx(spec.compile().hfield_data)
