import csv
import re
import shutil

import pytest

import sweeprun
from tests.support import SCRIPT, TINY, TINY_FLAGS, held_until, wait_until, worm, write_worms

pytestmark = pytest.mark.in_process

# A robot scores its gear.
BY_GEAR = """sh -c 'echo {\\"eprewmean\\": $(grep -o gear=..[0-9]* "$0" | tr -dc 0-9).$2} > "$1"/score.json' {xml} {dir} {seed}"""  # noqa: E501


def test_continue_finishes_a_killed_race_without_its_flags_or_files(cli):
    gate = cli.folder / "gate"
    command = BY_GEAR.replace("echo", f'until [ -d "{gate}" ]; do sleep 0.02; done; echo')
    launch = cli.start("launch", *(files := write_worms(cli.folder, 4)), "--race", "--command", command)
    wait_until(lambda: list(cli.folder.glob("runs/runs/*/job.json")))
    launch.kill()
    launch.communicate()
    for name in files:
        (cli.folder / name).unlink()
    gate.mkdir()
    assert "sweeprun continue runs" in cli("status").stdout
    assert "worm3 wins with eprewmean 11.30 (3 fresh seeds" in cli("continue").stdout
    assert "is done" in cli("continue").stderr

    for gear in (30, 40, 50):
        (cli.folder / f"new{gear}.xml").write_text(worm(gear))
    assert "new50 wins" in cli("continue", "--add", "new30.xml", "new40.xml", "new50.xml").stdout
    rows = {row["robot"]: row for row in csv.DictReader(cli("results", "--by-robot").stdout.splitlines())}
    assert (rows["worm3"]["seeds"], rows["worm3"]["other_seeds"], rows["worm0"]["seeds"]) == ("2 3 4", "0 1", "0")
    assert "worm3 wins" in cli("results", "--launch", 2).stdout


def test_the_leaders_get_more_from_their_own_policies_and_never_meet_themselves(tmp_path):
    keywords = {**TINY, "env": "walk", "n_envs": 1, "out": tmp_path, "rank_by": "bonus"}
    bodies = [sweeprun.Robot.from_xml(worm(gear), name=f"g{gear}", tags={"bonus": gear}) for gear in (4, 6, 8)]
    before = sweeprun.launch(bodies, steps=512, **keywords)
    after = sweeprun.carry_on(tmp_path, top=2, steps="+256", seeds=2)
    longer = [record for record in after if record.steps == 768]
    assert sorted((record.name, record.seed) for record in longer) == [("g6", 0), ("g6", 1), ("g8", 0), ("g8", 1)]
    old, new = before[2], next(record for record in longer if (record.name, record.seed) == ("g8", 0))
    was, now = (next(record.load_policy().model.policy.mlp_extractor.parameters()) for record in (old, new))
    assert 0 < (now - was).norm() < 0.1 * was.norm() and new.updates == 2
    assert (after.verdict.winner, after.verdict.runner_up) == ("g8", "g6") and "g8" not in after.verdict.tied
    with pytest.raises(sweeprun.UsageError, match=r"has had 768 steps already.*\+500"):
        sweeprun.carry_on(tmp_path, steps=500)


def test_stop_drops_one_robot_for_good(cli):
    gate, files = cli.folder / "gate", write_worms(cli.folder, 2)
    command = ("launch", *files, "--command", held_until(gate), "-j", 1)
    launch = cli.start(*command)
    wait_until(lambda: list(cli.folder.glob("runs/runs/*/job.json")))
    assert "Dropped worm0" in cli("stop", "worm0").stdout
    wait_until(lambda: len(list(cli.folder.glob("runs/runs/*/job.json"))) == 2)
    gate.mkdir()
    launch.communicate()
    assert [record["status"] for record in cli.json(*command)] == ["stopped", "done"]


def test_tables_for_a_paper_keep_names_as_text_and_take_several_folders(cli):
    for out, name, gear in (("a", "50%_|x", 5), ("b", "plain", 7)):
        sweeprun.launch(
            [sweeprun.Robot.from_xml(worm(gear), name=name)], out=cli.folder / out, command=BY_GEAR, seeds=2
        )
    assert r"| 2 | 50%\_\|x | 5.05 | 4.41 to 5.69 | 0, 1 |" in cli("results", "a", "b", "--markdown").stdout
    assert r"2 & 50\%\_\textbar{}x & 5.05" in cli("results", "a", "b", "--latex").stdout
    cli("report", "a", "b", "--pictures", 0, "-o", "both.html")
    page = (cli.folder / "both.html").read_text()
    assert "plain leads with eprewmean 7.05" in page and str(cli.folder) not in page
    assert "is an output folder" in cli("compare", "a", "b", status=2).stderr


def test_a_launch_prints_what_results_will_and_says_if_its_task_is_another(cli):
    (name,) = write_worms(cli.folder, 1)
    cli("launch", name, "--command", BY_GEAR)
    assert re.findall(r"8\.\d+", cli("launch", name, "--command", BY_GEAR, "--seed", 1).stdout)[0] == "8.05"
    assert "8.05" in cli("results").stdout
    assert "on another task" in cli("launch", name, "--command", SCRIPT).stderr


def test_a_search_is_extended_from_the_folders_own_copy(cli):
    (cli.folder / "source").mkdir()
    (cli.folder / "source" / "t.xml").write_text(worm("{{ gear }}"))
    cli("search", "source/t.xml", "--vary", "gear=1:99", "--trials", 4, "--command", BY_GEAR, "-j", 1)
    first = sweeprun.read_results(cli.folder / "runs").verdict.winner
    shutil.rmtree(cli.folder / "source")
    done = cli("continue", "--trials", "+12")
    assert "16/16" in done.stderr and first in re.search("The final, on fresh seeds: .*", done.stderr)[0]


def test_loads_and_stress_end_in_plain_words(cli, open_report):
    cli(
        "launch", *write_worms(cli.folder, 2), *TINY_FLAGS, "--env", "walk", "--steps", 1024, "--rank-by", "peak_torque"
    )
    assert re.search(r"waist .* \d+% +[\d.]+ of [\d.]+\n[^$]*limit", cli("eval", "best", "--loads").stdout)
    said = cli("eval", "--stress", "--episodes", 1).stdout
    assert all(f"{kind}=" in said for kind in ("payload", "friction", "motor_strength", "latency", "noise", "push"))
    assert "the winner" in said and "as they were trained" in said
    advice = said.split("sweeprun ")[-1].split()
    changed = {word.partition("=")[0] for word in advice if "=" in word}
    longer = [record for record in cli.json(*advice, "--steps", "+1024") if record["steps"] == 2048]
    assert changed and [record["status"] for record in longer] == ["done"] * 2
    assert all(changed < record["settings"]["env_kwargs"].keys() for record in longer)
    cli("plot", "--loads", sweeprun.read_results(cli.folder / "runs")[0].run_id, "-o", "loads.svg")
    assert "waist" in (cli.folder / "loads.svg").read_text()
