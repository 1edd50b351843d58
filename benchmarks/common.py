"""What the benchmarks share."""

import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from sweeprun.machine.cgroups import read_text
from sweeprun.provenance import installed_versions
from sweeprun.results.seed_scores import SeedScores
from sweeprun.study.rules.rounds import Round, survivors
from tests.support import stock_xml

SWEEPRUN = [sys.executable, "-m", "sweeprun"]
PLAIN_SB3 = [sys.executable, str(Path(__file__).with_name("plain_sb3.py"))]
JOBS = Path(__file__).parents[1] / "jobs"
CPUS = sorted(os.sched_getaffinity(0))


def write_hoppers(folder: Path, count: int) -> list[str]:
    """gymnasium's hopper, each with another gear."""
    text, paths = stock_xml("Hopper-v5").read_text(), [folder / f"hopper{index}.xml" for index in range(count)]
    for index, path in enumerate(paths):
        path.write_text(text.replace('gear="200.0"', f'gear="{190 + index}"'))
    return list(map(str, paths))


def core_seconds(command: psutil.Process) -> float:
    """Of all its processes, the ended ones too."""
    return sum(sum(each.cpu_times()[:4]) for each in (command, *command.children(recursive=True)))


def print_machine() -> None:
    model = re.search(r"model name\s*: (.*)", read_text(Path("/proc/cpuinfo")))
    print(f"{model[1] if model else platform.processor()}, {len(CPUS)} usable CPUs")
    print(", ".join(f"{name} {version}" for name, version in installed_versions().items()), flush=True)


def report(label: str, text: str) -> None:
    print(f"{label:<44}{text}", flush=True)


def replayed(
    rounds: Sequence[Round], entrants: int, score: Callable[[int, Round], SeedScores]
) -> dict[int, SeedScores]:
    """The scores of those who reach the last round. `score` gives an entrant's in a round."""
    left, earlier = list(range(entrants)), {}
    for each in rounds[:-1]:
        scores = {entrant: score(entrant, each) for entrant in left}
        kept = survivors(each, list(scores.values()), [earlier.get(entrant) for entrant in left], list(map(str, left)))
        left, earlier = [left[index] for index in kept], scores
    return {entrant: score(entrant, rounds[-1]) for entrant in left}
