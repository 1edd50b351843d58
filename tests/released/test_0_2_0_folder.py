"""An output folder that release 0.2.0 wrote, with what that release printed for it. recording.py made both.

It holds a race of 13, a search with early stops, `track` and `reach` with a reward, and an interrupted run.
"""

import contextlib
import io
import json
import re
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import sweeprun
from tests.released.pins import departures, kinds
from tests.released.recording import FOLDER, columns, concluded, printed, ranked, run

with tarfile.open(FOLDER) as _archive:
    RELEASED = json.load(_archive.extractfile("expected.json"))
# A policy that is played again does its float32 sums on this CPU, for ten steps.
PLAYED = 1e-4

pytestmark = pytest.mark.usefixtures("released_libraries")


@contextlib.contextmanager
def unpacked(folder):
    with tarfile.open(FOLDER) as archive:
        archive.extractall(folder, filter="data")
    with contextlib.chdir(folder):
        yield folder


@pytest.fixture(autouse=True)
def _own_copy(tmp_path):
    with unpacked(tmp_path):
        yield


def trainings():
    """Changes when anything trains."""
    return {path: path.read_bytes() for path in Path().glob("runs/runs/*/progress.csv")}


def test_it_names_no_machine():
    texts = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    for model in [text for text in texts if text.startswith(b"PK")]:
        with zipfile.ZipFile(io.BytesIO(model)) as archive:
            texts += map(archive.read, archive.namelist())
    everything = b"\n".join(texts)
    assert set(re.findall(rb'"host": "(.*?)"', everything)) - {b""} == {b"node1"}
    assert re.findall(rb"""["' ](/[\w.-]{3,}/[\w./-]{3,})""", everything) == []


def test_it_opens_whole():
    assert departures(printed("results"), RELEASED["results"]) == []


def test_its_records_keep_the_order_of_their_fields():
    fields = list(RELEASED["resumed"])
    assert list(printed("results")[0])[: len(fields)] == fields


def test_the_csv_keeps_the_fields_in_their_places_and_has_every_metric_and_tag():
    now, fields = columns(run("results", "--csv")), [name for name in RELEASED["csv"] if "." not in name]
    assert now[: len(fields)] == fields
    assert set(RELEASED["csv"]) - set(now) == set()


def test_the_curves_keep_their_columns():
    assert columns(run("results", "--curves", "--csv"))[: len(RELEASED["curves"])] == RELEASED["curves"]


@pytest.mark.parametrize(("command", "job"), [("launch", "race"), ("search", "search"), ("launch", "goals")])
def test_the_same_command_trains_nothing_and_decides_the_same(command, job):
    before, records = trainings(), printed(command, "--job", f"{job}.toml")
    assert departures(records, RELEASED[job]) == []
    assert all(record["cached"] for record in records)
    assert trainings() == before


def but_the_text(verdict):
    return {name: value for name, value in verdict.items() if name != "text"}


@pytest.fixture
def race():
    return sweeprun.launch(
        "field",
        env="walk",
        preset="tuned",
        reward=None,
        steps=640,
        seeds=4,
        eval_episodes=1,
        env_kwargs={"episode_seconds": 0.4},
        ppo={"n_steps": 16, "net_arch": [4]},
        race=True,
        rank_by="distance",
        allow=["no_floor"],
        group_by=None,
        skip_flagged=True,
        tasks={},
        combine=None,
    )


def test_the_race_has_its_verdict_in_python(race):
    assert isinstance(race.verdict, sweeprun.Verdict) and RELEASED["verdict"]["winner"] in race.verdict.text
    assert departures(asdict(race.verdict), but_the_text(RELEASED["verdict"])) == []


def test_the_race_has_its_ranking_in_python(race):
    ranking = race.ranking()
    assert departures([ranked(robot) for robot in ranking], RELEASED["ranking"]) == []
    assert [name for name in RELEASED["ranked robot"] if not hasattr(ranking[0], name)] == []
    assert list(race.ranked_by("distance", allow=["exploit"], group_by=None).rankings().values()) == [ranking]


def test_the_search_has_its_conclusion_in_python():
    found = sweeprun.search(
        "template.xml",
        vary={"gear": (5, 40), "damping": "0.1:2:log"},
        where="gear * damping < 30",
        start={"gear": 8, "damping": 0.5},
        trials=9,
        sampler="tpe",
        final_seeds=2,
        stop_early=True,
        rank_by="distance / mass",
        env="walk",
        steps=384,
        eval_episodes=1,
        env_kwargs={"episode_seconds": 0.4, "terrain": "rough"},
        ppo={"n_steps": 16, "net_arch": [4]},
    )
    released = {**RELEASED["found"], "verdict": but_the_text(RELEASED["found"]["verdict"])}
    assert departures(concluded(found), released) == []


def test_a_comparison_takes_the_stored_settings_and_the_next_seeds():
    verdict, lasting = RELEASED["verdict"], ("name", "seed", "run_id", "status", "settings", "task", "race")
    compared = sweeprun.compare(verdict["winner"], verdict["runner_up"], seeds=2, out="runs")
    released = [{name: record[name] for name in lasting} for record in RELEASED["compare"]]
    assert departures([record.to_dict() for record in compared], released) == []


def test_its_policies_score_again_what_they_scored():
    records = [record.to_dict() for record in sweeprun.evaluate((), out="runs", env_kwargs=None, episodes=1)]
    assert {record["env"] for record in records} == {f"sweeprun/{task}-v0" for task in ("Walk", "Track", "Reach")}
    assert departures(records, RELEASED["eval"], PLAYED) == []


def test_check_chooses_as_released():
    (checked,), released = printed("check", "crawler.xml", "--env", "walk"), RELEASED["check"]
    assert list(checked)[: len(released)] == list(released)
    assert departures(checked, {name: value for name, value in released.items() if name != "estimated_s"}) == []


@pytest.fixture(scope="module")
def resumed(tmp_path_factory, released_libraries):
    with unpacked(tmp_path_factory.mktemp("resumed")):
        return printed("launch", "--job", "interrupted.toml")[0]


def test_the_interrupted_run_goes_on_from_its_checkpoint(resumed):
    interrupted = RELEASED["results"][-1]
    assert (interrupted["status"], resumed["status"]) == ("interrupted", "done")
    assert resumed["run_id"] == interrupted["run_id"]
    assert resumed["resumed_from"] == interrupted["steps"]
    assert resumed["steps"] == interrupted["planned_steps"]


def test_it_remembers_the_start_that_it_had_tried(resumed):
    first, second, _ = RELEASED["resumed"]["starts"]["tried"]
    del second["promise"]  # the rest of its trial was trained here
    assert departures(resumed["starts"]["tried"][:2], [first, second]) == []


def test_a_new_record_has_every_released_field(resumed):
    released = {**RELEASED["resumed"], "flags": [], "warnings": []}
    assert departures(kinds({**resumed, "flags": [], "warnings": []}), kinds(released)) == []


@pytest.mark.parametrize("env", ["sweeprun/Walk-v0", "sweeprun/Reach-v0"])
def test_an_export_plays_the_episode_that_was_evaluated(env):
    record = next(record for record in reversed(RELEASED["eval"]) if record["env"] == env)
    run("export", record["run_id"], "--out", "runs", "--seed", record["seed"], "-o", "winner")
    assert {"robot.xml", "policy.npz", "play.py"} <= {path.name for path in Path("winner").iterdir()}
    assert {"weight0", "bias0", "obs_mean", "obs_std", "obs_clip"} <= set(np.load("winner/policy.npz"))
    program = """if True:
        from play import Episode, load_model, policy
        episode = Episode(load_model())
        for _ in range(10):
            episode.step(policy(episode.observe()))
        print(episode.distance)"""
    distance = float(subprocess.check_output([sys.executable, "-c", program], cwd="winner"))
    assert distance == pytest.approx(record["distance"], rel=1e-3, abs=1e-6)
    headless = subprocess.check_output([sys.executable, "winner/play.py", "--headless"], text=True)
    assert f"distance: {distance:.3f}\n" in headless


def test_it_can_be_plotted():
    run("plot", "runs", "--x", "mass", "--y", "distance", "--top", 2, "-o", "figure.svg")
    assert RELEASED["verdict"]["winner"] in Path("figure.svg").read_text()


def test_clean_frees_its_policies_and_keeps_its_scores():
    run("clean", "runs", "--keep-best", 0)
    scored = [record for record in printed("results") if record["status"] != "interrupted"]
    assert departures(scored, [{**record, "cleaned": True} for record in RELEASED["results"][:-1]]) == []
    assert len(list(Path().glob("runs/runs/*/checkpoint.npz"))) == 1
