"""How much of a plan is done already, in part or by its rule's earlier decisions. Looking changes nothing."""

from dataclasses import dataclass, replace

from sweeprun.results import Result
from sweeprun.settings import Options
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import read_state
from sweeprun.study.budgets.budget import Budget
from sweeprun.study.execution.work import Lineages
from sweeprun.study.loop import run_study
from sweeprun.study.planning.plan import Plan
from sweeprun.study.proposers import Listed
from sweeprun.study.roster import Runner
from sweeprun.study.rules.rule import Rule


@dataclass(frozen=True)
class PriorWork:
    """Both are keyed by the place in the plan."""

    stopped: dict[int, Result]
    continuing: dict[int, int]  # with about the step that each has reached


def find_prior_work(plan: Plan, options: Options, rule: Rule) -> PriorWork:
    out = OutputFolder(options.out)
    if not out.runs.is_dir():
        return PriorWork({}, {})
    stopped = {}
    if rule.compares_robots:
        copies = Plan([replace(item, entry=replace(item.entry)) for item in plan.items])
        runs = run_study(Runner(out), Listed(copies), rule, Budget()).runs
        stopped = {i.entry.number: record for i, record in runs if i.entry.stopped and i.entry.number < len(plan.items)}
    lineages, continuing = Lineages(out), {}
    for place, item in enumerate(plan.items):
        if item.run and not item.finished and place not in stopped:
            own = out.run(item.run.id)
            if folder := own if own.checkpoint.exists() else lineages.donor_for(item.run):
                continuing[place] = read_state(folder).steps or 0
    return PriorWork(stopped, continuing)
