"""The user's own source files that go into a run's id."""

import contextlib
import hashlib
import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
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
    return next((path for path, digest in sources.items() if not (hash_file(path) or digest).startswith(digest)), None)


def require_unchanged(sources: Mapping[str, str]) -> None:
    """Or a score from the new code would be filed under the old code's id."""
    if path := changed_file(sources):
        raise RuntimeError(f"{path} was edited after the launch. Launch again to train with the new code.")
    for path in (path for path in sources if not os.path.exists(path)):
        if (copy := next(filter(os.path.isfile, _other_places(path)), None)) and hash_file(copy) != sources[path]:
            raise RuntimeError(f"{copy} differs from the launcher's {path}. Put the same code on every machine.")


def _other_places(path: str) -> Iterator[str]:
    """Where a cluster's worker may have that file: under its own working folder, or among the modules that it finds."""
    parts = path.strip("/").split("/")
    for top, *below in (parts[start:] for start in range(len(parts))):
        yield os.path.join(top, *below)
        name = top if below else top.removesuffix(".py")
        with contextlib.suppress(ValueError):  # __main__ may have no spec
            if name.isidentifier() and (spec := importlib.util.find_spec(name)):
                homes = spec.submodule_search_locations or ()
                yield from (os.path.join(home, *below) for home in homes) if below else [spec.origin or ""]


def mentions(path: str, word: str) -> bool:
    try:
        with open(path, "rb") as file:
            return re.search(rb"\b%s\b" % re.escape(word.encode()), file.read(_MOST_READ)) is not None
    except OSError:
        return False
