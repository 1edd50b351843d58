"""The learning rate and the phases, where settings meet that no preset has together."""

import numpy as np
import pytest
from stable_baselines3 import PPO

from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import write_files
from tests.train.test_resume import story, train
from tests.train.test_starts import rows

MARCH = {"env": "march", "n_envs": 2, "env_kwargs": {"episode_seconds": 1}, "eval_episodes": 0}


def rates(path):
    """Of each update but the last: a row tells of the one before it."""
    return np.array([float(row["train/learning_rate"]) for row in rows(path)[1:]])


def test_a_linear_rate_falls_on_top_of_cooling_and_the_ending(tmp_path):
    for kind in ("constant", "linear"):
        train(tmp_path / kind, {**MARCH, "steps": 1024, "ppo": {"lr_schedule": kind}}, steps=1024)
    assert rates(tmp_path / "linear") == pytest.approx(rates(tmp_path / "constant") * (1 - np.arange(1, 8) / 8))
    assert PPO.load(tmp_path / "constant" / "model.zip").learning_rate == 8e-4, "so that it can be trained on"


def test_the_steps_of_starts_that_were_not_needed_go_to_the_first(tmp_path):
    ppo = {"n_steps": 8, "lr_schedule": "linear", "cooling": 0, "ending": 0, "draft": False}
    outcome = train(tmp_path, {**MARCH, "steps": 1280, "ppo": ppo}, steps=1280)
    assert (outcome["steps"], len(outcome["starts"]["tried"])) == (1280, 1)
    assert rates(tmp_path)[-1] == pytest.approx(8e-4 * 16 / 1280)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    train(path := tmp_path_factory.mktemp("parent"), MARCH, steps=128)
    return parent_files(str(path))


def go_on(path, parent, before, more):
    write_files(path, parent)
    settings = {**MARCH, "init_from": "parent", "steps_before": before, "steps": before + more, "ppo": {"starts": 1}}
    return train(path, settings, steps=before + more)


@pytest.mark.parametrize("before", [6144, 204_800])
def test_a_run_that_goes_on_has_the_phases_of_its_own_steps(tmp_path, parent, before):
    more = 7168 if before == 6144 else 1024
    outcome = go_on(tmp_path, parent, before, more)
    assert outcome["steps"] == before + more
    assert rates(tmp_path)[0] == pytest.approx(8e-4 / (1 + before / 100_000) ** 0.5)
    assert {name: each["steps"] for name, each in outcome["shortcuts"].items()} == {"mirror": more, "draft": more / 2}
    assert outcome["starts"]["abandoned_steps"] == 0
    assert outcome["steps_per_s"] == pytest.approx(more / (outcome["rollout_s"] + outcome["update_s"]))


def test_a_run_that_goes_on_can_be_made_longer(tmp_path, parent):
    whole = go_on(tmp_path / "whole", parent, 8192, 1024)
    go_on(tmp_path / "parts", parent, 8192, 512)
    longer = go_on(tmp_path / "parts", parent, 8192, 1024)
    assert longer["resumed_from"] == 8192 + 256
    assert story(tmp_path / "parts", longer) == story(tmp_path / "whole", whole)
