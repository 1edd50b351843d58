"""Starting another Python that runs this copy of sweeprun, with one thread."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sweeprun import unshared
from sweeprun.errors import too_many_processes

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


class TiedProcess(subprocess.Popen[bytes]):
    """Its last arguments are the numbers of these descriptors, and that of a lifeline that only we hold."""

    def __init__(self, command: list[str], descriptors: Sequence[int], output: int, env: Mapping[str, str]) -> None:
        theirs, self._lifeline = map(unshared.keep, os.pipe())
        try:
            super().__init__(
                [*command, *map(str, descriptors), str(theirs)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[*descriptors, theirs],
                env=env,
                start_new_session=True,  # Ctrl-C is for the launcher alone
            )
        except BlockingIOError:
            raise too_many_processes() from None
        finally:
            unshared.close(theirs)

    def cut_lifeline(self) -> None:
        unshared.close(self._lifeline)
        self._lifeline = -1

    def end(self) -> int:
        """Returns its exit status."""
        self.cut_lifeline()
        try:
            return self.wait(2)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()
