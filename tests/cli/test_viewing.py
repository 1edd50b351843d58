"""`status` and `logs`, and what all four viewing commands do with bad input."""

import contextlib
import os
import pty
import re
import shlex
import subprocess
import sys
import termios

import pytest
from rich.cells import cell_len

from benchmarks.report_scale import ROLLOUT, finish, list_runs, made_up_progress
from sweeprun.cli.logs import Tail
from sweeprun.machine.logs import MAX_LOG_BYTES, CappedLog
from sweeprun.report.overview import Overview
from sweeprun.results.view import FolderView
from sweeprun.store.atomic import write_json
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import try_lock
from tests.report.sweeps import HOSTILE, HOSTILE_AS_SHOWN
from tests.support import Cli, wait_until, write_worms

STEPS = 100 * ROLLOUT


@contextlib.contextmanager
def under_way(out, entries):
    """Holds the locks that a launcher would, with each of these runs half done."""
    locks = [try_lock(out.launch_lock(out.manifests()[-1].stem))]
    for entry in entries:
        folder = out.run(entry.run_id)
        folder.path.mkdir()
        write_json(folder.live, made_up_progress(entry, STEPS // 2), durable=False)
        locks.append(try_lock(folder.lock))
    try:
        yield
    finally:
        for lock in locks:
            lock.release()


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """200 running and 10,000 queued."""
    with Cli(tmp_path_factory.mktemp("crowded"), in_process=True) as command:
        out = OutputFolder(command.folder / "runs")
        names = [HOSTILE, "歩行ロボット" * 9, *(f"generation12-crossover-mutant{n}" for n in range(10_248))]
        entries = list_runs(out, names, 1, STEPS)
        for entry in entries[:20]:
            finish(out, entry, eprewmean=100.0 - entry.number)
        for entry in entries[20:40]:
            finish(out, entry, status="diverged", reason=f"training produced NaN by step {entry.number * 99:,}.")
        for entry in entries[40:50]:
            finish(out, entry, status="failed", reason=f"it exited with status {entry.number}.\n{HOSTILE}")
        out.run(entries[0].run_id).log.write_bytes(b"a\tb\r\n\x1b]0;title\x07[red]\xff\r50%\n")
        with under_way(out, entries[50:250]):
            yield command


def on_terminal(cli, *arguments, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    env = {name: value for name, value in cli.env.items() if name not in ("NO_COLOR", "COLUMNS", "LINES")}
    process = cli.start(*arguments, stdout=theirs, env={**env, "TERM": "xterm", **variables})
    os.close(theirs)
    return process, ours


def read_all(process, terminal):
    data = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 65536):
            data += chunk
    os.close(terminal)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    return data.decode()


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_status_of_a_crowded_sweep_fits_80x24_without_colour(crowded, encoding):
    screen = read_all(*on_terminal(crowded, "status", NO_COLOR="1", PYTHONIOENCODING=encoding))
    lines = screen.splitlines()
    assert len(lines) == 23
    assert max(map(cell_len, lines)) <= 80
    assert "\x1b" not in screen
    assert lines[0] == "10,250 runs: 20 done, 200 running, 10,000 pending, 20 diverged, 10 failed"
    assert re.search(r"mutant48 +50 +\[#####\.{5}\]  50% +10k +[\d.]+ [▁_].{10}[█#]", screen)
    assert re.search(r"\n1 =<img.* 100\.0", screen)
    assert re.search(r"diverged .* \+19: training produced NaN", screen)
    assert f"{200 - screen.count('50%')} more running" in screen


def test_status_is_coloured_on_a_terminal_and_complete_in_a_pipe(crowded):
    assert "\x1b[31mdiverged" in read_all(*on_terminal(crowded, "status"))
    piped = crowded("status").stdout
    assert piped.count("50%") == 200
    assert piped.count(f".\\n{HOSTILE_AS_SHOWN}") == 10
    assert "\x1b" not in piped


def test_the_eta_is_the_work_left_over_the_cores_but_no_less_than_the_longest_run(tmp_path):
    half_run_s = STEPS / 2 / 10_000
    for queued, expected in ((4, 5 * half_run_s), (0, half_run_s)):
        out = OutputFolder(tmp_path / str(queued))
        list_runs(out, [f"abandoned{n}" for n in range(9)], 1, 2 * STEPS)
        entries = list_runs(out, [f"robot{n}" for n in range(2 + queued)], 1, STEPS)
        with under_way(out, entries[:2]):
            assert Overview(FolderView(out)).eta_s == pytest.approx(expected)
        assert Overview(FolderView(out)).eta_s is None


def test_a_folder_may_follow_out_as_it_does_at_the_launch(cli):
    for command in ("status", "results", "continue"):
        assert "elsewhere holds no sweep" in cli(command, "--out", "elsewhere", status=2).stderr


def test_a_log_cannot_drive_the_terminal(crowded):
    assert crowded("logs", "best").stdout == "a\tb\n\\x1b]0;title\\x07[red]\\xff\n50%\n"


def test_following_a_log_neither_loses_nor_repeats_a_line_when_it_is_capped(tmp_path):
    path = tmp_path / "log.txt"
    log, tail, written, seen = CappedLog(path), Tail(path), b"", b""
    assert tail.read() == b""
    for number in range(4000):
        line = b"%999d\n" % number
        log.write(line)
        written += line
        seen += tail.read() if number % 37 == 0 else b""
    assert path.stat().st_size <= MAX_LOG_BYTES
    assert seen + tail.read() == written
    for number in range(4000, 8000):
        log.write(b"%999d\n" % number)
    late = tail.read()
    tail.close()
    assert b"too fast to follow" in late
    assert late.endswith(b" 7999\n")


SCRIPT = """
import os, sys, time
print("begun", flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
sys.exit("gave up")
"""


@pytest.mark.in_process
def test_watch_and_follow_keep_up_with_a_sweep_and_end_with_it(cli):
    (cli.folder / "train.py").write_text(SCRIPT)
    flags = ("--command", f"{shlex.quote(sys.executable)} train.py {{xml}} {{dir}}", "--retries", "0", "-j", "1")
    launch = cli.start("launch", *write_worms(cli.folder, 2), *flags)
    wait_until(lambda: list(cli.folder.glob("runs/runs/*/live.json")))
    records = {record["status"]: record["name"] for record in cli.json("status")}
    follow, follow_queued = (cli.start("logs", records[status], "-f") for status in ("running", "pending"))
    watch, terminal = on_terminal(cli, "status", "--watch")
    assert follow.stdout.readline() == "begun\n"
    first_frame = b""
    while b"\x1b[J" not in first_frame:
        first_frame += os.read(terminal, 65536)
    assert b"your script" in first_frame
    (cli.folder / "go").touch()
    assert "2 runs: 2 failed" in read_all(watch, terminal).rpartition("\x1b[H")[2]
    assert follow.communicate()[0] == "gave up\n"
    assert follow_queued.communicate()[0] == "begun\ngave up\n"
    launch.communicate()
    assert cli.json("status") == cli.json("results")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("status nowhere", 2, "holds no sweep"),
        ("status --watch --json", 2, "choose one"),
        ("logs walkre", 2, "Did you mean 'walker'?"),
        ("logs walker --seed 7", 2, "Its seeds: 0, 1"),
        ("logs walker.xml", 0, "has logged nothing. Its status is pending"),
        ("logs best", 1, "none is best"),
        ("report -o runs/results.csv", 2, "ends in .html"),
        ("report -o nowhere/a.html", 2, "folder is missing"),
        ("report --pictures -1", 2, "whole number"),
        ("replay walker -o a.avi", 2, ".mp4 or .gif"),
        ("replay walker --size 641x360", 2, "even numbers"),
        ("replay walker", 1, "its status is pending"),
    ],
)
@pytest.mark.in_process
def test_bad_input_gets_a_clear_message(cli, arguments, status, message):
    list_runs(OutputFolder(cli.folder / "runs"), ["walker"], 2, STEPS)
    assert message in cli(*arguments.split(), status=status).stderr


def test_the_viewing_process_loads_neither_torch_nor_mujoco():
    modules = "sweeprun.cli.main, sweeprun.cli.status, sweeprun.cli.logs, sweeprun.report.page"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules or 'mujoco' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
