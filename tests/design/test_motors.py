"""Motors and loads, against closed forms."""

import math

import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun import compat
from sweeprun.design.order import read_motors
from sweeprun.design.workshop import built
from sweeprun.results.loads import conclusions
from sweeprun.robot.reading import Reading
from sweeprun.task.evaluation.loads import Loads
from sweeprun.task.evaluation.tape import Tape
from sweeprun.task.model.body import Body
from tests.design.models import compiled

MOTORS = """[motors.m]
peak_torque = 2
no_load_speed = 100
continuous_torque = 0.5
rotor_inertia = 1e-4
mass = 0.3
torque_constant = 0.1
resistance = 0.2
[joints]
arm = { motor = "m", ratio = 5 }"""
# A 2 kg weight on a level arm of 0.25 m, which takes 4.905 N m to hold.
CRANE = """<mujoco><option timestep="0.001" integrator="implicitfast" gravity="0 0 {}"/><worldbody><body name="base">
<joint type="slide" axis="1 0 0"/><joint axis="0 0 1"/>
<geom size="0.1" mass="1e6" contype="0"/><body><joint name="arm" axis="0 -1 0"/>
<geom pos="0.25 0 0" size="0.01" mass="2" contype="0"/></body></body></worldbody>
<actuator><motor joint="arm" ctrlrange="-1 1"/></actuator></mujoco>"""


@pytest.fixture
def crane(tmp_path):
    def fit(gravity=-9.81, motors=MOTORS):
        (path := tmp_path / "motors.toml").write_text(motors)
        robot = sweeprun.Robot.from_xml(CRANE.format(gravity))
        return compiled(built(robot, Reading(), fittings=read_motors(str(path)).fittings))

    return fit


def played(model, control, steps):
    tape, loads = Tape(model, data := mujoco.MjData(model)), Loads(Body(model))
    with tape.recording():
        for _ in range(steps):
            data.ctrl[:] = control(data)
            mujoco.mj_step(model, data, 2)
            tape.end_control_step()
    loads.add(tape.take())
    return data, loads


def test_the_ratio_trades_speed_for_torque_and_the_motor_has_mass(crane):
    model = crane(gravity=0)
    assert model.dof_armature[2] == pytest.approx(25e-4) and model.body("base").mass[0] == pytest.approx(
        1e6 + 0.3, abs=0.5
    )
    data, loads = played(model, lambda _: 99, 2000)
    (joint,) = loads.details()["joints"]
    assert data.qvel[2] == pytest.approx(20, rel=1e-3) and joint["peak_torque"] == pytest.approx(10, rel=0.01)
    assert joint["peak_power"] == pytest.approx(10 * 20 / 4, rel=0.01) and joint["saturation"] > 0.99


def test_a_held_weight_costs_only_heat(crane):
    _, loads = played(crane(), lambda _: 4.905, 200)
    metrics = loads.metrics()
    assert metrics["rms_torque"] == pytest.approx(4.905, rel=1e-3) and metrics["saturation"] == 0
    assert metrics["thermal_load"] == pytest.approx(4.905 / 2.5, rel=1e-3)
    assert metrics["electrical_energy"] == pytest.approx((4.905 / 5 / 0.1) ** 2 * 0.2 * 0.4, rel=1e-3)
    assert "would overheat: arm (4.9" in conclusions(loads.details())[1]


def test_a_lifted_weight_takes_its_potential_and_kinetic_energy(crane):
    data, loads = played(crane(), lambda _: 6, 150)
    gained = 2 * 9.81 * 0.25 * math.sin(data.qpos[2]) + (2 * 0.25**2 + 25e-4) * data.qvel[2] ** 2 / 2
    assert loads.details()["joints"][0]["mean_power"] * 0.3 == pytest.approx(gained, rel=0.01) and gained > 1


def test_torque_falls_along_the_curve_past_a_corner(crane):
    if not compat.has_dc_motors():
        pytest.skip("this MuJoCo has no DC motor, so there is no corner")
    _, loads = played(crane(gravity=0, motors=MOTORS.replace("mass", "corner_speed = 60\nmass")), lambda _: 99, 400)
    speeds, torques = np.array(loads.details()["joints"][0]["points"]).T
    assert torques == pytest.approx(np.interp(speeds, (12, 20), (10, 0)), abs=0.11) and speeds.max() > 19


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("peak_torque = 2", "", "needs a peak_torque"),
        ("peak_torque", "peek_torque", "Did you mean 'peak_torque'"),
        ("= 100", "= -1", "zero or more"),
        ('motor = "m"', 'motor = "n"', "unknown motor"),
        ("resistance = 0.2", "", "both torque_constant and resistance"),
        ("[joints]", "[joints", "line 9"),
    ],
)
def test_a_bad_file_of_motors_names_the_cause(crane, old, new, complaint):
    with pytest.raises(sweeprun.UsageError, match=complaint):
        crane(motors=MOTORS.replace(old, new))
