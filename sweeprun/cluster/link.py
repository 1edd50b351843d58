"""The launcher's conversation with one worker.

The launcher always asks and the worker answers, one exchange at a time, so news arrives in order and none
can arrive once the link has given up. A worker with urgent news rings, through Dask's event log.
"""

import asyncio
import contextlib
import json
import math
import operator
import pickle
import pkgutil
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dask.task_spec import Task
from distributed import KilledWorker

from sweeprun.cluster.agent import operation_for, required_versions
from sweeprun.cluster.client import patiently
from sweeprun.cluster.session import News, Reply
from sweeprun.cluster.transfer import PIECE_BYTES, Change, Copy, pieces_of
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.machine.jobs import Ended, Ending, Event, Job, Notice
from sweeprun.machine.logs import CappedLog
from sweeprun.store.layout import RunFolder

# How long a worker may take to answer: as a rule, while a job is to stop, and while one is to be killed.
PATIENCE_S, _PATIENCE_WHEN_STOPPING_S, _PATIENCE_WHEN_KILLING_S = 60, 15, 5


class _Gone(Exception):
    """The worker has left, has stopped answering, or must not be used."""


@dataclass
class Node:
    """What the workers of one host share."""

    links: list["Link"] = field(default_factory=list)
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)
    cores: int = 0
    in_use: int = 0

    def count_cores(self) -> int:
        """Its workers may all claim the same CPUs."""
        self.links = [link for link in self.links if link.is_usable]
        self.cores = min(sum(link.cores for link in self.links), len({cpu for link in self.links for cpu in link.cpus}))
        return self.cores


class _Attempt:
    """One try of a job. What comes back is written into the job's folder."""

    def __init__(self, job: Job) -> None:
        self.job, self._folder = job, RunFolder(job.folder)
        self.files = Copy(job.folder, durable=True, fleeting=(self._folder.live.name, self._folder.outcome.name))
        self.patience = math.inf
        self.failure: Ended | None = None  # on this side, whatever the process itself does

    def state_files(self) -> list[str]:
        """With what earlier tries left: a script resumes from its output, and a trainer replaces its event files."""
        left = (path for kept in (self._folder.script_output, self._folder.tensorboard) for path in kept.rglob("*"))
        return [*self.job.state_files, *(str(path.relative_to(self.job.folder)) for path in left if path.is_file())]

    def write(self, change: Change) -> None:
        if change.kind == "log":
            CappedLog(self.job.log).write(change.content)
        elif self.failure is None:  # after one file has failed, the outcome must not arrive and vouch for it
            try:
                self.files.apply(change)
            except OSError as error:
                self.fail(error)

    def fail(self, error: OSError) -> Ended:
        self.files.abandon()
        how: Ending = "disk_full" if error.errno in DISK_FULL_ERRORS else "crashed"
        self.failure = Ended(self.job.key, how, f"its files could not be read or written: {error}")
        return self.failure


class Link:
    """It lives on the backend's event loop. Only `is_usable`, `room` and `use` are for the scheduler's thread."""

    def __init__(
        self,
        client: Any,
        address: str,
        name: str,
        terms: Mapping[str, Any],
        post: Callable[[Event | Exception], None],
        pace: Callable[[], float],
    ) -> None:
        self._client, self._address, self._post, self._pace = client, address, post, pace
        self._title = address if name == address else f"{name} ({address})"
        self.id, self.token, self.refusal = secrets.token_hex(8), "", ""
        self.attention = asyncio.Event()
        self.has_met: asyncio.Future[None] = asyncio.Future()  # by its greeting, or its end
        self._ended: asyncio.Future[None] = asyncio.Future()
        self._to_start: dict[str, Job] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._requests: list[tuple[Any, ...]] = []
        self._inputs_there: set[str] = set()
        self._in_use = self._request_bytes = 0
        self._progress_due, self._operation = math.inf, operation_for(terms["lease"])
        self.conversation = asyncio.create_task(self._converse(terms))

    def greet(self, node: Node, greeting: Sequence[Any]) -> None:
        if self.token:
            self.end()  # the worker was restarted at its old address, and Dask ran our task again
            return
        self._node, (self.token, self.cpus, self.cores, self.store) = node, greeting
        node.links.append(self)
        self.has_met.cancel()

    @property
    def is_usable(self) -> bool:
        return bool(self.token) and not self._ended.done()

    def room(self) -> int:
        return int(min(self.cores - self._in_use, self._node.cores - self._node.in_use))

    def use(self, cores: int) -> None:
        self._in_use += cores
        self._node.in_use += cores

    def request(self, *request: Any) -> None:
        """The name of a method of the worker's session, and its arguments."""
        self._requests.append(request)
        self.attention.set()

    def start(self, job: Job) -> None:
        if self.conversation.done():
            self._post(Ended(job.key, "lost"))
        else:
            self._to_start[job.key] = job
            self.attention.set()

    def stop(self, key: str, force: bool) -> None:
        if self.conversation.done():
            return
        if self._to_start.pop(key, None):
            self._post(Ended(key, "stopped"))
        elif attempt := self._attempts.get(key):
            attempt.patience = min(attempt.patience, _PATIENCE_WHEN_KILLING_S if force else _PATIENCE_WHEN_STOPPING_S)
            self.request("stop", key, force)

    def end(self) -> None:
        self._ended.cancel()
        self.attention.set()

    async def _converse(self, terms: Mapping[str, Any]) -> None:
        watcher = asyncio.create_task(self._keep_task(terms))
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._progress_due - time.monotonic() if self._attempts else None):
                        await self.attention.wait()
                self.attention.clear()
                while self._to_start:
                    await self._dispatch(self._to_start.pop(next(iter(self._to_start))))
                await self._exchange()
        except _Gone:
            if self.refusal or self._attempts:
                lost = f"The worker {self._title} was lost. Its runs will continue on another."
                self._post(Notice(self.refusal or lost))
        except Exception as error:
            self._post(error)
        finally:
            self.end()  # before its jobs are given back, or they would be sent here again
            watcher.cancel()
            self.has_met.cancel()
            for attempt in self._attempts.values():
                attempt.files.abandon()
            for key in (*self._attempts, *self._to_start):
                self._post(Ended(key, "lost"))

    async def _keep_task(self, terms: Mapping[str, Any]) -> None:
        """Releasing the task ends whatever still runs on the worker, as soon as that hears of it."""
        text = json.dumps({**terms, "link": self.id, "address": self._address, "versions": required_versions()})
        # By name, so that the scheduler can load the task without having sweeprun.
        serve = Task(None, pkgutil.resolve_name, "sweeprun.cluster.agent:serve")
        task = fault = None
        try:
            options = {"key": f"sweeprun-{self.id}", "workers": [self._address], "priority": 100}
            fault = await (task := self._client.submit(operator.call, serve, text, **options))
        except ImportError as error:
            fault = f"it cannot import sweeprun ({error}). Install the launcher's version there"
        except Exception as error:
            if task and task.status == "error" and not isinstance(error, KilledWorker):
                fault = f"{type(error).__name__}: {error}"
        finally:
            self.refusal = f"The worker {self._title} is refused: {fault.rstrip('.')}." if fault else ""
            self.end()
            if task:
                task.release()

    async def _dispatch(self, job: Job) -> None:
        if not self._attempts:
            self._progress_due = time.monotonic() + self._pace()
        attempt = self._attempts[job.key] = _Attempt(job)
        try:
            if new := {sha256: name for name, sha256 in job.inputs.items() if sha256 not in self._inputs_there}:
                await self._supply(job, new)
            self._requests.append(("prepare", job))
            for name in attempt.state_files():
                await self._send(job.key, pieces_of(job.folder / name, name))
        except OSError as error:
            self._requests.append(("receive", None, Change("discard", "")))  # in case an input was half sent
            self._post(self._attempts.pop(job.key).fail(error))
            return
        self._requests.append(("start", job.key))
        if attempt.patience < math.inf:  # it was stopped while its files were on their way
            self._requests.append(("stop", job.key, True))

    async def _supply(self, job: Job, inputs: Mapping[str, str]) -> None:
        # One worker of a node at a time, so that the others can take from it what it was sent.
        async with self._node.sending:
            lacking: Iterable[str] = inputs
            if neighbours := [link.store for link in self._node.links if link is not self]:
                self._requests.append(("borrow", list(inputs), neighbours))
                lacking = (await self._exchange()).lacking
            for sha256 in lacking:
                await self._send(None, pieces_of(job.folder / inputs[sha256], sha256))
            if lacking and neighbours:
                await self._exchange()
        self._inputs_there.update(inputs)

    async def _send(self, key: str | None, pieces: Iterable[Change]) -> None:
        for piece in pieces:
            self._requests.append(("receive", key, piece))
            self._request_bytes += len(piece.content)
            if self._request_bytes >= PIECE_BYTES:
                await self._exchange()

    async def _exchange(self) -> Reply:
        """Hands over the requests and takes in the news."""
        progress = time.monotonic() >= self._progress_due
        question, self._requests, self._request_bytes = pickle.dumps((self._requests, progress)), [], 0
        reply = await self._ask({"op": self._operation, "token": self.token, "question": question})
        await self._take(reply.news)
        if reply.has_more:
            self.attention.set()
        elif progress:
            self._progress_due = time.monotonic() + self._pace()
        return reply

    async def _ask(self, message: dict[str, Any]) -> Reply:
        def patience() -> float:
            return min([PATIENCE_S, *(attempt.patience for attempt in self._attempts.values())])

        if self._ended.done() or self._client.status != "running":
            raise _Gone
        # Through the scheduler, because a launcher often cannot reach the workers themselves.
        question = self._client.scheduler.broadcast(msg=message, workers=[self._address], on_error="ignore")
        try:
            answer = (await patiently(question, patience, self._ended))[self._address]
        except (OSError, KeyError, RuntimeError):  # the last from a client that is closing
            raise _Gone from None
        if not answer:  # its session has ended, and the task's result may say why
            await asyncio.wait([self._ended], timeout=_PATIENCE_WHEN_KILLING_S)
            raise _Gone
        reply: Reply = pickle.loads(answer)
        return reply

    async def _take(self, news: Sequence[News]) -> None:
        def write_files() -> None:
            for key, item in news:
                if isinstance(item, Change):
                    self._attempts[key].write(item)

        if any(isinstance(item, Change) for _, item in news):
            await asyncio.to_thread(write_files)  # a slow disk must not hold up the other workers' links
        for key, item in news:
            if isinstance(item, Notice):
                self._post(Notice(f"On a worker: {item.text}"))
            elif not isinstance(item, Change):
                failure = self._attempts.pop(key).failure if isinstance(item, Ended) else None
                self._post(failure or replace(item, key=key))
        for key, attempt in self._attempts.items():
            if attempt.failure and attempt.patience == math.inf:
                self.stop(key, force=True)
