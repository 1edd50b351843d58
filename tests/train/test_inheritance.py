"""`init_from`: a policy follows the names of the joints, in whatever order, and whatever is added or removed."""

import json
import shutil
import zipfile
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest

from sweeprun.results.policy import TrainedPolicy
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import write_files
from sweeprun.store.layout import RunFolder
from sweeprun.task.make import make_env
from tests.support import ROBOTS, stock_xml
from tests.task.bodies import LOCOMOTION
from tests.train.test_resume import FACTORY, train

STRIDER = ROBOTS / "strider2.xml"
# Without its random starts, so that two files of one robot have the same episodes.
STILL = {"episode_seconds": 1, "reset_noise_scale": 0}


def reordered(xml, path):
    """The same robot, with its limbs the other way round and its actuators moved on by one."""
    tree = ElementTree.parse(xml)
    trunk, actuators = tree.find("worldbody/body"), tree.find("actuator")
    trunk[:] = [*(each for each in trunk if each.tag != "body"), *trunk.findall("body")[::-1]]
    actuators[:] = [*actuators[1:], actuators[0]]
    tree.write(path)
    return path


def forget_names(run):
    """As 0.3.0 saved it."""
    with zipfile.ZipFile(run / "model.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["data"] = json.dumps({k: v for k, v in json.loads(members["data"]).items() if k != "column_names"})
    with zipfile.ZipFile(run / "model.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def child_of(parent, path, settings, xml):
    """One that takes no step, so it has just what it inherited."""
    write_files(path, parent_files(str(parent)))
    return train(path, {**settings, "init_from": "parent", "eval_episodes": 0}, steps=0, xml=xml)


def play(run, settings, xml):
    """Each step's reward and value, and the noise of each joint."""
    env, policy = make_env(settings.get("env", LOCOMOTION), xml, settings["env_kwargs"]), TrainedPolicy(run)
    seen, network, numbers = env.reset(seed=0)[0], policy.model.policy, []
    for _ in range(15):
        seen, reward, *_ = env.step(policy(seen))
        normalized = policy.normalizer.normalize_obs(seen) if policy.normalizer else seen
        numbers += [reward, network.predict_values(network.obs_to_tensor(normalized)[0]).item()]
    model = env.unwrapped.model
    by_joint = np.argsort([model.joint(joint).name for joint in model.actuator_trnid[:, 0]])
    return [*numbers, *network.log_std.detach().numpy()[..., by_joint].ravel()]


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize(
    ("xml", "settings"),
    [
        (STRIDER, {}),
        (STRIDER, {"normalize": False, "ppo": {"net_arch": []}}),
        (STRIDER, {"ppo": {"use_sde": True}}),
        (stock_xml("Ant-v5"), {"env": "Ant-v5", "env_kwargs": {"reset_noise_scale": 0, "max_episode_steps": 50}}),
    ],
    ids=["default", "linear", "gsde", "ant"],
)
def test_a_reordered_robot_does_just_what_its_parent_does(tmp_path, xml, settings, has_names):
    settings = {"env_kwargs": STILL, **settings, "ppo": {"learning_rate": 3e-3, **settings.get("ppo", {})}}
    train(parent := tmp_path / "parent", {**settings, "eval_episodes": 0}, steps=256, xml=xml)
    if not has_names:
        forget_names(parent)
    other = reordered(xml, tmp_path / "other.xml")
    assert child_of(parent, tmp_path / "child", settings, other)["warnings"] == []
    assert play(tmp_path / "child", settings, other) == pytest.approx(play(parent, settings, xml), rel=1e-3, abs=1e-5)


def test_a_parent_without_names_may_have_had_a_kwarg_that_did_nothing(tmp_path):
    settings = {"env": "walk", "n_envs": 1, "eval_episodes": 0}
    train(parent := tmp_path / "parent", settings, steps=0)
    forget_names(parent)
    job = json.loads((parent / "job.json").read_text())
    job["settings"]["env_kwargs"]["difficulty"] = 0.9
    (parent / "job.json").write_text(json.dumps(job))
    assert child_of(parent, tmp_path / "child", settings, ROBOTS / "biped.xml")["warnings"] == []


def crawler(path, legs, *, has_names=True):
    """Each leg is a side, and how far forward it is. Its joint is called after both."""
    limbs = "".join(
        f'<body pos="{x} {0.08 * side} 0"><joint name="leg{side}_{x}" axis="{side} 0 {side}" range="-35 35"/>'
        f'<geom fromto="0 0 0 0 {0.2 * side} -0.2" size="0.03"/></body>'
        for side, x in legs
    )
    driven = legs if has_names else legs[:1]  # a motor needs its joint's name
    motors = "".join(f'<motor joint="leg{side}_{x}" gear="8" ctrlrange="-1 1"/>' for side, x in driven)
    spec = mujoco.MjSpec.from_string(
        '<mujoco><option timestep="0.01"/><default><joint armature="0.1" damping="1"/><geom type="capsule"/></default>'
        '<worldbody><body pos="0 0 0.25"><freejoint/><geom fromto="-0.3 0 0 0.3 0 0" size="0.07"/>'
        f"{limbs}</body></worldbody><actuator>{motors}</actuator></mujoco>"
    )
    for joint in () if has_names else spec.joints[2:]:
        joint.name = ""
    path.write_text(spec.to_xml())
    return path


FOUR = [(side, x) for x in (0.3, -0.3) for side in (1, -1)]
SIX, FIVE = [*FOUR[:2], (1, 0), (-1, 0), *FOUR[2:]], [*FOUR[:2], (1, 0), *FOUR[2:]]
TIED = {"env": "march", "ppo": {"learning_rate": 3e-3, "starts": 1}, "eval_episodes": 0}


def actions_of(run, legs, angles):
    """By leg, when each has its angle, and all else is as the policy usually finds it."""
    policy = TrainedPolicy(run)
    names, seen = policy.model.column_names["observation"], policy.normalizer.obs_rms.mean.copy()
    seen[[name.startswith("joint_positions/") for name in names]] += [angles.get(leg, 0.0) for leg in legs]
    return dict(zip(legs, policy(seen).tolist(), strict=False))


@pytest.mark.parametrize(
    ("before", "after", "has_a_mirror", "has_names"),
    [
        (FOUR, SIX, True, True),
        (SIX, FOUR, True, True),
        (FOUR, FIVE, False, True),
        (FIVE, SIX, False, True),
        (FOUR, SIX, False, False),
        (SIX, FOUR, False, False),
    ],
)
def test_what_both_have_is_inherited_and_what_is_new_is_neutral(tmp_path, before, after, has_a_mirror, has_names):
    parent, child = tmp_path / "parent", tmp_path / "child"
    settings = {**TIED, "env_kwargs": {"action_range": 0.5}}  # a wider one would scale its actions, as below
    train(parent, settings, steps=256, xml=crawler(tmp_path / "a.xml", before, has_names=has_names))
    outcome = child_of(parent, child, settings, crawler(tmp_path / "b.xml", after, has_names=has_names))
    assert outcome["warnings"] == []
    assert (outcome["shortcuts"]["mirror"]["note"] == "left and right are tied") == has_a_mirror
    angles = {leg: 0.1 * (nth + 1) for nth, leg in enumerate(SIX) if leg in after}
    theirs, ours = actions_of(parent, before, angles), actions_of(child, after, angles)
    assert ours == pytest.approx({leg: theirs.get(leg, 0.0) for leg in ours}, abs=1e-6)


@pytest.mark.parametrize(("action_range", "share"), [(1.0, 0.5), (0.25, 1)])
def test_a_child_moves_its_servos_no_further_than_its_parent(tmp_path, action_range, share):
    parent, child, xml = tmp_path / "parent", tmp_path / "child", crawler(tmp_path / "a.xml", FOUR)
    train(parent, {**TIED, "env_kwargs": {"action_range": 0.5}}, steps=256, xml=xml)
    child_of(parent, child, {**TIED, "env_kwargs": {"action_range": action_range}}, xml)
    theirs, ours = (actions_of(run, FOUR, {FOUR[0]: 0.3}) for run in (parent, child))
    assert ours == pytest.approx({leg: share * action for leg, action in theirs.items()}, abs=1e-6)
    assert TrainedPolicy(child).model.policy.log_std.exp().tolist() == pytest.approx([share] * 4)


def test_a_child_has_one_start_and_statistics_that_follow_its_own_body(tmp_path):
    settings = {"env": "march", "eval_episodes": 0, "n_envs": 2, "ppo": {"try_all_starts": True}}
    xml, child = crawler(tmp_path / "a.xml", FOUR), tmp_path / "child"
    assert len(train(tmp_path / "parent", settings, steps=3072, xml=xml)["starts"]["tried"]) > 1
    write_files(child, parent_files(str(tmp_path / "parent")))
    statistics = json.loads((child / RunFolder.PARENT_NORMALIZATION).read_text())
    statistics["obs"]["count"] = 1e6
    (child / RunFolder.PARENT_NORMALIZATION).write_text(json.dumps(statistics))
    assert len(train(child, {**settings, "init_from": "parent"}, steps=3072, xml=xml)["starts"]["tried"]) == 1
    assert TrainedPolicy(child).normalizer.obs_rms.count < 2 * 3072


def test_a_robot_that_shares_no_joint_starts_from_scratch(tmp_path):
    train(tmp_path / "parent", {"eval_episodes": 0}, steps=128)
    (other := tmp_path / "other.xml").write_text(STRIDER.read_text().replace("leg", "arm"))
    (warning,) = child_of(tmp_path / "parent", tmp_path / "child", {}, other)["warnings"]
    assert "from scratch" in warning and "none of its actions" in warning and "only it has arm1_hip" in warning


@pytest.mark.parametrize("has_names", [True, False])
def test_an_env_of_ones_own_inherits_only_in_the_same_order(tmp_path, has_names):
    settings, hopper = {"env": FACTORY, "eval_episodes": 0}, stock_xml("Hopper-v5")
    train(parent := tmp_path / "parent", settings, steps=128)
    if not has_names:
        forget_names(parent)
    assert child_of(parent, tmp_path / "same", settings, hopper)["warnings"] == []
    (warning,) = child_of(parent, tmp_path / "other", settings, reordered(hopper, tmp_path / "other.xml"))["warnings"]
    assert "from scratch" in warning and "differ in name or order" in warning


def test_a_model_that_was_copied_away_keeps_its_names_or_is_said_to_have_none(tmp_path):
    settings, other = {"env_kwargs": STILL, "normalize": False}, reordered(STRIDER, tmp_path / "other.xml")
    train(parent := tmp_path / "parent", settings, steps=128)
    copy = shutil.copy(parent / "model.zip", tmp_path / "copy.zip")
    assert child_of(copy, tmp_path / "child", settings, other)["warnings"] == []
    assert play(tmp_path / "child", settings, other) == pytest.approx(play(parent, settings, STRIDER), abs=1e-5)
    forget_names(parent)
    shutil.copy(parent / "model.zip", copy)
    assert "has no names" in child_of(copy, tmp_path / "unsure", settings, other)["warnings"][0]
