"""The tasks that sweeprun knows."""

from sweeprun.task.builtin import default as locomotion
from sweeprun.task.builtin import gymnasium_v5, reach, track, walk
from sweeprun.task.spec import Task
from sweeprun.task.user.external import ExternalTask

BUILT_IN: tuple[Task, ...] = (
    locomotion.Locomotion(),
    walk.Walk(),
    track.Track(),
    reach.Reach(),
    *gymnasium_v5.TASKS,
)
DEFAULT_TASK = BUILT_IN[0]


def find_task(env: str) -> Task:
    """What an `--env` value names."""
    for task in BUILT_IN:
        if env == task.id or env.lower() == task.short_name:
            return task
    return gymnasium_v5.other_version(env) or ExternalTask(env)
