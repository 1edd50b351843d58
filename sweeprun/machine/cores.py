"""Choosing the core for the next job: free, leased, fairly shared and, if possible, idle.

A lease is a bound abstract Unix socket: it needs no file permissions, so it works across users, and the
kernel frees it when its holder dies. A sweep that waits for a core says so in the name of another socket.
"""

import errno
import math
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
from sweeprun.machine.topology import Topology

_LOAD_WINDOW_S = 0.1
_BUSY_SHARE = 0.5
# A waiting sweep may be suspended. A core that it leaves alone for this long is taken back.
_GIVE_WAY_S = 2.0
# A search has no job for a core while it makes the next body. A core that is lost then is gone for another's whole run.
_LINGER_S = 3.0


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
        if cpu not in self._held and (descriptor := self._bind(f"core/{cpu}")) is not None:
            self._held[cpu] = descriptor
        return cpu in self._held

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


class CpuLoad:
    """Which CPUs were busy between one look and the next."""

    def __init__(self) -> None:
        self._sample: dict[int, tuple[int, int]] = {}
        self.busy_cpus()

    def busy_cpus(self) -> set[int]:
        before, self._sample = self._sample, parse_cpu_times(read_text(Path("/proc/stat")))
        return {
            cpu
            for cpu, (idle, total) in self._sample.items()
            if cpu in before and idle - before[cpu][0] < (1 - _BUSY_SHARE) * (total - before[cpu][1])
        }


def parse_cpu_times(stat: str) -> dict[int, tuple[int, int]]:
    """Idle and total ticks by the CPU's id. psutil's list would leave offline CPUs out, and so shift the rest."""
    rows = {int(cpu): list(map(int, rest.split()[:8])) for cpu, rest in re.findall(r"^cpu(\d+) (.*)", stat, re.M)}
    return {cpu: (sum(ticks[3:5]), sum(ticks)) for cpu, ticks in rows.items()}


class CorePool:
    def __init__(self, topology: Topology, *, lease: bool) -> None:
        self._topology = topology
        self._leases = Leases(are_on=lease and topology.can_pin)
        self._load, self._sampled_at = CpuLoad(), time.monotonic()
        self._busy: set[int] = set()
        self._ours_since_sample: set[int] = set()
        self._giving_way_since: float | None = None
        self._gathered: list[int] = []
        self._lingering: dict[int, float] = {}  # those that are still leased after their jobs, and until when
        self.held: set[int] = set()

    def acquire(self, count: int) -> tuple[int, ...] | None:
        """The best free cores, or None while other sweeps hold them or have first claim."""
        free = [cpu for cpu in self._topology.cpus if cpu not in self.held]
        for cpu in self._best_first(free) if len(free) > count else free:
            if len(self._gathered) < count and cpu not in self._gathered and self._leases.take(cpu):
                self._gathered.append(cpu)
                self._lingering.pop(cpu, None)
        # Only a job that can start takes a core back. Two that each kept a part could wait for ever.
        if self._should_give_way(can_start=len(self._gathered) >= count):
            self._scatter()
        # A job for several cores keeps those that it has gathered: they are never all free at one moment.
        if len(self._gathered) < count:
            self._leases.announce_waiting(self._topology.cpus, len(self.held))
            return None
        taken, self._gathered = tuple(self._gathered[:count]), self._gathered[count:]
        self.held.update(taken)
        self._leases.stop_waiting()
        return taken

    def _scatter(self) -> None:
        while self._gathered:
            self._leases.release(self._gathered.pop())

    def _should_give_way(self, *, can_start: bool) -> bool:
        if not (self._gathered and self._leases.another_has_first_claim(self._gathered, len(self.held))):
            self._giving_way_since = None
            return False
        self._giving_way_since = self._giving_way_since or time.monotonic()
        return not can_start or time.monotonic() - self._giving_way_since < _GIVE_WAY_S

    def _best_first(self, free: list[int]) -> list[int]:
        if time.monotonic() - self._sampled_at >= _LOAD_WINDOW_S:
            self._busy = self._load.busy_cpus() - self._ours_since_sample - self.held
            self._ours_since_sample, self._sampled_at = set(), time.monotonic()
        working = self._busy | self.held
        siblings, ours = self._topology.siblings, self._lingering
        return sorted(free, key=lambda cpu: (cpu in self._busy, not working.isdisjoint(siblings[cpu]), cpu not in ours))

    def release(self, cpus: tuple[int, ...]) -> None:
        for cpu in cpus:
            self.held.remove(cpu)
            self._ours_since_sample.add(cpu)
            self._lingering[cpu] = time.monotonic() + _LINGER_S

    def let_go(self) -> float:
        """Of the cores that have had no job for a while. Returns the seconds until the next is due."""
        now = time.monotonic()
        for cpu in [cpu for cpu, due in self._lingering.items() if due <= now]:
            del self._lingering[cpu]
            self._leases.release(cpu)
        return min((due - now for due in self._lingering.values()), default=math.inf)

    def stop_waiting(self) -> None:
        self._scatter()
        self._giving_way_since = None
        self._leases.stop_waiting()

    def close(self) -> None:
        self.release(tuple(self.held))
        self._gathered += self._lingering
        self._lingering.clear()
        self.stop_waiting()
