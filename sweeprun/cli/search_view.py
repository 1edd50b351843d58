"""What `sweeprun search` does with the terminal."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from sweeprun.cli.launching import Supervision
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.machine.jobs import Capacity
from sweeprun.results import SweepStopped
from sweeprun.store.findings import Findings
from sweeprun.store.trials import NO_LIMIT
from sweeprun.sweep.observer import Observer
from sweeprun.sweep.planning.plan import Plan
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import plural

if TYPE_CHECKING:
    from sweeprun.bodysearch.request import SearchRequest


class _Lines(Observer):
    def __init__(self, request: "SearchRequest", once_planned: Callable[[str], None]) -> None:
        self._request, self._once_planned, self._has_begun = request, once_planned, False

    def planned(self, plan: Plan, selector: Selector, capacity: Capacity, launch_id: str) -> None:
        if not self._has_begun:
            request, settings, self._has_begun = self._request, plan.items[0].settings, True
            by = " and ".join(criterion.text for criterion in request.criteria)
            trials = plural(request.trials, "trial") if request.trials < NO_LIMIT else "as many trials as fit,"
            stderr.line(f"search  {trials} by {request.sampler}, for {by}")
            stderr.line(f"steps   {settings.trainer.describe_steps()}")
            stderr.line(f"cores   {capacity.slots(settings.cores_per_job)} at once, limited by {capacity.limited_by}")
            self._once_planned(launch_id)

    def notice(self, text: str) -> None:
        stderr.line(text, "yellow")

    def decided(self, text: str) -> None:
        stderr.line(text)

    def checked(self, name: str, findings: Findings) -> None:
        """`sweeprun results` has the warnings."""


def run_in_terminal(request: "SearchRequest", *, detach: bool, as_json: bool) -> int:
    from sweeprun.bodysearch.running import run_search

    supervision = Supervision(request.options, detach=detach)
    view = _Lines(request, supervision.once_planned)
    try:
        found = run_search(request, view, ["sweeprun", *sys.argv[1:]], lambda each: supervision.watch(each, view))
    except SweepStopped as stop:
        return supervision.exit_status(str(stop))
    if as_json:
        stdout.json_array([record.to_dict() for record in found.trials])
    for line in ("", *found.lines, f"Wrote {found.path}."):
        (stderr if as_json else stdout).line(line)
    return 0
