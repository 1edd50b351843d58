"""The one loop of every study. It knows nothing of which proposer, rule and budget it has."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import NamedTuple

from sweeprun.results import Result
from sweeprun.study.budgets import wall_clock
from sweeprun.study.budgets.budget import Budget, Stage
from sweeprun.study.planning.plan import Plan
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.proposers import Proposal, Proposer
from sweeprun.study.roster import Roster, Runner
from sweeprun.study.rules.rule import Cohort, Entrant, Rule


class Wait(NamedTuple):
    futures: Sequence[Future[Result]]
    but_for: int = 0  # so many of them may still be under way


Course = Generator[Wait, None, None]  # something under way, which yields whenever it needs results


def run_study(
    runner: Runner,
    proposer: Proposer,
    rule: Rule,
    budget: Budget,
    planned: Callable[[Plan, Rule], None] = lambda *_: None,
) -> Stage:
    """Returns the stage whose results count. `planned` hears of each proposal that is admitted."""
    for stage in budget.stages(rule):
        roster = Roster(runner)
        with stage.alarm(roster.abandon), roster.in_use():
            proposer.begin(stage)
            _Pass(stage, roster, proposer, budget, planned).run()
        stage.runs = [(item, roster.record_of(item)) for item in roster.items]
        stage.ran_out_of_time = roster.is_abandoned
    return budget.standing


class _Pass:
    def __init__(
        self, stage: Stage, roster: Roster, proposer: Proposer, budget: Budget, planned: Callable[[Plan, Rule], None]
    ) -> None:
        self._stage, self._rule, self._roster = stage, stage.rule, roster
        self._proposer, self._budget, self._planned = proposer, budget, planned
        self._waiting: dict[Course, Wait] = {}
        self._cohorts: dict[Cohort, None] = {}  # those under way

    def run(self) -> None:
        while self._propose():
            self._go_on()
        for cohort in self._rule.finalists(self._roster):
            self._advance(self._rounds(cohort))
        while self._waiting:
            self._go_on()

    def _propose(self) -> bool:
        """As many as there are cores for. False once there is nothing more to wait for."""
        busy = sum(not future.done() for each in self._waiting.values() for future in each.futures)
        while not self._waiting or max(busy, len(self._waiting)) < self._roster.slots:
            self._roster.require_going_on()
            if not (proposal := self._budget.allows(self._proposer.count) and self._proposer.ask()):
                break
            before = len(self._waiting)
            self._advance(self._admit(proposal))
            busy += sum(len(each.futures) for each in islice(self._waiting.values(), before, None))
        return bool(self._waiting)

    def _go_on(self) -> None:
        """Waits until some course can. Spare cores train what is likely to be asked for meanwhile."""
        for course, (futures, but_for) in self._waiting.items():
            self._waiting[course] = Wait([future for future in futures if not future.done()], but_for)
        ready = [course for course, each in self._waiting.items() if len(each.futures) <= each.but_for]
        self._roster.require_going_on()
        for course in ready:
            self._roster.require_going_on()
            del self._waiting[course]
            self._advance(course)
        if not ready:
            groups, slots = [each.futures for each in self._waiting.values()], max(1, self._roster.slots)
            spare = slots - sum(map(len, groups))
            ahead = self._roster.ahead.train(self._rule.likely(self._cohorts) if spare > 0 else (), spare)
            # No core can fall idle until one of a long queue's last runs has ended.
            wait([*(future for own in groups for future in own[-slots:]), *ahead], return_when=FIRST_COMPLETED)

    def _advance(self, course: Course) -> None:
        if (waits_for := next(course, None)) is not None:
            self._waiting[course] = waits_for

    def _admit(self, proposal: Proposal) -> Course:
        if proposal.checks:
            yield Wait(proposal.checks)
        if plan := proposal.admit([future.result() for future in proposal.checks]):
            self._roster.enter(plan.items)
            self._planned(plan, self._rule)
            for cohort in self._rule.cohorts(plan.items, self._roster):
                self._advance(self._rounds(cohort))

    def _rounds(self, cohort: Cohort) -> Course:
        self._cohorts[cohort], began = None, wall_clock.now()
        while cohort.entrants or cohort.byes:
            yield from self._final(cohort) if cohort.round.is_final else self._round(cohort)
            if cohort.ended + 1 == len(cohort.rounds):
                break
            self._cut(cohort)
        del self._cohorts[cohort]
        for entrant in cohort.entrants if not cohort.round.is_final else ():
            self._budget.heard(entrant.records, wall_clock.now() - began)
            self._proposer.tell(entrant, was_stopped=False)

    def _round(self, cohort: Cohort) -> Course:
        for entrant in cohort.entrants:
            entrant.futures = []
        self._train(cohort, cohort.round.seeds)
        yield Wait([future for entrant in cohort.entrants for future in entrant.futures])

    def _cut(self, cohort: Cohort) -> None:
        cut = self._rule.cut(cohort, self._roster)
        kept = set(cut.kept)
        behind = [entrant for entrant in cohort.entrants if entrant not in kept]
        runs = [item for entrant in behind for item in entrant.runs]
        if cut.left_after:
            self._roster.mark(runs, by=cohort.criterion.text, left_after=cut.left_after)
        self._roster.stop(runs, cut.why)
        if cut.news:
            self._roster.announce(cut.news)
        for entrant in behind:
            self._proposer.tell(entrant, was_stopped=True)
        cohort.entrants, cohort.ended = cut.kept, cohort.ended + 1

    def _final(self, cohort: Cohort) -> Course:
        """The best of many is partly lucky, so fresh seeds alone decide. All get one more while there is time."""
        cohort.entrants, cohort.byes = [*cohort.entrants, *cohort.byes], []
        entrants, places, slots = cohort.entrants, cohort.round.seeds or range(0), max(1, self._roster.slots)
        slowest = max((record.wall_s or 0 for entrant in entrants for record in entrant.records), default=0)
        futures, has_waited = next(self._round(cohort)).futures, False
        while len(places) < self._budget.most_final_seeds:
            busy = [future for future in futures if not future.done()]
            waves = (len(busy) + len(futures) / len(places) + 1) / slots
            # Time was set aside for the seeds that were asked for, and for all that can start at once.
            is_provided_for = waves <= 1 and not has_waited
            if not is_provided_for and len(busy) >= slots:
                has_waited = True
                yield Wait(busy, slots - 1)
            elif is_provided_for or self._budget.has_time_for(max(1, waves) * slowest):
                places = range(places.start, places.stop + 1)
                self._train(cohort, places[-1:])
                futures = [future for entrant in entrants for future in entrant.futures]
            else:
                break
        yield Wait(futures)

    def _train(self, cohort: Cohort, places: range | None) -> None:
        """Each entrant's seeds at these places, or else those that were proposed, as far as this round goes."""
        roster, this = self._roster, cohort.round
        roster.add([item for entrant in cohort.entrants for place in places or () for item in _new(entrant, place)])
        asked = []
        for entrant in cohort.entrants:
            items = [item for place in places for item in entrant.at(place)] if places else entrant.proposed
            entrant.futures += (known := roster.logged(items, this.steps, cohort.criterion) if this.steps else [])
            asked += [(item, entrant) for item in items if not known]
        if order := self._stage.order:
            asked.sort(key=lambda pair: order(pair[0]))
        items = [item for item, _ in asked]
        if this.is_final:
            roster.mark(
                items, by=cohort.criterion.text, fresh=True, **{"compared": True} if cohort.is_a_comparison else {}
            )
        for (_, entrant), future in zip(asked, roster.train(items, this.until), strict=True):
            entrant.futures.append(future)


def _new(entrant: Entrant, place: int) -> list[PlannedRun]:
    """Its runs at a place that it has not had yet. They are of its snapshot, whatever has become of its files."""
    if entrant.at(place):
        return []
    entrant.added[place] = [item.with_seed(item.entry.seed + place) for item in entrant.at(0)]
    return entrant.added[place]
