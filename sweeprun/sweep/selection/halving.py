"""Successive halving: train everyone briefly, and only the best for longer.

A rung is the full-length run stopped at an earlier step. It is kept as a run of its own, which the next
rung, or a later plain launch, continues.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.seed_scores import SeedScores
from sweeprun.settings import Settings
from sweeprun.sweep.selection.competition import Competition, Entrant, competitions, tie_breaker
from sweeprun.sweep.selection.race_rules import in_order
from sweeprun.sweep.selection.roster import Roster
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import count_text, plural

# Measured in docs/racing.md: before this, eprewmean says little about how a body will end up.
DEFAULT_MIN_STEPS = 100_000


def promoted(scores: Sequence[SeedScores], tie_breakers: Sequence[str], factor: int) -> set[int]:
    """The indices of the top ceil(n / factor), less those that may not win."""
    best = in_order(scores, tie_breakers)[: math.ceil(len(scores) / factor)]
    return {index for index in best if not scores[index].barred}


@dataclass
class Halving(Selector):
    factor: int
    min_steps: int | None = None
    criterion: Criterion = field(default_factory=Criterion)
    compares_robots, name = True, "halving"

    def rungs(self, steps: int) -> list[int]:
        """The steps of each rung before the full length."""
        budget, budgets = self.min_steps or max(DEFAULT_MIN_STEPS, math.ceil(steps / self.factor**2)), []
        while budget < steps:
            budgets.append(budget)
            budget *= self.factor
        return budgets

    def validate(self, every: Sequence[Settings]) -> None:
        if not all(settings.trainer.is_ours for settings in every):
            raise UsageError("--halving needs sweeprun's own checkpoints, so it cannot go with --command.")
        if every and not self.rungs(steps := max(settings.steps for settings in every)):
            raise UsageError(f"--halving has no rung below {steps:,} steps. Give a smaller --min-steps.")

    def describe(self, settings: Settings) -> dict[str, str]:
        rungs = ", ".join(map(count_text, self.rungs(settings.steps)))
        return {"halving": f"the best 1/{self.factor} by {self.criterion.text} go on at {rungs} steps"}

    def share_left(self, reached: int, steps: int, settings: Settings, robots: int) -> float:
        """Each rung ahead lowers the chance that a run goes on."""
        spans = pairwise([reached, *(rung for rung in self.rungs(steps) if rung > reached), steps])
        return float(sum((end - start) / steps / self.factor**rung for rung, (start, end) in enumerate(spans)))

    def decide(self, roster: Roster) -> None:
        fields = competitions(roster, self.criterion)
        for rung in self.rungs(max((item.settings.steps for item in roster.items), default=0)):
            records = iter(self._records_at(rung, [entrant for each in fields for entrant in each.entrants], roster))
            scores = [each.scores([next(records) for _ in each.entrants]) for each in fields]
            fields = [self._promote(*pair, rung, roster) for pair in zip(fields, scores, strict=True)]
        roster.train([item for each in fields for entrant in each.entrants for item in entrant])

    def _records_at(self, rung: int, entrants: list[Entrant], roster: Roster) -> list[list[Result]]:
        logged = [roster.logged_records(entrant, rung, self.criterion) for entrant in entrants]
        unknown = [item for entrant, known in zip(entrants, logged, strict=True) if not known for item in entrant]
        records = iter(roster.wait(roster.train(unknown, until=rung)))
        return [known or [next(records) for _ in entrant] for entrant, known in zip(entrants, logged, strict=True)]

    def _promote(self, among: Competition, scores: list[SeedScores], rung: int, roster: Roster) -> Competition:
        entrants = among.entrants
        if not entrants:
            return among
        if all(seeds.nulls or seeds.barred for seeds in scores) and not all(seeds.barred for seeds in scores):
            kept = {index for index, seeds in enumerate(scores) if not seeds.barred}
            outcome = "no robot has a score yet, so all go on. Raise --min-steps."
        else:
            kept = promoted(scores, list(map(tie_breaker, entrants)), self.factor)
            outcome = f"{len(kept):,} of {plural(len(entrants), 'robot')} go on."
        why = f"halving kept the best {len(kept):,} of {len(entrants):,} by {self.criterion.text} at this step."
        roster.stop([item for index, entrant in enumerate(entrants) if index not in kept for item in entrant], why)
        roster.announce(f"Halving at {rung:,} steps: {outcome}")
        return among._replace(entrants=[entrant for index, entrant in enumerate(entrants) if index in kept])
