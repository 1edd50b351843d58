"""Which runs share a ranking, which of them share a row, and the settings that tell them apart."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import Fitness
from sweeprun.results.record import Result
from sweeprun.store.atomic import digest_of
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.run_state import DROPPED
from sweeprun.task.registry import find_task

_CODE = " #"  # before the hash of the user's code, in a task's text
# The flags of runs that are no longer in the running, each with its warning. Their numbers and policies stay.
_WITHDRAWN = {"dropped": DROPPED, "replaced": "A later launch has put another body, or other code, under this name."}
OF_THE_BODY = ("up", "forward", "passive")  # settings that say how a file is read, and not how it is trained
Recorded = Mapping[str, Any]  # a record's `settings`


class Field(NamedTuple):
    """Those who compete with each other. Each entrant is the places of its records in the list that was split."""

    title: str
    entrants: list[list[int]]
    combined: Mapping[str, Any] | None  # how its several tasks make one score
    criterion: Criterion


def task_of(settings: Mapping[str, Any], *, pay: bool = True, at_default: Iterable[str] = ()) -> str:
    """From a record's `settings`. Without `pay`, what changes only the reward is left out."""
    if "command" in settings:
        return str(settings["command"])
    task = find_task(settings["env"])
    left_out = {*at_default, *task.at_default(settings["env_kwargs"]), *(() if pay else task.pay_kwargs)}
    words = [f"{name}={json.dumps(value)}" for name, value in settings["env_kwargs"].items() if name not in left_out]
    if pay and settings.get("reward"):
        words.append(f"reward={os.path.basename(settings['reward'])}")
    return " ".join([settings["env"], *words])


def with_code(task: str, hashes: Iterable[str]) -> str:
    """An edit to the user's code makes another task."""
    short = sorted(digest[:12] for digest in hashes)
    return f"{task}{_CODE}{digest_of(short)[:6]}" if short else task


def withdraw(record: Result, flag: str) -> Result:
    if flag in record.flags:
        return record
    return record.but(flags=[*record.flags, flag], warnings=[*record.warnings, _WITHDRAWN[flag]])


def unless_dropped(record: Result, dropped: Collection[str]) -> Result:
    return withdraw(record, "dropped") if record.name in dropped else record


def withdrawn_as(record: Result) -> str | None:
    return next((flag for flag in record.flags if flag in _WITHDRAWN), None)


def split(records: Sequence[Result], criterion: Criterion) -> list[Field]:
    """Runs share a field exactly when the fitness means the same for them."""
    fields: defaultdict[tuple[str, str], defaultdict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    whole_sets, texts = _whole_sets(records), dict[int, str]()
    for place, record in enumerate(records):
        tag = criterion.group_by
        group = f", {tag}={setting_text(record.tags.get(tag))}" if tag else ""
        if record.combined and record.combined["set"] in whole_sets:
            task = f"{', '.join(record.combined['weights'])}{_CODE}{record.combined['set']}"
            entrant = record.combined["entrant"]
        else:
            # Thousands of records share a few settings.
            if id(record.settings) not in texts:
                texts[id(record.settings)] = shared_task(record.settings, criterion.fitness_on(record.settings))
            task = texts[id(record.settings)] or record.task or task_of(record.settings)
            # Seeds are pooled for the very same body and settings, under whatever names.
            entrant = recipe_of(record.run_id), record.settings.get("steps"), criterion.fitness.tags_read(record)
        fields[task, group][entrant, withdrawn_as(record)].append(place)
    uses = Counter((task.rpartition(_CODE)[0], group) for task, group in fields)
    found = []
    for (task, group), entrants in fields.items():
        plain, _, code = task.rpartition(_CODE)
        first = records[next(iter(entrants.values()))[0]]
        title = plain if plain and code.isalnum() and uses[plain, group] == 1 else task
        combined = first.combined if first.combined and first.combined["set"] in whole_sets else None
        own = criterion if combined else criterion.on_task(first.settings)
        found.append(Field(title + group, list(entrants.values()), combined, own))
    return found


def shared_task(settings: Mapping[str, Any], fitness: Fitness) -> str:
    """Empty unless it is known that the reward is nothing to the fitness."""
    if fitness.depends_on_pay or "env" not in settings:
        return ""
    task = find_task(settings["env"])
    if not task.is_built_in or set(task.pay_metrics) & {n.removeprefix("metrics.") for n in fitness.names}:
        return ""
    return task_of(settings, pay=False)


def _whole_sets(records: Sequence[Result]) -> set[str]:
    """The sets of tasks that are all there. What is left of one that a later launch changed is ranked task by task."""
    missing: dict[str, set[str]] = {}
    for record in records:
        if record.combined:
            missing.setdefault(record.combined["set"], set(record.combined["weights"])).discard(record.combined["task"])
    return {key for key, tasks in missing.items() if not tasks}


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def flatten(settings: Recorded) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "ppo"} | dict(settings.get("ppo", {}))


def differing(flat: Sequence[Recorded]) -> list[str]:
    names = dict.fromkeys(name for values in flat for name in values)
    return [name for name in names if any(values.get(name) != flat[0].get(name) for values in flat)]


def _spelt_out(settings: Recorded) -> dict[str, Any]:
    values = flatten(settings)
    kwargs = values.pop("env_kwargs", None) or {}
    return values | {f"env.{name}" if name in values else name: value for name, value in kwargs.items()}


class Variants:
    """Labels the runs of a robot that has several sets of settings, as in `ant gamma=0.9`."""

    def __init__(self, runs: Iterable[tuple[str, Recorded]]) -> None:
        by_name: defaultdict[str, dict[int, Recorded]] = defaultdict(dict)
        for name, settings in runs:
            by_name[name][id(settings)] = settings
        self.differing = {
            name: differing([_spelt_out(settings) for settings in every.values()])
            for name, every in by_name.items()
            if len(every) > 1
        }

    def label(self, name: str, settings: Recorded) -> str:
        values = _spelt_out(settings) if name in self.differing else {}
        if parent := values.pop("init_from", None):
            values["init_from"] = os.path.basename(parent)
        words = (f"{key}={setting_text(values[key])}" for key in self.differing.get(name, ()) if key in values)
        return " ".join([name, *words])
