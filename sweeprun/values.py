"""Values as people type and read them: 200k, 15m, 0-3,8 and KEY=VALUE."""

import ast
import json
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from os import PathLike, fspath
from typing import Any

from sweeprun.errors import UsageError, unknown_name

_COUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?)\s*([kmb]?)")
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)\s*([smhd]?)")
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::00)?)?\s*(am|pm)?")
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_MAX_CPU = 65535
# Control characters, the overrides that reverse text, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def is_number(value: object) -> bool:
    is_too_large = isinstance(value, int) and value.bit_length() > 1000  # for a float
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not is_too_large


def finite_or_none(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def unquoted(value: Any) -> Any:
    """A number that a job file gives as text."""
    return parse_literal(value) if isinstance(value, str) else value


def parse_count(name: str, value: Any, minimum: int = 1) -> int:
    count = value
    if isinstance(value, str) and (match := _COUNT.fullmatch(value.strip().lower().replace("_", ""))):
        count = Decimal(match[1]) * {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}[match[2]]
    if not (is_number(count) or isinstance(count, Decimal)) or not minimum <= count < 2**62 or count % 1:
        raise UsageError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(count)


def parse_duration(name: str, value: Any) -> float:
    seconds = value
    if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip().lower())):
        seconds = float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]
    if not is_number(seconds) or not 0 < seconds < math.inf:
        raise UsageError(f"{name} must be a time above zero, such as 90, 90s, 15m or 8h, not {value!r}.")
    return float(seconds)


def parse_deadline(name: str, value: Any) -> float:
    """As Unix time. HH:MM is its next occurrence here, and anything else is a duration from now."""
    if isinstance(value, datetime):
        return value.timestamp()
    clock = _CLOCK.fullmatch(value.strftime("%H:%M") if isinstance(value, time_of_day) else str(value).strip().lower())
    if clock and (clock[2] or clock[3]):
        hour, minute = int(clock[1]), int(clock[2] or 0)
        if hour > (12 if clock[3] else 24) or minute > 59:
            raise UsageError(f"{name} {value} is no time of day. Write it as 07:00, or a duration as 8h.")
        hour, now = hour % 12 + 12 * (clock[3] == "pm") if clock[3] else hour % 24, datetime.now()
        then = now.replace(hour=hour, minute=minute, second=0, microsecond=0)
        return (then if then > now else then + timedelta(days=1)).timestamp()
    if isinstance(value, str) and not value.strip()[-1:].isalpha():
        raise UsageError(f"{name} must be a time of day such as 07:00, or a duration such as 8h, not {value!r}.")
    return datetime.now().timestamp() + parse_duration(name, value)


def clock_text(moment: float) -> str:
    """With the day, if that is not within a day from now."""
    then = datetime.fromtimestamp(moment)
    return f"{then:%H:%M}" if then - datetime.now() < timedelta(hours=23) else f"{then:%H:%M on %d %b}"


def eta_text(seconds: float) -> str:
    return f"{clock_text(datetime.now().timestamp() + seconds)}, in {format_duration(max(1, round(seconds)))}"


def parse_flag(name: str, value: Any) -> bool:
    if isinstance(value := unquoted(value), bool) or (is_number(value) and value in (0, 1)):
        return bool(value)
    raise UsageError(f"{name} must be true or false, not {value!r}.")


def parse_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    if str(value).lower() not in choices:
        raise unknown_name(name, str(value), choices)
    return str(value).lower()


def parse_cpu_list(value: Any) -> tuple[int, ...]:
    parts = value if isinstance(value, Iterable) and not isinstance(value, str) else str(value).split(",")
    cpus: set[int] = set()
    for part in parts:
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", str(part).strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _MAX_CPU:
            cpus.clear()
            break
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if not cpus:
        raise UsageError(f"cpus must be a list such as 0-3,8, not {value!r}.")
    return tuple(sorted(cpus))


def parse_assignments(
    flag: str, assignments: Iterable[str], read: Callable[[str], Any] | None = None
) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise UsageError(f"{flag} takes KEY=VALUE, not {assignment!r}.")
        if key in values:
            raise UsageError(f"{flag} gives {key} twice. Keep one.")
        values[key] = (read or parse_literal)(text)
    return values


def parse_literal(text: str) -> Any:
    """A number, true, false, none, a list such as 0.2,inf, or JSON. Anything else stays text."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for read in (int, float, json.loads, ast.literal_eval):
        try:
            return read(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    if "," in text:
        items = [parse_literal(item) for item in text.strip("()[]").split(",")]
        if all(is_number(item) for item in items):
            return items
    return text


def to_strict_json(name: str, value: Any) -> Any:
    """The value in plain JSON types. Infinity, which JSON lacks, becomes the text "inf" or "-inf"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        if math.isnan(value):
            raise UsageError(f"{name} is NaN. Give a number.")
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, list | tuple):
        return [to_strict_json(name, item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_strict_json(f"{name}.{key}", item) for key, item in value.items()}
    raise UsageError(f"{name} must be made of numbers, text, lists and dicts, not {type(value).__name__}.")


def from_strict_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_strict_json(item) for item in value]
    if isinstance(value, dict):
        return {key: from_strict_json(item) for key, item in value.items()}
    return float(value) if value in ("inf", "-inf") else value


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def count_text(count: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def named_score(name: str, value: float | None, unit: str = "") -> str:
    """A formula gets an equals sign, or its value would read as a part of it."""
    sign = " =" if re.search(r" [-+*/] | if ", name) else ""
    return f"{name}{sign} {score_text(value) or 'null'} {unit}".rstrip()


def score_text(value: float | None) -> str:
    if value is None:
        return ""
    if abs(value) >= 1e7 or 1e-4 <= abs(value) < 0.1:
        return f"{value:.{3 if abs(value) > 1 else 2}g}"
    return f"{value:z.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2}f}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """As in "a, b and c"."""
    shown = [*names] if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
