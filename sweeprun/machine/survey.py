"""A look at this machine, and at what on it would slow a sweep."""

import os
import resource
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from sweeprun.machine.cgroups import ControlGroups, read_text
from sweeprun.machine.cores import CpuLoad
from sweeprun.machine.leases import Leases
from sweeprun.machine.memory import MB, available_memory
from sweeprun.machine.topology import Topology, format_cpu_list, read_topology

_LOOK_S = 0.25


@dataclass(frozen=True)
class Survey:
    topology: Topology
    busy: set[int]
    leased: set[int]
    waiting: int
    memory: int
    memory_is_limited: bool
    disk: int
    open_files: int
    governor: str

    @property
    def physical_cores(self) -> int:
        return len({min(others | {cpu}) for cpu, others in self.topology.siblings.items()})

    def concerns(self) -> list[str]:
        topology, cores = self.topology, self.topology.capacity().cores
        crowded = self.busy - self.leased
        remedy = "Leave those out with --cpus." if len(crowded) < len(topology.cpus) else "Runs would share them."
        candidates = [
            (not topology.can_pin, "This system cannot pin processes, so runs will wander between cores."),
            (self.leased, f"Other sweeps hold CPU {format_cpu_list(self.leased)}. A new one gets its share in time."),
            (crowded, f"Other programs keep CPU {format_cpu_list(crowded)} busy. {remedy}"),
            (cores < len(topology.cpus), f"A cgroup quota allows only {cores} of the {len(topology.cpus)} CPUs."),
            (
                cores > self.physical_cores,
                f"Beyond --jobs {self.physical_cores}, runs share physical cores: more in all, but each slower.",
            ),
            (self.memory < (600 + 100 * cores) * MB, "Memory may be too short to run on every core at once."),
            (self.disk < 1024 * MB, "Less than 1 GiB of disk is free here. A run takes 0.5 MB or more."),
            (self.governor == "powersave", "The CPU governor is powersave, which can hold the clock down."),
            (
                os.environ.get("OPENBLAS_CORETYPE"),
                "OPENBLAS_CORETYPE is set, so large networks may not use this CPU's fastest instructions.",
            ),
            (os.environ.get("SWEEPRUN_START") == "fresh", "SWEEPRUN_START=fresh adds seconds to each run's start."),
        ]
        return [text for applies, text in candidates if applies]


def survey() -> Survey:
    topology, groups, leases, load = read_topology(), ControlGroups(), Leases(), CpuLoad()
    time.sleep(_LOOK_S)
    return Survey(
        topology=topology,
        busy=load.busy_cpus() & set(topology.cpus),
        leased=leases.leased_cpus() & set(topology.cpus),
        waiting=len(leases.other_waiters(topology.cpus)),
        memory=available_memory(groups),
        memory_is_limited=groups.memory_headroom() is not None,
        disk=shutil.disk_usage(".").free,
        open_files=resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        governor=read_text(Path(f"/sys/devices/system/cpu/cpu{topology.cpus[0]}/cpufreq/scaling_governor")),
    )
