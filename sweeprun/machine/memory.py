"""Whether there is memory for one more job."""

from collections import defaultdict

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
        self._in_use: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def _expected(self, module: str) -> int:
        return self._largest.get(module, _FIRST_GUESS)

    def has_room(self, module: str) -> bool:
        still_to_grow = sum(
            self._expected(kind) * len(jobs) - sum(jobs.values()) for kind, jobs in self._in_use.items()
        )
        return available_memory(self._groups) - still_to_grow >= self._expected(module) + _RESERVE

    def observe(self, module: str, key: str, used: int) -> None:
        self._in_use[module][key] = used
        if used:
            self._largest[module] = max(used, self._largest.get(module, _SMALLEST_GUESS))

    def forget(self, module: str, key: str) -> None:
        del self._in_use[module][key]
