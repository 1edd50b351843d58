"""Writing a file so that a crash at any moment leaves the old content or the new, never a mixture."""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

TEMPORARY_SUFFIX = ".partial"
_SEAL_START = b'{"sha256": "'
_SEAL_LENGTH = len(_SEAL_START) + 64 + len(b'", ')


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """With `durable` the new content also survives a power cut."""
    # Not named after the file, whose name may already be as long as a name can be.
    temporary = path.parent / f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
    try:
        with temporary.open("xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise
    if durable:
        sync_folder(path.parent)


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """The first, which names the others, comes last."""
    for name, data in reversed(files.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, data, durable=False)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems cannot
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: Any, *, durable: bool = True) -> None:
    write_atomically(path, json.dumps(content, allow_nan=False).encode() + b"\n", durable=durable)


def append_lines(path: Path, lines: Iterable[Any]) -> None:
    """Of JSON. A crash may cut the last one short."""
    if text := "".join(json.dumps(line, allow_nan=False) + "\n" for line in lines):
        with path.open("a") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())


def read_json(path: Path) -> dict[str, Any] | None:
    """None for a file that is missing or is no JSON object."""
    return _parse(_read(path))


def write_sealed(path: Path, content: dict[str, Any], bulky: str | None = None, *, durable: bool = True) -> None:
    """Ordinary JSON whose first field is the SHA-256 of the bytes that follow it.

    The field named `bulky` is given as JSON text. It gets the second line, so a reader can put off parsing it.
    """
    text = json.dumps({name: value for name, value in content.items() if name != bulky}, allow_nan=False)
    rest = (text[1:-1] + (f',\n"{bulky}": {content[bulky]}' if bulky else "") + "}\n").encode()
    write_atomically(path, _seal(rest) + rest, durable=durable)


def read_sealed(path: Path, bulky: str | None = None) -> tuple[dict[str, Any] | None, bool]:
    """The content, and whether it is still as it was written. The field named `bulky` stays JSON text."""
    data = _read(path)
    intact = data[:_SEAL_LENGTH] == _seal(data[_SEAL_LENGTH:])
    head, found, tail = data.partition(f',\n"{bulky}": '.encode())
    if bulky and intact and found:
        return {**json.loads(head + b"}"), bulky: tail[:-2].decode()}, True
    return _parse(data), intact


def _seal(rest: bytes) -> bytes:
    return _SEAL_START + hashlib.sha256(rest).hexdigest().encode() + b'", '


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def _parse(data: bytes) -> dict[str, Any] | None:
    try:
        content = json.loads(data) if data else None
    except ValueError:
        return None
    return content if isinstance(content, dict) else None


def digest_of(content: Any) -> str:
    """A hash of JSON-like content that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()
