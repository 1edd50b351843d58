"""What a training process says of its run: live.json while it works, and outcome.json when it has finished."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from sweeprun.errors import SweeprunError
from sweeprun.flags import Caution, with_cautions
from sweeprun.store.atomic import read_json, write_json

Other = TypeVar("Other", bound="Measurements")

field_names: Callable[[Any], tuple[str, ...]] = cache(lambda kind: tuple(each.name for each in fields(kind)))


def fields_of(value: object, kind: type, /, **changes: Any) -> dict[str, Any]:
    """Those of its fields that `kind` has. Unlike `asdict`, this copies nothing."""
    return {name: getattr(value, name) for name in field_names(kind)} | changes


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What a training measures that reaches its record. docs/output-folder.md explains each field."""

    warnings: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    eprewmean: float | None = None
    eplenmean: float | None = None
    episodes: int | None = None
    recent_return: float | None = None
    curve: list[list[Any]] | str = "[]"  # may stay JSON text: most readers never look at it
    eval_mean: float | None = None
    eval_std: float | None = None
    distance: float | None = None
    reward_parts: dict[str, float | None] | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)
    starts: dict[str, Any] | None = None
    shortcuts: dict[str, Any] | None = None
    unstable_steps: int | None = None
    steps: int | None = 0
    updates: int | None = 0
    engine: str | None = None
    host: str | None = None
    pid: int | None = None
    cpus: list[int] | None = None
    torch_threads: int | None = None
    versions: dict[str, str] | None = None
    wall_s: float | None = None
    rollout_s: float | None = None
    update_s: float | None = None
    steps_per_s: float | None = None
    peak_rss_mb: float | None = None
    resumed_from: int = 0


@dataclass(frozen=True, kw_only=True)
class Measurements(Figures):
    read_files: dict[str, str] = field(default_factory=dict)  # that its env read, beyond those in its id
    first_step_at: float | None = None  # Unix time

    def warned(self, cautions: Iterable[Caution]) -> Self:
        warnings, flags = with_cautions(self.warnings, self.flags, cautions)
        return replace(self, warnings=warnings, flags=flags)

    def warned_by(self, other: "Measurements") -> Self:
        warnings, flags = dict.fromkeys(self.warnings + other.warnings), dict.fromkeys(self.flags + other.flags)
        return replace(self, warnings=[*warnings], flags=[*flags])

    def as_kind(self, kind: type[Other], **more: Any) -> Other:
        """The same measurements in another class, with the fields that it adds."""
        return kind(**fields_of(self, Measurements, **more))

    @classmethod
    def from_dict(cls, content: dict[str, Any], source: Path) -> Self:
        if unknown := content.keys() - field_names(cls):
            names = ", ".join(sorted(unknown))
            raise SweeprunError(f"{source} has fields that this sweeprun does not know ({names}). Upgrade sweeprun.")
        return cls(**content)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        content = read_json(path)
        return None if content is None else cls.from_dict(content, path)

    def write(self, path: Path) -> None:
        write_json(path, vars(self), durable=False)


@dataclass(frozen=True, kw_only=True)
class Outcome(Measurements):
    failed: str | None = None  # the reasons why it has no score
    diverged: str | None = None
    loads: dict[str, Any] | None = None  # for `eval --loads`
    friction: float | None = None  # of the ground that it met, from which `eval --stress` goes down
