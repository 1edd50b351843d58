"""The training job of the fused engine."""

from collections.abc import Callable

from sweeprun.results.policy import do_without_dynamo
from sweeprun.task.make import load_rules, prepare_process
from sweeprun.task.registry import PLAIN_TASK
from sweeprun.train.fused import compiler
from sweeprun.train.job import rehearse, run

__all__ = ["run", "warm"]


def warm(notify: Callable[[str], None], compiled_env: str | None = None) -> None:
    """Load every kernel, by training for a moment. torch's backward pass, which is unsafe to fork, never runs."""
    prepare_process()
    do_without_dynamo()
    # Where no task is named, any of those with an env in Python may come. They share their rules.
    load_rules(env := compiled_env or PLAIN_TASK.id, notify)
    compiler.CACHE.load(lambda: rehearse("fused", env), notify)
