"""How much of a plan is done already, in part or by its selector's earlier decisions. Looking changes nothing."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import count

from sweeprun.results import Result
from sweeprun.results.assembly import make_record
from sweeprun.settings import Options
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import read_state
from sweeprun.sweep.execution.work import Lineages
from sweeprun.sweep.planning.plan import Plan, PlannedRun
from sweeprun.sweep.selection.roster import Listener, Roster
from sweeprun.sweep.selection.selector import Selector


@dataclass(frozen=True)
class PriorWork:
    """Both are keyed by the place in the plan."""

    stopped: dict[int, Result]
    continuing: dict[int, int]  # with about the step that each has reached


class _LookingRunner:
    """Answers from the output folder, and halts at the first run that would need training."""

    def __init__(self, out: OutputFolder, first_free_number: int) -> None:
        self.halted: str | None = None
        self._out, self._numbers = out, count(first_free_number)

    def submit(self, items: Sequence[PlannedRun], heard: Listener) -> Sequence[Future[Result]]:
        futures = [Future[Result]() for _ in items]
        for item, future in zip(items, futures, strict=True):
            state = item.finished or (read_state(self._out.run(item.run.id)) if item.run else item.known_state)
            if not item.finished and state.status != "invalid":
                self.halted = "the rest needs training."
            heard(item, state)
            future.set_result(make_record(self._out, item.entry, state))
        return futures

    def train_ahead(self, item: PlannedRun) -> Future[Result]:
        raise AssertionError("it has no slots")

    def slots(self, cores_per_job: int) -> int:
        return 0

    def record_new(self, items: Sequence[PlannedRun]) -> None:
        for item in items:
            item.entry.number = next(self._numbers)

    def record_decisions(self, items: Sequence[PlannedRun]) -> None:
        pass

    def announce(self, text: str) -> None:
        pass


def find_prior_work(plan: Plan, options: Options, selector: Selector) -> PriorWork:
    out = OutputFolder(options.out)
    if not out.runs.is_dir():
        return PriorWork({}, {})
    stopped = {}
    if selector.compares_robots:
        copies = [replace(item, entry=replace(item.entry, number=place)) for place, item in enumerate(plan.items)]
        roster = Roster(out, copies, _LookingRunner(out, len(copies)))
        decided = zip(roster.follow(selector.decide), (item.entry for item in roster.items), strict=True)
        stopped = {entry.number: record for record, entry in decided if entry.stopped and entry.number < len(copies)}
    lineages, continuing = Lineages(out), {}
    for place, item in enumerate(plan.items):
        if item.run and not item.finished and place not in stopped:
            own = out.run(item.run.id)
            if folder := own if own.checkpoint.exists() else lineages.donor_for(item.run):
                continuing[place] = read_state(folder).steps or 0
    return PriorWork(stopped, continuing)
