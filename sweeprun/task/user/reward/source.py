"""A reward's file, as the launcher sees it: read and frozen, but never run."""

import ast
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.encoding import to_utf8
from sweeprun.errors import UsageError
from sweeprun.store.layout import JobFolder

DEFAULT_FUNCTION = "reward"


def split_reward(text: str) -> tuple[str, str]:
    """FILE[:FUNCTION]"""
    path, _, function = text.rpartition(":")
    return (path, function) if path and function.isidentifier() else (text, DEFAULT_FUNCTION)


class RewardSource(NamedTuple):
    data: bytes
    function: str

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data + b"\0" + self.function.encode()).hexdigest()

    @property
    def draws_at_random(self) -> bool:
        words = (getattr(node, field, None) for node in _nodes_of(self.data) for field in ("attr", "id", "module"))
        return any("random" in word for word in words if word)

    @property
    def reads_contacts(self) -> bool:
        return b"contact" in self.data


def stored_at(text: str) -> str:
    """Within a job's folder."""
    return f"{JobFolder.REWARD}/{os.path.basename(split_reward(text)[0])}"


def with_reward(kwargs: Mapping[str, Any], text: str | None, folder: JobFolder) -> Mapping[str, Any]:
    """An env's kwargs in a job, where the reward is the copy in the job's folder."""
    return {**kwargs, "reward": f"{folder.path / stored_at(text)}:{split_reward(text)[1]}"} if text else kwargs


def _nodes_of(data: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(data)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _imported(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


def read_reward(text: str) -> RewardSource:
    """A file that does not parse is let through: it fails its own runs, and not a launch of a hundred others."""
    path, function = split_reward(text)
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"--reward: {path} cannot be read: {error.strerror}.") from None
    source = RewardSource(to_utf8(data), function)
    for module in _imported(_nodes_of(source.data)):
        beside = (os.path.join(folder, module) for folder in (os.path.dirname(path), "."))
        if module != "sweeprun" and any(os.path.isfile(at + end) for at in beside for end in (".py", "/__init__.py")):
            raise UsageError(
                f"--reward: {path} imports your {module}, but only the one file is kept. Copy that code in."
            )
    return source
