"""A race's rounds, and who goes on from each. This sees only scores, so benchmarks/winner.py can replay it."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from sweeprun.results.seed_scores import SeedScores, in_order


class Round(NamedTuple):
    seeds: range  # counted from the first
    share: float  # of the steps
    most_kept: int
    is_final: bool = False


@dataclass(frozen=True)
class RaceRules:
    early_cuts: tuple[tuple[float, float, int], ...]  # at a share of the steps, keep a share of the field, or so many
    small_field: int  # up to this many, early cuts would save little
    contenders: float  # the share of those that train to the end which gets more seeds
    final_seeds: float  # the share of a robot's seeds that is kept for the final
    clearly_behind: float  # in standard errors

    def start(self, tie_breakers: Sequence[str], seeds: int) -> "RaceState":
        entrants = len(tie_breakers)
        return RaceState(self, tie_breakers, self.rounds(entrants, seeds), left=range(entrants))

    def rounds(self, entrants: int, seeds: int) -> list[Round]:
        choosing = seeds - math.ceil(self.final_seeds * seeds) if entrants > 2 else 0
        rounds, left = [], entrants
        finalists = max(2, round(entrants ** (1 / 3)) - 1)
        for share, kept, fewest in self.early_cuts if entrants > self.small_field else ():
            left = max(fewest, round(entrants * kept))
            rounds.append(Round(range(1), share, left))
        for count in range(1, choosing):
            contenders = math.ceil(left * self.contenders ** (count / (choosing - 1)))
            rounds.append(Round(range(count), 1.0, max(finalists + 1, contenders)))
        if choosing:
            # One seed is too little to tell the last finalist from the next robot.
            rounds.append(Round(range(choosing), 1.0, finalists + (choosing == 1)))
        return [*rounds, Round(range(choosing, seeds), 1.0, 1, is_final=True)]

    def runs_in_all(self, entrants: int, seeds: int) -> float:
        """In full runs' worth of steps, if no robot is dropped for being clearly behind."""
        runs, left, done = 0.0, entrants, dict[int, float]()
        for stage in self.rounds(entrants, seeds):
            runs += left * sum(stage.share - done.get(place, 0) for place in stage.seeds)
            done, left = done | dict.fromkeys(stage.seeds, stage.share), stage.most_kept
        return runs

    def survivors(self, scores: Sequence[SeedScores], tie_breakers: Sequence[str], most_kept: int) -> list[int]:
        """The best few, less those clearly behind. The runner-up always stays, to measure the winner against."""
        order = [index for index in in_order(scores, tie_breakers) if scores[index].may_win][:most_kept]
        variances = [each.variance for each in scores if each.may_win and len(each.values) > 1]
        if not variances:
            return order
        # Two seeds say little of one robot's spread, so all share theirs. The median keeps a wild one from widening it.
        first, usual = scores[order[0]], 2 * statistics.median(variances)

        def is_close(other: SeedScores) -> bool:
            error = math.sqrt(usual / len(first.values) + usual / len(other.values))
            return first.lead_over(other)[0] <= self.clearly_behind * error

        return order[:2] + [index for index in order[2:] if is_close(scores[index])]


# The first cut is mild and the second late: the best body may fall over at first, and take the lead only near the end.
# Most seeds are kept for the final: nothing else gives an interval that can be trusted.
STANDARD_RACE = RaceRules(
    early_cuts=((0.3, 0.6, 12), (0.8, 1 / 3, 6)), small_field=12, contenders=1 / 3, final_seeds=0.6, clearly_behind=2.0
)


@dataclass(frozen=True)
class RaceState:
    """A race as a round begins. Each entrant is its place in `tie_breakers`."""

    rules: RaceRules
    tie_breakers: Sequence[str]
    rounds: Sequence[Round]
    left: Sequence[int]  # the entrants in this round
    rounds_ended: int = 0
    earlier: Mapping[int, SeedScores] = field(default_factory=dict)  # in the round before
    sure_finalists: Sequence[int] = ()

    @property
    def round(self) -> Round:
        return self.rounds[self.rounds_ended]

    def best_first(self, scores: Mapping[int, SeedScores]) -> list[int]:
        entrants = list(scores)
        return [entrants[i] for i in in_order(list(scores.values()), [self.tie_breakers[each] for each in entrants])]

    def after(self, scores: Mapping[int, SeedScores]) -> Self:
        """The next round, from this one's score for each who is left. The final has no next."""
        is_early = self.round.share < 1
        judged = [_looking_ahead(scores[each], self.earlier.get(each) if is_early else None) for each in self.left]
        kept = self.rules.survivors(judged, [self.tie_breakers[each] for each in self.left], self.round.most_kept)
        if not kept and is_early:  # it is too early for any score
            kept = [index for index, each in enumerate(judged) if not each.barred]
        sure = [index for index, each in enumerate(self.left) if each in self.sure_finalists]
        kept += [index for index in sure if index not in kept and not judged[index].barred]
        return replace(self, left=[self.left[i] for i in kept], rounds_ended=self.rounds_ended + 1, earlier=scores)


def _looking_ahead(scores: SeedScores, earlier: SeedScores | None) -> SeedScores:
    """A robot that has trained only in part is taken to gain as much again as it has since the round before."""
    if earlier is None or earlier.mean is None or scores.mean is None:
        return scores
    return replace(scores, values=[value + max(0, scores.mean - earlier.mean) for value in scores.values])
