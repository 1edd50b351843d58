"""The figures of episodes that end early, and the feet's forces against MuJoCo's own."""

import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun.design.order import read_motors
from sweeprun.design.workshop import built
from sweeprun.robot.reading import Reading
from sweeprun.task.evaluation.loads import Loads
from sweeprun.task.evaluation.tape import Tape
from sweeprun.task.model.feet import find_feet
from tests.task.bodies import DOG

# A post that a push topples, with a wheel whose motor holds a steady torque against a stop.
POST = """<mujoco><option timestep="0.004"/><worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 0.5"><freejoint/><geom type="box" size="0.1 0.1 0.5" mass="50"/>
<body><joint name="wheel" axis="0 0 1" range="-0.01 0.01" armature="0.1"/><geom size="0.05" mass="1"/></body></body>
</worldbody><actuator><motor joint="wheel" ctrlrange="-1 1"/></actuator></mujoco>"""
MOTOR = """[motors.only]
peak_torque = 1
no_load_speed = 1000
motor_constant = 0.1
[joints]
wheel = { motor = "only", ratio = 1 }"""


@pytest.mark.parametrize("push", [0, 3])
def test_a_fall_saves_no_electrical_energy(player, tmp_path, push):
    (path := tmp_path / "motors.toml").write_text(MOTOR)
    xml = built(sweeprun.Robot.from_xml(POST), Reading(), fittings=read_motors(str(path)).fittings).xml
    playing = player(xml, control="direct", reset_noise_scale=0, episode_seconds=6, push=push, max_tilt=30)
    episode = playing.play(lambda _: np.ones(1, np.float32))
    metrics = playing.metrics([episode])
    assert episode.terminated == bool(push)
    assert metrics["electrical_energy"] == pytest.approx((1 / 0.1) ** 2 * 6, rel=0.01)
    assert metrics["energy"] == episode.work


def shaken(model, data, seed):
    """The tape of an episode, and the force on each link after each step."""
    rng, forces, force = np.random.default_rng(seed), np.zeros((120, model.nbody)), np.zeros(6)
    tape, rest = Tape(model, data), data.ctrl.copy()
    with tape.recording():
        for on_links in forces:
            data.ctrl[:] = rest + rng.uniform(-1, 1, model.nu)
            mujoco.mj_step(model, data)
            tape.end_control_step()
            for index, bodies in enumerate(model.body_weldid[model.geom_bodyid[data.contact.geom]]):
                mujoco.mj_contactForce(model, data, index, force)
                on_links[bodies] += force[0] * (0 in bodies)
    return tape.take(), forces


@pytest.mark.parametrize(
    ("integrator", "episodes"), [*((name, 1) for name in mujoco.mjtIntegrator.__members__), ("mjINT_EULER", 12)]
)
def test_a_foots_peak_is_the_highest_that_it_bore_though_the_solver_stops_early(player, integrator, episodes):
    playing = player(DOG)
    playing.env.reset(seed=0)
    model, data, stance = playing.env.unwrapped.model, playing.env.unwrapped.data, playing.watcher.stance
    model.opt.iterations, model.opt.integrator = 1, getattr(mujoco.mjtIntegrator, integrator)
    loads, peaks = Loads(stance), []
    for seed in range(episodes):
        playing.env.reset(seed=seed)
        take, forces = shaken(model, data, seed)
        loads.add(take)
        peaks.append(forces.max(axis=0))
    expected = np.max(peaks, axis=0)[[foot.body for foot in find_feet(stance)]]
    assert expected.size == 4 and expected.min() > 0
    assert [foot["peak_force"] for foot in loads.details()["feet"]] == pytest.approx(expected, rel=1e-6)
