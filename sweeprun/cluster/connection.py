"""The launcher's Dask client, in a thread of its own, and a link to each worker that the scheduler lists."""

import asyncio
import contextlib
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import Client

from sweeprun.cluster.link import PATIENCE_S, Gone, Link, Node, Unfit, patiently
from sweeprun.cluster.target import Target
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.jobs import Event

_CONNECT_S = 5
_ROLL_CALL_EVERY_S = 1.0
_CLOSE_S = 5


@dataclass(frozen=True)
class Listed:
    """The workers that the scheduler has now."""

    addresses: frozenset[str]


@dataclass(frozen=True)
class Joined:
    link: Link


@dataclass(frozen=True)
class Left:
    """Nothing more will be written for this link's jobs."""

    link: Link
    refusal: str | None


Message = Event | Listed | Joined | Left | Exception


class _OneTimeClient(Client):
    async def _reconnect(self) -> None:
        """A new connection would have none of our tasks, and giving up on one logs a traceback."""
        await self._close()

    def __del__(self) -> None:
        """One that never connected has nothing to close, and Dask would try to on a loop that has ended."""


class Connection:
    """A client of our own even where the user has one: closing it is what tells the workers that we are gone."""

    def __init__(self, target: Target, lease: bool, post: Callable[[Message], None], pace: Callable[[], float]) -> None:
        self._target, self._lease, self._post, self._pace = target, lease, post, pace
        self._topic = f"sweeprun-{secrets.token_hex(8)}"
        self._links: dict[str, Link] = {}
        self._conversations: dict[str, asyncio.Task[None]] = {}
        self._refused: set[str] = set()
        self._nodes: defaultdict[str, Node] = defaultdict(Node)
        self._loop = asyncio.new_event_loop()
        self._closing: asyncio.Future[None] = self._loop.create_future()
        self._thread = threading.Thread(target=self._main, name="sweeprun-dask", daemon=True)
        self._thread.start()

    def call(self, action: Callable[..., object], *arguments: Any) -> None:
        """From another thread."""
        with contextlib.suppress(RuntimeError):  # the loop has ended, and has posted why
            self._loop.call_soon_threadsafe(action, *arguments)

    def close(self) -> None:
        self.call(lambda: None if self._closing.done() else self._closing.set_result(None))
        self._thread.join(2 * _CLOSE_S)

    def _main(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._stay_connected())
        except Exception as error:
            self._post(error)

    async def _connect(self) -> Any:
        address, security = self._target
        try:
            # Dask's own timeout covers a refused connection, but not a port that accepts and stays silent.
            options = {"timeout": _CONNECT_S - 1, "security": security, "set_as_default": False, "name": "sweeprun"}
            client = _OneTimeClient(address, asynchronous=True, **options)  # type: ignore[no-untyped-call]
            return await patiently(client, lambda: _CONNECT_S, self._closing)
        except Exception as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
            raise UsageError(
                f"cannot reach a Dask scheduler at {address} ({cause}). Check that `dask scheduler` runs there, "
                "and for tls:// that Dask's configuration names your certificates."
            ) from None

    async def _stay_connected(self) -> None:
        client = await self._connect()
        try:
            client.rpc.timeout = PATIENCE_S  # from here on, a slow answer means a busy scheduler
            client.subscribe_topic(self._topic, self._on_ring)
            listed = None
            while not self._closing.done():
                addresses = await self._list_workers(client)
                if addresses != listed:
                    self._post(Listed(listed := addresses))
                await self._call_the_roll(client, addresses)
                await asyncio.wait([self._closing], timeout=_ROLL_CALL_EVERY_S)
        finally:
            # Not cancelled: a link that is writing files must finish before the launcher lets go of their run.
            for link in self._links.values():
                link.end(Gone())
            if self._conversations:
                await asyncio.wait(self._conversations.values(), timeout=_CLOSE_S)
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), _CLOSE_S)

    async def _list_workers(self, client: Any) -> frozenset[str]:
        def patience() -> float:
            return PATIENCE_S if client.status == "running" and not client.scheduler_comm.comm.closed() else 0

        with contextlib.suppress(OSError):
            if patience():
                return frozenset(await patiently(client.scheduler.ncores(), patience, self._closing))
        raise SweeprunError(
            f"the Dask scheduler at {self._target.address} is gone. Finished runs and checkpoints are kept: "
            "launch again once it is back."
        )

    async def _call_the_roll(self, client: Any, addresses: frozenset[str]) -> None:
        self._refused &= addresses
        for link in self._links.values():
            if link.address not in addresses:
                link.end(Gone())
        newcomers = addresses - self._conversations.keys() - self._refused
        names = await self._names(client) if newcomers else {}
        for address in newcomers:
            link = Link(client, address, self._post, self._pace)
            if names.get(address, address) != address:
                link.title = f"{names[address]} ({address})"
            self._links[link.id] = link
            self._conversations[address] = asyncio.create_task(self._converse(link))

    async def _names(self, client: Any) -> dict[str, str]:
        """From the scheduler, since a worker without sweeprun cannot introduce itself."""
        try:
            identity = await patiently(client.scheduler.identity(n_workers=-1), lambda: _CONNECT_S, self._closing)
        except OSError:
            return {}
        return {address: str(worker["name"]) for address, worker in identity["workers"].items()}

    def _on_ring(self, event: tuple[float, dict[str, Any]]) -> None:
        _, message = event
        if link := self._links.get(message["link"]):
            link.hear(message)

    async def _converse(self, link: Link) -> None:
        refusal = None
        try:
            await link.open(self._topic, self._lease)
            node = self._nodes[link.greeting.host]
            node.stores.add(link.greeting.store)
            self._post(Joined(link))
            try:
                await link.converse(node)
            finally:
                node.stores.remove(link.greeting.store)
        except Gone:
            pass
        except Unfit as unfit:
            refusal = str(unfit)
            self._refused.add(link.address)
        except Exception as error:
            self._post(error)
        finally:
            link.close()
            del self._links[link.id], self._conversations[link.address]
            self._post(Left(link, refusal))
