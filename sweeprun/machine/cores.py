"""Choosing the core for the next job: free, leased, fairly shared and, if possible, idle."""

import time

import psutil

from sweeprun.machine import leases
from sweeprun.machine.topology import Topology

_LOAD_WINDOW_S = 0.1
_BUSY_SHARE = 0.5
# A waiting sweep may be suspended. A core that it leaves alone for this long is taken back.
_GIVE_WAY_S = 2.0


class CpuLoad:
    """Which CPUs were busy between one look and the next."""

    def __init__(self) -> None:
        self._sample, self.sampled_at = self._read(), time.monotonic()

    @staticmethod
    def _read() -> list[tuple[float, float]]:
        return [(times.idle + getattr(times, "iowait", 0), sum(times)) for times in psutil.cpu_times(True)]

    def busy_cpus(self) -> set[int]:
        before, self._sample, self.sampled_at = self._sample, self._read(), time.monotonic()
        return {
            cpu
            for cpu, ((idle0, total0), (idle1, total1)) in enumerate(zip(before, self._sample, strict=False))
            if idle1 - idle0 < (1 - _BUSY_SHARE) * (total1 - total0)
        }


class CorePool:
    def __init__(self, topology: Topology, *, lease: bool) -> None:
        self._topology = topology
        self._leases = leases.Leases() if lease and leases.SUPPORTED and topology.can_pin else None
        self._load = CpuLoad()
        self._busy: set[int] = set()
        self._ours_since_sample: set[int] = set()
        self._giving_way_since: float | None = None
        self.held: set[int] = set()

    def acquire(self, count: int) -> tuple[int, ...] | None:
        """The best free cores, or None while other sweeps hold them or have first claim."""
        free = [cpu for cpu in self._topology.cpus if cpu not in self.held]
        taken = self._take(self._best_first(free) if len(free) > count else free, count)
        if self._leases:
            if taken and self._should_give_way(taken):
                self.release(taken)
                taken = None
            elif not taken:
                self._giving_way_since = None
            if taken:
                self._leases.stop_waiting()
            else:
                self._leases.announce_waiting(self._topology.cpus)
        return taken

    def _take(self, candidates: list[int], count: int) -> tuple[int, ...] | None:
        taken: list[int] = []
        for cpu in candidates:
            if self._leases is None or self._leases.take(cpu):
                taken.append(cpu)
                self.held.add(cpu)
                if len(taken) == count:
                    return tuple(taken)
        self.release(tuple(taken))
        return None

    def _should_give_way(self, taken: tuple[int, ...]) -> bool:
        assert self._leases is not None
        if not self._leases.another_has_first_claim(taken):
            self._giving_way_since = None
            return False
        self._giving_way_since = self._giving_way_since or time.monotonic()
        return time.monotonic() - self._giving_way_since < _GIVE_WAY_S

    def _best_first(self, free: list[int]) -> list[int]:
        if time.monotonic() - self._load.sampled_at >= _LOAD_WINDOW_S:
            self._busy = self._load.busy_cpus() - self._ours_since_sample - self.held
            self._ours_since_sample.clear()
        working = self._busy | self.held
        siblings = self._topology.siblings
        return sorted(free, key=lambda cpu: (cpu in self._busy, not working.isdisjoint(siblings[cpu])))

    def release(self, cpus: tuple[int, ...]) -> None:
        for cpu in cpus:
            self.held.remove(cpu)
            self._ours_since_sample.add(cpu)
            if self._leases:
                self._leases.release(cpu)

    def stop_waiting(self) -> None:
        self._giving_way_since = None
        if self._leases:
            self._leases.stop_waiting()
