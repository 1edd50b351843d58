import secrets
import subprocess
import sys

import pytest

from sweeprun.machine import cores
from sweeprun.machine.cores import CorePool, CpuLoad, Leases, parse_cpu_times
from sweeprun.machine.topology import Topology, read_topology
from tests.support import wait_until


@pytest.fixture
def pool(monkeypatch):
    """Pools on an idle machine of four cores with two threads each: CPU n and CPU n + 4."""
    monkeypatch.setenv("SWEEPRUN_LEASE_NAMESPACE", f"sweeprun-test-{secrets.token_hex(4)}")
    monkeypatch.setattr(CpuLoad, "busy_cpus", lambda _: set())
    monkeypatch.setattr(cores, "_GIVE_WAY_S", 1e9)
    siblings = {cpu: frozenset({(cpu + 4) % 8}) for cpu in range(8)}
    topology = Topology(tuple(range(8)), siblings, dict.fromkeys(range(8), 0), None, True)
    return lambda lease=True: CorePool(topology, lease=lease)


def test_two_sweeps_never_get_one_core_unless_one_opts_out(pool):
    first, second = pool(), pool()
    assert (first.acquire(2), second.acquire(1), pool(lease=False).acquire(1)) == ((0, 1), (2,), (0,))
    assert second.acquire(6) is None
    second.stop_waiting()
    assert Leases().leased_cpus() == {0, 1, 2}


def test_a_sweep_above_its_share_gives_cores_up_as_its_runs_end(pool):
    first, second = pool(), pool()
    running = [first.acquire(1) for _ in range(8)]
    assert second.acquire(1) is None
    for _ in range(4):
        first.release(running.pop())
        assert first.acquire(1) is None
        assert second.acquire(1) is not None
        assert second.acquire(1) is None
    first.release(running.pop())
    assert second.acquire(1) is None
    assert first.acquire(1) is not None
    assert len(first.held) == len(second.held) == 4


def test_a_sweep_keeps_its_one_core_between_two_short_jobs_but_not_for_long(pool, monkeypatch):
    monkeypatch.setattr(cores, "_LINGER_S", 1e9)
    long, short = pool(), pool()
    own = short.acquire(1)
    assert long.acquire(7) and long.acquire(1) is None
    short.release(own)
    short.stop_waiting(), short.let_go()
    assert long.acquire(1) is None and short.acquire(1) == own
    monkeypatch.setattr(cores, "_LINGER_S", 0)
    short.release(own)
    short.let_go()
    assert long.acquire(1) == own


def test_a_job_for_several_cores_gathers_them_as_they_come_free(pool):
    narrow, wide = pool(), pool()
    running = [narrow.acquire(1) for _ in range(8)]
    for _ in range(3):
        assert wide.acquire(3) is None
        narrow.release(running.pop())
        assert narrow.acquire(1) is None
    assert len(wide.acquire(3)) == 3


def test_a_core_that_a_waiting_sweep_does_not_take_is_taken_back(pool, monkeypatch):
    monkeypatch.setattr(cores, "_GIVE_WAY_S", 0.05)
    first, suspended = pool(), pool()
    held = first.acquire(8)
    assert suspended.acquire(1) is None
    first.release(held[:1])
    assert wait_until(lambda: first.acquire(1), timeout=20) == held[:1]


def test_idle_cores_come_before_busy_ones_and_their_siblings(pool, monkeypatch):
    monkeypatch.setattr(CpuLoad, "busy_cpus", lambda _: {0, 5})
    monkeypatch.setattr(cores, "_LOAD_WINDOW_S", 0)
    sweep = pool()
    order = [sweep.acquire(1)[0] for _ in range(8)]
    assert (order[:2], set(order[-2:])) == ([2, 3], {0, 5})


def test_the_kernel_frees_a_lease_when_its_holder_is_killed(pool):
    code = "from sweeprun.machine.cores import Leases; print(Leases().take(3), flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert not Leases().take(3)
        holder.kill()
    assert Leases().take(3)


def test_a_cpu_that_another_program_keeps_busy_is_noticed():
    cpu = read_topology().cpus[-1]
    with subprocess.Popen(
        [sys.executable, "-c", f"import os; os.sched_setaffinity(0, [{cpu}])\nwhile True: pass"]
    ) as spin:
        try:
            load = CpuLoad()
            assert wait_until(lambda: cpu in load.busy_cpus(), timeout=20)
        finally:
            spin.kill()


def test_an_offline_cpu_shifts_no_other():
    stat = "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 1 0 1 5 1 0 0 0 1 0\ncpu2 7 0 1 2 0 0 0 0 0 0\nintr 5"
    assert parse_cpu_times(stat) == {0: (6, 8), 2: (2, 10)}
