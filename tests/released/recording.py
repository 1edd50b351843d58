"""Asks a release for all that the tests here expect. The tests put the same questions to this checkout.

    PYTHONPATH=UNPACKED_RELEASE python tests/released/recording.py

It wrote 0.2.0/pins.json and 0.2.0/folder.tar.xz, under commit c38a752. Those never change: a later release gets a
folder of its own. Only `write_pins` and `scrub` import private modules, by the names that they had in that commit.
"""

import contextlib
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from dataclasses import asdict, fields
from pathlib import Path

from click.testing import CliRunner

import sweeprun
from sweeprun.cli.main import cli

RELEASE = Path(__file__).with_name("0.2.0")
INPUTS, PINS, FOLDER = RELEASE / "inputs", RELEASE / "pins.json", RELEASE / "folder.tar.xz"
# Each is a robot, a task and its kwargs.
EPISODES = {
    "walk on its own servos": ("dog.xml", "Walk", {}),
    "walk on motors": ("crawler.xml", "Walk", {"control": "direct", "direction": 30}),
    "walk on added servos": ("crawler.xml", "Walk", {"control": "servo"}),
    "walk in a plane": ("worm.xml", "Walk", {}),
    "walk to a fall": ("dog.xml", "Walk", {"max_tilt": 3}),
    "walk with costs": ("dog.xml", "Walk", {f"{n}_cost": 1 for n in ("energy", "action_rate", "tilt", "heading")}),
    **{
        f"walk on {terrain}": ("crawler.xml", "Walk", {"terrain": terrain, "height_scan": True})
        for terrain in ("flat", "slope", "rough", "stairs", "gaps")
    },
    "track": ("crawler.xml", "Track", {"command_seconds": 0.12}),
    "reach": ("crawler.xml", "Reach", {}),
}
# The fields that tell of one machine or one launch, and not of the run.
CIRCUMSTANCES = ("dir", "host", "pid", "cpus", "versions", "spans", "cached", "reason", "warnings")


def run(*arguments):
    """The command's output. It runs in this process, so the versions that go into ids can be patched."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert done.exit_code == 0, done.output
    return done.stdout


def printed(*arguments):
    return json.loads(run(*arguments, "--json"))


def planned(*arguments):
    with contextlib.chdir(INPUTS), tempfile.TemporaryDirectory() as scratch:
        return printed("launch", *arguments, "--dry-run", "--out", Path(scratch, "runs"))


def flags_of(command):
    """Only those that start a line of its help, since one flag's text may mention another."""
    options = run(command, "--help").partition("\nOptions:\n")[2]
    return [flag for line in re.findall(r"^  (-.*?)(?:  |$)", options, re.M) for flag in re.findall(r"-[\w-]+", line)]


def episode(name):
    """Ten steps of fixed actions: too few for the last digits of another CPU's arithmetic to grow."""
    import gymnasium
    import numpy as np

    robot, task, kwargs = EPISODES[name]
    env = gymnasium.make(f"sweeprun/{task}-v0", xml_file=str(INPUTS / robot), **kwargs)
    env.reset(seed=0)
    rewards = []
    for step in range(10):
        action = np.sin(step + np.arange(env.action_space.shape[0], dtype=np.float32)).round(2)
        observation, reward, terminated, _, info = env.step(action)
        rewards.append(float(reward))
        if terminated:
            break
    info = {name: np.asarray(value).tolist() for name, value in info.items()}
    return {"observation": observation.tolist(), "rewards": rewards, "info": info}


def columns(text):
    return next(csv.reader(text.splitlines()))


def lasting(records):
    return [{name: value for name, value in record.items() if name not in CIRCUMSTANCES} for record in records]


def write_pins():
    from typing import get_args

    from sweeprun.flags import BARRING, Flag
    from sweeprun.settings import Settings
    from sweeprun.task.registry import BUILT_IN
    from sweeprun.values import to_strict_json

    def preset(name):
        settings = Settings(preset=name)
        return {"n_envs": settings.env_count, "ppo": asdict(settings.hyper)}

    identifying = ("name", "run_id", "planned_steps", "task", "settings")
    pins = {
        "exports": sweeprun.__all__,
        "flags": {command: flags_of(command) for command in sorted(cli.commands)},
        "codes": {"all": get_args(Flag), "barring": BARRING},
        "kwargs": {task.id: to_strict_json("kwargs", task.with_defaults({})) for task in BUILT_IN},
        "presets": {name: preset(name) for name in ("sb3", "tuned")},
        "runs": {
            f"{record['name']}, seed {record['seed']}": {name: record[name] for name in identifying}
            for record in planned("--job", "spread.toml")
        },
        "episodes": {name: episode(name) for name in EPISODES},
    }

    def a_line_each(part):
        if isinstance(part, list):
            return json.dumps(part)
        return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items()) + "\n}"

    PINS.write_text("{\n" + ",\n".join(f'"{name}": {a_line_each(part)}' for name, part in pins.items()) + "\n}\n")


def interrupt():
    """In the trial of its second start, so that the checkpoint holds the first one too."""
    command = [sys.executable, "-P", "-m", "sweeprun", "launch", "--job", "interrupted.toml"]
    earlier = set(Path("runs/runs").iterdir())
    launcher = subprocess.Popen([*command, "--checkpoint-every", "0.001"])

    def steps():
        for folder in set(Path("runs/runs").iterdir()) - earlier:
            with contextlib.suppress(OSError):
                return 256 * len((folder / "progress.csv").read_text().splitlines()[1:])
        return 0

    while launcher.poll() is None and steps() < 3500:
        time.sleep(0.002)
    launcher.send_signal(signal.SIGINT)
    launcher.wait()
    record = sweeprun.read_results("runs")[-1]
    assert record.status == "interrupted" and 3072 < record.steps < 6144, f"{record} missed the trial: run it again"


def scrub():
    """Takes out the paths and the host name of this machine, and leaves every other byte."""
    from sweeprun.store.atomic import read_sealed, write_sealed

    def neutral(text):
        text = re.sub(r'"host": "[^"]*"', '"host": "node1"', text)
        text = re.sub(r'"sys_path": \[[^]]*]', '"sys_path": []', text)
        text = re.sub(r'"command": \[[^]]*]', '"command": ["sweeprun"]', text)
        return text.replace(os.getcwd() + "/", "").replace(os.getcwd(), ".")

    Path("runs/results.csv").unlink()
    for path in Path("runs").rglob("*"):
        if path.suffix in (".json", ".jsonl", ".txt"):
            path.write_text(neutral(path.read_text()))
            if path.read_text().startswith('{"sha256"'):
                content = read_sealed(path)[0]
                del content["sha256"]
                bulky = {"curve": json.dumps(content["curve"])} if "curve" in content else {}
                write_sealed(path, content | bulky, *bulky)
        elif path.name == "model.zip":
            with zipfile.ZipFile(path) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            members["system_info.txt"] = re.sub(rb"- OS: .*", b"- OS: Linux", members["system_info.txt"])
            with zipfile.ZipFile(path, "w") as archive:
                for name, data in members.items():
                    archive.writestr(name, data)


def write_folder():
    """`clean` keeps it small. expected.json holds what the release itself printed for it afterwards."""
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("dog.xml", "spread.toml", "__*"))
    Path("field").mkdir()
    for gear in range(10, 23):
        Path(f"field/gear{gear}.xml").write_text(Path("worm.xml").read_text().replace('gear="8"', f'gear="{gear}"'))
    run("launch", "--job", "race.toml", "-j", 1)
    run("search", "--job", "search.toml", "-j", 1)
    run("launch", "--job", "goals.toml", "-j", 1)
    run("clean", "--keep-best", 1)
    interrupt()
    scrub()

    @contextlib.contextmanager
    def a_copy():
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(shutil.copytree(".", Path(scratch, "copy"))):
            yield

    expected = {"results": lasting(printed("results")), "csv": columns(run("results", "--csv"))}
    expected["curves"] = columns(run("results", "--curves", "--csv"))
    with a_copy():
        race = sweeprun.launch(job="race.toml")
        expected["race"] = lasting(record.to_dict() for record in race)
        expected["verdict"] = asdict(race.verdict)
        expected["ranking"] = [ranked(robot) for robot in race.ranking()]
        expected["ranked robot"] = [each.name for each in fields(sweeprun.RankedRobot)]
        expected["compare"] = lasting(printed("compare", race.verdict.winner, race.verdict.runner_up, "--seeds", 2))
    with a_copy():
        expected["search"] = lasting(printed("search", "--job", "search.toml"))
        expected["found"] = concluded(sweeprun.search(job="search.toml"))
    with a_copy():
        expected["goals"] = lasting(printed("launch", "--job", "goals.toml"))
        expected["eval"] = lasting(printed("eval"))
        expected["check"] = printed("check", "crawler.xml", "--env", "walk")[0]
    with a_copy():
        expected["resumed"] = printed("launch", "--job", "interrupted.toml")[0] | dict.fromkeys(["dir", "host"], "")
        expected["resumed"]["spans"] = [span | {"host": ""} for span in expected["resumed"]["spans"]]
    Path("expected.json").write_text(json.dumps(expected))

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(FOLDER, "w:xz", preset=9) as archive:
        # Files of one name are much alike, and compress best side by side.
        for path in sorted(filter(Path.is_file, Path().rglob("*")), key=lambda path: (path.name, path)):
            archive.add(path, filter=anonymous)


def ranked(robot):
    names = ("name", "rank", "score", "interval", "names", "may_win", "may_be_best", "task_scores")
    return {name: getattr(robot, name) for name in names} | {"runs": [record.run_id for record in robot.runs]}


def concluded(found):
    names = ("parameters", "gain", "gain_interval", "at_edge", "front")
    return {name: getattr(found, name) for name in names} | {
        "verdict": asdict(found.verdict),
        "importances": sorted(found.importances),
        "best.xml": found.path.read_text(),
        "robot": found.robot.tags,
        "trials": [record.run_id for record in found.trials],
        "results": [record.run_id for record in found.results],
    }


if __name__ == "__main__":
    assert not Path(sweeprun.__file__).is_relative_to(RELEASE.parents[2]), "put the release on PYTHONPATH"
    write_pins()
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        write_folder()
