"""Who hears of all that happens in a sweep, and the plan that it is shown."""

import logging
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property

from sweeprun.machine.jobs import Capacity
from sweeprun.results import Result
from sweeprun.settings import Options, Settings
from sweeprun.store.findings import Findings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import read_state
from sweeprun.store.trials import START
from sweeprun.study.planning.runs import Lineages, Run
from sweeprun.study.rules.rule import Cohort, Rule


@dataclass
class Plan:
    """Runs that have been proposed, and how much of them is done already. Looking at that changes nothing."""

    runs: list[Run]
    rule: Rule
    capacity: Capacity
    options: Options
    notes: list[str]

    def __post_init__(self) -> None:
        self.settings: list[Settings] = list({id(run.setup): run.setup.settings for run in self.runs}.values())
        self.count = len({run.identity for run in self.runs})  # of its robots

    @cached_property
    def expected_steps(self) -> dict[Run, float]:
        """With those of the further runs that its rule is expected to ask for."""
        costs = {id(settings): self.rule.cost(self.count, settings) for settings in self.settings}
        return {run: costs[id(run.setup.settings)] * run.planned_steps for run in self.runs}

    @cached_property
    def stopped(self) -> dict[Run, Result]:
        """By its rule, whose early rounds are played again for as long as finished runs decide them."""
        stopped: dict[Run, Result] = {}
        for cohort in self.rule.cohorts(self.runs):
            while cohort.entrants and cohort.round.is_early and _has_been_played(cohort):
                cut = self.rule.cut(cohort)
                for each in set(cohort.entrants) - set(cut.kept):
                    for run, rung in zip(each.proposed, each.records, strict=True):
                        if rung.status == "stopped" and not run.finished:
                            stopped[run] = rung.but(reason=cut.why)
                cohort.entrants, cohort.ended = cut.kept, cohort.ended + 1
        return stopped

    @cached_property
    def continuing(self) -> dict[Run, int]:
        """With about the step that each has reached."""
        lineages = Lineages(OutputFolder(self.options.out))
        unfinished = (run for run in self.runs if not (run.problem or run.finished or run in self.stopped))
        folders = {run: run.folder if run.folder.checkpoint.exists() else lineages.donor_for(run) for run in unfinished}
        return {run: read_state(folder).steps or 0 for run, folder in folders.items() if folder}


def _has_been_played(cohort: Cohort) -> bool:
    """Whether the folder has all the results of its round, which are then its entrants' records."""
    for entrant in cohort.entrants:
        entrant.futures = [Future() for _ in entrant.proposed]
        for run, future in zip(map(replace, entrant.proposed), entrant.futures, strict=True):
            run.pause_at(cohort.round.until(run.setup.settings.steps))
            rung = run.for_now()
            future.set_result(rung.record(None if rung.finished or rung.problem else read_state(rung.folder)))
            if not rung.finished and future.result().status != "invalid":
                return False
    return True


class Observer:
    """Most of these are called on the scheduler's thread, so they must not block."""

    def planned(self, plan: Plan, launch_id: str) -> None:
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

    def finished(self, run: Run, record: Result) -> None:
        pass


class SearchObserver(Observer):
    """It tells of the bodies that the user gave. The records have the warnings of the hundreds that come of them."""

    def planned(self, plan: Plan, launch_id: str) -> None:
        super().planned(plan, launch_id)
        starts = (run for run in plan.runs if run.name.startswith(START) and not run.place)
        for text in dict.fromkeys(f"{run.name}: {notice}" for run in starts for notice in run.notices):
            self.notice(text)

    def checked(self, name: str, findings: Findings) -> None:
        if name.startswith(START):
            super().checked(name, findings)
