"""The HTML report, in a real browser."""

import csv
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

import sweeprun
from benchmarks.report_scale import ROLLOUT, finish, list_runs
from sweeprun.report.content import curve_across_seeds
from sweeprun.results import Result
from sweeprun.store.layout import OutputFolder
from sweeprun.values import score_text
from tests.report.sweeps import HOSTILE_AS_SHOWN, legend, names, without_opengl
from tests.support import FIRECRACKER, JETPACK, SCRIPT, TINY, TINY_FLAGS, Cli, wait_until, worm, write_worms

pytestmark = pytest.mark.in_process


@pytest.fixture(scope="module")
def with_clips(trained):
    trained("report", "--clips", "2")
    return trained.folder / "runs" / "report.html"


def test_the_report_of_a_real_sweep_shows_all_of_it(trained, with_clips, open_report):
    page, records = open_report(with_clips), trained.json("results")
    assert sorted(names(page)) == sorted([HOSTILE_AS_SHOWN, "worm", "weak", "torn1", "torn2"])
    assert page.eval_on_selector_all("td img", "images => images.map(image => image.naturalWidth)") == [480] * 3
    first, second = (record for record in records if record["name"] == "worm")
    row = page.locator("#leaderboard tr", has_text="worm").text_content()
    assert f"{score_text((first['eprewmean'] + second['eprewmean']) / 2)}± " in row
    assert score_text(first["zero_action_return"]) in row
    assert page.eval_on_selector_all("#clips img", "all => all.map(image => image.naturalWidth)") == [400] * 2
    assert len({page.locator("#clips img").first.screenshot() for _ in range(4)}) > 1

    page.click(".name:text-is('worm')")
    detail = page.text_content("#detail")
    assert all(text in detail for text in (first["warnings"][-1], "mass (kg)", "seed 0", "seed 1"))
    assert page.locator("#detail th").all_text_contents()[:2] == ["seed", "status"]
    page.locator("#detail .command button").first.click()
    copied = shlex.split(page.evaluate("getSelection().toString()"))
    assert copied[0] == "sweeprun" and copied[-1] == "."
    assert "Finished 512 steps" in trained(*copied[1:-1], "runs").stdout  # from the report's own folder
    page.keyboard.press("Escape")
    page.click(".name:text-is('torn1')")
    assert "torn1.xml" in page.text_content("#detail .problem")
    page.keyboard.press("Escape")
    assert page.locator("#verdict b").text_content() == names(page)[0]
    assert page.locator("#curves .js-fill").count() == 3
    assert any(label.startswith("=<img src=x") and "%{x}&amp;" in label for label in legend(page))

    assert page.locator("#failures details").count() == 1
    page.click("#failures summary")
    page.get_by_text("torn2, seed 1").wait_for()
    assert page.evaluate("byId('timeline').data.flatMap(trace => trace.x).filter(x => x === null).length") == 6
    assert page.locator("#split .legendtext").all_text_contents() == ["rollout", "update", "other"]
    assert "sweeprun launch . --steps 512 --seeds 2" in page.text_content("#commands")
    assert "n_steps128" in page.text_content("#settings")
    assert f"mujoco{first['versions']['mujoco']}" in page.text_content("#versions")


def test_every_control_has_its_effect(trained, with_clips, open_report):
    page = open_report(with_clips, base=trained.folder)
    first = next(record for record in trained.json("results") if record["name"] == "worm")

    def changes(selector, act):
        before = page.inner_html(selector)
        act()
        return page.inner_html(selector) != before

    assert changes("#clips", lambda: page.click("#replay"))
    assert changes("#clips", lambda: page.locator("#clips select").first.select_option(index=1))
    assert changes("#loads-joints", lambda: page.select_option("#loads-robot", index=1))
    assert "waist, rad/s" in page.text_content("#loads-joints") and "limit" in page.text_content("#loads-words")
    name = page.locator("#loads-robot option").nth(1).text_content().partition(" ")[2].replace("\\x1b", "\x1b")
    best = max((r for r in trained.json("results") if r["name"] == name), key=lambda record: record["eprewmean"])
    for caption in ("#loads-run", "#clips p"):
        assert f"seed {best['seed']}, the best of the 2 runs" in page.locator(caption).first.text_content()
    assert changes("#scatter", lambda: page.select_option("#scatter-y", "mass (kg)"))
    for title in page.locator("#leaderboard th button:visible").all_text_contents():
        page.click(f"th button:text-is('{title}')")
        assert page.text_content("th[aria-sort]") == title
    page.click(".name:text-is('worm')")
    page.click("#detail-close")
    assert not page.is_visible("#detail")

    page.click(".name:text-is('worm')")
    with page.expect_download() as download:
        page.locator("#detail a:text-is('policy')").first.click()
    assert download.value.path().read_bytes() == Path(first["dir"], "model.zip").read_bytes()
    for link, file in (("log", "log.txt"), ("XML", "robot/robot.xml")):
        page.locator(f"#detail a:text-is('{link}')").first.click()
        page.wait_for_url(Path(first["dir"], file).as_uri())
        page.go_back()


def test_a_thousand_robots_can_be_paged_sorted_filtered_and_compared(cli, open_report):
    out, markup = OutputFolder(cli.folder / "runs"), "</script><!--<script>alert(1)</script>/*{plotly}*/"
    *entries, last = list_runs(out, [*(f"robot{number}" for number in range(999)), markup], 1, 4 * ROLLOUT)
    for entry in entries:
        finish(out, entry, eprewmean=float(entry.number))
    finish(out, last, status="failed", reason=markup)
    cli("report", "-o", "large.html")
    page = open_report(cli.folder / "large.html")
    assert names(page) == [f"robot{number}" for number in range(998, 973, -1)]
    assert page.text_content("#failures summary") == f"1 failed{markup}: {markup}"
    page.click("#next")
    assert names(page)[0] == "robot973"
    page.click("#previous")
    assert names(page)[0] == "robot998"
    for expected in ("robot998", "robot0"):
        page.click("th button:text-is('eprewmean (m)')")
        assert names(page)[0] == expected
    page.keyboard.press("Enter")
    assert names(page)[0] == "robot998"
    page.keyboard.press("Enter")
    page.fill("#filter", "ROBOT77 done")
    assert names(page) == ["robot77", *(f"robot77{digit}" for digit in range(10))]
    page.click("#choose-none")
    assert legend(page) == []
    page.get_by_label("Compare robot773").check()
    assert legend(page) == ["robot773"]
    page.click("#choose-page")
    assert legend(page) == names(page)
    page.fill("#filter", "robot1")
    page.click("#choose-page")
    assert len(set(page.evaluate("byId('curves').data.map(trace => trace.line.color)"))) == 25


def test_each_task_has_a_verdict_and_the_page_remembers_which_is_shown(cli, open_report):
    out, long = cli.folder / "runs", "a-very-long-name-" * 2 + "{}" + "-that-goes-on-and-on" * 2
    bodies = {"jet": JETPACK, "boom": FIRECRACKER, **{long.format(gear): worm(gear) for gear in (2, 4, 8)}}
    robots = [
        sweeprun.Robot.from_xml(xml, name=name, tags={"bonus": 9 - i}) for i, (name, xml) in enumerate(bodies.items())
    ]
    sweeprun.launch(robots, out=out, steps=256, halving=2, min_steps=128, rank_by="bonus", **TINY)
    sweeprun.launch(robots[2:], out=out, command=SCRIPT, race=True, rank_by="bonus")
    sweeprun.launch([worm()], out=out, command="sleep 9", timeout=0.1)
    cli("report", "--pictures", "0")
    page = open_report(out / "report.html")
    first, second, third = page.locator(".verdict").all_text_contents()
    assert first.startswith(long.format(2)) and "jet scored higher, but may not win: flagged exploit" in first
    assert "wins with bonus 7.00 (3 fresh seeds" in second and third == "No robot has a score."
    assert page.text_content(".badge.serious") == "exploit: may not win" and "blew up" in page.text_content(".reason")
    assert len(set(legend(page))) == len(legend(page)) > 2
    page.select_option("#scatter-x", "mass (kg)")
    assert page.locator("#scatter .point").count() == 3

    page.click("th button:text-is('robot')")
    page.locator(".task").nth(1).click()
    page.wait_for_function("document.querySelectorAll('.name').length === 3")
    assert page.text_content("th[aria-sort]") == "robot" and "finalist" in page.text_content("#leaderboard")
    page.locator(".name").first.click()
    page.go_back()
    page.locator("#detail").wait_for(state="hidden")
    page.go_forward()
    page.goto("about:blank")
    page.go_back()
    assert "fresh seeds" in page.text_content(".headline[aria-current=true]") and len(names(page)) == 3
    assert "command" in page.text_content("#settings") and "gamma" not in page.text_content("#settings")
    page.locator(".task").nth(2).click()
    page.locator(".reason", has_text="it ran for over").wait_for()

    for width in (390, 1024):
        small = open_report(out / "report.html", viewport={"width": width, "height": 800}, has_touch=True)
        for selector in ("#leaderboard b", "#leaderboard .badge.note"):
            box = small.locator(selector).first.bounding_box()
            assert box["x"] + box["width"] < width
        assert small.locator("#curves .nsewdrag").bounding_box()["width"] > 0.5 * width
        assert small.evaluate("byId('curves').layout.dragmode") is False
        assert small.evaluate("document.documentElement.scrollWidth") <= width


def test_figures_and_curves_for_a_paper(trained, tmp_path):
    for name, start in {"c.pdf": b"%PDF", "c.png": b"\x89PNG"}.items():
        trained("plot", "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    trained("plot", "--x", "energy", "--y", "distance / mass", "-o", tmp_path / "s.svg")
    texts = set(ElementTree.parse(tmp_path / "s.svg").getroot().itertext())
    assert {"energy (J)", "distance / mass", "worm", HOSTILE_AS_SHOWN} <= texts
    assert "Did you mean 'mass'" in trained("plot", "--x", "mas", "--y", "1", "-o", tmp_path / "x.png", status=2).stderr
    rows = [
        row
        for row in csv.DictReader(trained("results", "--curves", "--csv").stdout.splitlines())
        if row["name"] == "worm"
    ]
    curves = [point for record in trained.json("results") if record["name"] == "worm" for point in record["curve"]]
    assert [[int(row["steps"]), float(row["eprewmean"])] for row in rows] == curves


def test_a_running_sweep_has_a_report_and_a_status(cli, open_report):
    launch = cli.start("launch", *write_worms(cli.folder, 2), "--steps", "1e9", "-j", "1", *TINY_FLAGS)
    wait_until(lambda: any(b"[256, " in path.read_bytes() for path in cli.folder.glob("runs/runs/*/live.json")))
    screen = cli("status").stdout
    cli("report", "--pictures", "0")
    assert "no policy to replay: its status is" in cli("replay", "worm0", status=1).stderr
    launch.terminate()
    launch.communicate()
    assert "2 runs: 1 running, 1 pending" in screen
    assert " h at " in screen
    assert "[..........]   0%" in screen
    assert "sweeprun continue runs" in cli("status").stdout
    page = open_report(cli.folder / "runs" / "report.html")
    assert "while the sweep was running" in page.text_content("#written")
    assert len(legend(page)) == 1
    assert page.locator("#timeline .legendtext").all_text_contents() == ["running"]


def test_without_a_backend_the_report_goes_without_pictures(trained, tmp_path):
    done = Cli(trained.folder)("report", "-o", tmp_path / "plain.html", env=without_opengl(trained, tmp_path))
    assert "libosmesa6" in done.stderr
    assert '"picture":"' not in (tmp_path / "plain.html").read_text()


def test_a_band_covers_the_steps_that_all_seeds_reached():
    def run(status, curve):
        return Result(robot="a.xml", name="a", run_id="a", status=status, curve=curve)

    short, long = [[1, None], [2, 1.0], [4, 3.0]], [[2, 3.0], [3, 4.0], [4, 9.0], [5, 99.0]]
    curve = curve_across_seeds([run("done", short), run("done", long), run("diverged", [[2, -1e9]])])
    assert curve["steps"] == [2, 3, 4]
    assert (curve["low"], curve["high"]) == ([1, 2, 3], [3, 4, 9])
    assert curve["mean"] == pytest.approx([2, 3, 6])
    assert curve_across_seeds([run("pending", [])]) is None


def test_a_robot_keeps_its_colour_from_task_to_task(cli, open_report):
    with sweeprun.Sweep(out=cli.folder / "runs", steps=256, rank_by="bonus", **TINY) as sweep:
        for sign, seconds in ((1, 1), (-1, 2)):
            robots = [sweeprun.Robot.from_xml(worm(n), name=f"w{n}", tags={"bonus": sign * n}) for n in (4, 8)]
            sweep.launch(robots, env_kwargs={"episode_seconds": seconds})
    cli("report", "--pictures", "0", "--clips", "0")
    page = open_report(cli.folder / "runs" / "report.html")
    colours = "Object.fromEntries(byId('curves').data.map(trace => [trace.name, trace.line.color]))"
    order, first = names(page), page.evaluate(colours)
    page.locator(".task").nth(1).click()
    page.locator(f"#leaderboard tbody tr:first-child .name:text-is('{order[1]}')").wait_for()
    assert page.evaluate(colours) == first and first["w4"] != first["w8"]
