"""Output folders that the releases wrote, each with what that release printed for it.

0.1.0's has a halved sweep and a script's run. 0.2.0's has a race, a search, two tasks with a reward, and an
interrupted run. recording.py shows what those of 0.3.0 have.
"""

import contextlib
import io
import json
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import sweeprun
from sweeprun.settings import Options
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.study.planning.stored import StoredRuns
from tests.released.pins import departures
from tests.released.recording import HERE, columns, printed, run
from tests.support import FORMAT_1, worm

# Each is an archive, a folder in it, and its key in expected.json.
FOLDERS = {
    "0.1.0": (FORMAT_1, "runs", None),
    "0.2.0": (HERE / "0.2.0.tar.xz", "runs", "results"),
    "0.3.0 march": (FORMAT_1.with_name("format-3.tar.gz"), "runs", None),
    **{f"0.3.0 {name}": (HERE / "0.3.0.tar.xz", name, name) for name in ("goals", "search", "children", "interrupted")},
}
WITH_POLICIES = [name for name in FOLDERS if "interrupted" not in name]
# A policy that is played again does its float32 sums on this CPU.
PLAYED = 1e-3


@pytest.fixture
def unpack(tmp_path):
    def unpacked(name):
        """The folder, and its records as they were."""
        archive, out, key = FOLDERS[name]
        with tarfile.open(archive) as opened:
            opened.extractall(tmp_path, filter="data")
        expected = json.loads(Path("expected.json").read_text())
        return out, expected[key] if key else expected

    with contextlib.chdir(tmp_path):
        yield unpacked


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def with_policies(out):
    return [r for r in sweeprun.read_results(out) if r.status == "done" and r.engine != "command" and not r.cleaned]


def weights(record):
    return next(record.load_policy().model.policy.mlp_extractor.parameters())


@pytest.mark.parametrize("name", ["0.2.0", "0.3.0 goals"])
def test_an_archive_names_no_machine(unpack, name):
    unpack(name)
    texts = list(contents().values())
    for model in [text for text in texts if text.startswith(b"PK")]:
        with zipfile.ZipFile(io.BytesIO(model)) as archive:
            texts += map(archive.read, archive.namelist())
    everything = b"\n".join(texts)
    assert set(re.findall(rb'"host": "(.*?)"', everything)) - {b""} == {b"node1"}
    assert re.findall(rb"""["' ](/[\w.-]{3,}/[\w./-]{3,})""", everything) == []


@pytest.mark.parametrize("name", FOLDERS)
def test_it_opens_whole_and_reading_it_writes_nothing(unpack, name):
    out, expected = unpack(name)
    before = contents()
    assert departures(printed("results", out), expected) == []
    assert {"name", "eprewmean", "distance"} <= set(columns(run("results", out, "--csv")))
    run("status", out)
    assert contents() == before


@pytest.mark.parametrize("name", WITH_POLICIES)
def test_its_policies_go_their_stored_distance(unpack, name):
    out, _ = unpack(name)
    stored = {record.run_id: record.distance for record in with_policies(out)[-3:]}
    again = {record.run_id: record.distance for record in sweeprun.evaluate(list(stored), out=out)}
    assert stored and again == pytest.approx(stored, rel=PLAYED, abs=1e-6)


@pytest.mark.parametrize("name", WITH_POLICIES)
def test_it_reports(unpack, name):
    out, expected = unpack(name)
    run("report", out, "--pictures", 0, "--clips", 0, "-o", "page.html")
    assert all(record["name"] in Path("page.html").read_text() for record in expected)


@pytest.mark.parametrize("name", ["0.1.0", "0.2.0", "0.3.0 march"])
def test_an_export_plays_the_episode_that_was_evaluated(unpack, name):
    out, _ = unpack(name)
    record = with_policies(out)[-1]
    run("export", record.run_id, "--out", out, "-o", "winner")
    said = subprocess.check_output([sys.executable, "winner/play.py", "--headless"], text=True)
    assert float(re.search(r"distance: (\S+)", said)[1]) == pytest.approx(record.distance, abs=1e-3)


@pytest.mark.parametrize("name", WITH_POLICIES)
def test_its_leaders_train_on_from_their_own_weights(unpack, name, caplog):
    out, _ = unpack(name)
    before = {(r.name, r.seed, r.env, r.steps): r for r in with_policies(out)}
    after = sweeprun.carry_on(out, top=1, steps="+256")
    longer = [
        r for r in after if r.run_id not in {old.run_id for old in before.values()} and r.updates and not r.cached
    ]
    longer = [r for r in longer if (r.name, r.seed, r.env, r.steps - 256) in before]
    assert longer and "They go on from what they have learned" in caplog.text
    for record in longer:
        was, now = weights(before[record.name, record.seed, record.env, record.steps - 256]), weights(record)
        assert record.status == "done" and 0 < (now - was).norm() < 0.1 * was.norm()
        assert record.resumed_from or record.settings["steps_before"] == record.steps - 256


@pytest.mark.parametrize("name", ["0.2.0", "0.3.0 interrupted"])
def test_continue_finishes_an_interrupted_run_from_its_checkpoint(unpack, name):
    out, expected = unpack(name)
    was, now = expected[-1], sweeprun.carry_on(out)[-1]
    assert (was["status"], now.status) == ("interrupted", "done")
    assert (now.run_id, now.resumed_from, now.steps) == (was["run_id"], was["steps"], was["planned_steps"])


def test_a_search_is_extended_and_keeps_its_trials(unpack):
    out, expected = unpack("0.3.0 search")
    after = sweeprun.carry_on(out, trials="+1")
    assert {record["run_id"] for record in expected} <= {record.run_id for record in after}
    assert {record.name for record in after} == {"start", "trial-001", "trial-002", "trial-003"}
    assert all(record.settings == after[0].settings for record in after)


def test_a_newcomer_starts_from_the_same_parent_and_catches_up(unpack):
    out, _ = unpack("0.3.0 children")
    results = sweeprun.carry_on(out, add=[sweeprun.Robot.from_xml(worm(10), name="new")])
    assert {robot.name: robot.best.steps for robot in results.ranking()} == dict.fromkeys(
        ["worm", "stronger", "new"], 384
    )
    firsts = [Path(record.dir, "parent/policy.pth").read_bytes() for record in results if record.steps == 256]
    assert firsts == firsts[:1] * 3


def test_a_search_whose_bodies_would_now_differ_gets_its_final_but_no_more_trials(unpack):
    out, _ = unpack("0.3.0 search")
    template = Path(out, "search-files/body/template.xml")
    template.write_text(template.read_text().replace("{{ gear }}", "{{ gear + 1 }}"))  # as a mended builder might
    with pytest.raises(sweeprun.UsageError, match=r"sweeprun has changed .* another body.* continue --trials 3"):
        sweeprun.carry_on(out, trials="+1")
    assert sweeprun.carry_on(out, trials=3).verdict.fresh_seeds


def test_the_same_launch_takes_the_place_of_the_old_runs_and_says_why(unpack, caplog):
    out, expected = unpack("0.3.0 goals")
    sweeprun.launch(job="goals.toml", out=out)
    assert len(sweeprun.read_results(out)) == len(expected) and len(sweeprun.read_results(out).ranking()) == 1
    assert "will train again, because sweeprun has changed how it trains" in caplog.text
    assert json.loads(Path(out, "sweeprun.json").read_text()) == {"format": 4}


def test_clean_frees_its_policies_and_keeps_its_scores(unpack):
    out, expected = unpack("0.2.0")
    run("clean", out, "--keep-best", 0)
    scored = [record for record in printed("results", out) if record["status"] != "interrupted"]
    assert departures(scored, [{**record, "cleaned": True} for record in expected[:-1]]) == []
    assert len(list(Path().glob("runs/runs/*/checkpoint.npz"))) == 1


def as_if_it_had_chosen(out, choices):
    for path in Path(out, "checks").glob("*.json"):
        check = json.loads(path.read_text())
        check["choices"] |= choices
        path.write_text(json.dumps(check))


def test_a_run_that_lay_in_its_own_pose_with_no_fall_rule_is_replayed_so(unpack):
    out, _ = unpack("0.3.0 march")
    as_if_it_had_chosen(out, {"keyframe": "qpos0", "fall_height": "none"})
    kwargs = TrainingJob.read(RunFolder(Path(with_policies(out)[0].dir))).settings["env_kwargs"]
    assert kwargs["find_stance"] is False and kwargs["fall_height"] is None


def test_a_run_whose_stance_was_found_goes_on_from_that_stance(unpack):
    out, _ = unpack("0.3.0 march")
    as_if_it_had_chosen(out, {"keyframe": "found", "pose": "*_knee:-1.2,*:0.3"})
    record = with_policies(out)[0]
    replayed = TrainingJob.read(RunFolder(Path(record.dir))).settings
    continued = StoredRuns(Options(out=out)).run_of(record).setup.spelt_out
    assert replayed["env_kwargs"]["pose"] == continued["env_kwargs"]["pose"] == "*_knee:-1.2"


@pytest.mark.parametrize("name", ["0.2.0", "0.3.0 march", "0.3.0 goals", "0.3.0 search", "0.3.0 children"])
def test_each_run_keeps_the_range_and_the_tilt_of_its_own_check(unpack, name):
    out, _ = unpack(name)
    checks = {path: json.loads(path.read_text()) for path in sorted(Path(out, "checks").glob("*.json"))}
    for nth, (path, check) in enumerate(checks.items()):
        own = {"action_range": f"{(1 + nth) / 8} rad", "max_tilt": f"{1 + nth} degrees"}
        path.write_text(json.dumps(check | {"choices": (check.get("choices") or {}) | own}))
    walkers = [record for record in with_policies(out) if "Locomotion" not in record.env]
    assert walkers
    for record in walkers:
        replayed = TrainingJob.read(RunFolder(Path(record.dir))).settings["env_kwargs"]
        continued = StoredRuns(Options(out=out)).run_of(record).setup.spelt_out["env_kwargs"]
        check = [*checks.values()][int(replayed["max_tilt"]) - 1]
        assert (check["mass"], check["zero_action_return"]) == (record.metrics["mass"], record.zero_action_return)
        for kwargs in (replayed, continued):
            assert 8 * kwargs["action_range"] == kwargs["max_tilt"] == replayed["max_tilt"]
