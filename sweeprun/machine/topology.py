"""Which CPUs this process may use, and the order in which to fill them."""

import math
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import psutil

from sweeprun.errors import UsageError
from sweeprun.machine.cgroups import ControlGroups, read_text
from sweeprun.machine.jobs import Capacity
from sweeprun.values import parse_cpu_list


@dataclass(frozen=True)
class Topology:
    cpus: tuple[int, ...]  # in filling order
    siblings: Mapping[int, frozenset[int]]  # the other hardware threads of each CPU's core
    nodes: Mapping[int, int]
    quota: float | None
    can_pin: bool
    chosen: bool = False  # by --cpus

    def capacity(self, jobs: int | None = None) -> Capacity:
        cores = len(self.cpus)
        if self.chosen:
            limited_by = f"--cpus {format_cpu_list(self.cpus)}"
        elif self.can_pin:
            limited_by = f"the affinity mask ({format_cpu_list(self.cpus)})"
        else:
            limited_by = "the machine's size"
        if self.quota is not None and self.quota < cores:
            cores, limited_by = max(1, math.floor(self.quota)), f"a cgroup quota of {self.quota:g} cores"
        return Capacity.of(cores, limited_by, jobs)


def read_topology(
    cpus: Collection[int] | None = None, *, root: Path = Path("/"), mask: Collection[int] | None = None
) -> Topology:
    can_pin = hasattr(os, "sched_setaffinity")
    if mask is None:
        mask = os.sched_getaffinity(0) if can_pin else range(psutil.cpu_count() or 1)
    if cpus is not None and not set(cpus) <= set(mask):
        raise UsageError(
            f"--cpus names CPU {format_cpu_list(set(cpus) - set(mask))}, which this process may not use. "
            f"Choose from {format_cpu_list(mask)}."
        )
    usable = sorted(set(mask if cpus is None else cpus))
    system = root / "sys/devices/system"
    siblings = {cpu: _siblings(system, cpu) for cpu in usable}
    nodes = dict.fromkeys(usable, 0)
    for folder in system.glob("node/node[0-9]*"):
        if listed := read_text(folder / "cpulist"):
            nodes.update({cpu: int(folder.name[4:]) for cpu in parse_cpu_list(listed) if cpu in nodes})
    order = _filling_order(usable, siblings, nodes)
    return Topology(order, siblings, nodes, ControlGroups(root).cpu_quota(), can_pin, cpus is not None)


def _siblings(system: Path, cpu: int) -> frozenset[int]:
    folder = system / f"cpu/cpu{cpu}/topology"
    listed = read_text(folder / "core_cpus_list") or read_text(folder / "thread_siblings_list")
    return frozenset(parse_cpu_list(listed) if listed else ()) - {cpu}


def _filling_order(
    usable: list[int], siblings: Mapping[int, frozenset[int]], nodes: Mapping[int, int]
) -> tuple[int, ...]:
    """One thread of every core before any second thread, taking the NUMA nodes in turn."""
    seen: Counter[tuple[int, int]] = Counter()
    rank = {}
    for cpu in usable:
        thread = sum(other < cpu and other in nodes for other in siblings[cpu])
        rank[cpu] = (thread, seen[thread, nodes[cpu]], nodes[cpu])
        seen[thread, nodes[cpu]] += 1
    return tuple(sorted(usable, key=rank.__getitem__))


def format_cpu_list(cpus: Iterable[int]) -> str:
    spans = []
    for _, group in groupby(enumerate(sorted(cpus)), key=lambda pair: pair[1] - pair[0]):
        span = [cpu for _, cpu in group]
        spans.append(str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}")
    return ",".join(spans)
