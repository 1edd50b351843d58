"""The future that a sweep gives for each run that is asked of it."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from functools import partial

from sweeprun.results import Result
from sweeprun.store.run_state import RunState
from sweeprun.study.execution.callbacks import Callbacks


class RunFuture(Future[Result]):
    """It can be cancelled even while its run trains, since a process can be stopped."""

    def __init__(self, to_record: Callable[[RunState], Result], callbacks: Callbacks) -> None:
        super().__init__()
        self._to_record, self._callbacks = to_record, callbacks
        self.is_training = False
        self.when_done(_wake_waiters_if_cancelled)

    def when_done(self, action: Callable[[Future[Result]], object]) -> None:
        """For our own brief actions, on whichever thread ends it."""
        super().add_done_callback(action)

    def add_done_callback(self, fn: Callable[[Future[Result]], object]) -> None:
        if self.done():
            super().add_done_callback(fn)
        else:
            self.when_done(lambda future: self._callbacks.add(partial(fn, future)))

    def running(self) -> bool:
        return self.is_training and not self.done()

    def answer(self, state: RunState) -> None:
        if self.done():
            return
        try:
            record = self._to_record(state)
        except Exception as error:
            self.fail(error)
        else:
            with contextlib.suppress(InvalidStateError):  # cancelled at this very moment
                self.set_result(record)

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):
            self.set_exception(error)


def _wake_waiters_if_cancelled(future: Future[Result]) -> None:
    # `wait` and `as_completed` hear of a cancellation only through this call.
    if future.cancelled():
        future.set_running_or_notify_cancel()
