"""A deadline for a list of robots. It is spent in stages, in each of which all robots get equal steps.

The first stages are short. They measure each robot's pace, and leave a verdict to fall back on.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from sweeprun.settings import Settings
from sweeprun.store.terms import Size, Terms
from sweeprun.study.budgets import wall_clock
from sweeprun.study.budgets.affording import ENOUGH_STEPS, Estimate, Pace, pilot_steps, too_little_time
from sweeprun.study.budgets.budget import Budget, Stage
from sweeprun.study.launcher import Launcher
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.rules.rule import Rule
from sweeprun.values import clock_text, format_duration, plural

# The share of the time that is left which each stage before the last gets. What one misjudges, the next corrects.
_SHARES, _SHARES_IF_LONGER_RUNS_GO_ON = (0.02,), (0.01, 0.06)
_LEAST_GAIN = 1.2  # for which a stage is worth its while
_CLOSING_S = 2.0


class Deadline(Budget):
    def __init__(self, launcher: Launcher, terms: Terms, settings: Settings, robots: int) -> None:
        """`settings` are those of any robot, with the ceilings."""
        self._launcher, self._settings, self._robots = launcher, settings, plural(robots, "robot")
        self._at, self._had = terms.deadline or 0.0, terms.had
        self._goes_on = not settings.hyper.depends_on_steps and settings.trainer.is_ours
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
            raced = " --race" * any(record.race for _, record in self.standing.runs)
            flags = f"--steps {self._reached.steps} --seeds {self._reached.seeds}{raced}"
            self._launcher.announce(f"To repeat it without the clock: {flags}")

    def _later_stages(self, rule: Rule) -> Iterator[Stage]:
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
        slots, most = max(1, self._launcher.slots(settings.cores_per_job)), Size(settings.steps, settings.seeds)
        paces, enough = sorted(self._paces.values(), reverse=True), max(ENOUGH_STEPS, 2 * self._had.steps)
        return Estimate(paces, slots, most, settings.rollout, rule.adds_seeds, kept, enough)

    def _say(self, goal: Size, estimate: Estimate, *, is_first: bool) -> None:
        seconds, most = estimate.seconds(goal), "at most " * estimate.is_race
        plan = f"{goal.steps:,} steps and {most}{plural(goal.seeds, 'seed')} for each robot"
        ending = f"about {format_duration(seconds)}, to end by {clock_text(self._at)}"
        self._launcher.announce(f"{'The plan' if is_first else 'The plan now'}: {plan}, in {ending}.")

    def _seed_by_seed(self, item: PlannedRun) -> tuple[int, float]:
        """So that whole seeds are done if the time runs out. The slowest robots go first, which leaves least idle."""
        return item.place, -self._paces.get(item.entry.at_any_length, Pace(0, 0)).step_s

    def _stage(self, size: Size, rule: Rule) -> Iterator[Stage]:
        """As much of it as ends in time takes the place of the last."""
        yield (stage := Stage(rule, size, self._at - _CLOSING_S, None if rule.compares_robots else self._seed_by_seed))
        if stage.ran_out_of_time:
            late = [item.place for item, record in stage.runs if record.status in ("pending", "interrupted")]
            stage.size = size = size._replace(seeds=0 if rule.compares_robots else min(late, default=size.seeds))
            self._launcher.withdraw([item for item, _ in stage.runs if item.place >= size.seeds])
            stage.runs = [(item, record) for item, record in stage.runs if item.place < size.seeds]
            self._launcher.announce(
                f"The time ran out, with {plural(size.seeds, 'seed')} of {size.steps:,} steps done."
            )
        if size.seeds:
            self._launcher.withdraw([item for item, _ in self.standing.runs] if self._reached.seeds else [])
            self.standing, self._reached, sound = stage, size, defaultdict[tuple[str, str], list[Pace]](list)
            for item, record in stage.runs:
                if record.status == "done":
                    sound[item.entry.at_any_length].append(Pace.of(record))
            self._paces = {key: Pace(*map(statistics.fmean, zip(*own, strict=True))) for key, own in sound.items()}
