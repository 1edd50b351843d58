"""The user's own modules that a script imports, found without running it."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from sweeprun.task.user.reads import library_folders


def _imports(file: Path, roots: list[Path]) -> Iterator[Path]:
    """The files that its import statements may run, with their packages' own."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):  # its run will say what is wrong
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                places = [file.parent.joinpath(*[".."] * (node.level - 1))] if node.level else roots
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
        files += {each.resolve() for each in _imports(file, roots)}.difference(files)
    return sorted(str(file).removeprefix(os.path.join(os.getcwd(), "")) for file in files)
