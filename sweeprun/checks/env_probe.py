"""The process that imports a user's env, to tell the launcher its kwargs and the files that it is made of."""

import contextlib
import inspect
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from sweeprun.errors import UsageError, unknown_name
from sweeprun.store.jobs import UserCode
from sweeprun.task.envs.state import SAMPLE_XML
from sweeprun.task.make import make_env, prepare_process
from sweeprun.task.registry import BUILT_IN
from sweeprun.task.user.reads import ReadWatch, library_folders
from sweeprun.task.user.runtime import find_env
from sweeprun.task.user.sources import hash_file
from sweeprun.values import to_strict_json

_TRY_OUT_S, _TRY_OUT_STEPS = 20, 3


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


def _try_out(env: str, kwargs: dict[str, Any]) -> None:
    """On the sample robot, for what it reads. It may well fail on that, and then each run's own watch sees the rest."""
    with contextlib.suppress(Exception, SystemExit):
        made = make_env(env, SAMPLE_XML, kwargs)
        made.reset(seed=0)
        made.action_space.seed(0)
        for _ in range(_TRY_OUT_STEPS):
            made.step(made.action_space.sample())


def main() -> None:
    env, code, kwargs = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the module prints must not mix with the answer
    prepare_process(UserCode(**json.loads(code)))
    watch = ReadWatch()
    try:
        answer = _examine(env)
    except UsageError as error:
        answer = {"error": str(error)}
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}, line {place.lineno})" if "importlib" not in place.filename else ""
        answer = {"error": f"the env {env} cannot be imported: {type(error).__name__}: {error}{where}."}
    # The last answer counts, and the env may crash or hang before it.
    print(json.dumps(answer), file=answers, flush=True)
    if "error" not in answer:
        signal.alarm(_TRY_OUT_S)
        _try_out(env, json.loads(kwargs))
        for value in json.loads(kwargs).values():
            if isinstance(value, str) and os.path.isfile(value):
                watch.note(value)
        print(json.dumps({**answer, "sources": watch.files | answer["sources"]}), file=answers, flush=True)
    os._exit(0)
