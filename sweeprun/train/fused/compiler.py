"""The decorators that make a function one of the fused engine's kernels."""

from pathlib import Path
from typing import cast

import numba

from sweeprun.kernel_cache import KernelCache
from sweeprun.task.envs import guard
from sweeprun.task.kernels import compiled, primitives
from sweeprun.task.kernels.primitives import Function

CACHE = KernelCache(
    [*Path(__file__).parent.glob("*.py"), *(Path(str(each.__file__)) for each in (compiled, primitives, guard))],
    "Compiling the training kernels. This takes about 20 s, once for this install.",
)
# Lets sums be vectorised, but unlike fastmath=True it keeps NaN and infinity meaningful.
_REORDERING = {"contract", "reassoc", "nsz", "arcp"}


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    options = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    with CACHE.in_use():
        # The kernels allocate nothing, so they can do without reference counts.
        return cast(Function, numba.njit(fastmath=fastmath, _nrt=False, **options)(function))


def kernel(function: Function) -> Function:
    """Does its arithmetic in the order written, so that it can match numpy to the bit."""
    return _compile(function, fastmath=False)


def vectorised_kernel(function: Function) -> Function:
    return _compile(function, fastmath=_REORDERING)


def view(function: Function) -> Function:
    """Returns part of an array. Without reference counts only an inlined function may."""
    return cast(Function, numba.njit(inline="always")(function))
