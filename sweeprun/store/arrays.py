"""Nested data with numpy arrays in it, as an .npz file: JSON for the structure, and never a pickle."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from sweeprun.store.atomic import write_atomically

_STRUCTURE, _REFERENCE = "structure", "__array__"


def write_arrays(path: Path, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = value
        return {_REFERENCE: name}

    structure = json.dumps(content, default=set_aside).encode()
    arrays[_STRUCTURE] = np.frombuffer(structure, np.uint8)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    write_atomically(path, file.getvalue())


def read_arrays(path: Path) -> dict[str, Any] | None:
    """None if the file is damaged: each member of the zip has a checksum."""
    file = io.BytesIO(path.read_bytes())
    try:
        with np.load(file, allow_pickle=False) as arrays:
            if arrays.zip.testzip() is not None:
                return None
            content: dict[str, Any] = json.loads(
                arrays[_STRUCTURE].tobytes(),
                object_hook=lambda item: arrays[item[_REFERENCE]] if _REFERENCE in item else item,
            )
    except Exception:  # zipfile and numpy raise many kinds of error on bad bytes
        return None
    return content
