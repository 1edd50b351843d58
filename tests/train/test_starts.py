import csv
from functools import partial

import numpy as np
import pytest
from stable_baselines3 import PPO

from sweeprun.settings import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.train.driver import Driver
from sweeprun.train.starts import Starts, promise
from tests.support import ROBOTS
from tests.task.bodies import cart
from tests.train.test_resume import prepare, story, train

# Three warmups of 160 steps each.
SEVERAL = {
    "steps": 1280,
    "env_kwargs": {"max_episode_steps": 20},
    "ppo": {"n_steps": 16, "batch_size": 16, "starts": 3},
}
SEVERAL["ppo"].update(lr_schedule="linear", final_noise=0.5)


def rows(path):
    with (path / "progress.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return (path := tmp_path_factory.mktemp("whole")), train(path, SEVERAL, steps=1280)


def test_the_best_start_carries_on_and_every_step_counts(whole):
    path, outcome = whole
    starts = outcome["starts"]
    promises = [-np.inf if start["promise"] is None else start["promise"] for start in starts["tried"]]
    assert (len(set(promises)), starts["chosen"]) == (3, promises.index(max(promises)))
    assert len({start["seed"] for start in starts["tried"]}) == 3
    assert (outcome["steps"], starts["abandoned_steps"], PPO.load(path / "model.zip").num_timesteps) == (
        1280,
        320,
        960,
    )
    assert [steps for steps, _ in outcome["curve"]] == list(range(16, 1281, 16))
    logged = rows(path)
    assert [int(row["starts/start"]) for row in logged] == [0] * 10 + [1] * 10 + [2] * 10 + [starts["chosen"]] * 50
    # While another start warms up, the curve stays with the best so far.
    assert {row["rollout/ep_rew_mean"] for row in logged[9:20]} == {logged[9]["rollout/ep_rew_mean"]}
    # Each start has the schedule of the one that is chosen.
    assert logged[1]["train/learning_rate"] == logged[11]["train/learning_rate"]


@pytest.mark.parametrize("stops", [(144, 160), (176, 336), (480, 496)])
def test_it_resumes_exactly_in_a_warmup_and_between_two(tmp_path, whole, stops):
    path, calm = whole
    for stop in stops:
        rung = train(tmp_path / "rough", SEVERAL, steps=stop)
        assert (rung["steps"], rung["eprewmean"]) == (stop, dict(calm["curve"])[stop])
    resumed = train(tmp_path / "rough", SEVERAL, steps=1280)
    assert (resumed["resumed_from"], resumed["starts"]) == (stops[-1], calm["starts"])
    assert story(tmp_path / "rough", resumed) == story(path, calm)


def test_both_engines_find_the_same_promise(tmp_path):
    fused, stock = (train(tmp_path / e, {**SEVERAL, "engine": e}, steps=176)["starts"] for e in ("fused", "sb3"))
    assert fused["tried"][0]["promise"] == pytest.approx(stock["tried"][0]["promise"], rel=1e-2)


def test_less_noise_is_tried_for_as_long_as_it_helps():
    def levels(promises):
        starts, settings = Starts(), Settings(ppo={"starts": 4, "noise_step": 1})
        for value in promises:
            starts.begin_another(settings)
            starts.tried[-1]["promise"] = value
        return [start["log_std_init"] for start in starts.tried]

    assert levels([1, 2, 3, 0]) == [0, -1, -2, -2]
    assert levels([1, 2, 0, 0]) == [0, -1, -2, -1]
    assert levels([2, 1, 0, 0]) == [0, -1, 0, 0]


def test_promise_prefers_a_lively_start_to_a_still_one_and_an_upright_one_to_one_that_falls():
    lively, still = np.array([-1, 1]), np.array([0.1, 0.1])
    assert promise(lively, 0, 64) > promise(still, 0, 64) > promise(still, 5, 64) > 0


@pytest.mark.parametrize(("earned", "leader"), [([-0.1, 0.1], 1), ([0.9, 1.1], 2)])
def test_the_least_noise_is_chosen_only_if_it_earns(earned, leader):
    starts = Starts()
    for earnings in ([-9, -9], [-5, -5], earned):
        starts.begin_another(Settings(ppo={"starts": 4}))
        starts.earnings, starts.terminations = [earnings] * 4, [0] * 4
        starts.end_warmup(64)
    assert starts.leader == leader


def test_a_short_run_has_room_for_fewer_starts():
    counts = [Settings(env="walk", steps=steps, ppo={"starts": 4}).warmups[0] for steps in (5_000, 30_000, 1_000_000)]
    assert counts == [1, 2, 4]


@pytest.mark.parametrize(
    ("kwargs", "ppo", "noise"),
    [
        ({}, {}, -0.7),
        ({}, {"log_std_init": 0}, -0.7),  # it has the same run id as the one above
        ({"control": "direct"}, {}, 0),
        ({}, {"log_std_init": 1}, 1),
    ],
)
def test_servos_begin_with_less_noise_unless_the_user_says_otherwise(tmp_path, kwargs, ppo, noise):
    settings = {"env": "reach", "n_envs": 1, "env_kwargs": {"episode_seconds": 1, **kwargs}, "ppo": ppo}
    assert [start["log_std_init"] for start in train(tmp_path, settings, steps=128)["starts"]["tried"]] == [noise]


@pytest.mark.parametrize(
    ("action_range", "ppo", "gamma"),
    [
        (0.4, {}, 0.965),
        (1.5, {}, 0.965**0.5),
        (3, {}, 0.965**0.5),
        (1.5, {"gamma": 0.9}, 0.9),
        (1.5, {"gamma": 0.965}, 0.965**0.5),
        (1.5, {"starts": 1}, 0.965**0.5),
    ],
)
def test_slow_limbs_look_further_ahead_unless_the_user_chose_another_horizon(tmp_path, action_range, ppo, gamma):
    kwargs = {"episode_seconds": 1, "action_range": action_range}
    train(tmp_path, {"env": "reach", "n_envs": 1, "env_kwargs": kwargs, "ppo": ppo}, steps=128)
    assert PPO.load(tmp_path / "model.zip").gamma == pytest.approx(gamma)


@pytest.mark.parametrize(("ppo", "cost"), [({}, 0), ({"termination_cost": 75}, 0), ({"termination_cost": 9}, 9)])
def test_a_robot_that_balances_is_spared_the_presets_cost_of_a_fall(tmp_path, ppo, cost):
    job = TrainingJob(main_file="robot.xml", name="robot", steps=512, settings={"env": "march", "ppo": ppo})
    assert Driver(prepare(tmp_path, ROBOTS / "biped.xml"), job).learner.model.termination_cost == cost


PATIENT = {
    "env": "march",
    "n_envs": 2,
    "steps": 1536,
    "ppo": {"starts": 1, "patience": 256, "draft": False, "ending": 0},
}


def cart_file(path, most):
    (xml := path / "cart.xml").write_text(cart(drive=f'<velocity kv="0.4" ctrlrange="{most[0]} {most[1]}"/>'))
    return xml


def test_a_run_that_goes_nowhere_begins_again_with_twice_the_patience_also_across_a_stop(tmp_path):
    train_in = partial(train, settings=PATIENT, steps=1536, xml=cart_file(tmp_path, (-1e-4, 1e-4)))
    whole = train_in(tmp_path / "whole")
    assert [row["starts/start"] for row in rows(tmp_path / "whole")] == [*"001111222222"]
    assert whole["starts"]["chosen"] == 2 and len({start["seed"] for start in whole["starts"]["tried"]}) == 3
    assert whole["steps"] == 1536 and "cannot_move" in whole["flags"]
    assert train_in(tmp_path / "stopped", stop_at=384) is None
    assert story(tmp_path / "stopped", train_in(tmp_path / "stopped")) == story(tmp_path / "whole", whole)


@pytest.mark.parametrize(("most", "kwargs"), [((20, 25), {}), ((-1e-4, 1e-4), {"energy_cost": 1})])
def test_one_that_is_under_way_or_has_costs_carries_on(tmp_path, most, kwargs):
    outcome = train(tmp_path / "run", PATIENT | {"env_kwargs": kwargs}, steps=1536, xml=cart_file(tmp_path, most))
    assert len(outcome["starts"]["tried"]) == 1


@pytest.mark.parametrize(
    ("most", "patience", "levels"), [((20, 25), 1500, [0, 1]), ((20, 25), 9000, [0]), ((-1e-4, 1e-4), 1500, [0])]
)
def test_a_lively_run_whose_noise_has_grown_when_it_is_due_begins_again_with_less(tmp_path, most, patience, levels):
    ppo = {"starts": 2, "n_steps": 16, "batch_size": 32, "ent_coef": 9, "patience": patience, "ending": 0.25}
    settings = PATIENT | {"ppo": PATIENT["ppo"] | ppo}
    outcome = train(tmp_path / "run", settings, steps=1536, xml=cart_file(tmp_path, most))
    assert [start["level"] for start in outcome["starts"]["tried"]] == levels
