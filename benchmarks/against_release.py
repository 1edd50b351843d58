"""This checkout against the last release, side by side: its speed, and how far its robots go.

python -m benchmarks.against_release
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_machine, report, write_hoppers
from tests.support import REPO, ROBOTS, SCRIPT, write_worms

RELEASE, ROUNDS = "16e3a9d", 3


def launch(tree: Path, *arguments: object) -> tuple[list[dict], float]:
    """The records, and the whole command's seconds."""
    command = [sys.executable, "-P", "-m", "sweeprun", "launch", *map(str, arguments), "--json"]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": str(tree)}, capture_output=True)
        if done.returncode:
            sys.exit(f"{' '.join(command[3:])} failed under {tree}:\n{done.stderr.decode()}")
        return json.loads(done.stdout), time.perf_counter() - started


def compare(label: str, released: Path, arguments: list[object]) -> None:
    """The two take turns, and each round starts with the other."""
    ratios, distances = [], {released: [], REPO: []}
    for turn in range(ROUNDS):
        seconds = {}
        for tree in (released, REPO)[:: 1 if turn % 2 else -1]:
            records, seconds[tree] = launch(tree, *arguments, "--seed", turn)
            distances[tree] += [record["distance"] or 0 for record in records]
        ratios.append(seconds[REPO] / seconds[released])
    took = f"{statistics.median(ratios):.2f} of its time ({min(ratios):.2f} to {max(ratios):.2f})"
    now, then = (statistics.fmean(distances[tree]) for tree in (REPO, released))
    report(label, f"{took}; {now:.2f} m against {then:.2f}")


def unpack_release(folder: Path) -> Path:
    (released := folder / "released").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "sweeprun"], cwd=REPO)
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    return released


def main() -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        released = unpack_release(scratch := Path(name))
        worms = [scratch / each for each in write_worms(scratch, 200)]
        launches = {
            "two robots march, 100k steps": ([ROBOTS / "dog.xml", ROBOTS / "pup.urdf"], "--env", "march", "100k"),
            "8 Hoppers, 20k steps": (write_hoppers(scratch, 8), "--env", "Hopper-v5", "20k"),
            "200 runs of a script": (worms, "--command", SCRIPT, "1M"),
        }
        for label, (robots, *flags, steps) in launches.items():
            for tree in (released, REPO):  # compiling is no part of the speed
                launch(tree, robots[0], *flags, "--steps", 1)
            compare(label, released, [*robots, *flags, "--steps", steps])


if __name__ == "__main__":
    main()
