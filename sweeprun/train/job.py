"""The training job of the stock engine. The fused engine's is this one with the kernels loaded."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import cast

import torch

from sweeprun.machine.child import JobContext
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Outcome
from sweeprun.task.envs.state import SAMPLE_XML
from sweeprun.task.make import load_rules, minding_users_code, prepare_process
from sweeprun.task.registry import PLAIN_TASK
from sweeprun.train.driver import Driver


def _limit_threads() -> None:
    # Saving a model asks whether there is a GPU, and NVIDIA's driver answers with a thread that stays.
    os.environ.update(CUDA_VISIBLE_DEVICES="", PYTORCH_NVML_BASED_CUDA_CHECK="1")
    torch.set_num_threads(1)
    with contextlib.suppress(RuntimeError):  # it can be set only once, and the fork server has done so
        torch.set_num_interop_threads(1)


def rehearse(engine: str, env: str) -> None:
    """Do in the fork server all that is slow the first time, so that no run has to."""
    _limit_threads()
    prepare_process()
    settings = {"engine": engine, "env": env, "env_kwargs": {"episode_seconds": 0.2}, "eval_episodes": 1}
    settings |= {"preset": "sb3", "ppo": {"n_steps": 8, "batch_size": 8}}
    job = TrainingJob(main_file="robot.xml", name="rehearsal", steps=8, settings=settings)
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as scratch:
        folder = RunFolder(Path(scratch))
        folder.robot.mkdir()
        shutil.copyfile(SAMPLE_XML, job.xml(folder))
        unsupervised = SimpleNamespace(folder=folder.path, stop_requested=False, report_is_due=lambda: False)
        driver = Driver(cast(JobContext, unsupervised), job)
        # torch's backward pass may start threads, after which the fork server could not be forked.
        if engine == "fused":
            driver.run()


def warm(notify: Callable[[str], None], compiled_env: str | None = None) -> None:
    if compiled_env:
        load_rules(compiled_env, notify)
    rehearse("sb3", compiled_env or PLAIN_TASK.id)


def run(context: JobContext) -> None:
    _limit_threads()
    job = TrainingJob.read(folder := RunFolder(context.folder))
    prepare_process(job.code)
    with minding_users_code(job.settings.get("reward"), lambda why: Outcome(failed=why).write(folder.outcome)):
        Driver(context, job).run()
