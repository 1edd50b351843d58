"""One search in one output folder, from its request to best.xml."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.results import Results, SweepStopped, Verdict
from sweeprun.results.grouping import setting_text
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot
from sweeprun.settings import Options
from sweeprun.settings.readers import parse_total
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import holding
from sweeprun.store.manifest import newest_entries
from sweeprun.store.trials import NO_LIMIT, SearchRecord, Trial, read_search
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import run_study
from sweeprun.study.observer import SearchObserver
from sweeprun.study.planning.history import upgrades
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells, Setup, require_a_fitness
from sweeprun.study.planning.stored import StoredRuns
from sweeprun.study.search.budget import SearchBudget
from sweeprun.study.search.conclusion import check_best, conclude, write_best
from sweeprun.study.search.evolved import Evolved
from sweeprun.study.search.proposer import Sampled
from sweeprun.study.search.request import SearchRequest
from sweeprun.study.search.rule import SearchRule
from sweeprun.study.search.varied import Varied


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
    descent: list[Trial]  # the winner's ancestors, the eldest first, and then itself
    trials: Results  # their own runs
    results: Results  # and those of the final too
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)


class Search(SearchRequest):
    """As an `Errand` is for a list of robots."""

    observer = SearchObserver()
    cells: Cells | None = None  # for the folder's own search. Any other must agree with what the folder has

    def run(self, launcher: Launcher) -> SearchResult:
        check_best(out := launcher.out)
        cells = self.cells or Cells.asked_for(self.settings, self.options)
        for criterion in () if self.cells else self.criteria:
            require_a_fitness(criterion, cells.of({}), {*self.tags, *self.bodies.names})
        self._record_in(out)
        out.create()
        with holding(out.search_lock) as is_ours:
            if not is_ours:
                raise UsageError(f"a search is running in {out.path} already. `sweeprun status` shows it.")
            record = self._record_in(out)
            return self._study(launcher, record, *self._going_on(record, cells))

    def _record_in(self, out: OutputFolder) -> SearchRecord:
        if not ((record := read_search(out)) and record.counted):
            return SearchRecord(self.terms, self.trials)
        _require_the_same(out, record.terms, self.terms)
        return SearchRecord(self.terms, self.trials, record.trials, None, record.winners)

    def _going_on(self, record: SearchRecord, cells: Cells) -> tuple[Cells, list[Run]]:
        """The cells of the folder's trials, and their runs as they were proposed, without the seeds of a final."""
        stored, first, count = StoredRuns(self.options), self.settings.seed, self.settings.seeds
        if not (record.counted and (own := stored.search_cells)):
            return cells, []
        if not self.cells:
            _require_the_same(own[0].out, _meaning(own), _meaning(cells.of({})))
        changes = upgrades(own[0].versions)
        if not self.cells or (changes and self.trials > len(record.counted)):
            self._require_the_same_bodies(record, cells.of({})[0], changes)
        entries = newest_entries([each for each in stored.manifests if each.terms.rule == "search"])
        trials = (e for e in entries if e.name in record.named and first <= e.seed < first + count and e.body.files)
        runs = [stored.run(entry) for entry in sorted(trials, key=lambda entry: record.named[entry.name].number)]
        return Cells.like([cell.but(seed=first, seeds=count) for cell in own]), runs

    def _require_the_same_bodies(self, record: SearchRecord, setup: Setup, upgraded: list[str]) -> None:
        cause, remedy = f"{self.bodies.source}, or a file that it uses, has changed", "Undo the change"
        if upgraded:
            cause = f"{' and '.join(upgraded)}, and the same parameters give another body,"
            remedy = f"End it with `sweeprun continue --trials {len(record.counted)}`"
        for trial in record.counted:
            with contextlib.suppress(InvalidRobot):
                if setup.snapshot(self.bodies.make(trial, setup.out.search_files)).digest == trial.digest:
                    continue
            raise UsageError(
                f"{cause} since {trial.name} was trained in {setup.out.path}, so old and new trials could not be "
                f"compared. {remedy}, or search in another --out."
            )

    def _study(self, launcher: Launcher, record: SearchRecord, cells: Cells, earlier: list[Run]) -> SearchResult:
        out, budget = launcher.out, SearchBudget(self, record, launcher, cells)
        launcher.open(cells.of({}))
        proposer = Sampled(self, record, launcher, cells, earlier)
        rule = SearchRule(self, record, budget, proposer.alone)
        records = run_study(launcher, proposer, rule, budget).records
        if launcher.halted:
            raise SweepStopped(launcher.halted, FolderView(out).read())
        found = conclude(self, record, rule.final.entrants, out.dropped_names())
        winner, front = found["verdict"]["winner"], [point["name"] for point in found["front"]]
        robots = {winner: proposer.robots.get(winner) or proposer.robot(record.named[winner]), **proposer.robots}
        write_best(out, [*records.values()], winner, front)
        if self.options.deadline:
            finalist, record.wanted = rule.final.entrants[0], len(record.counted)
            steps, seeds = finalist.firsts[0].setup.settings.steps, len({run.seed for run in finalist.records})
            record.keywords = record.keywords and record.keywords | {"trials": record.wanted, "final_seeds": seeds}
            found["lines"] += [f"The deadline allowed --steps {steps} --trials {record.wanted} --final-seeds {seeds}."]
        record.conclusion = found
        record.write(out)
        launcher.manifest.end(None)

        def results(runs: Iterable[Run]) -> Results:
            in_order = (records[run] for run in sorted(runs, key=lambda run: record.named[run.name].number))
            return Results(map(self.criteria[0].scored, in_order), self.criteria[0], robots)

        own: dict[str, Any] = {"verdict": Verdict(**found["verdict"]), "robot": robots[winner], "path": out.best}
        own["descent"] = record.descent(record.named[winner])
        trials = results(run for run in records if run.place < self.settings.seeds)
        return SearchResult(**found | own, trials=trials, results=results(records))


def search(template: Any = None, *, job: str | os.PathLike[str] | None = None, **keywords: Any) -> SearchResult:
    """Find the best body. `template` is a robot's file, a Jinja template, or a function from parameters to a robot.

    The keywords mirror the flags: `vary={"thigh": (0.1, 0.4), "legs": [4, 6]}`, `where`, `trials`, and so on.
    """
    errand = Search({"template": template, **keywords}, job)
    with Launcher(errand.options, errand.observer) as launcher:
        return errand.run(launcher)


def evolve(robots: Any = None, *, job: str | os.PathLike[str] | None = None, **keywords: Any) -> SearchResult:
    """Find a better body by mutating these: one robot, or a list of them.

    The keywords mirror the flags: `limbs=(2, 6)`, `where`, `trials`, and so on. `mutate` may be a function.
    """
    errand = Search({"robots": robots, **keywords}, job, Evolved)
    with Launcher(errand.options, errand.observer) as launcher:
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
    kind = Evolved if "robots" in record.keywords else Varied
    keywords |= kind.reopened(record.keywords, out.search_files)
    if "motors" in record.keywords:
        keywords["motors"] = str(out.search_files / keywords["motors"])
    errand = Search(keywords, kind=kind)
    errand.settings, errand.cells = cells[0].settings, Cells.like(cells)
    return errand


def _meaning(cells: Sequence[Setup]) -> dict[str, Any]:
    """The same files may be named from elsewhere, and a deadline leaves the steps as they were."""
    left_out = ("motors", "reward", *["steps"] * bool(cells[0].options.deadline))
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
