"""A robot of an output folder as it was trained: its stored files and its settings."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.record import snapshot_of
from sweeprun.robot.source import Robot
from sweeprun.settings.stored import as_trained
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import Entry, read_manifests
from sweeprun.task.user.reward.source import with_reward


@dataclass(frozen=True, kw_only=True)
class StoredRobot(Robot):
    entry: Entry = field(hash=False)  # whose name and place in the folder it takes
    keeps_its_place: bool = False  # in a ranking over several tasks too


def stored_job(record: Result) -> tuple[RunFolder, TrainingJob]:
    if snapshot_of(record) is None or record.dir is None:
        raise UsageError(f"{record.name} has no stored copy to use, as its status is {record.status}. Launch it first.")
    folder = RunFolder(Path(record.dir))
    return folder, TrainingJob.read(folder)


def stored_robot(out: OutputFolder, record: Result) -> StoredRobot:
    folder, job = stored_job(record)
    entries = [entry for manifest in reversed(read_manifests(out)) for entry in manifest.entries]
    entry = next((each for each in entries if (each.name, each.current_run_id) == (record.name, record.run_id)), None)
    if entry is None:
        raise UsageError(f"the list of runs has lost {record.name}. Launch it again first: that trains nothing twice.")
    own = {**asdict(as_trained(job, record.settings)), **with_reward({}, job.settings.get("reward"), folder)}
    return StoredRobot(path=str(job.xml(folder)), name=record.name, tags=record.tags, settings=own, entry=entry)
