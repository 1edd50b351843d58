"""Any env that is not built in: a user's own, or another that gymnasium has registered."""

import contextlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.store.jobs import UserCode
from sweeprun.task.catalogue.forward import GYMNASIUM
from sweeprun.task.kwargs import TIME_LIMIT
from sweeprun.task.spec import Task, as_json
from sweeprun.task.user.sources import changed_file

_PROBE = "sweeprun.checks.env_probe"
_IMPORT_S, _TRY_OUT_S = 300, 20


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
            advice = f"Use {newest}." if any(task.id == newest for task in GYMNASIUM) else "Add one."
            raise UsageError(f"{env} takes no xml_file argument, so it cannot be given a robot. {advice}")
        for name in given:
            if name not in known + self.quoted_names:
                raise unknown_name(f"{env} kwarg", name, set(known) - {"xml_file"})


_KNOWN: dict[tuple[str, str, str], EnvFacts] = {}


def facts_about(env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
    """Remembered for as long as the env's files, the working folder and `sys.path` stay as they are."""
    key = env, json.dumps(asdict(UserCode.of_this_process())), json.dumps(kwargs)
    if key not in _KNOWN or changed_file(_KNOWN[key].sources) or not all(map(os.path.isfile, _KNOWN[key].sources)):
        _KNOWN[key] = _probe(env, kwargs)
    return _KNOWN[key]


def _probe(env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
    """Importing the env may load torch, hang or crash, so another process does."""
    from sweeprun.machine.calls import CallFailed, Child, Stalled  # `import sweeprun` does without

    with Child(gl=None) as child:
        try:
            facts = EnvFacts(**child.call(f"{_PROBE}:examine", env, UserCode.of_this_process(), limit=_IMPORT_S))
        except Stalled:
            raise UsageError(f"importing the env {env} took over {_IMPORT_S} s. Does it train on import?") from None
        except CallFailed as error:
            raise UsageError(f"importing the env {env} ended the process: {error}.") from None
        with contextlib.suppress(CallFailed):  # then each run's own watch sees what it reads
            facts.sources.update(child.call(f"{_PROBE}:files_read", env, kwargs, limit=_TRY_OUT_S) | facts.sources)
    return facts


@dataclass(frozen=True, kw_only=True)
class ExternalTask(Task):
    """What such an env makes of a model is its own affair, so the model is not checked and no posture is judged."""

    runtime: str = "sweeprun.task.runtime:Runtime"
    is_built_in: bool = False

    def read_kwargs(self, given: Mapping[str, Any], *, has_reward: bool = False) -> dict[str, Any]:
        """The names are checked in `sources`, once a process has imported the env."""
        return as_json(given)

    def sources(self, kwargs: Mapping[str, Any]) -> dict[str, str]:
        facts = facts_about(self.id, kwargs)
        facts.check_kwargs(self.id, kwargs)
        return facts.sources

    def at_default_in_code(self, kwargs: Mapping[str, Any]) -> set[str]:
        defaults = facts_about(self.id, kwargs).defaults
        return {name for name, value in kwargs.items() if name in defaults and value == defaults[name]}
