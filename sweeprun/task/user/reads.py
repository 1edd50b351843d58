"""Which of the user's files an env reads. Python's audit hooks tell; what C code opens by itself stays unseen."""

import contextlib
import importlib.util
import os
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any

from sweeprun.task.user.sources import hash_file

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/lib", "/usr/share", "/var/cache")
_WRITING = os.O_WRONLY | os.O_RDWR


def library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")]
    return tuple(os.path.join(folder, "") for folder in (*folders, *site.getsitepackages(), site.getusersitepackages()))


class ReadWatch:
    def __init__(self, *ignored: Path) -> None:
        caches = (
            os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),
            os.environ.get("SWEEPRUN_CACHE_DIR"),
        )
        ours = Path(__file__).parents[2]
        self._ignored = (*library_folders(), *(os.path.join(f, "") for f in (*_SYSTEM, *caches, ours, *ignored) if f))
        self._read: dict[str, str | None] = {}
        self._written: set[str] = set()
        self._is_on = True  # an audit hook cannot be removed
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_on and event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            with contextlib.suppress(OSError, ValueError):
                self.note(os.fsdecode(arguments[0]), writing=bool(arguments[2] & _WRITING))

    def note(self, path: str, *, writing: bool = False) -> None:
        path = os.path.abspath(path)
        if "__pycache__" in path:
            path = "" if writing else importlib.util.source_from_cache(path)
        if not path or path.startswith(self._ignored) or any(kind in path for kind in (".dist-info/", ".egg-info/")):
            return
        if writing:
            self._written.add(path)
        elif path not in self._read:
            self._read[path] = None  # hashing opens it too
            self._read[path] = hash_file(path)

    def stop(self) -> dict[str, str]:
        self._is_on = False
        return self.files

    @property
    def files(self) -> dict[str, str]:
        """Each with its hash when it was first read. What the env writes itself, such as a log, is no input."""
        return {path: digest for path, digest in list(self._read.items()) if digest and path not in self._written}
