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

from sweeprun.cluster.station import Reply, Station
from sweeprun.cluster.visit import Visit
from sweeprun.version import __version__
from sweeprun.versions import deciding_versions

OPERATION = "sweeprun_exchange"
# Dask has no way to tell a running task that it is no longer wanted.
_LOOK_EVERY_S = 0.25

_mutex = threading.Lock()
_stations: dict[tuple[str, bool], Station] = {}
_visits: dict[str, tuple[Station, Visit]] = {}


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
    visit = Visit(Path(worker.local_directory), ring=tell)
    station = _check_in(worker, visit, terms["lease"])
    _visits[visit.token] = station, visit
    worker.handlers[OPERATION] = _exchange
    try:
        place = {"host": socket.gethostname(), "cpus": station.cpus, "cores": station.cores, "store": str(visit.store)}
        tell(greeting={"token": visit.token, **place})
        while not station.closed.wait(_LOOK_EVERY_S):
            task = worker.state.tasks.get(key)
            if task is None or task.state not in ("executing", "long-running"):
                break
    finally:
        del _visits[visit.token]
        station.dismiss(visit)
    return station.fault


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


def _check_in(worker: Worker, visit: Visit, lease: bool) -> Station:
    with _mutex:
        station = _stations.get((worker.id, lease))
        if station is None or not station.welcome(visit):
            station = Station(worker.state.nthreads, lease=lease, worker_is_up=partial(_is_up, worker))
            station.welcome(visit)
            _stations[worker.id, lease] = station
        return station


async def _exchange(token: str, orders: Sequence[Sequence[Any]], progress: bool) -> Reply:
    """The handler on the worker's event loop: orders come in, and news goes back."""
    if (known := _visits.get(token)) is None:
        return {"fault": None}
    station, visit = known
    return await asyncio.wrap_future(station.exchange(visit, orders, progress))
