"""Compiling the kernels once for an install, into a cache that cannot be stale."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy
import scipy
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be vectorised, but unlike fastmath=True it keeps NaN and infinity meaningful.
_REORDERING = {"contract", "reassoc", "nsz", "arcp"}


@cache
def cache_folder() -> Path:
    """Named after every kernel's source: numba itself would miss a change in a kernel's callee."""
    fingerprint = hashlib.sha256(f"{numba.__version__} {numpy.__version__} {scipy.__version__}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        fingerprint.update(source.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "sweeprun"
    shared = Path(tempfile.gettempdir()) / f"sweeprun-{os.getuid()}"
    for base in (Path(os.environ.get("SWEEPRUN_CACHE_DIR") or home), shared):
        with contextlib.suppress(OSError):
            base.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache holds code, so in a folder that all can write it must be our own.
            if base is not shared or base.lstat().st_uid == os.getuid():
                folder = base.absolute() / f"kernels-{fingerprint.hexdigest()[:16]}"
                folder.mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return Path(tempfile.mkdtemp(prefix="sweeprun-kernels-"))


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    # numba reads its cache folder when a function is decorated. Others' functions keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        options = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        # The kernels allocate nothing, so they can do without reference counts.
        return cast(Function, numba.njit(fastmath=fastmath, _nrt=False, **options)(function))
    finally:
        numba.config.CACHE_DIR = theirs


def kernel(function: Function) -> Function:
    """Does its arithmetic in the order written, so that it can match numpy to the bit."""
    return _compile(function, fastmath=False)


def vectorised_kernel(function: Function) -> Function:
    return _compile(function, fastmath=_REORDERING)


def view(function: Function) -> Function:
    """Returns part of an array. Without reference counts only an inlined function may."""
    return cast(Function, numba.njit(inline="always")(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = announce

    def on_start(self, _: Any) -> None:
        self._announce()

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def compiling_once(notify: Callable[[str], None]) -> Iterator[None]:
    """Around the first use of the kernels: of many sweeps that start together, one compiles them."""

    @cache
    def announce() -> None:
        notify("Compiling the training kernels. This takes about 20 s, once for this install.")

    ready = cache_folder() / "ready"
    with (
        (cache_folder() / "lock").open("a") as lock,
        event.install_listener("numba:compile", _Announcer(announce)),
    ):
        if not ready.exists():
            announce()
            with contextlib.suppress(OSError):  # a file system without locks only compiles twice
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        ready.touch()


def discard_cache() -> None:
    for file in (*cache_folder().rglob("*.nb[ic]"), cache_folder() / "ready"):
        file.unlink(missing_ok=True)
