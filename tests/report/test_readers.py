"""What a reader of the report wants to know, found out in a real browser. The folders are scripted or made up."""

import json
import subprocess

import pytest

import sweeprun
from benchmarks.report_scale import ROLLOUT, finish, list_runs
from sweeprun.report.trials import describe_search
from sweeprun.results.ranking import rank
from sweeprun.results.stress import keep_stress
from sweeprun.results.view import FolderView
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import read_search
from tests.report.sweeps import legend, names
from tests.support import ROBOTS

pytestmark = pytest.mark.in_process
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
# A robot is a score.json for each seed, a line each.
BY_SEED = """sh -c 'sed -n "$(($2 + 1))p" "$0" > "$1"/score.json' {xml} {dir} {seed}"""
# Its first seed flatters a large x. Fresh seeds find all about as good, and a small x a little better.
LUCKY = """{% for score in [20 + x, 20 + x, 9 - x / 10, 14 - x / 10, 13 - x / 10] -%}
{"eprewmean": {{ score }}, "distance": {{ score }}, "mass": {{ x }}, "curve": [[1, 0], [2, {{ score }}]]}
{% endfor %}"""
GROW = """def mutate(spec, rng):
    tip = spec.bodies[-1].add_body(pos=rng.uniform(0.05, 0.1, 3))
    tip.add_geom(size=[0.04, 0.02, 0])
    return spec
"""


def row_of(page, name):
    return page.locator("#leaderboard tbody tr", has=page.locator(f".name:text-is('{name}')"))


def found_by(page, words):
    page.fill("#filter", words)
    return names(page)


def traces(page, chart):
    return {each["name"]: each for each in page.eval_on_selector(f"{chart} .js-plotly-plot", "chart => chart.data")}


@pytest.fixture
def report(cli, open_report):
    def write_and_open(*flags, **screen):
        cli("report", "--pictures", "0", *flags)
        return open_report(cli.folder / "runs" / "report.html", base=cli.folder, **screen)

    return write_and_open


@pytest.fixture
def thirty(cli):
    """`hot` is surely the best of those that may win and whose seeds all count."""
    out = OutputFolder(cli.folder / "runs")
    tops = {"hot": 80, "rocket": 900, "shaky": 50}
    for entry in list_runs(out, [*tops, *(f"plain{number}" for number in range(27))], 5, 2 * ROLLOUT):
        flags = {"hot": ["overheats"], "rocket": ["exploit"]}.get(entry.name, [])
        score = tops.get(entry.name, entry.number // 5) + entry.seed / 10
        if (entry.name, entry.seed) == ("shaky", 2):
            finish(out, entry, status="diverged", reason="its loss is NaN.")
        else:
            finish(out, entry, eprewmean=score, flags=flags, warnings=[f"It is flagged {flag}." for flag in flags])
        out.run(entry.run_id).log.write_text("the log")


@pytest.fixture
def searched(cli):
    (cli.folder / "t.xml").write_text(LUCKY)
    how = {"sampler": "grid", "command": BY_SEED, "out": cli.folder / "runs"}
    return lambda n, by: sweeprun.search(
        cli.folder / "t.xml", vary={"x": [*range(1, n + 1)]}, trials=n, rank_by=by, **how
    )


def test_the_page_says_who_won_what_speaks_against_it_and_why_higher_scores_lost(thirty, report):
    page = report()
    verdict = page.inner_text("#verdict")
    assert verdict.startswith("hot wins with eprewmean 80.20 m (5 seeds") and "But it overheats." in verdict
    assert row_of(page, "hot").locator(".badge.doubt").inner_text() == "overheats"
    assert "may equal the best" not in page.inner_text("#leaderboard")
    assert not page.is_visible("#stress")  # its task takes no payload
    assert page.inner_text("#shown") == "1 to 25 of 30 robots"
    page.click("#next")
    assert names(page)[-2:] == ["shaky", "rocket"]
    assert (
        "Ranked below worse scores, since 1 run of it gave no score that counts." in row_of(page, "shaky").inner_text()
    )
    assert "exploit: may not win" in row_of(page, "rocket").inner_text()
    assert page.locator(".why").count() == 2

    row_of(page, "shaky").click()
    assert page.locator("#detail td:nth-child(4)").all_inner_texts() == ["yes", "yes", "no", "yes", "yes"]
    page.keyboard.press("Escape")
    assert found_by(page, "warning") == ["hot", "rocket"]
    assert found_by(page, "4 done") == ["shaky"]
    assert len(found_by(page, "5 done")) == 25 and page.inner_text("#shown").endswith("of 29 robots")
    assert found_by(page, "overheats 5 DONE") == ["hot"]
    assert found_by(page, "(.*") == []


def test_going_back_from_a_file_finds_the_page_as_it_was_left(thirty, report):
    page = report(**PHONE)
    page.click("#choose-none")
    page.fill("#filter", "plain")
    page.click("th button:text-is('robot')")
    page.get_by_label("Compare plain3").check()
    page.click("#next")
    page.get_by_label("Compare plain26").check()
    page.select_option("#scatter-x", "distance (m)")
    page.click(".name:text-is('plain25')")
    link = page.locator("#detail a:text-is('log')").first
    assert page.eval_on_selector("#detail .scrolls", "table => table.scrollWidth <= table.clientWidth")
    link.click()
    page.get_by_text("the log").wait_for()
    page.go_back()
    assert page.inner_text("#detail-name").endswith("plain25")
    page.click("#detail-close")
    assert names(page) == ["plain25", "plain26"]
    assert page.input_value("#filter") == "plain"
    assert sorted(legend(page)) == ["plain26", "plain3"]
    assert page.input_value("#scatter-x") == "distance (m)"

    page.get_by_label("Compare plain26").focus()
    for _ in range(3):  # its name, Previous, and then the curves
        page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "choose-page"


def test_a_search_draws_every_finalist_at_its_fresh_score(searched, report):
    verdict = searched(40, "distance").verdict
    page = report()
    assert verdict.tied and "cannot be told apart" in page.inner_text("#verdict")
    drawn = traces(page, "#search-best")
    assert drawn[f"{verdict.winner} leads, on fresh seeds"]["y"] == pytest.approx([verdict.score])
    rivals = drawn["finalists, on fresh seeds"]
    assert rivals["text"] == verdict.tied and rivals["y"] == pytest.approx([8.1, 8.0])
    assert max(drawn["best trial so far"]["y"]) == 60
    assert page.text_content("#search-best .ytitle") == "distance (m)"
    assert page.text_content("#search-best .xtitle") == "core-seconds"

    # The curves end at the leaderboard's scores, and not at the lucky first seeds'.
    assert page.evaluate("byId('curves').data.find(trace => trace.name).y.at(-1)") == pytest.approx(verdict.score)
    assert found_by(page, "fresh") == [verdict.winner, *verdict.tied]
    assert any("2" in name for name in found_by(page, "out after round 1"))
    assert len(found_by(page, "out after round 2")) == 1
    assert found_by(page, "round 2 done") == found_by(page, "x=37")
    assert "since it went out earlier" in page.locator("#leaderboard tbody tr").first.inner_text()
    page.fill("#filter", "")
    page.click("th button:text-is('x')")
    column = page.locator("#leaderboard th").all_inner_texts().index("x") + 1
    assert page.locator(f"#leaderboard td:nth-child({column})").all_inner_texts() == [*map(str, range(40, 15, -1))]


def test_a_front_is_drawn_from_fresh_seeds_on_both_axes(cli, searched):
    searched(12, ["mass", "distance"])
    records = FolderView(out := OutputFolder(cli.folder / "runs")).read()
    shown = describe_search(read_search(out), *rank(records, records.criterion))
    assert shown["measures"] == [("mass", "kg"), ("distance", "m")]
    assert shown["finalists"][0]["values"] == pytest.approx([12, 10.8])


def test_combined_tasks_have_a_column_each_and_a_copied_command_finds_their_job_file(cli, report):
    for name, (far, long) in {"even": (5, 6), "odd": (4, 3)}.items():
        (cli.folder / f"{name}.xml").write_text(json.dumps({"eprewmean": 1, "distance": far, "length": long}))
    for combine in ("worst", "mean_rank"):
        tasks = (
            f"[tasks.{task}]\nrank_by = '{by}'\ncommand = 'env {combine}={task} cp {{xml}} {{dir}}/score.json'\n"
            for task, by in (("far", "distance"), ("long", "length"))
        )
        (cli.folder / f"{combine}.toml").write_text(f"robots = ['*.xml']\ncombine = '{combine}'\n{''.join(tasks)}")
        cli("launch", "--job", f"{combine}.toml")
    page = report()
    for place, ranked_by in enumerate(("worst task (m), highest first", "mean rank, lowest first")):
        page.locator(".task").nth(place).click()
        page.get_by_text(f"Ranked by {ranked_by}.").wait_for()
        assert {"far: distance (m)", "long: length (m)"} <= set(page.locator("#leaderboard th").all_inner_texts())
        page.click(f"th button:text-is('{ranked_by.split(',')[0]}')")
        assert names(page) == ["even", "odd"]
    row_of(page, "odd").click()
    assert page.locator("#detail td:nth-child(3)").all_inner_texts() == ["distance 4.00 m", "length 3.00 m"]
    page.keyboard.press("Escape")

    assert f"in the folder {cli.folder.name}." in page.inner_text("#commands")
    first, second = page.locator("#commands button").all()
    for button in (first, second):
        button.click()
        button.get_by_text("Copied").wait_for()
    assert first.inner_text() == "Copy"
    script = f"sweeprun() {{ ls $3; }}; {page.evaluate('getSelection().toString()')}"
    assert subprocess.check_output(["sh", "-c", script], cwd=cli.folder / "runs", text=True) == "mean_rank.toml\n"
    second.get_by_text("Copy", exact=True).wait_for()


def test_stress_is_asked_for_until_it_has_been_run_and_then_says_whether_the_winner_holds(cli, report):
    out = OutputFolder(cli.folder / "runs")
    for entry in list_runs(out, ["light", "mule"], 1, ROLLOUT, env="march"):
        finish(out, entry, distance=20 - entry.number)
    page = report(**PHONE)
    assert "change the winner has not been tested" in page.inner_text("#verdict")
    page.click("text=Test it")
    assert page.locator("#stress pre").bounding_box()["y"] < 800
    assert page.inner_text("#stress pre") == "sweeprun eval --stress --out ."

    terms = {"measure": "distance", "episodes": 3, "ladders": {"payload": [1, 2]}, "overheats": {"payload": [0, 0]}}
    loaded = {"light": [18, 7.6], "mule": [17, 11.2]}
    records = sweeprun.read_results(out.path)
    keep_stress([r.but(stress={**terms, "score": r.distance, "scores": {"payload": loaded[r.name]}}) for r in records])
    cli("report", "--pictures", "0")
    page.reload()
    assert "light does not stay the winner. It is beaten by mule at payload=2 kg" in page.inner_text("#verdict")
    assert page.locator("#stress .upset td").all_inner_texts() == ["payload=2 kg", "* 7.60", "11.20"]
    assert page.inner_text("#stress td b") == "11.20" and "distance (m)" in page.inner_text("#stress")


def test_an_evolution_shows_each_ancestor_of_its_winner(cli, report):
    longest = """sh -c 'echo {\\"eprewmean\\": $(grep -c "<body" "$0")} > "$1"/score.json' {xml} {dir}"""
    (cli.folder / "grow.py").write_text(GROW)
    how = {"mutate": cli.folder / "grow.py", "command": longest, "out": cli.folder / "runs", "jobs": 1}
    found = sweeprun.evolve(ROBOTS / "crawler4.xml", trials=6, final_seeds=2, **how)
    search = read_search(OutputFolder(cli.folder / "runs"))
    line = search.descent(search.named[found.verdict.winner])
    page = report("--pictures", "1")
    assert len(line) > 2 and page.locator("#ancestors .name").all_inner_texts() == [trial.name for trial in line]
    assert page.locator("#ancestors p").all_inner_texts() == [
        "A starting body",
        *(f"With {t.change}" for t in line[1:]),
    ]
    assert len(set(page.eval_on_selector_all("#ancestors img", "all => all.map(image => image.src)"))) == len(line)
    assert line[1].name not in page.inner_text("#search-lines")
    page.locator("#ancestors img").nth(1).click()
    assert f"It is start with {line[1].change}." in page.inner_text("#detail")
    best = traces(page, "#search-best")["best trial so far"]
    assert best["x"] == sorted(best["x"]) and best["y"][0] < best["y"][-1] == found.verdict.score
