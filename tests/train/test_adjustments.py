import csv
import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.logger import Logger

from sweeprun.settings import Settings
from sweeprun.train.build import build_model
from sweeprun.train.engine import free_ranges, termination_costs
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
    model.learn(128)
    return (model._rollout.samples.returns if engine == "fused" else model.rollout_buffer.returns).ravel()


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


def test_free_ranges_follow_each_controls_own_bounds():
    space = Box(np.array([-1, 0, -np.inf], np.float32), np.array([1, 10, 2], np.float32))
    assert pytest.approx(np.array([[-1, 1, -0.3, 0.3], [0, 10, 3.5, 6.5], [-np.inf, 2] * 2])) == free_ranges(space).T


def biases_after_an_update(engine, cost):
    ppo = {"n_steps": 128, "saturation_cost": cost, "learning_rate": 1e-3}
    model = build_model(Settings(env="Hopper-v5", engine=engine, ppo=ppo), stock_xml("Hopper-v5"), [])
    model.set_logger(Logger(None, []))
    model.policy.action_net.bias.data[:] = torch.tensor([2.0, -0.9, 0.0])
    model.learn(128)
    return model.policy.action_net.bias.detach().numpy()


def test_both_engines_pull_a_saturated_or_leaning_action_back_alike():
    charged, free = biases_after_an_update("fused", 5), biases_after_an_update("fused", 0)
    assert charged == pytest.approx(biases_after_an_update("sb3", 5), abs=1e-5)
    # Each of Adam's 20 steps moves a bias by at most about the learning rate.
    furthest_back = pytest.approx([1.98, -0.88], abs=1e-3)
    assert charged[:2] == furthest_back and free[:2] != furthest_back
