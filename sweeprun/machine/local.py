"""The local backend: each job in a process of its own, on a leased and pinned core."""

import contextlib
import json
import math
import resource
import selectors
import signal
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import psutil

from sweeprun.machine.cgroups import ControlGroups
from sweeprun.machine.cores import CorePool
from sweeprun.machine.fork_server import MAX_MESSAGE_BYTES
from sweeprun.machine.handles import ForkServerHandle, JobHandle
from sweeprun.machine.jobs import Capacity, Ended, Event, Job, Notice, Progress, Started
from sweeprun.machine.memory import MemoryGate
from sweeprun.machine.topology import Topology

# Nothing signals that another sweep has freed a lease, or another program its memory.
_RETRY_S = 0.25
# Few enough to fit the socket's buffer, so that the launcher never blocks on a fork server.
_MAX_UNANSWERED = 8
_REPORTS_PER_S = 25
_SUSPENDED_S = 1.0  # a wait that is this much too long
_DESCRIPTORS_PER_JOB, _SPARE_DESCRIPTORS = 4, 64
# A fork server that fails twice while warming will not get better. A kill from outside counts for less.
_STRIKES, _STRIKES_FOR_A_FAULT = 20, 10
_CRASHES = (signal.SIGSEGV, signal.SIGILL, signal.SIGBUS, signal.SIGABRT)


class LocalBackend:
    def __init__(self, topology: Topology, *, jobs: int | None = None, lease: bool = True) -> None:
        self._capacity = topology.capacity(jobs)
        self._can_pin = topology.can_pin
        self._cores = CorePool(topology, lease=lease)
        self._groups = ControlGroups()
        self._memory = MemoryGate(self._groups)
        self._servers: dict[str, ForkServerHandle] = {}
        self._failures: defaultdict[str, list[int]] = defaultdict(list)  # how its servers ended while warming
        self._broken: dict[str, str] = {}
        self._jobs: dict[str, JobHandle] = {}
        self._events: list[Event] = []
        self._said: set[str] = set()
        self._refused = False
        self._limits_due = math.inf
        self._inbox, self._outbox = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._inbox, selectors.EVENT_READ, self._read_messages)
        in_use = psutil.Process().num_fds() + _SPARE_DESCRIPTORS
        limit = allow_descriptors(self._capacity.max_jobs * _DESCRIPTORS_PER_JOB + in_use)
        if (most := max(1, (limit - in_use) // _DESCRIPTORS_PER_JOB)) < self._capacity.max_jobs:
            self._capacity = Capacity(self._capacity.cores, "the limit on open files (ulimit -n)", most)
        if not topology.can_pin:
            self._say_once("This system cannot pin a process to a core, so runs are not pinned.")

    def capacity(self) -> Capacity:
        return self._capacity

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._events.append(Notice(text))

    def warm(self, module: str) -> None:
        if module not in self._servers and module not in self._broken:
            # A damaged kernel would crash it while it warms.
            after_a_crash = any(-status in _CRASHES for status in self._failures[module])
            server = self._servers[module] = ForkServerHandle(module, self._outbox, after_a_crash=after_a_crash)
            self._selector.register(server.output.reader, selectors.EVENT_READ, partial(self._read_server, server))

    def start(self, module: str, cores: int, claim: Callable[[], Job | None]) -> bool:
        self.warm(module)
        if module in self._broken:
            if job := claim():
                self._events.append(Ended(job.key, "crashed", self._broken[module]))
            return True
        server = self._servers[module]
        unanswered = sum(handle.pid is None and handle.server is server for handle in self._jobs.values())
        cpus = self._reserve(module, cores) if server.ready and unanswered < _MAX_UNANSWERED else None
        if cpus is None:
            return False
        job = None
        try:
            job = claim()
        finally:
            if job is None:
                self._cores.release(cpus)
        if job:
            self._launch(job, cpus, server)
        return True

    def _reserve(self, module: str, cores: int) -> tuple[int, ...] | None:
        if len(self._jobs) >= self._capacity.max_jobs or len(self._cores.held) + cores > self._capacity.cores:
            return None
        # With nothing running there is nothing of ours to wait for.
        if self._jobs and not self._memory.has_room(module, ((h.job.module, h.memory) for h in self._jobs.values())):
            self._say_once("Memory is short, so further runs wait until there is room.")
        elif cpus := self._cores.acquire(cores):
            return cpus
        else:
            self._say_once("Waiting for cores that another sweep holds. They are shared out as its runs end.")
        self._refused = True
        return None

    def _launch(self, job: Job, cpus: tuple[int, ...], server: ForkServerHandle) -> None:
        handle = self._jobs[job.key] = JobHandle(job, cpus, server, self._groups.oom_kills())
        self._selector.register(handle.output.reader, selectors.EVENT_READ, partial(self._read_job, handle))
        report_every = max(0.5, self._capacity.max_jobs / _REPORTS_PER_S)
        request = {
            "key": job.key,
            "folder": str(job.folder),
            "cpus": cpus if self._can_pin else (),
            "report_every": min(report_every, (job.stall_timeout or math.inf) / 4),
        }
        server.request(request, handle)
        self._limits_due = min(self._limits_due, handle.enforce_limits(time.monotonic()))

    def stop(self, key: str, *, force: bool = False) -> None:
        if handle := self._jobs.get(key):
            handle.stop("stopped", force=force)
            self._limits_due = 0

    def wait(self, timeout: float | None) -> list[Event]:
        if not self._refused:
            self._cores.stop_waiting()
        pause = min(
            0 if self._events else 3600,
            _RETRY_S if self._refused else math.inf,
            math.inf if timeout is None else timeout,
            self._limits_due - time.monotonic(),
            self._cores.let_go(),
        )
        self._refused = False
        due = time.monotonic() + max(0, pause)
        for selected, _ in self._selector.select(max(0, pause)):
            selected.data()
        self._enforce_limits(due)
        events, self._events = self._events, []
        return events

    def _enforce_limits(self, due: float) -> None:
        now = time.monotonic()
        if now > due + _SUSPENDED_S:
            # We were suspended, and the jobs probably with us.
            for handle in self._jobs.values():
                handle.was_suspended(now - due)
        if now >= self._limits_due:
            self._limits_due = min((job.enforce_limits(now) for job in self._jobs.values()), default=math.inf)

    def wake(self) -> None:
        with contextlib.suppress(OSError):
            self._outbox.send(b'{"type": "wake"}', socket.MSG_DONTWAIT)

    def _read_messages(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._handle(json.loads(self._inbox.recv(MAX_MESSAGE_BYTES, socket.MSG_DONTWAIT)))

    def _handle(self, message: dict[str, Any]) -> None:
        kind = message["type"]
        if kind == "notice":
            self._say_once(message["text"])
        elif kind == "ready":
            server = self._servers.get(message["module"])
            if server and server.process.pid == message["server"]:
                server.ready = True
                self._failures[server.module].clear()
        elif handle := self._jobs.get(message.get("key", "")):
            key = handle.job.key
            handle.heard_at = time.monotonic()
            if kind == "started":
                handle.has_started(message["pid"])
                self._events.append(Started(key, socket.gethostname(), message["pid"], tuple(message["cpus"])))
            elif kind == "progress":
                handle.memory = message["memory"]
                self._memory.observe(handle.job.module, handle.memory)
                self._events.append(Progress(key, message["report"]))
            elif kind == "disk_full":
                handle.disk_full = True
            else:
                self._finish(handle, message["status"])

    def _read_job(self, handle: JobHandle) -> None:
        if self._jobs.get(handle.job.key) is not handle or handle.output.ended:
            return
        handle.output.drain()
        if handle.output.ended:
            self._selector.unregister(handle.output.reader)
            if handle.server.output.ended:
                self._finish(handle, None)

    def _read_server(self, server: ForkServerHandle) -> None:
        server.output.drain()
        if not server.output.ended:
            return
        self._read_messages()
        self._selector.unregister(server.output.reader)
        del self._servers[server.module]
        status = server.close()
        if not server.ready:
            (failures := self._failures[server.module]).append(status)
            if sum(1 if each == -signal.SIGKILL else _STRIKES_FOR_A_FAULT for each in failures) >= _STRIKES:
                cause = server.output.log.describe_exit(status)
                self._broken[server.module] = f"sweeprun's worker process could not start: {cause}"
        # Its running jobs carry on, and each is known to have ended when its pipe does.
        for handle in list(self._jobs.values()):
            if handle.server is server and handle.output.ended:
                self._finish(handle, None)

    def _finish(self, handle: JobHandle, status: int | None) -> None:
        if not handle.output.ended:
            self._selector.unregister(handle.output.reader)
            handle.output.drain()
        handle.close()
        del self._jobs[handle.job.key]
        self._cores.release(handle.cpus)
        self._events.append(handle.ending(status, self._groups.oom_kills()))

    def close(self) -> None:
        for server in self._servers.values():
            server.process.cut_lifeline()
        self._inbox.close()
        for handle in self._jobs.values():
            handle.close()
        for server in self._servers.values():
            server.close()
        self._servers.clear()
        self._jobs.clear()
        self._cores.close()
        self._selector.close()
        self._outbox.close()


def allow_descriptors(needed: int) -> int:
    """The usual limit of 1,024 open files is too few for a large machine. Returns how many of them it got."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return needed if soft < 0 else min(needed, soft)
