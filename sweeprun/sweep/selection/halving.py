"""Successive halving: train everyone briefly, and only the best for longer.

A rung is the full-length run stopped at an earlier step. It is kept as a run of its own, which the next
rung, or a later plain launch, continues.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.seed_scores import SeedScores
from sweeprun.settings import Settings
from sweeprun.sweep.selection.competition import Competition, Entrant, competitions
from sweeprun.sweep.selection.halving_rules import HalvingRules, is_too_early
from sweeprun.sweep.selection.roster import Roster
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import count_text, plural


@dataclass
class Halving(Selector):
    rules: HalvingRules
    criterion: Criterion
    compares_robots, name = True, "halving"

    def validate(self, every: Sequence[Settings]) -> None:
        if not all(settings.trainer.is_ours for settings in every):
            raise UsageError("--halving needs sweeprun's own checkpoints, so it cannot go with --command.")
        if every and not self.rules.rungs(steps := max(settings.steps for settings in every)):
            raise UsageError(f"--halving has no rung below {steps:,} steps. Give a smaller --min-steps.")

    def describe(self, settings: Settings) -> dict[str, str]:
        rungs = ", ".join(map(count_text, self.rules.rungs(settings.steps)))
        by = self.criterion.on_task(settings.recorded).text
        return {"halving": f"the best 1/{self.rules.factor} by {by} go on at {rungs} steps"}

    def share_left(self, reached: int, steps: int, settings: Settings, robots: int) -> float:
        """Each rung ahead lowers the chance that a run goes on."""
        spans = pairwise([reached, *(rung for rung in self.rules.rungs(steps) if rung > reached), steps])
        return float(sum((end - start) / steps / self.rules.factor**rung for rung, (start, end) in enumerate(spans)))

    def decide(self, roster: Roster) -> None:
        fields = competitions(roster, self.criterion)
        for rung in self.rules.rungs(max((item.settings.steps for item in roster.items), default=0)):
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
        kept = self.rules.promoted(scores, among.tie_breakers)
        outcome = f"{len(kept):,} of {plural(len(entrants), 'robot')} go on."
        if is_too_early(scores):
            outcome = "no robot has a score yet, so all go on. Raise --min-steps."
        why = f"halving kept the best {len(kept):,} of {len(entrants):,} by {among.criterion.text} at this step."
        roster.stop([item for index, entrant in enumerate(entrants) if index not in kept for item in entrant], why)
        roster.announce(f"Halving at {rung:,} steps: {outcome}")
        return among._replace(entrants=[entrant for index, entrant in enumerate(entrants) if index in kept])
