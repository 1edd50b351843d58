"""`sweeprun doctor`: a look at this machine, and at what on it would slow a sweep."""

import os
import resource
import shutil
import time
from pathlib import Path

from sweeprun.cli.terminal import stdout
from sweeprun.machine.cgroups import ControlGroups, read_text
from sweeprun.machine.cores import CpuLoad, Leases
from sweeprun.machine.memory import MB, available_memory
from sweeprun.machine.topology import format_cpu_list, read_topology
from sweeprun.provenance import installed_versions
from sweeprun.values import plural

_LOOK_S = 0.25


def print_doctor() -> None:
    topology, groups, leases, load = read_topology(), ControlGroups(), Leases(), CpuLoad()
    time.sleep(_LOOK_S)
    cpus, cores, memory = topology.cpus, topology.capacity().cores, available_memory(groups)
    physical = len({min(others | {cpu}) for cpu, others in topology.siblings.items()})
    leased, waiting = leases.leased_cpus() & set(cpus), len(leases.other_waiters(cpus))
    crowded, disk = (load.busy_cpus() & set(cpus)) - leased, shutil.disk_usage(".").free
    governor = read_text(Path(f"/sys/devices/system/cpu/cpu{cpus[0]}/cpufreq/scaling_governor"))
    nodes, is_limited = plural(len(set(topology.nodes.values())), "NUMA node"), groups.memory_headroom() is not None
    held = f"CPU {format_cpu_list(leased)}" if leased else "none"
    facts = {
        "cores": f"{cores} usable, limited by {topology.capacity().limited_by}",
        "topology": f"{plural(len(cpus), 'CPU')} on {plural(physical, 'physical core')}, {nodes}",
        "fill order": " ".join(map(str, cpus[:32])) + " ..." * (len(cpus) > 32),
        "CPU quota": "none" if topology.quota is None else f"{topology.quota:g} cores",
        "memory": f"{memory / 2**30:.1f} GiB available" + " under a cgroup limit" * is_limited,
        "disk": f"{disk / 2**30:.1f} GiB free in this folder",
        "open files": f"{resource.getrlimit(resource.RLIMIT_NOFILE)[0]:,}",
        "leases": held + f", {plural(waiting, 'sweep')} waiting" * bool(waiting),
        "versions": ", ".join(f"{name} {version}" for name, version in installed_versions().items()),
    }
    remedy = "Leave those out with --cpus." if len(crowded) < len(cpus) else "Runs would share them."
    concerns = [
        (not topology.can_pin, "This system cannot pin processes, so runs will wander between cores."),
        (leased, f"Other sweeps hold {held}. A new one gets its share in time."),
        (crowded, f"Other programs keep CPU {format_cpu_list(crowded)} busy. {remedy}"),
        (cores < len(cpus), f"A cgroup quota allows only {cores} of the {len(cpus)} CPUs."),
        (cores > physical, f"Beyond --jobs {physical}, runs share physical cores: more in all, but each slower."),
        (memory < (600 + 100 * cores) * MB, "Memory may be too short to run on every core at once."),
        (disk < 1024 * MB, "Less than 1 GiB of disk is free here. A run takes 0.5 MB or more."),
        (governor == "powersave", "The CPU governor is powersave, which can hold the clock down."),
        (os.environ.get("OPENBLAS_CORETYPE"), "OPENBLAS_CORETYPE is set, so large networks may run slower."),
        (os.environ.get("SWEEPRUN_START") == "fresh", "SWEEPRUN_START=fresh adds seconds to each run's start."),
    ]
    for label, text in facts.items():
        stdout.line(f"{label:<12}{text}")
    stdout.line()
    for text in (found := [text for applies, text in concerns if applies]):
        stdout.line(text, "yellow")
    if not found:
        stdout.line("Nothing here should slow a sweep.")
