"""What going through Dask costs, against the local backend on the same cores.

    python -m benchmarks.cluster_overhead

The wall times need a quiet machine. The CPU times hold on a busy one, and so do the bytes unless something
else uses the loopback interface.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

import sweeprun
from tests.cluster.dask_cluster import DaskCluster
from tests.support import LOCOMOTION, ROBOTS, wait_until

BODY = (ROBOTS / "strider2.xml").read_text()
ROLLOUT_STEPS = 2048
WINDOW_S = 8
_serial_numbers = itertools.count()


def new_robots(count: int) -> list[sweeprun.Robot]:
    """One body under ever new names, so that each is sent, checked and trained, and all cost the same."""
    numbers = itertools.islice(_serial_numbers, count)
    return [sweeprun.Robot.from_xml(BODY.replace('model="', f'model="{n}-', 1), name=f"body{n}") for n in numbers]


def train(sweep: sweeprun.Sweep, count: int, steps: int) -> sweeprun.Results:
    results = sweep.launch(new_robots(count), env=LOCOMOTION, steps=steps)
    assert all(result.status == "done" and not result.cached for result in results)
    return results


def compare_wall_times(sweeps: dict[str, sweeprun.Sweep], cores: int, steps: int) -> None:
    wall, in_runs = dict.fromkeys(sweeps, 0.0), dict.fromkeys(sweeps, 0.0)
    for name in ("local", "dask", "dask", "local"):  # so that a drift in the machine's speed cancels
        started = time.monotonic()
        results = train(sweeps[name], 2 * cores, steps)
        wall[name] += time.monotonic() - started
        in_runs[name] += sum(result.wall_s for result in results)
    for name in sweeps:
        each, outside = in_runs[name] / (4 * cores), 1 - in_runs[name] / (cores * wall[name])
        print(f"{name}: {wall[name]:.1f} s for {4 * cores} runs of {each:.1f} s; {outside:.1%} spent outside runs")
    print(f"overhead: {wall['dask'] / wall['local'] - 1:+.1%}\n")


class CostMeter:
    """CPU milliseconds of the launcher, the scheduler and the workers' own processes, and kilobytes sent."""

    def __init__(self, cluster: DaskCluster) -> None:
        self._groups = ([psutil.Process()], [cluster.scheduler], list(cluster.workers.values()))
        self._idle_rate = np.zeros(4)
        print(f"{'':34}", *(f"{title:>12}" for title in ("launcher ms", "scheduler ms", "workers ms", "kB")))
        self._idle_rate = self.report("an idle second", WINDOW_S, lambda: time.sleep(WINDOW_S))

    def _read(self) -> np.ndarray:
        cpu_ms = [1000 * sum(sum(process.cpu_times()[:2]) for process in group) for group in self._groups]
        # Every byte crosses the interface twice: into the scheduler and out of it.
        return np.array([*cpu_ms, psutil.net_io_counters(pernic=True)["lo"].bytes_sent / 2000])

    def report(self, label: str, count: int, action: Callable[[], object]) -> np.ndarray:
        """The cost of one of `count` things, beyond what the same time would have cost idle."""
        before, started = self._read(), time.monotonic()
        action()
        cost = (self._read() - before - self._idle_rate * (time.monotonic() - started)) / count
        print(f"{label:34}", *(f"{figure:12.1f}" for figure in cost))
        return cost


def report_costs(sweep: sweeprun.Sweep, cluster: DaskCluster, out: Path, runs: int) -> None:
    meter, cores = CostMeter(cluster), len(cluster.workers)
    meter.report("a new robot, checked and trained", runs, lambda: train(sweep, runs, ROLLOUT_STEPS))
    futures = [sweep.submit(robot, env=LOCOMOTION, steps="1e9") for robot in new_robots(cores)]
    wait_until(lambda: len(list(out.glob("runs/*/live.json"))) == cores)
    meter.report("a progress update", WINDOW_S * cores, lambda: time.sleep(WINDOW_S))  # one a second
    for future in futures:
        future.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cores", type=int, default=2, help="each gets a worker of its own")
    parser.add_argument("--run-seconds", type=float, default=10)
    parser.add_argument("--short-runs", type=int, default=30, help="over which the cost of a run is averaged")
    arguments = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))[: arguments.cores]
    os.sched_setaffinity(0, cpus)  # Dask's own processes compete with the runs
    with tempfile.TemporaryDirectory() as scratch, DaskCluster(Path(scratch, "cluster")) as cluster:
        for cpu in cpus:
            cluster.add_worker(f"worker{cpu}")
        out = Path(scratch, "dask")
        with (
            sweeprun.Sweep(out=Path(scratch, "local")) as local,
            sweeprun.Sweep(out=out, cluster=cluster.wait_for_workers().address) as dask,
        ):
            sweeps = {"local": local, "dask": dask}
            train(dask, len(cpus), ROLLOUT_STEPS)  # both are warm before any clock starts
            speed = train(local, len(cpus), 10 * ROLLOUT_STEPS)[0].steps_per_s
            compare_wall_times(sweeps, len(cpus), int(speed * arguments.run_seconds))
            report_costs(dask, cluster, out, arguments.short_runs)


if __name__ == "__main__":
    main()
