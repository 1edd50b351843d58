"""Whether there is memory for one more job."""

from collections.abc import Iterable

import psutil

from sweeprun.machine.cgroups import ControlGroups

MB = 2**20
_FIRST_GUESS = 200 * MB
_SMALLEST_GUESS = 64 * MB
_RESERVE = 128 * MB


def available_memory(groups: ControlGroups) -> int:
    headroom = groups.memory_headroom()
    free: int = psutil.virtual_memory().available
    return free if headroom is None else min(free, headroom)


class MemoryGate:
    """Expects each job to grow as large as the largest of its module so far."""

    def __init__(self, groups: ControlGroups) -> None:
        self._groups = groups
        self._largest: dict[str, int] = {}

    def _expected(self, module: str) -> int:
        return self._largest.get(module, _FIRST_GUESS)

    def observe(self, module: str, used: int) -> None:
        self._largest[module] = max(used, self._largest.get(module, _SMALLEST_GUESS))

    def has_room(self, module: str, running: Iterable[tuple[str, int]]) -> bool:
        """Each running job comes as its module, and what it uses now."""
        still_to_grow = sum(self._expected(kind) - used for kind, used in running)
        return available_memory(self._groups) - still_to_grow >= self._expected(module) + _RESERVE
