"""Robots that were dropped, bodies that were edited, and runs that were asked for twice."""

import csv
import json
from dataclasses import replace

import pytest

import sweeprun
from sweeprun.cli.tables import print_rankings
from sweeprun.results import table
from sweeprun.results.collection import find_runs
from sweeprun.results.ranking import rank
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import new_launch_id, read_manifests
from sweeprun.study.commands.stopping import drop_robot
from tests.results.test_ranking import seeds
from tests.study.test_race import JUDGE, bodies


@pytest.fixture
def launch(tmp_path):
    return lambda robots, **how: sweeprun.launch(
        robots, **{"out": tmp_path / "out", "command": JUDGE, "jobs": 1, **how}
    )


def places(results):
    return [(robot.name, robot.rank) for robot in results.ranking()]


@pytest.mark.parametrize("race", [False, True])
def test_a_dropped_robot_keeps_its_numbers_and_loses_its_place(launch, tmp_path, capfd, race):
    launch(bodies(tmp_path, 30, 20, 10), seeds=3, race=race)
    drop_robot(OutputFolder(out := tmp_path / "out"), "b0")
    results = sweeprun.read_results(out)
    assert places(results) == [("b1", 1), ("b2", 2), ("b0", None)]
    assert results.ranking()[2].score > 30 and not results.ranking()[2].may_win
    assert results.best.name == find_runs(results, "best")[0].name == results.verdict.winner == "b1"
    assert "b0" not in results.verdict.text
    print_rankings(results, results.criterion)
    assert "dropped" in next(line for line in capfd.readouterr().out.splitlines() if " b0 " in line)
    assert "b0 (dropped)" in table.as_markdown(*rank(results, results.criterion))
    (out / "dropped.txt").write_text("")
    assert sweeprun.read_results(out).best.name == "b0"


def test_nobody_is_best_once_all_are_dropped(launch, tmp_path):
    launch(bodies(tmp_path, 30, 20))
    (tmp_path / "out/dropped.txt").write_text("b0")
    drop_robot(OutputFolder(tmp_path / "out"), "b1")
    results = sweeprun.read_results(tmp_path / "out")
    assert results.best is None and results.verdict.winner is None


def test_dropping_one_name_of_a_body_leaves_the_other(launch, tmp_path):
    launch([sweeprun.Robot.from_path(bodies(tmp_path, 30)[0], name=name) for name in "pq"], seeds=2)
    drop_robot(OutputFolder(tmp_path / "out"), "p")
    assert places(sweeprun.read_results(tmp_path / "out")) == [("q", 1), ("p", None)]


def test_a_dropped_robot_has_no_place_on_any_task(launch, tmp_path):
    tasks = {"one": {"command": JUDGE}, "two": {"command": JUDGE.replace("echo", "true; echo")}}
    sweeprun.launch(bodies(tmp_path, 30, 20, 10), out=tmp_path / "out", tasks=tasks)
    drop_robot(OutputFolder(tmp_path / "out"), "b0")
    first = sweeprun.read_results(tmp_path / "out").ranking()[0]
    assert (first.name, first.score) == ("b1", 1)


@pytest.mark.parametrize("steps", [1000, 2000])
def test_after_an_edit_the_name_means_the_new_body(launch, tmp_path, steps):
    launch(bodies(tmp_path, 30, 20), seeds=2, steps=1000, command=(command := f"{JUDGE} {{steps}}"))
    launch(bodies(tmp_path, 10)[:1], steps=steps, command=command)
    results = sweeprun.read_results(out := tmp_path / "out")
    assert places(results) == [("b1", 1), ("b0", 2)]
    assert [record.eprewmean for record in find_runs(results, "b0")] == [10]
    assert places(sweeprun.read_results(out, all=True)) == [("b1", 1), ("b0", 2), ("b0", None)]
    launch(bodies(tmp_path, 30)[:1], steps=1000, command=command)
    assert sorted(record.eprewmean for record in find_runs(sweeprun.read_results(out), "b0")) == [30, 30.7]


def test_seeds_from_before_an_edit_of_the_script_are_not_left_beside_the_new(tmp_path):
    for score, count in ((9, 2), (1, 1)):
        (script := tmp_path / "train.sh").write_text(f"echo '{json.dumps({'eprewmean': score})}' > $1/score.json")
        sweeprun.launch(bodies(tmp_path, 0), out=tmp_path / "out", command=f"sh {script} {{dir}} {{seed}}", seeds=count)
    assert [record.eprewmean for record in sweeprun.read_results(tmp_path / "out")] == [1]


def test_a_run_that_two_settings_ask_for_is_listed_once(launch, tmp_path):
    launch(bodies(tmp_path, 30))
    (manifest,) = (tmp_path / "out/launches").glob("*.jsonl")
    other = manifest.read_text().replace('"recorded": {', '"recorded": {"note": "other", ')
    manifest.with_stem(new_launch_id()).write_text(other)
    assert len({entry.key for each in read_manifests(OutputFolder(tmp_path / "out")) for entry in each.entries}) == 2
    assert len(sweeprun.read_results(tmp_path / "out")) == 1


@pytest.mark.parametrize(("status", "score"), [("done", 2), ("pending", 1), ("failed", 1), ("stopped", 1)])
def test_a_robot_that_is_trained_on_is_listed_once(status, score):
    (short,) = seeds("a", [1])
    long = replace(
        short, run_id="a-s0-20", settings={**short.settings, "steps": 20}, steps=12, eprewmean=2, status=status
    )
    results = sweeprun.Results([short, long])
    assert [(robot.name, robot.rank, robot.score) for robot in results.ranking()] == [("a", 1, score)]
    assert len(list(csv.DictReader(table.as_csv(table.robots(results)).splitlines()))) == 1


@pytest.mark.parametrize(("again", "order"), [(1, ["won", "near", "far"]), (20, ["far", "won", "near"])])
def test_a_comparison_lifts_a_races_loser_only_if_it_does_well(again, order):
    def marked(records, **marks):
        return [replace(record, race={"by": "eprewmean", **marks}) for record in records]

    first, *fresh = seeds("far", [1, again, again])
    losers = marked([first, *seeds("near", [5])], left_after=1)
    records = [*losers, *marked([*fresh, *seeds("won", [9, 9])], fresh=True, compared=True)]
    assert [robot.name for robot in sweeprun.Results(records).ranking()] == order


def dropping(name, out, *, at):
    """A script that drops a robot when some run of that body's worth and seed begins."""
    return JUDGE.replace("echo", f'[ $(cat "$0")-$2 = {at} ] && echo {name} > "{out}"/dropped.txt; echo')


@pytest.mark.parametrize("at", ["10-0", "20-4"], ids=["after its first round", "in the final"])
def test_a_robot_dropped_during_a_race_is_out_of_its_verdict(launch, tmp_path, at):
    results = launch(bodies(tmp_path, 30, 20, 10), race=True, command=dropping("b0", tmp_path / "out", at=at))
    for view in (results, sweeprun.read_results(tmp_path / "out")):
        assert view.verdict.winner == "b1" and "b0" not in view.verdict.text
    assert results.verdict.runner_up == ("b2" if at == "10-0" else None)


def test_continue_gives_a_dropped_robots_place_to_the_next(launch, tmp_path):
    launch(bodies(tmp_path, 30, 20))
    drop_robot(OutputFolder(tmp_path / "out"), "b0")
    assert [record.name for record in sweeprun.carry_on(tmp_path / "out", top=1, seeds=2, jobs=1)] == ["b0", "b1", "b1"]


def test_adding_to_a_race_brings_back_neither_an_old_body_nor_a_dropped_winner(launch, tmp_path):
    launch(bodies(tmp_path, 40, 30, 20), race=True, seeds=3)
    launch(bodies(tmp_path, 5)[:1])
    drop_robot(OutputFolder(tmp_path / "out"), "b1")
    (tmp_path / "new.xml").write_text("10")
    results = sweeprun.carry_on(tmp_path / "out", add=[tmp_path / "new.xml"], jobs=1)
    assert (results.verdict.winner, results.verdict.runner_up) == ("b2", "new")
    assert [record.eprewmean for record in find_runs(results, "b0")] == [5]


def test_a_dropped_trial_has_no_place_in_a_searchs_final(tmp_path):
    (path := tmp_path / "t.xml").write_text("{{ x }}")
    how = {"vary": {"x": [10, 20, 30, 40]}, "command": JUDGE, "sampler": "grid", "trials": 4, "final_seeds": 2}
    first = sweeprun.search(path, out=tmp_path / "out", jobs=1, **how).verdict.winner
    drop_robot(OutputFolder(tmp_path / "out"), first)
    found = sweeprun.search(path, out=tmp_path / "out", jobs=1, **how)
    assert found.path.read_text() == "30" and first not in str(found)
