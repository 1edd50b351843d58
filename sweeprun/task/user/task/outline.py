"""A task file as the launcher knows it: from an outline that another process has drawn up, in plain values."""

import hashlib
import os
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.store.jobs import UserCode
from sweeprun.store.task_files import TASK_FILES, TaskFile, make_known
from sweeprun.task import kwargs as read
from sweeprun.task.catalogue import parts as catalogue
from sweeprun.task.catalogue.locomotor import MARCH, LocomotorTask, locomotor_task
from sweeprun.task.spec import Part, Task
from sweeprun.task.user.files import read_user_file

IMPORT_S = 30
PROBING = "SWEEPRUN_PROBING"  # set where a file is run for its outline
_READERS = {bool: read.flag, int: read.whole_between(-(10**15), 10**15), float: read.number, str: read.text}


class Definition(NamedTuple):
    parts: tuple[Any, ...]
    rank_by: str | None
    kwargs: Mapping[str, Any]
    defaults: Mapping[str, Any]
    pay_unit: str


def define_task(
    *parts: Any,
    rank_by: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    pay_unit: str = "",
) -> Definition:
    """For a file's `TASK`. `kwargs` are its own, with their defaults, and `defaults` replace those of march."""
    return Definition(parts, rank_by, kwargs or {}, defaults or {}, pay_unit)


@dataclass(frozen=True, kw_only=True)
class FileTask(LocomotorTask):
    def kinds(self) -> list[Any]:
        return list(pkgutil.resolve_name("sweeprun.task.user.task.program:load_task")(self.id).kinds)

    def warmed_for(self, module: str) -> str:
        """No fork server runs a user's code."""
        return MARCH.warmed_for(module)


def task_from(file: TaskFile) -> Task:
    """The outline has our parts by their names in the catalogue, and the file's own by their classes'."""
    outline = file["outline"]
    parts = [Part(name, metrics=tuple(metrics)) for name, metrics in outline["parts"]]
    parts = [each if each.rules in outline["own"] else getattr(catalogue, each.rules, each) for each in parts]
    usual = locomotor_task("file", *parts)
    known = {name: MARCH.kwargs.get(name, kwarg) for name, kwarg in usual.kwargs.items()}
    known |= {name: read.Kwarg(value, _READERS[type(value)]) for name, value in outline["kwargs"].items()}
    known |= {name: known[name]._replace(default=value) for name, value in outline["defaults"].items()}
    return FileTask(
        id=file["id"],
        short_name=os.path.basename(file["path"]),
        parts=usual.parts,
        kwargs=known,
        preset=MARCH.preset,
        rank_by=lambda _: outline["rank_by"],
        pay_unit=outline["pay_unit"],
        file=file,
    )


@cache
def _known_as(env: str) -> Task:
    return task_from(TASK_FILES[env])


def _freeze(path: str) -> str:
    """Returns its id. Running the file loads MuJoCo, and may hang or crash, so another process does."""
    from sweeprun.machine.calls import CallFailed, Child  # `import sweeprun` does without

    if PROBING in os.environ:  # or each probe would start another
        raise UsageError('a task file that launches must do so under `if __name__ == "__main__":`.')
    data, name = read_user_file("--env", path), re.sub(r"\s", "_", os.path.basename(path))
    if (env := f"{name}#{hashlib.sha256(data).hexdigest()[:10]}") not in TASK_FILES:
        file = TaskFile(id=env, path=os.path.abspath(os.path.expanduser(path)), text=data.decode(), outline={})
        try:
            with Child() as child:
                given = file, UserCode.of_this_process(), IMPORT_S
                file["outline"] = child.call("sweeprun.checks.task_probe:outline_of", *given, limit=4 * IMPORT_S)
        except CallFailed as error:
            raise UsageError(f"the task {name} cannot be loaded: {error}.") from None
        make_known(file)
    return env


def find_task_file(env: str) -> Task | None:
    """By its path, which reads it now; or by its id, if a set-up or a job that has it has been read."""
    env = _freeze(env) if env.lower().endswith(".py") else env
    return _known_as(env) if env in TASK_FILES else None
