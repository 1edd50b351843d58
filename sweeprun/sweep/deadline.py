"""A launch under --deadline. It goes in stages, each an ordinary launch of all robots at equal steps.

The first stages are short. They measure each robot's pace, and leave a verdict to fall back on.
"""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings, overridden
from sweeprun.sweep import wall_clock
from sweeprun.sweep.planning.plan import Plan, PlannedRun
from sweeprun.sweep.selection.budget import Budget, Pace, Size, pilot_steps, too_little_time
from sweeprun.sweep.selection.roster import Roster
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import clock_text, format_duration, plural

# The share of the time that is left which each stage before the last gets. What one misjudges, the next corrects.
_SHARES, _SHARES_IF_LONGER_RUNS_GO_ON = (0.02,), (0.01, 0.06)
_LEAST_GAIN = 1.2  # for which a stage is worth its while
_CLOSING_S = 2.0


class Stages(Protocol):
    """What this asks of the launcher."""

    options: Options
    settings: Settings
    selector: Selector

    @property
    def halted(self) -> str | None: ...

    def slots(self, cores_per_job: int) -> int: ...

    def announce(self, text: str) -> None: ...

    def plan(self, robots: Sequence[Robot], *, selector: Selector) -> Plan: ...

    def roster(self, plan: Plan) -> Roster: ...

    def withdraw(self, items: Sequence[PlannedRun]) -> None: ...

    def record_choice(self, keywords: dict[str, int]) -> None: ...


class _SeedBySeed(Selector):
    """So that whole seeds are done if the time runs out. The slowest robots go first, which leaves least idle."""

    def __init__(self, paces: Mapping[str, Pace]) -> None:
        self._step_s = {name: pace.step_s for name, pace in paces.items()}

    def decide(self, roster: Roster) -> None:
        roster.train(sorted(roster.items, key=lambda i: (_place_of(i), -self._step_s.get(i.entry.name, 0))))


def _place_of(item: PlannedRun) -> int:
    return item.entry.seed - item.settings.seed


class _Done(NamedTuple):
    size: Size
    plan: Plan
    items: list[PlannedRun]
    records: list[Result]


class Deadline:
    def __init__(self, launcher: Stages, robots: Sequence[Robot]) -> None:
        self._launcher, self._robots, self._at = launcher, list(robots), launcher.options.deadline or 0.0
        every = [overridden(launcher.settings, robot.settings) for robot in robots]
        if len({(settings.steps, settings.seeds) for settings in every}) > 1:
            raise UsageError("under --deadline all robots get the same steps and seeds. Take away their own.")
        self._settings, self._races = every[0], launcher.options.race
        self._goes_on = not self._settings.hyper.depends_on_steps and self._settings.trainer.is_ours
        self._done: _Done | None = None

    @property
    def _left_s(self) -> float:
        return self._at - _CLOSING_S - wall_clock.now()

    def run(self) -> tuple[Plan, list[Result]]:
        self._stage(Size(pilot_steps(self._settings), 1), Selector())
        if self._done is None:
            raise too_little_time(self._at, f"even a first look at {plural(len(self._robots), 'robot')}")
        if self._budget().paces and not self._launcher.halted:
            self._spend_the_rest()
        size, plan, _, records = self._done
        if not self._launcher.halted:
            self._launcher.record_choice(size._asdict())
            flags = f"--steps {size.steps} --seeds {size.seeds}" + " --race" * any(record.race for record in records)
            self._launcher.announce(f"To repeat it without the clock: {flags}")
        return plan, records

    def _spend_the_rest(self) -> None:
        if self._races and not self._budget().racing_only_if_it_helps(self._left_s).is_race:
            self._races = False
            self._launcher.announce("A race would leave these cores idle, so every robot trains in full.")
        shares = _SHARES_IF_LONGER_RUNS_GO_ON if self._goes_on else _SHARES
        for nth, share in enumerate((*shares, 1.0)):
            assert self._done is not None
            if self._launcher.halted or not (budget := self._budget()).paces:
                return
            goal, reached = budget.safely_afforded(self._left_s), self._done.size
            if goal.steps < reached.steps and not nth:
                raise too_little_time(self._at, f"{plural(goal.seeds, 'seed')} of {plural(len(self._robots), 'robot')}")
            self._say(goal, budget, is_first=not nth)
            # Ceilings may leave so much time that there is nothing to measure for.
            if share == 1 or budget.seconds(goal) < self._left_s / 2:
                if goal != reached and goal.steps >= reached.steps:
                    self._stage(goal, self._launcher.selector if self._races else _SeedBySeed(self._paces()))
                return
            plain = budget._replace(is_race=False, most=Size(goal.steps, 1 if budget.is_race else goal.seeds))
            if (size := plain.afforded(share * self._left_s)).steps >= _LEAST_GAIN * reached.steps:
                self._stage(size, _SeedBySeed(self._paces()))

    def _paces(self) -> dict[str, Pace]:
        assert self._done is not None
        sound = defaultdict[str, list[Pace]](list)
        for record in (record for record in self._done.records if record.status == "done"):
            sound[record.name].append(Pace.of(record))
        return {name: Pace(*map(statistics.fmean, zip(*own, strict=True))) for name, own in sound.items()}

    def _budget(self) -> Budget:
        assert self._done is not None
        size, settings, paces = self._done.size, self._settings, self._paces()
        tasks = len(self._launcher.options.tasks) or 1
        kept = Size(size.steps - settings.ending_of(size.steps), size.seeds) if self._goes_on else Size(0, 0)
        slots, most = max(1, self._launcher.slots(settings.cores_per_job)), Size(settings.steps, settings.seeds)
        return Budget(sorted([*paces.values()] * tasks, reverse=True), slots, most, settings.rollout, self._races, kept)

    def _say(self, goal: Size, budget: Budget, *, is_first: bool) -> None:
        seconds, most = budget.seconds(goal), "at most " * budget.is_race
        plan = f"{goal.steps:,} steps and {most}{plural(goal.seeds, 'seed')} for each robot"
        ending = f"about {format_duration(seconds)}, to end by {clock_text(self._at)}"
        self._launcher.announce(f"{'The plan' if is_first else 'The plan now'}: {plan}, in {ending}.")

    def _stage(self, size: Size, selector: Selector) -> None:
        """As much of it as ends in time takes the place of the last."""
        robots = [replace(robot, settings={**robot.settings, **size._asdict()}) for robot in self._robots]
        roster = self._launcher.roster(plan := self._launcher.plan(robots, selector=selector))
        with wall_clock.alarm(self._at - _CLOSING_S, roster.abandon):
            runs = list(zip(roster.follow(selector.decide), roster.items, strict=True))
        if roster.is_abandoned:
            late = [_place_of(item) for record, item in runs if record.status in ("pending", "interrupted")]
            size = size._replace(seeds=0 if selector.compares_robots else min(late, default=size.seeds))
            self._launcher.withdraw([item for _, item in runs if _place_of(item) >= size.seeds or not size.seeds])
            runs = [(record, item) for record, item in runs if _place_of(item) < size.seeds]
            self._launcher.announce(
                f"The time ran out, with {plural(size.seeds, 'seed')} of {size.steps:,} steps done."
            )
        if size.seeds:
            self._launcher.withdraw(self._done.items if self._done else [])
            given = dict(zip(map(id, robots), self._robots, strict=True))
            plan.robots = {name: given[id(robot)] for name, robot in plan.robots.items()}
            self._done = _Done(size, plan, [item for _, item in runs], [record for record, _ in runs])
