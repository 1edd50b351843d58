"""The process that imports a user's env, to tell the launcher its kwargs and the files that it is made of."""

import contextlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from sweeprun.errors import UsageError, unknown_name
from sweeprun.store.jobs import UserCode
from sweeprun.task.envs.state import SAMPLE_XML
from sweeprun.task.make import make_env, prepare_process
from sweeprun.task.registry import BUILT_IN
from sweeprun.task.runtime import find_env
from sweeprun.task.user.sources import ReadWatch, hash_file, library_folders
from sweeprun.values import to_strict_json

_TRY_OUT_STEPS = 3
_watch = cache(ReadWatch)  # one for the process


def _examine(env: str) -> dict[str, Any]:
    imported_before = set(sys.modules)
    module_name, _, name = env.rpartition(":")
    try:
        target = find_env(env)
    except LookupError as error:
        if error.args != (name,):
            raise
        own = [key for key, value in vars(sys.modules[module_name]).items() if callable(value)] if module_name else []
        short_names = filter(None, (task.short_name for task in BUILT_IN))
        raise unknown_name("env", name, [*gymnasium.registry, *short_names, *own]) from None
    creator: Any = gymnasium.spec(target).entry_point if isinstance(target, str) else target
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    named = {module_name, getattr(creator, "__module__", "")}
    libraries = library_folders()
    files = {
        file
        for key, module in list(sys.modules.items())
        if (file := vars(module).get("__file__")) and os.path.isfile(file) and not key.startswith("sweeprun.")
        if key in named or (key not in imported_before and not file.startswith(libraries))
    }
    defaults = _defaults(creator, gymnasium.spec(target).kwargs if isinstance(target, str) else {})
    return {"sources": {file: hash_file(file) for file in files}, "defaults": defaults, **_keyword_names(creator)}


def _defaults(creator: Callable[..., Any], registered: dict[str, Any]) -> dict[str, Any]:
    """Only its own: what it hands on to a base class is not known."""
    own = {name: parameter.default for name, parameter in inspect.signature(creator).parameters.items()}
    defaults = {}
    for name, value in (own | registered).items():
        with contextlib.suppress(UsageError):
            defaults[name] = to_strict_json(name, value)
    return defaults


def _keyword_names(creator: Callable[..., Any]) -> dict[str, Any]:
    """Follows **kwargs up through the base classes."""
    chain = [creator]
    if inspect.isclass(creator):
        chain = [vars(base)["__init__"] for base in creator.__mro__[:-1] if "__init__" in vars(base)]
    names: list[str] = []
    quoted: list[str] = []
    for function in chain:
        parameters = inspect.signature(function).parameters.values()
        names += [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        if not any(p.kind == p.VAR_KEYWORD for p in parameters):
            return {"kwargs": [name for name in names if name != "self"], "quoted_names": quoted}
        constants = getattr(getattr(function, "__code__", None), "co_consts", ())
        quoted += [constant for constant in constants if isinstance(constant, str)]
    return {"kwargs": None, "quoted_names": []}


def examine(env: str, code: UserCode) -> dict[str, Any]:
    prepare_process(code)
    _watch()
    try:
        return _examine(env)
    except UsageError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}, line {place.lineno})" if "importlib" not in place.filename else ""
        raise UsageError(f"the env {env} cannot be imported: {type(error).__name__}: {error}{where}.") from None


def files_read(env: str, kwargs: dict[str, Any]) -> dict[str, str]:
    """Since `examine` began, and in a try on the sample robot. It may well fail on that."""
    with contextlib.suppress(Exception, SystemExit):
        made = make_env(env, SAMPLE_XML, kwargs)
        made.reset(seed=0)
        made.action_space.seed(0)
        for _ in range(_TRY_OUT_STEPS):
            made.step(made.action_space.sample())
    for value in kwargs.values():
        if isinstance(value, str) and os.path.isfile(value):
            _watch().note(value)
    return dict(_watch().files)
