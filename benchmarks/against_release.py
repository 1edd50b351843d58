"""This checkout against the last release, side by side: its CPU time, and how far its robots go.

python -m benchmarks.against_release [ROBOT...]

Without robots, both do the same work. With them, this checkout gets a third of the release's steps of march.
"""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import sweeprun
from benchmarks.common import print_machine, report, write_hoppers
from sweeprun.machine.lifeline import adopt_orphans
from tests.support import REPO, SCRIPT, write_worms

RELEASE, ROUNDS = "16e3a9d", 3


def unpack_release(folder: Path) -> Path:
    (released := folder / "released").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "sweeprun"], cwd=REPO)
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    return released


def cpu_seconds(tree: Path, folder: Path, *words: object) -> float:
    """With those of the processes that outlive it. A first word that begins with `sweeprun.` is Python."""
    is_python, before = str(words[0]).startswith("sweeprun."), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["-c", f"import sweeprun; {words[0]}"] if is_python else ["-m", "sweeprun", *map(str, words)]
    environment = {**os.environ, "PYTHONPATH": str(tree)}
    done = subprocess.run([sys.executable, "-P", *command], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode and words[0] != "stop":  # which finds nothing running
        sys.exit(f"{words} failed under {tree}:\n{done.stderr}")
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def launch(tree: Path, *arguments: object) -> tuple[dict[str, float], float]:
    """Each robot's distance, and the whole command's CPU seconds."""
    with tempfile.TemporaryDirectory() as name:
        seconds = cpu_seconds(tree, Path(name), "launch", *arguments)
        return {run.name: run.distance or 0 for run in sweeprun.read_results(Path(name, "runs"))}, seconds


def same_work(label: str, released: Path, robots: list, flags: list[str], steps: str) -> None:
    """The two take turns, and each round starts with the other."""
    ratios, distances = [], {released: [], REPO: []}
    for tree in distances:  # compiling is no part of the speed
        launch(tree, robots[0], *flags, "--steps", 1)
    for turn in range(ROUNDS):
        seconds = {}
        for tree in (released, REPO)[:: 1 if turn % 2 else -1]:
            metres, seconds[tree] = launch(tree, *robots, *flags, "--steps", steps, "--seed", turn)
            distances[tree] += metres.values()
        ratios.append(seconds[REPO] / seconds[released])
    took = f"{statistics.median(ratios):.2f} of its time ({min(ratios):.2f} to {max(ratios):.2f})"
    now, then = (statistics.fmean(distances[tree]) for tree in (REPO, released))
    report(label, f"{took}; {now:.2f} m against {then:.2f}")


def fewer_steps(released: Path, robots: list[Path]) -> None:
    for tree in (released, REPO):
        launch(tree, robots[0], "--env", "march", "--steps", 1)
    (then, old), (now, new) = (
        launch(tree, *robots, "--env", "march", "--steps", steps)
        for tree, steps in ((released, "300k"), (REPO, "100k"))
    )
    for name in then:
        report(name, f"{now[name]:.1f} m against {then[name]:.1f}")
    report("The whole command", f"{new / old:.2f} of its time ({new:.0f} s against {old:.0f})")


def main(*robots: str) -> None:
    print_machine()
    adopt_orphans()
    with tempfile.TemporaryDirectory() as name:
        released = unpack_release(scratch := Path(name))
        if robots:
            return fewer_steps(released, [Path(each).absolute() for each in robots])
        worms = [scratch / each for each in write_worms(scratch, 200)]
        same_work("8 Hoppers, 20k steps", released, write_hoppers(scratch, 8), ["--env", "Hopper-v5"], "20k")
        same_work("200 runs of a script", released, worms, ["--command", SCRIPT], "1M")
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
