"""The errors that sweeprun raises on purpose. Their messages are written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class SweeprunError(Exception):
    """Base of all of sweeprun's own errors."""


class UsageError(SweeprunError, ValueError):
    """The request cannot be carried out as given, and nothing was started."""


class InvalidRobot(SweeprunError):
    """One robot cannot be scored. A sweep turns this into an `invalid` record."""


class NoMatch(InvalidRobot):
    """A pattern fits none of a robot's names."""


class OutOfMemory(SweeprunError):
    """It says nothing about the robot, so it must not be remembered against it."""


def too_many_processes() -> SweeprunError:
    return SweeprunError(
        "this machine lets sweeprun start no more processes or threads. Raise `ulimit -u`, or end some of yours."
    )


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a misspelt key: it suggests the nearest name, or else lists them all."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    if nearest:
        return UsageError(f"unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    return UsageError(f"unknown {kind} {name!r}. Known: {', '.join(names) or 'none'}.")
