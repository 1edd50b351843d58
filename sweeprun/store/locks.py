"""File locks that tell who is working on what. The kernel frees them when their holder dies."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from sweeprun import unshared
from sweeprun.errors import SweeprunError

_TRIES = 200


class Lock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = unshared.keep(descriptor)

    def release(self) -> None:
        if self._descriptor is not None:
            unshared.close(self._descriptor)
            self._descriptor = None


def try_lock(path: Path, *, wait: bool = False) -> Lock | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    lock = Lock(descriptor)
    for _ in range(_TRIES):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return lock
        except BlockingIOError:
            if is_locked(path):
                break
            time.sleep(0.001)  # only a look by `status`, which holds a shared lock for an instant
        except OSError as error:
            lock.release()
            raise SweeprunError(
                f"the file system of {path.parent} does not support file locking (flock: {error.strerror}), which "
                "keeps two launches from training one run. Mount it with flock, or choose another --out."
            ) from None
    lock.release()
    return None


@contextlib.contextmanager
def holding(path: Path, *, wait: bool = False) -> Iterator[bool]:
    """Gives whether it got the lock."""
    lock = try_lock(path, wait=wait)
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
