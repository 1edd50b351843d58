"""The process that runs a user's task file, to tell the launcher its outline or its mistake."""

import os
import signal
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results.fitness import MOTION_METRICS, RECORD_NAMES, Formula, Vocabulary
from sweeprun.store.jobs import UserCode
from sweeprun.store.task_files import TaskFile
from sweeprun.task.make import prepare_process
from sweeprun.task.user.program import ProgramError
from sweeprun.task.user.task.outline import PROBING
from sweeprun.task.user.task.program import TaskProgram
from sweeprun.task.user.task.vetting import Mistake


def outline_of(file: TaskFile, code: UserCode, seconds: int) -> dict[str, Any]:
    def give_up(*_: object) -> None:
        raise TimeoutError(f"it was still loading after {seconds} s")

    prepare_process(code)
    os.environ[PROBING] = file["id"]
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        program = TaskProgram(file)
        signal.alarm(0)
        metrics = [name for _, names in program.outline["parts"] for name in names]
        try:
            for name in RECORD_NAMES.union(MOTION_METRICS).intersection(metrics):
                raise UsageError(f"every task has a {name} already. Give its own metric another name")
            if (rank_by := program.outline["rank_by"]) is not None:
                Formula(rank_by, "rank_by").require(Vocabulary(program.task.own_metrics))
        except UsageError as error:
            raise program.error_for(Mistake("TASK", error)) from None
    except ProgramError as error:
        raise UsageError(str(error) + "." * (not str(error).endswith("?"))) from None
    return program.outline
