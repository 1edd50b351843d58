"""The compiled stepping loop against the real envs."""

import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from stable_baselines3.common.logger import Logger

import sweeprun
from sweeprun.settings import Settings
from sweeprun.task.make import prepare_process
from sweeprun.train.build import build_model
from tests.support import FIRECRACKER, ROBOTS, stock_xml
from tests.task.bodies import LOCOMOTION

prepare_process()

COMMON = {
    "frame_skip": 3,
    "forward_reward_weight": 2.5,
    "ctrl_cost_weight": 0.3,
    "reset_noise_scale": 0.03,
    "exclude_current_positions_from_observation": False,
    "max_episode_steps": 40,
}
CHANGED = {
    "Ant-v5": {"main_body": "aux_1", "contact_force_range": [-0.5, 30], "contact_cost_weight": 0.01},
    "HalfCheetah-v5": {},
    "Hopper-v5": {"healthy_state_range": [-2, 3], "healthy_angle_range": [-1, 1], "healthy_reward": 3},
    "Humanoid-v5": {
        "include_cvel_in_observation": False,
        "contact_cost_range": [0.01, 0.1],
        "healthy_z_range": [1.3, 2],
    },
    "Swimmer-v5": {},
    "Walker2d-v5": {"terminate_when_unhealthy": False, "healthy_z_range": [1.2, "inf"]},
}
PROP = '<body pos="1 1 0.3"><freejoint/><geom type="sphere" size="0.2"/></body></worldbody>'


def modified(xml):
    """Heavier, with another timestep and a prop."""
    text = xml.read_text().replace("</worldbody>", PROP).replace('type="capsule"', 'type="capsule" mass="2"')
    return text.replace('timestep="0.01"', 'timestep="0.007"').replace('timestep="0.002"', 'timestep="0.003"')


def collected(env_id, xml, kwargs, steps, *, compiled):
    """After two rollouts, whose actions are nearly all noise."""
    ppo = {"n_steps": steps // 2, "batch_size": steps // 2, "net_arch": [4]}
    model = build_model(Settings(env=env_id, env_kwargs=kwargs, preset="sb3", normalize=False, ppo=ppo), xml, [])
    assert model.cores == 1
    model.cores, rollouts = int(compiled), []
    model.set_logger(Logger(None, []))
    for _ in range(2):
        model.begin_episodes()
        model.collect()
        rollouts.append(copy.deepcopy(model._rollout))
    return model, rollouts


def assert_steps_alike(env_id, xml, kwargs, steps=150):
    """Returns the episodes that ended and the guard."""
    (real, expected), (twin, found) = (collected(env_id, xml, kwargs, steps, compiled=each) for each in (False, True))
    for theirs, ours in zip(expected, found, strict=True):
        assert np.array_equal(ours.samples.observations, theirs.samples.observations)
        assert np.array_equal(ours.terminated, theirs.terminated) and np.array_equal(ours.dones, theirs.dones)
        assert ours.rewards == pytest.approx(theirs.rewards, rel=1e-6, abs=1e-6)
        timed_out = theirs.dones & ~theirs.terminated
        assert np.array_equal(ours.final_observations[timed_out], theirs.final_observations[timed_out])
    assert np.array_equal(twin._exchange.observations, real._exchange.observations)
    episodes, guard, real_guard = list(real.ep_info_buffer), twin.monitors[0].env, real.monitors[0].env
    assert [each["l"] for each in twin.ep_info_buffer] == [each["l"] for each in episodes]
    assert [each["r"] for each in twin.ep_info_buffer] == pytest.approx([each["r"] for each in episodes], abs=1e-4)
    assert (guard.episodes, guard.unstable_steps) == (real_guard.episodes, real_guard.unstable_steps)
    assert guard.take_earnings() == pytest.approx(real_guard.take_earnings(), abs=1e-3)
    return episodes, guard


@pytest.mark.parametrize("env_id", CHANGED)
def test_gymnasiums_envs_as_they_come(env_id):
    assert_steps_alike(env_id, stock_xml(env_id), {})


@pytest.mark.parametrize("env_id", CHANGED)
def test_gymnasiums_envs_with_other_kwargs_and_bodies(env_id, tmp_path):
    (tmp_path / "robot.xml").write_text(modified(stock_xml(env_id)))
    episodes, _ = assert_steps_alike(env_id, tmp_path / "robot.xml", {**COMMON, **CHANGED[env_id]})
    assert len(episodes) >= 3


@pytest.mark.parametrize("name", ["crawler6", "strider3"])
def test_the_default_task(name, tmp_path):
    muscles = '<general dyntype="filter" dynprm="0.05" ctrlrange="-0.5 2" gear="9" joint='
    (tmp_path / "robot.xml").write_text(modified(ROBOTS / f"{name}.xml").replace("<motor joint=", muscles, 2))
    kwargs = {"control_dt": 0.03, "episode_seconds": 1, "ctrl_cost_weight": 0.5, "fall_height": 0.85}
    assert_steps_alike(LOCOMOTION, ROBOTS / f"{name}.xml", {})
    assert len(assert_steps_alike(LOCOMOTION, tmp_path / "robot.xml", kwargs)[0]) >= 3


@pytest.mark.parametrize(("env_id", "terrain"), [("walk", "gaps"), ("track", "auto"), ("reach", "rough")])
def test_the_tasks_whose_envs_are_compiled(env_id, terrain):
    episodes, _ = assert_steps_alike(env_id, ROBOTS / "biped.xml", {"terrain": terrain, "episode_seconds": 1})
    assert {episode["l"] == 25 for episode in episodes} == {True, False}, "both falls and time limits"


@pytest.mark.parametrize("env_id", [LOCOMOTION, "HalfCheetah-v5", "walk"])
def test_blow_ups(env_id, tmp_path):
    (tmp_path / "robot.xml").write_text(FIRECRACKER)
    _, guard = assert_steps_alike(env_id, tmp_path / "robot.xml", {}, steps=30)
    assert guard.unstable_steps >= 10


def test_shaping_is_paid_to_the_learner_and_is_no_part_of_a_score():
    kwargs, xml = {"episode_seconds": 1}, ROBOTS / "dog.xml"
    assert_steps_alike("march", xml, kwargs, 60)
    model, (rollout, _) = collected("march", xml, kwargs, 60, compiled=True)
    env, (episode, *_) = gymnasium.make("sweeprun/March-v0", xml_file=xml, **kwargs), model.ep_info_buffer
    env.reset(seed=0)
    _, rewards, _, _, infos = zip(*map(env.step, rollout.samples.actions[: episode["l"]]), strict=True)
    assert rollout.rewards[0, : episode["l"] - 1] == pytest.approx(rewards[:-1], abs=1e-6)
    assert episode["r"] == pytest.approx(sum(info["reward_forward"] + info["reward_fall"] for info in infos), abs=1e-6)
    assert episode["r"] == pytest.approx(sum(rewards) - sum(info["shaping"] for info in infos), abs=1e-6)
    assert episode["r"] != pytest.approx(sum(rewards), abs=1e-3)


def test_a_run_falls_back_with_a_notice_when_the_installed_env_differs(monkeypatch):
    monkeypatch.setattr(HopperEnv, "control_cost", lambda self, action: 7.0)
    notices = []
    model = build_model(Settings(env="Hopper-v5", ppo={"n_steps": 128}), stock_xml("Hopper-v5"), notices)
    model.set_logger(Logger(None, []))
    model.learn(128)
    assert "its rewards differ" in notices[0]
    assert all(episode["r"] < -4 * episode["l"] for episode in model.ep_info_buffer)


def test_the_result_does_not_depend_on_the_number_of_cores():
    def train(cores):
        settings = Settings(
            env=LOCOMOTION, n_envs=5, cores_per_job=cores, ppo={"n_steps": 64}, env_kwargs={"episode_seconds": 1}
        )
        model = build_model(settings, ROBOTS / "strider2.xml", [])
        model.set_logger(Logger(None, []))
        model.learn(900)
        return torch.nn.utils.parameters_to_vector(model.policy.parameters()).tolist()

    affinity = os.sched_getaffinity(0)
    assert train(1) == train(2) == train(3)
    assert os.sched_getaffinity(0) == affinity


def test_the_cache_follows_every_kernel_file_and_needs_no_writable_install_or_home(tmp_path):
    package = shutil.copytree(Path(sweeprun.__file__).parent, tmp_path / "site" / "sweeprun")
    (tmp_path / "home").write_text("a file, so nothing can be made in it")
    env = {**os.environ, "PYTHONPATH": str(package.parent), "SWEEPRUN_CACHE_DIR": str(tmp_path / "home" / "cache")}
    env.update(TMPDIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
    code = """if True:
        import numpy
        from sweeprun.train.fused import compiler
        @compiler.kernel
        def twice(x): return 2 * x
        assert twice(2) == 4
        print(compiler.CACHE.folder, len(twice.stats.cache_hits))"""
    (tmp_path / "site" / "use.py").write_text(code)

    def use():
        return subprocess.check_output([sys.executable, tmp_path / "site" / "use.py"], env=env, text=True).split()

    (folder, first_hits), again = use(), use()
    with (package / "train" / "fused" / "network.py").open("a") as callee:
        callee.write("# changed\n")
    changed_folder, changed_hits = use()
    assert (first_hits, again, changed_hits) == ("0", [folder, "1"], "0")
    assert changed_folder != folder
    assert not list((tmp_path / "site").rglob("*.nbi"))
