"""Making an env that is not built in."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, parse_env_id

from sweeprun.errors import UsageError
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.kwargs import TIME_LIMIT
from sweeprun.task.runtime import Runtime


def find_env(env: str) -> str | Callable[..., Any]:
    """The registered id, or the factory, that an `--env` value names."""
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


class ExternalRuntime(Runtime[AnyEnv]):
    def make(self, like: AnyEnv | None, **arguments: Any) -> AnyEnv:
        target = find_env(self.task.id)
        if isinstance(target, str):
            return gymnasium.make(target, disable_env_checker=True, **arguments)
        time_limit = arguments.pop(TIME_LIMIT, None)
        made = target(**arguments)
        if not isinstance(made, gymnasium.Env):
            raise TypeError(f"{self.task.id} returned {type(made).__name__}, not a gymnasium.Env")
        return gymnasium.wrappers.TimeLimit(made, time_limit) if time_limit else made
