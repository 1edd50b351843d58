"""Starting another Python that runs this copy of sweeprun, with one thread."""

import os
import sys
from pathlib import Path

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "BLIS_NUM_THREADS",
)


def python_command(module: str, *arguments: str) -> list[str]:
    """Calls `module.main()`. -P keeps a `random.py` in the user's folder from shadowing the real one."""
    home = str(Path(__file__).parents[2])
    start = f"import sys; h = {home!a}; h in sys.path or sys.path.insert(0, h); import {module} as m; m.main()"
    return [sys.executable, "-P", "-c", start, *arguments]


def single_threaded_environment() -> dict[str, str]:
    return {**os.environ, **dict.fromkeys(THREAD_VARIABLES, "1"), "PYTHONUNBUFFERED": "1"}
