"""The tasks that sweeprun knows, and that it makes known to gymnasium."""

import sys
from types import ModuleType
from typing import Any

from sweeprun.task.catalogue import forward, locomotor
from sweeprun.task.spec import FILE_ID, Task
from sweeprun.task.user.external import ExternalTask
from sweeprun.task.user.task.outline import find_task_file

DEFAULT_TASK = locomotor.MARCH
PLAIN_TASK = forward.LOCOMOTION  # it takes any robot as it is, and sets nothing up
BUILT_IN: tuple[Task, ...] = (*locomotor.TASKS, forward.LOCOMOTION, *forward.GYMNASIUM)


def find_task(env: str) -> Task:
    """What an `--env` value names."""
    for task in BUILT_IN:
        if env == task.id or env.lower() == task.short_name:
            return task
    if own := find_task_file(env):
        return own
    # One such as Hopper-v4 runs as any env does, but assumes of a robot what its v5 assumes.
    if any(task.id == f"{env.rpartition('-v')[0]}-v5" for task in forward.GYMNASIUM):
        return ExternalTask(id=env, runtime="sweeprun.task.builtin.gymnasium_fit:GymnasiumFit")
    return ExternalTask(id=env)


def _register(gymnasium: ModuleType) -> None:
    for task in BUILT_IN:
        if task.entry_point and task.id not in gymnasium.registry:
            gymnasium.register(task.id, task.entry_point, kwargs={"task": task.id} if task.parts else {})
    if FILE_ID not in gymnasium.registry:
        gymnasium.register(FILE_ID, DEFAULT_TASK.entry_point)


class _RegisterOnImport:
    def find_spec(self, name: str, *more: Any) -> Any:
        others = (finder for finder in sys.meta_path if name == "gymnasium" and not isinstance(finder, type(self)))
        spec: Any = next(filter(None, (finder.find_spec(name, *more) for finder in others)), None)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = execute_and_register
        return spec


def register_tasks() -> None:
    """Now or when it is imported, so that `import sweeprun` does not pay for that."""
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _RegisterOnImport())
