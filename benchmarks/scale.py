"""The launcher's own cost with many robots and many slots, under the usual soft limit of 1,024 open files.

python -m benchmarks.scale [robots] [huge] [slots]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.common import report

SLOTS = 256
ROBOT = (Path(__file__).parents[1] / "robots/crawler4.xml").read_text()
# The command line on a pretended machine of 256 CPUs. It leases them all, but cannot pin to them.
SIMULATED = f"""
from sweeprun.cli.main import main
from sweeprun.machine import local, memory, topology
from sweeprun.settings.script_trainer import ScriptTrainer
from sweeprun.study import launcher

cpus = range({SLOTS})
pretended = topology.Topology(tuple(cpus), dict.fromkeys(cpus, frozenset()), dict.fromkeys(cpus, 0), None, True)

def backend(options):
    made = local.LocalBackend(pretended)
    made._can_pin = False
    return made

launcher.make_backend = backend
memory._FIRST_GUESS = memory._SMALLEST_GUESS = 20 * memory.MB
ScriptTrainer.job_module = "benchmarks.pretend_run"
main()
"""


def start(folder: Path, robots: int, seconds: float) -> psutil.Popen:
    for index in range(robots):
        (folder / f"robot{index}.xml").write_text(ROBOT.replace('gear="8"', f'gear="{8 + index / 1000}"'))
    return relaunch(folder, seconds)


def relaunch(folder: Path, seconds: float) -> psutil.Popen:
    return psutil.Popen(
        [sys.executable, "-c", SIMULATED, "launch", folder, "--out", folder / "runs", "--command", f"true {seconds}"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.getcwd(), "SWEEPRUN_LEASE_NAMESPACE": f"scale-{os.getpid()}"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096)),
    )


def cost(launcher: psutil.Popen) -> str:
    started, cpu, memory = time.perf_counter(), 0.0, 0
    while launcher.status() != psutil.STATUS_ZOMBIE:
        cpu, memory = sum(launcher.cpu_times()[:2]), max(memory, launcher.memory_info().rss)
        time.sleep(0.05)
    assert launcher.wait() == 0
    return f"{time.perf_counter() - started:.1f} s; launcher {cpu:.1f} s of CPU, {memory / 2**20:.0f} MB"


def many_robots(*counts: int) -> None:
    for robots in counts:
        with tempfile.TemporaryDirectory() as scratch:
            report(f"{robots:,} runs", cost(start(Path(scratch), robots, 0)))
            report("  launched again", cost(relaunch(Path(scratch), 0)))
            assert len(json.loads(next(Path(scratch).glob("runs/runs/*/result.json")).read_text())["curve"]) > 400


def many_slots() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        launcher = start(Path(scratch), 2 * SLOTS, 600)
        while sum(len(server.children()) for server in launcher.children()) < SLOTS:
            time.sleep(1)
        time.sleep(2)
        share = launcher.cpu_percent(interval=30)
        report(f"{SLOTS} runs at once", f"launcher {share:.1f}% of a core, {launcher.num_fds()} open files")
        launcher.terminate()
        asked = time.perf_counter()
        assert launcher.wait() == 143
        report("  stopping them", f"{time.perf_counter() - asked:.1f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("robots", "slots"):
        many_slots() if name == "slots" else many_robots(*{"robots": (1000, 10_000), "huge": (100_000,)}[name])
