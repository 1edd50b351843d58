"""The settings in which runs differ, for views that must tell them apart."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Recorded = Mapping[str, Any]  # a record's `settings`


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
        self._differing = {
            name: differing([_spelt_out(settings) for settings in every.values()])
            for name, every in by_name.items()
            if len(every) > 1
        }

    def label(self, name: str, settings: Recorded) -> str:
        values = _spelt_out(settings) if name in self._differing else {}
        if values.get("init_from"):
            values["init_from"] = os.path.basename(values["init_from"])
        words = (f"{key}={setting_text(values[key])}" for key in self._differing.get(name, ()) if key in values)
        return " ".join([name, *words])
