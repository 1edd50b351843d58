"""Users' done-callbacks run on a thread of their own, where they may wait for the sweep."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue


class Callbacks:
    def __init__(self, on_idle: Callable[[], None], on_exit: Callable[[str], None]) -> None:
        self._on_idle, self._on_exit = on_idle, on_exit
        self._queue: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._mutex, self._pending = threading.Lock(), 0
        self._thread: threading.Thread | None = None

    @property
    def are_pending(self) -> bool:
        return self._pending > 0

    @property
    def is_calling(self) -> bool:
        """Whether the caller is a callback."""
        return threading.current_thread() is self._thread

    def add(self, callback: Callable[[], object]) -> None:
        with self._mutex:
            self._queue.put(callback)
            self._pending += 1
            if self._pending == 1:
                self._thread = threading.Thread(target=self._call_all, name="sweeprun-callbacks", daemon=True)
                self._thread.start()

    def wait(self) -> None:
        while not self.is_calling and self._pending and self._thread:
            self._thread.join()

    def _call_all(self) -> None:
        while True:
            try:
                self._queue.get()()
            except Exception:
                logging.getLogger("sweeprun").exception("A done-callback raised an exception.")
            except BaseException as request:
                self._on_exit(f"a done-callback raised {type(request).__name__}.")
            with self._mutex:
                self._pending -= 1
                if not self._pending:
                    break
        self._on_idle()
