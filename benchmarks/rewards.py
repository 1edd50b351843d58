"""What a reward of your own costs: its compilation, and steps a second beside the built-in pay, turn by turn."""

import os
import secrets
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.common import CPUS, JOBS, report
from benchmarks.engines import fused_model
from sweeprun.settings import Settings
from sweeprun.task.make import prepare_process
from sweeprun.task.user.reward.running import load_reward
from sweeprun.train import fused_job as job
from tests.support import ROBOTS

SOURCES = {
    **{path.stem: path.read_text() for path in sorted((JOBS / "rewards").glob("*.py"))},
    "contacts": "def reward(s):\n    return s.pay - 0.001 * s.contacts.sum()",
    "in Python": "def reward(s):\n    str(object())\n    return s.pay",
}
TURNS, STEPS = 40, 1024


def main() -> None:
    os.sched_setaffinity(0, CPUS[-1:])
    torch.set_num_threads(1)
    prepare_process()
    job.warm(print, "walk")
    with tempfile.TemporaryDirectory() as scratch:
        files = {name: str(Path(scratch, f"{index}.py")) for index, name in enumerate(SOURCES)}
        for name, file in files.items():
            Path(file).write_text(f"{SOURCES[name]}\n# {secrets.token_hex(8)}\n")
            # In a fork, as in a check: a process's first compilation is its slowest.
            if (pid := os.fork()) == 0:
                started = time.process_time()
                load_reward(file)
                report(f"{name}: compiling", f"{time.process_time() - started:.1f} s")
                os._exit(0)
            os.waitpid(pid, 0)
        for robot in ("strider2", "dog"):
            every = {"built in": None, **files}
            models = {n: fused_model(Settings(env="walk", reward=f), ROBOTS / f"{robot}.xml") for n, f in every.items()}
            seconds = dict.fromkeys(models, 0.0)
            for _ in range(TURNS):
                for name, model in models.items():
                    model.lr_schedule = lambda _: 0.0  # so that all move alike, and the physics costs the same
                    started = time.process_time()
                    model.learn(STEPS, reset_num_timesteps=False)
                    seconds[name] += time.process_time() - started
            report(robot, ", ".join(f"{name} {seconds['built in'] / seconds[name]:.0%}" for name in files))


if __name__ == "__main__":
    main()
