"""The search's loop: whenever a core is free, another body is asked for, checked and trained."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from sweeprun.bodysearch.clock import SearchClock
from sweeprun.bodysearch.keeping import keep_assets
from sweeprun.bodysearch.optimiser import Optimiser
from sweeprun.bodysearch.request import SearchRequest
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.results import Result
from sweeprun.results.expression import NoValue
from sweeprun.results.record import FAILURES
from sweeprun.robot.source import Robot
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.trials import NO_LIMIT, SearchRecord, Trial
from sweeprun.sweep.launcher import Launcher
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.competition import Competition
from sweeprun.sweep.selection.lookahead import Guess, Lookahead
from sweeprun.sweep.selection.roster import Roster
from sweeprun.sweep.selection.search_rules import (
    EARLY_SHARE,
    LATECOMERS,
    MOST_CONTENDERS,
    by_score_and_neighbours,
    is_hopeless,
    most_at_once,
)
from sweeprun.values import plural, score_text

START = "start"
_MOST_REJECTED_IN_A_ROW, _MOST_FAILED_AT_FIRST, _MOST_REPEATS = 200, 5, 20
_REPEAT = "it is a body that has been tried"

Course = Generator[Sequence[Future[Result]], list[Result], None]


def scores_of(records: Sequence[Result], request: SearchRequest) -> list[float] | None:
    """None unless every run is sound and has each fitness."""
    scores = [Competition([], records[0].combined, each).scores([records])[0] for each in request.criteria]
    return [each.mean or 0.0 for each in scores] if all(each.may_win and not each.nulls for each in scores) else None


def _why_unscored(records: Sequence[Result], request: SearchRequest) -> str:
    for record in records:
        if flags := request.criteria[0].barring(record):
            return f"it is flagged {', '.join(flags)}"
        if record.status in FAILURES:
            return record.reason or record.status
    reasons = (each.fitness_for(record).judge(record)[1] for each in request.criteria for record in records)
    return next(filter(None, reasons), "it has no score")


class Trials:
    def __init__(self, request: SearchRequest, record: SearchRecord, launcher: Launcher, clock: SearchClock) -> None:
        self._request, self.record, self.launcher, self.clock = request, record, launcher, clock
        for trial in record.trials:  # as a launch does, it tries again what may go better this time
            if trial.state == "failed":
                trial.state, trial.reason = "running", None
        self.optimiser = Optimiser(
            request.sampler, request.space, len(request.criteria), request.settings.seed, record.trials
        )
        self.rosters: dict[int, Roster] = {}  # by the trial's number
        self.robots: dict[int, Robot] = {}
        self.ahead = Lookahead(launcher)
        self._waiting: dict[Course, Sequence[Future[Result]]] = {}
        self._unnamed, self._ended = 0, sum(trial.state != "running" for trial in record.counted)
        self._early_values = [trial.early_values for trial in record.counted if trial.early_values]
        self._by_recipes: defaultdict[tuple[str, ...], list[Trial]] = defaultdict(list)
        for trial in record.counted:
            self._by_recipes[tuple(trial.recipes)].append(trial)
        self._sure_finalists: list[Trial] = []  # chosen when the last trial has begun, so that no seed is wasted
        self._rejections: Counter[str] = Counter()  # since the last body that was trained

    def run(self) -> None:
        """Trials from before are listed again, and the folder answers for those that have finished."""
        earlier = [trial for trial in self.record.trials if trial.state != "rejected"]
        for trial in earlier:
            self._require_unchanged(trial)
        self.record.write(self.launcher.out)
        for trial in earlier:
            self._advance(self._course(trial), None)
        while not self.launcher.halted:
            self._fill_free_cores()
            if not self._waiting:
                return
            unfinished = [[future for future in futures if not future.done()] for futures in self._waiting.values()]
            if all(unfinished):
                busy = [future for futures in unfinished for future in futures]
                is_training = self._ended < len(self.record.counted)
                ahead = self.ahead.train(
                    self._likely_in_the_final() if is_training else (), self.clock.slots - len(busy)
                )
                wait([*busy, *ahead], return_when=FIRST_COMPLETED)
            for course in self._ready():
                records = [future.result() for future in self._waiting.pop(course)]
                if not self.launcher.halted:
                    self._advance(course, records)

    @property
    def in_the_running(self) -> list[Trial]:
        """Best first."""
        dropped = self.launcher.out.dropped_names()
        return [trial for trial in self.record.best_first if trial.name not in dropped]

    def _most_promising(self) -> list[Trial]:
        space, known = self._request.space, [trial for trial in self.in_the_running if trial.name != START]
        points = [[x for name, each in space.items() for x in each.coordinates(t.parameters[name])] for t in known]
        return [known[index] for index in by_score_and_neighbours(points, [(t.values or [0])[0] for t in known])]

    def many_contenders(self) -> list[Trial]:
        """For a final that takes all."""
        sure = {trial.number for trial in self._sure_finalists}
        return [*self._sure_finalists, *(t for t in self._most_promising() if t.number not in sure)][:MOST_CONTENDERS]

    def _likely_in_the_final(self) -> Iterator[Guess]:
        """Spare cores begin the final early, for the starting body and for those that lead so far."""
        settings, record, takes_all = self._request.settings, self.record, self.clock.final_takes_all
        leaders = [trial for trial in record.counted[:1] if trial.name == START]
        leaders += (
            (self._sure_finalists or self.many_contenders()) if takes_all else self.in_the_running[:MOST_CONTENDERS]
        )
        runs = (item for trial in leaders if trial.number in self.rosters for item in self.rosters[trial.number].items)
        firsts = [item for item in runs if item.entry.seed == settings.seed]
        for place in range(int(takes_all), 1 + self.clock.most_final_seeds):  # the first is the retest's
            yield from ((item, settings.seed + settings.seeds + place, None) for item in firsts)

    def _ready(self) -> list[Course]:
        return [course for course, futures in self._waiting.items() if all(future.done() for future in futures)]

    def _advance(self, course: Course, records: list[Result] | None) -> None:
        try:
            self._waiting[course] = next(course) if records is None else course.send(records)
        except StopIteration:
            return

    def _fill_free_cores(self) -> None:
        request, trials = self._request, self.record.trials
        busy = sum(not future.done() for futures in self._waiting.values() for future in futures)
        while len(self.record.counted) + self._unnamed < request.trials and not self.launcher.halted:
            slots = self.clock.slots if self._waiting else 1
            learns = request.sampler in ("tpe", "cmaes")
            if max(busy, len(self._waiting)) >= slots or (
                learns and len(self._waiting) >= most_at_once(request.trials)
            ):
                return
            if self._is_exhausted():
                return
            if self.record.best_first and not self.clock.has_time_for_a_trial():
                if self.clock.final_takes_all and not self._sure_finalists:
                    self._sure_finalists = self.many_contenders()[: MOST_CONTENDERS - LATECOMERS]
                return
            is_stuck = self._rejections[_REPEAT] >= _MOST_REPEATS
            trials.append(
                self.optimiser.ask_at_random() if is_stuck else self.optimiser.ask(None if trials else request.start)
            )
            self._advance(course := self._course(trials[-1]), None)
            busy += len(self._waiting.get(course, ()))

    def _is_exhausted(self) -> bool:
        if self._rejections.total() < _MOST_REJECTED_IN_A_ROW:
            return False
        if self._waiting:
            return True
        self.record.write(self.launcher.out)
        commonest, times = self._rejections.most_common(1)[0]
        if self.record.best_first:
            self.launcher.announce(f"No further body is to be had: most are rejected, because {commonest}.")
            return True
        raise SweeprunError(
            f"the last {self._rejections.total()} bodies were all rejected, {times} of them because {commonest}. "
            "Loosen --where, or change the ranges, and search in another --out."
        )

    def _robot(self, trial: Trial) -> Robot:
        if trial.number not in self.robots:
            made = self._request.make(trial.parameters)
            keep_assets(self._request, made, self.launcher.out)
            self.robots[trial.number] = replace(made, tags={**self._request.tags, **made.tags, **trial.parameters})
        return replace(self.robots[trial.number], name=trial.name or "candidate")

    def _require_unchanged(self, trial: Trial) -> None:
        if trial.name:
            items = self.launcher.look(self._robot(trial))
            what = (
                "the template, or a file that it uses, has"
                if items[0].entry.digest != trial.digest
                else "the env, the reward or a library has"
            )
            if sorted({recipe_of(item.entry.run_id) for item in items}) != trial.recipes:
                raise UsageError(
                    f"{what} changed since {trial.name} was trained in {self.launcher.out.path}, so old and new "
                    "trials could not be compared. Undo the change, or search in another --out."
                )

    def _course(self, trial: Trial) -> Course:
        if trial.name is None:
            self._unnamed += 1
            yield from self._screen(trial)
            self._unnamed -= 1
        if trial.name:
            yield from self._train(trial)

    def _unmet(self, values: dict[str, float | None]) -> str | None:
        for constraint in self._request.where:
            try:
                if set(constraint.names) <= values.keys() and not constraint.evaluate(values.get):
                    return f"it does not meet {constraint.text}"
            except NoValue as why:
                return f"in --where, {why}"
        return None

    def _screen(self, trial: Trial) -> Course:
        """Gives it a name, unless it is not worth training."""
        if why := self._unmet(trial.parameters):
            return self._reject(trial, why)
        items = self.launcher.look(self._robot(trial))
        trial.digest, trial.recipes = items[0].entry.digest, sorted({recipe_of(item.entry.run_id) for item in items})
        if not self._twin(trial):
            checked = yield self.launcher.check(list({item.entry.settings_key: item for item in items}.values()))
            # An unknown mass passes no --where. A script's bodies are not measured at all.
            unknown = dict.fromkeys(BODY_METRICS if items[0].settings.trainer.is_ours else ())
            for record in checked:
                flags = self._request.criteria[0].barring(record)
                why = record.reason or (flags and f"its check flags it {', '.join(flags)}") or None
                if why := why or self._unmet({**unknown, **record.metrics, **trial.parameters}):
                    return self._reject(trial, why)
        if twin := self._twin(trial):
            trial.values, trial.early_values = twin.values, twin.early_values
            trial.tells_nothing = twin.state == "running"
            return self._reject(trial, _REPEAT)
        is_start = bool(self._request.start) and trial.number == 0
        trial.name = START if is_start else f"trial-{len(self.record.counted):03}"
        self.record.counted.append(trial)
        self._by_recipes[tuple(trial.recipes)].append(trial)
        self._rejections.clear()
        return None

    def _twin(self, trial: Trial) -> Trial | None:
        same = self._by_recipes.get(tuple(trial.recipes), ())
        return next((other for other in same if self._reads_alike(other, trial)), None)

    def _reads_alike(self, first: Trial, second: Trial) -> bool:
        """One body may yet score otherwise, if the fitness reads a parameter."""
        read = {name.removeprefix("tags.") for each in self._request.criteria for name in each.fitness.names}
        return all(first.parameters[name] == second.parameters[name] for name in read & first.parameters.keys())

    def _reject(self, trial: Trial, why: str) -> None:
        trial.state, trial.reason = "rejected", why.removeprefix("candidate: ").rstrip(".")
        self._rejections[trial.reason] += 1
        self.robots.pop(trial.number, None)
        self._save(trial)
        self.optimiser.tell(trial)
        if self._request.start and trial.number == 0:
            self.launcher.announce(f"The starting body is left out, because {trial.reason}.")

    def _train(self, trial: Trial) -> Course:
        request, was_running = self._request, trial.state == "running"
        items: list[PlannedRun] = self.launcher.plan([self._robot(trial)]).items
        roster = self.rosters[trial.number] = Roster(items, self.launcher, self.ahead)
        began = self.clock.now()
        if was_running:
            self._save(trial)
        stops = trial.state == "stopped"
        may_stop = request.stop_early and trial.name != START and all(item.settings.trainer.is_ours for item in items)
        if stops or (was_running and may_stop and trial.early_values is None):
            records = yield [each for i in items for each in roster.train([i], round(EARLY_SHARE * i.settings.steps))]
            if was_running:
                trial.early_values = scores_of(records, request)
                stops = is_hopeless(trial.early_values, self._early_values) and any(i.entry.rung_id for i in items)
                self._early_values += [trial.early_values] if trial.early_values else []
        if stops:
            roster.stop(items, "the search stopped it here, as it was far behind.")
        else:
            records = yield roster.train(items)
            self.clock.heard(records, began)
        if was_running:
            self._finish(trial, records, stops)

    def _finish(self, trial: Trial, records: list[Result], stops: bool) -> None:
        trial.values = None if stops else scores_of(records, self._request)
        trial.state = "stopped" if stops else "scored" if trial.values else "unscored"
        if trial.state == "unscored":
            trial.early_values, trial.reason = None, _why_unscored(records, self._request)
            trial.state = "failed" if any(record.status in ("failed", "timeout") for record in records) else "unscored"
        self._ended += 1
        trial.core_seconds, trial.finished_as = sum(record.wall_s or 0 for record in records), self._ended
        self.record.place(trial)
        self._save(trial)
        self.optimiser.tell(trial)
        outcome = ", ".join(map(score_text, trial.values or ())) or trial.reason or "stopped early"
        best = "".join(f"; best {score_text((each.values or [0])[0])}" for each in self.record.best_first[:1])
        count = f"{self._ended}" + f"/{self._request.trials}" * (self._request.trials < NO_LIMIT)
        self.launcher.announce(f"{count} {trial.name} ({trial.words}): {outcome}{best}")
        ended = [t for t in self.record.counted if t.state != "running"] if self._ended == _MOST_FAILED_AT_FIRST else []
        if ended and all(e.reason and e.reason == trial.reason for e in ended):
            raise SweeprunError(f"the first {plural(len(ended), 'trial')} gave no score, because {trial.reason}")

    def _save(self, trial: Trial) -> None:
        self.record.write_change(self.launcher.out, trial)
