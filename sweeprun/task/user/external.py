"""Any env that is not built in: a user's own, or another that gymnasium has registered."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from sweeprun.errors import UsageError
from sweeprun.task.kwargs import TIME_LIMIT
from sweeprun.task.spec import Task, as_json

if TYPE_CHECKING:
    from sweeprun.task.evaluation.watchers import Watcher


def find_env(env: str) -> str | Callable[..., Any]:
    """The registered id, or the factory, that an `--env` value names."""
    import gymnasium
    from gymnasium.envs.registration import find_highest_version, parse_env_id

    module_name, _, name = env.rpartition(":")
    module = importlib.import_module(module_name) if module_name else None
    if name in gymnasium.registry:
        return name
    if callable(factory := getattr(module, name, None)):
        return factory  # type: ignore[no-any-return]
    namespace, bare, version = parse_env_id(name)
    if version is None and (newest := find_highest_version(namespace, bare)) is not None:
        raise UsageError(f"the env {name!r} needs its version, such as {name}-v{newest}.")
    raise LookupError(name)


class ExternalTask(Task):
    """What such an env makes of a model is its own affair, so the model is not checked and no posture is judged."""

    is_built_in = False

    def __init__(self, env: str) -> None:
        self.id = env

    def read_kwargs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The names are checked in `sources`, once a process has imported the env."""
        return as_json(given)

    def sources(self, kwargs: Mapping[str, Any]) -> dict[str, str]:
        from sweeprun.task.user.probe import facts_about

        facts = facts_about(self.id, kwargs)
        facts.check_kwargs(self.id, kwargs)
        return facts.sources

    def at_default_in_code(self, kwargs: Mapping[str, Any]) -> set[str]:
        from sweeprun.task.user.probe import facts_about

        defaults = facts_about(self.id, kwargs).defaults
        return {name for name, value in kwargs.items() if name in defaults and value == defaults[name]}

    def make(self, **arguments: Any) -> Any:
        import gymnasium

        target = find_env(self.id)
        if isinstance(target, str):
            return gymnasium.make(target, disable_env_checker=True, **arguments)
        time_limit = arguments.pop(TIME_LIMIT, None)
        made = target(**arguments)
        if not isinstance(made, gymnasium.Env):
            raise TypeError(f"{self.id} returned {type(made).__name__}, not a gymnasium.Env")
        return gymnasium.wrappers.TimeLimit(made, time_limit) if time_limit else made

    def watcher(self, env: Any) -> Watcher:
        from sweeprun.task.evaluation.watchers import BodyWatcher

        return BodyWatcher(env, judge_posture=False)
