"""Giving up early when the first runs all fail in one way: then the fault is the set-up's, not the robots'."""

import re
from collections.abc import Iterable

from sweeprun.store.run_ids import recipe_of
from sweeprun.store.run_state import RunState
from sweeprun.study.planning.runs import Run


def failure_signature(reason: str, name: str, run_id: str) -> str:
    """A reason without what only tells which run it was: equal for failures that have one cause."""
    recipe = re.escape(recipe_of(run_id))
    return re.sub(rf"\S*(?:{recipe}|/checks/)\S*|(?<![^\W_]){re.escape(name)}(?=\.\w|[^\w\s]|$)|\d+", "", reason)


class Breaker:
    def __init__(self, after: int | None) -> None:
        self._after = after
        self._causes: list[str] = []
        self._robots: set[str] = set()
        self.checks_work = False  # once one has, a check that crashes is down to its robot

    def trips_on(self, run: Run, state: RunState, waiting: Iterable[Run], *, in_check: bool) -> bool:
        if state.status == "done":
            self.disarm()
        if self._after is None or state.status != "failed" or (in_check and self.checks_work):
            return False
        self._causes.append(failure_signature(state.reason or "", run.name, run.id))
        self._robots.add(run.recipe)
        if self._causes[-1] != self._causes[0]:
            self.disarm()
        elif len(self._causes) >= self._after:
            # The seeds of one bad robot say nothing about the other robots.
            return len(self._robots) > 1 or all(other.recipe == run.recipe for other in waiting)
        return False

    def disarm(self) -> None:
        self._after = None
