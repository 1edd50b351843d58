import os

import pytest

from sweeprun import UsageError
from sweeprun.machine.cgroups import ControlGroups
from sweeprun.machine.topology import read_topology

V2 = "30 23 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
V1 = "33 32 0:30 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def server(tmp_path):
    """Two sockets of 64 cores. CPU n and CPU n + 128 share a core."""
    files = {f"cpu/cpu{cpu}/topology/core_cpus_list": f"{cpu % 128},{cpu % 128 + 128}" for cpu in range(256)}
    files.update(
        {"node/node0/cpulist": "0-63,128-191", "node/node1/cpulist": "64-127,192-255", "node/node2/cpulist": ""}
    )
    tree(tmp_path / "sys/devices/system", files)
    return tmp_path


def test_physical_cores_fill_first_taking_the_nodes_in_turn(server):
    order = read_topology(root=server, mask=range(256)).cpus
    assert order[:4] == (0, 64, 1, 65)
    assert set(order[:128]) == set(range(128))
    assert order[128:130] == (128, 192)


def test_a_sibling_counts_as_a_core_when_the_mask_hides_its_twin(server):
    topology = read_topology(root=server, mask={3, 131, 133, 70, 198, 9})
    assert topology.cpus == (3, 70, 9, 133, 131, 198)
    assert topology.capacity().limited_by == "the affinity mask (3,9,70,131,133,198)"


def test_adjacent_siblings_under_the_older_file_name(tmp_path):
    files = {f"cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}" for cpu in range(4)}
    tree(tmp_path / "sys/devices/system", files)
    assert read_topology(root=tmp_path, mask=range(4)).cpus == (0, 2, 1, 3)


def test_cpus_outside_the_mask_are_refused(server):
    with pytest.raises(UsageError, match=r"CPU 8-9, which this process may not use. Choose from 0-7"):
        read_topology([7, 8, 9], root=server, mask=range(8))


@pytest.mark.parametrize(
    ("membership", "mounts", "files", "cores"),
    [
        ("0::/a/b", V2, {"a/b/cpu.max": "max 100000", "a/cpu.max": "450000 100000"}, 4),
        ("0::/a", V2, {"a/cpu.max": "50000 100000"}, 1),
        ("0::/a", V2, {"a/cpu.max": "max 100000"}, 256),
        ("1:cpu,cpuacct:/", V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 256),
        # Hybrid: a v2 line, with the CPU under v1.
        (
            "1:cpu,cpuacct:/job\n0::/job",
            V1 + V2.replace("cgroup rw", "cgroup/unified rw"),
            {"cpu,cpuacct/job/cpu.cfs_quota_us": "600", "cpu,cpuacct/job/cpu.cfs_period_us": "100"},
            6,
        ),
        # A container that has only its own group mounted.
        (
            "1:cpu,cpuacct:/docker/abc",
            V1.replace(" / ", " /docker/abc "),
            {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            3,
        ),
    ],
)
def test_the_tightest_quota_limits_the_cores(server, membership, mounts, files, cores):
    tree(server, {"proc/self/cgroup": membership, "proc/self/mountinfo": mounts})
    tree(server / "sys/fs/cgroup", files)
    capacity = read_topology(root=server, mask=range(256)).capacity()
    assert capacity.cores == cores
    assert ("cgroup quota" in capacity.limited_by) == (cores < 256)


def test_jobs_can_lower_the_count_but_not_raise_it(server):
    topology = read_topology(root=server, mask=range(8))
    assert (topology.capacity(3).slots(), topology.capacity(3).limited_by) == (3, "--jobs 3")
    assert topology.capacity(99).slots() == 8
    assert topology.capacity().slots(cores_per_job=3) == 2


def test_memory_under_a_cgroup_limit_counts_page_cache_as_free(tmp_path):
    tree(tmp_path, {"proc/self/cgroup": "0::/a/b", "proc/self/mountinfo": V2})
    limits = {"a/b/memory.max": "max", "a/memory.max": "1000", "a/memory.current": "900"}
    tree(
        tmp_path / "sys/fs/cgroup", {**limits, "a/memory.stat": "inactive_file 300", "a/b/memory.events": "oom_kill 2"}
    )
    assert (ControlGroups(tmp_path).memory_headroom(), ControlGroups(tmp_path).oom_kills()) == (400, 2)


def test_a_system_without_affinity_runs_unpinned(monkeypatch):
    monkeypatch.delattr(os, "sched_setaffinity")
    assert not read_topology().can_pin
