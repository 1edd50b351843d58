"""The study of a list of robots, put together: for a launch, and for all that goes on from one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Results
from sweeprun.results.peers import with_sweep_warnings
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.terms import Size, Terms
from sweeprun.study.deadline import Deadline
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import Budget, Proposal, Proposer, Stage, run_study
from sweeprun.study.observer import Observer
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells, Setup
from sweeprun.study.rules.elimination import rule_of


class Listed(Proposer):
    """All its robots at once. Under a deadline, it is given only their first seeds."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs

    def begin(self, stage: Stage) -> None:
        self._next = self._runs
        if size := stage.size:
            places = range(1 if stage.rule.adds_seeds else size.seeds)
            self._next = [run.with_seed(run.seed + place) for run in resized(self._runs, size) for place in places]

    def ask(self) -> Proposal | None:
        runs, self._next = self._next, []
        return Proposal(lambda _: runs) if runs else None


def resized(runs: Sequence[Run], size: Size) -> Iterator[Run]:
    """A parent's file is trained for as long as they are, unless its steps were given."""
    setups: dict[str, Setup] = {}

    def sized(setup: Setup) -> Setup:
        if setup.id not in setups:
            setups[setup.id] = setup.but(**size._asdict())
        return setups[setup.id]

    for run in runs:
        relative, settings = run.relative, run.setup.settings
        change = size.steps != settings.steps and size.steps
        if change and relative and settings.parent_file and not (settings.init_steps or settings.steps_before):
            relative = relative.under(sized(relative.setup))
        yield run.under(sized(run.setup), relative, change=change)


def terms_of(options: Options, **more: Any) -> Terms:
    rule = "race" if options.race else "halving" if options.halving else "all"
    shared = {name: getattr(options, name) for name in ("halving", "min_steps", "skip_flagged", "deadline")}
    return Terms(**{"rule": rule, **shared, **more})


class Errand(NamedTuple):
    options: Options
    terms: Terms
    stored: Sequence[Run] = ()  # robots that the folder has. Under a race or a deadline, their first seeds
    robots: Sequence[Robot] = ()  # and others, which are trained in these cells
    cells: Cells = Cells.like([])
    observer: Observer = Observer()

    def run(self, launcher: Launcher) -> Results:
        criterion, terms, budget = self.options.criterion, self.terms, Budget()
        rule = rule_of(terms, criterion)
        with launcher.exclusive():
            asked = launcher.planner.resolve(
                self.robots, self.cells, first_seeds=rule.adds_seeds or bool(terms.deadline)
            )
            setups = [run.setup for run in self.stored] + [request.setup for request in asked]
            rule.validate([setup.settings for setup in setups])
            if terms.deadline and len(sizes := {Size(s.settings.steps, s.settings.seeds) for s in setups}) > 1:
                raise UsageError("under --deadline all robots get the same steps and seeds. Take away their own.")
            launcher.open(setups)
            runs = [*self.stored, *launcher.plan(asked)]
            launcher.manifest.retire(launcher.planner.namer.deleted_variants(self.robots))
        if terms.deadline and runs:
            terms, budget = replace(terms, most=sizes.pop()), Deadline(launcher, terms, runs)
        launcher.manifest.begin(terms)
        stage = run_study(launcher, Listed(runs), rule, budget)
        if not launcher.halted:
            launcher.manifest.end(stage.size)
        given = {request.identity: request.robot for request in asked}
        robots = {run.name: given[run.identity] for run in runs if run.identity in given}
        return Results(map(criterion.scored, with_sweep_warnings([*stage.records.values()])), criterion, robots)


def errand_for(robots: Sequence[Robot], settings: Settings, options: Options, /, **more: Any) -> Errand:
    """`more` are settings for all of these robots."""
    cells = Cells.asked_for(settings, options, more)
    try:
        usual = cells.of({})
    except UsageError:
        if not all(robot.settings for robot in robots):
            raise
        usual = []  # each robot has what these settings lack
    return Errand(options, terms_of(options, cells=tuple(usual)), (), robots, cells)
