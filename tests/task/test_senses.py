"""Under `senses`, the policy depends on nothing else, and the critic on everything."""

import runpy

import numpy as np
import pytest
import torch
from stable_baselines3.common.logger import Logger

import sweeprun
from sweeprun.errors import InvalidRobot
from sweeprun.export.folder import export_run
from sweeprun.settings import Settings
from sweeprun.task.make import runtime_of
from sweeprun.train.build import build_model
from sweeprun.train.tying import linear_layers, tie_weights
from tests.support import ROBOTS
from tests.task.bodies import DOG
from tests.task.test_parts import assert_that_play_follows

ACTIONS = np.random.default_rng(0).uniform(-0.3, 0.3, (8, 12))
MARCH = runtime_of("march")


def kinds_of(names):
    return {name.partition("/")[0].partition("[")[0] for name in names}


@pytest.mark.parametrize(
    ("senses", "seen"),
    [
        ("imu", {"up", "spin", "heading"}),
        (["Joints", "contacts"], {"joint_positions", "joint_velocities", "contacts"}),
    ],
)
def test_it_sees_what_is_named_with_its_history(make, senses, seen):
    columns = MARCH.columns(make(DOG, "march", senses=senses, height_scan=True, history=1).unwrapped)
    seen = {*seen, "last_action"}
    assert kinds_of(np.delete(columns.observation, columns.unseen)) == {"beat", *seen, *(f"{name}-1" for name in seen)}
    assert kinds_of(np.take(columns.observation, columns.unseen)) >= {"height", "velocity", "height_scan"}


@pytest.mark.parametrize(
    ("kwargs", "complaint"), [({"senses": "imu,joint"}, "joints"), ({"history": 3}, "history does nothing")]
)
def test_a_wrong_kwarg_is_refused(kwargs, complaint):
    with pytest.raises(sweeprun.UsageError, match=complaint):
        Settings(env_kwargs=kwargs)


def test_the_history_is_what_it_saw_in_this_episode_noise_and_all(make):
    env = make(DOG, "march", senses="imu,joints", history=2, noise=0.05, latency=0.03)
    names = MARCH.columns(env.unwrapped).observation
    for _ in range(2):
        rows = np.array([env.reset()[0], *(env.step(action)[0] for action in ACTIONS)])
        for name, older in (("spin[1]", "spin-{}[1]"), (joint := names[12], joint.replace("/", "-{}/"))):
            for ago in (1, 2):
                then = rows[np.maximum(0, np.arange(len(rows)) - ago), names.index(name)]
                assert np.array_equal(rows[:, names.index(older.format(ago))], then) and len(set(then)) > 5


def test_contacts_are_of_the_feet_that_touch_and_an_export_has_them(make, tmp_path):
    loop = '<equality><connect body1="front_left" body2="front_right" anchor="0 0 -0.1"/></equality><actuator>'
    env = make((ROBOTS / "dog.xml").read_text().replace("<actuator>", loop), "march", senses="contacts", latency=0.02)
    feet = [name.startswith("contacts/") for name in MARCH.columns(env.unwrapped).observation]
    env.reset(seed=0)
    assert [env.step(np.zeros(12))[0] for _ in range(5)][-1][feet].tolist() == [1] * 4
    env.unwrapped.data.qpos[2] += 1
    assert env.step(np.ones(12))[0][feet].tolist() == [0] * 4
    assert_that_play_follows(env, "march", tmp_path, ACTIONS)


def test_a_body_without_feet_cannot_sense_contacts(make):
    with pytest.raises(InvalidRobot, match="no feet"):
        make((ROBOTS.parent / "sweeprun/task/envs/sample.xml").read_text(), "march", senses="contacts")


def test_the_mirror_covers_contacts_and_the_history(make):
    left, right = (make(DOG, "march", senses="imu,joints,contacts", reset_noise_scale=0) for _ in range(2))
    symmetry, beat = MARCH.symmetry(left.unwrapped), [10, 11]
    left.reset(), right.reset()
    for action in ACTIONS * 3:
        seen, image = left.step(action)[0], right.step(symmetry.action(action))[0]
        assert np.delete(symmetry.observation(seen), beat) == pytest.approx(np.delete(image, beat), abs=1e-2)


@pytest.mark.parametrize("engine", ["fused", "sb3"])
@pytest.mark.parametrize("is_tied", [False, True])
def test_learning_leaves_the_actor_blind_to_the_rest_and_not_the_critic(engine, is_tied):
    settings = Settings(
        env_kwargs={"senses": "imu,joints"}, engine=engine, n_envs=2, ppo={"n_steps": 16, "batch_size": 16}
    )
    model = build_model(settings, ROBOTS / "dog.xml", [])
    model.set_logger(Logger(None, []))
    actor, critic = (layers[0].weight.detach() for layers in linear_layers(model.policy))
    assert np.flatnonzero(~critic.numpy().any(axis=0)).tolist() == model.column_names["past"] == [*range(51, 96)]
    torch.nn.init.normal_(actor, std=0.1)  # as from a parent that saw everything
    if is_tied:
        tie_weights(model.policy, symmetry := MARCH.symmetry(model.monitors[0].unwrapped), is_trained=False)
        model.tie_gradients(symmetry)
    before = actor.clone(), critic.clone()
    model.begin_episodes(), model.collect(), model.update(1e-3)
    assert np.flatnonzero(~actor.numpy().any(axis=0)).tolist() == model.unseen == [0, 4, 5, 6]
    assert (actor != before[0]).any(dim=0).all() and (critic != before[1]).any(dim=0).all()


def test_a_loaded_or_exported_child_of_a_parent_that_saw_all_does_not_depend_on_the_rest(tmp_path):
    small = {"steps": 512, "eval_episodes": 1, "out": tmp_path / "out", "jobs": 1}
    (parent,) = sweeprun.launch([ROBOTS / "dog.xml"], env_kwargs={"episode_seconds": 1}, **small)
    kwargs = {"episode_seconds": 1, "senses": "imu,joints"}
    (child,) = sweeprun.launch([ROBOTS / "dog.xml"], env_kwargs=kwargs, init_from=parent, **small)
    assert not [text for text in child.warnings if "scratch" in text]
    export_run(child, tmp_path / "export")
    played = runpy.run_path(str(tmp_path / "export" / "play.py"))
    seen = played["Episode"](played["load_model"]()).observe()
    for policy in (child.load_policy(), played["policy"]):
        matters = [not np.array_equal(policy(seen), policy(seen + change)) for change in np.eye(seen.size)]
        assert np.flatnonzero(np.logical_not(matters)).tolist() == [0, 4, 5, 6]
