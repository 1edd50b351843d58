"""The future that a sweep gives for each run that is asked of it."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError

from sweeprun.results import Result
from sweeprun.store.run_state import RunState


class RunFuture(Future[Result]):
    """It can be cancelled even while its run trains, since a process can be stopped."""

    def __init__(self, to_record: Callable[[RunState], Result]) -> None:
        super().__init__()
        self._to_record = to_record
        self.is_training = False
        self.add_done_callback(_wake_waiters_if_cancelled)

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
