"""Writes an export's folder. A child process does the part that needs MuJoCo."""

from pathlib import Path

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.export.dossier import dossier_of
from sweeprun.machine.calls import Child
from sweeprun.machine.scratch import scratch_folder
from sweeprun.results import Results
from sweeprun.results.record import Result, snapshot_of, why_no_policy
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.source import Robot
from sweeprun.store.atomic import write_files
from sweeprun.store.outputs import Output
from sweeprun.task.registry import find_task

ROBOT, POLICY = "robot.xml", "policy.npz"


def export_run(record: Result, target: Path, records: Results | None = None, against: Robot | None = None) -> list[str]:
    """`records` are those that it was ranked among, and `against` is a robot to compare it with. Returns notices."""
    if why := why_no_policy(record):
        raise SweeprunError(f"{record.name} has no policy to export: {why}.")
    if not find_task(record.env or "").is_built_in:
        raise UsageError(
            f"play.py cannot stand in for your own env, {record.env}. In Python, use load_policy() with it."
        )
    output = Output(target / POLICY)
    output.check_own_folder()
    if (stored := snapshot_of(record)) is None or not stored.exists():
        raise SweeprunError(f"the stored copy of {record.name} is missing. Launch it again to restore it.")
    dossier = dossier_of(record, records or Results([record]), against)
    with scratch_folder() as folder, Child() as child:
        write_files(folder, published_files(Robot.from_path(stored), ROBOT))
        try:
            notices: list[str] = child.call("sweeprun.export.contents:write", record.dir, folder, dossier)
        except SweeprunError as error:
            raise SweeprunError(f"cannot export {record.name}: {str(error).rstrip('.')}.") from None
        files = {
            str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()
        }
    output.write(files)
    return notices
