"""A user's task file as set-ups and jobs keep it. Reading one of those makes it known by its id, which hashes it."""

from typing import Any, TypedDict


class TaskFile(TypedDict):
    id: str  # NAME.py#HASH, which is the `env` of its runs
    path: str  # where it was
    text: str
    outline: dict[str, Any]  # what it says of its task, so that the launcher never has to run it


TASK_FILES: dict[str, TaskFile] = {}


def make_known(file: TaskFile | None) -> None:
    if file:
        TASK_FILES.setdefault(file["id"], file)
