"""The life of a job's process: pin it, tie it to the launcher, run the job's module, and exit."""

import contextlib
import errno
import faulthandler
import importlib
import json
import os
import re
import resource
import signal
import socket
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from sweeprun.machine import lifeline
from sweeprun.machine.cgroups import read_text

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)


def peak_rss(who: int = resource.RUSAGE_SELF) -> int:
    # ru_maxrss survives exec, so it may be the peak of a large program that called sweeprun.
    if who == resource.RUSAGE_SELF and (peak := re.search(r"VmHWM:\s*(\d+)", read_text(Path("/proc/self/status")))):
        return int(peak[1]) * 1024
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def own_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def send(events: socket.socket, message: dict[str, Any], flags: int = 0) -> None:
    events.send(json.dumps(message).encode(), flags)


class JobContext:
    """What a job's module gets from the process that it runs in."""

    def __init__(self, request: dict[str, Any], events: socket.socket) -> None:
        self.folder = Path(request["folder"])
        self.report_every: float = request["report_every"]
        self.stop_requested = False
        self._key = request["key"]
        self._events = events
        self._shared_memory: int = request["shared_memory"]
        self._reported_at: float = -self.report_every

    def report_is_due(self) -> bool:
        return time.monotonic() - self._reported_at >= self.report_every

    def report(self, progress: dict[str, Any], *, memory: int | None = None) -> None:
        """Tell the launcher that the job has moved on. This is also what calms the watchdog."""
        self._reported_at = time.monotonic()
        memory = max(1, peak_rss() - self._shared_memory) if memory is None else memory
        message = {"type": "progress", "key": self._key, "report": progress, "memory": memory}
        # A suspended launcher must not hold training up.
        with contextlib.suppress(OSError):
            send(self._events, message, socket.MSG_DONTWAIT)


def _is_our_disk(error: BaseException, folder: str) -> bool:
    """A user's env may fill some other disk, and that is no reason to stop the sweep."""
    if not (isinstance(error, OSError) and error.errno in DISK_FULL_ERRORS):
        return False
    if Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(Path(__file__).parents[1]):
        return True
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(2**20))
            os.fsync(file.fileno())
    except OSError:
        return True
    return False


def run_job(request: dict[str, Any], events: socket.socket, lifeline_fd: int) -> NoReturn:
    status = 1
    try:
        if request["cpus"]:
            os.sched_setaffinity(0, request["cpus"])
        os.setpgid(0, 0)
        lifeline.tie_group_to(lifeline_fd)
        lifeline.adopt_orphans()
        faulthandler.enable()
        context = JobContext(request, events)
        signal.signal(signal.SIGTERM, lambda *_: setattr(context, "stop_requested", True))
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        send(events, {"type": "started", "key": request["key"], "pid": os.getpid(), "cpus": own_cpus()})
        importlib.import_module(request["module"].partition(":")[0]).run(context)
        status = 0
    except BaseException as error:
        traceback.print_exc()
        if _is_our_disk(error, request["folder"]):
            send(events, {"type": "disk_full", "key": request["key"]})
    finally:
        # Tearing torch down takes longer than a short run's evaluation, and nothing needs it.
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def main() -> None:
    """Entry of a fresh process, for when the fork server cannot be forked safely."""
    request, events, lifeline_fd = sys.argv[1:]
    for descriptor in (events, lifeline_fd):
        os.set_inheritable(int(descriptor), False)
    run_job(json.loads(request), socket.socket(fileno=int(events)), int(lifeline_fd))
