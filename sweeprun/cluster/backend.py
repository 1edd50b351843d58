"""The backend that the sweep's scheduler sees. It picks a worker for each job.

Dask's client and the links to the workers live on an event loop in a thread of their own, and post their events here.
"""

import asyncio
import contextlib
import math
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from sweeprun.cluster.client import address_of, open_client, patiently
from sweeprun.cluster.link import PATIENCE_S, Link, Node
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.jobs import Capacity, Ended, Event, Job, Notice
from sweeprun.machine.local import allow_descriptors
from sweeprun.values import plural

# A worker whose threads are all busy with other tasks joins later.
_GREETINGS_S = 10.0
# Usable workers may be on their way, so a cluster with only refused ones gets this long.
_ALL_REFUSED_S = 30.0
_ROLL_CALL_EVERY_S, _CLOSE_S = 1.0, 5.0
# Progress and checkpoints are fetched less often as the sweep grows.
_UPDATES_PER_S, _FASTEST_PACE_S, _SLOWEST_PACE_S = 100, 1.0, 30.0
# Dask alone may open 512 connections.
_SPARE_DESCRIPTORS = 1024


class ClusterBackend:
    def __init__(self, cluster: object, *, jobs: int | None, lease: bool) -> None:
        self._address, self._jobs = address_of(cluster), jobs
        self._terms = {"topic": f"sweeprun-{secrets.token_hex(8)}", "lease": lease}
        self._inbox: SimpleQueue[Event | Exception | None] = SimpleQueue()
        self._said: set[Notice] = set()
        self._modules: set[str] = set()
        self._running: dict[str, tuple[Link, int]] = {}  # with its number of cores
        self._links: dict[str, Link] = {}  # by address. A refused one stays for as long as its worker does
        self._nodes: defaultdict[str, Node] = defaultdict(Node)
        self._count_cores()
        self._loop = asyncio.new_event_loop()
        self._closing = self._loop.create_future()
        self._has_met: Future[None] = Future()
        self._thread = threading.Thread(target=self._main, args=[cluster], name="sweeprun-dask", daemon=True)
        self._thread.start()
        try:
            self._has_met.result()
        except BaseException:
            self.close()
            raise

    def capacity(self) -> Capacity:
        return self._capacity

    def warm(self, module: str) -> None:
        if module not in self._modules:
            self._modules = self._modules | {module}  # the loop may be reading the old set
            for link in self._usable:
                self._call(link.request, "warm", module)

    def start(self, module: str, cores: int, claim: Callable[[], Job | None]) -> bool:
        self.warm(module)
        if len(self._running) >= (self._jobs or math.inf):
            return False
        link = max((each for each in self._usable if each.is_usable), key=Link.room, default=None)
        if link is None or link.room() < cores:
            too_small = f"Waiting for a worker with {cores} cores, which --cores-per-job asks for. None has so many."
            notice = Notice(too_small if link else f"Waiting for workers to join {self._address}.")
            if not self._running and notice not in self._said:
                self._inbox.put(notice)
            return False
        if job := claim():
            self._running[job.key] = link, job.cores
            link.use(job.cores)
            self._call(link.start, job)
        return True

    def stop(self, key: str, *, force: bool = False) -> None:
        if key in self._running:
            self._call(self._running[key][0].stop, key, force)

    def wait(self, timeout: float | None) -> list[Event]:
        messages, events = [], list[Event]()
        with contextlib.suppress(Empty):
            messages.append(self._inbox.get(timeout=timeout))
            messages += [self._inbox.get() for _ in range(self._inbox.qsize())]
        for message in filter(None, messages):
            match message:
                case Exception() if events:
                    self._inbox.put(message)  # runs that have finished are recorded first
                    break
                case Exception():
                    raise message
                case Notice() if message in self._said:
                    continue
                case Notice():
                    self._said.add(message)
                case Ended():
                    link, cores = self._running.pop(message.key)
                    link.use(-cores)
            events.append(message)
        return events

    def wake(self) -> None:
        self._inbox.put(None)

    def close(self) -> None:
        self._call(self._closing.cancel)
        self._thread.join(2 * _CLOSE_S)

    def _call(self, action: Callable[..., object], *arguments: Any) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended, and has posted why
            self._loop.call_soon_threadsafe(action, *arguments)

    # The rest runs on the loop.

    def _main(self, cluster: object) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._stay_connected(getattr(cluster, "security", None)))
        except Exception as error:
            (self._inbox.put if self._has_met.done() else self._has_met.set_exception)(error)

    async def _stay_connected(self, security: Any) -> None:
        self._client = client = await open_client(self._address, security)
        try:
            client.rpc.timeout = PATIENCE_S  # from here on, a slow answer means a busy scheduler
            client.subscribe_topic(self._terms["topic"], self._on_ring)
            await self._call_the_roll()
            await self._wait_for([link.has_met for link in self._links.values()], _GREETINGS_S)
            if why := self._why_no_worker_will_do():
                raise UsageError(why)
            self._has_met.set_result(None)
            hopeful_at = time.monotonic()
            while not await self._wait_for([self._closing], _ROLL_CALL_EVERY_S):
                await self._call_the_roll()
                if not (why := self._why_no_worker_will_do()):
                    hopeful_at = time.monotonic()
                elif time.monotonic() - hopeful_at >= _ALL_REFUSED_S:
                    raise SweeprunError(why)
        finally:
            # Not cancelled: a link that is writing files must finish before the launcher lets go of their run.
            for link in self._links.values():
                link.end()
            await self._wait_for([link.conversation for link in self._links.values()], _CLOSE_S)
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), _CLOSE_S)

    @staticmethod
    async def _wait_for(futures: list[asyncio.Future[Any]], seconds: float) -> bool:
        return not futures or not (await asyncio.wait(futures, timeout=seconds))[1]

    async def _ask_scheduler(self, operation: str, **arguments: Any) -> Any:
        def patience() -> float:
            is_up = self._client.status == "running" and not self._client.scheduler_comm.comm.closed()
            return PATIENCE_S if is_up else 0

        with contextlib.suppress(OSError):
            if patience():
                return await patiently(getattr(self._client.scheduler, operation)(**arguments), patience, self._closing)
        raise SweeprunError(
            f"the Dask scheduler at {self._address} is gone. Finished runs and checkpoints are kept: "
            "launch again once it is back."
        )

    async def _call_the_roll(self) -> None:
        listed = await self._ask_scheduler("ncores")
        for address, link in list(self._links.items()):
            if address not in listed:
                link.end()
            if link.conversation.done() and not (link.refusal and address in listed):
                del self._links[address]
        if listed.keys() - self._links.keys():
            # Its name is from the scheduler, since a worker without sweeprun cannot introduce itself.
            for address, worker in (await self._ask_scheduler("identity", n_workers=-1))["workers"].items():
                if address not in self._links:
                    link = Link(self._client, address, str(worker["name"]), self._terms, self._inbox.put, self._pace)
                    link.conversation.add_done_callback(lambda _: self._count_cores())
                    self._links[address] = link

    def _on_ring(self, event: tuple[float, dict[str, Any]]) -> None:
        _, message = event
        if not (link := self._links.get(message["address"])) or link.id != message["link"]:
            return
        if "greeting" in message:
            link.greet(self._nodes[message["host"]], message["greeting"])
            for module in self._modules:
                link.request("warm", module)
            self._count_cores()
        if link.is_usable:
            link.attention.set()

    def _pace(self) -> float:
        return min(max(_FASTEST_PACE_S, len(self._running) / _UPDATES_PER_S), _SLOWEST_PACE_S)

    def _count_cores(self) -> None:
        self._usable = [link for link in self._links.values() if link.is_usable]
        cores = sum(node.count_cores() for node in self._nodes.values())
        allow_descriptors(cores + _SPARE_DESCRIPTORS)  # the launcher holds a lock on each running run
        self._capacity = Capacity.of(cores, f"the {plural(len(self._usable), 'worker')} of {self._address}", self._jobs)
        self.wake()

    def _why_no_worker_will_do(self) -> str | None:
        refusals = sorted(link.refusal for link in self._links.values())
        if not (refusals and all(refusals)):
            return None
        others = f" {plural(len(refusals) - 1, 'other worker')} had to be refused too." * (len(refusals) > 1)
        return f"no worker of {self._address} can be used. {refusals[0]}{others}"
