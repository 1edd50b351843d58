"""The tasks that sweeprun knows."""

from sweeprun.task.catalogue import forward, locomotor
from sweeprun.task.spec import Task
from sweeprun.task.user.external import ExternalTask

DEFAULT_TASK = forward.DEFAULT
BUILT_IN: tuple[Task, ...] = (
    DEFAULT_TASK,
    locomotor.MARCH,
    locomotor.WALK,
    locomotor.TRACK,
    locomotor.REACH,
    *forward.GYMNASIUM,
)


def find_task(env: str) -> Task:
    """What an `--env` value names."""
    for task in BUILT_IN:
        if env == task.id or env.lower() == task.short_name:
            return task
    # One such as Hopper-v4 runs as any env does, but assumes of a robot what its v5 assumes.
    if any(task.id == f"{env.rpartition('-v')[0]}-v5" for task in forward.GYMNASIUM):
        return ExternalTask(id=env, runtime="sweeprun.task.builtin.gymnasium_v5:OtherVersion")
    return ExternalTask(id=env)
