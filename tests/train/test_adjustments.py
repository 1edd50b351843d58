import csv
import math

import numpy as np
import pytest
from stable_baselines3.common.logger import Logger

from sweeprun.settings import Settings
from sweeprun.train.adjustments import termination_costs
from sweeprun.train.build import build_model
from sweeprun.train.history import History
from sweeprun.train.hooks import RolloutHooks
from tests.support import stock_xml
from tests.train.test_resume import train


def test_a_termination_costs_the_mean_reward_of_the_other_steps_but_never_pays():
    terminated = np.array([False, True, False])
    assert termination_costs(np.array([1, -9, 3], np.float32), terminated, 10).tolist() == [0, 20, 0]
    assert termination_costs(np.array([-1, 9, -3], np.float32), terminated, 10).tolist() == [0, 0, 0]


def first_returns(engine, cost):
    ppo = {"n_steps": 64, "n_epochs": 1, "termination_cost": cost}
    settings = Settings(env="Hopper-v5", env_kwargs={"max_episode_steps": 20}, engine=engine, n_envs=2, ppo=ppo)
    model = build_model(settings, stock_xml("Hopper-v5"), [])
    model.set_logger(Logger(None, []))
    model.learn(128, callback=RolloutHooks(settings, History(), lambda: None, lambda: None))
    return (model._workspace.samples.returns if engine == "fused" else model.rollout_buffer.returns).ravel()


def test_both_engines_charge_terminations_alike():
    fused = first_returns("fused", 30)
    assert fused == pytest.approx(first_returns("sb3", 30), rel=1e-3, abs=1e-3)
    charged = first_returns("fused", 0) - fused
    assert charged.max() > 1 and charged.min() == 0, "falls are charged, and time limits are not"


@pytest.mark.parametrize("engine", ["fused", "sb3"])
def test_the_noise_falls_over_the_second_half(tmp_path, engine):
    train(tmp_path, {"engine": engine, "ppo": {"final_noise": 0.2, "log_std_init": -1, "learning_rate": 0}})
    with (tmp_path / "progress.csv").open() as file:
        sizes = [float(row["train/std"]) / math.exp(-1) for row in csv.DictReader(file) if row["train/std"]]
    # Each row tells of the update before it, whose rollout began at 0, 20, 40 and 60% of the steps.
    assert sizes == pytest.approx([1, 1, 1, 1 - 0.2 * 0.8])
