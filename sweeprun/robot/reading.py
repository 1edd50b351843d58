"""How a robot's file is read: `--package`, `--up`, `--forward` and `--passive`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sweeprun.errors import UsageError

_AXES = ("x", "y", "z", "-x", "-y", "-z")


def vector_of(axis: str) -> tuple[float, ...]:
    return tuple((-1.0 if axis.startswith("-") else 1.0) * axis.endswith(name) for name in "xyz")


def _axis(name: str, value: Any) -> str | None:
    if value is None:
        return None
    axis = str(value).lower().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-").strip().removeprefix("+")
    if axis not in _AXES:
        raise UsageError(f"--{name} must be one of the file's axes ({', '.join(_AXES)}), not {value!r}.")
    return axis


def _patterns(value: Any) -> tuple[str, ...]:
    texts = value if isinstance(value, list | tuple) else () if value is None else [value]
    patterns = {part.strip() for text in texts for part in (text.split(",") if isinstance(text, str) else [""])}
    if "" in patterns:
        raise UsageError(f"--passive takes patterns of joints' names, as in '*_knee', not {value!r}.")
    return tuple(sorted(patterns))


def _folders(value: Any) -> dict[str, str]:
    table = {} if value is None else value
    if not isinstance(table, Mapping) or not all(at and isinstance(at, str | os.PathLike) for at in table.values()):
        raise UsageError(f"package must be a table of names and folders, not {value!r}.")
    return {name: os.path.abspath(os.path.expanduser(at)) for name, at in table.items()}


@dataclass(frozen=True)
class Reading:
    """It takes values as people write them, and holds them checked and in one form."""

    package: Mapping[str, str] = field(default_factory=dict)  # where a URDF's packages are
    up: str | None = None  # by default, this and `forward` are worked out from the robot
    forward: str | None = None
    passive: tuple[str, ...] = ()  # patterns of the joints that have no motor

    def __post_init__(self) -> None:
        object.__setattr__(self, "package", _folders(self.package))
        object.__setattr__(self, "up", _axis("up", self.up))
        object.__setattr__(self, "forward", _axis("forward", self.forward))
        object.__setattr__(self, "passive", _patterns(self.passive))
        if self.up and self.forward and self.up[-1] == self.forward[-1]:
            raise UsageError(f"--up {self.up} and --forward {self.forward} lie on one axis. Correct one of them.")

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> "Reading":
        return cls(**{name: keywords[name] for name in READING_NAMES if name in keywords})

    @property
    def overrides(self) -> dict[str, Any]:
        """Those that were given, of the ones that make another body of the same files."""
        given = {"up": self.up, "forward": self.forward, "passive": list(self.passive)}
        return {name: value for name, value in given.items() if value}


READING_NAMES = tuple(each.name for each in fields(Reading))
