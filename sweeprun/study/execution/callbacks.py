"""Users' done-callbacks run on a thread of their own, where they may wait for the sweep."""

import logging
import threading
from collections.abc import Callable
from queue import Queue


class Callbacks:
    def __init__(self, on_idle: Callable[[], None], on_exit: Callable[[str], None]) -> None:
        self._on_idle, self._on_exit = on_idle, on_exit
        self._queue: Queue[Callable[[], object] | None] = Queue()
        self._thread = threading.Thread(target=self._call_all, name="sweeprun-callbacks", daemon=True)

    def start(self) -> None:
        """Not only when it is needed: Python 3.12 starts no thread once the script has ended."""
        self._thread.start()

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
