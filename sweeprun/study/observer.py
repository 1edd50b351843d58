"""Who hears of all that happens in a sweep."""

import logging

from sweeprun.machine.jobs import Capacity
from sweeprun.results import Result
from sweeprun.store.findings import Findings
from sweeprun.study.planning.plan import Plan
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rule import Rule


class Observer:
    """Most of these are called on the scheduler's thread, so they must not block."""

    def planned(self, plan: Plan, rule: Rule, capacity: Capacity, launch_id: str) -> None:
        for note in plan.notes:
            self.notice(note)

    def notice(self, text: str) -> None:
        logging.getLogger("sweeprun").warning(text)

    def decided(self, text: str) -> None:
        """The rule has ended a round."""
        logging.getLogger("sweeprun").info(text)

    def checked(self, name: str, findings: Findings) -> None:
        """Once for each robot and task, before it trains."""
        for warning in findings.warnings:
            self.notice(f"{name}: {warning}")

    def queued(self, run: Run) -> None:
        pass

    def started(self, run: Run, cpus: tuple[int, ...]) -> None:
        pass

    def progressed(self, run: Run, steps: int, eprewmean: float | None) -> None:
        pass

    def left(self, run: Run) -> None:
        """It is neither queued nor running any more."""

    def finished(self, run: Run | None, record: Result) -> None:
        pass
