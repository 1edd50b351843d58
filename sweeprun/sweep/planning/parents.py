"""Which robot `--init-from best`, a name or a robot file stands for."""

from dataclasses import replace

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.results import Result
from sweeprun.results.lookup import best_of, find_runs
from sweeprun.results.record import why_no_policy
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot
from sweeprun.settings import Settings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_ids import family_of
from sweeprun.sweep.planning.stored import stored_robot


def _record_named(out: OutputFolder, name: str, earlier: str | None) -> Result:
    records = FolderView(out).read(everything=bool(earlier))
    try:
        runs = [record for record in records if family_of(record.run_id) == earlier] or find_runs(records, name, None)
    except SweeprunError as error:
        raise UsageError(f"--init-from: {error}") from None
    if why := why_no_policy(record := best_of(runs, records.criterion)):
        raise UsageError(f"--init-from: {record.name} has no policy to start from: {why}.")
    return record


def find_parent(out: OutputFolder, settings: Settings, earlier: str | None) -> tuple[Robot, Settings, int]:
    """With the step at which its training stops. `earlier` is the family that this robot started from before."""
    if settings.parent_file:
        own = replace(settings, init_from=None, init_steps=None, steps=settings.init_steps or settings.steps)
        return Robot.from_path(settings.parent_file), own, own.planned_steps
    record = _record_named(out, str(settings.init_from), earlier)
    robot = stored_robot(out, record)
    return robot, Settings(**robot.settings), record.steps or 0
