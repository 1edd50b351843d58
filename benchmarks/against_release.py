"""This checkout against the releases: the same ids and scores, and the same speed.

python -m benchmarks.against_release scores ROBOT...    (the releases' samples if none is given)
python -m benchmarks.against_release speed

`scores` exits with 1 if anything differs.
"""

import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.common import CPUS, print_machine, report, write_hoppers
from tests.released.pins import departures
from tests.released.recording import FOLDER, PINS
from tests.support import REPO, ROBOTS, stock_xml

RELEASES = {"0.1.0": "acedb1a", "0.2.0": "c38a752"}
# Of these, and of the metrics and reward parts, it compares those that the release had.
COMPARED = (
    *("name", "run_id", "status", "eprewmean", "eplenmean", "episodes", "recent_return", "curve", "eval_mean"),
    *("eval_std", "distance", "reward_parts", "zero_action_return", "unstable_steps", "steps", "resumed_from"),
    *("flags", "metrics", "fitness", "starts", "race", "tags"),
)
RELEASED_FLAGS = json.loads(PINS.read_text())["codes"]["all"]
ENVS = ("Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "Swimmer-v5", "Walker2d-v5")
ROUNDS = 5


def sweeprun(tree: Path, folder: Path, *arguments: object) -> list[dict]:
    command = [sys.executable, "-P", "-m", "sweeprun", *map(str, arguments), "--json"]
    env = {**os.environ, "PYTHONPATH": str(tree)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{' '.join(command[3:])} failed under {tree}:\n{done.stderr}")
    return json.loads(done.stdout)


def launch(tree: Path, *arguments: object) -> tuple[list[dict], float]:
    """The records, and the whole command's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        return sweeprun(tree, Path(folder), "launch", *arguments), time.perf_counter() - started


def job_file(path: Path, robots: dict[str, tuple[object, str]]) -> Path:
    """From each name to its file and its settings in TOML. One launch for many runs starts torch less often."""
    tables = (
        f"[[robot]]\nname = {json.dumps(name)}\npath = {json.dumps(str(xml))}\n" + settings.replace("; ", "\n")
        for name, (xml, settings) in robots.items()
    )
    path.write_text("\n".join(["steps = 4096", "eval_episodes = 1", *tables]))
    return path


def runs_since_0_1_0(samples: Path, robots: list[Path]) -> dict[str, tuple[object, str]]:
    return {
        **{f"default task, {xml.stem}": (xml, "") for xml in robots or sorted(samples.glob("*.xml"))},
        "stock engine": (samples / "strider2.xml", 'engine = "sb3"; steps = 1024; ppo = { n_steps = 512 }'),
        "large network": (samples / "crawler4.xml", "ppo = { net_arch = [128, 128], batch_size = 2048 }"),
        **{
            env: (stock_xml(env), f'env = "{env}"; n_envs = 2; steps = 2048; ppo = {{ n_steps = 512 }}') for env in ENVS
        },
    }


def runs_since_0_2_0(samples: Path, robots: list[Path]) -> dict[str, tuple[object, str]]:
    dog, crawler, strider = (samples / f"{name}.xml" for name in ("dog", "crawler4", "strider2"))
    walkers = robots or [dog, crawler, strider, samples / "biped.xml"]
    costs = "energy_cost = 0.001, action_rate_cost = 0.1, tilt_cost = 0.1, heading_cost = 1"
    on_terrain = 'env = "walk"; steps = 1024; env_kwargs = {{ terrain = "{}", episode_seconds = 4 }}'
    return {
        **{f"walk, {xml.stem}": (xml, 'env = "walk"') for xml in walkers},
        "walk with costs": (dog, f'env = "walk"; env_kwargs = {{ {costs} }}'),
        "track": (dog, 'env = "track"'),
        "reach": (crawler, 'env = "reach"'),
        **{terrain: (dog, on_terrain.format(terrain)) for terrain in ("slope", "rough", "stairs", "gaps")},
        "three starts": (strider, 'env = "walk"; steps = 40960'),
        "three starts, default task": (strider, 'preset = "tuned"; steps = 10240; ppo = { n_steps = 16 }'),
        "tuned, stock engine": (strider, 'preset = "tuned"; engine = "sb3"; steps = 2048'),
        "walk, preset sb3": (strider, 'env = "walk"; preset = "sb3"'),
        "reward": (dog, f'env = "walk"; reward = "{samples.parent}/jobs/rewards/thrifty.py"'),
    }


def records_of(tree: Path, arguments: list[object]) -> list[dict]:
    """It runs beside the folder that 0.2.0 wrote, which has the files of a race and a search."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(FOLDER) as archive:
        archive.extractall(folder, filter="data")
        records = sweeprun(tree, Path(folder), *arguments)
        if arguments[0] == "search":  # which prints its trials without their final
            records = sweeprun(tree, Path(folder), "results", "new")
    for record in records:
        if "flags" in record:
            record["flags"] = [flag for flag in record["flags"] if flag in RELEASED_FLAGS]
    return records


def differences(now: list[dict], released: list[dict]) -> dict[str, list[str]]:
    """By run. One that the release did not train would show nothing, so it counts too."""
    if len(now) != len(released):
        return {"all": [f"there are {len(now)} runs, and there were {len(released)}"]}
    found = {}
    for new, old in zip(now, released, strict=True):
        # These two were wrong then: going backwards counted as transport, and a good final policy could be idle.
        if "metrics" in old and (old["distance"] or 0) < 0:
            old["metrics"]["cost_of_transport"] = None
        if (
            "idle" in old.get("flags", ())
            and "idle" not in new["flags"]
            and new["eval_mean"] > new["zero_action_return"]
        ):
            old["flags"].remove("idle")
        lines = departures(new, {name: old[name] for name in COMPARED if name in old}, tolerance=0)
        if old["status"] not in ("done", "stopped", "invalid", "diverged"):
            lines.append(f"the release left it {old['status']}: {old['reason']}")
        if lines:
            found[f"{old['name']}, seed {old['seed']}"] = lines
    return found


def scores(trees: dict[str, Path], scratch: Path, robots: list[Path]) -> bool:
    """Whether all are the same."""
    first = job_file(scratch / "first.toml", runs_since_0_1_0(trees["0.1.0"] / "robots", robots))
    second = job_file(scratch / "second.toml", runs_since_0_2_0(trees["0.2.0"] / "robots", robots))
    commands = {
        "default task, gymnasium's": (["launch", "--job", first, "--out", "new"], ["0.1.0", "0.2.0"]),
        "walk, track, reach, tuned": (["launch", "--job", second, "--out", "new"], ["0.2.0"]),
        "a race": (["launch", "--job", "race.toml", "--out", "new", "-j", 1], ["0.2.0"]),
        # On one core its trials end in order, so it asks for the same bodies.
        "a search": (["search", "--job", "search.toml", "--out", "new", "-j", 1], ["0.2.0"]),
        "a run that 0.2.0 began": (["launch", "--job", "interrupted.toml"], ["0.2.0"]),
    }
    are_same = True
    for label, (arguments, releases) in commands.items():
        now = records_of(REPO, arguments)
        for release in releases:
            released = records_of(trees[release], arguments)
            found = differences(now, released)
            same = 0 if "all" in found else len(released) - len(found)
            report(f"{release}: {label}", f"{same} of {len(released)} are the same, to the bit")
            for name, lines in found.items():
                report(f"  {name}", lines[0][:100] + f", and {len(lines) - 1} more" * (len(lines) > 1))
            are_same &= not found
    return are_same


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


def unpack(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit, "sweeprun", "robots", "jobs"], cwd=REPO)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def main(section: str = "", *robots: str) -> int:
    if section not in ("scores", "speed"):
        sys.exit(__doc__)
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        trees = {release: unpack(commit, Path(scratch, release)) for release, commit in RELEASES.items()}
        if section == "scores":
            return int(not scores(trees, Path(scratch), [Path(robot).absolute() for robot in robots]))
        for tree in (trees["0.1.0"], REPO):  # compiling is no part of the speed
            launch(tree, ROBOTS / "strider2.xml", "--steps", 1)
        speed(trees["0.1.0"], Path(scratch))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
