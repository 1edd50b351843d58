"""A task as the launcher knows it: a frozen value with a name. What child processes ask is in `runtime`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.task.kwargs import TIME_LIMIT, Kwarg, count
from sweeprun.values import from_strict_json, to_strict_json


def as_json(given: Mapping[str, Any]) -> dict[str, Any]:
    if "xml_file" in given:
        raise UsageError("xml_file is set to each robot's file. List the robots instead.")
    return {name: to_strict_json(name, value) for name, value in sorted(given.items())}


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str  # gymnasium's, and the one in records
    runtime: str  # MODULE:CLASS. It is only named here, since the launcher imports neither MuJoCo nor numba
    entry_point: str | None = None  # the same for its env, if sweeprun registers that with gymnasium
    short_name: str | None = None  # which --env takes too
    kwargs: Mapping[str, Kwarg] = field(default_factory=dict)
    preset: str = "sb3"  # its learning defaults
    # Raise this when a change gives this task's runs another result. They alone then train again.
    revision: int = 0
    barring: tuple[str, ...] = ()  # the flags, besides the usual, with which its runs may not win
    pay_unit: str = ""
    pay_kwargs: tuple[str, ...] = ()  # those that change its reward, and nothing else
    own_metrics: tuple[str, ...] = ()  # besides those that all tasks have
    pay_metrics: tuple[str, ...] = ()  # those of them that `pay_kwargs` change
    keeps_info: bool = True  # the numbers in its env's `info` become metrics
    takes_reward: bool = False  # --reward can replace its pay
    is_built_in: bool = True  # it has rules, so it trains compiled, and all of its state can be saved
    env_is_compiled: bool = False  # its gymnasium env runs the compiled rules too
    python_step_s: float = 2e-5  # roughly what compiling saves on each step, for estimates

    def __post_init__(self) -> None:
        object.__setattr__(self, "kwargs", MappingProxyType(dict(self.kwargs)))

    def read_kwargs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Checked, and in strict JSON."""
        kwargs, known = as_json(given), {**self.kwargs, TIME_LIMIT: Kwarg(None, count)}
        for name in kwargs.keys() - known.keys():
            raise unknown_name(f"{self.id} kwarg", name, known)
        return {name: known[name].read(name, from_strict_json(value)) for name, value in kwargs.items()}

    def with_defaults(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: kwargs.get(name, kwarg.default) for name, kwarg in self.kwargs.items()}

    def at_default(self, kwargs: Mapping[str, Any]) -> set[str]:
        """The names of the given kwargs that change nothing."""
        given = from_strict_json(dict(kwargs))
        return {name for name, kwarg in self.kwargs.items() if name in given and given[name] == kwarg.default}

    def at_default_in_code(self, kwargs: Mapping[str, Any]) -> set[str]:
        """The same, for defaults that only importing the user's env can tell."""
        return set()

    def observing_as(self, trained: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """The kwargs that `changes` go on top of, so that a policy which was trained with `trained` still fits."""
        return dict(trained)

    def rank_by(self, kwargs: Mapping[str, Any]) -> str | None:
        """What its runs are ranked by if the user names nothing, unless that is eprewmean."""
        return None

    def corrections_under(self, kwargs: Mapping[str, Any]) -> tuple[str, ...]:
        """Of those in robot/corrections.py that concern only some tasks."""
        return ()

    def when_exported(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Less what play.py does not act out."""
        return dict(kwargs)

    def sources(self, kwargs: Mapping[str, Any]) -> dict[str, str]:
        """The hash of each of the user's files that it is made of."""
        return {}

    def warmed_for(self, module: str) -> str:
        """The name of the fork server for this task's jobs of a module. One with a compiled env needs its own."""
        return f"{module}:{self.id}" if self.env_is_compiled else module
