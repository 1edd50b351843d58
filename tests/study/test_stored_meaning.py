"""A stored run stays what it was, whatever a later release's defaults are."""

import dataclasses
import shutil
from pathlib import Path

import pytest

import sweeprun
from sweeprun import provenance
from sweeprun.settings import Settings, fields, presets
from sweeprun.settings.keywords import trained_in
from sweeprun.store.layout import RunFolder
from sweeprun.task.registry import find_task
from tests.support import change_task, worm, write_worms

RUN = {"env": "walk", "steps": 512, "eval_episodes": 1, "env_kwargs": {"episode_seconds": 1}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    sweeprun.launch([folder / name for name in write_worms(folder, 2)], out=folder / "runs", **RUN)
    return folder


@pytest.fixture
def first(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "copy"))
    return sweeprun.read_results("runs")[0]


@pytest.fixture
def later_defaults(first, monkeypatch):
    tuned, walk = presets.PRESETS["tuned"], find_task("walk")
    narrower = tuned._replace(n_envs=2, ppo={**tuned.ppo, "net_arch": (8,), "gamma": 0.5})
    monkeypatch.setattr(fields, "PRESETS", {**presets.PRESETS, "tuned": narrower})
    slower = walk.kwargs["control_dt"]._replace(default=0.1)
    change_task(monkeypatch, "walk", kwargs={**walk.kwargs, "control_dt": slower})
    assert Settings(**RUN).recorded["ppo"] != first.settings["ppo"]


def test_a_task_and_a_preset_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        find_task("walk").preset = "sb3"
    for table in (find_task("walk").kwargs, presets.PRESETS, presets.PRESETS["tuned"].ppo):
        with pytest.raises(TypeError):
            table["gamma"] = 0.5


def test_it_resolves_to_the_defaults_that_it_had(first, later_defaults):
    settings = trained_in(RunFolder(Path(first.dir)))
    assert (settings.recorded["ppo"], settings.env_count) == (first.settings["ppo"], 8)
    assert settings.task.with_defaults(settings.env_kwargs)["control_dt"] == 0.04


def test_it_is_evaluated_and_compared_as_it_was_trained(first, later_defaults):
    (again,) = sweeprun.evaluate(first.name, out="runs", episodes=1)
    assert again.eval_mean == first.eval_mean
    compared = sweeprun.compare("worm0", "worm1", seeds=2, out="runs")
    assert [(r.settings["ppo"], r.control_step) for r in compared] == [(first.settings["ppo"], 0.04)] * 4


def test_it_goes_on_as_it_was_trained_whatever_its_id_would_be_now(first, later_defaults, monkeypatch, caplog):
    monkeypatch.setitem(provenance.deciding_versions(), "mujoco", "99.0")
    Path("late.xml").write_text(worm(30))
    sweeprun.carry_on("runs", seeds=2)
    records = sweeprun.carry_on("runs", add=["late.xml"])
    assert [(r.settings, r.control_step) for r in records] == [(first.settings, 0.04)] * 6
    assert {r.run_id for r in records if r.name == first.name} == {first.run_id, first.run_id.replace("-s0-", "-s1-")}
    assert "Since these runs began, mujoco went from" in caplog.text
