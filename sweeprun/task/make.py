"""Building the env for one robot. Only child processes do this."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
from gymnasium.envs.registration import find_highest_version, parse_env_id

from sweeprun.errors import UsageError
from sweeprun.task.catalog import TIME_LIMIT
from sweeprun.task.guard import InstabilityGuard
from sweeprun.task.sources import require_unchanged
from sweeprun.values import from_strict_json


def prepare_process(orders: Mapping[str, Any] | None = None) -> None:
    """Keep MUJOCO_LOG.TXT out of the user's folder, and find modules where the launcher would."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()
    if orders:
        require_unchanged(orders.get("sources", {}))
        import_paths = orders["import_paths"]
        if os.path.isdir(import_paths["cwd"]):
            os.chdir(import_paths["cwd"])
        sys.path += [path for path in import_paths["sys_path"] if path not in sys.path]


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


def make_env(env: str, xml: Path, kwargs: Mapping[str, Any]) -> InstabilityGuard:
    # An absolute str: gymnasium looks any other name up among its own robots.
    arguments = {"xml_file": str(xml.absolute()), **from_strict_json(dict(kwargs))}
    target = find_env(env)
    if isinstance(target, str):
        return InstabilityGuard(gymnasium.make(target, disable_env_checker=True, **arguments))
    time_limit = arguments.pop(TIME_LIMIT, None)
    made = target(**arguments)
    if not isinstance(made, gymnasium.Env):
        raise TypeError(f"{env} returned {type(made).__name__}, not a gymnasium.Env")
    return InstabilityGuard(gymnasium.wrappers.TimeLimit(made, time_limit) if time_limit else made)
