"""Real signals, kills and full disks."""

import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

import sweeprun
from tests.support import TINY_FLAGS, Cli, is_alive, repeatable, strict_json, two_cores, wait_until, write_worms

PYTHON = shlex.quote(sys.executable)
SCRIPT = """
import json, os, signal, subprocess, sys, time
xml, folder, name = sys.argv[1:4]
with open("calls.txt", "a") as calls: print(name, *os.sched_getaffinity(0), file=calls)
def score(value=1): json.dump({"eprewmean": value}, open(folder + "/score.json", "w"))
def wait_for(path):
    while not os.path.exists(path): time.sleep(0.02)
"""


def script(cli, body, robots=1):
    """The arguments of a launch that runs this body for each robot."""
    (cli.folder / "train.py").write_text(SCRIPT + body)
    return "launch", *write_worms(cli.folder, robots), "--command", PYTHON + " -S train.py {xml} {dir} {name}"


def calls(cli):
    path = cli.folder / "calls.txt"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def records(cli):
    started = list((cli.folder / "runs").glob("launches/*.jsonl"))
    return list(sweeprun.read_results(cli.folder / "runs")) if started else []


@pytest.mark.in_process
def test_a_night_of_trouble_ends_with_the_results_of_a_calm_one(cli):
    command = ("launch", *write_worms(cli.folder, 1), "--steps", "120k", "--checkpoint-every", 0.2, *TINY_FLAGS)
    command += ("--ppo", "n_epochs=2", "--retries", 1)
    (calm,) = cli.json(*command, "--out", "calm")

    def training_past(steps, other_than=None):
        return wait_until(
            lambda: next(
                (r for r in records(cli) if r.status == "running" and r.steps > steps and r.pid != other_than), 0
            )
        )

    launcher = cli.start(*command, "--json")
    training_past(0)
    launcher.send_signal(signal.SIGINT)
    out, err = launcher.communicate()
    (interrupted,) = strict_json(out)
    assert (launcher.returncode, interrupted["status"], interrupted["eprewmean"]) == (130, "interrupted", None)
    assert "To finish the rest: sweeprun launch worm0.xml --steps 120k" in err

    launcher = cli.start(*command)
    assert training_past(interrupted["steps"]).resumed_from == interrupted["steps"]
    launcher.kill()
    wait_until(lambda: not cli.processes(), timeout=20)
    (orphaned,) = records(cli)
    assert orphaned.status == "interrupted"

    launcher = cli.start(*command, "--json")
    first = training_past(0, orphaned.pid)
    psutil.Process(first.pid).kill()
    second = psutil.Process(training_past(0, first.pid).pid)
    second.suspend()
    # This loss, with the fork server, must not count: the one retry is already used.
    server = second.parent()
    server.kill()
    wait_until(lambda: not is_alive(server.pid))
    if is_alive(second.pid):
        second.kill()
    (rough,) = strict_json(launcher.communicate()[0])
    assert (repeatable(rough), rough["attempts"]) == (repeatable(calm), 3)
    times = [moment for span in rough["spans"] for moment in (span["start"], span["end"])]
    assert (len(rough["spans"]), times) == (5, sorted(times))


def test_killing_the_launcher_kills_grandchildren_even_in_a_session_of_their_own(cli):
    body = "[subprocess.Popen(['sleep', '600'], start_new_session=own) for own in (0, 1)]; wait_for('never')"
    launcher = cli.start(*script(cli, body))
    wait_until(lambda: sum(process.name() == "sleep" for process in cli.processes()) == 2)
    launcher.kill()
    wait_until(lambda: not cli.processes(), timeout=20)
    assert records(cli)[0].status == "interrupted"


def test_a_second_ctrl_c_kills_and_a_partial_score_does_not_count(cli):
    body = "score(); signal.signal(15, lambda *_: open('asked', 'w')); open('ready', 'w'); wait_for('never')"
    launcher = cli.start(*script(cli, body, robots=2), "-j", 1, "--json")
    for sign in ("ready", "asked"):
        wait_until((cli.folder / sign).exists)
        launcher.send_signal(signal.SIGINT)
    results = strict_json(launcher.communicate()[0])
    assert [(r["status"], r["eprewmean"]) for r in results] == [("interrupted", None), ("pending", None)]
    assert (launcher.returncode, cli.processes()) == (130, [])


def test_a_detached_sweep_runs_on_and_stop_ends_it(cli):
    assert "sweeprun stop runs" in cli(*script(cli, "wait_for('never')"), "--detach").stderr
    wait_until(lambda: calls(cli))
    assert records(cli)[0].status == "running"
    assert os.getsid(0) not in {os.getsid(process.pid) for process in cli.processes()}
    assert "Stopped" in cli("stop").stdout
    assert records(cli)[0].status == "interrupted"
    wait_until(lambda: not cli.processes(), timeout=20)
    assert "Nothing runs" in cli("stop").stdout


@pytest.mark.parametrize("how", ["no reader", "no descriptor"])
def test_closed_output_does_not_end_a_sweep(cli, how):
    closing = {"preexec_fn": lambda: os.closerange(0, 3)} if how == "no descriptor" else {}
    launcher = cli.start(*script(cli, "print('hello'); score()", robots=3), **closing)
    launcher.stdout.close()
    launcher.stderr.close()
    assert (launcher.wait(), [record.status for record in records(cli)]) == (0, ["done"] * 3)


@pytest.mark.in_process
def test_a_script_gets_its_values_as_single_words_and_is_reused_until_it_changes(cli):
    command = script(
        cli, "assert open(xml).read().count('gear'); score(len(name) + int(os.environ['OMP_NUM_THREADS']))"
    )
    (cli.folder / "worm0.xml").rename(cli.folder / "a b; $(c).xml")
    command = ("launch", "a b; $(c).xml", *command[2:], "--out", "o u t")
    (first,), (second,) = cli.json(*command), cli.json(*command)
    assert (first["eprewmean"], first["engine"], second["cached"]) == (10, "command", True)
    assert calls(cli) == [["a", "b;", "$(c)", str(first["cpus"][0])]]
    script(cli, "score(2)")
    assert cli.json(*command)[0]["eprewmean"] == 2


@pytest.mark.in_process
def test_faults_are_retried_named_and_tried_again_by_the_next_launch(cli):
    body = """
first_time = not os.path.exists(folder + "/tried")
open(folder + "/tried", "w")
if os.path.exists("mended"): score()
elif name == "worm0" and first_time: sys.exit(3)
elif name == "worm1": raise ValueError("bad gear")
elif name == "worm2": os.kill(os.getpid(), signal.SIGABRT)
elif name == "worm3" and first_time: score(); sys.exit(1)
elif name == "worm4": time.sleep(600)
elif name != "worm3": score()
"""
    command = script(cli, body, robots=5)
    # Only the one that hangs has a short limit, which a busy machine could make the others miss.
    tables = [f'{{ path = "worm{index}.xml"{", stall_timeout = 0.3" * (index == 4)} }}' for index in range(5)]
    (cli.folder / "job.toml").write_text(f"robot = [{', '.join(tables)}]")
    results = cli.json("launch", "--job", "job.toml", *command[-2:], "--retries", 1, status=1)
    assert [(r["status"], r["attempts"]) for r in results] == [("done", 2), *[("failed", 2)] * 3, ("timeout", 2)]
    reasons = ["ValueError: bad gear", "killed by SIGABRT", "status 0, but it wrote no score", "no progress for 0.3 s"]
    assert all(reason in record["reason"] for reason, record in zip(reasons, results[1:], strict=True))
    (timed,) = cli.json("launch", "worm4.xml", *command[-2:], "--timeout", 0.5, status=1)
    assert (timed["status"], timed["attempts"], "ran for over 0.5 s" in timed["reason"]) == ("timeout", 1, True)
    (cli.folder / "mended").touch()
    assert [record["cached"] for record in cli.json(*command)] == [True, False, False, False, False]


@pytest.mark.in_process
def test_five_failures_for_one_cause_stop_the_command_but_not_the_api(cli, monkeypatch):
    command = script(cli, "raise ImportError('no module for ' + xml)", robots=9)
    stopped = cli(*command, "--retries", 0, "-j", 1, status=1)
    assert [record.status for record in records(cli)] == ["failed"] * 5 + ["pending"] * 4
    assert "the rest were not tried" in stopped.stderr
    assert stopped.stderr.count("ImportError") == 1
    monkeypatch.chdir(cli.folder)
    results = sweeprun.launch(list(command[1:-2]), command=command[-1], retries=0)
    assert [record.status for record in results] == ["failed"] * 9


@pytest.mark.in_process
def test_bad_robots_at_the_head_of_the_list_do_not_block_the_rest_for_good(cli):
    _, *robots, flag, template = script(cli, "score() if name == 'worm5' else sys.exit(3)", robots=6)
    common = (flag, template, "--retries", 0, "-j", 1)
    seeds = cli.json("launch", robots[0], robots[5], *common, "--seeds", 5, "--out", "seeds", status=1)
    assert [record["status"] for record in seeds] == ["failed"] * 5 + ["done"] * 5
    assert [cli.json("launch", *robots, *common, status=1)[5]["status"] for _ in "ab"] == ["pending", "done"]


def test_a_script_that_reads_a_file_named_after_the_robot_gets_each_ones_own_score(cli):
    for name, score in (("x", 1), ("y", 2)):
        (cli.folder / f"{name}.xml").write_text("<mujoco/>")
        (cli.folder / f"{name}.json").write_text(f'{{"eprewmean": {score}}}')
    command = ("launch", "x.xml", "y.xml", "--command", "cp {name}.json {dir}/score.json")
    assert [record["eprewmean"] for record in cli.json(*command)] == [1, 2]
    (cli.folder / "x.json").write_text('{"eprewmean": 90}')
    assert "1 finished run will train again, because x.json has changed" in cli(*command).stderr
    assert [(record.eprewmean, record.cached) for record in records(cli)] == [(90, False), (2, True)]
    with open("/dev/full", "w") as full:
        assert "output is incomplete" in cli("results", stdout=full, status=1).stderr


@pytest.mark.in_process
def test_a_script_edited_in_mid_sweep_is_not_scored_under_the_old_id(cli):
    results = cli.json(*script(cli, "score(); open('train.py', 'a').write('#')", robots=2), "-j", 1, status=1)
    assert (results[0]["status"], "was edited after the launch" in results[1]["reason"]) == ("done", True)


@two_cores
def test_two_launches_into_one_folder_train_each_run_once(cli):
    command = (*script(cli, "wait_for('go'); score()", robots=6), "-j", 1, "--json")
    launchers = [cli.start(*command) for _ in "ab"]
    (_, first_cpu), (_, second_cpu) = wait_until(lambda: len(calls(cli)) == 2 and calls(cli))
    assert first_cpu != second_cpu
    (cli.folder / "go").touch()
    for launcher in launchers:
        assert [record["status"] for record in strict_json(launcher.communicate()[0])] == ["done"] * 6
    assert sorted(name for name, _ in calls(cli)) == [f"worm{index}" for index in range(6)]


def test_a_second_sweep_waits_for_a_leased_core_and_then_gets_its_turn(cli):
    cpu = min(os.sched_getaffinity(0))
    _, *robots, flag, template = script(cli, "wait_for('go-' + name); score()", robots=4)
    first = cli.start("launch", *robots[:2], flag, template, "--cpus", cpu, "--out", "first")
    wait_until(lambda: calls(cli))
    second = cli.start("launch", robots[2], flag, template, "--cpus", cpu, "--out", "second")
    assert any("Waiting for cores" in line for line in second.stderr)
    (cli.folder / "go-worm3").touch()
    cli("launch", robots[3], flag, template, "--cpus", cpu, "--out", "third", "--no-lease")
    for name in ("worm2", "worm1", "worm0"):
        (cli.folder / f"go-{name}").touch()
    assert (first.wait(), second.wait()) == (0, 0)
    assert [name for name, _ in calls(cli)] == ["worm0", "worm3", "worm2", "worm1"]


def test_a_full_disk_stops_the_sweep_and_keeps_what_is_finished(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("a small disk needs the right to mount one")
    try:
        with Cli(tmp_path, in_process=True) as cli:
            command = ("launch", *write_worms(tmp_path, 5), "--steps", 256, *TINY_FLAGS, "--out", disk, "-j", 1)
            full = cli(*command, "--json", status=1)
            done = [record["status"] == "done" for record in strict_json(full.stdout)]
            assert "is full. Finished runs are kept" in full.stderr
            assert (any(done), all(done), '"failed"' in full.stdout) == (True, False, False)
            subprocess.run(["mount", "-o", "remount,size=9m", disk], check=True)
            assert [record["cached"] for record in cli.json(*command)] == done
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
