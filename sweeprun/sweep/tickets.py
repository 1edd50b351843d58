"""How a sweep answers: a future for each run that was asked for, and an observer for all that happens."""

import contextlib
import logging
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING

from sweeprun.machine.jobs import Capacity
from sweeprun.results import Result
from sweeprun.store.records import Stored
from sweeprun.sweep.runs import Run

if TYPE_CHECKING:
    from sweeprun.sweep.plan import Plan


class Ticket(Future[Result]):
    """A Future that can be cancelled even while its run trains, since a process can be stopped."""

    def __init__(self, to_record: Callable[[Stored], Result]) -> None:
        super().__init__()
        self._to_record = to_record
        self.is_training = False
        self.add_done_callback(_wake_waiters_if_cancelled)

    def running(self) -> bool:
        return self.is_training and not self.done()

    def answer(self, stored: Stored) -> None:
        if not self.done():
            with contextlib.suppress(InvalidStateError):  # cancelled at this very moment
                self.set_result(self._to_record(stored))

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):
            self.set_exception(error)


def _wake_waiters_if_cancelled(future: Future[Result]) -> None:
    # `wait` and `as_completed` hear of a cancellation only through this call.
    if future.cancelled():
        future.set_running_or_notify_cancel()


class Observer:
    """Most of these are called on the scheduler's thread, so they must not block."""

    def planned(self, plan: "Plan", capacity: Capacity, launch_id: str) -> None:
        for note in plan.notes:
            self.notice(note)

    def notice(self, text: str) -> None:
        logging.getLogger("sweeprun").warning(text)

    def halved(self, text: str) -> None:
        logging.getLogger("sweeprun").info(text)

    def queued(self, run: Run) -> None:
        pass

    def started(self, run: Run, cpus: tuple[int, ...]) -> None:
        pass

    def progressed(self, run: Run, steps: int, eprewmean: float | None) -> None:
        pass

    def finished(self, run: Run | None, record: Result) -> None:
        pass
