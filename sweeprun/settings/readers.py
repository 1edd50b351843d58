"""Checking one field of `Settings` or `Options`."""

import os
from collections.abc import Mapping
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.values import parse_count


def flag_of(name: str) -> str:
    return "--" + name.replace("env_kwargs", "env-kwarg").replace("_", "-")


def read_field(instance: object, name: str, reader: Any, *, optional: bool = False, **keywords: Any) -> None:
    value = getattr(instance, name)
    if value is not None or not optional:
        object.__setattr__(instance, name, reader(name, value, **keywords))


def read_text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip() or "\0" in os.fspath(value):
        raise UsageError(f"{name} must be text that is not empty, not {value!r}.")
    return str(os.fspath(value))


def read_table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise UsageError(f"{name} must be a table of names and values, not {value!r}.")
    return dict(value or {})


def parse_total(name: str, text: str, had: int) -> int:
    """+N more than it had, or N in all."""
    return had * text.startswith("+") + parse_count(name, text.lstrip("+"))
