"""The one loop of every study. It knows nothing of which proposer, rule and budget it has."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from sweeprun.results import Result
from sweeprun.store.terms import Size
from sweeprun.study import wall_clock
from sweeprun.study.execution.futures import RunFuture
from sweeprun.study.launcher import Launcher
from sweeprun.study.lookahead import Lookahead
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rule import Cohort, Cut, Entrant, Rule

_DECIDED = ("rung_id", "stopped", "race")


@dataclass
class Stage:
    """One pass over all that is proposed."""

    rule: Rule
    size: Size | None = None  # in place of each robot's own
    ends_at: float | None = None
    order: Callable[[Run], Any] = lambda _: 0  # in which its runs start
    # Once it has ended:
    records: dict[Run, Result] = field(default_factory=dict)  # as proposed, with each robot's further seeds
    ran_out_of_time: bool = False


class Budget:
    """It says how large runs are, and when to stop. This one allows all that was asked for, and no more."""

    standing: Stage  # whose results count
    most_final_seeds = 0  # to which a final may grow while there is time

    def stages(self, rule: Rule) -> Iterator[Stage]:
        """Each has ended before the next is asked for."""
        self.standing = Stage(rule)
        yield self.standing

    def allows(self, bodies: int) -> bool:
        """Whether one more may begin after so many."""
        return True

    def has_time_for(self, seconds: float) -> bool:
        return True

    def heard(self, records: Sequence[Result], seconds: float) -> None:
        """Of an entrant that has trained to its end, so long after it was proposed."""


class Proposal(NamedTuple):
    admit: Callable[[list[Result]], list[Run]]  # from the checks' records to the runs to train, if any
    checks: Sequence[Future[Result]] = ()


class Proposer(ABC):
    """It says which body comes next."""

    count = 0  # of the bodies that it has proposed, and not given up

    @abstractmethod
    def begin(self, stage: Stage) -> None: ...

    @abstractmethod
    def ask(self) -> Proposal | None:
        """Whenever a core is free. None if it has nothing for now."""

    def tell(self, entrant: Entrant, *, was_stopped: bool) -> None:  # noqa: B027
        """One of its bodies has trained as far as it will."""


def run_study(launcher: Launcher, proposer: Proposer, rule: Rule, budget: Budget) -> Stage:
    """Returns the stage whose results count."""
    for stage in budget.stages(rule):
        _Pass(launcher, stage, proposer, budget).run()
    return budget.standing


class _Wait(NamedTuple):
    futures: Sequence[Future[Result]]
    but_for: int = 0  # so many of them may still be under way


_Course = Generator[_Wait, None, None]  # something under way, which yields whenever it needs results


class _Pass:
    def __init__(self, launcher: Launcher, stage: Stage, proposer: Proposer, budget: Budget) -> None:
        self._launcher, self._stage, self._proposer, self._budget = launcher, stage, proposer, budget
        self._rule, self._ahead = stage.rule, Lookahead(launcher)
        self._waiting: dict[_Course, _Wait] = {}
        self._cohorts: dict[Cohort, None] = {}  # those under way
        self._proposed: list[list[Run]] = []  # each with the further seeds that follow it
        self._last_seed: dict[tuple[str, str], list[Run]] = {}  # each robot's, among those
        self._futures: dict[Run, RunFuture] = {}  # each one's latest

    def run(self) -> None:
        """Afterwards none of its runs is under way."""
        try:
            with wall_clock.alarm(self._stage.ends_at, self._run_out_of_time):
                with contextlib.suppress(CancelledError):
                    self._propose_and_train()
                if self._stage.ran_out_of_time:
                    self._cancel()  # also what was asked for at that very moment
                for future in self._futures.values():
                    with contextlib.suppress(CancelledError):
                        future.result()
        finally:
            self._cancel()
            self._ahead.train((), 0)
        for run in (run for own in self._proposed for run in own):
            record = run.record(self._futures[run].state if run in self._futures else None)
            self._stage.records[run] = record.but(cached=False) if run.id in self._ahead.begun else record

    def _cancel(self) -> None:
        """From any thread. Its runs stop at a checkpoint."""
        for future in list(self._futures.values()):
            future.cancel()

    def _run_out_of_time(self) -> None:
        self._stage.ran_out_of_time = True
        self._cancel()

    def _require_going_on(self) -> None:
        if self._launcher.halted or self._stage.ran_out_of_time:
            raise CancelledError

    @property
    def _slots(self) -> int:
        return self._launcher.slots(self._proposed[0][0].setup.settings.cores_per_job if self._proposed else 1)

    def _propose_and_train(self) -> None:
        self._proposer.begin(self._stage)
        while self._propose():
            self._go_on()
        for cohort in self._rule.finalists():
            self._advance(self._rounds(cohort))
        while self._waiting:
            self._go_on()

    def _propose(self) -> bool:
        """As many as there are cores for. False once there is nothing more to wait for."""
        busy = sum(not future.done() for each in self._waiting.values() for future in each.futures)
        while max(busy, len(self._waiting)) < self._slots:
            self._require_going_on()
            if not (proposal := self._budget.allows(self._proposer.count) and self._proposer.ask()):
                break
            before = len(self._waiting)
            self._advance(self._admit(proposal))
            busy += sum(len(each.futures) for each in islice(self._waiting.values(), before, None))
        return bool(self._waiting)

    def _go_on(self) -> None:
        """Waits until some course can. Spare cores train what is likely to be asked for meanwhile."""
        for course, (futures, but_for) in self._waiting.items():
            self._waiting[course] = _Wait([future for future in futures if not future.done()], but_for)
        ready = [course for course, each in self._waiting.items() if len(each.futures) <= each.but_for]
        for course in ready:
            self._require_going_on()
            del self._waiting[course]
            self._advance(course)
        if not ready:
            self._require_going_on()
            groups, slots = [each.futures for each in self._waiting.values()], self._slots
            ahead = self._ahead.train(self._rule.likely(self._cohorts), slots - sum(map(len, groups)))
            # No core can fall idle until one of a long queue's last runs has ended.
            wait([*(future for own in groups for future in own[-slots:]), *ahead], return_when=FIRST_COMPLETED)

    def _advance(self, course: _Course) -> None:
        if (waits_for := next(course, None)) is not None:
            self._waiting[course] = waits_for

    def _admit(self, proposal: Proposal) -> _Course:
        if proposal.checks:
            yield _Wait(proposal.checks)
        if runs := proposal.admit([future.result() for future in proposal.checks]):
            self._launcher.enter(runs, self._rule)
            for run in runs:
                self._proposed.append([run])
                self._last_seed[run.key[:2]] = self._proposed[-1]
            for cohort in self._rule.cohorts(runs):
                self._advance(self._rounds(cohort))

    def _rounds(self, cohort: Cohort) -> _Course:
        self._cohorts[cohort], began = None, wall_clock.now()
        if cohort.opening:
            self._cut(cohort, cohort.opening)
        while cohort.entrants:
            yield from self._final(cohort) if cohort.round.is_final else self._round(cohort)
            if cohort.ended + 1 == len(cohort.rounds):
                break
            self._cut(cohort, self._rule.cut(cohort))
            cohort.ended += 1
        del self._cohorts[cohort]
        for entrant in cohort.entrants if not cohort.round.is_final else ():
            self._budget.heard(entrant.records, wall_clock.now() - began)
            self._proposer.tell(entrant, was_stopped=False)

    def _round(self, cohort: Cohort) -> _Course:
        for entrant in cohort.entrants:
            entrant.futures = []
        self._train(cohort, cohort.round.seeds)
        yield _Wait([future for entrant in cohort.entrants for future in entrant.futures])

    def _cut(self, cohort: Cohort, cut: Cut) -> None:
        kept = set(cut.kept)
        behind = [entrant for entrant in cohort.entrants if entrant not in kept]
        runs = [run for entrant in behind for run in entrant.runs]
        if cut.left_after:  # what a finalist scored with its parent's policy is left behind too
            runs += [run for entrant in cut.kept if entrant.alone for run in entrant.proposed]
        for run in runs:
            if cut.left_after:
                run.race = {"by": cohort.criterion.text, "left_after": cut.left_after}
            if run.rung_id and run.finished:  # its full-length result says more than the rung's
                run.rung_id = None
                del self._futures[run]
            elif run.rung_id:
                run.stopped = run.stopped or cut.why
        self._launcher.manifest.change(runs, *_DECIDED)
        if cut.news:
            self._launcher.announce(cut.news)
        for entrant in behind:
            self._proposer.tell(entrant, was_stopped=True)
        cohort.entrants = cut.kept

    def _final(self, cohort: Cohort) -> _Course:
        """The best of many is partly lucky, so fresh seeds alone decide. All get one more while there is time."""
        entrants, places, slots = cohort.entrants, cohort.round.seeds or range(0), self._slots
        slowest = max((record.wall_s or 0 for entrant in entrants for record in entrant.records), default=0)
        futures, has_waited = next(self._round(cohort)).futures, False
        while len(places) < self._budget.most_final_seeds:
            busy = [future for future in futures if not future.done()]
            waves = (len(busy) + len(futures) / len(places) + 1) / slots
            # Time was set aside for the seeds that were asked for, and for all that can start at once.
            is_provided_for = waves <= 1 and not has_waited
            if not is_provided_for and len(busy) >= slots:
                has_waited = True
                yield _Wait(busy, slots - 1)
            elif is_provided_for or self._budget.has_time_for(max(1, waves) * slowest):
                places = range(places.start, places.stop + 1)
                self._train(cohort, places[-1:])
                futures = [future for entrant in entrants for future in entrant.futures]
            else:
                break
        yield _Wait(futures)

    def _train(self, cohort: Cohort, places: range | None) -> None:
        """Each entrant's seeds at these places, or else those that were proposed, as far as this round goes."""
        this, manifest, asked = cohort.round, self._launcher.manifest, dict[Run, Entrant]()
        new = [run for entrant in cohort.entrants for place in places or () for run in entrant.add(place)]
        for run in new:
            run.cached &= run.id not in self._ahead.begun
            if run.key[:2] not in self._last_seed:
                self._proposed.append(self._last_seed.setdefault(run.key[:2], []))
            self._last_seed[run.key[:2]].append(run)
        manifest.add(new)
        for entrant in cohort.entrants:
            own = [run for place in places for run in entrant.at(place)] if places else entrant.proposed
            asked |= dict.fromkeys(own, entrant)
        runs = sorted(asked, key=self._stage.order)
        for run in runs if this.is_final else ():
            run.race = {"by": cohort.criterion.text, **self._rule.final_marks}
        moved = [run for run in runs if run.pause_at(this.until(run.setup.settings.steps))]
        manifest.change(runs if this.is_final else moved, *_DECIDED)
        for run, future in zip(runs, self._launcher.submit(runs), strict=True):
            self._futures[run] = future
            self._ahead.needless.add(run.id)
            asked[run].futures.append(future)
