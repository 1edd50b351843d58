"""A score is never that of other code or data than the user has now."""

import os
import sys
from pathlib import Path

import pytest

import sweeprun
from tests.support import SCRIPT, worm

QUICK = {"steps": 64, "ppo": {"n_steps": 64, "n_epochs": 1}, "eval_episodes": 1}
ENV = """
import importlib, runpy
import gymnasium as gym, mujoco, numpy as np
from gymnasium.spaces import Box, Dict, Discrete

class Plain(gym.Env):
    limit, pay = 8, 1.0

    def __init__(self, xml_file):
        self.model = mujoco.MjModel.from_xml_path(xml_file)
        self.data = mujoco.MjData(self.model)
        self.action_space, self.observation_space = Box(-1, 1, (1,)), Box(-99, 99, (self.model.nv,), np.float64)

    def see(self):
        return self.data.qvel.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.count = 0
        return self.see(), {}

    def step(self, action):
        mujoco.mj_step(self.model, self.data)
        self.count += 1
        return self.see(), self.pay, False, self.count >= self.limit, {"count": self.count, "mass": 3, "word": "x"}

def paying(xml_file, reward="a.py", weight=1.0):
    env = Plain(xml_file)
    open("my.log", "a+").write("built")
    env.pay = runpy.run_path(reward)["PAY"] + importlib.import_module("b").PAY + float(open("c.txt").read())
    if env.model.actuator_gear[0, 0] == 9:
        env.pay += float(open("only_for_9.txt").read())
    return env

def ignoring(xml_file):
    return Plain("fixed.xml")

def altering(xml_file):
    env = Plain(xml_file)
    env.model.body_mass[1] *= 2
    return env

def scaled(xml_file):
    return gym.wrappers.NormalizeReward(Plain(xml_file))

class WithFlag(Plain):
    def __init__(self, xml_file):
        super().__init__(xml_file)
        self.observation_space = Dict(v=self.observation_space, touching=Discrete(2))

    def see(self):
        return {"v": super().see(), "touching": self.count % 2}

class Short(Plain):
    def see(self):
        return super().see()[:1]

class Shrinking(Plain):
    steps = 0

    def see(self):
        self.steps += 1
        return super().see()[: 1 if self.steps > 1000 else None]

class Endless(Plain):
    limit = np.inf
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(ENV)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_an_edit_to_anything_that_the_env_read_trains_again(here):
    files = {"a.py": "PAY = {}", "b.py": "PAY = {}", "c.txt": "{}", "only_for_9.txt": "{}"}
    for name, text in files.items():
        Path(name).write_text(text.format(0))
    with sweeprun.Sweep(env="mine:paying", env_kwargs={"reward": "a.py"}, **QUICK) as sweep:
        ids = {sweep.launch([worm(9)])[0].run_id}
        assert sweep.launch([worm(9)])[0].cached
        for edits, (name, text) in enumerate(files.items(), 1):
            Path(name).write_text(text.format(1))
            (record,) = sweep.launch([worm(9)])
            assert (record.eprewmean, record.eval_mean, record.zero_action_return) == (8 * edits,) * 3
            ids.add(record.run_id)
        assert len(ids) == 4 and sweep.launch([worm(9)])[0].cached
        assert record.metrics["count"] == 8 and record.metrics["count_mean"] == 4.5 and record.metrics["info_mass"] == 3
        sweep.launch([worm(7)], env_kwargs={"weight": 1})
    assert len(sweeprun.read_results().rankings()) == 1 < len(sweeprun.read_results(all=True).rankings())


def test_each_working_folder_s_own_module_is_used(here, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([".", *sys.path]))
    (here / "second").mkdir()
    (here / "second" / "mine.py").write_text(ENV.replace("8, 1.0", "8, 2.0"))
    with sweeprun.Sweep(env="mine:Plain", **QUICK) as sweep:
        first = sweep.submit(worm()).result()
        monkeypatch.chdir(here / "second")
        assert (first.eprewmean, sweep.submit(worm()).result().eprewmean) == (8, 16)


def test_common_habits_of_users_envs(here):
    Path("fixed.xml").write_text(worm(3))
    names = ("ignoring", "altering", "scaled", "WithFlag", "Short", "Shrinking", "Endless")
    own = {"Shrinking": {"steps": 1024, "retries": 0}, "Endless": {"eval_episodes": 0}}
    robots = [sweeprun.Robot.from_xml(worm(), env=f"mine:{name}", **own.get(name, {})) for name in names]
    ignoring, altering, scaled, with_flag, short, shrinking, endless = sweeprun.launch(robots, **QUICK)
    assert ignoring.status == "invalid" and "ignores xml_file" in ignoring.reason
    assert (altering.status, with_flag.status, with_flag.eval_mean) == ("done", "done", 8)
    assert "scaled_reward" in scaled.flags and "scaled_reward" not in altering.flags
    assert (short.status, shrinking.status) == ("invalid", "failed")
    assert all("of 4 numbers and returns 1" in record.reason for record in (short, shrinking))
    assert "max_episode_steps" in endless.warnings[-1] and "--steps" not in str(endless.warnings)


def test_editing_a_run_s_files_changes_no_other_run(tmp_path):
    xml = worm().replace("<worldbody>", '<asset><mesh file="big.stl"/></asset><worldbody>')
    robot = sweeprun.Robot.from_xml(xml, assets={"big.stl": bytes(2**20)})
    first, second = (Path(r.dir, "robot") for r in sweeprun.launch([robot], out=tmp_path, command=SCRIPT, seeds=2))
    with (first / "robot.xml").open("a") as file:
        file.write("edited")
    assert "edited" not in (second / "robot.xml").read_text()
    assert not any(b"edited" in path.read_bytes() for path in (tmp_path / "files").iterdir())
    mesh = next(first.rglob("big.stl"))
    assert mesh.samefile(next(second.rglob("big.stl"))) and not mesh.stat().st_mode & 0o222

    vandal = SCRIPT.replace(
        "echo", 'find "$0"/../robot -name big.stl -exec chmod +w {} + -exec truncate -s 9 {} +; echo'
    )
    harmed = sweeprun.launch([robot], out=tmp_path, command=vandal, seeds=2, jobs=1)[1]
    assert harmed.status == "failed" and "has been edited" in harmed.reason
