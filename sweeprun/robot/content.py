"""Reads and hashes files, remembering those that many robots share."""

import errno
import hashlib
import os
import stat
import time
from dataclasses import dataclass, field
from typing import Self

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


_remembered: dict[tuple[int, ...], Content] = {}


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


def read_shared(path: str, limit: int) -> Content:
    """Read again only when its stat changes."""
    status = _stat_regular_file(path, limit)
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if known := _remembered.get(stamp):
        return known
    has_settled = time.time() - status.st_ctime > SETTLING_SECONDS
    content = Content.of(read_file(path, limit))
    if has_settled:
        if len(_remembered) >= CACHE_FILES or sum(len(each.data) for each in [*_remembered.values()]) > CACHE_BYTES:
            _remembered.clear()
        _remembered[stamp] = content
    return content
