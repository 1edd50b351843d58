"""Core leases between the sweeps of one host.

A lease is a bound abstract Unix socket: it needs no file permissions, so it works across users, and the
kernel frees it when its holder dies. A sweep that waits for a core says so in the name of another socket.
"""

import errno
import os
import re
import secrets
import socket
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from sweeprun import unshared
from sweeprun.machine.cgroups import read_text


class Waiter(NamedTuple):
    """Ordered by claim: who holds the fewest cores, then who has waited longest."""

    held: int
    since_ms: int


class Leases:
    """Those that are off give every core to whoever asks, and see no other sweep."""

    def __init__(self, *, are_on: bool = True) -> None:
        self._are_on = are_on and sys.platform == "linux"
        self._prefix = os.environ.get("SWEEPRUN_LEASE_NAMESPACE", "sweeprun")
        self._token = secrets.token_hex(4)
        self._held: dict[int, int] = {}
        self._waiting: tuple[Waiter, int] | None = None

    def _bind(self, name: str) -> int | None:
        if not self._are_on:
            return -1
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as lease:
            try:
                lease.bind(f"\0{self._prefix}/{name}")
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return None
                raise
            return unshared.keep(lease.detach())

    def _bound(self, pattern: str) -> list[re.Match[str]]:
        table = read_text(Path("/proc/net/unix")) if self._are_on else ""
        return list(re.finditer(rf" @{re.escape(self._prefix)}/{pattern}$", table, re.MULTILINE))

    def take(self, cpu: int) -> bool:
        descriptor = self._bind(f"core/{cpu}")
        if descriptor is not None:
            self._held[cpu] = descriptor
        return descriptor is not None

    def release(self, cpu: int) -> None:
        unshared.close(self._held.pop(cpu))

    def leased_cpus(self) -> set[int]:
        """By any sweep on this host."""
        return {int(match[1]) for match in self._bound(r"core/(\d+)")}

    def _claim(self, in_use: int) -> Waiter:
        since = self._waiting[0].since_ms if self._waiting else time.time_ns() // 10**6
        return Waiter(in_use, since)

    def announce_waiting(self, cpus: Collection[int], in_use: int) -> None:
        claim = self._claim(in_use)
        if self._waiting and self._waiting[0] == claim:
            return
        descriptor = self._bind(f"waiting/{self._token}/{claim.held}/{claim.since_ms}/{min(cpus)}-{max(cpus)}")
        self.stop_waiting()
        self._waiting = None if descriptor is None else (claim, descriptor)

    def stop_waiting(self) -> None:
        if self._waiting:
            unshared.close(self._waiting[1])
            self._waiting = None

    def other_waiters(self, cpus: Collection[int]) -> list[Waiter]:
        return [
            Waiter(int(match[2]), int(match[3]))
            for match in self._bound(r"waiting/(\w+)/(\d+)/(\d+)/(\d+)-(\d+)")
            if match[1] != self._token and any(int(match[4]) <= cpu <= int(match[5]) for cpu in cpus)
        ]

    def another_has_first_claim(self, cpus: Collection[int], in_use: int) -> bool:
        return any(waiter < self._claim(in_use) for waiter in self.other_waiters(cpus))
