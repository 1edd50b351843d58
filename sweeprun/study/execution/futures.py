"""The future that a sweep gives for each run that is asked of it."""

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from functools import partial
from queue import Queue

from sweeprun.results import Result
from sweeprun.store.run_state import RunState


class Callbacks:
    """Users' done-callbacks run on a thread of their own, where they may wait for the sweep."""

    def __init__(self, on_idle: Callable[[], None], on_exit: Callable[[str], None]) -> None:
        self._on_idle, self._on_exit = on_idle, on_exit
        self._queue: Queue[Callable[[], object] | None] = Queue()
        self._thread = threading.Thread(target=self._call_all, name="sweeprun-callbacks", daemon=True)
        self._thread.start()  # not only when it is needed: Python 3.12 starts no thread once the script has ended

    @property
    def are_pending(self) -> bool:
        return self._queue.unfinished_tasks > 0

    @property
    def is_calling(self) -> bool:
        """Whether the caller is a callback."""
        return threading.current_thread() is self._thread

    def add(self, callback: Callable[[], object]) -> None:
        self._queue.put(callback)

    def close(self) -> None:
        """After those that are pending."""
        self._queue.put(None)
        if not self.is_calling:
            self._thread.join()

    def _call_all(self) -> None:
        while callback := self._queue.get():
            try:
                callback()
            except Exception:
                logging.getLogger("sweeprun").exception("A done-callback raised an exception.")
            except BaseException as request:
                self._on_exit(f"a done-callback raised {type(request).__name__}.")
            del callback  # it may hold the last reference to a sweep
            self._queue.task_done()
            self._on_idle()


class RunFuture(Future[Result]):
    """It can be cancelled even while its run trains, since a process can be stopped."""

    def __init__(self, to_record: Callable[[RunState], Result], callbacks: Callbacks) -> None:
        super().__init__()
        self._to_record, self._callbacks = to_record, callbacks
        self.is_training = False
        self.state: RunState | None = None  # once it is answered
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
        if not self.done():
            try:
                self.state = state
                self.set_result(self._to_record(state))
            except Exception as error:
                self.fail(error)

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):  # it was cancelled at this very moment
            self.set_exception(error)


def _wake_waiters_if_cancelled(future: Future[Result]) -> None:
    # `wait` and `as_completed` hear of a cancellation only through this call.
    if future.cancelled():
        future.set_running_or_notify_cancel()
