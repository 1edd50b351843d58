"""A run that release 0.1.0 finished is never trained again."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import sweeprun
from sweeprun.cli.main import cli
from tests.support import FORMAT_1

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
