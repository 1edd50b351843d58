import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from sweeprun.machine import handles, memory
from sweeprun.machine.cgroups import ControlGroups
from sweeprun.machine.interpreter import THREAD_VARIABLES
from sweeprun.machine.jobs import Ended, Job, Notice, Progress, Started
from sweeprun.machine.local import LocalBackend
from sweeprun.machine.logs import MAX_LOG_BYTES
from sweeprun.machine.topology import read_topology
from tests.support import is_alive, two_cores, wait_until

WAIT = "import time\nwhile not context.stop_requested and not (context.folder / 'go').exists(): time.sleep(0.01)"


class Driver:
    def __init__(self, folder, topology=None, **options):
        self.backend = LocalBackend(topology or read_topology(), **options)
        self.folder = folder
        self.events = []

    def offer(self, key, code, **limits):
        (self.folder / key).mkdir(exist_ok=True)
        (self.folder / key / "do.py").write_text(code)
        job = Job(key, "errand", self.folder / key, self.folder / key / "log", **limits)
        accepted = self.backend.start("errand", job.cores, lambda: job)
        self.events += self.backend.wait(0.02)
        return accepted

    def start(self, key, code, **limits):
        wait_until(lambda: self.offer(key, code, **limits))
        return self.expect(Started, key)

    def expect(self, kind, key):
        def arrived():
            self.events += self.backend.wait(0.02)
            return next((event for event in self.events if isinstance(event, kind) and event.key == key), None)

        return wait_until(arrived)

    def run(self, key, code, **limits):
        wait_until(lambda: self.offer(key, code, **limits))
        return self.expect(Ended, key)

    def output(self, key):
        return (self.folder / key / "log").read_text()

    def notices(self):
        return [event.text for event in self.events if isinstance(event, Notice)]


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    made = []

    def make(*arguments, **options):
        made.append(Driver(tmp_path, *arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.backend.close()


@two_cores
def test_each_job_is_a_pinned_process_with_one_thread_forked_from_the_fork_server(driver, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    local = driver()
    code = "import json; print(json.dumps([list(os.sched_getaffinity(0)), dict(os.environ), WARMED_IN]))\n" + WAIT
    starts = [local.start(key, code) for key in "ab"]
    assert len({start.pid for start in starts}) == len({start.cpus for start in starts}) == 2
    for key, start in zip("ab", starts, strict=True):
        server = psutil.Process(start.pid).ppid()
        local.backend.stop(key)
        assert local.expect(Ended, key).how == "stopped"
        cpus, environment, warmed_in = json.loads(local.output(key))
        assert (tuple(cpus), len(cpus), warmed_in) == (start.cpus, 1, [server])
        assert {environment[name] for name in THREAD_VARIABLES} == {"1"}


def test_a_fork_server_with_threads_starts_fresh_processes(driver, monkeypatch):
    monkeypatch.setenv("ERRAND_WARM", "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()")
    local = driver()
    assert local.run("a", "print(WARMED_IN, len(os.sched_getaffinity(0)))").how == "exited"
    assert local.output("a") == "[] 1\n"
    assert "Forking is off, because a library has started a thread" in local.notices()[0]


def test_each_process_group_watches_a_pipe_of_its_own(driver):
    local = driver()
    code = """import fcntl
for name in os.listdir('/proc/self/fd'):
    if os.path.exists(path := f'/proc/self/fd/{name}') and fcntl.fcntl(int(name), fcntl.F_GETFL) & os.O_ASYNC:
        print(os.readlink(path))"""
    assert {local.run(key, code).how for key in "ab"} == {"exited"}
    (first,), (second,) = (local.output(key).split() for key in "ab")
    assert first.startswith("pipe:") and first != second


def test_a_fork_server_that_crashes_while_warming_is_told_to_rebuild_its_kernels(driver, monkeypatch):
    monkeypatch.setenv("ERRAND_WARM", "os.environ['SWEEPRUN_REBUILD_KERNELS'] or os.kill(os.getpid(), 4)")
    assert driver().run("a", "").how == "exited"


def test_another_disk_that_is_full_is_the_job_s_own_trouble(driver):
    ended = driver().run("a", "open('/dev/full', 'wb', buffering=0).write(b'x')")
    assert ended.how == "crashed" and "No space left" in ended.cause


def test_a_large_caller_s_memory_is_not_taken_for_a_job_s(driver):
    ballast = b"x" * 400 * memory.MB
    local = driver()
    local.run("a", "kept = b'x' * 90 * 2**20; context.report({})")
    assert 80 * memory.MB < local.backend._memory._expected("errand") < len(ballast) / 2


def test_without_affinity_jobs_run_unpinned_and_it_is_said_once(driver):
    local = driver(replace(read_topology(), can_pin=False))
    assert [local.start(key, "").cpus for key in "ab"] == [tuple(sorted(os.sched_getaffinity(0)))] * 2
    assert [text for text in local.notices() if "not pinned" in text] == local.notices() != []
    assert len(local.notices()) == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('noise'); raise KeyError('gear')", "KeyError: 'gear' (exit status 1)"),
        ("os._exit(75)", "exited with status 75"),
        ("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV (Fatal Python error: Segmentation fault)"),
        ("print('fine so far'); os.kill(os.getpid(), 9)", "killed by SIGKILL"),
    ],
)
def test_a_crash_is_named(driver, code, cause):
    assert driver().run("a", code) == Ended("a", "crashed", cause)


def test_a_kill_while_the_kernels_count_rose_is_put_down_to_memory(driver, monkeypatch):
    counts = iter([4, 5])
    monkeypatch.setattr(ControlGroups, "oom_kills", lambda _: next(counts))
    assert "memory ran out" in driver().run("a", "os.kill(os.getpid(), 9)").cause


def test_a_full_disk_is_told_from_a_crash(driver):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"  # in its own folder either
    assert driver().run("a", no_room + "open('/dev/full', 'wb', 0).write(b'x')").how == "disk_full"


def test_the_time_limit_kills_a_job_that_ignores_the_request_to_stop(driver, monkeypatch):
    monkeypatch.setattr(handles, "STOP_GRACE_S", 0.2)
    assert (
        driver().run("a", "while True: context.report({}); __import__('time').sleep(.1)", timeout=0.2).how == "timeout"
    )


def test_the_watchdog_ends_a_silent_job_and_spares_one_that_reports(driver):
    local = driver()
    assert local.run("silent", WAIT, stall_timeout=0.3).how == "stalled"
    slow = "import time\nfor step in range(40): context.report({'step': step}); time.sleep(0.1)"
    assert local.run("slow", slow, stall_timeout=3).how == "exited"
    assert local.expect(Progress, "slow").report == {"step": 0}


def test_a_log_keeps_its_start_and_its_end_and_stays_small(driver):
    local = driver()
    local.run("a", "print('first'); [print('x' * 999) for _ in range(9000)]; print('last')")
    log = local.output("a")
    assert len(log) <= MAX_LOG_BYTES
    assert (log[:5], log[-5:], "dropped" in log) == ("first", "last\n", True)


def test_nothing_that_a_job_started_outlives_it(driver):
    local = driver()
    local.run(
        "a",
        "import subprocess\nfor own in (0, 1): print(subprocess.Popen(['sleep', '300'], start_new_session=own).pid)",
    )
    pids = [int(pid) for pid in local.output("a").split()]
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_alive, pids)), timeout=20)


def test_when_the_fork_server_dies_its_job_carries_on_and_another_fork_server_starts(driver):
    local = driver()
    start = local.start("a", WAIT + "\nprint('finished')")
    server = psutil.Process(start.pid).parent()
    server.send_signal(signal.SIGKILL)
    wait_until(lambda: local.backend.wait(0.02) is None or not server.is_running())
    (local.folder / "a" / "go").touch()
    assert (local.expect(Ended, "a").how, local.output("a")) == ("lost", "finished\n")
    assert local.run("b", "").how == "exited"


def test_a_fork_server_that_cannot_start_fails_its_jobs_with_the_cause(driver, monkeypatch):
    monkeypatch.setenv("ERRAND_WARM", "import a_missing_library")
    assert "No module named 'a_missing_library'" in driver().run("a", "").cause


@two_cores
def test_a_job_waits_while_memory_is_short(driver, monkeypatch):
    local = driver()
    monkeypatch.setattr(memory, "available_memory", lambda _: 300 * memory.MB)
    local.start("a", WAIT)
    assert not local.offer("b", "")
    assert "Memory is short" in local.notices()[0]
    monkeypatch.setattr(memory, "available_memory", lambda _: 900 * memory.MB)
    assert local.offer("b", "")
