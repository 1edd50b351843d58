"""The parameters of a search, and their ranges."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeprun.design.order import SCALED_KINDS, Change, read_change
from sweeprun.errors import UsageError, unknown_name
from sweeprun.values import is_number, parse_literal, to_strict_json

_GRID_POINTS = 5
_EDGE = 0.03  # of a range
MOST_GRID_POINTS = 100_000
_DASHED_RANGE = re.compile(r"\s*-?[\d.,]+\s*(-|\u2013|\.\.+|to)\s*-?[\d.,]+\s*")
_DECIMAL_COMMAS = re.compile(r"[-\d.,\s]+:[-\d.,\s]+(:log)?")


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

    def coordinates(self, value: float) -> list[float]:
        return [self.share(value)]

    def at(self, share: float) -> Any:
        """With four digits, or else whole."""
        high = self.high + self.is_whole
        value = self.low * (high / self.low) ** share if self.log else self.low + share * (high - self.low)
        return min(self.high, max(self.low, math.floor(value) if self.is_whole else float(f"{value:.4g}")))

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

    def coordinates(self, value: Any) -> list[float]:
        return [float(value == each) for each in self.values]

    def grid(self) -> list[Any]:
        return list(self.values)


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
    if isinstance(given, str) and (_DASHED_RANGE.fullmatch(given) or _DECIMAL_COMMAS.fullmatch(given)):
        raise UsageError(f"--vary {name}={given} looks like a range. Write it as LOW:HIGH with points, as in 0.1:0.4.")
    values = to_strict_json(name, list(map(parse_literal, given.split(","))) if isinstance(given, str) else given)
    values = values if isinstance(values, list) else [values]
    if not values or "" in values or any(isinstance(value, list | dict) for value in values):
        raise UsageError(f"--vary {name} must be a range, or a list of numbers or words, not {given!r}.")
    return Choices(tuple(dict.fromkeys(values)))


def read_space(vary: Any, *, scales: bool) -> tuple[Space, dict[str, Change]]:
    """Each is text as --vary takes it; or a tuple, for a range; or a list, for choices.

    Both are by plain name. With `scales`, a kind without a pattern is a change too, and no template's parameter.
    """
    if not isinstance(vary, Mapping) or not vary:
        raise UsageError(
            'there is nothing to vary. Add --vary "length:*_thigh=0.8:1.3", or for a template thigh=0.1:0.4.'
        )
    space, changes = Space(), dict[str, Change]()
    for key, given in vary.items():
        name, dimension = str(key), _dimension(key, given)
        if ":" in name or (scales and name in SCALED_KINDS):
            change = read_change(name)
            changes[name := change.plain_name], dimension = change, _factors(key, change, dimension)
        if not name.isidentifier():
            raise UsageError(f"--vary {name!r} must be a name of letters, digits and _.")
        if name in space:
            raise UsageError(f"--vary {key} has the plain name {name}, as another has. Change one's pattern.")
        space[name] = dimension
    return space, changes


def _factors(name: str, change: Change, dimension: Range | Choices) -> Range | Choices:
    if change.kind == "motor":
        return Choices(tuple(map(str, dimension.grid())))
    if not all(is_number(value) and value > 0 for value in dimension.grid()):
        raise UsageError(f"--vary {name} takes numbers above zero, as in 0.8:1.3, and not {dimension}.")
    if isinstance(dimension, Range):
        return Range(float(dimension.low), float(dimension.high), dimension.log)
    return dimension


def require_a_small_grid(space: Space) -> None:
    if (points := math.prod(len(dimension.grid()) for dimension in space.values())) > MOST_GRID_POINTS:
        raise UsageError(
            f"this grid has {points:,} points, and the limit is {MOST_GRID_POINTS:,}. Vary less, or sample."
        )


def read_start(start: Any, space: Space, unchanged: dict[str, Any]) -> dict[str, Any] | None:
    """`unchanged` has the values that leave the robot as its file is, which need not be among those tried."""
    if not start:
        return unchanged if unchanged.keys() == space.keys() else None
    if not isinstance(start, Mapping):
        raise UsageError(f"start must be a table of names and values, not {start!r}.")
    start = {read_change(name).plain_name if ":" in name else name: value for name, value in start.items()}
    for name in start.keys() - space.keys():
        raise unknown_name("parameter in --start", name, space)
    values = {}
    for name, dimension in space.items():
        if name in unchanged and name not in start:
            values[name] = unchanged[name]
            continue
        is_fixed = isinstance(dimension, Choices) and len(dimension.values) == 1
        if name not in start and not is_fixed:
            raise UsageError(f"--start needs a value for each parameter. Add --start {name}=VALUE.")
        value = start[name] if name in start else dimension.grid()[0]
        if not dimension.holds(value):
            raise UsageError(f"--start {name}={value} is not among --vary {name}={dimension}. Widen that.")
        values[name] = type(dimension.low)(value) if isinstance(dimension, Range) else value
    return values
