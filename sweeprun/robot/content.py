"""Reads and hashes files, remembering those that many robots share."""

import errno
import hashlib
import os
import stat
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from sweeprun.robot.limits import MIB

CACHE_BYTES = 256 * MIB
CACHE_FILES = 2048
# File times are coarse: a file this young could change again and keep the same stat.
SETTLING_SECONDS = 2.0


@dataclass(frozen=True)
class Content:
    """The bytes of one file, with their hash."""

    sha256: str
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(hashlib.sha256(data).hexdigest(), data)


def read_file(path: str, limit: int) -> bytes:
    """A regular file of at most `limit` bytes. Anything else raises OSError, and nothing blocks."""
    _stat_regular_file(path, limit)
    # The path may have become a pipe since the stat.
    with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        return file.read() or b""


def _stat_regular_file(path: str, limit: int) -> os.stat_result:
    try:
        status = os.stat(path)
    except ValueError as error:
        raise OSError(errno.EINVAL, "no file can have such a name") from error
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is a pipe, socket or device, not a regular file")
    if status.st_size > limit:
        raise OSError(errno.EFBIG, f"it is larger than the limit of {limit // MIB} MiB")
    return status


class _Remembered(NamedTuple):
    fingerprint: tuple[int, ...] | None  # None until the file has settled
    content: Content


class ContentCache:
    """The most recently used files, each read again only when its stat changes."""

    def __init__(self) -> None:
        self._files: OrderedDict[str, _Remembered] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def read(self, path: str, limit: int) -> Content:
        status = _stat_regular_file(path, limit)
        fingerprint = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        with self._lock:
            known = self._files.get(path)
            if known and known.fingerprint == fingerprint:
                self._files.move_to_end(path)
                return known.content
        settled = time.time() - status.st_ctime > SETTLING_SECONDS
        data = read_file(path, limit)
        content = known.content if known and known.content.data == data else Content.of(data)
        self._remember(path, _Remembered(fingerprint if settled else None, content))
        return content

    def _remember(self, path: str, remembered: _Remembered) -> None:
        with self._lock:
            if replaced := self._files.pop(path, None):
                self._bytes -= len(replaced.content.data)
            self._files[path] = remembered
            self._bytes += len(remembered.content.data)
            while len(self._files) > CACHE_FILES or (self._bytes > CACHE_BYTES and len(self._files) > 1):
                self._bytes -= len(self._files.popitem(last=False)[1].content.data)


shared_files = ContentCache()
