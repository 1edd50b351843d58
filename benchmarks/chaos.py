"""kill -9 launchers, fork servers and trainers at random moments, then compare with a calm sweep.

python -m benchmarks.chaos [KILLS] [KIND...]
"""

import contextlib
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

import psutil

import sweeprun
from benchmarks.common import SWEEPRUN, report
from sweeprun.store.arrays import read_arrays
from sweeprun.store.atomic import read_sealed

ROBOTS = sorted(map(str, (Path(__file__).parents[1] / "robots").glob("strider*.xml")))
FLAGS = ["--checkpoint-every", "0.1", "--retries", "99", "--eval-episodes", "2"]
KINDS = {
    "plain": ["--steps", "60k", "--seeds", "2"],
    "walk": ["--steps", "60k", "--seeds", "2", "--env", "walk"],
    "race": ["--steps", "40k", "--env", "walk", "--race", "--seeds", "3"],
    "march": ["--steps", "40k", "--env", "march", "--race", "--seeds", "3", "--env-kwarg", "payload=0:2"],
    "deadline": ["--steps", "40k", "--env", "march", "--seeds", "2", "--deadline", "1h"],
    "more": ["--steps", "8k", "--env", "walk"],
}
# These go on by `sweeprun continue`, once the folder lists so many runs. "more" first asks for more for its leaders.
CONTINUED = {"march": len(ROBOTS), "deadline": len(ROBOTS), "more": len(ROBOTS) + 4}
MORE = ["--top", "2", "--steps", "+60k", "--seeds", "2"]
COMPARED = ("run_id", "status", "eprewmean", "curve", "episodes", "eval_mean", "distance", "race", "starts")
MARK = f"chaos-{os.getpid()}"


def launch(out: Path) -> psutil.Popen:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    kind, listed = out.parent.name, len(sweeprun.read_results(out)) if any(out.glob("launches/*.jsonl")) else 0
    command = ["launch", *ROBOTS, *FLAGS, *KINDS[kind], "--out", out]
    if listed >= CONTINUED.get(kind, math.inf):
        command = ["continue", out]
    elif kind == "more":
        subprocess.run([*SWEEPRUN, *command], check=True, **quiet)
        command = ["continue", out, *MORE]
    return psutil.Popen([*SWEEPRUN, *command], env={**os.environ, "MARK": MARK}, **quiet)


def survivors() -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("MARK") == MARK]


def fingerprint(out: Path) -> list:
    def weights(result: sweeprun.Result) -> list[bytes]:
        return [array.tobytes() for array in read_arrays(Path(result.dir, "checkpoint.npz"))["weights"].values()]

    return [([getattr(result, name) for name in COMPARED], weights(result)) for result in sweeprun.read_results(out)]


def assert_whole(out: Path) -> None:
    for path in out.rglob("[!.]*.*"):
        if path.name == "result.json":
            assert read_sealed(path)[1], path
        elif path.suffix in (".json", ".jsonl"):
            assert all(json.loads(line) for line in path.read_text().splitlines()), path
        elif path.suffix in (".zip", ".npz"):
            assert zipfile.ZipFile(path).testzip() is None, path


def strike(launcher: psutil.Popen, rng: random.Random) -> str | None:
    servers = launcher.children()
    trainers = [child for server in servers for child in server.children()]
    # Start-up is most of the time after a kill, and would otherwise get nearly all the kills.
    if not trainers and rng.random() < 0.99:
        return None
    victims = {"launcher": [launcher], "fork server": servers, "trainer": trainers}
    (kind,) = rng.choices(list(victims), weights=(1, 1, 6))
    if not victims[kind]:
        return None
    rng.choice(victims[kind]).kill()
    return kind


def rough_sweep(out: Path, rng: random.Random, kills: Counter, wanted: int) -> float:
    """Returns the longest that a process outlived its launcher."""
    longest = 0.0
    while True:
        launcher = launch(out)
        while launcher.poll() is None:
            time.sleep(rng.uniform(0.02, 0.9))
            with contextlib.suppress(psutil.NoSuchProcess):
                if kills.total() < wanted and (kind := strike(launcher, rng)):
                    kills[kind] += 1
                    if kind == "launcher":
                        launcher.wait()
        ended = time.monotonic()
        while survivors():
            assert time.monotonic() - ended < 2, f"orphans: {survivors()}"
        longest = max(longest, time.monotonic() - ended)
        assert_whole(out)
        assert launcher.returncode in (0, -9), launcher.returncode
        if launcher.returncode == 0:
            return longest


def main(wanted: int, kinds: list[str]) -> None:
    rng, kills, sweeps, longest = random.Random(0), Counter(), 0, 0.0
    with tempfile.TemporaryDirectory() as scratch:
        while kills.total() < wanted:
            kind = Path(scratch, kinds[sweeps % len(kinds)])
            assert launch(kind / "calm").wait() == 0
            out, sweeps = kind / f"rough{sweeps}", sweeps + 1
            longest = max(longest, rough_sweep(out, rng, kills, wanted))
            assert fingerprint(out) == fingerprint(kind / "calm"), f"a rough {kind.name} differs from the calm one"
    report("kills", f"{kills.total()}: {dict(kills)}")
    report("results", f"{sweeps} sweeps of {len(kinds)} kinds, all bit-identical to calm ones; no damaged file")
    report("longest outliving of a launcher", f"{longest:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100, sys.argv[2:] or list(KINDS))
