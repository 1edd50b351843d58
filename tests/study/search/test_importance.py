"""No shares are given where the trials cannot tell them."""

import math

import numpy as np
import pytest

from sweeprun.store.trials import Trial
from sweeprun.study.search.importance import importances
from sweeprun.study.search.space import Range


def shares(fitness, count, seed):
    points = np.random.default_rng(seed).uniform(-math.pi, math.pi, (count, 3)).tolist()
    trials = [
        Trial(n, dict(zip("abc", at, strict=True)), "scored", values=[fitness(*at)]) for n, at in enumerate(points)
    ]
    return importances(trials, dict.fromkeys("abc", Range(-math.pi, math.pi)))


def ishigami(a, b, c):
    return math.sin(a) + 7 * math.sin(b) ** 2 + 0.1 * c**4 * math.sin(a)


@pytest.mark.parametrize("seed", [2, 11, 14])
def test_nothing_is_said_of_a_pattern_that_is_too_fine_for_the_trials(seed):
    assert shares(ishigami, 50, seed) is None


def test_with_enough_trials_a_fine_pattern_is_not_taken_for_noise():
    assert shares(ishigami, 100, 0) == pytest.approx({"a": 0.448, "b": 0.356, "c": 0.196}, abs=0.05)


@pytest.mark.parametrize("seed", [40, 45])
def test_nothing_is_said_where_a_few_trials_beyond_a_cliff_decide(seed):
    """Each has a third, but one of them looks idle."""
    assert shares(lambda *at: sum(at) / 3 - 20 * (sum(at) > 4), 40, seed) is None
