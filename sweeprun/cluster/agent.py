"""The Dask task that a launch keeps running on each worker, and the local backend that those tasks share.

Runs are not tasks: Dask could not stop one, and would start a lost one again from its first checkpoint.
The task stands for the launch. Dask releases it when the launcher goes, however it goes, and its runs end.
"""

import asyncio
import json
import socket
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue

from distributed import Worker, get_worker, secede
from distributed.core import Status

from sweeprun.cluster.session import WorkerSession
from sweeprun.errors import SweeprunError
from sweeprun.machine.local import LocalBackend
from sweeprun.machine.topology import read_topology
from sweeprun.provenance import deciding_versions
from sweeprun.version import __version__

# Dask has no way to tell a running task that it is no longer wanted.
_LOOK_EVERY_S = 0.25
# Warm fork servers hold hundreds of megabytes.
_LINGER_S = 300.0
_mutex = threading.Lock()


def required_versions() -> dict[str, str]:
    return {"sweeprun": __version__, **deciding_versions()}


def operation_for(lease: bool) -> str:
    """The name of the worker's handler for such launches."""
    return f"sweeprun_exchange_{lease:d}"


def serve(terms_as_json: str) -> str | None:
    """Returns why this worker cannot be used, if that is why it ends.

    Every version must keep its name and signature, so that it can say that it differs.
    """
    terms, worker = json.loads(terms_as_json), get_worker()
    if difference := _difference_from(terms["versions"]):
        return difference
    key = worker.get_current_task()
    # So that the worker's threads stay free for other tasks.
    secede()  # type: ignore[no-untyped-call]
    with _mutex:
        host = _host_of(worker, terms["lease"])
    sender = {"link": terms["link"], "address": terms["address"], "host": socket.gethostname()}
    session = WorkerSession(Path(worker.local_directory), partial(worker.log_event, terms["topic"], sender))
    host.sessions[session.token] = session
    greeting = session.token, host.topology.cpus, host.cores, str(session.store)
    worker.log_event(terms["topic"], {**sender, "greeting": greeting})
    while not session.is_over.wait(_LOOK_EVERY_S):
        task = worker.state.tasks.get(key)
        if task is None or task.state not in ("executing", "long-running"):
            session.is_over.set()
    return session.fault


def _difference_from(wanted: Mapping[str, str]) -> str | None:
    ours = required_versions()
    differences = [
        f"{package} {ours.get(package, 'missing')} where the launcher has {version}"
        for package, version in wanted.items()
        if ours.get(package) != version
    ]
    return f"it has {', and '.join(differences)}. Install the same versions and restart it" if differences else None


class WorkerHost:
    """Its thread drives the worker's local backend and all sessions. It outlives a launch, so the next starts warm."""

    def __init__(self, worker: Worker, lease: bool) -> None:
        self._worker, self.topology = worker, read_topology()
        self._new_backend = partial(LocalBackend, self.topology, jobs=worker.state.nthreads, lease=lease)
        self._backend = self._new_backend()
        self.cores = self._backend.capacity().slots()
        self.sessions: dict[str, WorkerSession] = {}
        self._questions: SimpleQueue[tuple[str, bytes, Future[bytes]]] = SimpleQueue()
        worker.handlers[operation_for(lease)] = self._exchange
        threading.Thread(target=self._main, name="sweeprun-worker-host", daemon=True).start()

    async def _exchange(self, token: str, question: bytes) -> bytes:
        """The handler on the worker's event loop. The answer is empty if that session is over."""
        answer: Future[bytes] = Future()
        answer.set_running_or_notify_cancel()
        self._questions.put((token, question, answer))
        self._backend.wake()
        return await asyncio.wrap_future(answer)

    def _is_up(self) -> bool:
        return self._worker.status not in (Status.closing, Status.closed, Status.failed)

    def _main(self) -> None:
        while self._is_up():
            try:
                self._work_until_deserted()
                self._backend.close()
            except Exception as error:
                self._backend.close()
                fault = str(error) if isinstance(error, SweeprunError) else f"{type(error).__name__}: {error}"
                self._end_all(fault if self._is_up() else None)  # a closing worker takes its folder away
            self._backend = self._new_backend()
        self._backend.close()
        self._end_all(None)

    def _end_all(self, fault: str | None) -> None:
        for token in list(self.sessions):
            self.sessions.pop(token).close(fault)

    def _work_until_deserted(self) -> None:
        in_use_at = time.monotonic()
        while self._is_up() and time.monotonic() - in_use_at < _LINGER_S:
            events = self._backend.wait(_LOOK_EVERY_S)
            for session in list(self.sessions.values()):
                session.hear(events)
            while not self._questions.empty():
                self._answer(*self._questions.get())
            for session in list(self.sessions.values()):
                in_use_at = time.monotonic()
                if not session.tend(self._backend):
                    self.sessions.pop(session.token).close(None)

    def _answer(self, token: str, question: bytes, answer: Future[bytes]) -> None:
        reply = b""
        try:
            if (session := self.sessions.get(token)) and not session.is_over.is_set():
                reply = session.answer(self._backend, question)
        finally:
            answer.set_result(reply)


_host_of = cache(WorkerHost)
