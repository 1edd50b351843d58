"""Learning about a user's env. Importing it may load torch, hang or crash, so another process does."""

import contextlib
import inspect
import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.machine.interpreter import python_command, single_threaded_environment
from sweeprun.store.jobs import UserCode
from sweeprun.task.kwargs import TIME_LIMIT
from sweeprun.task.registry import BUILT_IN
from sweeprun.task.user.external import find_env
from sweeprun.task.user.reads import ReadWatch, library_folders
from sweeprun.task.user.sources import changed_file, hash_file
from sweeprun.values import to_strict_json

_TIMEOUT_S, _TRIAL_S, _TRIAL_STEPS = 300, 20, 3


@dataclass(frozen=True)
class EnvFacts:
    sources: dict[str, str]  # the hash of each file of the user's that the env is made of
    kwargs: list[str] | None  # None where it takes any name
    quoted_names: list[str]  # strings in its source: it may look these up in its **kwargs
    defaults: dict[str, Any]

    def check_kwargs(self, env: str, given: Collection[str]) -> None:
        if self.kwargs is None:
            return
        known = [*self.kwargs, TIME_LIMIT]
        if "xml_file" not in known + self.quoted_names:
            newest = f"{env.rpartition('-v')[0]}-v5"
            advice = f"Use {newest}." if any(task.id == newest for task in BUILT_IN) else "Add one."
            raise UsageError(f"{env} takes no xml_file argument, so it cannot be given a robot. {advice}")
        for name in given:
            if name not in known + self.quoted_names:
                raise unknown_name(f"{env} kwarg", name, set(known) - {"xml_file"})


_KNOWN: dict[tuple[str, str, str], EnvFacts] = {}


def facts_about(env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
    """Remembered for as long as the env's files, the working folder and `sys.path` stay as they are."""
    key = env, json.dumps(asdict(UserCode.of_this_process())), json.dumps(kwargs)
    if key not in _KNOWN or changed_file(_KNOWN[key].sources) or not all(map(os.path.isfile, _KNOWN[key].sources)):
        _KNOWN[key] = _probe(*key)
    return _KNOWN[key]


def _probe(env: str, code: str, kwargs: str) -> EnvFacts:
    command = python_command("sweeprun.task.user.probe", env, code, kwargs)
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=single_threaded_environment(),
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"importing the env {env} took over {_TIMEOUT_S} s. Does it train on import?") from None
    if not done.stdout:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(f"importing the env {env} ended the process (status {done.returncode}). {last_line}")
    answer = json.loads(done.stdout.splitlines()[-1])
    if "error" in answer:
        raise UsageError(answer["error"])
    return EnvFacts(**answer)


def _examine(env: str) -> dict[str, Any]:
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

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
    from sweeprun.task.envs.default import SAMPLE_XML
    from sweeprun.task.make import make_env

    with contextlib.suppress(Exception, SystemExit):
        made = make_env(env, Path(SAMPLE_XML), kwargs)
        made.reset(seed=0)
        made.action_space.seed(0)
        for _ in range(_TRIAL_STEPS):
            made.step(made.action_space.sample())


def main() -> None:
    from sweeprun.task.make import prepare_process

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
        signal.alarm(_TRIAL_S)
        _try_out(env, json.loads(kwargs))
        for value in json.loads(kwargs).values():
            if isinstance(value, str) and os.path.isfile(value):
                watch.note(value)
        print(json.dumps({**answer, "sources": watch.files | answer["sources"]}), file=answers, flush=True)
    os._exit(0)
