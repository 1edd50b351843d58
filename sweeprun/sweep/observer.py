"""Who hears of all that happens in a sweep."""

import logging

from sweeprun.machine.jobs import Capacity
from sweeprun.results import Result
from sweeprun.sweep.plan import Plan
from sweeprun.sweep.runs import Run


class Observer:
    """Most of these are called on the scheduler's thread, so they must not block."""

    def planned(self, plan: Plan, capacity: Capacity, launch_id: str) -> None:
        for note in plan.notes:
            self.notice(note)

    def notice(self, text: str) -> None:
        logging.getLogger("sweeprun").warning(text)

    def decided(self, text: str) -> None:
        """The search policy has ended a round."""
        logging.getLogger("sweeprun").info(text)

    def queued(self, run: Run) -> None:
        pass

    def started(self, run: Run, cpus: tuple[int, ...]) -> None:
        pass

    def progressed(self, run: Run, steps: int, eprewmean: float | None) -> None:
        pass

    def finished(self, run: Run | None, record: Result) -> None:
        pass
