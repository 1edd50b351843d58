"""The HTML report, in a real browser."""

import pytest

from benchmarks.report_scale import ROLLOUT, finish, list_runs
from sweeprun.report.content import curve_across_seeds
from sweeprun.results import Result
from sweeprun.store.layout import OutputFolder
from tests.report.sweeps import HOSTILE_AS_SHOWN, without_opengl
from tests.support import TINY_FLAGS, wait_until, write_worms


def names(page):
    return page.locator("#leaderboard .name").all_text_contents()


def legend(page):
    return page.locator("#curves .legendtext").all_text_contents()


def test_the_report_of_a_real_sweep_shows_all_of_it(trained, open_report):
    trained("report")
    page, records = open_report(trained.folder / "runs" / "report.html"), trained.json("results")
    assert sorted(names(page)) == sorted([HOSTILE_AS_SHOWN, "worm", "weak", "torn1", "torn2"])
    assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)") == [240] * 3
    first, second = (record for record in records if record["name"] == "worm")
    row = page.locator("#leaderboard tr", has_text="worm").text_content()
    assert f"{(first['eprewmean'] + second['eprewmean']) / 2:.2f}± " in row
    assert f"{first['zero_action_return']:.2f}" in row
    assert first["warnings"][-1] in row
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
    for expected in ("robot998", "robot0"):
        page.click("th button:text-is('eprewmean')")
        assert names(page)[0] == expected
    page.fill("#filter", "ROBOT77 done")
    assert names(page) == ["robot77", *(f"robot77{digit}" for digit in range(10))]
    page.click("#choose-none")
    assert legend(page) == []
    page.get_by_label("Compare robot773").check()
    assert legend(page) == ["robot773"]
    page.click("#choose-page")
    assert legend(page) == names(page)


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
    assert "The same launch command finishes the rest" in cli("status").stdout
    page = open_report(cli.folder / "runs" / "report.html")
    assert "while the sweep was running" in page.text_content("#written")
    assert len(legend(page)) == 1
    assert page.locator("#timeline .legendtext").all_text_contents() == ["running"]


def test_without_a_backend_the_report_goes_without_pictures(trained, tmp_path):
    done = trained("report", "-o", tmp_path / "plain.html", env=without_opengl(trained, tmp_path))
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
