"""Registering sweeprun's tasks with gymnasium, without making `import sweeprun` pay for importing it."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sweeprun.task.registry import BUILT_IN


def _register(gymnasium: ModuleType) -> None:
    for task in BUILT_IN:
        if task.entry_point and task.id not in gymnasium.registry:
            gymnasium.register(task.id, task.entry_point, kwargs={"task": task.id} if task.parts else {})


class _RegisterOnImport:
    """An import hook that waits for gymnasium."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def register_tasks() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _RegisterOnImport())
