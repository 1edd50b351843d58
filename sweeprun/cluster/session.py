"""One launch's stay on a worker: its files, its jobs, and the news that it has yet to collect."""

import contextlib
import math
import pickle
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sweeprun.cluster.transfer import PIECE_BYTES, Change, Copy, Original
from sweeprun.errors import SweeprunError
from sweeprun.machine.jobs import Backend, Ended, Event, Job, Notice, Progress, Started
from sweeprun.store.layout import JobFolder, link_or_copy, place_stored

# A batch system ends a worker by signalling all of its processes. If a run's failure went out before the
# worker had gone too, the robot would be blamed.
_DOUBT_S = 2.0

News = tuple[str, Event | Change]  # with the launcher's key for the job


class Reply(NamedTuple):
    news: list[News]
    has_more: bool
    lacking: list[str]  # the inputs that could not be borrowed


class _HostedJob:
    """Here it has a folder and a key of its own, since other launches may have the same job."""

    files: Original

    def __init__(self, job: Job, folder: Path) -> None:
        self.key, self.arriving = job.key, Copy(folder)
        self.job = replace(job, key=folder.name, folder=folder, log=folder.with_suffix(".log"))
        self.is_queued = self.has_started = False
        self.progress: Progress | None = None
        self.ended: Ended | None = None
        self.tell_at = math.inf

    def claim(self) -> Job:
        self.is_queued = False
        return self.job

    def news(self, *, final: bool) -> Iterator[News]:
        with contextlib.suppress(FileNotFoundError):
            # This thread is also the log's writer, so nothing is lost between these two lines.
            lines = self.job.log.read_bytes()
            self.job.log.unlink()
            yield self.key, Change("log", "", lines)
        progress, self.progress = self.progress, None
        yield from ((self.key, change) for change in self.files.changes(final=final))
        if progress:
            yield self.key, progress
        if final and self.ended:
            shutil.rmtree(self.job.folder, ignore_errors=True)
            yield self.key, self.ended


class WorkerSession:
    def __init__(self, scratch: Path, ring: Callable[[], None]) -> None:
        self.token = secrets.token_hex(8)
        self._folder = scratch / f"sweeprun-{self.token}"
        self.store = self._folder / "files"
        self.store.mkdir(parents=True)
        self.is_over = threading.Event()
        self.fault: str | None = None  # why this worker can run nothing
        self._ring, self._has_rung = ring, False
        self._inputs = Copy(self.store)
        self._prepared: dict[str, _HostedJob] = {}
        self._jobs: dict[str, _HostedJob] = {}
        self._announcements: list[News] = []
        self._untold: Iterator[News] | None = None

    def answer(self, backend: Backend, question: bytes) -> bytes:
        """Carries out the launcher's requests, and gives one message's worth of news."""
        (requests, progress), lacking = pickle.loads(question), []
        for request in requests:
            match request:
                case "warm", module:
                    backend.warm(module)
                case "borrow", hashes, stores:
                    lacking = [each for each in hashes if not any(self._borrow(each, store) for store in stores)]
                case "prepare", job:
                    self._prepare(job)
                case "receive", key, change:
                    (self._prepared[key].arriving if key else self._inputs).apply(change)
                case "start", key:
                    self._queue(self._prepared.pop(key))
                case "stop", key, force if key in self._jobs:
                    self._stop(backend, self._jobs[key], force)
        self._has_rung, self._untold = False, self._untold or self._news(progress)
        news, size = [], 0
        for key, item in self._untold:
            news.append((key, item))
            size += len(item.content) if isinstance(item, Change) else 0
            if size >= PIECE_BYTES:
                break
        else:
            self._untold = None
        return pickle.dumps(Reply(news, self._untold is not None, lacking))

    def _borrow(self, sha256: str, store: str) -> bool:
        """From another worker of this node."""
        try:
            link_or_copy(Path(store, sha256), self._folder / sha256)
            (self._folder / sha256).replace(self.store / sha256)
        except OSError:
            return False
        return True

    def _prepare(self, job: Job) -> None:
        (folder := self._folder / secrets.token_hex(8)).mkdir()
        for name, sha256 in job.inputs.items():
            place_stored(self.store / sha256, folder / name)
        self._prepared[job.key] = _HostedJob(job, folder)

    def _queue(self, hosted: _HostedJob) -> None:
        folder = JobFolder(hosted.job.folder)
        hosted.files = Original(folder.path, ignoring=hosted.job.inputs, last=folder.outcome.name)
        hosted.is_queued, self._jobs[hosted.key] = True, hosted

    def _stop(self, backend: Backend, hosted: _HostedJob, force: bool) -> None:
        if hosted.is_queued:
            self._end(hosted, Ended(hosted.claim().key, "stopped"))
        else:
            backend.stop(hosted.job.key, force=force)

    def hear(self, events: Sequence[Event]) -> None:
        """Some may be of other sessions' jobs."""
        ours = {hosted.job.key: hosted for hosted in self._jobs.values()}
        for event in events:
            if isinstance(event, Notice):
                self._announcements.append(("", event))
            elif (hosted := ours.get(event.key)) is None:
                continue
            elif isinstance(event, Progress):
                hosted.progress = event
            elif isinstance(event, Started):
                hosted.has_started = True
                self._announcements.append((hosted.key, event))
            else:
                self._end(hosted, event)

    def _end(self, hosted: _HostedJob, ended: Ended) -> None:
        # These two are the worker's faults. If it stayed, it would fail one robot after another.
        if ended.how == "disk_full":
            raise SweeprunError(f"the disk of {self._folder.parent} is full")
        if ended.how == "crashed" and not hosted.has_started:
            raise SweeprunError(ended.cause)
        in_doubt = ended.how in ("exited", "crashed") and not JobFolder(hosted.job.folder).outcome.exists()
        hosted.ended, hosted.tell_at = ended, time.monotonic() + in_doubt * _DOUBT_S

    def tend(self, backend: Backend) -> bool:
        """Starts what fits, and rings if there is news. False once it is over and nothing of it runs."""
        unended = [hosted for hosted in self._jobs.values() if not hosted.ended]
        if self.is_over.is_set():
            for hosted in unended:
                self._stop(backend, hosted, force=True)
            return bool(unended)
        refused: set[str] = set()  # one module's fork server may still be warming while another's is ready
        for hosted in (each for each in unended if each.is_queued and each.job.module not in refused):
            if not backend.start(hosted.job.module, hosted.job.cores, hosted.claim):
                refused.add(hosted.job.module)
        if not self._has_rung and (self._announcements or self._concluded()):
            self._has_rung = True
            self._ring()
        return True

    def _concluded(self) -> list[_HostedJob]:
        return [hosted for hosted in self._jobs.values() if hosted.tell_at <= time.monotonic()]

    def _news(self, progress: bool) -> Iterator[News]:
        """Of running jobs only with `progress`."""
        # Chosen first, so that no job's end can overtake its start.
        concluded = [self._jobs.pop(hosted.key) for hosted in self._concluded()]
        running = [hosted for hosted in self._jobs.values() if progress and hosted.has_started]
        announcements, self._announcements = self._announcements, []
        yield from announcements
        for hosted in concluded:
            yield from hosted.news(final=True)
        for hosted in running:
            yield from hosted.news(final=False)

    def close(self, fault: str | None) -> None:
        self.fault, self._untold = fault, None
        self.is_over.set()
        shutil.rmtree(self._folder, ignore_errors=True)
