"""The time that deadlines go by. A benchmark puts a simulated machine's in its place."""

import time

source = time.time


def now() -> float:
    return source()
