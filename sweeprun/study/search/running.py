"""One search in one output folder, from its request to best.xml."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.results import Results, SweepStopped, Verdict
from sweeprun.results.grouping import setting_text
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, flag_of
from sweeprun.settings.readers import parse_total
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import holding
from sweeprun.store.manifest import newest_entries
from sweeprun.store.trials import NO_LIMIT, SearchRecord, read_search
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import run_study
from sweeprun.study.planning.history import upgrades
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells, Setup, require_a_fitness
from sweeprun.study.planning.stored import StoredRuns
from sweeprun.study.search.budget import SearchBudget
from sweeprun.study.search.conclusion import check_best, conclude, write_best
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


class Search(NamedTuple):
    """As an `Errand` is for a list of robots."""

    request: SearchRequest
    cells: Cells | None = None  # for the folder's own search. Any other request must agree with what the folder has

    @property
    def options(self) -> Options:
        return self.request.options

    def run(self, launcher: Launcher) -> SearchResult:
        request, out = self.request, launcher.out
        check_best(out)
        cells = self.cells or Cells.asked_for(request.settings, request.options)
        for criterion in () if self.cells else request.criteria:
            require_a_fitness(criterion, cells.of({}), {*request.tags, *request.space})
        _record_for(request, out)
        out.create()
        with holding(out.search_lock) as is_ours:
            if not is_ours:
                raise UsageError(f"a search is running in {out.path} already. `sweeprun status` shows it.")
            record = _record_for(request, out)
            return _run(request, record, launcher, *self._going_on(record, cells))

    def _going_on(self, record: SearchRecord, cells: Cells) -> tuple[Cells, list[Run]]:
        """The cells of the folder's trials, and their runs as they were proposed, without the seeds of a final."""
        request, stored = self.request, StoredRuns(self.options)
        if not (record.counted and (own := stored.search_cells)):
            return cells, []
        if not self.cells:
            _require_the_same(own[0].out, *(_meaning(each, request) for each in (own, cells.of({}))))
        changes, seeds = upgrades(own[0].versions), {"seed": request.settings.seed, "seeds": request.settings.seeds}
        if not self.cells or (changes and request.trials > len(record.counted)):
            _require_the_same_bodies(request, record, cells.of({})[0], changes)
        entries = newest_entries([each for each in stored.manifests if each.terms.rule == "search"])
        trials = (e for e in entries if e.name in record.named and 0 <= e.seed - seeds["seed"] < seeds["seeds"])
        runs = [stored.run(e) for e in sorted(trials, key=lambda e: record.named[e.name].number) if e.body.files]
        return Cells.like([cell.but(**seeds) for cell in own]), runs


def search(template: Any = None, *, job: str | os.PathLike[str] | None = None, **keywords: Any) -> SearchResult:
    """Find the best body. `template` is a robot's file, a Jinja template, or a function from parameters to a robot.

    The keywords mirror the flags: `vary={"thigh": (0.1, 0.4), "legs": [4, 6]}`, `where`, `trials`, and so on.
    """
    errand = Search(SearchRequest({"template": template, **keywords}, job))
    with Launcher(errand.options) as launcher:
        return errand.run(launcher)


def reopened_search(out: OutputFolder, trials: str | None, machine: Mapping[str, Any]) -> Search | None:
    """The folder's own, if it has yet to end or is to get more trials."""
    record = read_search(out)
    if record is None and trials:
        raise UsageError(f"--trials extends a search, and {out.path} has none.")
    if record is None or (record.conclusion and not trials):
        return None
    if record.keywords is None or not (cells := StoredRuns(Options(**machine)).search_cells):
        raise UsageError("this folder has no copy of what its search was made of. Run that command or script again.")
    wanted = len(record.counted) if record.wanted == NO_LIMIT and "deadline" not in machine else record.wanted
    if trials:
        wanted = parse_total("--trials", trials, min(wanted, len(record.counted)))
    keywords = {**cells[0].settings.spelt_out, "reward": None, **record.keywords, **machine, "trials": max(1, wanted)}
    keywords |= {
        name: str(out.search_files / keywords[name]) for name in record.keywords.keys() & {"template", "motors"}
    }
    request = SearchRequest(keywords)
    request.settings = cells[0].settings
    return Search(request, Cells.like(cells))


def _run(
    request: SearchRequest, record: SearchRecord, launcher: Launcher, cells: Cells, had: list[Run]
) -> SearchResult:
    out, proposer = launcher.out, Sampled(request, record, launcher, cells, had)
    launcher.open(cells.of({}))
    budget = SearchBudget(request, record, launcher, cells)
    records = run_study(launcher, proposer, rule := SearchRule(request, record, budget), budget).records
    if launcher.halted:
        raise SweepStopped(launcher.halted, FolderView(out).read())
    found = conclude(request, record, rule.final.entrants, out.dropped_names())
    winner, front = found["verdict"]["winner"], [point["name"] for point in found["front"]]
    robots = {winner: proposer.robots.get(winner) or proposer.robot(record.named[winner]), **proposer.robots}
    write_best(out, [*records.values()], winner, front)
    if request.options.deadline:
        record.wanted, finalist = len(record.counted), rule.final.entrants[0]
        chosen = {"trials": record.wanted, "final_seeds": len({run.seed for run in finalist.records})}
        record.keywords, steps = record.keywords and record.keywords | chosen, finalist.proposed[0].setup.settings.steps
        flags = " ".join(f"{flag_of(name)} {value}" for name, value in {"steps": steps, **chosen}.items())
        found["lines"].append(f"The deadline allowed {flags}.")
    record.conclusion = found
    record.write(out)
    launcher.manifest.end(None)

    def results(runs: Iterable[Run]) -> Results:
        in_order = (records[run] for run in sorted(runs, key=lambda run: record.named[run.name].number))
        return Results(map(request.criteria[0].scored, in_order), request.criteria[0], robots)

    own: dict[str, Any] = {"verdict": Verdict(**found["verdict"]), "robot": robots[winner], "path": out.best}
    trials = results(run for run in records if run.place < request.settings.seeds)
    return SearchResult(**found | own, trials=trials, results=results(records))


def _record_for(request: SearchRequest, out: OutputFolder) -> SearchRecord:
    if not ((record := read_search(out)) and record.counted):
        return SearchRecord(request.terms, request.trials)
    _require_the_same(out, record.terms, request.terms)
    return SearchRecord(request.terms, request.trials, record.trials, None, record.winners)


def _meaning(cells: Sequence[Setup], request: SearchRequest) -> dict[str, Any]:
    """The same files may be named from elsewhere, and a deadline leaves the steps as they were."""
    left_out = ("motors", "reward", *["steps"] * bool(request.options.deadline))
    settings: dict[str, Any] = {}
    for setup in cells:
        own = {name: value for name, value in setup.settings.recorded.items() if name not in left_out}
        code, part = setup.sources | setup.frozen, setup.part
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
