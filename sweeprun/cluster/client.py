"""From what the user gave as the cluster to a Dask client of our own. Closing it tells the workers that we are gone."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.comm.addressing import get_address_host_port, parse_address
from distributed.deploy.cluster import Cluster

from sweeprun.errors import UsageError
from sweeprun.store.atomic import read_json

_CONNECT_S = 5


class _OneTimeClient(Client):
    async def _reconnect(self) -> None:
        """A new connection would have none of our tasks, and giving up on one logs a traceback."""
        await self._close()

    def __del__(self) -> None:
        """One that never connected has nothing to close, and Dask would try to on a loop that has ended."""


def address_of(cluster: object) -> str:
    if isinstance(cluster, Client):
        if cluster.status != "running" or cluster.scheduler is None:
            raise UsageError("the Dask Client given as the cluster is not connected. Open another.")
        return str(cluster.scheduler.address)
    if isinstance(cluster, Cluster):
        return cluster.scheduler_address
    if not isinstance(cluster, str | os.PathLike):
        raise UsageError(f"cluster must be a Dask scheduler's address or a Client, not {cluster!r}.")
    text = os.fspath(cluster).strip()
    address = _address_in(Path(text)) if text.endswith(".json") else text
    with contextlib.suppress(ValueError, IndexError):
        if parse_address(address)[0] not in ("tcp", "tls"):
            return address  # Dask knows the other schemes, and says so if it does not
        host, port = get_address_host_port(address)
        if host and 0 < port < 2**16:
            return address
    raise UsageError(f"--cluster needs a host and a port, such as tcp://head-node:8786, not {address!r}.")


def _address_in(file: Path) -> str:
    try:
        address = (read_json(file.expanduser()) or {}).get("address")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}.") from None
    if not isinstance(address, str):
        raise UsageError(f"{file} holds no scheduler's address. `dask scheduler --scheduler-file` writes one.")
    return address


async def open_client(address: str, security: Any) -> Any:
    """Without `security`, that is left to Dask's configuration."""
    options = {"timeout": _CONNECT_S - 1, "security": security, "set_as_default": False, "name": "sweeprun"}
    try:
        client = _OneTimeClient(address, asynchronous=True, **options)  # type: ignore[no-untyped-call]
        # Dask's own timeout covers a refused connection, but not a port that accepts and stays silent.
        return await patiently(client, lambda: _CONNECT_S)
    except Exception as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise UsageError(
            f"cannot reach a Dask scheduler at {address} ({cause}). Check that `dask scheduler` runs there, "
            "and for tls:// that Dask's configuration names your certificates."
        ) from None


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
