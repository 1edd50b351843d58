import json
import re
import signal

import mujoco
import pytest

import sweeprun
from sweeprun import UsageError
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import read_search
from sweeprun.study.search.request import SearchRequest
from sweeprun.study.search.template import Template
from tests.support import REPO, TINY, TINY_FLAGS, WORM, wait_until, worm

# The robot is its own score.json: best at x = 3 with kind b.
HILL = '{"eprewmean": {{ 10 - (x - 3) ** 2 + (kind == "b") }}, "cost": {{ x }}}'
COPY = "cp {xml} {dir}/score.json"


@pytest.fixture
def hill(tmp_path):
    (tmp_path / "hill.xml").write_text(HILL)
    usual = {"vary": {"x": (0.0, 5.0), "kind": ["a", "b"]}, "command": COPY, "out": tmp_path / "runs", "jobs": 1}
    return lambda **keywords: sweeprun.search(tmp_path / "hill.xml", **{**usual, **keywords})


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "random"])
def test_it_climbs_a_hill_and_says_what_it_found(hill, sampler):
    found = hill(trials=40, sampler=sampler, start={"x": 0.5, "kind": "a"}, where="x < 4")
    assert found.parameters["kind"] == "b" and found.parameters["x"] == pytest.approx(3, abs=0.5)
    assert len(found.trials) == 40 and all(record.tags["x"] < 4 for record in found.trials)
    assert found.gain == pytest.approx(found.verdict.score - 3.75) and found.verdict.fresh_seeds
    assert json.loads(found.path.read_text())["eprewmean"] == pytest.approx(found.verdict.score)
    assert found.importances.keys() == {"x", "kind"} and not found.at_edge
    assert sweeprun.read_results(found.path.parent).best.name == found.verdict.winner


def test_a_grid_ends_when_it_is_through_and_an_edge_is_pointed_out(hill):
    found = hill(sampler="grid", vary={"x": "0:2", "kind": "a,b"}, trials=50)
    assert sorted((record.tags["x"], record.tags["kind"]) for record in found.trials) == [
        (x, k) for x in range(3) for k in "ab"
    ]
    assert found.at_edge == {"x": "high"} and "x is at the high end of 0:2" in str(found)


def test_a_finalists_fresh_seeds_are_listed_together(hill):
    records = sweeprun.read_results(hill(final_seeds=2).path.parent)
    fresh = [record for record in records if (record.race or {}).get("fresh")]
    assert len(fresh) > 2 and [record.name for record in fresh[::2]] == [record.name for record in fresh[1::2]]


def test_a_space_that_is_used_up_still_gets_its_final(hill):
    assert hill(vary={"x": "0:40", "kind": "a"}, where="x < 2", sampler="random").parameters["x"] == 1


def test_a_trial_that_failed_is_tried_again_by_the_next_command(hill, tmp_path):
    (down := tmp_path / "down").touch()
    flaky = f"""sh -c 'test -e {down} && grep -q "cost.: 3" "$0" && exit 1; cp "$0" "$1"/score.json' {{xml}} {{dir}}"""
    keywords = {"vary": {"x": [2, 3], "kind": "a"}, "command": flaky, "sampler": "grid", "trials": 2, "retries": 0}
    assert hill(**keywords).parameters["x"] == 2
    down.unlink()
    assert hill(**keywords).parameters["x"] == 3


def test_a_start_whose_trials_all_failed_is_no_winner(hill):
    only_the_start = """sh -c 'grep -q "cost.: 1" "$0" && cp "$0" "$1"/score.json' {xml} {dir}"""
    vary, start = {"x": [1, 2, 3], "kind": "a"}, {"x": 1, "kind": "a"}
    with pytest.raises(sweeprun.SweeprunError, match="no trial has a score"):
        hill(vary=vary, start=start, command=only_the_start, sampler="grid", retries=0)


def test_two_fitnesses_give_a_front(hill):
    front = hill(rank_by=["eprewmean", "-metrics.cost"], trials=25, vary={"x": "0.0:5", "kind": "b"}).front
    costs = [point["parameters"]["x"] for point in front]
    assert len(front) > 2 and costs == sorted(costs, reverse=True) and all(cost < 3 for cost in costs[1:])


def test_more_trials_extend_it_and_any_other_change_is_explained(hill, tmp_path):
    first, more = hill(trials=4).trials, hill(trials=7).trials
    assert [record.run_id for record in more[:4]] == [record.run_id for record in first]
    assert [record.cached for record in more] == [True] * 4 + [False] * 3
    with pytest.raises(UsageError, match=r"has --vary .*0\.0:5\.0.*0\.0:6\.0"):
        hill(vary={"x": (0.0, 6.0), "kind": ["a", "b"]})
    (tmp_path / "hill.xml").write_text(HILL.replace("10", "11"))
    with pytest.raises(UsageError, match="the template, or a file that it uses, has changed"):
        hill()


def test_a_winner_that_has_won_its_place_back_stays_in_the_final(hill, tmp_path):
    hill(trials=12)
    record = read_search(out := OutputFolder(tmp_path / "runs"))
    worst, best = record.best_first[-1].name, record.best_first[0].name
    record.winners, record.conclusion["verdict"]["winner"] = [worst, best], worst
    record.write(out)
    runs = hill(trials=13).results
    assert sum(run.name == worst for run in runs) == 4  # its own seed, and the final's three


def test_a_constraint_that_nothing_meets_stops_it(hill):
    with pytest.raises(sweeprun.SweeprunError, match="200 of them because it does not meet x > 9"):
        hill(where="x > 9", sampler="random")
    assert len(hill(trials=2).trials) == 2


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"vary": {"x": "0:1"}}, "unknown name 'kind'"),
        ({"vary": {"x": "0:1", "kind": "a", "y": "0:1"}}, "never uses y"),
        ({"vary": {"x": "2:1", "kind": "a"}}, "from low to high"),
        ({"vary": {"x": "0:1:log", "kind": "a"}}, "above zero"),
        ({"where": "y < 1"}, "unknown name in --where"),
        ({"start": {"x": 1}}, "--start kind=VALUE"),
        ({"start": {"x": 9, "kind": "a"}}, "is not among"),
        ({"rank_by": ["x", "y"]}, "unknown name in --rank-by"),
        ({"sampler": "tpa"}, "Did you mean 'tpe'"),
        ({"race": True}, "Drop race"),
    ],
)
def test_mistakes_are_named_before_anything_starts(hill, tmp_path, keywords, complaint):
    with pytest.raises(UsageError, match=complaint):
        hill(**keywords)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    "text", ["{{ x.__class__.__mro__ }}", "{% include '../other' %}{{ x }}", "{{ x ", "{{ x.size }}"]
)
def test_a_template_cannot_leave_its_sandbox(tmp_path, text):
    (tmp_path / "t.xml").write_text(text)
    with pytest.raises(UsageError, match=r"t\.xml"):
        Template(tmp_path / "t.xml", ["x"])({"x": 1})


def test_the_shipped_templates_make_robots():
    crawler = SearchRequest({}, REPO / "jobs" / "search-crawler.toml").bodies
    assert mujoco.MjModel.from_xml_string(crawler.maker({**crawler.starts[0], "legs": 6}).xml).nu == 12
    sizes = {"thigh": 0.2, "shin": 0.2, "back": 0.8, "spring": 20}
    assert mujoco.MjModel.from_xml_string(Template(REPO / "jobs" / "runner.xml", sizes)(sizes).xml).nu == 4


@pytest.mark.in_process
def test_a_real_search_survives_a_kill_and_leaves_a_body_that_loads(cli, open_report):
    (cli.folder / "parts").mkdir()
    (cli.folder / "parts" / "tip.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    (cli.folder / "parts" / "assets.xml").write_text('<mujoco><asset><mesh file="tip.obj"/></asset></mujoco>')
    seen = '<geom type="mesh" mesh="tip" pos="0 9 0" contype="0" conaffinity="0"/>'
    xml = WORM.replace('gear="8"', 'gear="{{ gear }}"').replace(
        "<worldbody>", '<include file="parts/assets.xml"/><worldbody>' + seen
    )
    (cli.folder / "t.xml").write_text(xml.replace("fromto", 'mass="{{ weight }}" fromto', 1))
    command = ("search", "t.xml", "--vary", "gear=2:12", "--vary", "weight=1.0:4", "--trials", 12, "--steps", 640)
    # A grid's order does not depend on the moment of the kill, so the same trials fall behind.
    command += ("--where", "mass < 5", "--rank-by", "gear / mass + distance", "--sampler", "grid")
    command += ("--final-seeds", 2, *TINY_FLAGS)
    launcher = cli.start(*command)
    wait_until(lambda: len(list(cli.folder.glob("runs/runs/*-640/result.json"))) > 2)
    launcher.send_signal(signal.SIGKILL)
    launcher.communicate()
    assert "best so far: trial-" in cli("status").stdout
    finished = {path: path.read_bytes() for path in cli.folder.glob("runs/runs/*/result.json")}
    records = cli.json(*command)
    assert all(path.read_bytes() == content for path, content in finished.items())
    assert len(records) == 12 and all(record["metrics"]["mass"] < 5 and "gear" in record["tags"] for record in records)
    assert {(record["status"], record["steps"]) for record in records} == {("done", 640), ("stopped", 256)}
    assert mujoco.MjModel.from_xml_path(str(cli.folder / "runs" / "best.xml")).nmesh == 1
    assert re.search(r"The parameters of trial-\d+: gear=", cli("status").stdout)
    cli("report", "--pictures", 0)
    page = open_report(cli.folder / "runs" / "report.html")
    assert page.locator("#search-parameters .xtitle").all_text_contents() == ["gear", "weight"]
    winner = page.text_content("#verdict b")
    standing = page.text_content("#verdict").split(" with ")[0]
    assert f"{standing}, on fresh seeds" in page.text_content("#search-best") and page.is_visible("#why")
    assert "fresh seeds" in page.text_content("#verdict") and "2 fresh seeds" in page.text_content("#leaderboard")
    weight = next(record["tags"]["weight"] for record in records if record["name"] == winner)
    page.fill("#filter", f"finalist weight={weight:.4g}")
    assert winner in page.locator("#leaderboard .name").all_text_contents()
    assert 0 < page.locator("#leaderboard .name").count() <= 3


def test_a_function_may_make_the_bodies_and_a_broken_one_is_never_trained(tmp_path):
    def make(parameters):
        return mujoco.MjSpec.from_string(worm(parameters["gear"])) if parameters["gear"] < 10 else "<mujoco/>"

    found = sweeprun.search(
        make, vary={"gear": [4, 8, 12]}, out=tmp_path, steps=128, final_seeds=2, sampler="grid", **TINY
    )
    assert sorted(record.tags["gear"] for record in found.trials) == [4, 8]
