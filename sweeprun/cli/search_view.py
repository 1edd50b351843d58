"""What `sweeprun search` does with the terminal."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sweeprun.cli.terminal import stderr
from sweeprun.machine.jobs import Capacity
from sweeprun.store.findings import Findings
from sweeprun.store.trials import NO_LIMIT
from sweeprun.study.observer import Observer
from sweeprun.study.planning.plan import Plan
from sweeprun.study.rules.rule import Rule
from sweeprun.values import plural

if TYPE_CHECKING:
    from sweeprun.study.search.request import SearchRequest


class SearchView(Observer):
    def __init__(self, request: "SearchRequest", once_planned: Callable[[str], None]) -> None:
        self._request, self._once_planned, self._has_begun = request, once_planned, False
        self._said: set[str] = set()

    def planned(self, plan: Plan, rule: Rule, capacity: Capacity, launch_id: str) -> None:
        if not self._has_begun:
            request, settings, self._has_begun = self._request, plan.items[0].settings, True
            by = " and ".join(criterion.text for criterion in request.criteria)
            trials = plural(request.trials, "trial") if request.trials < NO_LIMIT else "as many trials as fit,"
            stderr.line(f"search  {trials} by {request.sampler}, for {by}")
            stderr.line(f"steps   {settings.trainer.describe_steps()}")
            stderr.line(f"cores   {capacity.slots(settings.cores_per_job)} at once, limited by {capacity.limited_by}")
            self._once_planned(launch_id)
        for note in (note for note in plan.notes if note not in self._said):
            self._said.add(note)
            self.notice(note)

    def notice(self, text: str) -> None:
        stderr.line(text, "yellow")

    def decided(self, text: str) -> None:
        stderr.line(text)

    def checked(self, name: str, findings: Findings) -> None:
        """`sweeprun results` has the warnings."""
