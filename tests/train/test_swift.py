import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy

import sweeprun
from sweeprun.settings import Settings
from sweeprun.store.run_state import RunState
from sweeprun.task.make import make_env, runtime_of
from sweeprun.train.callbacks.mirror import has_stalled
from sweeprun.train.callbacks.thawing import thaw
from tests.support import ROBOTS, repeatable, worm
from tests.train.test_inheritance import forget_names, reordered

DOG = ROBOTS / "dog.xml"
# Every condition is on, since each must resume exactly too.
CONDITIONS = {"payload": "0:2", "friction": "0.5:1", "latency": "0:0.05", "noise": 0.01, "push": 0.2}
SWIFT = {"env": "march", "env_kwargs": {"episode_seconds": 2.4, **CONDITIONS}, "eval_episodes": 1}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    with sweeprun.Sweep(out=tmp_path_factory.mktemp("swift"), **SWIFT) as warm:
        yield warm


def test_a_longer_run_goes_on_and_equals_one_that_was_that_long(sweep, tmp_path):
    short, longer = (sweep.submit(DOG, steps=steps).result() for steps in (12_288, 20_480))
    (whole,) = sweeprun.launch([DOG], out=tmp_path, steps=20_480, **SWIFT)
    assert longer.resumed_from == 6144 and repeatable(longer) == repeatable(whole) != repeatable(short)
    assert whole.shortcuts["mirror"]["steps"] == 20_480 and 0 < whole.shortcuts["draft"]["steps"] <= 10_240


def test_the_saved_policy_is_an_ordinary_one_that_is_mirrored(sweep):
    record = sweep.submit(DOG, steps=12_288).result()
    symmetry, policy = runtime_of("march").symmetry(make_env("march", DOG, {}).unwrapped), record.load_policy()
    seen = policy.normalizer.obs_rms.mean + np.random.default_rng(0).normal(0, 0.1, symmetry.observation.signs.size)
    assert policy(symmetry.observation(seen)) == pytest.approx(symmetry.action(policy(seen)), abs=1e-4)
    assert np.abs(policy(seen) - symmetry.action(policy(seen))).max() > 0.01
    assert type(PPO.load(f"{record.dir}/model.zip", device="cpu")) is PPO


def test_each_shortcut_can_be_turned_off_and_a_body_without_one_says_so(sweep):
    plain, flat = sweep.submit(DOG, steps=1024, ppo={"draft": False}), sweep.submit(worm(), steps=1024)
    assert list(plain.result().shortcuts) == ["mirror"]
    assert flat.result().shortcuts["mirror"] == {"steps": 0, "note": "there is none: it has no left and right limbs"}


def test_the_mirror_is_left_only_when_learning_stalls():
    assert has_stalled([1.0] * 32) and not has_stalled(list(range(32))) and not has_stalled([1.0] * 15)


class Echo:
    """It observes its last action, and earns by its size. So a gain under 1 dies away."""

    def reset(self, seed):
        return np.full(1, 0.01), {}

    def step(self, action):
        return action, abs(action[0]), False, False, {}


@pytest.mark.parametrize(("weight", "gain"), [(0.9, 1.3), (1.2, None), (0.1, None)])
def test_a_frozen_policy_gets_the_least_gain_that_sets_it_going(weight, gain):
    policy = ActorCriticPolicy(Box(-1, 1, (1,)), Box(-1, 1, (1,)), lambda _: 0.0, net_arch=[])
    own = policy.action_net.weight.detach().fill_(weight)
    act = lambda seen: policy.predict(seen, deterministic=True)[0]  # noqa: E731
    model = SimpleNamespace(policy=policy, ep_info_buffer=[{"r": 100, "l": 100}], deterministic_policy=lambda: act)
    assert thaw(model, Echo()) == gain and own.item() == pytest.approx(weight * (gain or 1))


def test_a_strong_strider_does_not_freeze(sweep):
    strider = (ROBOTS / "strider2.xml").read_text().replace('gear="20"', 'gear="60"')
    run = sweep.submit(strider, env="walk", preset="swift", env_kwargs={"episode_seconds": 20}, steps=20_000, seed=4)
    assert run.result().distance > 10


def test_a_reordered_robot_goes_as_far_from_every_kind_of_parent(sweep, tmp_path):
    # One episode of a barely trained parent varies by a third.
    steps, submit = 32_768, partial(sweep.submit, eval_episodes=10)
    parent, other = submit(DOG, steps=steps).result(), reordered(DOG, tmp_path / "other.xml")
    forget_names(old := shutil.copytree(parent.dir, tmp_path / "old"))
    assert parent.distance > 0.6
    for given in (parent.run_id, DOG, parent.dir, old / "model.zip"):
        child = submit(other, init_from=given, steps=512, init_steps=steps if given == DOG else None).result()
        assert child.distance == pytest.approx(parent.distance, rel=0.2), given
        assert child.shortcuts["mirror"]["steps"] == 512


def test_each_seed_starts_from_its_parents_run_of_that_seed(sweep, tmp_path):
    (parent := tmp_path / "parent.xml").write_text(worm(5))
    children = sweep.launch([worm(6)], init_from=parent, init_steps=1024, steps=512, seeds=2)
    parents = sweep.launch([parent], steps=1024, seeds=2)
    assert all(record.cached for record in parents) and not any("scratch" in str(each.warnings) for each in children)
    by_name = sweep.launch([worm(6)], init_from="parent", steps=512, seeds=2)
    assert [record.run_id for record in by_name] == [record.run_id for record in children]
    for child, own, other in zip(children, parents, parents[::-1], strict=True):
        ours, near, far = (next(r.load_policy().model.policy.mlp_extractor.parameters()) for r in (child, own, other))
        assert (ours - near).norm() < 0.1 * (ours - far).norm()


def test_a_parent_that_does_not_fit_is_not_shown_as_one(sweep, cli):
    child = sweep.submit(worm(7), steps=512, init_from=sweep.submit(DOG, steps=12_288).result()).result()
    assert "started from scratch" in str(child.warnings)
    assert "init_from=true" not in cli("results", child.dir.rsplit("/", 2)[0]).stdout


@pytest.mark.parametrize(
    ("training", "final", "flag"), [(22, 0.007, "frozen"), (22, 20, None), (-1, 9, None), (-1, 0, "idle")]
)
def test_a_frozen_or_idle_policy_is_flagged(training, final, flag):
    scores = {"eprewmean": training, "recent_return": training, "eval_mean": final, "eval_std": 0, "distance": final}
    state = RunState(status="done", zero_action_return=0, episodes=999, metrics={"length": 1}, **scores)
    assert [each.flag for each in Settings(env="walk").trainer.score_cautions(state)] == [flag] * bool(flag)


@pytest.mark.parametrize(
    ("env", "kwargs", "flags", "said"),
    [
        ("march", {}, [], "far leads with distance"),
        ("march", {"speed": 1}, [], "near leads with -cost_of_transport"),
        ("march", {}, ["vibrates"], "far scored higher, but may not win"),
        ("walk", {}, ["vibrates"], "far leads with eprewmean 9.00 m (1 seed). Its lead"),
        ("march", {}, ["frozen"], "A run of far is frozen"),
        ("march", {}, ["idle"], "But it does no better than standing still"),
    ],
)
def test_a_ranking_goes_by_the_tasks_own_measure_and_flags(env, kwargs, flags, said):
    settings = Settings(env=env, env_kwargs=kwargs)

    def record(name, metres, flags):
        scores = {"eprewmean": metres, "distance": metres, "metrics": {"distance": metres, "cost_of_transport": metres}}
        own = {"robot": name, "name": name, "run_id": f"{name}-s0-1", "flags": flags, **scores}
        return sweeprun.Result(status="done", env=settings.env, settings=settings.recorded, **own)

    assert said in sweeprun.Results([record("far", 9.0, flags), record("near", 2.0, [])]).verdict.text
