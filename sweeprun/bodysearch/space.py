"""The parameters of a search, and their ranges."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeprun.errors import UsageError, unknown_name
from sweeprun.values import is_number, parse_literal, to_strict_json

_GRID_POINTS = 5
_EDGE = 0.03  # of a range


class Range(NamedTuple):
    low: Any
    high: Any
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int)

    def __str__(self) -> str:
        return f"{self.low}:{self.high}" + ":log" * self.log

    def holds(self, value: Any) -> bool:
        return is_number(value) and self.low <= value <= self.high and not (self.is_whole and value % 1)

    def share(self, value: float) -> float:
        """How far along it a value is, from 0 to 1."""
        low, high, at = (math.log(end) if self.log else end for end in (self.low, self.high, value))
        return float((at - low) / (high - low))

    def grid(self) -> list[Any]:
        shares = (point / (_GRID_POINTS - 1) for point in range(_GRID_POINTS))
        low, high = self.low, self.high
        points = (low * (high / low) ** share if self.log else low + share * (high - low) for share in shares)
        return list(dict.fromkeys(round(at) if self.is_whole else min(high, max(low, at)) for at in points))

    def edge(self, value: float) -> str | None:
        return "low" if self.share(value) <= _EDGE else "high" if self.share(value) >= 1 - _EDGE else None


class Choices(NamedTuple):
    values: tuple[Any, ...]

    def __str__(self) -> str:
        return ",".join(map(str, self.values))

    def holds(self, value: Any) -> bool:
        return value in self.values

    def grid(self) -> list[Any]:
        return list(self.values)

    def edge(self, value: Any) -> str | None:
        return None


Space = dict[str, Range | Choices]


def _range(name: str, parts: list[Any]) -> Range:
    log = parts[2:] == ["log"]
    if len(parts) != 2 + log or not all(is_number(end) and math.isfinite(end) for end in parts[:2]):
        raise UsageError(f"--vary {name} must be LOW:HIGH, LOW:HIGH:log or A,B,C, not {':'.join(map(str, parts))!r}.")
    low, high = parts[:2] if all(isinstance(end, int) for end in parts[:2]) else map(float, parts[:2])
    if not low < high or (log and low <= 0) or not math.isfinite(high - low):
        raise UsageError(f"--vary {name} must go from low to high{', and above zero for log' * log}, not {low}:{high}.")
    return Range(low, high, log)


def _dimension(name: str, given: Any) -> Range | Choices:
    if isinstance(given, tuple) or (isinstance(given, str) and ":" in given and "," not in given):
        return _range(name, list(given if isinstance(given, tuple) else map(parse_literal, given.split(":"))))
    values = to_strict_json(name, list(map(parse_literal, given.split(","))) if isinstance(given, str) else given)
    values = values if isinstance(values, list) else [values]
    if not values or "" in values or any(isinstance(value, list | dict) for value in values):
        raise UsageError(f"--vary {name} must be a range, or a list of numbers or words, not {given!r}.")
    return Choices(tuple(dict.fromkeys(values)))


def read_space(vary: Any) -> Space:
    """Each is text as --vary takes it; or a tuple, for a range; or a list, for choices."""
    if not isinstance(vary, Mapping) or not vary:
        raise UsageError("a search needs something to vary, as in --vary thigh=0.1:0.4.")
    for name in vary:
        if not str(name).isidentifier():
            raise UsageError(f"--vary {name!r} must be a name of letters, digits and _.")
    return {name: _dimension(name, given) for name, given in vary.items()}


def read_start(start: Any, space: Space) -> dict[str, Any] | None:
    if not start:
        return None
    if not isinstance(start, Mapping):
        raise UsageError(f"start must be a table of names and values, not {start!r}.")
    for name in start.keys() - space.keys():
        raise unknown_name("parameter in --start", name, space)
    values = {}
    for name, dimension in space.items():
        is_fixed = isinstance(dimension, Choices) and len(dimension.values) == 1
        if name not in start and not is_fixed:
            raise UsageError(f"--start needs a value for each parameter. Add --start {name}=VALUE.")
        value = start[name] if name in start else dimension.grid()[0]
        if not dimension.holds(value):
            raise UsageError(f"--start {name}={value} is not among --vary {name}={dimension}. Widen that.")
        values[name] = type(dimension.low)(value) if isinstance(dimension, Range) else value
    return values
