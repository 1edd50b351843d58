"""File locks that tell who is working on what. The kernel frees them when their holder dies."""

import fcntl
import os
from pathlib import Path

from sweeprun.machine import unshared


class Lock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = unshared.keep(descriptor)

    def release(self) -> None:
        if self._descriptor is not None:
            unshared.close(self._descriptor)
            self._descriptor = None


def try_lock(path: Path, *, wait: bool = False) -> Lock | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            return None
        raise
    return Lock(descriptor)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
