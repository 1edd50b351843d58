"""Compiling kernels once for an install, into a cache that cannot be stale."""

import contextlib
import fcntl
import hashlib
import logging
import os
import socket
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numba
import numpy
import scipy
from llvmlite import binding

_warn = logging.getLogger("sweeprun").warning


def _cpu() -> str:
    """Machines that share a home folder must not share machine code."""
    with contextlib.suppress(RuntimeError):
        features = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
        return f"{numba.config.CPU_NAME or binding.get_host_cpu_name()} {features}"
    return socket.gethostname()


def _checksum(kernel: Path) -> bytes:
    return hashlib.sha256(kernel.read_bytes()).digest()


def _discard_damaged(folder: Path, *, everything: bool) -> None:
    for seal in folder.glob("*/*.sum") if not everything else ():
        with contextlib.suppress(FileNotFoundError):
            # An empty seal is being written just now.
            everything = everything or seal.read_bytes() not in (b"", _checksum(seal.with_suffix(".nbc")))
    for file in (*folder.glob("*/*"), *folder.glob("*.ready")) if everything else ():
        if file.suffix in (".nbi", ".nbc", ".sum", ".ready"):
            file.unlink(missing_ok=True)


class KernelCache:
    """For the kernels made from `sources`. `notice` tells the user that they are being compiled."""

    def __init__(self, sources: Iterable[Path], notice: str) -> None:
        self._sources, self._notice = sorted(sources), notice

    @cached_property
    def folder(self) -> Path:
        """Named after all the sources: numba itself would miss a change in a kernel's callee."""
        fingerprint = hashlib.sha256(f"{numba.__version__} {numpy.__version__} {scipy.__version__} {_cpu()}".encode())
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
                    _discard_damaged(folder, everything=bool(os.environ.get("SWEEPRUN_REBUILD_KERNELS")))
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

    def seal(self) -> None:
        """After compiling. numba would run a damaged kernel, and crash or give wrong numbers."""
        with contextlib.suppress(OSError):
            files = set(self.folder.glob("*/*"))
            for kernel in files:
                if kernel.suffix == ".nbc" and kernel.with_suffix(".sum") not in files:
                    kernel.with_suffix(".sum").write_bytes(_checksum(kernel))

    @contextlib.contextmanager
    def compiling(self, name: str, notify: Callable[[str], None] = _warn) -> Iterator[None]:
        """Around the first use of the kernels called `name`. Of many processes that start together, one compiles them.

        A second would write over a sealed file, which then counts as damaged.
        """
        # numba keeps the kernels of two installs apart, even if their sources are the same.
        ready = self.folder / f"{name}-{zlib.crc32(os.fsencode(__file__)):08x}.ready"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # a cache may be deleted at any time
        with ready.with_suffix(".lock").open("a") as lock:
            if not ready.exists():
                notify(self._notice)
                with contextlib.suppress(OSError):  # a file system without locks only compiles twice
                    fcntl.flock(lock, fcntl.LOCK_EX)
            yield
            self.seal()
            ready.touch()

    def load(self, use_kernels: Callable[[], object], notify: Callable[[str], None], name: str = "all") -> None:
        """Makes the first use of the kernels called `name`, and says so if that compiles them."""
        with self.compiling(name, notify):
            try:
                use_kernels()
            except Exception:
                _discard_damaged(self.folder, everything=True)
                use_kernels()
