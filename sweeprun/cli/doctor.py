"""`sweeprun doctor`'s page."""

from sweeprun.cli.terminal import stdout
from sweeprun.machine.survey import survey
from sweeprun.machine.topology import format_cpu_list
from sweeprun.provenance import installed_versions
from sweeprun.values import plural


def print_doctor() -> None:
    found = survey()
    topology, capacity = found.topology, found.topology.capacity()
    nodes = plural(len(set(topology.nodes.values())), "NUMA node")
    lines = {
        "cores": f"{capacity.cores} usable, limited by {capacity.limited_by}",
        "topology": f"{plural(len(topology.cpus), 'CPU')} on {plural(found.physical_cores, 'physical core')}, {nodes}",
        "fill order": " ".join(map(str, topology.cpus[:32])) + " ..." * (len(topology.cpus) > 32),
        "CPU quota": "none" if topology.quota is None else f"{topology.quota:g} cores",
        "memory": f"{found.memory / 2**30:.1f} GiB available" + " under a cgroup limit" * found.memory_is_limited,
        "disk": f"{found.disk / 2**30:.1f} GiB free in this folder",
        "open files": f"{found.open_files:,}",
        "leases": (f"CPU {format_cpu_list(found.leased)}" if found.leased else "none")
        + f", {plural(found.waiting, 'sweep')} waiting" * bool(found.waiting),
        "versions": ", ".join(f"{name} {version}" for name, version in installed_versions().items()),
    }
    for label, text in lines.items():
        stdout.line(f"{label:<12}{text}")
    stdout.line()
    concerns = found.concerns()
    for concern in concerns:
        stdout.line(concern, "yellow")
    if not concerns:
        stdout.line("Nothing here should slow a sweep.")
