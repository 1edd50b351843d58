"""The command as a person uses it."""

import csv
import os
import pty
import re
import subprocess
import sys

import pytest

from sweeprun.cli.terminal import Stream
from sweeprun.results.record import FIELDS
from tests.support import FIRECRACKER, HANGS, LOCOMOTION, ROBOTS, TINY_FLAGS, WORM, Cli, two_cores, worm, write_worms


def test_a_sweep_learns_prints_a_ranking_and_is_reused(cli):
    (cli.folder / "half.xml").write_text(WORM[:300])
    (cli.folder / "bang.xml").write_text(FIRECRACKER)
    command = ("launch", ROBOTS / "strider3.xml", ROBOTS / "crawler4_strong.xml", "half.xml", "bang.xml")
    command += ("--env", LOCOMOTION, "--steps", "40k", "--env-kwarg", "episode_seconds=4", "--eval-episodes", 2)
    first = cli(*command, status=1)
    assert "40,960 in 20 updates" in first.stderr
    assert "limited by" in first.stderr
    assert "\x1b" not in first.stdout + first.stderr
    assert len(lines := first.stderr.splitlines()) == len(set(lines))
    cli = Cli(cli.folder, in_process=True)  # one cold start is enough
    assert cli("results").stdout == first.stdout
    assert sorted(os.listdir(cli.folder)) == ["bang.xml", "half.xml", "runs"]

    records = cli.json("results")
    assert [record["status"] for record in records] == ["done", "done", "invalid", "diverged"]
    for record in records[:2]:
        assert tuple(record) == FIELDS
        assert (record["engine"], record["torch_threads"], len(record["cpus"])) == ("fused", 1, 1)
        assert record["recent_return"] > max(record["curve"][1][1], record["zero_action_return"]) + 0.2
    ranked = [line.split()[1] for line in first.stdout.splitlines()[2:4]]
    assert ranked == [record["name"] for record in sorted(records[:2], key=lambda record: -record["eprewmean"])]
    with (cli.folder / "runs/results.csv").open() as file:
        assert [row["eprewmean"] for row in csv.DictReader(file)] == [str(r["eprewmean"] or "") for r in records]

    again = cli.json(*command, status=1)
    assert again == [{**record, "cached": record["status"] != "invalid"} for record in records] == cli.json("results")
    dry = cli(*command, "--dry-run").stdout
    assert [dry.count(state) for state in ("  finished\n", "finished as diverged", "invalid: half.xml")] == [2, 1, 1]


def test_on_a_terminal_progress_is_a_live_panel(cli):
    ours, theirs = pty.openpty()
    process = cli.start(
        "launch", *write_worms(cli.folder, 1), "--steps", "1e9", stderr=theirs, env={**cli.env, "TERM": "xterm"}
    )
    os.close(theirs)
    screen = b""
    while b"ETA" not in screen:
        screen += os.read(ours, 4096)
    process.terminate()
    assert process.wait() == 143
    os.close(ours)
    assert all(part in screen for part in (b"steps/s", b"worm0", b"[....", b"\x1b[2K"))


@two_cores
@pytest.mark.in_process
def test_a_run_on_two_cores_holds_both(cli):
    flags = ("--env", LOCOMOTION, "--steps", 512, "--n-envs", 4, "--cores-per-job", 2, "--eval-episodes", 0)
    (record,) = cli.json("launch", *write_worms(cli.folder, 1), *flags)
    assert (len(record["cpus"]), record["steps"], record["updates"]) == (2, 2048, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["launch"], "no robots were given"),
        (["launch", "*.mjcf"], "matches no files"),
        (["launch", "worm0.xml", "--ppo", "gama=1"], "Did you mean 'gamma'"),
        (["launch", "worm0.xml", "--steps", "many"], "whole number"),
        (["launch", "worm0.xml", "--cpus", "9999"], "may not use"),
        (["launch", "worm0.xml", "--out", "worm0.xml"], "Choose another --out"),
        (["launch", "worm0.xml", "--command", "no-such-program {xml}"], "no program here"),
        (["launch", "worm0.xml", "--init-from", "no/where"], "no saved policy"),
        (["launch", "worm0.xml", "--init-from", "nobody"], "has no robots yet"),
        (["launch", "worm0.xml", "--detach", "--steps", "0"], "whole number"),
        (["launch", "worm0.xml", "--detach", "--cpus", "9999"], "may not use"),
        (["launch", "--job", "none.toml"], "cannot be read"),
        (["launch", "quick.toml"], "launch --job quick.toml"),
        (["launch", "worm0.xml", "--ppo", "steps=4k"], "steps is a setting of its own (--steps)"),
        (["launch", "worm0.xml", "--env-kwarg", "seeds=3"], "seeds is a setting of its own (--seeds)"),
        (["launch", "worm0.xml", "--env", "Hopper-v4"], "Use Hopper-v5"),
        (["results"], "holds no sweep"),
        (["results", "~nobody-at-all"], "holds no sweep"),
    ],
)
@pytest.mark.in_process
def test_a_usage_error_starts_nothing(cli, arguments, message):
    write_worms(cli.folder, 1)
    command = Cli(cli.folder) if "--detach" in arguments else cli  # which forks
    assert message in command(*arguments, status=2).stderr
    assert os.listdir(cli.folder) == ["worm0.xml"]


def test_a_panel_stays_below_the_lines_and_leaves_nothing_behind(capsys):
    stream, screen = Stream("stdout"), [""]
    stream.show_panel(["one", "two"])
    stream.line("a notice")
    stream.show_panel(["three"])
    stream.line("another")
    stream.show_panel([])
    for piece in re.findall(r"\x1b\[\??\d+[A-Za-z]|.", capsys.readouterr().out, re.DOTALL):
        if piece == "\x1b[1A":
            assert screen.pop() == ""
        elif piece == "\x1b[2K":
            screen[-1] = ""
        elif piece == "\n":
            screen.append("")
        elif piece.isprintable():
            screen[-1] += piece
    assert screen == ["a notice", "another", ""]


def test_help_imports_nothing_heavy():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sweeprun", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}
    assert ("click" in imported, "launch" in trace.stdout) == (True, True)
    assert not imported & {"numpy", "torch", "rich", "psutil", "gymnasium", "mujoco"}


@pytest.mark.in_process
def test_check_takes_files_as_people_have_them_and_writes_nothing(cli):
    (cli.folder / "it's ロボ.XML").write_text("\n\n" + worm(3).replace("\n", "\r\n"), encoding="utf-16")
    (cli.folder / "old.mjcf").write_text(WORM.replace("<option", '<option collision="all"'))
    (cli.folder / "empty.xml").touch()
    (cli.folder / "part.xml").write_text("<mujocoinclude/>")
    (cli.folder / "red\x1b[31m.xml").symlink_to("old.mjcf")
    verdicts = cli.json("check", ".", status=1)
    assert [(v["name"], v["status"], len(v["warnings"])) for v in verdicts] == [
        ("empty", "invalid", 0),
        ("it's ロボ", "ok", 0),
        ("old", "ok", 1),
        ("red\x1b[31m", "ok", 1),
    ]
    assert (verdicts[1]["controls"], verdicts[1]["control_step"], verdicts[1]["estimated_s"] > 0) == (1, 0.03, True)
    table = cli("check", "*m.xml").stdout
    assert (r"red\x1b[31m" in table, "4.97 kg" in table, "\x1b" in table) == (True, True, False)
    assert len(os.listdir(cli.folder)) == 5
    cli("upgrade", "old.mjcf", "-o", "new.xml")
    assert cli.json("check", "new.xml")[0]["warnings"] == []


@pytest.mark.in_process
def test_check_gives_up_on_each_model_that_hangs_the_compiler(cli):
    (cli.folder / "hangs.xml").write_text(HANGS)
    (cli.folder / "too.xml").write_text(HANGS.replace('gear="8"', 'gear="9"'))
    verdicts = cli.json("check", "hangs.xml", "too.xml", "--timeout", 0.5, status=1)
    assert ["took over 0.5 s" in verdict["reason"] for verdict in verdicts] == [True, True]


@pytest.mark.in_process
def test_a_dry_run_estimates_and_writes_nothing(cli):
    text = cli(
        "launch", *write_worms(cli.folder, 2), "--dry-run", "--seeds", 2, "--ppo", "use_sde=1", *TINY_FLAGS
    ).stdout
    assert (text.count("to train"), "Estimated time: about" in text) == (4, True)
    assert "sb3, because the fused engine does not cover use_sde" in text
    assert not (cli.folder / "runs").exists()


@pytest.mark.in_process
def test_a_dry_run_names_the_robots_that_its_checks_refuse(cli):
    (good,) = write_worms(cli.folder, 1)
    (cli.folder / "limp.xml").write_text(re.sub("<actuator>.*</actuator>", "", worm(), flags=re.DOTALL))
    text = cli("launch", good, "limp.xml", "limp.xml", "--dry-run").stdout
    assert (text.count("to train"), text.count("invalid: "), "no actuators" in text) == (1, 2, True)
    assert "Estimated time: about" in text
    assert "unknown, as every robot that was checked is invalid" in cli("launch", "limp.xml", "--dry-run").stdout


@pytest.mark.in_process
def test_the_plan_knows_what_halving_stopped_and_what_continues(cli):
    plain = ("launch", *write_worms(cli.folder, 3), "--steps", 384, *TINY_FLAGS)
    halving = (*plain, "--halving", 3, "--min-steps", 128)
    assert "3 robots, 3 runs\n" in cli(*halving).stderr
    dry = cli(*halving, "--dry-run").stdout
    assert "3 runs, 1 already finished, 2 already stopped by halving\n" in dry
    assert (dry.count("  stopped\n"), "to train" in dry, "about 0 s" in dry) == (2, False, True)
    assert sorted(record["status"] for record in cli.json(*halving, "--dry-run")) == ["done", "stopped", "stopped"]
    # Here the first rung keeps two, so one that was stopped goes on.
    assert "1 already stopped by halving, 1 to continue" in cli(*halving, "--halving", 2, "--dry-run").stdout
    assert cli(*plain, "--dry-run").stdout.count("  to continue\n") == 2
    assert "1 already finished, 2 to continue from a checkpoint" in cli(*plain).stderr


@pytest.mark.in_process
def test_every_view_tells_a_robots_variants_apart(cli):
    (cli.folder / "job.toml").write_text("steps = 256\n[grid]\nppo.gamma = [0.9, 0.8]\n")
    command = ("launch", *write_worms(cli.folder, 1), "--job", "job.toml", *TINY_FLAGS)
    for text in (cli(*command, "--dry-run").stdout, cli(*command).stderr, cli("status").stdout):
        assert (text.count("worm0 gamma=0.9"), text.count("worm0 gamma=0.8")) == (1, 1)
    best = max(cli.json("results"), key=lambda record: record["eprewmean"])
    played = cli("replay", "worm0", "-o", "worm.gif", "--duration", 0.2, "--size", "64x64").stdout
    assert f"worm0 gamma={best['settings']['ppo']['gamma']}, seed 0" in played


@pytest.mark.in_process
def test_steps_that_a_script_is_not_told_do_not_train_it_again(cli):
    (cli.folder / "score.json").write_text('{"eprewmean": 1}')
    command = ("launch", *write_worms(cli.folder, 1), "--command", "cp score.json {dir}")
    (first,), (again,) = cli.json(*command), cli.json(*command, "--steps", "8k")
    assert (first["planned_steps"], again["run_id"], again["cached"]) == (None, first["run_id"], True)
    assert len(cli.json("results")) == 1


@pytest.mark.in_process
def test_doctor_shows_a_lease(cli):
    from sweeprun.machine.cores import Leases

    leases, cpu = Leases(), min(os.sched_getaffinity(0))
    assert leases.take(cpu)
    try:
        text = cli("doctor").stdout
    finally:
        leases.release(cpu)
    assert f"Other sweeps hold CPU {cpu}" in text
    assert all(word in text for word in ("physical core", "quota", "GiB available", "mujoco 4."))


@pytest.mark.in_process
def test_check_shows_what_walk_chose_and_a_kwarg_overrides_it(cli):
    shown = cli("check", ROBOTS / "dog.xml", ROBOTS / "biped.xml", "--env", "walk").stdout
    assert re.search(r"dog +home +12 own servo .* 60 degrees", shown)
    assert re.search(r"biped +home +10 added servo", shown)
    (checked,) = cli.json("check", ROBOTS / "biped.xml", "--env", "walk", "--env-kwarg", "max_tilt=none")
    assert checked["choices"]["max_tilt"] == "none"


@pytest.mark.in_process
@pytest.mark.in_process
def test_a_real_looking_quadruped_learns_to_walk(cli):
    (record,) = cli.json("launch", ROBOTS / "dog.xml", "--env", "walk", "--steps", "100k", "--eval-episodes", 3)
    assert record["distance"] > 3 and abs(record["zero_action_return"]) < 0.1
