"""A deadline for a list of robots. It is spent in stages, in each of which all robots get equal steps.

The first stages are short. They measure each robot's pace, and leave a verdict to fall back on.
"""

import bisect
import heapq
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.settings import Settings
from sweeprun.store.terms import Size, Terms
from sweeprun.study import wall_clock
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import Budget, Stage
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rounds import FEWEST_IN_A_RACE, STANDARD_RACE
from sweeprun.study.rules.rule import Rule
from sweeprun.values import clock_text, format_duration, plural

# About what a body needs in order to learn a gait. Up to there steps come first, and from there seeds.
ENOUGH_STEPS = 300_000
_PILOT_STEPS, _USUAL_SEEDS = 4096, 5
_STARTING_S = 0.2  # what a process costs outside its own clock
_WELL_USED = 0.98
_BOLD, _CAUTIOUS = 0.985, 0.88  # shares of the time
_MOST_WAVES = 20  # of runs. In the last wave cores fall idle, so more and shorter runs waste less
_WIDE = 16  # cores, of which a race's final keeps few busy
# The share of the time that is left which each stage before the last gets. What one misjudges, the next corrects.
_SHARES, _SHARES_IF_LONGER_RUNS_GO_ON = (0.02,), (0.01, 0.06)
_LEAST_GAIN = 1.2  # for which a stage is worth its while
_CLOSING_S = 2.0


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
    """What steps and seeds so many seconds afford."""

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
        lengths = range(self.rollout, self.most.steps + self.rollout, self.rollout)
        rollouts = bisect.bisect(lengths, seconds, key=lambda steps: self.seconds(Size(steps, seeds)))
        return min(rollouts * self.rollout, self.most.steps)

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


class Deadline(Budget):
    def __init__(self, launcher: Launcher, terms: Terms, runs: Sequence[Run]) -> None:
        """The settings of the runs have the ceilings."""
        self._launcher, self._settings = launcher, runs[0].setup.settings
        self._robots, self._newcomers = plural(len({run.identity for run in runs}), "robot"), terms.newcomers
        self._at, self._had = terms.deadline or 0.0, terms.had or Size(0, 0)
        self._goes_on = not self._settings.hyper.depends_on_steps and self._settings.trainer.is_ours
        self._paces: dict[tuple[str, str], Pace] = {}
        self._reached = Size(0, 0)

    @property
    def _left_s(self) -> float:
        return self._at - _CLOSING_S - wall_clock.now()

    def stages(self, rule: Rule) -> Iterator[Stage]:
        yield from self._stage(Size(pilot_steps(self._settings, self._had.steps), 1), Rule())
        if not self._reached.seeds:
            raise too_little_time(self._at, f"even a first look at {self._robots}")
        if self._paces and not self._launcher.halted:
            yield from self._later_stages(rule)
        if not self._launcher.halted:
            raced = " --race" * any(record.race for record in self.standing.records.values())
            flags = f"--steps {self._reached.steps} --seeds {self._reached.seeds}{raced}"
            self._launcher.announce(f"To repeat it without the clock: {flags}")

    def _later_stages(self, rule: Rule) -> Iterator[Stage]:
        # The others have had their ceilings already, so if there is time only the newcomers train.
        own = sorted((pace for key, pace in self._paces.items() if key[0] in self._newcomers), reverse=True)
        alone = self._estimate(Rule())._replace(paces=own)
        if own and alone.seconds(alone.most) <= _CAUTIOUS * self._left_s:
            yield from self._stage(alone.most, rule)
            return
        if rule.adds_seeds and not self._estimate(rule).racing_only_if_it_helps(self._left_s).is_race:
            rule = Rule()
            self._launcher.announce("A race would leave these cores idle, so every robot trains in full.")
        shares = _SHARES_IF_LONGER_RUNS_GO_ON if self._goes_on else _SHARES
        for nth, share in enumerate((*shares, 1.0)):
            if self._launcher.halted or not self._paces:
                return
            estimate, reached = self._estimate(rule), self._reached
            goal = estimate.safely_afforded(self._left_s)
            if goal.steps < reached.steps and not nth:
                raise too_little_time(self._at, f"{plural(goal.seeds, 'seed')} of {self._robots}")
            self._say(goal, estimate, is_first=not nth)
            # Ceilings may leave so much time that there is nothing to measure for.
            if share == 1 or estimate.seconds(goal) < self._left_s / 2:
                if goal != reached and goal.steps >= reached.steps:
                    yield from self._stage(goal, rule)
                return
            plain = estimate._replace(is_race=False, most=Size(goal.steps, 1 if estimate.is_race else goal.seeds))
            if (size := plain.afforded(share * self._left_s)).steps >= _LEAST_GAIN * reached.steps:
                yield from self._stage(size, Rule())

    def _estimate(self, rule: Rule) -> Estimate:
        size, settings, kept = self._reached, self._settings, self._had
        if self._goes_on and size.seeds >= kept.seeds:
            kept = Size(size.steps - settings.ending_of(size.steps), size.seeds)
        slots, most = self._launcher.slots(settings.cores_per_job), Size(settings.steps, settings.seeds)
        paces, enough = sorted(self._paces.values(), reverse=True), max(ENOUGH_STEPS, 2 * self._had.steps)
        return Estimate(paces, slots, most, settings.rollout, rule.adds_seeds, kept, enough)

    def _say(self, goal: Size, estimate: Estimate, *, is_first: bool) -> None:
        seconds, most = estimate.seconds(goal), "at most " * estimate.is_race
        plan = f"{goal.steps:,} steps and {most}{plural(goal.seeds, 'seed')} for each robot"
        ending = f"about {format_duration(seconds)}, to end by {clock_text(self._at)}"
        self._launcher.announce(f"{'The plan' if is_first else 'The plan now'}: {plan}, in {ending}.")

    def _seed_by_seed(self, run: Run) -> tuple[int, float]:
        """So that whole seeds are done if the time runs out. The slowest robots go first, which leaves least idle."""
        return run.place, -self._paces.get(run.at_any_length, Pace(0, 0)).step_s

    def _stage(self, size: Size, rule: Rule) -> Iterator[Stage]:
        """As much of it as ends in time takes the place of the last."""
        stage, launcher = Stage(rule, size, self._at - _CLOSING_S), self._launcher
        if not rule.compares_robots:
            stage.order = self._seed_by_seed
        yield stage
        if stage.ran_out_of_time:
            late = [run.place for run, record in stage.records.items() if record.status in ("pending", "interrupted")]
            stage.size = size = size._replace(seeds=0 if rule.compares_robots else min(late, default=size.seeds))
            launcher.manifest.withdraw(run for run in stage.records if run.place >= size.seeds)
            stage.records = {run: record for run, record in stage.records.items() if run.place < size.seeds}
            launcher.announce(f"The time ran out, with {plural(size.seeds, 'seed')} of {size.steps:,} steps done.")
        if size.seeds:
            launcher.manifest.withdraw(self.standing.records if self._reached.seeds else ())
            self.standing, self._reached, sound = stage, size, defaultdict[tuple[str, str], list[Pace]](list)
            for run, record in stage.records.items():
                if record.status == "done":
                    sound[run.at_any_length].append(Pace.of(record))
            self._paces = {key: Pace(*map(statistics.fmean, zip(*own, strict=True))) for key, own in sound.items()}
