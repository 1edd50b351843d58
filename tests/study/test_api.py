"""The Python API, mostly through one warm sweep."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, Future, as_completed
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

import sweeprun
from sweeprun import Robot, Sweep, UsageError
from sweeprun.task.evaluation.playing import EVALUATION_SEED
from tests.support import (
    FIRECRACKER,
    HANGS,
    JETPACK,
    ROBOTS,
    TINY,
    WORM,
    is_alive,
    repeatable,
    stock_xml,
    wait_until,
    worm,
)

ENV_MODULE = """
import gymnasium
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv

class Paid(HalfCheetahEnv):
    def __init__(self, wage=1.0, **kwargs):
        super().__init__(**kwargs)
        self.wage = wage

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.wage * RATE, *rest

def two_choices(xml_file):
    env = gymnasium.make("Paid-v0", xml_file=xml_file)
    return gymnasium.wrappers.TransformAction(env, lambda a: [a * 2.0 - 1], gymnasium.spaces.Discrete(2))

gymnasium.register("Paid-v0", entry_point=Paid, max_episode_steps=10)
RATE = 1
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    with Sweep(out=tmp_path_factory.mktemp("api") / "it's a folder", steps=512, **TINY) as warm:
        yield warm


def test_results_come_in_input_order_and_bad_bodies_get_null_scores(sweep, tmp_path):
    (tmp_path / "a.xml").write_text(worm(1))
    spec = mujoco.MjSpec.from_string(worm(2))
    bodies = [tmp_path / "a.xml", "<mujoco><oops", spec, "missing.xml", FIRECRACKER, WORM.replace("0.5", "0.5/2")]
    results = sweep.launch(
        [*bodies, Robot.from_xml(worm(3), name="own", tags={"gen": 7}, steps=256)], tags={"by": "me"}
    )
    assert [r.status for r in results] == ["done", "invalid", "done", "invalid", "diverged", "invalid", "done"]
    assert [r.eprewmean is None for r in results] == [False, True, False, True, True, True, False]
    assert "blew up in" in results[4].reason
    assert results[4].unstable_steps > 0
    assert 'line 12: <joint name="waist" damping="0.5/2">' in results[5].reason
    assert (results[6].name, results[6].tags, results[6].steps) == ("own", {"by": "me", "gen": 7}, 256)
    assert results.best.eprewmean == max(r.eprewmean for r in results if r.status == "done")
    assert results.to_pandas()["eprewmean"].isna().sum() == 4


def test_a_model_that_hangs_the_compiler_costs_only_its_own_run(sweep):
    stuck, fine = sweep.launch([Robot.from_xml(HANGS, timeout=0.5), worm(4)])
    assert "took over 0.5 s" in stuck.reason
    assert fine.status == "done"


def test_eprewmean_is_the_curves_end_and_the_loaded_policy_repeats_the_evaluation(sweep):
    result = sweep.submit(ROBOTS / "strider2.xml", eval_episodes=1).result()
    assert [steps for steps, _ in result.curve] == [128, 256, 384, 512]
    assert (result.curve[-1][1], result.updates, result.episodes, result.eplenmean) == (result.eprewmean, 4, 10, 50)
    assert any("Fewer than 100 episodes" in warning for warning in result.warnings)
    before = random.getstate()
    policy = result.load_policy()
    assert random.getstate() == before
    env = gymnasium.make("sweeprun/Locomotion-v0", xml_file=ROBOTS / "strider2.xml", episode_seconds=2)
    (observation, _), score = env.reset(seed=EVALUATION_SEED), 0
    for _ in range(50):
        observation, reward, *_ = env.step(policy(observation))
        score += reward
    assert score == pytest.approx(result.eval_mean, abs=1e-4)
    assert result.reward_parts["forward"] == pytest.approx(result.distance)
    assert sum(result.reward_parts.values()) == pytest.approx(result.eval_mean)


def test_no_finished_episode_gives_no_score(sweep):
    result = sweep.submit(WORM, steps=128, env_kwargs={"episode_seconds": 20}).result()
    assert (result.status, result.eprewmean, result.curve) == ("done", None, [[128, None]])
    assert any("No episode finished" in warning for warning in result.warnings)


def test_a_score_no_better_than_idling_and_unequal_control_steps_are_pointed_out(sweep):
    results = sweep.launch([WORM, WORM.replace("0.01", "0.015")], env_kwargs={"ctrl_cost_weight": 50})
    for result in results:
        assert any("no better than zero_action_return" in warning for warning in result.warnings)
        assert any("from 0.04 s to 0.045 s" in warning for warning in result.warnings)


def test_a_trained_policy_that_flies_is_called_an_exploit(sweep):
    result = sweep.submit(JETPACK.replace('"-1 1"', '"0 1"')).result()
    assert any(warning.startswith("The trained policy throws") for warning in result.warnings)


def test_a_finished_run_is_reused_under_any_name_and_an_edit_trains_again(sweep, tmp_path):
    for folder in ("left", "right"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "robot.xml").write_text(worm(11))
    paths = [tmp_path / "left/robot.xml", tmp_path / "right/robot.xml", tmp_path / "left/robot.xml"]
    first = sweep.launch(paths)
    assert [r.name for r in first] == ["left-robot", "right-robot", "left-robot-2"]
    assert len({(r.run_id, r.pid) for r in first}) == 1
    paths[1].write_text(worm(12))
    again = sweep.launch(paths)
    assert [r.cached for r in (*first, *again)] == [False, False, False, True, False, True]
    assert again[0].pid == first[0].pid != again[1].pid
    out = Path(first[0].dir).parents[1]
    assert [r.run_id for r in sweeprun.read_results(out) if r.name == "right-robot"] == [again[1].run_id]
    assert len([r for r in sweeprun.read_results(out, all=True) if r.name == "right-robot"]) == 2


def test_more_evaluation_episodes_evaluate_again_without_training(sweep):
    first, again = (sweep.submit(worm(13), eval_episodes=count).result() for count in (0, 3))
    assert (first.eval_mean, again.cached, again.run_id, again.pid) == (None, True, first.run_id, first.pid)
    assert again.eval_std > 0


def test_raising_steps_continues_unless_a_schedule_makes_it_another_run(sweep):
    short, long = (sweep.submit(worm(14), steps=steps).result() for steps in (256, 640))
    assert (long.resumed_from, sweep.submit(worm(14), steps=256).result().pid) == (256, short.pid)
    for result in (short, long):
        shutil.rmtree(result.dir)
    afresh = sweep.submit(worm(14), steps=640).result()
    assert (afresh.resumed_from, repeatable(afresh)) == (0, repeatable(long))
    linear = [sweep.submit(worm(14), steps=steps, ppo={"lr_schedule": "linear"}).result() for steps in (256, 640)]
    assert linear[1].resumed_from == 0


@pytest.mark.parametrize(("name", "gear"), [("result.json", 15), ("model.zip", 16)])
def test_a_damaged_record_or_model_is_never_trusted(sweep, name, gear):
    first = sweep.submit(worm(gear)).result()
    path = Path(first.dir) / name
    data = path.read_bytes()
    path.write_bytes(data.replace(b'"episodes": 10', b'"episodes": 99') if name == "result.json" else data[:99])
    assert path.read_bytes() != data
    again = sweep.submit(worm(gear)).result()
    assert repeatable(again) == repeatable(first)
    # A whole record stands, and only the model is made again. Both come from the last checkpoint.
    assert (again.cached, again.resumed_from) == ((True, 0) if name == "model.zip" else (False, 512))
    assert again.load_policy().model.num_timesteps == 512


def test_a_child_starts_from_its_parent_or_says_why_not(sweep):
    parent = sweep.submit(worm(17)).result()
    child = sweep.submit(worm(18), init_from=parent, steps=128, ppo={"learning_rate": 0}).result()
    ours, theirs = child.load_policy(), parent.load_policy()
    assert torch.equal(ours.model.policy.action_net.weight, theirs.model.policy.action_net.weight)
    assert ours.normalizer.obs_rms.count == pytest.approx(theirs.normalizer.obs_rms.count + 129)
    assert child.run_id != sweep.submit(worm(18), steps=128, ppo={"learning_rate": 0}).result().run_id
    stranger = sweep.submit(ROBOTS / "strider2.xml", init_from=parent, steps=128).result()
    assert any("none of its actions" in warning for warning in stranger.warnings)


def test_futures_complete_and_cancel_even_in_mid_run(sweep):
    endless = [sweep.submit(worm(20 + index), steps=10**9) for index in range(len(os.sched_getaffinity(0)) + 1)]
    assert all(isinstance(future, Future) for future in endless)
    wait_until(lambda: any(future.running() for future in endless))
    quick = sweep.submit(worm(19))
    assert all(future.cancel() for future in endless)
    assert set(as_completed([*endless, quick], timeout=120)) == {*endless, quick}
    with pytest.raises(CancelledError):
        endless[0].result()
    out = Path(quick.result().dir).parents[1]
    wait_until(lambda: all(record.status != "running" for record in sweeprun.read_results(out)))


def test_a_users_env_by_id_and_by_factory_and_its_source_counts(sweep, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "paid.py").write_text(ENV_MODULE)
    first = sweep.submit(WORM, env="paid:Paid-v0", env_kwargs={"wage": 3}).result()
    assert (first.engine, first.eprewmean, first.zero_action_return) == ("fused", 30, 30)
    (tmp_path / "paid.py").write_text(ENV_MODULE.replace("RATE = 1", "RATE = 20"))
    assert sweep.submit(WORM, env="paid:Paid-v0", env_kwargs={"wage": 3}).result().eprewmean == 600
    discrete = sweep.submit(WORM, env="paid:two_choices").result()
    assert (discrete.engine, discrete.eprewmean) == ("sb3", 200)
    assert any("needs Box spaces" in warning for warning in discrete.warnings)
    for keywords, message in (
        ({"env": "paid:Paid-v0", "env_kwargs": {"wages": 1}}, "Did you mean 'wage'"),
        ({"env": "Hoper-v5"}, "Did you mean 'Hopper-v5'"),
        ({"env": "CartPole-v1"}, "takes no xml_file"),
        ({"env": "absent:make"}, "No module named 'absent'"),
    ):
        with pytest.raises(UsageError, match=message):
            sweep.submit(WORM, **keywords)


def test_the_users_file_is_trained_even_when_gymnasium_has_one_of_that_name(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(ROBOTS / "crawler6.xml", "ant.xml")
    assert sweep.submit("ant.xml", env="Ant-v5", eval_episodes=0).result().load_policy().model.action_space.shape == (
        12,
    )
    assert os.listdir() == ["ant.xml"]


def test_a_fatal_error_inside_a_kernel_fails_that_run_with_mujocos_words(sweep):
    # Only a push takes it to its joint limit, and the solver's matrix for so many joints does not fit its memory.
    chain = '<body pos="0.1 0 0"><joint armature="1"/><geom size="0.01" contype="0"/>' * 60 + "</body>" * 60
    xml = f"""<mujoco><option gravity="0 0 0" timestep="0.01" jacobian="dense"/><size memory="28K"/><worldbody>
    <body><joint type="slide" axis="1 0 0"/><joint name="lift" type="slide" range="-0.01 0.01"/>
    <geom size="0.1" contype="0"/>{chain}</body></worldbody>
    <actuator><motor joint="lift" gear="1" ctrlrange="-1 1"/></actuator></mujoco>"""
    failed, fine = sweep.launch([xml, worm(30)], retries=0, eval_episodes=0, env_kwargs={"reset_noise_scale": 0})
    assert (failed.status, fine.status) == ("failed", "done")
    assert "ERROR" in failed.reason
    assert "out of memory" in failed.reason


def test_model_zip_opens_where_sweeprun_is_not_installed(sweep):
    result = sweep.submit(worm(31), ppo={"lr_schedule": "linear", "activation": "relu"}).result()
    code = """if True:
        import pickle, sys
        sys.modules["sweeprun"] = None
        from stable_baselines3 import PPO
        model, stats = PPO.load("model.zip"), pickle.load(open("vecnormalize.pkl", "rb"))
        steps = [int(state["step"]) for state in model.policy.optimizer.state.values()]
        print(model.num_timesteps, set(steps), round(stats.obs_rms.count))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=result.dir, text=True) == "512 {80} 513\n"
    assert json.loads((Path(result.dir) / "result.json").read_text())["format"] == 4
    assert sum(path.stat().st_size for path in Path(result.dir).rglob("*")) < 500_000


@pytest.mark.cold_servers
def test_a_fresh_process_gives_what_a_forked_one_gives(sweep, tmp_path, monkeypatch):
    forked = sweep.submit(worm(32)).result()
    monkeypatch.setenv("SWEEPRUN_START", "fresh")
    (fresh,) = sweeprun.launch([worm(32)], out=tmp_path, steps=512, **TINY)
    assert repeatable(fresh) == repeatable(forked)
    assert (len(fresh.cpus), fresh.torch_threads) == (len(forked.cpus), forked.torch_threads) == (1, 1)


@pytest.mark.cold_servers
def test_the_stock_engine_equals_a_plain_script_from_a_thread_of_a_parent_that_has_trained(tmp_path):
    xml = str(stock_xml("Hopper-v5"))
    plain = PPO("MlpPolicy", gymnasium.make("Hopper-v5", xml_file=xml), seed=0).learn(2049)

    def state():
        return os.sched_getaffinity(0), torch.get_num_threads(), signal.getsignal(signal.SIGINT), dict(os.environ)

    before, results = state(), []
    keywords = {"env": "Hopper-v5", "engine": "sb3", "normalize": False, "steps": 2049, "eval_episodes": 1}
    thread = threading.Thread(target=lambda: results.extend(sweeprun.launch([xml], out=tmp_path, **keywords)))
    thread.start()
    thread.join()
    assert results[0].eprewmean == np.mean([episode["r"] for episode in plain.ep_info_buffer])
    assert (results[0].engine, results[0].steps, state()) == ("sb3", 4096, before)


@pytest.mark.cold_servers
def test_leaving_the_block_on_an_exception_stops_its_processes(tmp_path):
    with pytest.raises(KeyError), Sweep(out=tmp_path, command="sleep 600") as sweep:
        future = sweep.submit(WORM)
        pid = wait_until(lambda: sweeprun.read_results(tmp_path)[0].pid)
        raise KeyError
    assert (future.result().status, is_alive(pid)) == ("interrupted", False)
    with pytest.raises(sweeprun.SweeprunError, match="closed"):
        sweep.submit(WORM)


def test_the_launcher_imports_neither_torch_nor_mujoco_nor_dask(tmp_path):
    code = f"""if True:
        import sys, sweeprun
        print(sweeprun.launch([{WORM.replace("<motor", "<!-- ").replace('-1 1"/>', "-->")!r}])[0].reason)
        print({{"torch", "mujoco", "gymnasium", "numba", "dask", "distributed"}} & set(sys.modules))"""
    reason, imported = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert ("no actuators" in reason, imported) == (True, "set()")
