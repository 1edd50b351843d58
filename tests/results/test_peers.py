import pytest

from sweeprun.results.peers import with_sweep_warnings
from tests.results.test_ranking import seeds

MARCH = "sweeprun/March-v0"


def behind(*groups, env=MARCH):
    records = with_sweep_warnings([record.but(env=env) for group in groups for record in group])
    assert all(len(record.warnings) == record.flags.count("far_behind") for record in records)
    return [(record.name, record.seed) for record in records if "far_behind" in record.flags]


def test_a_seed_under_half_of_another_is_far_behind():
    assert behind(seeds("a", [30, 14, 16, -2, None]), seeds("b", [3, 2])) == [("a", 1), ("a", 3)]


@pytest.mark.parametrize(
    ("groups", "env"),
    [
        ([seeds("a", [30], steps=99), seeds("a", [3])], MARCH),
        ([seeds("a", [30]), seeds("a", [3], env_kwargs={"terrain": "stairs"})], MARCH),
        ([seeds("a", [30]), seeds("a", [3], status="stopped")], MARCH),
        ([seeds("a", [-1, -5])], MARCH),
        ([seeds("a", [30, 3], reward="mine.py")], MARCH),
        ([seeds("a", [30, 3])], "Hopper-v5"),
    ],
    ids=["longer", "another task", "stopped", "none got going", "own reward", "paid for staying alive"],
)
def test_only_like_runs_whose_pay_is_progress_are_compared(groups, env):
    assert behind(*groups, env=env) == []
