import inspect
import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.registration import load_env_creator
from gymnasium.utils.env_checker import check_env

from sweeprun.errors import InvalidRobot
from sweeprun.task.make import make_env
from sweeprun.task.registry import BUILT_IN
from tests.support import FIRECRACKER, ROBOTS, WORM
from tests.task.bodies import LOCOMOTION


@pytest.fixture
def make(tmp_path):
    def made(xml, env=LOCOMOTION, **kwargs):
        (tmp_path / "robot.xml").write_text(xml)
        return make_env(env, tmp_path / "robot.xml", kwargs)

    return made


def floating(joints, extra="", timestep=0.01):
    return f"""<mujoco><option timestep="{timestep}" gravity="0 0 0"/><worldbody>{extra}
    <body pos="0 0 1" euler="0 0 0">{joints}<geom size="0.1" mass="3"/>
    <body pos="0.5 0 0"><joint name="arm" armature="1"/><geom size="0.1" mass="1"/></body></body></worldbody>
    <actuator><motor joint="arm" ctrlrange="2 6"/></actuator></mujoco>"""


@pytest.mark.filterwarnings("ignore:.*A Box observation space m")
@pytest.mark.parametrize("name", ["crawler4", "strider2"])
def test_it_passes_gymnasiums_checker(name):
    env = gymnasium.make(LOCOMOTION, xml_file=ROBOTS / f"{name}.xml")
    check_env(env.unwrapped, skip_render_check=True)
    assert env.action_space == gymnasium.spaces.Box(-1, 1, (env.unwrapped.model.nu,))


@pytest.mark.parametrize("env", [LOCOMOTION, "sweeprun/March-v0"])
def test_an_env_that_is_given_urdf_says_how_to_convert_it(env):
    with pytest.raises(InvalidRobot, match=r"`sweeprun convert \S+pup\.urdf -o pup/`"):
        gymnasium.make(env, xml_file=ROBOTS / "pup.urdf")


@pytest.mark.parametrize("imports", ["sweeprun, gymnasium", "gymnasium, sweeprun"])
def test_it_is_registered_whichever_is_imported_first(imports):
    code = f"import {imports}; print(gymnasium.make({LOCOMOTION!r}).action_space.shape)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(1,)\n"


@pytest.mark.parametrize(("timestep", "frames", "steps"), [(0.002, 20, 500), (0.003, 13, 513), (0.1, 1, 200)])
def test_an_episode_lasts_twenty_seconds_whatever_the_timestep(make, timestep, frames, steps):
    env = make(floating("<freejoint/>", timestep=timestep))
    env.reset(seed=0)
    ends = [env.step(np.zeros(1))[2:4] for _ in range(steps)]
    assert env.unwrapped.frame_skip == frames
    assert ends == [(False, False)] * (steps - 1) + [(False, True)]


def test_the_reward_is_the_robots_metres_less_the_cost_and_props_do_not_count(make):
    prop = '<body pos="0 5 0"><freejoint/><geom size="0.1" mass="99"/></body>'
    env = make(floating('<joint type="slide" axis="1 0 0"/>', prop), reset_noise_scale=0)
    observation, _ = env.reset(seed=0)
    assert observation.shape == (3,)  # the arm's angle and two velocities
    env.unwrapped.data.qvel[[0, 6]] = -50, 2
    rewards = [env.step(np.array([0.5]))[1] for _ in range(25)]
    assert sum(rewards) == pytest.approx(2.0 - 0.01 * 1.0 * 0.25)


@pytest.mark.parametrize(("action", "ctrl"), [(-1, 2), (0, 4), (0.5, 5), (7, 6)])
def test_actions_map_onto_the_control_range(make, action, ctrl):
    env = make(floating("<freejoint/>"))
    env.reset(seed=0)
    env.step(np.array([action]))
    assert env.unwrapped.data.ctrl[0] == ctrl


@pytest.mark.parametrize(
    ("xml", "seen"),
    [
        (floating("<freejoint/>"), [2, 3, 4, 5, 6, 7]),
        (floating('<joint type="slide" axis="0 0 1"/><joint type="slide" axis="1 1 0"/><joint/>'), [0, 2, 3]),
        # Its own z is the world's x.
        (floating('<joint type="slide" axis="0 0 1"/>').replace('euler="0 0 0"', 'euler="0 90 0"'), [1]),
    ],
)
def test_the_observation_leaves_out_where_on_the_ground_it_is(make, xml, seen):
    env = make(xml)
    observation, _ = env.reset(seed=0)
    data = env.unwrapped.data
    assert observation.tolist() == [*data.qpos[seen], *data.qvel]


def test_a_fall_ends_the_episode_only_when_asked(make):
    dropped = WORM.replace('pos="0 0 0.06"', 'pos="0 0 1"')
    for kwargs, ends in (({}, False), ({"fall_height": 0.5}, True)):
        env = make(dropped, **kwargs)
        env.reset(seed=0)
        assert any(env.step(np.zeros(1))[2] for _ in range(20)) == ends


@pytest.mark.parametrize("env_id", [LOCOMOTION, "HalfCheetah-v5"])
def test_a_blow_up_ends_the_episode_and_its_teleport_is_not_paid(make, env_id, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    env = make(FIRECRACKER, env_id)
    for count in (1, 2):
        before, _ = env.reset(seed=0)
        env.unwrapped.data.qpos[0] = -50
        mujoco.mj_forward(env.unwrapped.model, env.unwrapped.data)
        observation, reward, terminated, _, _ = env.step(np.ones(1, np.float32))
        assert env.unwrapped.data.qpos[0] == 0, "MuJoCo should have put it back at the start"
        assert (reward, terminated, env.unstable_steps) == (0, True, count)
        assert observation is before


@pytest.mark.parametrize("task", [task for task in BUILT_IN if not task.parts], ids=lambda task: task.id)
def test_a_task_lists_the_installed_envs_kwargs_with_their_defaults(task):
    parameters = inspect.signature(load_env_creator(gymnasium.spec(task.id).entry_point)).parameters
    theirs = {
        name: list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        for name, parameter in parameters.items()
        if name not in ("xml_file", "default_camera_config", "kwargs", "rendering")
    }
    assert task.with_defaults({}) == theirs
