"""The Dask task that a launch keeps running on each worker.

Runs are not tasks: Dask could not stop one, and would start a lost one again from its first checkpoint.
The task stands for the launch. Dask releases it when the launcher goes, however it goes, and its runs end.
"""

import asyncio
import json
import socket
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Worker, get_worker, secede
from distributed.core import Status

from sweeprun.cluster.session import WorkerSession
from sweeprun.cluster.worker_host import Reply, WorkerHost
from sweeprun.provenance import deciding_versions
from sweeprun.version import __version__

OPERATION = "sweeprun_exchange"
# Dask has no way to tell a running task that it is no longer wanted.
_LOOK_EVERY_S = 0.25

_mutex = threading.Lock()
_hosts: dict[tuple[str, bool], WorkerHost] = {}
_sessions: dict[str, tuple[WorkerHost, WorkerSession]] = {}


def required_versions() -> dict[str, str]:
    return {"sweeprun": __version__, **deciding_versions()}


def serve(terms_as_json: str) -> str | None:
    """Returns why this worker cannot be used, if that is why it ends. Every version must keep this signature."""
    terms = json.loads(terms_as_json)
    if difference := _difference_from(terms["versions"]):
        return difference
    worker = get_worker()
    key = worker.get_current_task()
    # So that the worker's threads stay free for other tasks.
    secede()  # type: ignore[no-untyped-call]
    tell = partial(_tell, worker, terms)
    session = WorkerSession(Path(worker.local_directory), ring=tell)
    host = _open_session(worker, session, terms["lease"])
    _sessions[session.token] = host, session
    worker.handlers[OPERATION] = _exchange
    try:
        place = {"host": socket.gethostname(), "cpus": host.cpus, "cores": host.cores, "store": str(session.store)}
        tell(greeting={"token": session.token, **place})
        while not host.closed.wait(_LOOK_EVERY_S):
            task = worker.state.tasks.get(key)
            if task is None or task.state not in ("executing", "long-running"):
                break
    finally:
        del _sessions[session.token]
        host.end_session(session)
    return host.fault


def _difference_from(wanted: Mapping[str, str]) -> str | None:
    ours = required_versions()
    differences = [
        f"{package} {ours.get(package, 'missing')} where the launcher has {version}"
        for package, version in wanted.items()
        if ours.get(package) != version
    ]
    return f"it has {', and '.join(differences)}. Install the same versions and restart it" if differences else None


def _tell(worker: Worker, terms: Mapping[str, Any], **message: Any) -> None:
    worker.log_event(terms["topic"], {"link": terms["link"], **message})


def _is_up(worker: Worker) -> bool:
    return worker.status not in (Status.closing, Status.closed, Status.failed)


def _open_session(worker: Worker, session: WorkerSession, lease: bool) -> WorkerHost:
    with _mutex:
        host = _hosts.get((worker.id, lease))
        if host is None or not host.add_session(session):
            host = WorkerHost(worker.state.nthreads, lease=lease, worker_is_up=partial(_is_up, worker))
            host.add_session(session)
            _hosts[worker.id, lease] = host
        return host


async def _exchange(token: str, requests: Sequence[Sequence[Any]], progress: bool) -> Reply:
    """The handler on the worker's event loop: requests come in, and news goes back."""
    if (known := _sessions.get(token)) is None:
        return {"fault": None}
    host, session = known
    return await asyncio.wrap_future(host.exchange(session, requests, progress))
