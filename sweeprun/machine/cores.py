"""Choosing the core for the next job: free, leased, fairly shared and, if possible, idle."""

import re
import time
from pathlib import Path

from sweeprun.machine.cgroups import read_text
from sweeprun.machine.leases import Leases
from sweeprun.machine.topology import Topology

_LOAD_WINDOW_S = 0.1
_BUSY_SHARE = 0.5
# A waiting sweep may be suspended. A core that it leaves alone for this long is taken back.
_GIVE_WAY_S = 2.0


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
        self.held: set[int] = set()

    def acquire(self, count: int) -> tuple[int, ...] | None:
        """The best free cores, or None while other sweeps hold them or have first claim."""
        free = [cpu for cpu in self._topology.cpus if cpu not in self.held]
        for cpu in self._best_first(free) if len(free) > count else free:
            if len(self._gathered) < count and cpu not in self._gathered and self._leases.take(cpu):
                self._gathered.append(cpu)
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
        siblings = self._topology.siblings
        return sorted(free, key=lambda cpu: (cpu in self._busy, not working.isdisjoint(siblings[cpu])))

    def release(self, cpus: tuple[int, ...]) -> None:
        for cpu in cpus:
            self.held.remove(cpu)
            self._ours_since_sample.add(cpu)
            self._leases.release(cpu)

    def stop_waiting(self) -> None:
        self._scatter()
        self._giving_way_since = None
        self._leases.stop_waiting()
