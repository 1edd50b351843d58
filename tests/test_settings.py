import inspect
import json
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeprun import Result, UsageError
from sweeprun.settings.hyperparameters import Hyperparameters
from sweeprun.settings.keywords import Settings, overridden, restored, split_keywords
from sweeprun.store.migrate.files import upgrade_recorded
from sweeprun.values import parse_assignments, parse_count, parse_cpu_list, parse_duration, parse_literal
from tests.support import LOCOMOTION


@pytest.mark.parametrize(
    ("text", "count"),
    [("200k", 200_000), ("1e6", 10**6), ("1_000_000", 10**6), ("1M", 10**6), ("1.1k", 1100), (1e5, 10**5)],
)
def test_counts_read_as_people_write_them(text, count):
    assert parse_count("steps", text) == count


@pytest.mark.parametrize("text", ["", "0", "-5", "1.5", "ten", "1,000", "nan", "1e99", math.inf, math.nan, True, None])
def test_other_counts_are_refused(text):
    with pytest.raises(UsageError, match="steps must be a whole number"):
        parse_count("steps", text)


def test_durations_and_cpu_lists():
    assert [parse_duration("t", text) for text in ("90", "90s", "15m", "8h", 0.5)] == [90, 90, 900, 28800, 0.5]
    assert parse_cpu_list("4-6,0") == (0, 4, 5, 6)
    assert parse_cpu_list([3, 1]) == (1, 3)
    for bad in ("3-1", "a", "", "0-99999999"):
        with pytest.raises(UsageError):
            parse_cpu_list(bad)


def test_literals():
    texts = ["3e-4", "False", "none", "0.7,inf", "(0.2, 1)", "relu", '{"pi": [8], "vf": []}', "a,b"]
    values = [3e-4, False, None, [0.7, math.inf], (0.2, 1), "relu", {"pi": [8], "vf": []}, "a,b"]
    assert [parse_literal(text) for text in texts] == values


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(sorted(vars(Hyperparameters()))), st.text('0123456789.,-e[]{}"naifTrue ', max_size=8))
def test_any_ppo_text_gives_settings_or_a_usage_error(name, text):
    try:
        made = Settings(ppo=parse_assignments("--ppo", [f"{name}={text}"]))
    except UsageError as error:
        assert name in str(error)
    else:
        assert Settings(ppo=made.recorded["ppo"]).recorded == made.recorded


def test_a_ppo_setting_given_at_the_top_is_sent_to_its_table():
    with pytest.raises(UsageError, match="learning_rate is a PPO setting"):
        split_keywords({"learning_rate": 1e-3})


def test_a_parent_without_a_policy_is_named():
    parent = Result(robot="a.xml", name="a", run_id="0-s0-0", seed=0, status="invalid")
    with pytest.raises(UsageError, match="a has no policy to start from: its status is invalid"):
        Settings(init_from=parent)


def test_the_defaults_are_those_of_the_installed_sb3():
    from stable_baselines3 import PPO

    theirs = {name: parameter.default for name, parameter in inspect.signature(PPO).parameters.items()}
    shared = {name: value for name, value in vars(Hyperparameters()).items() if name in theirs}
    assert len(shared) == 16
    assert shared == {name: theirs[name] for name in shared}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ppo": {"learnig_rate": 1}}, "Did you mean 'learning_rate'"),
        ({"ppo": {"lr": 1}}, "Did you mean 'learning_rate'"),
        ({"env_kwargs": {"episode_second": 1}}, "Did you mean 'episode_seconds'"),
        ({"env": "Ant-v5", "env_kwargs": {"healthy_range": [0, 1]}}, "Did you mean 'healthy_z_range'"),
        ({"env": "Ant-v5", "env_kwargs": {"healthy_z_range": 1}}, "LOW,HIGH"),
        ({"ppo": {"gamma": 10**400}}, "gamma must be a number"),
        ({"step": 5}, "Did you mean 'steps'"),
        ({"env_kwargs": {"xml_file": "a.xml"}}, "List the robots"),
        ({"engine": "fused", "ppo": {"use_sde": True}}, "does not cover use_sde"),
        ({"ppo": {"sde_sample_freq": 4}}, "does nothing without use_sde"),
        ({"n_envs": 8, "scale_lr": True}, "nothing to scale"),
        ({"n_envs": 8, "scale_lr": True, "ppo": {"n_steps": 64}}, "nothing to scale"),
        ({"env": LOCOMOTION, "ppo": {"trial_share": 0.1}}, "trial_share does nothing with one start"),
        ({"env": "march", "ppo": {"starts": 1, "noise_step": 1}}, "noise_step does nothing with one start"),
        ({"env": "Hopper-v5", "ppo": {"horizon_stretch": 3}}, "horizon_stretch does nothing on Hopper-v5"),
        ({"env": "os.path:join", "ppo": {"mirror": True}}, "mirror does nothing on os.path:join"),
        ({"env": "walk", "n_envs": 1, "ppo": {"draft": True, "ending": 0.2}}, "draft does nothing with one env"),
        ({"ppo": {"net_arch": [], "activation": "relu"}}, "activation does nothing without a hidden layer"),
        ({"env": "walk", "ppo": {"ent_coef": 0, "balancing_entropy": 0.5}}, "does nothing without ent_coef"),
        ({"cores_per_job": 2, "n_envs": 1}, "an env for each core"),
        ({"cores_per_job": 2, "n_envs": 2, "engine": "sb3"}, "needs the fused engine"),
        ({"command": "train {xml}", "env_kwargs": {"speed": 1}}, "--env-kwarg does nothing with --command"),
        ({"command": "train {xml}", "ppo": {"gamma": 0.9}}, "--ppo does nothing with --command"),
        ({"command": "train {xlm}"}, "Did you mean 'xml'"),
        ({"min_steps": 10}, "without --halving"),
        ({"halving": 3, "shard": "0/2"}, "sees only its own"),
        ({"shard": "2/2"}, "I/N"),
        ({"rank_by": "eval_mean +"}, "cannot be read"),
    ],
)
def test_nothing_is_silently_unused(keywords, message):
    with pytest.raises(UsageError, match=message):
        split_keywords(keywords)


def test_more_envs_keep_the_rollout_unless_n_steps_is_given():
    eight = Settings(env=LOCOMOTION, n_envs=8)
    assert (eight.hyper.n_steps, eight.rollout) == (256, 2048)
    scaled = Settings(env=LOCOMOTION, n_envs=4, ppo={"n_steps": 2048}, scale_lr=True)
    assert (scaled.rollout, scaled.hyper.learning_rate) == (8192, pytest.approx(6e-4))
    assert Settings(env=LOCOMOTION).planned_steps == 1_001_472


def test_auto_takes_the_stock_engine_only_where_it_must():
    assert Settings(ppo={"activation": "ReLU", "net_arch": 256}).trainer.engine == "fused"
    assert Settings(ppo={"activation": "elu"}).trainer.engine == "sb3"


def test_overrides_merge_but_an_envs_kwargs_stay_with_it():
    base = Settings(env="Hopper-v5", env_kwargs={"healthy_reward": 2}, ppo={"gamma": 0.9})
    assert overridden(base, {"ppo": {"n_epochs": 3}}).ppo == {"gamma": 0.9, "n_epochs": 3}
    assert overridden(base, {"steps": 5}).env_kwargs == {"healthy_reward": 2}
    assert overridden(base, {"env": "Swimmer-v5"}).env_kwargs == {}
    with pytest.raises(UsageError, match="whole sweep"):
        overridden(base, {"jobs": 2})


def test_a_task_brings_its_preset_and_ppo_overrides_it():
    walk = Settings(env="walk", ppo={"gamma": 0.9})
    assert (walk.hyper.gamma, walk.hyper.lr_schedule, walk.env_count) == (0.9, "linear", 8)
    assert Settings(env="walk", n_envs=2).rollout == walk.rollout
    assert Settings(env="walk", preset="sb3").hyper == Settings(env=LOCOMOTION).hyper == Hyperparameters()
    assert Settings(env="Hopper-v5", preset="tuned").hyper == Settings(env="walk").hyper
    assert overridden(Settings(), {"env": "walk"}).recorded == Settings(env="walk").recorded


@pytest.mark.parametrize("preset", ["sb3", "tuned", "swift"])
def test_a_value_that_is_typed_out_is_the_default(preset):
    usual = Settings(env="walk", preset=preset)
    for name, value in usual.recorded["ppo"].items():
        assert Settings(env="walk", preset=preset, ppo={name: value}).hyper == usual.hyper, name


@pytest.mark.parametrize("env", ["march", "walk", "Hopper-v5"])
@pytest.mark.parametrize("preset", ["sb3", "tuned", "swift"])
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"n_envs": 1},
        {"n_envs": 4, "scale_lr": True, "ppo": {"n_steps": 1000}},
        {"ppo": {"gamma": 0.9, "log_std_init": -1, "termination_cost": 9, "net_arch": {"pi": [8], "vf": [9]}}},
        {"ppo": {"starts": 2, "trial_share": 0.1, "noise_step": 1, "lr_schedule": "linear", "activation": "elu"}},
    ],
)
def test_recorded_settings_make_the_same_run_again(env, preset, given):
    first = Settings(env=env, preset=preset, **given)
    again = Settings(**json.loads(json.dumps(first.recorded)))
    assert again.recorded == first.recorded
    assert again.hyper == first.hyper
    assert overridden(again, {"ppo": {"starts": 1}}).hyper == replace(first.hyper, starts=1)
    assert restored(json.loads(json.dumps(first.spelt_out))).recorded == first.recorded


def test_a_record_holds_every_ppo_setting():
    assert Settings().recorded["ppo"].keys() == vars(Hyperparameters()).keys()


def test_a_record_of_format_3_keeps_the_meaning_that_it_was_trained_with():
    def whole_ppo(ppo):
        of_the_first_release = dict(list(Settings(preset="sb3").recorded["ppo"].items())[:21])
        return upgrade_recorded({"ppo": of_the_first_release | ppo})["ppo"]

    shared = {"learning_rate": 8e-4, "n_steps": 64, "batch_size": 128, "n_epochs": 5, "gamma": 0.965, "starts": 3}
    shared |= {"gae_lambda": 0.84, "ent_coef": 0.014, "net_arch": {"pi": [128, 64], "vf": [64, 64]}}
    shared |= {"horizon_stretch": 2.0, "termination_cost": 250.0, "saturation_cost": 0.03}
    tuned = {**shared, "lr_schedule": "linear", "final_noise": 0.35}
    swift = {**shared, "final_noise": 0.25, "ending": 0.25, "cooling": 100_000, "mirror": True, "draft": True}
    assert whole_ppo({}) == Settings(preset="sb3").recorded["ppo"]
    assert whole_ppo(tuned) == Settings(preset="tuned").recorded["ppo"]
    as_it_was = {"n_epochs": 5, "patience": 0, "termination_cost": 250.0}
    assert whole_ppo(swift) == Settings(preset="swift").recorded["ppo"] | as_it_was
    assert whole_ppo({**swift, "trial_share": 0.1, "lr_schedule": "linear"}) == whole_ppo(swift), "they did nothing"
    own = {"log_std_init": -1.0, "termination_cost": 9.0}
    assert whole_ppo(swift | own) == Settings(preset="swift", ppo=as_it_was | own).recorded["ppo"]


def test_trial_share_sets_the_warmups_under_any_preset():
    for preset in ("tuned", "swift"):
        assert Settings(preset=preset, steps=512_000, ppo={"trial_share": 0.1}).warmups == (3, 51_200)
