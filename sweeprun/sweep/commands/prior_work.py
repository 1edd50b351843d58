"""How much of a plan is done already, in part or by its selector's earlier decisions. Looking changes nothing."""

from dataclasses import dataclass, replace

from sweeprun.results import Result
from sweeprun.settings import Options
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import read_state
from sweeprun.sweep.execution.work import Lineages
from sweeprun.sweep.planning.plan import Plan
from sweeprun.sweep.selection.roster import Roster, Runner
from sweeprun.sweep.selection.selector import Selector


@dataclass(frozen=True)
class PriorWork:
    """Both are keyed by the place in the plan."""

    stopped: dict[int, Result]
    continuing: dict[int, int]  # with about the step that each has reached


def find_prior_work(plan: Plan, options: Options, selector: Selector) -> PriorWork:
    out = OutputFolder(options.out)
    if not out.runs.is_dir():
        return PriorWork({}, {})
    stopped = {}
    if selector.compares_robots:
        copies, looker = [replace(item, entry=replace(item.entry)) for item in plan.items], Runner(out)
        looker.record_new(copies)
        roster = Roster(copies, looker)
        decided = zip(roster.follow(selector.decide), (item.entry for item in roster.items), strict=True)
        stopped = {entry.number: record for record, entry in decided if entry.stopped and entry.number < len(copies)}
    lineages, continuing = Lineages(out), {}
    for place, item in enumerate(plan.items):
        if item.run and not item.finished and place not in stopped:
            own = out.run(item.run.id)
            if folder := own if own.checkpoint.exists() else lineages.donor_for(item.run):
                continuing[place] = read_state(folder).steps or 0
    return PriorWork(stopped, continuing)
