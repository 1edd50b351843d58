"""The user's own source files that go into a run's id."""

import hashlib
import os
import re
from collections.abc import Mapping
from functools import lru_cache

_MOST_READ = 2**22


@lru_cache(maxsize=256)
def _hash(path: str, modified_ns: int, size: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_file(path: str) -> str | None:
    try:
        status = os.stat(path)
        return _hash(os.path.abspath(path), status.st_mtime_ns, status.st_size) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None


def changed_file(sources: Mapping[str, str]) -> str | None:
    # A file that is absent is no change: on a cluster's worker the same code may lie elsewhere.
    return next((path for path, digest in sources.items() if hash_file(path) not in (None, digest)), None)


def require_unchanged(sources: Mapping[str, str]) -> None:
    """Or a score from the new code would be filed under the old code's id."""
    if path := changed_file(sources):
        raise RuntimeError(f"{path} was edited after the launch. Launch again to train with the new code.")


def mentions(path: str, word: str) -> bool:
    try:
        with open(path, "rb") as file:
            return re.search(rb"\b%s\b" % re.escape(word.encode()), file.read(_MOST_READ)) is not None
    except OSError:
        return False
