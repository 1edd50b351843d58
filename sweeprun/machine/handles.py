"""The launcher's side of the processes that it supervises: fork servers and jobs."""

import contextlib
import json
import math
import os
import signal
import socket
import time
from functools import partial
from typing import Any

from sweeprun import unshared
from sweeprun.machine.interpreter import TiedProcess, python_command, single_threaded_environment
from sweeprun.machine.jobs import STOP_GRACE_S, Ended, Ending, Job
from sweeprun.machine.logs import CappedLog


class Output:
    """The pipe that carries a process's stdout and stderr. Its end also tells that the process is gone."""

    def __init__(self, log: CappedLog) -> None:
        self.reader, self.writer = map(unshared.keep, os.pipe())
        os.set_blocking(self.reader, False)
        self.log = log
        self.ended = False

    def drain(self) -> None:
        # Bounded, so that one talkative process cannot starve the rest.
        for _ in range(16):
            try:
                data = os.read(self.reader, 65536)
            except BlockingIOError:
                return
            if not data:
                self.ended = True
                return
            self.log.write(data)


class ForkServerHandle:
    def __init__(self, module: str, events: socket.socket, *, after_a_crash: bool) -> None:
        self.module = module
        self.ready = False
        self.output = Output(CappedLog(None))
        self._requests, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        command = python_command("sweeprun.machine.fork_server", module)
        environment = {**single_threaded_environment(), "SWEEPRUN_REBUILD_KERNELS": "1" * after_a_crash}
        with theirs:
            self.process = TiedProcess(command, (theirs.fileno(), events.fileno()), self.output.writer, environment)
        unshared.close(self.output.writer)

    def request(self, request: dict[str, Any], job: "JobHandle") -> None:
        lifeline, job.lifeline = map(unshared.keep, os.pipe())
        # If the fork server has just died, the job's pipe ends at once and the job counts as lost.
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._requests, [json.dumps(request).encode()], [job.output.writer, lifeline])
        unshared.close(job.output.writer)
        unshared.close(lifeline)

    def close(self) -> int:
        status = self.process.end()
        self._requests.close()
        unshared.close(self.output.reader)
        return status


class JobHandle:
    def __init__(self, job: Job, cpus: tuple[int, ...], server: ForkServerHandle, oom_kills: int) -> None:
        self.job = job
        self.cpus = cpus
        self.server = server
        self.output = Output(CappedLog(job.log))
        self.pid: int | None = None
        self.lifeline = -1  # our end of it
        self.memory = 0
        self.disk_full = False
        self._suspended_s = 0.0
        self.heard_at = self._started_at = time.monotonic()
        self._oom_kills = oom_kills
        self._ending: Ending | None = None
        self._kill_at = math.inf

    def stop(self, why: Ending, *, force: bool) -> None:
        self._ending = self._ending or why
        self._kill_at = min(self._kill_at, time.monotonic() + (0 if force else STOP_GRACE_S))
        self._signal()

    def has_started(self, pid: int) -> None:
        self.pid = pid
        if self._ending:
            self._signal()

    def _signal(self) -> None:
        if self.pid is None:
            return
        with contextlib.suppress(OSError):
            if time.monotonic() < self._kill_at:
                os.kill(self.pid, signal.SIGTERM)
            else:
                self._kill_at = math.inf
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        unshared.close(self.output.reader)
        unshared.close(self.lifeline)

    def was_suspended(self, seconds: float) -> None:
        self._suspended_s += seconds
        self.heard_at = time.monotonic()

    def enforce_limits(self, now: float) -> float:
        """Act on a time limit that has passed. Returns when to look again."""
        if self._ending is None:
            timeout = self._started_at + self._suspended_s + (self.job.timeout or math.inf)
            stall = self.heard_at + (self.job.stall_timeout or math.inf)
            if now < min(timeout, stall):
                return min(timeout, stall)
            self.stop("timeout" if now >= timeout else "stalled", force=now < timeout)
        elif now >= self._kill_at:
            self._signal()
        return max(self._kill_at, now + 0.01)

    def ending(self, status: int | None, oom_kills: int) -> Ended:
        ended = partial(Ended, self.job.key, suspended_s=self._suspended_s)
        if self.disk_full:
            return ended("disk_full")
        if self._ending or not status:
            return ended(self._ending or ("lost" if status is None else "exited"))
        if status == -signal.SIGKILL and oom_kills > self._oom_kills:
            return ended("crashed", "killed by the kernel (SIGKILL) because memory ran out")
        return ended("crashed", self.output.log.describe_exit(status))
