"""What `sweeprun search` does with the terminal."""

from collections.abc import Callable

from sweeprun.cli.terminal import stderr
from sweeprun.store.findings import Findings
from sweeprun.store.trials import NO_LIMIT
from sweeprun.study.observer import Observer, Plan
from sweeprun.study.search.request import SearchRequest
from sweeprun.values import plural


class SearchView(Observer):
    def __init__(self, request: SearchRequest, once_planned: Callable[[str], None]) -> None:
        self._request, self._once_planned, self._has_begun = request, once_planned, False
        self._said: set[str] = set()

    def planned(self, plan: Plan, launch_id: str) -> None:
        if not self._has_begun:
            request, settings, self._has_begun = self._request, plan.settings[0], True
            capacity = plan.capacity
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
