import pytest
from stable_baselines3.common.logger import Logger

from sweeprun.settings import Settings
from sweeprun.train.build import build_model
from tests.support import worm


def test_both_engines_meet_the_same_drawn_conditions(written):
    def states(engine, **conditions):
        kwargs, ppo = {"episode_seconds": 0.8, **conditions}, {"n_steps": 32, "batch_size": 64, "n_epochs": 1}
        settings = Settings(env="walk", env_kwargs=kwargs, engine=engine, n_envs=2, ppo=ppo)
        model = build_model(settings, written(worm()), [])
        model.set_logger(Logger(None, []))
        model.learn(64)
        return [value for env in model.get_env().get_attr("unwrapped") for value in env.data.qpos]

    drawn = {"payload": "0:1", "motor_strength": "0.5:1", "latency": "0.003:0.05"}
    fused = states("fused", **drawn)
    assert fused == pytest.approx(states("sb3", **drawn), abs=1e-4)
    assert fused != pytest.approx(states("fused", **drawn | {"latency": 0}), abs=1e-2)
