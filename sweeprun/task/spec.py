"""A task as the launcher knows it: a frozen value with a name. What child processes ask is in `runtime`."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from sweeprun.errors import UsageError, unknown_name
from sweeprun.store.task_files import TaskFile
from sweeprun.task.kwargs import TIME_LIMIT, Kwarg, Need, count
from sweeprun.values import from_strict_json, to_strict_json


def as_json(given: Mapping[str, Any]) -> dict[str, Any]:
    if "xml_file" in given:
        raise UsageError("xml_file is set to each robot's file. List the robots instead.")
    return {name: to_strict_json(name, value) for name, value in sorted(given.items())}


class Part(NamedTuple):
    """What the launcher knows of a part of a task. `task/parts` has what each does."""

    rules: str  # MODULE:CLASS within that package. It is only named, since the launcher does not import MuJoCo
    kwargs: Mapping[str, Kwarg] = MappingProxyType({})
    metrics: tuple[str, ...] = ()

    def kind(self) -> Any:
        return pkgutil.resolve_name(f"sweeprun.task.parts.{self.rules}")


REWARD_PART = "own_reward:OwnReward"
FILE_ID = "sweeprun/File-v0"  # gymnasium's for all task files
CONTROL_DTS = (0.0125, 0.04)  # the shortest that "auto" gives, and the usual


def _may_end_sooner(given: Mapping[str, Any]) -> Any:
    control_dt = CONTROL_DTS[0] if given["control_dt"] == "auto" else given["control_dt"]
    seconds = given["episode_seconds"]
    return seconds == "auto" or given[TIME_LIMIT] * control_dt <= seconds * (1 + 1e-9)


_WITHIN_AN_EPISODE = Need(_may_end_sooner, "beyond episode_seconds. Raise --env-kwarg episode_seconds")


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str  # gymnasium's, and the one in records
    runtime: str  # MODULE:CLASS. It is only named here, since the launcher imports neither MuJoCo nor numba
    entry_point: str | None = None  # the same for its env, if sweeprun registers that with gymnasium
    short_name: str | None = None  # which --env takes too
    parts: tuple[Part, ...] = ()  # if it has any, its env runs them compiled
    kwargs: Mapping[str, Kwarg] = field(default_factory=dict)  # with those of its parts
    time_limit: Kwarg = Kwarg(None, count, needs=(_WITHIN_AN_EPISODE,))  # noqa: RUF009
    preset: str = "sb3"  # its learning defaults
    barring: tuple[str, ...] = ()  # the flags, besides the usual, with which its runs may not win
    # From its kwargs: what its runs are ranked by if the user names nothing, unless that is eprewmean.
    rank_by: Callable[[Mapping[str, Any]], str | None] = lambda _: None
    pay_unit: str = ""
    pay_metrics: tuple[str, ...] = ()  # those of its own that `pay_kwargs` change
    is_built_in: bool = True  # it has rules, so it trains compiled, and all of its state can be saved
    file: TaskFile | None = None  # the user's, if one defines it
    python_step_s: float = 2e-5  # roughly what compiling saves on each step, for estimates

    def __post_init__(self) -> None:
        of_parts = {name: kwarg for each in self.parts for name, kwarg in each.kwargs.items()}
        object.__setattr__(self, "kwargs", MappingProxyType({**of_parts, **self.kwargs}))

    def kinds(self) -> list[Any]:
        """Its parts' classes. Only child processes ask."""
        return [each.kind() for each in self.parts]

    @property
    def pay_kwargs(self) -> tuple[str, ...]:
        return tuple(name for name, kwarg in self.kwargs.items() if kwarg.pays)

    @property
    def own_metrics(self) -> tuple[str, ...]:
        """Besides those that all tasks have."""
        return tuple(name for each in self.parts for name in each.metrics)

    @property
    def takes_reward(self) -> bool:
        return any(each.rules == REWARD_PART for each in self.parts)

    @property
    def keeps_info(self) -> bool:
        """Whether the numbers in its env's `info` become metrics."""
        return not self.parts

    @property
    def _known(self) -> dict[str, Kwarg]:
        return {**self.kwargs, TIME_LIMIT: self.time_limit}

    def read_kwargs(self, given: Mapping[str, Any], *, has_reward: bool = False) -> dict[str, Any]:
        """Checked, in strict JSON, and less those that are at their defaults."""
        kwargs, known = as_json(given), self._known
        for name in kwargs.keys() - known.keys():
            raise unknown_name(f"{self.id} kwarg", name, known)
        kwargs = {name: known[name].read(name, from_strict_json(value)) for name, value in kwargs.items()}
        for name, why in self.idle_kwargs(kwargs, has_reward=has_reward).items():
            raise UsageError(f"{name} does nothing {why}.")
        return {name: value for name, value in kwargs.items() if name not in self.at_default(kwargs)}

    def idle_kwargs(self, kwargs: Mapping[str, Any], *, has_reward: bool = False) -> dict[str, str]:
        """Those that are not at their defaults and yet change nothing, each with why."""
        given, known = {**self.with_defaults({}), **kwargs, "reward": has_reward}, self._known
        changed = sorted(kwargs.keys() & known.keys() - self.at_default(kwargs))
        return {name: need.otherwise for name in changed for need in known[name].needs if not need.is_met(given)}

    def with_defaults(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: kwargs.get(name, kwarg.default) for name, kwarg in self.kwargs.items()}

    def at_default(self, kwargs: Mapping[str, Any]) -> set[str]:
        given = from_strict_json(dict(kwargs))
        return {name for name, kwarg in self._known.items() if name in given and given[name] == kwarg.default}

    def at_default_in_code(self, kwargs: Mapping[str, Any]) -> set[str]:
        """The same, for defaults that only importing the user's env can tell."""
        return set()

    def observing_as(self, trained: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """The kwargs that `changes` go on top of, so that a policy which was trained with `trained` still fits."""
        return dict(trained)

    def sources(self, kwargs: Mapping[str, Any]) -> dict[str, str]:
        """The hash of each of the user's files that it is made of."""
        return {}

    def warmed_for(self, module: str) -> str:
        """The name of the fork server for this task's jobs of a module. One with a compiled env needs its own."""
        return f"{module}:{self.id}" if self.parts else module
