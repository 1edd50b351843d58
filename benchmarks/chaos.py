"""kill -9 launchers, fork servers and trainers at random moments, then compare with a calm sweep.

python -m benchmarks.chaos [KILLS] [KIND...]
"""

import contextlib
import json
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
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import read_search

ROBOTS = sorted(map(str, (Path(__file__).parents[1] / "robots").glob("strider*.xml")))
FLAGS = ["--checkpoint-every", "0.1", "--retries", "99", "--eval-episodes", "2"]
LAUNCH = ["launch", *ROBOTS]
# A grid with no early stops, because other searches depend on the order in which trials end.
SEARCH = ["search", ROBOTS[0], "--steps", "30k", "--env", "walk", "--sampler", "grid", "--no-stop-early"]
SEARCH += ["--vary", "torque:*=0.6,0.8,1.2,1.4", "--vary", "mass:torso=0.8,1.2", "--final-seeds", "2"]
KINDS = {
    "plain": [*LAUNCH, "--steps", "60k", "--seeds", "2", "--env", "sweeprun/Locomotion-v0"],
    "walk": [*LAUNCH, "--steps", "60k", "--seeds", "2", "--env", "walk"],
    "race": [*LAUNCH, "--steps", "40k", "--env", "walk", "--race", "--seeds", "3"],
    "march": [*LAUNCH, "--steps", "40k", "--race", "--seeds", "3", "--env-kwarg", "payload=0:2"],
    "deadline": [*LAUNCH, "--steps", "40k", "--seeds", "2", "--deadline", "1h"],
    "more": [*LAUNCH, "--steps", "8k", "--env", "walk"],
    "add": ["launch", *ROBOTS[2:], "--steps", "40k", "--env", "walk", "--race", "--seeds", "3"],
    "search": [*SEARCH, "--trials", "7"],
    "trials": [*SEARCH, "--trials", "3"],
}
# These kinds first finish in peace, and are struck while `sweeprun continue` does this.
EXTENSIONS = {
    "more": ["--top", "2", "--steps", "+60k", "--seeds", "2"],
    "add": ["--add", *ROBOTS[:2]],
    "trials": ["--trials", "+4"],
}
COMPARED = ("run_id", "status", "eprewmean", "curve", "episodes", "eval_mean", "distance", "race", "starts")
MARK = f"chaos-{os.getpid()}"


def goes_on_by_continue(out: Path) -> bool:
    """Whether the folder has the whole request. Until then, and for the other kinds, the command is repeated."""
    listed = sweeprun.read_results(out) if any(out.glob("launches/*.jsonl")) else []
    match out.parent.name:
        case "march" | "deadline" | "add":
            return len({result.name for result in listed}) >= len(ROBOTS)
        case "more":
            return len(listed) >= len(ROBOTS) + 4
        case "search" | "trials":
            record = read_search(OutputFolder(out))
            return record is not None and record.wanted == 7
    return False


def launch(out: Path) -> psutil.Popen:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    kind = out.parent.name
    command = [*KINDS[kind], *FLAGS, "--out", out]
    if goes_on_by_continue(out):
        command = ["continue", out]
    elif kind in EXTENSIONS:
        if not out.exists():
            subprocess.run([*SWEEPRUN, *command], check=True, **quiet)
        command = ["continue", out, *EXTENSIONS[kind]]
    return psutil.Popen([*SWEEPRUN, *command], env={**os.environ, "MARK": MARK}, **quiet)


def survivors() -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("MARK") == MARK]


def fingerprint(out: Path) -> list:
    def weights(result: sweeprun.Result) -> list[bytes]:
        return [array.tobytes() for array in read_arrays(Path(result.dir, "checkpoint.npz"))["weights"].values()]

    results, best = list(sweeprun.read_results(out)), OutputFolder(out).best
    if best.exists():  # a search numbers its trials as their checks end
        results.sort(key=lambda result: result.run_id)
    runs = [([getattr(result, name) for name in COMPARED], weights(result)) for result in results]
    return [*runs, best.exists() and best.read_bytes()]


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
