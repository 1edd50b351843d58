"""Compiling kernels once for an install, into a cache that cannot be stale."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
import numpy
import scipy
from numba.core import event


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = announce

    def on_start(self, _: Any) -> None:
        self._announce()

    def on_end(self, _: Any) -> None:
        pass


class KernelCache:
    """For the kernels made from `sources`. `notice` tells the user that they are being compiled."""

    def __init__(self, sources: Iterable[Path], notice: str) -> None:
        self._sources, self._notice = sorted(sources), notice

    @cached_property
    def folder(self) -> Path:
        """Named after all the sources: numba itself would miss a change in a kernel's callee."""
        fingerprint = hashlib.sha256(f"{numba.__version__} {numpy.__version__} {scipy.__version__}".encode())
        for source in self._sources:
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

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """numba reads its cache folder when a function is decorated. Others' functions keep theirs."""
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(self.folder)
        try:
            yield
        finally:
            numba.config.CACHE_DIR = theirs

    def load(self, use_kernels: Callable[[], object], notify: Callable[[str], None], name: str = "all") -> None:
        """Makes the first use of the kernels called `name`. Of many sweeps that start together, one compiles them."""

        @cache
        def announce() -> None:
            notify(self._notice)

        ready = self.folder / f"{name}.ready"
        with (self.folder / "lock").open("a") as lock, event.install_listener("numba:compile", _Announcer(announce)):
            if not ready.exists():
                announce()
                with contextlib.suppress(OSError):  # a file system without locks only compiles twice
                    fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                use_kernels()
            except Exception:
                # A power cut may have left a cached kernel cut short.
                for file in (*self.folder.rglob("*.nb[ic]"), *self.folder.glob("*.ready")):
                    file.unlink(missing_ok=True)
                use_kernels()
            ready.touch()
