"""`init_from`: a policy follows the names of the joints, in whatever order a file lists them."""

import json
import shutil
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest

from sweeprun.results.policy import TrainedPolicy
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import write_files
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


def test_the_same_sizes_under_other_names_are_not_matched(tmp_path):
    train(tmp_path / "parent", {"eval_episodes": 0}, steps=128)
    (other := tmp_path / "other.xml").write_text(STRIDER.read_text().replace("leg2_knee", "tail"))
    (warning,) = child_of(tmp_path / "parent", tmp_path / "child", {}, other)["warnings"]
    assert "from scratch" in warning and "only it has tail; only the parent has leg2_knee" in warning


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
