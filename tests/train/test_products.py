"""The kernels' matrix products against numpy's."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sweeprun.train.fused.products import multiply, transpose

SIZES = (1, 3, 4, 9, 16, 17, 64, 83)
LARGE_ENOUGH_FOR_BLAS, TALL = (70, 250, 260), (301, 113, 128)


def fenced(rows, columns):
    """A matrix with NaN all around it, which shows a read or a write beyond its ends."""
    memory = np.full(rows * columns + 64, np.nan, np.float32)
    return memory[31 : 31 + rows * columns].reshape(rows, columns)


def whole_numbers(rng, rows, columns):
    """Their sums are exact in any order."""
    matrix = fenced(rows, columns)
    matrix[...] = rng.integers(-9, 10, matrix.shape)
    return matrix


def assert_holds_only(out, expected):
    assert np.array_equal(out, expected)
    assert np.isfinite(out.base).sum() == out.size


def test_products_of_any_shape():
    rng = np.random.default_rng(0)
    shapes = [*itertools.product(SIZES, (1, 11, 64), SIZES), LARGE_ENOUGH_FOR_BLAS, TALL]
    for (rows, inner, columns), turned, biased in itertools.product(shapes, (False, True), (False, True)):
        left = whole_numbers(rng, inner, rows) if turned else whole_numbers(rng, rows, inner)
        right, out = whole_numbers(rng, inner, columns), fenced(rows, columns)
        biases = whole_numbers(rng, 1, columns * biased)[0]
        multiply(left, turned, right, biases, out)
        assert_holds_only(out, (left.T if turned else left) @ right + (biases if biased else 0))


def test_transposes_of_any_shape():
    rng = np.random.default_rng(0)
    for rows, columns in itertools.product(SIZES, SIZES):
        source, out = whole_numbers(rng, rows, columns), fenced(columns, rows)
        transpose(source, out)
        assert_holds_only(out, source.T)


@pytest.mark.parametrize(("features", "lanes"), [("", 4), ("+avx,+avx2,+fma", 8)])
def test_cpus_with_narrower_vectors(features, lanes, tmp_path):
    if features and " avx2 " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    script = (
        "from sweeprun.train.fused.products import _LANES; from tests.train.test_products import *;"
        "test_products_of_any_shape(); test_transposes_of_any_shape(); print(_LANES)"
    )
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "SWEEPRUN_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, **target}, cwd=Path(__file__).parents[2]
    )
    assert int(printed) == lanes
