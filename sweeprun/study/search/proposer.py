"""A search's proposer: it asks a sampler for a body, has that checked, and tells the sampler how it did."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from sweeprun.errors import SweeprunError
from sweeprun.results import Result
from sweeprun.results.expression import NoValue
from sweeprun.results.record import FAILURES
from sweeprun.robot.source import Robot
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.trials import INHERITED, NO_LIMIT, START, SearchRecord, Trial
from sweeprun.study.errands import terms_of
from sweeprun.study.execution.futures import RunFuture
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import Proposal, Proposer, Stage
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells, Setup
from sweeprun.study.rules.rule import Entrant
from sweeprun.study.search.bodies import Survey
from sweeprun.study.search.request import SearchRequest
from sweeprun.values import score_text

_MOST_REJECTED_IN_A_ROW, _MOST_FAILED_AT_FIRST, _MOST_REPEATS = 200, 5, 20
_TOLD_IN_A_ROW = 20
_REPEAT = "it is a body that has been tried"


def _why_unscored(records: Sequence[Result], request: SearchRequest) -> str:
    for record in records:
        if flags := request.criteria[0].barring(record):
            return f"it is flagged {', '.join(flags)}"
        if record.status in FAILURES:
            return record.reason or record.status
    reasons = (each.fitness_for(record).judge(record)[1] for each in request.criteria for record in records)
    return next(filter(None, reasons), "it has no score")


def _plain(reason: str) -> str:
    return reason.removeprefix("candidate: ").rstrip(".")


def _task_of(run: Run) -> str | None:
    return run.combined["task"] if run.combined else None


class Sampled(Proposer):
    def __init__(
        self, request: SearchRequest, record: SearchRecord, launcher: Launcher, cells: Cells, earlier: list[Run]
    ) -> None:
        """`earlier` are the runs of the record's trials."""
        self._request, self._record, self._launcher = request, record, launcher
        self._cells, self._earlier, self._out = cells, earlier, launcher.out
        for trial in record.trials:  # as a launch does, it tries again what may go better this time
            if trial.state == "failed":
                trial.state, trial.reason = "running", None
        self._bodies = request.bodies
        self._optimiser = self._bodies.new_sampler(record, launcher.slots(request.settings.cores_per_job))
        self._scored: dict[str, list[Run]] = {}  # by name, the runs whose policies a child may start from
        self._of_children: dict[tuple[str, str], Setup] = {}
        self.robots: dict[str, Robot] = {}  # by name, of those that it has made
        self._unchecked = deque(trial for trial in record.trials if trial.state == "running" and not trial.name)
        for run in (run for run in earlier if run.place == 0 and record.named[run.name].values):
            self._scored.setdefault(run.name, []).append(run)
        self._ended = sum(trial.state != "running" for trial in record.counted)
        self._by_recipes: defaultdict[tuple[str, ...], list[Trial]] = defaultdict(list)
        for trial in record.counted:
            self._by_recipes[tuple(trial.recipes)].append(trial)
        self._rejections: Counter[str] = Counter()  # since the last body that was trained

    def begin(self, stage: Stage) -> None:
        if size := stage.size:
            cells = self._cells
            self._cells = Cells(lambda own: cells.of({**own, "steps": size.steps}))
        self._launcher.manifest.begin(terms_of(self._request.options, rule="search", cells=tuple(self._cells.of({}))))
        self._record.write(self._out)  # first, so that its copies are never there without it
        self._record.keywords = self._request.keep_in(self._out.search_files)
        self._record.write(self._out)

    def ask(self) -> Proposal | None:
        request, trials = self._request, self._record.trials
        if self.count < len(self._record.counted):
            self.count = len(self._record.counted)
            return Proposal(self._list_again)
        is_too_wide = self.count - self._ended >= self._bodies.most_at_once(request.trials)
        if self._unchecked:
            trial = self._unchecked.popleft()
        elif is_too_wide or self._is_exhausted():
            return None
        elif self._rejections[_REPEAT] >= _MOST_REPEATS:
            trials.append(trial := self._optimiser.ask_at_random())
        elif isinstance(asked := self._optimiser.ask(next(iter(self._bodies.starts[len(trials) :]), None)), Survey):
            return self._survey(asked)
        elif asked:
            trials.append(trial := asked)
        else:
            return None
        self.count += 1
        if why := self._unmet(trial.parameters):
            return Proposal(lambda _: self._reject(trial, why))
        robot = self.robot(trial)
        if fault := robot.defect or self._unmet(trial.parameters):  # a mutated body has them only now
            return Proposal(lambda _: self._reject(trial, fault))
        runs = self._plan(robot, naming=False)
        trial.digest, trial.recipes = runs[0].digest, sorted({recipe_of(run.id) for run in runs})
        distinct = [] if self._twin(trial) else list({run.setup.key: run for run in runs}.values())
        return Proposal(partial(self._admit, trial, robot), self._launcher.check(distinct))

    def _survey(self, survey: Survey) -> Proposal:
        def play(probe: Trial) -> list[RunFuture]:
            if why := self._unmet(probe.parameters) or (robot := self.robot(probe)).defect:
                probe.reason = why
                return []
            runs = self._inheriting(probe, self._plan(robot, naming=False), eval_episodes=1)
            probe.reason = None if probe.inherits else "that policy is gone"
            return self._launcher.check([run for run in runs if probe.inherits and run.place == 0])

        def tell(_: object) -> list[Run]:
            for probe, futures in played.items():
                records = [future.result() for future in futures]
                unmet = (self._unmet({**each.metrics, **each.tags}) for each in records)
                probe.reason = probe.reason or next(filter(None, unmet), None)
                if not probe.reason:
                    probe.values = self._request.scores_of(records)
                    probe.reason = None if probe.values else _why_unscored(records, self._request)
            if all(probe.reason for probe in played):
                self._tell_of_a_blind_step(survey.probes)
            survey.tell([probe.values for probe in played])
            return []

        played = {probe: play(probe) for probe in survey.probes}
        return Proposal(tell, [*chain(*played.values())])

    def _tell_of_a_blind_step(self, probes: list[Trial]) -> None:
        reasons = Counter(_plain(probe.reason or "") for probe in probes)
        if not self._rejections:
            self._launcher.announce(
                f"None of the {len(probes)} bodies near {probes[0].parent} has a score with its policy, mostly because "
                f"{reasons.most_common(1)[0][0]}. The next step is blind: if that goes on, use --sampler tpe."
            )
        self._rejections += reasons

    def _list_again(self, _: object) -> list[Run]:
        """The folder answers for those that have finished."""
        listed = {run.name for run in self._earlier}
        lost = (trial for trial in self._record.counted if trial.name not in listed)
        return [
            *self._earlier,
            *(run for trial in lost for run in self._inheriting(trial, self._plan(self.robot(trial)))),
        ]

    def _is_exhausted(self) -> bool:
        if self._rejections.total() < _MOST_REJECTED_IN_A_ROW:
            return False
        if self.count > self._ended:
            return True
        self._record.write(self._out)
        commonest, times = self._rejections.most_common(1)[0]
        if self._record.best_first:
            self._launcher.announce(f"No further body is to be had: most are rejected, because {commonest}.")
            return True
        raise SweeprunError(
            f"the last {self._rejections.total()} bodies were all rejected, {times} of them because {commonest}. "
            "Loosen --where or the other bounds, and search in another --out."
        )

    def robot(self, trial: Trial) -> Robot:
        made = self._bodies.make(trial, self._out.search_files)
        tags = {**self._request.tags, **made.tags, **trial.parameters}
        return replace(made, name=trial.name or "candidate", tags=tags)

    def _plan(self, robot: Robot, *, naming: bool = True) -> list[Run]:
        return self._launcher.plan(self._launcher.planner.resolve([robot], self._cells), naming=naming)

    def alone(self, trial: Trial) -> list[Run]:
        return [run for run in self._plan(self.robot(trial)) if run.place == 0]

    def _inheriting(self, trial: Trial, runs: list[Run], **more: Any) -> list[Run]:
        """On each task it starts from its parent's policy for that task, if it is to and the folder still has that."""
        theirs = self._scored.get(trial.parent or "", [])
        trial.inherits = bool(self._bodies.inherits and theirs) and all(run.folder.model.is_file() for run in theirs)
        if not trial.inherits:
            return runs
        episode = self._record.named[trial.parent or ""].memory["episode"]
        settings = self._bodies.after_its_parent(trial, runs[0].setup.settings.steps, episode) | more
        parents = {_task_of(run): run for run in theirs}
        return [run.after(parents[_task_of(run)], self._of_a_child(run.setup, settings)) for run in runs]

    def _of_a_child(self, cell: Setup, settings: dict[str, Any]) -> Setup:
        if (key := (cell.id, repr(settings))) not in self._of_children:
            self._of_children[key] = cell.but(**settings).going_on(INHERITED, 0)
        return self._of_children[key]

    def _unmet(self, values: dict[str, float | None]) -> str | None:
        for constraint in self._request.where:
            try:
                if set(constraint.names) <= values.keys() and not constraint.evaluate(values.get):
                    return f"it does not meet {constraint.text}"
            except NoValue as why:
                return f"in --where, {why}"
        return None

    def _admit(self, trial: Trial, robot: Robot, checked: list[Result]) -> list[Run]:
        """Gives it a name, unless it is not worth training."""
        # An unknown mass passes no --where. A script's bodies are not measured at all.
        unknown = dict.fromkeys(BODY_METRICS if self._request.settings.trainer.is_ours else ())
        for record in checked:
            flags = self._request.criteria[0].barring(record)
            why = record.reason or (flags and f"its check flags it {', '.join(flags)}") or None
            if why := why or self._unmet({**unknown, **record.metrics, **trial.parameters}):
                return self._reject(trial, why)
        if twin := self._twin(trial):
            trial.values, trial.early_values = twin.values, twin.early_values
            trial.tells_nothing = twin.state == "running"
            return self._reject(trial, _REPEAT)
        name = f"trial-{len(self._record.counted):03}"
        if trial.number < len(self._bodies.starts):
            name = f"{START}-{trial.number + 1}" if trial.number else START
        self._record.name(trial, name)
        self._by_recipes[tuple(trial.recipes)].append(trial)
        self._rejections.clear()
        self.robots[name] = replace(robot, name=name)
        with self._launcher.exclusive():
            self._bodies.keep(trial, robot, self._out.search_files)
        runs = self._inheriting(trial, self._plan(self.robots[name]))
        self._record.write_change(self._out, trial)
        return runs

    def _twin(self, trial: Trial) -> Trial | None:
        """One body may yet score otherwise, if the fitness reads a parameter."""
        read = {name.removeprefix("tags.") for each in self._request.criteria for name in each.fitness.names}
        same, names = self._by_recipes.get(tuple(trial.recipes), ()), read & trial.parameters.keys()
        return next((other for other in same if all(other.parameters[n] == trial.parameters[n] for n in names)), None)

    def _reject(self, trial: Trial, why: str) -> list[Run]:
        trial.state, trial.reason = "rejected", _plain(why)
        self._rejections[trial.reason] += 1
        self.count -= 1
        self._record.write_change(self._out, trial)
        self._optimiser.tell(trial)
        if trial.number < len(self._bodies.starts):
            self._launcher.announce(f"The starting body ({trial.words}) is left out, because {trial.reason}.")
        elif self._rejections.total() == _TOLD_IN_A_ROW and not self._ended:
            self._launcher.announce(
                f"No trial so far: {_TOLD_IN_A_ROW} bodies are rejected, the last because {trial.reason}."
            )
        return []

    def tell(self, entrant: Entrant, *, was_stopped: bool) -> None:
        if (trial := self._record.named[entrant.name]).state != "running":
            return
        records = entrant.records
        trial.values = None if was_stopped else self._request.scores_of(records)
        trial.state = "stopped" if was_stopped else "scored" if trial.values else "unscored"
        if trial.state == "unscored":
            trial.early_values, trial.reason = None, _why_unscored(records, self._request)
            trial.state = "failed" if any(record.status in ("failed", "timeout") for record in records) else "unscored"
        self._ended += 1
        trial.core_seconds, trial.finished_as = sum(record.wall_s or 0 for record in records), self._ended
        self._record.place(trial)
        if trial.values:
            self._scored[entrant.name] = entrant.at(0)
            trial.memory["episode"] = max(record.eplenmean or 0 for record in records)
        self._record.write_change(self._out, trial)
        self._optimiser.tell(trial)
        scores = zip(trial.values or (), self._request.criteria, strict=False)
        outcome = ", ".join(f"{score_text(value)} {by.fitness.unit or ''}".rstrip() for value, by in scores)
        outcome = outcome or trial.reason or "stopped early"
        best = "".join(f"; best {score_text((each.values or [0])[0])}" for each in self._record.best_first[:1])
        count = f"{self._ended}" + f"/{self._request.trials}" * (self._request.trials < NO_LIMIT)
        self._launcher.announce(f"{count} {trial.name} ({trial.summary}): {outcome}{best}")
        first = self._record.counted if self._ended == _MOST_FAILED_AT_FIRST else []
        if trial.reason and {each.reason for each in first if each.state != "running"} == {trial.reason}:
            raise SweeprunError(f"the first {self._ended} trials gave no score, because {trial.reason}")
