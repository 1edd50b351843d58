"""A task's kwargs: each has a default, and a reader that checks a given value and makes it canonical."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.values import is_number, parse_choice, parse_count, parse_flag, to_strict_json, unquoted

Reader = Callable[[str, Any], Any]

# gymnasium.make takes this itself, for any env.
TIME_LIMIT = "max_episode_steps"


class Need(NamedTuple):
    """What the other kwargs must be for one to have an effect. `reward` is among them, as true or false."""

    is_met: Callable[[Mapping[str, Any]], Any]
    otherwise: str  # follows "NAME does nothing"


class Kwarg(NamedTuple):
    default: Any
    read: Reader
    pays: bool = False  # it changes the reward, and nothing else
    needs: tuple[Need, ...] = ()


def _number_that(holds: Callable[[float], bool], wanted: str) -> Reader:
    def read(name: str, value: Any) -> float:
        if not is_number(value := unquoted(value)) or not holds(value):
            raise UsageError(f"{name} must be {wanted}, not {value!r}.")
        return float(value)

    return read


number = _number_that(math.isfinite, "a number")
positive = _number_that(lambda value: 0 < value < math.inf, "a number above zero")
non_negative = _number_that(lambda value: 0 <= value < math.inf, "a number, zero or more")
fraction = _number_that(lambda value: 0 <= value < 1, "a fraction from 0 to below 1")
count: Reader = parse_count
flag: Reader = parse_flag


def whole_between(low: int, high: int) -> Reader:
    read = _number_that(lambda value: low <= value <= high and value % 1 == 0, f"a whole number from {low} to {high}")
    return lambda name, value: int(read(name, value))


def between(low: float, high: float) -> Reader:
    return _number_that(lambda value: low <= value <= high, f"a number from {low:g} to {high:g}")


def positive_up_to(high: float) -> Reader:
    return _number_that(lambda value: 0 < value <= high, f"a number above zero and up to {high:g}")


def one_of(*choices: str) -> Reader:
    return lambda name, value: parse_choice(name, value, choices)


def some_of(*choices: str) -> Reader:
    """A list, or names between commas. It becomes the latter, in the order of the choices."""

    def read(name: str, value: Any) -> str:
        words = value if isinstance(value, list) and value else str(value).split(",")
        chosen = {parse_choice(name, str(word).strip().lower(), choices) for word in words}
        return ",".join(choice for choice in choices if choice in chosen)

    return read


def or_else(read: Reader, *words: str | None) -> Reader:
    """Also takes these words, or None, which people may have written as "none"."""

    def read_either(name: str, value: Any) -> Any:
        word = value.lower() if isinstance(value, str) else value
        word = None if word == "none" else word
        return word if isinstance(word, str | None) and word in words else read(name, value)

    return read_either


def text(name: str, value: Any) -> str:
    if not isinstance(value, str | int) or isinstance(value, bool) or not str(value).strip():
        raise UsageError(f"{name} must be a name, not {value!r}.")
    return str(value)


def name_or_index(name: str, value: Any) -> str | int:
    return value if isinstance(value, str) else parse_count(name, value)


def bounds(name: str, value: Any) -> Any:
    if not (isinstance(value, list) and len(value) == 2 and all(map(is_number, value))) or value[0] > value[1]:
        raise UsageError(f"{name} must be LOW,HIGH such as 0.2,1.6 or 0.7,inf, not {value!r}.")
    return to_strict_json(name, [float(bound) for bound in value])


def or_range(read: Reader) -> Reader:
    """Also takes LOW:HIGH, or a list of the two."""

    def read_either(name: str, value: Any) -> Any:
        ends = value.split(":") if isinstance(value, str) else value if isinstance(value, list) else [value]
        ends = [read(name, end) for end in ends]
        if not 1 <= len(ends) <= 2 or ends[0] > ends[-1]:
            raise UsageError(f"{name} must be a number, or LOW:HIGH, not {value!r}.")
        return ends if ends[0] < ends[-1] else ends[0]

    return read_either


def angles(name: str, value: Any) -> str:
    """PATTERN:ANGLE,... or a table of the same. It stays text, since later patterns override earlier ones."""
    pairs = value.items() if isinstance(value, dict) else [pair.rpartition(":")[::2] for pair in str(value).split(",")]
    if not all(pattern.strip() and is_number(unquoted(angle)) for pattern, angle in pairs):
        raise UsageError(
            f"{name} must be PATTERN:ANGLE,... in radians, as in '*_thigh:0.8,*_calf:-1.5', not {value!r}."
        )
    return ",".join(f"{pattern.strip()}:{number(name, angle)}" for pattern, angle in pairs)
