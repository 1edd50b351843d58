"""What whole processes cost: start-up, memory, a second core, and company on the machine."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

import sweeprun
from benchmarks.common import CPUS, PLAIN_SB3, SWEEPRUN, report, write_hoppers
from sweeprun.machine.interpreter import THREAD_VARIABLES, single_threaded_environment
from tests.support import stock_xml


def seconds_to_run(command: list[str], **options) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, **options)
    return time.perf_counter() - started


def whole_command(folder: Path) -> None:
    robots, jobs = write_hoppers(folder, 16), str(len(CPUS))
    launch = [*SWEEPRUN, "launch", *robots, "--env", "Hopper-v5", "--steps", "20k", "--out"]
    ours = [seconds_to_run([*launch, str(folder / "before")])]
    if not shutil.which("parallel"):
        report("16 Hoppers x 20k steps", f"{ours[0]:.1f} s; install GNU parallel for the comparison")
        return
    parallel = ["parallel", "-j", jobs, shlex.join(PLAIN_SB3), ":::", *robots]
    theirs = seconds_to_run(parallel, env=single_threaded_environment())
    ours.append(seconds_to_run([*launch, str(folder / "after")]))
    mean = statistics.fmean(ours)
    report("16 Hoppers x 20k steps", f"{mean:.1f} s against {theirs:.0f} s under parallel ({theirs / mean:.1f}x)")


def start_and_memory(folder: Path) -> None:
    robots = write_hoppers(folder, 21)
    with sweeprun.Sweep(out=folder / "runs", env="Hopper-v5", steps=2048, jobs=1) as sweep:
        stored = [json.loads((Path(result.dir) / "result.json").read_text()) for result in sweep.launch(robots)]
        gaps = [after["first_step_at"] - before["spans"][-1]["end"] for before, after in pairwise(stored)]
        report(
            "free core to first step", f"{statistics.median(gaps):.3f} s (median of {len(gaps)}; worst {max(gaps):.3f})"
        )
        future = sweep.submit(robots[0], steps=10**9, seed=1, checkpoint_every=1)
        while (record := sweeprun.read_results(folder / "runs")[-1]).steps < 50_000:
            time.sleep(0.5)
        memory = psutil.Process(record.pid).memory_full_info()
        report("private memory of a Hopper run", f"{memory.uss / 2**20:.0f} MB of {memory.rss / 2**20:.0f} MB resident")
        future.cancel()


def second_core(folder: Path) -> None:
    rates: dict[int, list[float]] = {1: [], 2: []}
    with sweeprun.Sweep(out=folder / "runs", env="Ant-v5", n_envs=8, steps=16_384, eval_episodes=0) as sweep:
        for seed in range(5):
            curves = []
            for cores, measured in rates.items():
                result = sweep.submit(stock_xml("Ant-v5"), seed=seed, cores_per_job=cores).result()
                measured.append(result.steps_per_s)
                curves.append(result.curve)
                shutil.rmtree(result.dir)
            assert curves[0] == curves[1], "the result depends on the number of cores"
    ratio = statistics.median(two / one for one, two in zip(*rates.values(), strict=True))
    one, two = map(statistics.median, rates.values())
    report("Ant-v5, 8 envs, 2 cores against 1", f"{two:,.0f}/s against {one:,.0f}/s ({ratio:.2f}x)")


def plain_rates(cpus: list[int | None], *flags: str, threads: bool = False, python: str = sys.executable) -> float:
    """The mean steps/s of plain scripts that start together."""
    env = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    processes = [
        subprocess.Popen(
            [os.path.abspath(python), *PLAIN_SB3[1:], "--wait", *flags, *["--default-threads"] * threads],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=tempfile.gettempdir(),  # a plain script leaves MUJOCO_LOG.TXT where it runs
            env=env if threads else single_threaded_environment(),
            preexec_fn=None if cpu is None else lambda cpu=cpu: os.sched_setaffinity(0, [cpu]),
        )
        for cpu in cpus
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    return statistics.fmean(float(rate) for process in processes for rate in process.communicate()[0].split())


def company(folder: Path) -> None:
    hopper = (str(stock_xml("Hopper-v5")), "--steps", "4096")
    ways = {
        "alone": lambda: plain_rates(CPUS[:1], *hopper),
        "two pinned processes": lambda: plain_rates(CPUS[:2], *hopper),
        "two with default threads": lambda: plain_rates([None, None], *hopper, threads=True),
        "two threads of one process": lambda: plain_rates([None], *hopper, "--trainers", "2"),
    }
    rounds = [[measure() for measure in ways.values()] for _ in range(3)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for label, each in zip(ways, medians, strict=True):
        report(f"stock SB3, {label}", f"{each:,.0f}/s each ({each / medians[0]:.0%})")
    rates: dict[int, list[float]] = {1: [], 2: []}
    with sweeprun.Sweep(out=folder / "runs", env="Hopper-v5", steps=40_000, eval_episodes=0) as sweep:
        for _ in range(3):
            for count, measured in rates.items():
                for result in sweep.launch([hopper[0]], seeds=count):
                    measured.append(result.steps_per_s)
                    shutil.rmtree(result.dir)
    one, two = map(statistics.median, rates.values())
    report("sweeprun alone, then two", f"{one:,.0f}/s, then {two:,.0f}/s each ({two / one:.0%})")


SECTIONS = {"start": start_and_memory, "cores": second_core, "company": company, "command": whole_command}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](Path(scratch))
