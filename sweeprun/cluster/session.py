"""One launch's stay on a worker: its files, its jobs, and the news that it has yet to collect."""

import contextlib
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeprun.cluster.transfer import PIECE_BYTES, Change, Copy, Original, size_of
from sweeprun.machine.jobs import Ended, Job, Progress, Started
from sweeprun.store.layout import JobFolder, link_or_copy, place_stored

# A batch system ends a worker by signalling all of its processes. If a run's failure went out before the
# worker had gone too, the robot would be blamed.
_DOUBT_S = 2.0

News = tuple[Any, ...]


@dataclass(eq=False)
class HostedJob:
    """A job of the session. Its key names one attempt, and is never used again."""

    job: Job
    files: Original
    started: bool = False
    report: Mapping[str, Any] | None = None
    ended: Ended | None = None
    tell_at: float | None = None


class WorkerSession:
    def __init__(self, scratch: Path, ring: Callable[[], None]) -> None:
        self.token = secrets.token_hex(8)
        self.folder = scratch / f"sweeprun-{self.token}"
        self.store = self.folder / "files"
        self.store.mkdir(parents=True)
        self.jobs: dict[str, HostedJob] = {}
        self.over = False
        self._ring, self._has_rung = ring, False
        self._inputs = Copy(self.store)
        self._arriving: dict[str, Copy] = {}
        self._announcements: list[News] = []
        self._untold: Iterator[News] | None = None

    def borrow(self, hashes: Sequence[str], stores: Sequence[str]) -> list[str]:
        """Take inputs from the other workers of this node. Returns those that none of them has."""
        return [sha256 for sha256 in hashes if not any(self._take_from(Path(store), sha256) for store in stores)]

    def _take_from(self, store: Path, sha256: str) -> bool:
        try:
            link_or_copy(store / sha256, self.folder / sha256)
            (self.folder / sha256).replace(self.store / sha256)
        except OSError:
            return False
        return True

    def receive_input(self, change: Change) -> None:
        self._inputs.apply(change)

    def receive_state(self, key: str, change: Change) -> None:
        if key not in self._arriving:
            (self.folder / key).mkdir()
            self._arriving[key] = Copy(self.folder / key)
        self._arriving[key].apply(change)

    def admit(self, key: str, description: Mapping[str, Any]) -> Job:
        self._arriving.pop(key, None)
        job = Job(key=key, folder=self.folder / key, log=self.folder / f"{key}.log", **description)
        job.folder.mkdir(exist_ok=True)
        for name, sha256 in job.inputs.items():
            place_stored(self.store / sha256, job.folder / name)
        self.jobs[key] = HostedJob(
            job, Original(job.folder, ignoring=job.inputs, last=JobFolder(job.folder).outcome.name)
        )
        return job

    def note(self, event: Started | Progress | Ended) -> None:
        hosted = self.jobs[event.key]
        if isinstance(event, Progress):
            hosted.report = event.report
        elif isinstance(event, Started):
            hosted.started = True
            self.announce("started", event.key, event.host, event.pid, event.cpus)
        else:
            in_doubt = event.how in ("exited", "crashed") and not JobFolder(hosted.job.folder).outcome.exists()
            hosted.ended, hosted.tell_at = event, time.monotonic() + in_doubt * _DOUBT_S

    def announce(self, *news: Any) -> None:
        self._announcements.append(news)

    def _concluded(self) -> list[HostedJob]:
        now = time.monotonic()
        return [hosted for hosted in self.jobs.values() if hosted.tell_at is not None and hosted.tell_at <= now]

    def ring_if_there_is_news(self) -> None:
        if not self._has_rung and (self._announcements or self._concluded()):
            self._has_rung = True
            self._ring()

    def collect(self, *, progress: bool) -> tuple[list[News], bool]:
        """One message's worth of news, and whether there is more. Running jobs count only with `progress`."""
        self._has_rung = False
        self._untold = self._untold or self._news(progress)
        news, size = [], 0
        for item in self._untold:
            news.append(item)
            size += size_of(item)
            if size >= PIECE_BYTES:
                return news, True
        self._untold = None
        return news, False

    def _news(self, progress: bool) -> Iterator[News]:
        # Chosen first, so that no job's end can overtake its start.
        concluded = self._concluded()
        running = [hosted for hosted in self.jobs.values() if progress and hosted.started and hosted not in concluded]
        announcements, self._announcements = self._announcements, []
        yield from announcements
        for hosted in concluded:
            assert hosted.ended is not None
            yield from self._news_of(hosted, final=True)
            del self.jobs[hosted.job.key]
            shutil.rmtree(hosted.job.folder, ignore_errors=True)
            yield "ended", hosted.job.key, hosted.ended.how, hosted.ended.cause
        for hosted in running:
            yield from self._news_of(hosted, final=False)

    def _news_of(self, hosted: HostedJob, *, final: bool) -> Iterator[News]:
        key = hosted.job.key
        with contextlib.suppress(FileNotFoundError):
            # This thread is also the log's writer, so nothing is lost between these two lines.
            lines = hosted.job.log.read_bytes()
            hosted.job.log.unlink()
            yield "log", key, lines
        report, hosted.report = hosted.report, None
        for change in hosted.files.changes(final=final):
            yield "file", key, *change
        if report is not None:
            yield "progress", key, report

    def is_running(self) -> bool:
        return any(hosted.ended is None for hosted in self.jobs.values())

    def clean_up(self) -> None:
        self._untold = None
        shutil.rmtree(self.folder, ignore_errors=True)
