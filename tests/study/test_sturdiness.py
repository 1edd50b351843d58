"""Work is not lost, and nothing hangs."""

import contextlib
import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import sweeprun
from sweeprun.store import manifest
from tests.support import (
    REPO,
    SCRIPT,
    TINY_FLAGS,
    WORM,
    held_until,
    taken_by_another_launch,
    wait_until,
    worm,
    write_worms,
)

HEAD = "import multiprocessing, os, resource, sys, sweeprun\nfrom tests.support import SCRIPT, worm\n"


def run_script(folder, text, status=0):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(REPO), os.environ.get("PYTHONPATH", "")])}
    done = subprocess.run(
        [sys.executable, "-c", HEAD + text], cwd=folder, env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("before", ["", "sweep.submit(worm(0)).result()"])
def test_forked_workers_may_share_a_sweep(tmp_path, before):
    run_script(
        tmp_path,
        f"""sweep = sweeprun.Sweep(command=SCRIPT)\n{before}
def score(gear):
    return sweep.submit(worm(gear)).result().eprewmean
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(score, range(6), 1) == [4] * 6
""",
    )
    assert [record.status for record in sweeprun.read_results(tmp_path / "runs")] == ["done"] * 6


def test_a_script_that_never_closes_its_sweep_still_gets_its_runs(tmp_path):
    # Exit handlers run in reverse, so the runs are let go just before sweeprun's own handler.
    run_script(
        tmp_path,
        f"""sweep = sweeprun.Sweep(command={held_until(tmp_path / "go")!r}, jobs=1)
for gear in range(3): sweep.submit(worm(gear))
__import__("atexit").register(os.mkdir, "go")""",
    )
    assert (tmp_path / "runs" / "results.csv").read_text().count(",done,") == 3


@pytest.mark.cold_servers
def test_a_forgotten_sweep_finishes_and_lets_its_processes_go(tmp_path):
    before = set(psutil.Process().children())
    future = sweeprun.Sweep(out=tmp_path, command=held_until(tmp_path / "go")).submit(worm())
    gc.collect()
    (tmp_path / "go").mkdir()
    assert future.result().eprewmean == 4
    wait_until(lambda: set(psutil.Process().children()) <= before and (tmp_path / "results.csv").exists())


@pytest.mark.parametrize(
    ("callback", "answer"), [(lambda sweep: sweep.launch([worm(2)])[0].status, "done"), (sweeprun.Sweep.close, None)]
)
@pytest.mark.cold_servers
def test_a_callback_may_launch_or_close(tmp_path, callback, answer):
    heard = []
    with sweeprun.Sweep(out=tmp_path, command=held_until(tmp_path / "go")) as sweep:
        sweep.submit(worm(1)).add_done_callback(lambda _: heard.append(callback(sweep)))
        (tmp_path / "go").mkdir()
    assert heard == [answer]


@pytest.mark.cold_servers
def test_a_callback_that_exits_stops_the_sweep(tmp_path):
    def go_once_all_are_queued():
        wait_until(lambda: len(sweeprun.read_results(tmp_path)) == 3)
        (tmp_path / "go").mkdir()

    with sweeprun.Sweep(out=tmp_path, command=held_until(tmp_path / "go"), jobs=1) as sweep:
        sweep.submit(worm(4)).add_done_callback(lambda _: sys.exit())
        threading.Thread(target=go_once_all_are_queued, daemon=True).start()
        with pytest.raises(sweeprun.SweepStopped, match="SystemExit") as stop:
            sweep.launch([worm(5), worm(6)], command=held_until(tmp_path / "never"))
    assert stop.value.results[1].status == "pending" and "SystemExit" in stop.value.results[1].reason


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [],
        lambda lines: lines[1:],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [*lines[:2], b"\0" * 99, *lines[3:]],
        lambda lines: [line.replace(b'"steps"', b'"stops"') for line in lines],
        lambda lines: [line.replace(b'"cwd"', b'"cwe"') for line in lines],
    ],
)
@pytest.mark.in_process
def test_a_damaged_manifest_is_named_and_its_runs_are_shown(cli, damage):
    sweeprun.launch([worm(1), worm(2)], out=cli.folder / "runs", command=SCRIPT)
    (path,) = (cli.folder / "runs" / "launches").glob("*.jsonl")
    path.write_bytes(b"".join(line + b"\n" for line in damage(path.read_bytes().splitlines())))
    assert [record.eprewmean for record in sweeprun.read_results(cli.folder / "runs")] == [4, 4]
    status = cli("status")
    assert path.name in status.stderr and "Finished" not in status.stdout
    assert all(record.cached for record in sweeprun.launch([worm(1), worm(2)], out=cli.folder / "runs", command=SCRIPT))
    assert len(sweeprun.read_results(cli.folder / "runs")) == 2


def test_a_shortage_of_memory_is_not_held_against_the_robot(tmp_path):
    xml = WORM.replace("<worldbody>", '<size memory="7G"/><worldbody>')
    script = f"from sweeprun.checks.job import *\nopen('r.xml', 'w').write({xml!r})\n"
    script += "resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))\n"
    script += (
        "found = check_robot(Path('r.xml'), Path('.'), 'sweeprun/Locomotion-v0', {})\nprint(found.reason, found.failed)"
    )
    assert run_script(tmp_path, script).stdout.startswith("None there was no memory")


def test_a_removed_output_folder_stops_the_sweep_once(cli):
    launcher = cli.start("launch", *write_worms(cli.folder, 9), "--command", held_until(cli.folder / "go"))
    wait_until(lambda: list(cli.folder.glob("runs/runs/*/live.json")))
    (cli.folder / "runs").rename(cli.folder / "gone")
    shutil.rmtree(cli.folder / "gone", ignore_errors=True)
    (cli.folder / "go").mkdir()
    out, err = launcher.communicate()
    assert launcher.returncode == 1 and "Stopped: the output folder" in err and "failed" not in out + err


def test_time_spent_suspended_is_not_held_against_a_run(cli):
    command = held_until(cli.folder / "go")
    launcher = cli.start("launch", *write_worms(cli.folder, 1), "--command", command, "--timeout", 4)
    wait_until(lambda: list(cli.folder.glob("runs/runs/*/live.json")))
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for process in cli.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        time.sleep(4.5 * (number == signal.SIGSTOP))  # longer than its limit
    cli("status")  # the run is still there when the launcher looks at its limits again
    (cli.folder / "go").mkdir()
    launcher.communicate()
    assert launcher.returncode == 0


@pytest.mark.in_process
def test_an_interrupt_at_a_rung_leaves_the_rest_to_the_same_command(cli):
    command = ("launch", *write_worms(cli.folder, 4), *TINY_FLAGS, "-j", 1)
    command += ("--halving", 2, "--min-steps", 128, "--steps", 256)
    # The rung cannot end before the interrupt, since it has to wait for this run.
    last = cli.json(*command, "--dry-run")[-1]["run_id"].replace("-s0-256", "-s0-128")
    with taken_by_another_launch(cli.folder / "runs", last):
        launcher = cli.start(*command)
        wait_until(lambda: list(cli.folder.glob("runs/runs/*/result.json")))
        launcher.send_signal(signal.SIGINT)
        launcher.communicate()
    assert launcher.returncode == 130
    assert not any(record.status in ("stopped", "done") for record in sweeprun.read_results(cli.folder / "runs"))
    assert sorted(record["status"] for record in cli.json(*command)) == ["done", "done", "stopped", "stopped"]


def test_a_caller_with_many_open_files_can_launch(tmp_path):
    script = (
        "resource.setrlimit(resource.RLIMIT_NOFILE, (1200, 4096))\nheld = [open(os.devnull) for _ in range(1180)]\n"
    )
    run_script(tmp_path, script + "assert sweeprun.launch([worm()], command=SCRIPT)[0].eprewmean == 4")


def test_a_generation_does_not_read_the_earlier_ones(tmp_path, monkeypatch):
    with sweeprun.Sweep(out=tmp_path, command=SCRIPT) as sweep:
        sweep.launch([worm(1)])
        with monkeypatch.context() as patch:
            patch.setattr(manifest, "_Reader", None)
            assert [record.status for record in sweep.launch([worm(2), worm(3)])] == ["done"] * 2


@pytest.mark.parametrize(
    "flags", [("--seeds", "1e9"), ("--env-kwarg", "control_dt=1e9"), ("--env-kwarg", "episode_seconds=1e300")]
)
@pytest.mark.in_process
def test_absurd_numbers_are_usage_errors(cli, flags):
    assert (
        flags[1].partition("=")[0].replace("1e9", "--seeds")
        in cli("launch", *write_worms(cli.folder, 1), *flags, status=2).stderr
    )


def test_a_deleted_working_folder_is_named(cli):
    (gone := cli.folder / "gone").mkdir()
    command = f'cd {gone} && rmdir {gone} && exec "$0" -m sweeprun launch {REPO}/robots/dog.xml'
    done = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True)
    assert done.returncode == 2 and "working directory no longer exists" in done.stderr


@pytest.mark.cold_servers
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(sweeprun.SweeprunError, match="file locking"):
        sweeprun.launch([worm()], out=tmp_path, command=SCRIPT)


def test_another_host_s_check_folder_is_left_alone(tmp_path):
    sweeprun.launch([worm()], out=tmp_path, command=SCRIPT)
    key, far, near = "0" * 16, manifest.new_launch_id(), manifest.new_launch_id()
    for launch, host in ((far, "elsewhere"), (near, os.uname().nodename)):
        (tmp_path / "launches" / f"{launch}.jsonl").write_text(f'{{"host": "{host}"}}\n')
        (tmp_path / "launches" / f"{launch}.lock").touch()
        (tmp_path / "checks" / f"{key}.{launch}").mkdir()
    sweeprun.launch([worm()], out=tmp_path, command=SCRIPT)
    assert os.listdir(tmp_path / "checks") == [f"{key}.{far}"]


@pytest.mark.parametrize(
    ("starter", "refusal"),
    [
        ("threading.Thread.start", RuntimeError("can't start new thread")),
        ("subprocess.Popen.__init__", BlockingIOError(11, "")),
    ],
)
@pytest.mark.cold_servers
def test_a_limit_on_processes_is_named(tmp_path, monkeypatch, starter, refusal):
    def refuse(*_, **__):
        raise refusal

    with monkeypatch.context() as patch, pytest.raises(sweeprun.SweeprunError, match="ulimit -u"):
        patch.setattr(starter, refuse)
        sweeprun.launch([worm()], out=tmp_path, command=SCRIPT)
