"""The backend that the sweep's scheduler sees: it keeps count of the workers' cores and picks one for each job."""

import contextlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from queue import Empty, SimpleQueue

from sweeprun.cluster.attempt import Attempt
from sweeprun.cluster.connection import Connection, Joined, Left, Listed, Message
from sweeprun.cluster.link import Link
from sweeprun.cluster.target import Target
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.jobs import Capacity, Ended, Event, Job, Notice
from sweeprun.machine.local import allow_descriptors
from sweeprun.values import plural

# A worker whose threads are all busy with other tasks joins later.
_GREETINGS_S = 10.0
# Usable workers may be on their way, so a cluster with only refused ones gets this long.
_ALL_REFUSED_S = 30.0
# Progress and checkpoints are fetched less often as the sweep grows.
_UPDATES_PER_S = 100
_FASTEST_PACE_S, _SLOWEST_PACE_S = 1.0, 30.0
# Dask alone may open 512 connections.
_SPARE_DESCRIPTORS = 1024


class ClusterBackend:
    def __init__(self, target: Target, *, jobs: int | None, lease: bool) -> None:
        self._address, self._max_jobs = target.address, jobs
        self._inbox: SimpleQueue[Message | None] = SimpleQueue()
        self._events: list[Event] = []
        self._said: set[str] = set()
        self._modules: set[str] = set()
        self._running: dict[str, tuple[Link, Attempt]] = {}
        self._free: dict[Link, int] = {}
        self._host_cores: dict[str, int] = {}
        self._host_load: Counter[str] = Counter()
        self._listed: frozenset[str] | None = None
        self._refusals: dict[str, str] = {}
        self._give_up_at = math.inf
        self._count_cores()
        self._connection = Connection(target, lease, self._inbox.put, self._pace)
        try:
            self._meet_the_workers()
        except BaseException:
            self.close()
            raise

    def _meet_the_workers(self) -> None:
        while self._listed is None:
            self._handle(self._inbox.get())
        deadline = time.monotonic() + _GREETINGS_S
        with contextlib.suppress(Empty):
            while self._listed - self._refusals.keys() - {link.address for link in self._free}:
                self._handle(self._inbox.get(timeout=max(0, deadline - time.monotonic())))
        if self._all_are_refused():
            raise UsageError(self._why_no_worker_will_do())

    def _pace(self) -> float:
        return min(max(_FASTEST_PACE_S, len(self._running) / _UPDATES_PER_S), _SLOWEST_PACE_S)

    def capacity(self) -> Capacity:
        return self._capacity

    def _count_cores(self) -> None:
        """The workers of one host may all claim the same CPUs."""
        cpus: defaultdict[str, set[int]] = defaultdict(set)
        offered: Counter[str] = Counter()
        for link in self._free:
            cpus[link.greeting.host].update(link.greeting.cpus)
            offered[link.greeting.host] += link.greeting.cores
        self._host_cores = {host: min(offered[host], len(cpus[host])) for host in cpus}
        cores = sum(self._host_cores.values())
        allow_descriptors(cores + _SPARE_DESCRIPTORS)  # the launcher holds a lock on each running run
        if self._max_jobs is not None and self._max_jobs < cores:
            self._capacity = Capacity(cores, f"--jobs {self._max_jobs}", self._max_jobs)
        else:
            self._capacity = Capacity(cores, f"the {plural(len(self._free), 'worker')} of {self._address}", cores)

    def warm(self, module: str) -> None:
        if module not in self._modules:
            self._modules.add(module)
            for link in self._free:
                self._connection.call(link.warm, module)

    def _room_on(self, link: Link) -> int:
        host = link.greeting.host
        return min(self._free[link], self._host_cores[host] - self._host_load[host])

    def start(self, module: str, cores: int, claim: Callable[[], Job | None]) -> bool:
        self.warm(module)
        if len(self._running) >= (self._max_jobs or math.inf):
            return False
        link = max(self._free, key=self._room_on, default=None)
        if link is None or self._room_on(link) < cores:
            if not self._running:
                self._say_what_we_wait_for(cores)
            return False
        if job := claim():
            attempt = Attempt(job)
            self._running[job.key] = link, attempt
            self._free[link] -= job.cores
            self._host_load[link.greeting.host] += job.cores
            self._connection.call(link.start, attempt)
        return True

    def _say_what_we_wait_for(self, cores: int) -> None:
        if self._free:
            self._say_once(
                f"Waiting for a worker with {cores} cores, which --cores-per-job asks for. None has so many."
            )
        else:
            self._say_once(f"Waiting for workers to join {self._address}.")

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._events.append(Notice(text))

    def stop(self, key: str, *, force: bool = False) -> None:
        if key in self._running:
            link, attempt = self._running[key]
            self._connection.call(link.stop, attempt, force)

    def wait(self, timeout: float | None) -> list[Event]:
        if self._give_up_at < math.inf:
            timeout = min(_ALL_REFUSED_S if timeout is None else timeout, max(0, self._give_up_at - time.monotonic()))
        with contextlib.suppress(Empty):
            self._handle(self._inbox.get(block=not self._events, timeout=timeout))
            for _ in range(self._inbox.qsize()):
                self._handle(self._inbox.get_nowait())
        if not self._all_are_refused():
            self._give_up_at = math.inf
        elif time.monotonic() >= self._give_up_at:
            raise SweeprunError(self._why_no_worker_will_do())
        else:
            self._give_up_at = min(self._give_up_at, time.monotonic() + _ALL_REFUSED_S)
        events, self._events = self._events, []
        return events

    def wake(self) -> None:
        self._inbox.put(None)

    def _handle(self, message: Message | None) -> None:
        match message:
            case Exception() if any(isinstance(event, Ended) for event in self._events):
                self._inbox.put(message)  # runs that have finished are recorded first
            case Exception():
                raise message
            case Listed(addresses):
                self._listed = addresses
                self._refusals = {address: why for address, why in self._refusals.items() if address in addresses}
            case Joined(link):
                self._free[link] = link.greeting.cores
                self._count_cores()
                for module in self._modules:
                    self._connection.call(link.warm, module)
            case Left(link, refusal):
                self._on_leaving(link, refusal)
            case Notice(text):
                self._say_once(text)
            case Ended():
                self._end(message)
            case _ if message is not None:
                self._events.append(message)

    def _end(self, ended: Ended) -> None:
        link, attempt = self._running.pop(ended.key)
        self._free[link] += attempt.job.cores
        self._host_load[link.greeting.host] -= attempt.job.cores
        self._events.append(ended)

    def _on_leaving(self, link: Link, refusal: str | None) -> None:
        lost = [key for key, (holder, _) in self._running.items() if holder is link]
        if refusal:
            self._refusals[link.address] = f"The worker {link.title} is refused: {refusal.rstrip('.')}."
            self._say_once(self._refusals[link.address])
        elif lost:
            self._events.append(Notice(f"The worker {link.title} was lost. Its runs will continue on another."))
        for key in lost:
            self._end(Ended(key, "lost"))
        self._free.pop(link, None)
        self._count_cores()

    def _all_are_refused(self) -> bool:
        return bool(self._listed and self._listed <= self._refusals.keys())

    def _why_no_worker_will_do(self) -> str:
        first, *others = sorted(self._refusals.values())
        rest = f" {plural(len(others), 'other worker')} had to be refused too." if others else ""
        return f"no worker of {self._address} can be used. {first}{rest}"

    def close(self) -> None:
        self._connection.close()
