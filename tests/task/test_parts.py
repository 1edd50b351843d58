"""A part is written once, and serves both engines, checkpoints and exports."""

import copy
import math
import re
import runpy
import shutil
from math import fabs
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from numpy import sqrt as root

import sweeprun
from sweeprun.export.contents import numbers_of, script_for
from sweeprun.kernel_cache import KernelCache
from sweeprun.settings import Settings
from sweeprun.task import registry
from sweeprun.task.envs.state import capture_physics, restore_physics
from sweeprun.task.kernels import primitives
from sweeprun.task.kernels.compiled import CACHE
from sweeprun.task.kernels.primitives import clip as clamp
from sweeprun.task.kernels.rules import Rules, part
from sweeprun.task.make import runtime_of
from tests.support import REPO
from tests.task.bodies import DOG, LOCOMOTION, cart, towing

TOLD_TORQUES = cart(drive='<dcmotor motorconst="0.5" resistance="2" input="ff" ctrlrange="-0.3 0.3"/>')
TOWING = towing('<equality><connect body1="cart" body2="trailer" anchor="-0.3 0 0"/></equality>')


def assert_that_play_follows(env, task, folder, actions):
    seen, _ = env.reset(seed=3)
    raw, portable = env.unwrapped, runtime_of(task).portable(env.unwrapped)
    numbers = {**numbers_of(portable, raw.data, seen.size), "episode_steps": len(actions)}
    np.savez(folder / "policy.npz", **{f"task.{name}": value for name, value in numbers.items()})
    (folder / "play.py").write_text(script_for(portable.rules))
    episode = runpy.run_path(str(folder / "play.py"))["Episode"](copy.copy(raw.model))
    for action in np.float32(actions):
        assert not episode.is_over and episode.observe() == pytest.approx(seen, abs=1e-6)
        seen, _, terminated, _, info = env.step(action)
        episode.step(action)
        if terminated:
            break
    assert episode.is_over and episode.distance == pytest.approx(info["distance"])
    return episode


@pytest.mark.parametrize(
    ("xml", "task", "kwargs"),
    [
        (DOG, "march", {"latency": 0.051, "payload": "1:2", "terrain": "stairs"}),
        (TOWING, "reach", {"target_distance": 0.05}),
        pytest.param(
            TOLD_TORQUES,
            "walk",
            {"latency": 0.013, "motor_strength": 0.5},
            marks=pytest.mark.skipif(not sweeprun.compat.has_dc_motors(), reason="this MuJoCo has no <dcmotor>"),
        ),
    ],
    ids=["late", "two_trees", "weak"],
)
def test_an_export_sees_what_the_env_does(make, tmp_path, xml, task, kwargs):
    env = make(xml, task, **kwargs)
    assert_that_play_follows(
        env, task, tmp_path, np.random.default_rng(0).uniform(0, 0.3, (15, env.unwrapped.model.nu))
    )


LIMITS = np.array([0.5, math.inf])


@part()
class Bounded(NamedTuple):
    def ends(self, sim, now):
        return clamp(root(fabs(now.x) ** 2), -1.0, 1.0) > LIMITS[0]


@part()
class ByModule(NamedTuple):
    def ends(self, sim, now):
        return primitives.clip(now.x, -1.0, 1.0) > 0


task = 3


@part()
class Clashing(NamedTuple):
    def ends(self, sim, now):
        return now.steps > task


def test_an_export_brings_what_a_part_uses_or_says_what_it_cannot():
    names = {"__name__": "play", "__file__": "play.py"}
    exec(script_for(Rules([Bounded()], 1, 0.1, [0], 0)), names)
    assert [names["Bounded"].ends(None, None, SimpleNamespace(x=x)) for x in (0.4, 3)] == [False, True]
    with pytest.raises(sweeprun.SweeprunError, match="uses the module primitives"):
        script_for(Rules([ByModule()], 1, 0.1, [0], 0))
    with pytest.raises(sweeprun.SweeprunError, match="has its own task, and so has play"):
        script_for(Rules([Clashing()], 1, 0.1, [0], 0))


def test_a_saved_episode_goes_on_exactly_and_one_of_another_task_is_refused(make):
    first, second, other = (make(DOG, task, latency=0.05, noise=0.01) for task in ("march", "march", "walk"))
    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (6, 12))
    for seed, env in enumerate((first, second, other)):
        env.reset(seed=seed)
    for action in actions[:5]:
        first.step(action)
    saved, untouched = capture_physics(first.unwrapped), other.unwrapped.data.qpos.copy()
    assert restore_physics(second.unwrapped, saved)
    assert np.array_equal(first.step(actions[5])[0], second.step(actions[5])[0])
    assert not restore_physics(other.unwrapped, saved) and np.array_equal(other.unwrapped.data.qpos, untouched)


@pytest.mark.parametrize("task", registry.BUILT_IN, ids=lambda task: task.id)
def test_kwargs_that_are_typed_at_their_defaults_are_the_defaults(task):
    limit = {"max_episode_steps": 1000} if task.id.endswith("-v5") else {}
    typed = Settings(env=task.id, env_kwargs={**task.with_defaults({}), **limit})
    assert typed.env_kwargs == Settings(env=task.id).env_kwargs


@pytest.mark.parametrize(
    ("task", "kwargs"),
    [
        ("walk", {"terrain_seed": 1, "terrain": "slope"}),
        ("walk", {"max_episode_steps": 501}),
        (LOCOMOTION, {"max_episode_steps": 1000}),
        ("walk", {"find_stance": True, "keyframe": "home"}),
        ("track", {"veering_weight": 1, "style": True}),
        ("track", {"backward_share": 1, "max_speed": 0}),
        ("reach", {"smoothing": 1}),
        ("march", {"stepping_weight": 1, "reward": str(REPO / "jobs" / "rewards" / "thrifty.py")}),
    ],
)
def test_a_kwarg_that_would_do_nothing_is_refused(task, kwargs):
    with pytest.raises(sweeprun.UsageError, match=f"{next(iter(kwargs))} does nothing"):
        registry.find_task(task).read_kwargs(
            {name: value for name, value in kwargs.items() if name != "reward"}, has_reward="reward" in kwargs
        )


def test_walk_can_be_set_up_as_march_is(make):
    bare = DOG[: DOG.index("<keyframe>")] + "</mujoco>"
    marching = make(bare, "march", style=False, fall_penalty=2)
    found = {"find_stance": True, "cap_stiffness": True, "hold_speed_targets": True}
    walking = make(bare, "walk", **found, control="servo", control_dt="auto", action_limit="auto")
    assert np.array_equal(marching.reset(seed=0)[0], walking.reset(seed=0)[0])
    assert marching.step(np.ones(12))[1] == walking.step(np.ones(12))[1]


def test_the_kernel_cache_notices_a_change_in_any_folder_of_the_task(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPRUN_CACHE_DIR", str(tmp_path / "cache"))
    package = REPO / "sweeprun" / "task"
    copied = shutil.copytree(package, tmp_path / "task", ignore=shutil.ignore_patterns("__pycache__"))
    folders = {CACHE.folder.name}
    for edited in ("parts/forward.py", "model/ground.py", "kernels/rules.py"):
        with (copied / edited).open("a") as source:
            source.write("\n")
        folders.add(KernelCache([copied / path.relative_to(package) for path in CACHE._sources], "").folder.name)
    assert len(folders) == 4


@pytest.mark.parametrize("task", ["walk", "track", "reach"])
def test_the_manual_lists_the_observation_in_its_order(make, task):
    manual = (REPO / "docs" / "walking.md").read_text()
    listed = re.findall(r"`(\w+)`", manual.partition("## What the policy observes")[2].partition("\nA real")[0])
    names = [each.name for each in make(TOWING, task, height_scan=True, side_scan=True).unwrapped.setup.observation]
    assert names == [name for name in listed if name in names] and len(listed) == len(names) + 5
