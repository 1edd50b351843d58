"""Checking settings. A field is `Annotated` with its reader, which gets its name and the value that was given."""

import os
from collections.abc import Mapping
from dataclasses import Field, fields
from functools import partial
from typing import Annotated, Any

from sweeprun.errors import UsageError
from sweeprun.values import parse_count, parse_flag

Flag = Annotated[bool, parse_flag]
Count = Annotated[int, parse_count]
CountOrZero = Annotated[int, partial(parse_count, minimum=0)]


def flag_of(name: str) -> str:
    return "--" + name.replace("env_kwargs", "env-kwarg").replace("_", "-")


def read_field(field: Field[Any], value: Any) -> Any:
    """It may be None only where that is its default."""
    if value is not None or field.default is not None:
        for reader in getattr(field.type, "__metadata__", ()):
            value = reader(field.name, value)
    return value


def read_fields(instance: Any) -> None:
    for field in fields(instance):
        object.__setattr__(instance, field.name, read_field(field, getattr(instance, field.name)))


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
