"""Has a release write the folders and list the names that the tests here expect.

    PYTHONPATH=UNPACKED_RELEASE python tests/released/recording.py

It wrote names.json and 0.3.0.tar.xz under commit 16e3a9d. An archive never changes: a later release gets its own.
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
from dataclasses import fields
from pathlib import Path
from typing import get_args

from click.testing import CliRunner

import sweeprun
from sweeprun.cli.main import cli
from sweeprun.flags import Flag
from sweeprun.results.record import FIELDS
from sweeprun.settings import Settings
from sweeprun.task.registry import BUILT_IN

HERE = Path(__file__).parent
# The fields that tell of one machine or one launch, and not of the run.
CIRCUMSTANCES = ("dir", "host", "pid", "cpus", "versions", "spans", "cached", "reason", "warnings")


def run(*arguments):
    """The command's output. It runs in this process, which is quicker."""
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


def flags_of(command):
    """Only those that start a line of its help, since one flag's text may mention another."""
    options = run(command, "--help").partition("\nOptions:\n")[2]
    return [flag for line in re.findall(r"^  (-.*?)(?:  |$)", options, re.M) for flag in re.findall(r"-[\w-]+", line)]


def columns(text):
    return next(csv.reader(text.splitlines()))


def lasting(records):
    return [{name: value for name, value in record.items() if name not in CIRCUMSTANCES} for record in records]


def names():
    return {
        "exports": sweeprun.__all__,
        "codes": get_args(Flag),
        "Result": FIELDS,
        "ppo": list(vars(Settings().hyper)),
        **{kind: [each.name for each in fields(getattr(sweeprun, kind))] for kind in ("RankedRobot", "Verdict")},
        **{f"sweeprun {command}": flags_of(command) for command in sorted(cli.commands)},
        **{task.id: list(task.kwargs) for task in BUILT_IN},
    }


def interrupt():
    """In the trial of its second start, so that the checkpoint holds the first one too."""
    command = [sys.executable, "-P", "-m", "sweeprun", "launch", "--job", "interrupted.toml", "--out", "interrupted"]
    launcher = subprocess.Popen([*command, "--checkpoint-every", "0.001"])

    def steps():
        for folder in Path("interrupted/runs").glob("*"):
            with contextlib.suppress(OSError):
                return 256 * len((folder / "progress.csv").read_text().splitlines()[1:])
        return 0

    while launcher.poll() is None and steps() < 3500:
        time.sleep(0.002)
    launcher.send_signal(signal.SIGINT)
    launcher.wait()
    record = sweeprun.read_results("interrupted")[-1]
    assert record.status == "interrupted" and 3072 < record.steps < 6144, f"{record} missed the trial: run it again"


def scrub():
    """Takes out the paths and the host name of this machine, and leaves every other byte."""
    from sweeprun.store.atomic import read_sealed, write_sealed

    def neutral(text):
        text = re.sub(r'"host": "[^"]*"', '"host": "node1"', text)
        text = re.sub(r'"sys_path": \[[^]]*]', '"sys_path": []', text)
        text = re.sub(r'"command": \[[^]]*]', '"command": ["sweeprun"]', text)
        text = text.replace(os.getcwd() + "/parent.xml", "/parent.xml")  # a parent's file is known by such a path
        return text.replace(os.getcwd() + "/", "").replace(os.getcwd(), ".")

    for path in sorted(Path().glob("*/**/*")):  # a model comes before the result that gives its size
        if path.name == "results.csv":
            path.unlink()
        elif path.suffix in (".json", ".jsonl", ".txt"):
            path.write_text(neutral(path.read_text()))
            if path.read_text().startswith('{"sha256"'):
                content = read_sealed(path)[0]
                del content["sha256"]
                if "model.zip" in content.get("file_sizes", ()):
                    content["file_sizes"]["model.zip"] = path.with_name("model.zip").stat().st_size
                bulky = {"curve": json.dumps(content["curve"])} if "curve" in content else {}
                write_sealed(path, content | bulky, *bulky)
        elif path.name == "model.zip":
            with zipfile.ZipFile(path) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            members["system_info.txt"] = re.sub(rb"- OS: .*", b"- OS: Linux", members["system_info.txt"])
            with zipfile.ZipFile(path, "w") as archive:
                for name, data in members.items():
                    archive.writestr(name, data)


def write_folders():
    """expected.json holds what the release itself printed for each."""
    shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*"))
    shutil.copyfile("worm.xml", "parent.xml")
    Path("stronger.xml").write_text(Path("worm.xml").read_text().replace('gear="8"', 'gear="12"'))
    tiny = ["--env", "walk", "--steps", 256, "--eval-episodes", 1, "--env-kwarg", "episode_seconds=0.4"]
    tiny += ["--ppo", "n_steps=16", "--ppo", "net_arch=4"]
    run("launch", "--job", "goals.toml", "--out", "goals")
    run("search", "--job", "search.toml", "--trials", 3, "--out", "search", "-j", 1)
    run("launch", "worm.xml", "stronger.xml", "--init-from", "parent.xml", *tiny, "--out", "children")
    run("continue", "children", "--steps", "+128")
    interrupt()
    scrub()
    folders = ("goals", "search", "children", "interrupted")
    Path("expected.json").write_text(json.dumps({name: lasting(printed("results", name)) for name in folders}))

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(HERE / f"{sweeprun.__version__}.tar.xz", "w:xz", preset=9) as archive:
        # Files of one name are much alike, and compress best side by side.
        for path in sorted(filter(Path.is_file, Path().rglob("*")), key=lambda path: (path.name, path)):
            archive.add(path, filter=anonymous)


if __name__ == "__main__":
    assert not Path(sweeprun.__file__).is_relative_to(HERE.parents[1]), "put the release on PYTHONPATH"
    lines = (f"  {json.dumps(kind)}: {json.dumps(own)}" for kind, own in names().items())
    (HERE / "names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        write_folders()
