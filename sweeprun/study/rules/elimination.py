"""Rounds after which only the best go on. Halving, a race and a comparison differ in which rounds there are."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sweeprun.errors import UsageError
from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import split, withdrawn_as
from sweeprun.results.seed_scores import SeedScores, in_order
from sweeprun.settings import Settings
from sweeprun.store.terms import Terms
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rounds import FEWEST_IN_A_RACE, STANDARD_RACE, Round, halving_rounds, survivors
from sweeprun.study.rules.rule import Cohort, Cut, Entrant, Guess, Rule, seed_scores
from sweeprun.values import count_text, listed, plural


def rule_of(terms: Terms, criterion: Criterion) -> Rule:
    return Rule() if terms.rule == "all" else Elimination(terms, criterion)


def _tie_breakers(entrants: Sequence[Entrant]) -> list[str]:
    return [each.proposed[0].run_id + each.name for each in entrants]


@dataclass
class Elimination(Rule):
    terms: Terms
    criterion: Criterion
    compares_robots = True

    def __post_init__(self) -> None:
        self.adds_seeds = self.terms.rule == "race"
        self.name = "the race" if self.adds_seeds else self.terms.rule
        if self.terms.rule == "comparison":
            self.final_marks = {"fresh": True, "compared": True}

    def rounds(self, entrants: int, settings: Settings) -> list[Round]:
        if self.terms.halving:
            return halving_rounds(self.terms.halving, self.terms.min_steps, settings.steps)
        return STANDARD_RACE.rounds(entrants, settings.seeds) if self.adds_seeds else [Round(is_final=True)]

    def validate(self, every: Sequence[Settings]) -> None:
        if not every:
            return
        longest, seeds = max(every, key=lambda settings: settings.steps), min(settings.seeds for settings in every)
        if self.terms.halving and not all(settings.trainer.is_ours for settings in every):
            raise UsageError("--halving needs sweeprun's own checkpoints, so it cannot go with --command.")
        if self.terms.halving and not self.rounds(1, longest)[0].is_early:
            raise UsageError(f"--halving has no rung below {longest.steps:,} steps. Give a smaller --min-steps.")
        if self.adds_seeds and seeds < FEWEST_IN_A_RACE:
            raise UsageError(f"--race needs --seeds {FEWEST_IN_A_RACE} or more: that is the most that one robot gets.")
        if self.terms.rule == "comparison" and seeds < 2:
            raise UsageError("a comparison needs --seeds 2 or more.")

    def describe(self, settings: Settings) -> dict[str, str]:
        by = f"by {self.criterion.on_task(settings.recorded).text}"
        if self.terms.halving:
            rungs = ", ".join(count_text(each.steps) for each in self.rounds(1, settings) if each.steps)
            return {"halving": f"the best 1/{self.terms.halving} {by} go on at {rungs} steps"}
        if self.adds_seeds:
            return {"race": f"{by}, with at most {settings.seeds} seeds for a robot"}
        return {"compare": f"{by}, on {plural(settings.seeds, 'fresh seed')} each"}

    def cohorts(self, runs: list[Run]) -> Iterator[Cohort]:
        """Those compete who share a ranking."""
        for field in split([run.record() for run in runs], self.criterion):
            entrants = [Entrant([runs[place] for place in places]) for places in field.entrants]
            every = (run.setup.settings for each in entrants for run in each.proposed)
            # A race's rounds go by the fewest seeds, and halving's by the most steps.
            settings = min(every, key=lambda each: each.seeds if self.adds_seeds else -each.steps)
            cohort = Cohort(entrants, self.rounds(len(entrants), settings), field.criterion)
            if self.terms.halving and all(run.finished or run.problem for each in entrants for run in each.proposed):
                cohort.rounds = [Round()]  # no rung could save a step
            if self.terms.rule == "comparison" and len({run.id for run in runs}) < len(runs):
                cohort.opening = Cut(
                    entrants, news="These are one and the same body, so there is nothing to tell apart."
                )
            yield cohort

    def cut(self, cohort: Cohort) -> Cut:
        entrants, scores = cohort.entrants, seed_scores([each.records for each in cohort.entrants], cohort.criterion)
        for index, each in enumerate(entrants):
            if all(withdrawn_as(run.record()) for run in each.proposed):  # since its runs ended
                scores[index] = SeedScores([], barred=True)
        order = survivors(cohort.round, scores, [each.earlier for each in entrants], _tie_breakers(entrants))
        for index, each in enumerate(entrants):
            each.earlier = scores[index]
            is_sure = any(run.name in self.terms.finalists for run in each.proposed)
            order += [index] * (is_sure and index not in order and not scores[index].barred)
        kept, number, by = [entrants[index] for index in order], cohort.ended + 1, cohort.criterion.text
        at = f", at {cohort.round.steps:,} steps" if cohort.round.steps else ""
        where = "to the final, on fresh seeds" if cohort.rounds[number].is_final else "on"
        who = listed([each.name for each in kept]) or "none"
        news = f"Round {number}{at}: {len(kept):,} of {plural(len(entrants), 'robot')} go {where}: {who}."
        why = f"{self.name} kept the best {len(kept):,} of {len(entrants):,} by {by} so far."
        return Cut(kept, why, number if cohort.rounds[-1].is_final else None, news)

    def likely(self, cohorts: Collection[Cohort]) -> Iterator[Guess]:
        return (guess for cohort in cohorts if self.adds_seeds for guess in _later_runs(cohort))


def _later_runs(cohort: Cohort) -> Iterator[Guess]:
    """All that later rounds may need: first for those who would go on if this one ended now, then for the rest."""
    ready = [each for each in cohort.entrants if all(future.done() for future in each.futures)]
    scores, is_ready = seed_scores([each.records for each in ready], cohort.criterion), set(ready).__contains__
    order = [ready[index] for index in in_order(scores, _tie_breakers(ready)) if scores[index].may_win]
    order += [each for each in cohort.entrants if not is_ready(each)]
    later = list(itertools.pairwise(cohort.rounds[cohort.ended :]))
    waves = [(stage, each) for before, stage in later for each in order[: before.most_kept]]
    waves += [(stage, each) for each in order for _, stage in later]
    # A run that is under way is better continued than begun again.
    for is_begun_again in (False, True):
        for stage, each in waves:
            for run, place in itertools.product(each.proposed, stage.seeds or ()):
                follows = place == 0 and cohort.round.is_early and (not is_ready(each) or stage != later[0][1])
                if follows == is_begun_again:
                    yield run, run.seed + place, stage.until(run.setup.settings.steps)
