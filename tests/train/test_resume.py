"""The driver in this process, stopped at chosen moments."""

import csv
import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from stable_baselines3 import PPO

from sweeprun.settings import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.train.checkpoint import RESTARTED_EPISODE
from sweeprun.train.driver import Driver
from tests.support import ROBOTS, stock_xml
from tests.task.bodies import LOCOMOTION

FACTORY = "gymnasium.envs.mujoco.hopper_v5:HopperEnv"
TIMES = ("time/fps", "time/time_elapsed")


def prepare(path, xml):
    """Puts the robot in a run's folder, and returns the context of its job."""
    folder = RunFolder(path)
    folder.robot.mkdir(parents=True, exist_ok=True)
    folder.outcome.unlink(missing_ok=True)
    shutil.copyfile(xml, folder.robot / "robot.xml")
    return SimpleNamespace(folder=path, stop_requested=False, report_is_due=lambda: False)


def train(path, settings, *, stop_at=None, steps=640, xml=None):
    """Returns the outcome, or None if it was stopped."""
    folder, env = RunFolder(path), settings.get("env", LOCOMOTION)
    samples = {LOCOMOTION: "strider2", "walk": "biped", "track": "dog", "reach": "crawler4", "march": "dog"}
    xml = xml or (
        ROBOTS / f"{samples[env]}.xml" if env in samples else stock_xml("Hopper-v5" if env == FACTORY else env)
    )
    context = prepare(path, xml)
    context.report_is_due = lambda: stop_at is not None
    context.report = lambda progress: setattr(context, "stop_requested", progress["steps"] + 128 == stop_at)
    rollout = {"n_steps": 128 // settings.get("n_envs", 1), "n_epochs": 2}
    given = {"env": env, "steps": 640, "eval_episodes": 1, "env_kwargs": {"max_episode_steps": 50}, **settings}
    given["ppo"] = {**rollout, **settings.get("ppo", {})}
    job = TrainingJob(main_file="robot.xml", name="robot", steps=steps, settings=Settings(**given).spelt_out)
    job.write(folder, durable=False)
    Driver(context, job).run()
    return json.loads(folder.outcome.read_text()) if folder.outcome.exists() else None


def story(path, outcome):
    with (path / "progress.csv").open() as file:
        rows = [{name: cell for name, cell in row.items() if name not in TIMES} for row in csv.DictReader(file)]
    policy = PPO.load(path / "model.zip").policy
    scores = [outcome[name] for name in ("eprewmean", "curve", "eval_mean", "episodes", "updates")]
    return rows, scores, torch.nn.utils.parameters_to_vector(policy.parameters()).tolist()


ANT = {"env": "Ant-v5", "n_envs": 2, "ppo": {"lr_schedule": "linear"}}
WALK = {"env": "walk", "n_envs": 2, "env_kwargs": {"terrain": "stairs", "episode_seconds": 3, "energy_cost": 1e-3}}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        ANT,
        {"env": "Hopper-v5", "normalize": False},
        {"env": "Humanoid-v5"},
        WALK,
        {"env": "track", "n_envs": 1, "env_kwargs": {"command_seconds": 0.7, "episode_seconds": 3}},
        {"env": "reach", "n_envs": 1, "env_kwargs": {"terrain": "rough", "target_distance": 0.1, "episode_seconds": 3}},
        {**ANT, "engine": "sb3"},
        {**WALK, "engine": "sb3", "normalize": False},
    ],
    ids=["locomotion", "ant", "hopper", "humanoid", "walk", "track", "reach", "stock ant", "stock walk"],
)
def test_a_resumed_run_is_bit_identical(tmp_path, settings):
    calm = train(tmp_path / "calm", settings)
    assert train(tmp_path / "rough", settings, stop_at=128) is None
    assert train(tmp_path / "rough", {**settings, "checkpoint_every": 1e-6}, stop_at=384) is None
    resumed = train(tmp_path / "rough", settings)
    assert (resumed["resumed_from"], calm["resumed_from"]) == (384, 0)
    assert resumed["warnings"] == calm["warnings"]
    assert all(text.startswith("No gait was found") for text in calm["warnings"])  # in so few steps
    assert [steps for steps, _ in resumed["curve"]] == [128, 256, 384, 512, 640]
    assert story(tmp_path / "rough", resumed) == story(tmp_path / "calm", calm)


def test_gsde_resumes_exactly_too(tmp_path):
    settings = {"ppo": {"use_sde": True, "sde_sample_freq": 4}}
    calm = train(tmp_path / "calm", settings)
    train(tmp_path / "rough", settings, stop_at=256)
    assert story(tmp_path / "rough", train(tmp_path / "rough", settings)) == story(tmp_path / "calm", calm)


def test_a_pause_with_its_evaluation_leaves_a_schedule_undisturbed(tmp_path):
    settings = {"ppo": {"lr_schedule": "linear"}}
    calm = train(tmp_path / "calm", settings)
    assert train(tmp_path / "paused", settings, steps=256)["curve"] == calm["curve"][:2]
    assert story(tmp_path / "paused", train(tmp_path / "paused", settings)) == story(tmp_path / "calm", calm)


@pytest.mark.parametrize(("damaged", "resumed_from"), [(1, 256), (2, 0)])
@pytest.mark.parametrize("damage", [lambda data: data[:999], lambda data: data[:9000] + b"!" + data[9001:]])
def test_a_damaged_checkpoint_gives_way_to_the_one_before_or_to_the_start(tmp_path, damaged, resumed_from, damage):
    calm = train(tmp_path / "calm", {})
    train(tmp_path / "rough", {"checkpoint_every": 1e-6}, stop_at=384)
    for path in RunFolder(tmp_path / "rough").checkpoints[:damaged]:
        path.write_bytes(damage(path.read_bytes()))
    resumed = train(tmp_path / "rough", {})
    assert resumed["resumed_from"] == resumed_from
    assert story(tmp_path / "rough", resumed) == story(tmp_path / "calm", calm)


def test_another_env_resumes_at_a_new_episode_and_says_so(tmp_path):
    train(tmp_path, {"env": FACTORY}, stop_at=256)
    resumed = train(tmp_path, {"env": FACTORY})
    assert (resumed["resumed_from"], resumed["warnings"], len(resumed["curve"])) == (256, [RESTARTED_EPISODE], 5)


@pytest.mark.parametrize("engine", ["fused", "sb3"])
def test_a_nan_is_divergence(tmp_path, engine):
    outcome = train(tmp_path, {"engine": engine, "ppo": {"learning_rate": 1e30}})
    assert "NaN or infinity by step 128" in outcome["diverged"]
    assert outcome["eprewmean"] is None
