"""Writes an export's folder. A child process does the part that needs MuJoCo and torch."""

from pathlib import Path

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.scratch import scratch_folder
from sweeprun.report.rendering import RenderingFailed, run_child
from sweeprun.results.record import Result, snapshot_of, why_no_policy
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.source import Robot
from sweeprun.store.atomic import write_files
from sweeprun.task.registry import find_task

ROBOT, POLICY = "robot.xml", "policy.npz"


def export_run(record: Result, target: Path) -> list[str]:
    """Returns the names of the files."""
    if why := why_no_policy(record):
        raise SweeprunError(f"{record.name} has no policy to export: {why}.")
    if not find_task(record.env or "").is_built_in:
        raise UsageError(
            f"play.py cannot stand in for your own env, {record.env}. In Python, use load_policy() with it."
        )
    if target.exists() and not (target / POLICY).exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} holds other files. Choose a new or empty folder with -o.")
    if (stored := snapshot_of(record)) is None or not stored.exists():
        raise SweeprunError(f"the stored copy of {record.name} is missing. Launch it again to restore it.")
    with scratch_folder() as scratch:
        folder = Path(scratch, "export")
        write_files(folder, standalone_files(Robot.from_path(stored), ROBOT))
        try:
            run_child("sweeprun.export.contents:write", scratch, run=record.dir, folder=str(folder))
        except RenderingFailed as error:
            raise SweeprunError(f"cannot export {record.name}: {error}.") from None
        files = {
            str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()
        }
    write_files(target, files)
    return list(files)
