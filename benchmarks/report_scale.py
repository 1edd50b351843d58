"""How long the report and `status` take on a large sweep: `python -m benchmarks.report_scale`.

The records are made up, with the size of real ones, since training a thousand robots would take days.
"""

import argparse
import math
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from sweeprun.settings import Settings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import Entry, ManifestWriter, new_launch_id
from sweeprun.store.run_state import RunState, write_result
from sweeprun.store.terms import RankedBy, StoredSetup
from tests.support import LOCOMOTION

ROLLOUT, CORES, RUN_S = 2048, 64, 100.0


def list_runs(out: OutputFolder, names: list[str], seeds: int, steps: int, env: str = LOCOMOTION) -> list[Entry]:
    """A launch whose runs are all pending."""
    out.create()
    setup = StoredSetup(Settings(env=env, steps=steps).recorded, env)
    entries = [
        Entry(f"{name}.xml", name, name, seed, setup, steps, f"{number:016x}-s{seed}-{steps}")
        for number, name in enumerate(names)
        for seed in range(seeds)
    ]
    ManifestWriter(out.manifest(new_launch_id()), RankedBy(), ["sweeprun", "launch", "robots"]).add(entries)
    return entries


def made_up_progress(entry: Entry, steps: int) -> dict[str, Any]:
    ceiling = random.Random(entry.name).uniform(1, 40) * random.Random(entry.run_id).uniform(0.85, 1.15)
    curve = [[at, ceiling * math.tanh(2 * at / entry.planned_steps)] for at in range(ROLLOUT, steps + 1, ROLLOUT)]
    costs = {"wall_s": RUN_S, "rollout_s": 0.8 * RUN_S, "update_s": 0.15 * RUN_S, "steps_per_s": 10_000.0}
    return {"steps": steps, "curve": curve, "host": "node", "cpus": [entry.number % CORES], **costs}


def finish(out: OutputFolder, entry: Entry, **overrides: Any) -> None:
    state, start = made_up_progress(entry, entry.planned_steps), 1.8e9 + entry.number // CORES * RUN_S
    scores = dict.fromkeys(("eprewmean", "recent_return", "eval_mean", "distance"), state["curve"][-1][1])
    span = {"host": "node", "cpus": state["cpus"], "start": start, "end": start + RUN_S}
    folder = out.run(entry.run_id)
    folder.path.mkdir()
    state.update(scores, status="done", zero_action_return=0, spans=[span])
    with mock.patch("os.fsync"):  # waiting for the disk would take longer than what is measured
        write_result(folder, RunState(**{**state, **overrides}))


def seconds_for(*arguments: str) -> float:
    """Of CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "sweeprun", *arguments], check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=489 * ROLLOUT)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        out = OutputFolder(folder)
        for entry in list_runs(out, [f"robot{n}" for n in range(options.robots)], options.seeds, options.steps):
            finish(out, entry)
        print(f"{options.robots:,} robots, {options.seeds} seeds, {options.steps:,} steps")
        seconds = seconds_for("report", folder, "--pictures", "0")
        print(f"report: {seconds:.1f} s, {Path(folder, 'report.html').stat().st_size / 1e6:.1f} MB")
        print(f"status: {seconds_for('status', folder):.1f} s")


if __name__ == "__main__":
    main()
