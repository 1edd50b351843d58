"""From what the user gave as the cluster to a scheduler's address and credentials."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client
from distributed.comm.addressing import get_address_host_port, parse_address
from distributed.deploy.cluster import Cluster

from sweeprun.errors import UsageError
from sweeprun.store.atomic import read_json


class Target(NamedTuple):
    address: str
    security: Any = None  # None leaves it to Dask's configuration


def find_target(cluster: object) -> Target:
    if isinstance(cluster, Client):
        if cluster.status != "running" or cluster.scheduler is None:
            raise UsageError("the Dask Client given as the cluster is not connected. Open another.")
        return Target(str(cluster.scheduler.address), cluster.security)
    if isinstance(cluster, Cluster):
        return Target(cluster.scheduler_address, getattr(cluster, "security", None))
    if not isinstance(cluster, str | os.PathLike):
        raise UsageError(f"cluster must be a Dask scheduler's address or a Client, not {cluster!r}.")
    text = os.fspath(cluster).strip()
    return Target(_checked(_address_in(Path(text)) if text.endswith(".json") else text))


def _address_in(scheduler_file: Path) -> str:
    try:
        address = (read_json(scheduler_file.expanduser()) or {}).get("address")
    except OSError as error:
        raise UsageError(f"cannot read {scheduler_file}: {error.strerror}.") from None
    if not isinstance(address, str):
        raise UsageError(
            f"{scheduler_file} holds no scheduler's address. `dask scheduler --scheduler-file` writes one."
        )
    return address


def _checked(address: str) -> str:
    try:
        if parse_address(address)[0] not in ("tcp", "tls"):
            return address  # Dask knows the other schemes, and says so if it does not
        host, port = get_address_host_port(address)
    except (ValueError, IndexError):
        host, port = "", 0
    if not host or not 0 < port < 2**16:
        raise UsageError(f"--cluster needs a host and a port, such as tcp://head-node:8786, not {address!r}.")
    return address
