"""`--shard` and the sbatch script. Slurm's part is played by its variables, its signal and a stand-in scontrol."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPO, wait_until, write_worms

# Scores its seed, once there is no `hold` in the working folder.
_SCRIPT = 'touch began; while [ -e hold ]; do sleep 0.05; done; printf "eprewmean\\n$1\\n" > $0/progress.csv'
TRAINER = f"sh -c '{_SCRIPT}' {{dir}} {{seed}}"


@pytest.fixture
def array_task(cli):
    scontrol = cli.folder / "bin" / "scontrol"
    scontrol.parent.mkdir()
    scontrol.write_text('#!/bin/sh\necho "$@" > scontrol.txt\n')
    scontrol.chmod(0o755)
    path = os.pathsep.join([str(scontrol.parent), str(Path(sys.executable).parent), os.environ["PATH"]])

    def start(index, count, *arguments, last=None):
        array = {"JOB_ID": 41, "TASK_ID": index, "TASK_COUNT": count, "TASK_MAX": last or count - 1}
        env = {**cli.env, "PATH": path, **{f"SLURM_ARRAY_{name}": str(value) for name, value in array.items()}}
        command = ["bash", REPO / "jobs" / "slurm_array.sbatch", *arguments, "--command", TRAINER]
        return subprocess.Popen(command, cwd=cli.folder, env=env)

    return start


@pytest.mark.in_process
def test_shards_split_the_runs_whatever_the_order_and_results_sees_them_all(cli):
    robots = write_worms(cli.folder, 4)
    flags = ("--seeds", 2, "--command", TRAINER)
    shards = [
        cli.json("launch", *robots[index:], *robots[:index], *flags, "--shard", f"{index}/3") for index in range(3)
    ]
    assert sorted(map(len, shards)) == [2, 3, 3]
    trained = sorted((record["name"], record["eprewmean"]) for shard in shards for record in shard)
    assert trained == [(f"worm{index}", seed) for index in range(4) for seed in (0, 1)]
    assert sorted((record["name"], record["eprewmean"]) for record in cli.json("results")) == trained


@pytest.mark.in_process
def test_array_tasks_share_one_folder_at_once_even_when_one_has_nothing_to_do(cli, array_task):
    robots = write_worms(cli.folder, 2)
    tasks = [array_task(index, 3, *robots) for index in range(3)]
    assert [task.wait() for task in tasks] == [0, 0, 0]
    assert [record["status"] for record in cli.json("results")] == ["done", "done"]
    assert len((cli.folder / "runs" / "results.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(("number", "requeued"), [(signal.SIGUSR1, True), (signal.SIGTERM, False)])
def test_only_the_time_limits_warning_requeues(cli, array_task, number, requeued):
    (cli.folder / "hold").touch()
    task = array_task(0, 1, *write_worms(cli.folder, 1))
    wait_until((cli.folder / "began").exists)
    task.send_signal(number)
    assert task.wait() == 143
    assert [path.read_text() for path in cli.folder.glob("scontrol.txt")] == ["requeue 41_0\n"] * requeued


def test_an_array_that_would_skip_shards_is_refused(cli, array_task):
    assert array_task(1, 2, "worm.xml", last=2).wait() == 2
