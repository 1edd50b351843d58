"""The study of a list of robots, put together: for a launch, and for all that goes on from one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Results
from sweeprun.results.view import with_sweep_warnings
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.terms import Size, Terms
from sweeprun.study.budgets.budget import Budget
from sweeprun.study.budgets.deadline import Deadline
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import run_study
from sweeprun.study.planning.cells import Cells
from sweeprun.study.planning.plan import Plan
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.proposers import Listed
from sweeprun.study.rules.elimination import rule_of


def terms_of(options: Options) -> Terms:
    terms = Terms(
        "race" if options.race else "halving" if options.halving else "all", (), options.halving, options.min_steps
    )
    return replace(terms, skip_flagged=options.skip_flagged, deadline=options.deadline)


class Errand(NamedTuple):
    options: Options
    terms: Terms
    stored: Sequence[PlannedRun] = ()  # robots that the folder has. Under a race or a deadline, their first seeds
    robots: Sequence[Robot] = ()  # and others, which are trained in these cells
    cells: Cells = Cells.like([])

    def run(self, launcher: Launcher) -> Results:
        criterion, terms = self.options.criterion, self.terms
        rule = rule_of(terms, criterion)
        is_open = rule.adds_seeds or bool(terms.deadline)
        with launcher.exclusive():
            requests = launcher.planner.resolve(self.robots, self.cells, first_seeds=is_open)
            every = [item.settings for item in self.stored] + [request.cell.setup.settings for request in requests]
            rule.validate(every)
            if terms.deadline and len(sizes := {Size(each.steps, each.seeds) for each in every}) > 1:
                raise UsageError("under --deadline all robots get the same steps and seeds. Take away their own.")
            launcher.open(every)
            new = launcher.plan(requests, for_any_seed=rule.compares_robots or is_open)
        plan, budget = Plan([*self.stored, *new.items], new.robots), Budget()
        if terms.deadline and every:
            terms, budget = replace(terms, most=sizes.pop()), Deadline(launcher, terms, every[0], plan.count)
        launcher.begin(terms)
        stage = run_study(launcher, Listed(plan), rule, budget, launcher.planned)
        if not launcher.halted:
            launcher.end(stage.size)
        records = with_sweep_warnings([record for _, record in stage.runs])
        return Results(map(criterion.scored, records), criterion, plan.robots)


def errand_for(
    robots: Sequence[Robot], settings: Settings, options: Options, more: Mapping[str, Any] | None = None
) -> Errand:
    """`more` are settings for all of these robots."""
    cells = Cells.asked_for(settings, options, more)
    try:
        usual = cells.of({})
    except UsageError:
        if not all(robot.settings for robot in robots):
            raise
        usual = []  # each robot has what these settings lack
    return Errand(options, replace(terms_of(options), cells=tuple(cell.stored for cell in usual)), (), robots, cells)
