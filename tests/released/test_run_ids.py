"""A run that release 0.1.0 finished is never trained again."""

import json
import shutil
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import sweeprun
from sweeprun.cli.main import cli
from sweeprun.robot.corrections import ON_SOME_TASKS
from sweeprun.robot.snapshot import take_snapshot
from sweeprun.settings import Options, Settings, fields
from sweeprun.settings.hyperparameters import Hyperparameters
from sweeprun.sweep.planning.recipes import RecipeBase
from tests.support import FORMAT_1, change_task

HERE = Path(__file__).parent
PINNED = json.loads((HERE / "run_ids.json").read_text())

pytestmark = pytest.mark.usefixtures("released_libraries")


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "robots", tmp_path / "robots"))

    def plan():
        done = CliRunner().invoke(cli, ["launch", "--job", "spread.toml", "--dry-run", "--json"])
        assert done.exception is None
        return json.loads(done.stdout)

    return plan


def test_every_id_and_its_settings_are_as_released(planned):
    for record, pinned in zip(planned(), PINNED, strict=True):
        if record["settings"].get("init_from"):
            record["settings"]["init_from"] = Path(record["settings"]["init_from"]).name
        assert {name: record[name] for name in pinned} == pinned


def moved_ids(records):
    return {
        record["name"] for record, pinned in zip(records, PINNED, strict=True) if record["run_id"] != pinned["run_id"]
    }


def test_a_new_ppo_setting_changes_an_id_only_when_it_is_used(planned, monkeypatch):
    @dataclass(frozen=True)
    class Extended(Hyperparameters):
        novelty: int = 1

    monkeypatch.setattr(fields, "Hyperparameters", Extended)
    assert moved_ids(planned()) == set()
    assert Extended(novelty=2).recorded() == {**Hyperparameters().recorded(), "novelty": 2}


def test_revising_a_task_changes_the_ids_of_its_runs_alone(planned, monkeypatch):
    change_task(monkeypatch, "Ant-v5", revision=1)
    assert moved_ids(planned()) == {"ant"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<joint joint1="front" joint2="back"/>', '<weld body1="cart" body2="ball"/>'),
        ('tendon1="axle"', 'tendon1="rope"'),
        ('<motor joint="front"', '<motor site="nose"'),
    ],
)
def test_a_robot_whose_trees_were_mistaken_gets_a_correction_in_its_id(old, new):
    text = (HERE / "robots" / "coupled.xml").read_text().replace('<body pos="2', '<body name="ball" pos="2')
    text = text.replace('<body pos="0 0 0.1">', '<body name="cart" pos="0 0 0.1"><site name="nose"/>')
    text = text.replace('<geom size="0.1"/>', '<geom size="0.1"/><site name="hook"/>').replace(
        "<equality>",
        '<tendon><fixed name="axle"><joint joint="front" coef="1"/><joint joint="back" coef="-1"/></fixed>'
        '<spatial name="rope"><site site="nose"/><site site="hook"/></spatial></tendon>'
        '<equality><tendon tendon1="axle"/>',
    )
    sound, mistaken = (take_snapshot(sweeprun.Robot.from_xml(xml)) for xml in (text, text.replace(old, new)))
    assert not sound.corrections and len(set(mistaken.corrections) - set(ON_SOME_TASKS)) == 1
    base = RecipeBase(Settings(), Options())
    assert base.for_robot(mistaken, "a") != base.for_robot(replace(mistaken, corrections=()), "a")
    assert take_snapshot(sweeprun.Robot.from_xml(text.replace(old, new)), known={mistaken.digest}) == mistaken


@pytest.fixture
def released_folder(tmp_path, monkeypatch):
    """The format-1 folder, beside the robots that it was launched with."""
    with tarfile.open(FORMAT_1) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    before = sweeprun.read_results("runs")
    for record in before:
        shutil.copyfile(Path(record.dir, "robot", "robot.xml"), record.robot)
    return before


HALVED = {"steps": 256, "ppo": {"n_steps": 128, "net_arch": [4]}, "env_kwargs": {"episode_seconds": 2}}


def test_a_relaunch_into_the_released_folder_reuses_every_run(released_folder):
    before, checkpoints = released_folder, {path: path.stat().st_mtime_ns for path in Path().rglob("*.npz")}
    again = sweeprun.launch(["a.xml", "b.xml", "c.xml"], halving=3, min_steps=128, eval_episodes=1, **HALVED)
    again = [*again, *sweeprun.launch(["a.xml"], command=before[3].settings["command"])]
    for name in ("name", "run_id", "status", "eprewmean", "curve", "eval_mean", "distance"):
        assert [getattr(record, name) for record in again] == [getattr(record, name) for record in before]
    assert [record.cached for record in again if record.status != "invalid"] == [True] * 3
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*.npz")} == checkpoints
    assert {record.run_id for record in sweeprun.read_results("runs")} == {record.run_id for record in before}


def test_a_released_checkpoint_is_continued(released_folder):
    (continued,) = sweeprun.launch(["b.xml"], **HALVED)
    assert (continued.status, continued.resumed_from, continued.steps) == ("done", 128, 256)
    assert continued.curve[:1] == released_folder[1].curve


def test_evaluating_a_released_run_again_fills_in_its_flags_and_metrics(released_folder):
    assert (released_folder[0].flags, released_folder[0].metrics) == ([], {})
    (again,) = sweeprun.launch(["a.xml"], eval_episodes=2, **HALVED)
    assert (again.cached, again.eprewmean) == (True, released_folder[0].eprewmean)
    assert "few_episodes" in again.flags and again.metrics["upright"] == 1
