"""This checkout against a released commit: the same ids and scores, and the same speed.

python -m benchmarks.against_release scores ROBOT...    (the samples if none is given)
python -m benchmarks.against_release speed
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import CPUS, print_machine, report, write_hoppers
from tests.support import REPO, ROBOTS, stock_xml

RELEASE = "acedb1a"
COMPARED = (
    *("run_id", "status", "eprewmean", "eplenmean", "episodes", "recent_return", "curve", "eval_mean", "eval_std"),
    *("distance", "reward_parts", "zero_action_return", "unstable_steps", "steps"),
)
ENVS = ("Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "Swimmer-v5", "Walker2d-v5")
ROUNDS = 5


def launch(tree: Path, *arguments: object) -> tuple[list[dict], float]:
    """The records, and the whole command's seconds."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-P", "-m", "sweeprun", "launch", *map(str, arguments), "--out", out, "--json"]
        started = time.perf_counter()
        done = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(tree)}, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr.decode()
        return json.loads(done.stdout), time.perf_counter() - started


def scores(released: Path, robots: list[str]) -> None:
    launches = {
        "default task": [*(robots or sorted(ROBOTS.glob("*.xml"))), "--steps", "8k"],
        "stock engine": [ROBOTS / "strider2.xml", "--engine", "sb3", "--steps", "4k"],
        "large network": [
            ROBOTS / "crawler4.xml",
            "--steps",
            "6k",
            "--ppo",
            "net_arch=[128,128]",
            "--ppo",
            "batch_size=2048",
        ],
        **{env: [stock_xml(env), "--env", env, "--steps", "4k", "--n-envs", 2, "--eval-episodes", 2] for env in ENVS},
    }
    for label, arguments in launches.items():
        pairs = list(zip(launch(released, *arguments)[0], launch(REPO, *arguments)[0], strict=True))
        differing = {old["name"]: fields for old, new in pairs if (fields := [k for k in COMPARED if old[k] != new[k]])}
        report(label, f"{len(pairs) - len(differing)} of {len(pairs)} are the same, to the bit")
        for name, fields in differing.items():
            report(f"  {name}", ", ".join(fields))


def speed(released: Path, scratch: Path) -> None:
    """The two take turns, and each round starts with the other."""
    one_core = ["--cpus", CPUS[-1], "--eval-episodes", 0]
    launches = {
        **{env: [stock_xml(env), "--env", env, "--steps", "40k", *one_core] for env in ENVS[:3]},
        "16 Hoppers x 20k steps, whole command": [*write_hoppers(scratch, 16), "--env", "Hopper-v5", "--steps", "20k"],
    }
    for label, arguments in launches.items():
        ratios = []
        for turn in range(ROUNDS):
            rates = {}
            for tree in (released, REPO)[:: 1 if turn % 2 else -1]:
                records, seconds = launch(tree, *arguments)
                rates[tree] = records[0]["steps_per_s"] if len(records) == 1 else 1 / seconds
            ratios.append(rates[REPO] / rates[released])
        report(label, f"{statistics.median(ratios):.1%} of its speed ({min(ratios):.0%} to {max(ratios):.0%})")


def main(section: str, *robots: str) -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        released = Path(scratch, "released")
        released.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "sweeprun"], cwd=REPO)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        if section == "scores":
            scores(released, list(robots))
        else:
            for tree in (released, REPO):  # compiling is no part of the speed
                launch(tree, ROBOTS / "strider2.xml", "--steps", 1)
            speed(released, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
