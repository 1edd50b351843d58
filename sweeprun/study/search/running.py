"""One search in one output folder, from its request to best.xml."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.results import Result, Results, SweepStopped, Verdict
from sweeprun.results.variants import setting_text
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot
from sweeprun.settings import flag_of
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import holding
from sweeprun.store.manifest import newest_entries
from sweeprun.store.trials import SearchRecord, read_search
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import run_study
from sweeprun.study.planning.cells import Cell, Cells, require_a_fitness
from sweeprun.study.planning.notes import upgrades
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.planning.setups import Setup
from sweeprun.study.planning.stored import StoredRuns
from sweeprun.study.search.best import check_best, write_best
from sweeprun.study.search.budget import SearchBudget
from sweeprun.study.search.conclusion import conclude
from sweeprun.study.search.proposer import Sampled
from sweeprun.study.search.request import SearchRequest
from sweeprun.study.search.rule import SearchRule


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


def run_search(request: SearchRequest, launcher: Launcher, cells: Cells | None = None) -> SearchResult:
    """`cells` are given for the folder's own search. Any other request must agree with what the folder has."""
    check_best(out := launcher.out)
    is_new_request, cells = cells is None, cells or Cells.asked_for(request.settings, request.options)
    for criterion in request.criteria if is_new_request else ():
        require_a_fitness(criterion, cells.of({}), {*request.tags, *request.space})
    _record_for(request, out)
    out.create()
    with holding(out.search_lock) as is_ours:
        if not is_ours:
            raise UsageError(f"a search is running in {out.path} already. `sweeprun status` shows it.")
        record, stored, earlier = _record_for(request, out), StoredRuns(request.options), list[PlannedRun]()
        if record.counted and (own := stored.cells(stored.search_cells)):
            earlier = _runs_of_trials(request, record, stored)
            if is_new_request:
                _require_the_same(out, *(_meaning(each, request) for each in (own, cells.of({}))))
            changes = upgrades(own[0].setup.stored.versions)
            if is_new_request or (changes and request.trials > len(record.counted)):
                _require_the_same_bodies(request, record, cells.of({})[0].setup, changes)
            cells = Cells.like([cell.but(seed=request.settings.seed, seeds=request.settings.seeds) for cell in own])
        launcher.open([cell.setup.settings for cell in cells.of({})])
        proposer, budget = (
            Sampled(request, record, launcher, cells, earlier),
            SearchBudget(request, record, launcher, cells),
        )
        stage = run_study(launcher, proposer, rule := SearchRule(request, record, budget), budget, launcher.planned)
        if launcher.halted:
            raise SweepStopped(launcher.halted, FolderView(out).read())
        found = conclude(request, record, rule.final.entrants, out.dropped_names())
        winner, front = found["verdict"]["winner"], [point["name"] for point in found["front"]]
        robots = {winner: proposer.robots.get(winner) or proposer.robot(record.named[winner]), **proposer.robots}
        write_best(out, [run for _, run in stage.runs], winner, front)
        if request.options.deadline:
            record.wanted, steps = len(record.counted), stage.runs[0][0].settings.steps
            chosen = {"trials": record.wanted, "final_seeds": len({run.seed for run in rule.final.entrants[0].records})}
            record.keywords = record.keywords and record.keywords | chosen
            flags = " ".join(f"{flag_of(name)} {value}" for name, value in {"steps": steps, **chosen}.items())
            found["lines"].append(f"The deadline allowed {flags}.")
        record.conclusion = found
        record.write(out)
        launcher.end(None)

    def results(runs: Sequence[Result]) -> Results:
        in_order = sorted(runs, key=lambda run: record.named[run.name].number)
        return Results(map(request.criteria[0].scored, in_order), request.criteria[0], robots)

    return SearchResult(
        **{**found, "verdict": Verdict(**found["verdict"])},
        robot=robots[winner],
        path=out.best,
        trials=results([run for item, run in stage.runs if item.place < request.settings.seeds]),
        results=results([run for _, run in stage.runs]),
    )


def _record_for(request: SearchRequest, out: OutputFolder) -> SearchRecord:
    if not ((record := read_search(out)) and record.counted):
        return SearchRecord(request.terms, request.trials)
    _require_the_same(out, record.terms, request.terms)
    return SearchRecord(request.terms, request.trials, record.trials, None, record.winners)


def _runs_of_trials(request: SearchRequest, record: SearchRecord, stored: StoredRuns) -> list[PlannedRun]:
    """As they were proposed, without the seeds of an earlier final."""
    first, count = request.settings.seed, request.settings.seeds
    entries = newest_entries([each for each in stored.manifests if each.terms.rule == "search"])
    own = (e for e in entries if e.name in record.named and first <= e.seed < first + count and e.body and e.body.files)
    return [stored.planned(entry) for entry in sorted(own, key=lambda entry: record.named[entry.name].number)]


def _meaning(cells: Sequence[Cell], request: SearchRequest) -> dict[str, Any]:
    """The same files may be named from elsewhere, and a deadline leaves the steps as they were."""
    left_out = ("motors", "reward", *["steps"] * bool(request.options.deadline))
    settings: dict[str, Any] = {}
    for setup, part in cells:
        own = {name: value for name, value in setup.settings.recorded.items() if name not in left_out}
        code = {**setup.stored.sources, **setup.stored.frozen}
        own |= {os.path.basename(path): f"#{digest[:6]}" for path, digest in code.items()}
        own |= {"eval_episodes": setup.settings.eval_episodes}
        own |= {name: part[name] for name in ("rank_by", "combine", "weights")} if part else {}
        settings |= {f"{part['task']}.{name}" if part else name: value for name, value in own.items()}
    return {"the settings and code": settings}


def _require_the_same(out: OutputFolder, earlier: dict[str, Any], asked: dict[str, Any]) -> None:
    for name, now in asked.items():
        if (before := earlier.get(name)) != now:
            if isinstance(now, dict) and isinstance(before, dict):
                keys = [key for key in {**before, **now} if before.get(key) != now.get(key)]
                before, now = ({key: table.get(key) for key in keys} for table in (before, now))
            raise UsageError(
                f"the search in {out.path} has {name} {setting_text(before)}, and this one {setting_text(now)}. "
                "Their trials could not be compared. Go back to the first, or search in another --out."
            )


def _require_the_same_bodies(request: SearchRequest, record: SearchRecord, setup: Setup, upgraded: list[str]) -> None:
    for trial in record.counted:
        digest = None
        with contextlib.suppress(InvalidRobot):
            digest = setup.snapshot(request.make(trial.parameters)).digest
        if digest != trial.digest:
            cause, remedy = "the template, or a file that it uses, has changed", "Undo the change"
            if upgraded:
                cause = f"{' and '.join(upgraded)}, and the same parameters give another body,"
                remedy = f"End it with `sweeprun continue --trials {len(record.counted)}`"
            raise UsageError(
                f"{cause} since {trial.name} was trained in {setup.out.path}, so old and new trials could not be "
                f"compared. {remedy}, or search in another --out."
            )
