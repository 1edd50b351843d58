"""Keeping a copy of a folder on another machine: what has changed here, and how to apply that there."""

import contextlib
import os
import secrets
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from sweeprun.store.atomic import TEMPORARY_SUFFIX

# Bounds a message, and so the memory that a large file takes on its way through the scheduler.
PIECE_BYTES = 4 * 2**20
# A file that keeps changing is sent again at no more than this rate.
_RESENT_BYTES_PER_S = 2**20


class Change(NamedTuple):
    kind: Literal["more", "keep", "discard", "remove", "log"]
    name: str
    content: bytes = b""


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    """Tells one content of a file from the next."""
    return status.st_ino, status.st_mtime_ns, status.st_size


def pieces_of(path: Path, name: str) -> Iterator[Change]:
    """The last piece says `keep`, or `discard` if the file was written to while it was read."""
    with path.open("rb") as file:
        before = os.fstat(file.fileno())
        while before.st_size - file.tell() > PIECE_BYTES and (piece := file.read(PIECE_BYTES)):
            yield Change("more", name, piece)
        rest = file.read(PIECE_BYTES)
        yield Change("keep" if _stamp(os.fstat(file.fileno())) == _stamp(before) else "discard", name, rest)


class Original:
    """A folder that a process writes in. The copy is taken to be up to date at first."""

    def __init__(self, folder: Path, *, ignoring: Collection[str], last: str) -> None:
        self._folder, self._ignored, self._last = folder, ignoring, last
        self._copied = self._scan()
        self._not_before: dict[str, float] = {}
        self._missing: set[str] = set()

    def _scan(self) -> dict[str, tuple[int, int, int]]:
        found = {}
        for parent, _, names in os.walk(self._folder):
            prefix = f"{parent}/"[len(str(self._folder)) + 1 :]
            for name in names:
                if prefix + name in self._ignored or (name.startswith(".") and name.endswith(TEMPORARY_SUFFIX)):
                    continue
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((status := os.stat(f"{parent}/{name}")).st_mode):
                        found[prefix + name] = _stamp(status)
        return found

    def changes(self, *, final: bool) -> Iterator[Change]:
        """With `final` the process has ended, and nothing is left for later."""
        present = self._scan()
        last = present.pop(self._last, None)
        for name, stamp in present.items():
            if self._copied.get(name) != stamp and (final or time.monotonic() >= self._not_before.get(name, 0)):
                yield from self._send(name, stamp)
        # A scan can miss a file that is being rotated, so one absence does not prove that it is gone.
        missing = self._copied.keys() - present.keys()
        for name in missing if final else missing & self._missing:
            del self._copied[name]
            yield Change("remove", name)
        self._missing = missing
        if final and last:
            yield from self._send(self._last, last)

    def _send(self, name: str, stamp: tuple[int, int, int]) -> Iterator[Change]:
        with contextlib.suppress(FileNotFoundError, PermissionError, IsADirectoryError):
            for piece in pieces_of(self._folder / name, name):
                if piece.kind == "keep":
                    self._copied[name] = stamp
                    self._not_before[name] = time.monotonic() + stamp[-1] / _RESENT_BYTES_PER_S
                yield piece


class Copy:
    """A folder that changes are applied to. Each file appears whole or not at all."""

    def __init__(self, folder: Path, *, durable: bool = False, fleeting: Collection[str] = ()) -> None:
        self._folder, self._durable, self._fleeting = folder, durable, fleeting
        self._partial = folder / f".arriving.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}"

    def apply(self, change: Change) -> None:
        if change.name.startswith("/") or ".." in change.name.split("/"):
            raise OSError(f"{change.name} lies outside its folder")
        path = self._folder / change.name
        if change.kind == "discard":
            self.abandon()
        elif change.kind == "remove":
            path.unlink(missing_ok=True)
        else:
            with self._partial.open("ab") as file:
                file.write(change.content)
                if change.kind == "keep" and self._durable and path.name not in self._fleeting:
                    file.flush()
                    os.fsync(file.fileno())
        if change.kind == "keep":
            path.parent.mkdir(parents=True, exist_ok=True)
            self._partial.replace(path)

    def abandon(self) -> None:
        """Drop a file of which only a part has come."""
        with contextlib.suppress(OSError):
            self._partial.unlink()
