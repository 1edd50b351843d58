"""A search's rule: a trial that is far behind stops early, and the best few are tried again and meet in a final."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import groupby

from sweeprun.errors import SweeprunError
from sweeprun.results.grouping import withdrawn_as
from sweeprun.store.trials import SearchRecord, Trial
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rounds import Round
from sweeprun.study.rules.rule import Cohort, Cut, Entrant, Guess, Rule
from sweeprun.study.search import choices
from sweeprun.study.search.budget import SearchBudget
from sweeprun.study.search.choices import FINALISTS, MOST_CONTENDERS
from sweeprun.study.search.request import SearchRequest
from sweeprun.values import listed


class SearchRule(Rule):
    """Which trials fall behind depends on the order in which they end, so the search's record keeps those choices."""

    compares_robots = True

    def __init__(
        self, request: SearchRequest, record: SearchRecord, budget: SearchBudget, alone: Callable[[Trial], list[Run]]
    ) -> None:
        """`alone` gives the runs of a trial's first seed, from scratch."""
        self._request, self._record, self._budget, self._alone = request, record, budget, alone
        self._starts: list[Trial] = []
        self._early_values = [trial.early_values for trial in record.counted if trial.early_values]
        self._sure_finalists: list[Trial] = []  # chosen when the last trial has begun, so that no seed is wasted
        self.entrants: dict[str | None, Entrant] = {}  # by the trial's name
        self.final, self._byes = Cohort([], []), list[Entrant]()

    def cohorts(self, runs: list[Run]) -> Iterator[Cohort]:
        for name, own in groupby(runs, key=lambda run: run.name):
            trial = self._record.named[name]
            entrant = self.entrants[name] = Entrant(list(own))
            entrant.alone = cache(partial(self._alone, trial)) if trial.inherits else None
            self._starts += [trial] * trial.is_a_start
            may_stop = self._request.stop_early and self._request.settings.trainer.is_ours
            may_stop &= not (trial.is_a_start or trial.inherits)
            pauses = trial.state == "stopped" or (trial.state == "running" and may_stop and not trial.early_values)
            yield Cohort([entrant], [*[Round(share=choices.EARLY_SHARE)] * pauses, Round()], self._request.criteria[0])

    def cut(self, cohort: Cohort) -> Cut:
        if cohort is self.final:
            first = [self._record.named[each.name].values or () for each in cohort.entrants]
            again = [self._request.scores_of(each.records) for each in cohort.entrants]
            kept = [cohort.entrants[index] for index in choices.after_a_retest(first, again)[:FINALISTS]]
            return self._to_the_final(kept, left_after=2)
        (entrant,) = cohort.entrants
        if (trial := self._record.named[entrant.name]).state == "running":
            trial.early_values = self._request.scores_of(entrant.records)
            is_hopeless = choices.is_hopeless(trial.early_values, self._early_values)
            self._early_values += [trial.early_values] if trial.early_values else []
            if not (is_hopeless and any(run.rung_id for run in entrant.proposed)):
                return Cut([entrant])
        return Cut([], "the search stopped it here, as it was far behind.")

    def _many_contenders(self, best_first: Sequence[Trial]) -> list[Trial]:
        """For a final that takes all."""
        sure = [trial for trial in self._sure_finalists if trial in best_first]
        order = self._request.bodies.most_promising(best_first)
        return [*sure, *(best_first[index] for index in order if best_first[index] not in sure)][:MOST_CONTENDERS]

    def finalists(self) -> list[Cohort]:
        request, record, first = self._request, self._record, self._request.settings.seeds
        sound = [t for t in record.best_first if not withdrawn_as(self.entrants[t.name].proposed[0].record())]
        best, is_single = [trial for trial in sound if not trial.is_a_start], len(request.criteria) == 1
        takes_all = is_single and self._budget.final_takes_all
        kept = [best[index] for index in choices.contenders([t.values or () for t in best], len(record.counted))]
        # An earlier final's winner must be beaten there, and not by a trial's lucky seed.
        byes = self._byes = [
            self.entrants[trial.name] for trial in sound if trial.is_a_start or trial.name in record.winners[-1:]
        ]
        contenders = (self.entrants[trial.name] for trial in (self._many_contenders(best) if takes_all else kept))
        entrants = [each for each in contenders if each not in byes]
        tried = [trial for trial in record.counted if not trial.is_a_start]
        if not entrants + byes or (tried and all(trial.state in ("failed", "unscored") for trial in tried)):
            raise SweeprunError("no trial has a score, so there is no best body. `sweeprun results` gives the reasons.")
        rounds = [Round(range(first + 1, first + 1 + request.final_seeds), is_final=True)]
        has_a_retest = is_single and len(entrants) > FINALISTS and not takes_all
        rounds = [Round(range(first, first + 1))] * has_a_retest + rounds
        opening = Cut(entrants, left_after=1) if has_a_retest else self._to_the_final(entrants, left_after=1)
        others = [each for each in self.entrants.values() if each not in byes]
        self.final = Cohort(others, rounds, request.criteria[0], opening)
        return [self.final]

    def _to_the_final(self, kept: list[Entrant], *, left_after: int) -> Cut:
        news = f"The final, on fresh seeds: {listed([each.name for each in kept + self._byes], 9)}."
        return Cut(kept + self._byes, left_after=left_after, news=news)

    def likely(self, cohorts: Collection[Cohort]) -> Iterator[Guess]:
        """Spare cores begin the final early, for the starting body and for those that lead so far."""
        if not cohorts or (self.final in cohorts and self.final.round.is_final):
            return
        record, budget, takes_all = self._record, self._budget, self._budget.final_takes_all
        leaders = record.best_first[:MOST_CONTENDERS]
        if takes_all:
            leaders = self._sure_finalists or self._many_contenders([t for t in record.best_first if not t.is_a_start])
            if budget.has_no_time_for_trials and not self._sure_finalists:
                leaders = self._sure_finalists = leaders[: MOST_CONTENDERS - choices.LATECOMERS]
        names = [trial.name for trial in (*self._starts, *leaders)]
        firsts = [run for name in names if name in self.entrants for run in self.entrants[name].firsts]
        # The first is the retest's.
        for place in range(int(takes_all), 1 + max(budget.most_final_seeds, self._request.final_seeds)):
            yield from ((run, run.seed + self._request.settings.seeds + place, None) for run in firsts)
