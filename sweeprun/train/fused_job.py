"""The training job of the fused engine."""

from collections.abc import Callable

from sweeprun.machine.child import JobContext
from sweeprun.results.policy import do_without_dynamo
from sweeprun.task.make import load_rules, prepare_process
from sweeprun.task.registry import DEFAULT_TASK
from sweeprun.train import job
from sweeprun.train.fused import compiler
from sweeprun.train.fused.ppo import FusedPPO

run: Callable[[JobContext], None] = job.run


def warm(notify: Callable[[str], None], compiled_env: str | None = None) -> None:
    """Load every kernel, by training for a moment. torch's backward pass, which is unsafe to fork, never runs."""
    prepare_process()
    do_without_dynamo()
    # The default task's rules serve gymnasium's envs too. The notice about the rest covers their few seconds.
    load_rules(DEFAULT_TASK.id, lambda _: None)
    compiler.CACHE.load(_use_every_kernel, notify)
    if compiled_env:
        load_rules(compiled_env, notify)


def _use_every_kernel() -> None:
    model = job.rehearse("fused")
    assert isinstance(model, FusedPPO)
    model.load_remaining_kernels()
