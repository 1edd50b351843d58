import numpy as np
import pytest

from sweeprun import UsageError, compat
from sweeprun.errors import InvalidRobot
from tests.task.bodies import DOG, cart, drone
from tests.task.test_loads import SLED

DRIVEN = cart(drive='<motor ctrlrange="-0.2 0.2"/>')


def after(env, steps, action=0.0, seed=0):
    env.reset(seed=seed)
    for _ in range(steps):
        observation, *_, info = env.step(np.full(env.action_space.shape, action, np.float32))
    return observation, info, env.unwrapped.data


def test_a_payload_and_weak_motors_change_the_acceleration_as_newton_says(make):
    usual, loaded, weak = (
        after(make(DRIVEN, **k), 10, 1)[2].qvel[0] for k in ({}, {"payload": 5}, {"motor_strength": 0.5})
    )
    inertia = 4.2 + 4 * (0.003 / 0.07**2 + 0.4 * 0.3)
    assert loaded / usual == pytest.approx(inertia / (inertia + 5), rel=0.02) and weak / usual == pytest.approx(
        0.5, rel=0.02
    )


def test_friction_limits_the_acceleration(make):
    assert after(make(DRIVEN, friction=0.05), 25, 1)[2].qvel[0] == pytest.approx(0.05 * 9.81, rel=0.1)


@pytest.mark.parametrize("timestep", [0.002, 0.004, 0.008, 0.02, 0.04])
@pytest.mark.parametrize("latency", [0.003, 0.01, 0.04, 0.11, 0.12])
def test_latency_delays_the_controls_by_just_that_on_any_timestep(make, latency, timestep):
    env = make(SLED.replace("0.004", str(timestep)), latency=latency, reset_noise_scale=0)
    assert after(env, 10, 1)[2].qvel[0] == pytest.approx(3 * (0.4 - latency))


def test_a_payload_on_one_body_is_as_hard_to_move_as_it_is_heavy(make):
    env = make(drone(), payload=0.8, reset_noise_scale=0, action_range=1)
    for action in (-1, 1):
        env.reset(seed=0)
        data = env.unwrapped.data
        data.qpos[2] = 5
        env.step(np.full(4, action, np.float32))
        assert data.qvel[2] / data.time == pytest.approx(data.actuator_force.sum() / 1.6 - 9.81)
    assert after(make(SLED, payload=4, reset_noise_scale=0), 10, 1)[2].qvel[0] == pytest.approx(0.4)


DC = 'motorconst="0.5" resistance="2"'
DRIVES = {
    "motor": '<motor {} ctrlrange="-2 2"/>',
    "capped servo": '<position {} kp="9" kv="1" forcerange="-1 1"/>',
    "velocity": '<velocity {} kv="2" ctrlrange="-3 3"/>',
    "intvelocity": '<intvelocity {} kp="5" actrange="-1 1" ctrlrange="-3 3"/>',
    "damper": '<damper {} kv="2" ctrlrange="0 1"/>',
    "cylinder": '<cylinder {} area="2" timeconst="0.1" ctrlrange="0 1"/>',
    "muscle": '<muscle {} force="6" lengthrange="-3 3"/>',
    "default muscle": '<muscle {} scale="1e-8" lengthrange="-3 3"/>',
    "capped tendon": '<motor tendon="capped" ctrlrange="-9 9"/>',
    "dc volts": f'<dcmotor {{}} {DC} ctrlrange="-9 9"/>',
    "dc inductance": f'<dcmotor {{}} {DC} inductance="0.1" ctrlrange="-9 9"/>',
    "dc torque": f'<dcmotor {{}} {DC} input="ff" controller="0 0 0 0 0 50" saturation="3" ctrlrange="-3 3"/>',
    "dc servo": f'<dcmotor {{}} {DC} input="pos" controller="4 9 1 0 0 50"/>',
    "pid": '<pid {} kp="4" ki="9" kv="1" input="pos vel ff" velrange="-1 1" ffrange="-2 2"/>',
}
# A wheel too heavy for any of them to change its motion, so that each meets the same motion at any strength.
FLYWHEEL = """<mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 1"><freejoint/><geom size="0.5" mass="1e9"/><body><joint name="j" armature="1e9" range="-90 90"/>
<geom size="0.1"/></body></body></worldbody>{}<actuator>{}</actuator></mujoco>"""
CAPPED = '<tendon><fixed name="capped" actuatorfrcrange="-1 1"><joint joint="j" coef="1"/></fixed></tendon>'


@pytest.mark.parametrize("kind", DRIVES)
def test_motor_strength_is_a_factor_on_the_force_of_every_kind_of_actuator(make, kind):
    drive = DRIVES[kind].format('joint="j"')
    xml = FLYWHEEL.format(CAPPED * ("tendon" in kind), drive)
    if kind.startswith(("dc", "pid", "capped tendon")) and not compat.has_dc_motors():
        pytest.skip("this MuJoCo lacks it")

    def torques(**kwargs):
        (env := make(xml, control="direct", action_range=0.5, reset_noise_scale=0, **kwargs)).reset(seed=0)
        env.unwrapped.data.qvel[-1] = 0.5
        for action in (0.25, 1.0, 1.0):
            env.step(np.full(env.action_space.shape, action, np.float32))
            yield env.unwrapped.data.qfrc_actuator[-1]

    usual, late = np.array([*torques()]), np.array([*torques(latency=0.015)])
    assert np.abs(usual).min() > 0.01
    assert [*torques(motor_strength=0.3)] == pytest.approx(0.3 * usual, rel=1e-4)
    assert [*torques(motor_strength=2, latency=0.015)] == pytest.approx(2 * late, rel=1e-4)


def test_motor_strength_is_refused_where_it_would_do_nothing(make):
    plugin = '<plugin joint="j" plugin="mujoco.pid" ctrlrange="-1 1"><config key="kp" value="4"/></plugin>'
    xml = FLYWHEEL.format('<extension><plugin plugin="mujoco.pid"/></extension>', plugin)
    with pytest.raises(InvalidRobot, match="motor_strength cannot scale actuator number 1"):
        make(xml, motor_strength=0.5)


def test_noise_changes_what_is_seen_and_a_push_what_is(make):
    (clean, _, calm), (noisy, _, same) = (after(make(DOG, noise=each), 5) for each in (0, 0.05))
    assert (calm.qpos == same.qpos).all() and 0.01 < np.abs(noisy - clean).mean() < 1
    before, pushed = (np.hypot(*after(make(DOG, push=0.7), steps)[2].qvel[:2]) for steps in (49, 50))
    assert before < 0.02 and pushed == pytest.approx(0.7, abs=0.02)


def test_a_range_is_drawn_for_each_episode_and_each_env_has_its_own(make):
    env, other = (make(DRIVEN, payload="1:5") for _ in range(2))
    masses = [after(env, 1, seed=seed)[2] and env.unwrapped.model.body_mass[1] for seed in (0, 1, 2, 0)]
    assert len(set(masses)) == 3 and all(4 < mass < 8 for mass in masses) and other.unwrapped.model.body_mass[1] == 3


@pytest.mark.parametrize("kwargs", [{"payload": -1}, {"friction": "2:1"}, {"latency": "soon"}])
def test_a_bad_condition_is_named(make, kwargs):
    with pytest.raises(UsageError, match=next(iter(kwargs))):
        make(DOG, **kwargs)
