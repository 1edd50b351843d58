"""One search in one output folder, from its request to best.xml."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweeprun.bodysearch.best import check_best, write_best
from sweeprun.bodysearch.clock import SearchClock
from sweeprun.bodysearch.final import SearchFinal
from sweeprun.bodysearch.keeping import keep_request
from sweeprun.bodysearch.request import SearchRequest, without_folders
from sweeprun.bodysearch.trials import Trials
from sweeprun.errors import UsageError
from sweeprun.results import Results, SweepStopped, Verdict
from sweeprun.results.variants import setting_text
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot
from sweeprun.settings import flag_of
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import holding
from sweeprun.store.trials import SearchRecord, read_search
from sweeprun.sweep.launcher import Launcher
from sweeprun.sweep.observer import Observer
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.roster import Halted
from sweeprun.sweep.selection.selector import Selector


@dataclass(frozen=True)
class SearchResult:
    parameters: dict[str, Any]  # the winner's
    robot: Robot
    path: Path  # of best.xml
    verdict: Verdict
    gain: float | None  # over the starting body
    gain_interval: tuple[float, float] | None
    importances: dict[str, float]
    at_edge: dict[str, str]  # "low" or "high", for each parameter that ended there
    front: list[dict[str, Any]]  # for two fitnesses: each one's name, parameters and values
    trials: Results  # their own runs
    results: Results  # and those of the final too
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)


class _AnySeed(Selector):
    compares_robots = True  # so that the files of finished trials are at hand for the final


def _record_for(request: SearchRequest, out: OutputFolder) -> SearchRecord:
    record = read_search(out) or SearchRecord(request.terms, request.trials)
    for name, now in request.terms.items():
        before = record.terms.get(name)
        if (without_folders(before) if name == "settings" else before) != now and record.counted:
            if isinstance(now, dict) and isinstance(before, dict):
                keys = [key for key in {**before, **now} if before.get(key) != now.get(key)]
                before, now = ({key: table.get(key) for key in keys} for table in (before, now))
            raise UsageError(
                f"the search in {out.path} has {name} {setting_text(before)}, and this one {setting_text(now)}. "
                "Their trials could not be compared. Go back to the first, or search in another --out."
            )
    return SearchRecord(
        request.terms, request.trials, *((record.trials, None, record.winners) if record.counted else ())
    )


def _within_the_deadline(request: SearchRequest, observer: Observer) -> SearchRequest:
    """A search that has begun keeps its steps, or its trials could not be compared."""
    record = read_search(OutputFolder(request.options.out))
    if record and record.counted:
        steps = record.terms["settings"]["steps"]
    else:
        with Launcher(request.settings, request.options, observer, selector=_AnySeed()) as launcher:
            steps = SearchClock(request, launcher).affordable_steps()
    return replace(request, settings=replace(request.settings, steps=steps), given={**request.given, "steps": steps})


def run_search(
    request: SearchRequest,
    observer: Observer,
    command: list[str] | None = None,
    on_launcher: Callable[[Launcher], None] = lambda _: None,
) -> SearchResult:
    check_best(OutputFolder(request.options.out))
    if request.options.deadline:
        request = _within_the_deadline(request, observer)
    launcher = Launcher(request.settings, request.options, observer, selector=_AnySeed(), command=command)
    out = launcher.out
    on_launcher(launcher)
    _record_for(request, out)
    launcher.validate(Robot(defect="", tags=dict.fromkeys([*request.tags, *request.space])), request.criteria[1:])
    out.create()
    with holding(out.search_lock) as is_ours, launcher:
        if not is_ours:
            raise UsageError(f"a search is running in {out.path} already. `sweeprun status` shows it.")
        trials = Trials(request, _record_for(request, out), launcher, SearchClock(request, launcher))
        trials.record.write(out)
        trials.record.keywords = keep_request(request, out)
        with contextlib.suppress(Halted), contextlib.closing(trials.ahead):
            trials.run()
            if not launcher.halted:
                return _conclude(request, trials, out)
        why = launcher.halted or "the search was stopped."
    raise SweepStopped(why, FolderView(out).read())


def _conclude(request: SearchRequest, trials: Trials, out: OutputFolder) -> SearchResult:
    final = SearchFinal(request, trials)
    winner, conclusion = final.run()
    robots = {trial.name or "": trials.robots[trial.number] for trial in trials.record.counted}
    write_best(out, robots[winner.name or ""], {point["name"]: robots[point["name"]] for point in conclusion["front"]})
    if request.options.deadline:
        trials.record.wanted, seeds = len(trials.record.counted), final.seeds
        chosen = {"steps": request.settings.steps, "trials": trials.record.wanted, "final_seeds": seeds}
        trials.record.keywords = trials.record.keywords and trials.record.keywords | chosen
        flags = " ".join(f"{flag_of(name)} {value}" for name, value in chosen.items())
        conclusion["lines"].append(f"The deadline allowed {flags}.")
    trials.record.conclusion = conclusion
    trials.record.write(out)

    def results(runs: dict[int, list[PlannedRun]]) -> Results:
        records = [trials.rosters[number].record_of(item) for number in sorted(runs) for item in runs[number]]
        return Results(map(request.criteria[0].scored, records), request.criteria[0], robots)

    return SearchResult(
        **{**conclusion, "verdict": Verdict(**conclusion["verdict"])},
        robot=robots[winner.name or ""],
        path=out.best,
        trials=results(final.own_runs),
        results=results({number: roster.items for number, roster in trials.rosters.items()}),
    )
