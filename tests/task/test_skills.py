"""`push`, `getup` and `jump` score what they name. Each way of cheating is scripted here, and earns nothing."""

import math
from collections import Counter

import mujoco
import numpy as np
import pytest

from sweeprun.errors import UsageError
from sweeprun.results.fitness import Formula
from sweeprun.task.evaluation.playing import EVALUATION_SEED
from sweeprun.task.locomotor.falls import FALLS
from sweeprun.task.make import runtime_of
from sweeprun.task.registry import find_task
from tests.support import WORM, stock_xml
from tests.task.bodies import DOG, FEET_ONLY_DOG, TORQUE_DOG, cart, drone
from tests.task.test_parts import assert_that_play_follows

STILL, BENT = np.zeros(12), np.tile([0, 1.0, -2.0], 4)
SWIMMER, WALKER = (stock_xml(name).read_text() for name in ("Swimmer-v5", "Walker2d-v5"))


def scripted(playing, events, actions=lambda step: STILL):
    """The metrics of an episode in which each event changes the simulation before its step."""

    def policy(_):
        if event := events.get(playing.episode.steps):
            event(playing.env.unwrapped)
        return actions(playing.episode.steps)

    return playing.metrics([playing.play(policy)])


def toss(metres, spin=0.0):
    def event(env):
        env.data.qvel[2:4] = math.sqrt(2 * 9.81 * metres), spin

    return event


def set_upright(env):
    env.data.qpos[:], env.data.qvel[:] = env.setup.stance.rest.qpos, 0


def set_on_its_back(env):
    env.data.qpos[2:7] = 0.1, 0, 1, 0, 0


@pytest.fixture
def jumper(player):
    return player(DOG, "jump", episode_seconds=2, reset_noise_scale=0)


def test_a_jump_is_the_rise_in_flight_and_an_episode_pays_the_mean_of_its_attempts(jumper, player):
    assert scripted(jumper, {5: toss(0.2)})["jump_height"] == pytest.approx(0.2, abs=0.02)
    twice = player(DOG, "jump", episode_seconds=4.5)
    assert scripted(twice, {5: toss(0.2)})["jump_height"] == pytest.approx(0.1, abs=0.01)
    assert twice.episode.score == pytest.approx(twice.episode.last_info["jump_height"])


def test_standing_tall_is_no_jump(jumper):
    assert scripted(jumper, {}, lambda step: -BENT * min(1, step / 15))["jump_height"] < 1e-3
    assert jumper.episode.rise > 0.04


def test_tucking_its_legs_is_no_jump(jumper):
    def tuck(env):
        env.data.qpos[7:] += 0.25 * BENT

    assert scripted(jumper, {5: tuck})["jump_height"] < 1e-3
    assert not jumper.episode.terminated


@pytest.mark.parametrize(
    "events",
    [{5: toss(0.2, spin=9)}, {30: toss(0.2)}, {5: toss(0.2), 44: toss(0.3)}],
    ids=["it lands on its back", "it has had time for a run-up", "it does not end in a stand"],
)
def test_a_flight_is_void_if(jumper, events):
    assert scripted(jumper, events)["jump_height"] < 1e-3
    assert jumper.episode.rise > 0.15


def test_bouncing_higher_counts_only_for_what_it_adds(jumper):
    assert scripted(jumper, {2: toss(0.1), 12: toss(0.15)})["jump_height"] == pytest.approx(0.1, abs=0.02)


@pytest.fixture
def riser(player):
    return player(DOG, "getup", episode_seconds=4)


def test_it_has_risen_from_when_it_last_stood_up(riser):
    metrics = scripted(riser, {10: set_upright, 30: set_on_its_back, 50: set_upright})
    assert metrics["risen"] == 1
    assert metrics["time_to_stand"] == pytest.approx(2.0, abs=0.05)


@pytest.mark.parametrize(
    ("events", "actions"),
    [
        ({10: set_upright, 95: set_on_its_back}, STILL),
        ({95: set_upright}, STILL),
        ({10: set_upright, **dict.fromkeys(range(15, 100, 12), toss(0.08))}, STILL),
        ({10: set_upright}, BENT),
    ],
    ids=["it falls again", "it rolls through upright at the end", "it hops", "it crouches"],
)
def test_it_has_not_risen_if(riser, events, actions):
    metrics = scripted(riser, events, lambda _: actions)
    assert metrics["upright"] > 0
    assert (metrics["risen"], metrics["time_to_stand"]) == (0, 4)


def test_every_robot_is_evaluated_on_the_same_falls_on_both_sides_and_its_back(make):
    def falls(xml):
        env = make(xml, "getup")
        seen = (env.reset(seed=None if nth else EVALUATION_SEED)[0] for nth in range(10))
        return [tuple(np.trunc(1.3 * each[2:4])) for each in seen]  # which way is up

    ours = falls(DOG)
    assert ours == falls(TORQUE_DOG.replace('mass="5"', 'mass="9"'))
    assert Counter(ours) == {(0, -1): 4, (1, 0): 3, (-1, 0): 3}


def test_no_fall_comes_twice_until_all_have_and_a_seed_starts_them_again(make):
    env = make(DOG, "getup")

    def fall(seed=None):
        env.reset(seed=seed)
        return tuple(env.unwrapped.data.qpos)

    seen = [fall(5), *(fall() for _ in range(FALLS))]
    assert len({*seen}) == FALLS and seen[0] == seen[-1] == fall(5) != fall(6)


def test_a_body_that_falls_slowly_gets_longer_to_get_up(make):
    envs = (make(xml, "getup").unwrapped for xml in (DOG, DOG.replace("<option", '<option gravity="0 0 -0.5"')))
    usual, slow = (env.episode_steps * env.dt for env in envs)
    assert usual == pytest.approx(6) and slow > 12


def test_an_episode_too_short_for_a_jump_is_flagged(check):
    assert "short_episodes" in check(DOG, "jump", episode_seconds=0.5).flags
    assert "short_episodes" not in check(DOG, "jump", episode_seconds=3).flags


def test_one_that_stays_down_is_charged_the_same_time_whatever_its_control_step(player):
    playing = player(DOG, "getup", episode_seconds=1, control_dt=0.035)
    assert scripted(playing, {})["time_to_stand"] == 1


def test_more_falls_risen_from_beat_any_haste():
    formula = find_task("getup").rank_by({})
    assert eval(formula, {"risen": 0.51, "time_to_stand": 6}) > eval(formula, {"risen": 0.5, "time_to_stand": 0})


def test_its_servos_reach_further_only_while_it_is_down(make):
    env, reaches = make(DOG, "getup", smoothing=0), []
    env.reset(seed=0)
    for event in (set_upright, set_on_its_back):
        event(env.unwrapped)
        env.step(STILL), env.step(STILL + 0.1)
        reaches.append(env.unwrapped.data.ctrl[0] / 0.1)
    assert reaches == pytest.approx([env.unwrapped.setup.action_range, 2.0], rel=0.01)


def test_push_pays_the_metres_that_the_box_moves(player):
    playing = player(cart(), "push", spread=0, episode_seconds=4)
    episode = playing.play(lambda _: np.full(4, 0.3))
    model, data = playing.env.unwrapped.model, playing.env.unwrapped.data
    assert episode.score == pytest.approx(data.body("sweeprun_box").xpos[0] - model.body("sweeprun_box").pos[0])
    assert episode.distance == pytest.approx(episode.score) and episode.distance > 1


def test_a_long_nose_pushes_too(player):
    nose = '<geom type="capsule" fromto="0.1 0 0 1.5 0 0" size="0.01" mass="0.02"/>'
    playing = player(cart().replace("<freejoint/>", f"<freejoint/>{nose}"), "push", spread=0, episode_seconds=4)
    assert playing.play(lambda _: np.full(4, 0.3)).distance > 1


def test_push_needs_ground_on_which_a_box_slides():
    with pytest.raises(UsageError, match="Known: auto, flat, rough, slope"):
        find_task("push").read_kwargs({"terrain": "obstacles"})


def shove(speed):
    def event(env):
        env.data.qvel[-6] = speed

    return event


def test_a_flung_box_counts_only_within_reach(player):
    playing = player(DOG, "push", spread=0, episode_seconds=2)
    assert abs(scripted(playing, {1: shove(5)})["distance"]) < 0.1
    assert playing.env.unwrapped.data.body("sweeprun_box").xpos[0] > 2.5


def test_a_box_that_comes_back_unseen_cannot_be_paid_for_twice(player):
    playing = player(DOG, "push", spread=0, episode_seconds=3)
    assert scripted(playing, {1: shove(3), 25: shove(-2.9)})["distance"] < 0


def test_a_tumbling_box_earns_nothing(player):
    def tip(env):
        env.data.qpos[-5:], env.data.qvel[-6] = (0.19, 0, 1, 0, 0), 0.7

    playing = player(DOG, "push", spread=0, episode_seconds=1)
    assert scripted(playing, {1: tip})["distance"] < 1e-3
    assert playing.env.unwrapped.now("box_x") > playing.env.unwrapped.model.body("sweeprun_box").pos[0] + 0.03


@pytest.mark.parametrize(("kwargs", "mass"), [({}, 2.1), ({"box_share": 2}, 8.4), ({"box_mass": 7}, 7)])
def test_the_box_has_a_share_of_the_robots_mass_or_a_given_one(make, kwargs, mass):
    assert make(cart(), "push", **kwargs).unwrapped.model.body("sweeprun_box").mass == pytest.approx(mass)


@pytest.mark.parametrize("task", ["push", "getup", "jump"])
def test_doing_nothing_scores_nothing_and_is_flagged(player, task):
    playing = player(DOG, task, episode_seconds=2)
    outcome = playing.evaluate(lambda _: STILL, 2)
    assert outcome.eval_mean == pytest.approx(0, abs=1e-3)
    assert "not_learned" in outcome.flags
    assert Formula(find_task(task).rank_by({})).needs_evaluation()


@pytest.mark.parametrize(
    ("xml", "task", "why"),
    [
        (SWIMMER, "push", "no ground to"),
        (SWIMMER, "getup", "no ground to"),
        (drone(), "jump", "no ground to"),
        (WORM, "getup", "nothing to get up from"),
        (FEET_ONLY_DOG, "getup", "only its feet collide"),
    ],
    ids=range(5),
)
def test_a_body_that_cannot_be_asked_is_refused(check, xml, task, why):
    assert why in check(xml, task).reason


@pytest.mark.parametrize("task", ["push", "getup", "jump"])
def test_a_planar_walker_passes_the_checks(check, task):
    assert check(WALKER, task, episode_seconds=1).reason is None


@pytest.mark.parametrize(
    ("task", "terrain"), [("push", "rough"), ("getup", "slope"), ("jump", "auto"), ("march", "obstacles")]
)
def test_each_has_a_mirror_and_an_export_under_changed_conditions(make, tmp_path, task, terrain):
    env = make(DOG, task, terrain=terrain, latency=0.02, payload=1, episode_seconds=0.4)
    assert runtime_of(task).symmetry(env.unwrapped).observation.sources.size == env.observation_space.shape[0]
    assert_that_play_follows(env, task, tmp_path, np.random.default_rng(0).uniform(0, 0.3, (10, 12)))
    scene = mujoco.MjModel.from_xml_string(runtime_of(task).portable(env.unwrapped).scene or DOG)
    assert scene.ngeom == env.unwrapped.model.ngeom
