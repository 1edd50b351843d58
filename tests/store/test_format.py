"""Output folders outlive the release that wrote them."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import sweeprun
from sweeprun import provenance
from sweeprun.store import atomic
from sweeprun.store.layout import FORMAT
from tests.released.pins import departures
from tests.support import FORMAT_1, SCRIPT, WORM


def unpack(archive_path, destination):
    """Each holds a halved sweep, an invalid robot and a script's run."""
    with tarfile.open(archive_path) as archive:
        archive.extractall(destination, filter="data")
    return destination / "runs"


@pytest.fixture
def folder(tmp_path):
    return unpack(FORMAT_1, tmp_path)


@pytest.mark.parametrize("number", range(1, FORMAT))
def test_a_folder_of_each_format_opens_whole(tmp_path, number):
    folder = unpack(FORMAT_1.with_name(f"format-{number}.tar.gz"), tmp_path)
    expected = json.loads((folder.parent / "expected.json").read_text())
    records = [record.to_dict() for record in sweeprun.read_results(folder)]
    assert sorted(record["status"] for record in records) == ["done", "done", "invalid", "stopped"]
    for record, known in zip(records, expected, strict=True):
        assert departures(record, known, tolerance=0) == []
    assert sweeprun.read_results(folder)[:3].best.load_policy().model.num_timesteps == 256


@pytest.mark.parametrize("pattern", ["sweeprun.json", "runs/*/result.json", "launches/*.jsonl"])
def test_a_newer_format_is_refused(folder, cli, pattern):
    for path in folder.glob(pattern):
        path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    assert "format 99, from a newer sweeprun" in cli("results", folder, status=2).stderr


def test_a_field_that_is_not_known_is_named_and_not_dropped(folder):
    path = next(folder.glob("runs/*-256/result.json"))
    content, _ = atomic.read_sealed(path)
    del content["sha256"]
    atomic.write_sealed(path, {**content, "novelty": 1})
    with pytest.raises(sweeprun.SweeprunError, match=r"result\.json has fields .* \(novelty\)"):
        sweeprun.read_results(folder)


def test_a_manifest_cut_short_loses_only_its_last_line(folder):
    with sorted(folder.glob("launches/*.jsonl"))[0].open("a") as manifest:
        manifest.write('{"type": "entry", "rob')
    assert len(sweeprun.read_results(folder)) == 4


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    atomic.write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(atomic.os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        atomic.write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("worm.xml").write_text(WORM)
    return lambda out: sweeprun.launch(["worm.xml"], out=out, command=SCRIPT)[0]


def test_a_moved_folder_is_reused_and_lists_its_robot_once(launch):
    launch("runs")
    shutil.move("runs", "archive/elsewhere")
    assert launch("archive/elsewhere").cached
    assert [(record.name, record.eprewmean) for record in sweeprun.read_results("archive/elsewhere")] == [("worm", 4)]


def test_after_an_upgrade_the_plan_says_why_runs_train_again(launch, monkeypatch, caplog):
    launch("runs")
    monkeypatch.setitem(provenance.deciding_versions(), "mujoco", "99.0")
    assert not launch("runs").cached
    assert "1 finished run will train again, because mujoco went from" in caplog.text
    assert [record.eprewmean for record in sweeprun.read_results("runs", all=True)] == [4, 4]
