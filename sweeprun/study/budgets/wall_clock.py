"""The time that deadlines go by. A benchmark puts a simulated machine's in its place."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

source = time.time


def now() -> float:
    return source()


@contextlib.contextmanager
def alarm(at: float, ring: Callable[[], None]) -> Iterator[None]:
    """It rings on another thread, unless the block has ended by then."""
    timer = threading.Timer(at - now(), ring)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
