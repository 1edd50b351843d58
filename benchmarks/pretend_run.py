"""A job for the scale benchmark. It trains nothing, but reports and records as a run of 1M steps does."""

import math
import time

from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Outcome

ROLLOUT_S = 0.2


def warm(notify) -> None:
    pass


def run(context) -> None:
    folder = RunFolder(context.folder)
    seconds = float(TrainingJob.read(folder).settings["command"].split()[1])
    for rollout in range(round(seconds / ROLLOUT_S)):
        if context.stop_requested:
            return
        if context.report_is_due():
            context.report({"steps": 2048 * rollout, "eprewmean": 1.0})
        time.sleep(ROLLOUT_S)
    curve = [[2048 * rollout, math.sqrt(rollout)] for rollout in range(1, 490)]
    Outcome(eprewmean=curve[-1][1], steps=curve[-1][0], curve=curve).write(folder.outcome)
