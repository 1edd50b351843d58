"""What steps and seeds a deadline affords. This sees only seconds, so a benchmark can replay it."""

import heapq
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.settings import Settings
from sweeprun.store.terms import Size
from sweeprun.study.rules.elimination import FEWEST_IN_A_RACE
from sweeprun.study.rules.rounds import STANDARD_RACE
from sweeprun.values import clock_text

# About what a body needs in order to learn a gait. Up to there steps come first, and from there seeds.
ENOUGH_STEPS = 300_000
_PILOT_STEPS, _USUAL_SEEDS = 4096, 5
_STARTING_S = 0.2  # what a process costs outside its own clock
_WELL_USED = 0.98
_BOLD, _CAUTIOUS = 0.985, 0.88  # shares of the time
_MOST_WAVES = 20  # of runs. In the last wave cores fall idle, so more and shorter runs waste less
_WIDE = 16  # cores, of which a race's final keeps few busy


def pilot_steps(settings: Settings, had: int = 0) -> int:
    return settings.trainer.rounded(min(had + _PILOT_STEPS, settings.steps))


def too_little_time(deadline: float, what: str) -> UsageError:
    return UsageError(f"the time until {clock_text(deadline)} is too short for {what}. Give a later --deadline.")


class Pace(NamedTuple):
    """One body's."""

    step_s: float
    fixed_s: float  # for setting up and evaluating

    @classmethod
    def of(cls, record: Result) -> "Pace":
        training = (record.rollout_s or 0) + (record.update_s or 0)
        if not training:  # a script shows only its whole time
            return cls((record.wall_s or 0) / (record.steps or record.planned_steps or 1), _STARTING_S)
        steps = (record.steps or 1) - record.settings.get("steps_before", 0)
        return cls(training / steps, max(0.0, (record.wall_s or 0) - training) + _STARTING_S)

    def seconds(self, steps: float) -> float:
        return self.fixed_s + self.step_s * steps

    def steps_in(self, seconds: float) -> int:
        return int(max(0.0, seconds - self.fixed_s) / max(self.step_s, 1e-12))


def _makespan(seconds: Sequence[float], slots: int) -> float:
    """Of runs that start in this order, each on the first core that is free."""
    ends = [0.0] * min(slots, len(seconds))
    for each in seconds:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends, default=0.0)


class Estimate(NamedTuple):
    paces: Sequence[Pace]  # the slowest first, as they start
    slots: int
    most: Size
    rollout: int
    is_race: bool
    kept: Size = Size(0, 0)  # what earlier runs have done that longer ones go on from
    enough: int = ENOUGH_STEPS

    def seconds(self, size: Size) -> float:
        def rest(pace: Pace, place: int, steps: float) -> float:
            return pace.seconds(max(0.0, steps - (self.kept.steps if place < self.kept.seeds else 0)))

        plain = _makespan([rest(p, place, size.steps) for place in range(size.seeds) for p in self.paces], self.slots)
        if not self.is_race:
            return plain
        # Any may go on, so take those that do to be on the slow side. A rung's ending is not kept.
        slow = Pace(*(statistics.fmean(each) / 2 + max(each) / 2 for each in zip(*self.paces, strict=True)))
        total, paces, done = 0.0, self.paces, dict[int, float]()
        for stage in STANDARD_RACE.rounds(len(paces), size.seeds):
            places = stage.seeds or ()
            shares = [stage.share - 0.75 * done.get(place, 0) for place in places if done.get(place, 0) < stage.share]
            total += _makespan([pace.seconds(share * size.steps) for pace in paces for share in shares], self.slots)
            paces, done = [slow] * stage.most_kept, done | dict.fromkeys(places, stage.share)
        return min(total, plain)

    def _most_steps(self, seeds: int, seconds: float) -> int:
        low, high = 0, -(-self.most.steps // self.rollout)
        while low < high:
            middle = (low + high + 1) // 2
            fits = self.seconds(Size(middle * self.rollout, seeds)) <= seconds
            low, high = (middle, high) if fits else (low, middle - 1)
        return min(low * self.rollout, self.most.steps)

    def racing_only_if_it_helps(self, seconds: float) -> "Estimate":
        """A race leaves a wide machine idle, unless its field is large. Then it is needed only if time is short."""
        plain, enough = self._replace(is_race=False), Size(min(self.most.steps, self.enough), FEWEST_IN_A_RACE)
        is_needless = len(self.paces) < 2 * self.slots or plain.seconds(enough) <= seconds
        return plain if self.slots >= _WIDE and is_needless else self

    def safely_afforded(self, seconds: float) -> Size:
        """Seeds train in turn, so a plan with several waves of them can lose its last. Any other needs a margin."""
        size = self.afforded(_BOLD * seconds)
        has_seeds_to_spare = size.seeds >= FEWEST_IN_A_RACE and len(self.paces) * size.seeds > 2 * self.slots
        return size if has_seeds_to_spare and not self.is_race else self.afforded(_CAUTIOUS * seconds)

    def afforded(self, seconds: float) -> Size:
        """Enough steps come first, then a few seeds, and then whatever keeps the cores busy."""
        fewest = FEWEST_IN_A_RACE if self.is_race else 1
        most = min(self.most.seeds, max(2 * _USUAL_SEEDS, _MOST_WAVES * self.slots // len(self.paces)))
        while most < self.most.seeds and self.seconds(Size(self.most.steps, most)) < seconds:
            most += 1
        sizes = [Size(self._most_steps(seeds, seconds), seeds) for seeds in range(fewest, max(fewest, most) + 1)]
        long_enough = [size for size in sizes if size.steps >= min(self.enough, _WELL_USED * sizes[0].steps)]
        several = [size for size in long_enough if size.seeds >= min(_USUAL_SEEDS, long_enough[-1].seeds)]
        busiest = max(size.steps * size.seeds for size in several)
        return next(size for size in several if size.steps * size.seeds >= _WELL_USED * busiest)
