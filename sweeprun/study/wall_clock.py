"""The time that deadlines go by. A benchmark puts a simulated machine's in its place."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

now = time.time


@contextlib.contextmanager
def alarm(at: float | None, ring: Callable[[], None]) -> Iterator[None]:
    """It rings on another thread, unless the block has ended by then."""
    timer = threading.Timer((at or 0) - now(), ring)
    timer.daemon = True
    if at:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
