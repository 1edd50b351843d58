"""A worker's local backend and the thread that drives it. It outlives a launch, so that the next starts warm."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from sweeprun.cluster.session import WorkerSession
from sweeprun.errors import SweeprunError
from sweeprun.machine.jobs import Ended, Event, Job, Notice
from sweeprun.machine.local import LocalBackend
from sweeprun.machine.topology import read_topology

_TICK_S = 0.5
# Warm fork servers hold hundreds of megabytes.
_LINGER_S = 300.0

Reply = dict[str, Any]


class WorkerHost:
    def __init__(self, threads: int, *, lease: bool, worker_is_up: Callable[[], bool]) -> None:
        topology = read_topology()
        self._backend = LocalBackend(topology, jobs=threads, lease=lease)
        self.cpus, self.cores = topology.cpus, self._backend.capacity().slots()
        self.fault: str | None = None  # why this worker can run nothing
        self.closed = threading.Event()
        self._worker_is_up = worker_is_up
        self._mutex = threading.Lock()
        self._requests: list[tuple[Callable[[], Reply], Future[Reply]]] = []
        self._sessions: list[WorkerSession] = []
        self._owners: dict[str, WorkerSession] = {}
        self._queue: dict[str, Job] = {}
        self._in_use_at = time.monotonic()
        self._thread = threading.Thread(target=self._main, name="sweeprun-worker-host", daemon=True)

    # These three may be called from any thread.

    def add_session(self, session: WorkerSession) -> bool:
        """False if the host has closed."""
        with self._mutex:
            if self.closed.is_set():
                return False
            self._sessions = [*self._sessions, session]
            if self._thread.ident is None:
                self._thread.start()
            return True

    def exchange(self, session: WorkerSession, requests: Sequence[Sequence[Any]], progress: bool) -> Future[Reply]:
        return self._request(partial(self._exchange, session, requests, progress))

    def end_session(self, session: WorkerSession) -> None:
        self._request(partial(self._end_session, session))

    def _request(self, action: Callable[[], Reply]) -> Future[Reply]:
        reply: Future[Reply] = Future()
        reply.set_running_or_notify_cancel()
        with self._mutex:
            if self.closed.is_set():
                reply.set_result({"fault": self.fault})
            else:
                self._requests.append((action, reply))
                self._backend.wake()
        return reply

    def _main(self) -> None:
        try:
            while self._worker_is_up() and not self._close_if_deserted():
                self._answer_requests()
                self._start_what_fits()
                for event in self._backend.wait(_TICK_S):
                    self._handle(event)
                self._tend_sessions()
        except Exception as error:
            if self._worker_is_up():  # a closing worker takes its folder away
                self.fault = str(error) if isinstance(error, SweeprunError) else f"{type(error).__name__}: {error}"
        finally:
            with self._mutex:
                self.closed.set()
            for _, reply in self._requests:
                reply.set_result({"fault": self.fault})
            self._backend.close()
            for session in self._sessions:
                session.clean_up()

    def _close_if_deserted(self) -> bool:
        with self._mutex:
            if self._sessions:
                self._in_use_at = time.monotonic()
            elif time.monotonic() - self._in_use_at > _LINGER_S:
                self.closed.set()
            return self.closed.is_set()

    def _answer_requests(self) -> None:
        while self._requests:
            action, reply = self._requests[0]
            reply.set_result(action())
            del self._requests[0]

    def _exchange(self, session: WorkerSession, requests: Sequence[Sequence[Any]], progress: bool) -> Reply:
        if session.over:
            return {"fault": None}
        lacking: list[str] = []
        for kind, *details in requests:
            match kind:
                case "warm":
                    self._backend.warm(*details)
                case "borrow":
                    lacking += session.borrow(*details)
                case "input":
                    session.receive_input(tuple(details))
                case "state":
                    session.receive_state(details[0], tuple(details[1:]))
                case "start":
                    job = session.admit(*details)
                    self._queue[job.key], self._owners[job.key] = job, session
                case "stop":
                    self._stop(*details)
        news, more = session.collect(progress=progress)
        return {"news": news, "more": more, "lacking": lacking}

    def _stop(self, key: str, force: bool) -> None:
        if self._queue.pop(key, None):
            self._handle(Ended(key, "stopped"))
        else:
            self._backend.stop(key, force=force)

    def _end_session(self, session: WorkerSession) -> Reply:
        session.over = True
        for key in session.jobs:
            self._stop(key, force=True)
        return {}

    def _start_what_fits(self) -> None:
        # One module's fork server may still be warming while another's is ready.
        refused: set[str] = set()
        for key, job in list(self._queue.items()):
            if job.module not in refused and not self._backend.start(job.module, job.cores, partial(self._claim, key)):
                refused.add(job.module)

    def _claim(self, key: str) -> Job:
        return self._queue.pop(key)

    def _handle(self, event: Event) -> None:
        if isinstance(event, Notice):
            for session in self._sessions:
                session.announce("notice", event.text)
            return
        session = self._owners[event.key]
        if isinstance(event, Ended):
            del self._owners[event.key]
            # These are the worker's faults. If it stayed, it would fail one robot after another.
            if event.how == "disk_full":
                raise SweeprunError(f"the disk of {session.folder.parent} is full")
            if event.how == "crashed" and not session.jobs[event.key].started:
                raise SweeprunError(event.cause)
        session.note(event)

    def _tend_sessions(self) -> None:
        for session in self._sessions:
            if not session.over:
                session.ring_if_there_is_news()
            elif not session.is_running():
                session.clean_up()
                with self._mutex:
                    self._sessions = [other for other in self._sessions if other is not session]
