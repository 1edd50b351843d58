"""The user's own files that go into a run's id: finding which they are, and noticing when one has changed."""

import ast
import contextlib
import hashlib
import importlib.util
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/lib", "/usr/share", "/var/cache")
_WRITING = os.O_WRONLY | os.O_RDWR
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


def library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")]
    return tuple(os.path.join(folder, "") for folder in (*folders, *site.getsitepackages(), site.getusersitepackages()))


class ReadWatch:
    """Which of them an env reads. Python's audit hooks tell; what C code opens by itself stays unseen."""

    def __init__(self, *ignored: Path) -> None:
        caches = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), os.getenv("SWEEPRUN_CACHE_DIR")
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


def imports_in(source: bytes, folder: Path, roots: list[Path]) -> Iterator[Path]:
    """The files that the import statements of a module in that folder may run, with their packages' own."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # its run will say what is wrong
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                places = [folder.joinpath(*[".."] * (node.level - 1))] if node.level else roots
                yield from module_files(f"{node.module or ''}.{alias.name}".lstrip("."), places)


def module_files(name: str, roots: Iterable[Path]) -> list[Path]:
    """From the first folder that has any."""
    parts = name.split(".")
    names = ["/".join(parts[: end + 1]) + ending for end in range(len(parts)) for ending in (".py", "/__init__.py")]
    found = ([root / each for each in names if os.path.isfile(root / each)] for root in roots)
    return [] if parts[0] == "sweeprun" else next(filter(None, found), [])


def own_folders() -> list[Path]:
    """Where Python looks for modules that are no installed library."""
    libraries = library_folders()
    return [Path.cwd(), *(Path(each) for each in sys.path if each and not f"{each}/".startswith(libraries))]


def imported_by(script: Path) -> list[str]:
    """With the script itself. Paths start from the working folder where they can, so that a project can move."""
    roots, files = [script.resolve().parent, *own_folders()], [script.resolve()]
    for file in files:
        with contextlib.suppress(OSError):
            files += {each.resolve() for each in imports_in(file.read_bytes(), file.parent, roots)}.difference(files)
    return sorted(str(file).removeprefix(os.path.join(os.getcwd(), "")) for file in files)
