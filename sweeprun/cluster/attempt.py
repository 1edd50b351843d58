"""One try of a job on one worker, as the launcher sees it: what comes back is written into the job's folder."""

import secrets
from collections.abc import Sequence
from typing import Any

from sweeprun.cluster.transfer import Copy
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.machine.jobs import Ended, Event, Job, Progress, Started
from sweeprun.machine.logs import CappedLog
from sweeprun.store.layout import RunFolder


class Attempt:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.key = secrets.token_hex(8)
        self.failure: Ended | None = None  # on this side, whatever the process itself does
        folder = RunFolder(job.folder)
        self._files = Copy(job.folder, durable=True, fleeting=(folder.live.name, folder.outcome.name))
        self._log = CappedLog(job.log)

    def description(self) -> dict[str, Any]:
        """The fields of the job that mean the same on a worker."""
        fields = {name: getattr(self.job, name) for name in ("module", "cores", "timeout", "stall_timeout")}
        return {**fields, "inputs": dict(self.job.inputs)}

    def state_files(self) -> list[str]:
        """With what earlier tries left: a script resumes from its output, and a trainer replaces its event files."""
        folder = RunFolder(self.job.folder)
        left = (path for kept in (folder.script_output, folder.tensorboard) for path in kept.rglob("*"))
        return [*self.job.state_files, *(str(path.relative_to(folder.path)) for path in left if path.is_file())]

    def take(self, kind: str, details: Sequence[Any]) -> Event | None:
        key = self.job.key
        match kind:
            case "started":
                host, pid, cpus = details
                return Started(key, host, pid, tuple(cpus))
            case "progress":
                return Progress(key, details[0])
            case "ended":
                return self.failure or Ended(key, *details)
            case "log":
                self._log.write(details[0])
            # After one file has failed, the outcome must not arrive and vouch for it.
            case "file" if self.failure is None:
                try:
                    self._files.apply(tuple(details))
                except OSError as error:
                    self.fail(error)
        return None

    def fail(self, error: OSError) -> Ended:
        self.abandon()
        if error.errno in DISK_FULL_ERRORS:
            self.failure = Ended(self.job.key, "disk_full")
        else:
            self.failure = Ended(self.job.key, "crashed", f"its files could not be read or written: {error}")
        return self.failure

    def abandon(self) -> None:
        self._files.abandon()
