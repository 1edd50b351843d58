"""The training job of the fused engine."""

from collections.abc import Callable

from sweeprun.machine.child import JobContext
from sweeprun.train import job
from sweeprun.train.fused import compiler
from sweeprun.train.fused.ppo import FusedPPO

run: Callable[[JobContext], None] = job.run


def warm(notify: Callable[[str], None]) -> None:
    """Load every kernel, by training for a moment. torch's backward pass, which is unsafe to fork, never runs."""
    with compiler.compiling_once(notify):
        try:
            _use_every_kernel()
        except Exception:
            # A power cut may have left a cached kernel cut short.
            compiler.discard_cache()
            _use_every_kernel()


def _use_every_kernel() -> None:
    model = job.rehearse("fused")
    assert isinstance(model, FusedPPO)
    model.load_remaining_kernels()
