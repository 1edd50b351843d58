"""The launcher's conversation with one worker. All of it runs on the connection's event loop.

The launcher always asks and the worker answers, one exchange at a time, so news arrives in order and none
can arrive once the link has given up. A worker with urgent news rings, through Dask's event log.
"""

import asyncio
import contextlib
import json
import math
import operator
import pkgutil
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dask.task_spec import Task
from distributed import KilledWorker

from sweeprun.cluster.agent import OPERATION, required_versions
from sweeprun.cluster.attempt import Attempt
from sweeprun.cluster.transfer import PIECE_BYTES, pieces_of, size_of
from sweeprun.machine.jobs import Ended, Event, Notice

# How long a worker may take to answer: as a rule, while a job is to stop, and while one is to be killed.
PATIENCE_S = 60
_PATIENCE_WHEN_STOPPING_S = 15
_PATIENCE_WHEN_KILLING_S = 5


class Gone(Exception):
    """The worker has left, or has stopped answering."""


class Unfit(Exception):
    """The worker is there, but must not be used. The message says why."""


@dataclass
class Node:
    """What the workers of one host share."""

    stores: set[str] = field(default_factory=set)
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True)
class Greeting:
    token: str
    host: str
    cpus: Sequence[int]
    cores: int
    store: str


async def patiently(question: Awaitable[Any], seconds: Callable[[], float], *unless: asyncio.Future[Any]) -> Any:
    """Counts the seconds that we were awake, so that a suspended launcher does not blame the cluster."""
    answer, waited = asyncio.ensure_future(question), 0
    try:
        while waited < seconds() and not any(future.done() for future in (answer, *unless)):
            await asyncio.wait([answer, *unless], timeout=1, return_when=asyncio.FIRST_COMPLETED)
            waited += 1
        if answer.done():
            return answer.result()
        raise TimeoutError
    finally:
        answer.cancel()


class Link:
    greeting: Greeting

    def __init__(self, client: Any, address: str, post: Callable[[Event], None], pace: Callable[[], float]) -> None:
        self.address, self.id = address, secrets.token_hex(8)
        self.title = address
        self._client, self._post, self._pace = client, post, pace
        self._greeted: asyncio.Future[Greeting] = asyncio.Future()
        self._ended: asyncio.Future[Exception] = asyncio.Future()
        self._attention = asyncio.Event()
        self._attempts: dict[str, Attempt] = {}
        self._to_start: deque[Attempt] = deque()
        self._stopping: dict[str, bool] = {}
        self._requests: list[tuple[Any, ...]] = []
        self._request_bytes = 0
        self._inputs_there: set[str] = set()
        self._progress_due = math.inf
        self._task: Any = None
        self._watcher: asyncio.Task[None] | None = None

    def warm(self, module: str) -> None:
        self._request("warm", module)

    def start(self, attempt: Attempt) -> None:
        self._to_start.append(attempt)
        self._attention.set()

    def stop(self, attempt: Attempt, force: bool) -> None:
        if attempt in self._to_start:
            self._to_start.remove(attempt)
            self._post(Ended(attempt.job.key, "stopped"))
        elif attempt.key in self._attempts:
            self._stopping[attempt.key] = force or self._stopping.get(attempt.key, False)
            self._request("stop", attempt.key, force)

    def hear(self, message: Mapping[str, Any]) -> None:
        if "greeting" not in message:
            self._attention.set()
        elif self._greeted.done():
            self.end(Gone())  # the worker was restarted at its old address, and Dask ran our task again
        else:
            self._greeted.set_result(Greeting(**message["greeting"]))

    def end(self, why: Exception) -> None:
        if not self._ended.done():
            self._ended.set_result(why)
            self._attention.set()

    async def open(self, topic: str, lease: bool) -> None:
        terms = json.dumps({"link": self.id, "topic": topic, "lease": lease, "versions": required_versions()})
        # By name, so that the scheduler can load the task without having sweeprun.
        serve = Task(None, pkgutil.resolve_name, "sweeprun.cluster.agent:serve")
        self._task = self._client.submit(
            operator.call, serve, terms, key=f"sweeprun-{self.id}", workers=[self.address], priority=100
        )
        self._watcher = asyncio.create_task(self._watch_task())
        either: list[asyncio.Future[Any]] = [self._greeted, self._ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        self._raise_if_ended()
        self.greeting = self._greeted.result()

    async def _watch_task(self) -> None:
        try:
            fault = await self._task
        except ImportError as error:
            fault = f"it cannot import sweeprun ({error}). Install the launcher's version there"
        except (KilledWorker, asyncio.CancelledError):
            fault = None
        except Exception as error:
            fault = f"{type(error).__name__}: {error}" if self._task.status == "error" else None
        self.end(Unfit(fault) if fault else Gone())

    def _raise_if_ended(self) -> None:
        if self._ended.done():
            raise self._ended.result()

    def close(self) -> None:
        """Releasing the task ends whatever still runs on the worker, as soon as that hears of it."""
        if self._watcher:
            self._watcher.cancel()
            self._task.release()
        for attempt in self._attempts.values():
            attempt.abandon()

    async def converse(self, node: Node) -> None:
        """Ends only by raising Gone or Unfit."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._progress_due - time.monotonic() if self._attempts else None):
                    await self._attention.wait()
            self._attention.clear()
            while self._to_start:
                await self._dispatch(self._to_start.popleft(), node)
            await self._exchange()

    def _request(self, *request: Any) -> None:
        self._requests.append(request)
        self._attention.set()

    async def _dispatch(self, attempt: Attempt, node: Node) -> None:
        job = attempt.job
        if not self._attempts:
            self._progress_due = time.monotonic() + self._pace()
        self._attempts[attempt.key] = attempt
        try:
            if new := {sha256: name for name, sha256 in job.inputs.items() if sha256 not in self._inputs_there}:
                await self._supply(attempt, new, node)
            for name in attempt.state_files():
                await self._send(("state", attempt.key), pieces_of(job.folder / name, name))
        except OSError as error:
            self._requests.append(("input", "discard", b"", b""))  # in case one was half sent
            del self._attempts[attempt.key]
            self._stopping.pop(attempt.key, None)
            self._post(attempt.fail(error))
            return
        self._requests.append(("start", attempt.key, attempt.description()))
        if attempt.key in self._stopping:  # while its files were on their way
            self._requests.append(("stop", attempt.key, True))

    async def _supply(self, attempt: Attempt, inputs: Mapping[str, str], node: Node) -> None:
        # One worker of a node at a time, so that the others can take from it what it was sent.
        async with node.sending:
            lacking: Iterable[str] = inputs
            if neighbours := sorted(node.stores - {self.greeting.store}):
                self._requests.append(("borrow", list(inputs), neighbours))
                lacking = await self._exchange()
            for sha256 in lacking:
                await self._send(("input",), pieces_of(attempt.job.folder / inputs[sha256], sha256))
            if lacking and neighbours:
                await self._exchange()
        self._inputs_there.update(inputs)

    async def _send(self, heading: tuple[str, ...], pieces: Iterable[tuple[Any, ...]]) -> None:
        for piece in pieces:
            self._requests.append((*heading, *piece))
            self._request_bytes += size_of(piece)
            if self._request_bytes >= PIECE_BYTES:
                await self._exchange()

    def _patience(self) -> float:
        if any(self._stopping.values()):
            return _PATIENCE_WHEN_KILLING_S
        return _PATIENCE_WHEN_STOPPING_S if self._stopping else PATIENCE_S

    async def _exchange(self) -> Sequence[str]:
        """Hands over the requests and takes in the news. Returns the inputs that could not be borrowed."""
        self._raise_if_ended()
        progress = time.monotonic() >= self._progress_due
        requests, self._requests, self._request_bytes = self._requests, [], 0
        reply = await self._ask(
            {"op": OPERATION, "token": self.greeting.token, "requests": requests, "progress": progress}
        )
        if "fault" in reply:
            if reply["fault"] is None:  # the task has ended, and its result may say why
                await asyncio.wait([self._ended], timeout=_PATIENCE_WHEN_KILLING_S)
                self._raise_if_ended()
            raise Unfit(reply["fault"]) if reply["fault"] else Gone()
        if reply["news"]:
            await self._take(reply["news"])
        if reply["more"]:
            self._attention.set()
        elif progress:
            self._progress_due = time.monotonic() + self._pace()
        lacking: Sequence[str] = reply["lacking"]
        return lacking

    async def _ask(self, message: dict[str, Any]) -> Any:
        if self._client.status != "running":
            raise Gone
        # Through the scheduler, because a launcher often cannot reach the workers themselves.
        question = self._client.scheduler.broadcast(msg=message, workers=[self.address], on_error="ignore")
        try:
            return (await patiently(question, self._patience, self._ended))[self.address]
        except (OSError, KeyError, RuntimeError):  # the last from a client that is closing
            self._raise_if_ended()
            raise Gone from None

    async def _take(self, news: Sequence[Sequence[Any]]) -> None:
        # A slow disk must not hold up the other workers' links.
        writes = any(item[0] in ("file", "log") for item in news)
        events = await asyncio.to_thread(self._file_away, news) if writes else self._file_away(news)
        for kind, key, *_ in news:
            if kind == "ended":
                del self._attempts[key]
                self._stopping.pop(key, None)
        for attempt in self._attempts.values():
            if attempt.failure and attempt.key not in self._stopping:
                self.stop(attempt, force=True)
        for event in events:
            self._post(event)

    def _file_away(self, news: Sequence[Sequence[Any]]) -> list[Event]:
        events = (
            Notice(f"On a worker: {subject}") if kind == "notice" else self._attempts[subject].take(kind, details)
            for kind, subject, *details in news
        )
        return [event for event in events if event]
