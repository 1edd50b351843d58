"""A launch under --deadline. It goes in stages, each an ordinary launch of all robots at equal steps.

The first stages are short. They measure each robot's pace, and leave a verdict to fall back on.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings, overridden
from sweeprun.sweep import wall_clock
from sweeprun.sweep.planning.plan import Plan
from sweeprun.sweep.selection.budget import Budget, Pace, Size, pilot_steps, too_little_time
from sweeprun.sweep.selection.roster import Roster
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import clock_text, format_duration, plural

# The share of the time that is left which each stage gets. What one misjudges, the next corrects.
_SHARES, _SHARES_IF_LONGER_RUNS_GO_ON = (0.03, 0.94), (0.03, 0.15, 0.96)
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

    def withdraw(self, roster: Roster) -> None: ...

    def record_choice(self, keywords: dict[str, int]) -> None: ...


class Deadline:
    def __init__(self, launcher: Stages, robots: Sequence[Robot]) -> None:
        self._launcher, self._robots, self._at = launcher, list(robots), launcher.options.deadline or 0.0
        self._settings = [overridden(launcher.settings, robot.settings) for robot in robots]
        if len({(settings.steps, settings.seeds) for settings in self._settings}) > 1:
            raise UsageError("under --deadline all robots get the same steps and seeds. Take away their own.")
        self._done: tuple[Size, Roster, Plan, list[Result]] | None = None
        self._races = launcher.options.race

    @property
    def _left_s(self) -> float:
        return self._at - _CLOSING_S - wall_clock.now()

    def run(self) -> tuple[Plan, list[Result]]:
        first = self._settings[0]
        self._stage(Size(pilot_steps(first), 1), Selector())
        if self._done is None:
            raise too_little_time(self._at, f"even a first look at {plural(len(self._robots), 'robot')}")
        goes_on = not first.hyper.depends_on_steps and first.trainer.is_ours
        if self._races and (budget := self._budget(goes_on)):
            self._races = budget.racing_only_if_it_helps(_SHARES[-1] * self._left_s).is_race
            if not self._races:
                self._launcher.announce("There is time to train every robot in full, so none is dropped by a race.")
        shares = _SHARES_IF_LONGER_RUNS_GO_ON if goes_on and not self._races else _SHARES
        for share in shares:
            if self._launcher.halted or not (budget := self._budget(goes_on)):
                break
            goal, reached = budget.afforded(shares[-1] * self._left_s), self._done[0]
            is_last = share == shares[-1] or budget.seconds(goal) < share * self._left_s / _LEAST_GAIN
            if goal.steps < reached.steps and share == shares[0]:
                raise too_little_time(self._at, f"{plural(goal.seeds, 'seed')} of {plural(len(self._robots), 'robot')}")
            self._say(goal, budget, is_first=share == shares[0])
            if is_last:
                if goal != reached and goal.steps >= reached.steps:
                    self._stage(goal, self._launcher.selector if self._races else Selector())
                break
            plain = budget._replace(is_race=False, most=Size(goal.steps, 1 if budget.is_race else goal.seeds))
            if (size := plain.afforded(share * self._left_s)).steps >= _LEAST_GAIN * reached.steps:
                self._stage(size, Selector())
        size, _, plan, records = self._done
        if not self._launcher.halted:
            self._launcher.record_choice(size._asdict())
            flags = f"--steps {size.steps} --seeds {size.seeds}" + " --race" * any(record.race for record in records)
            self._launcher.announce(f"To repeat it without the clock: {flags}")
        return plan, records

    def _budget(self, goes_on: bool) -> Budget | None:
        assert self._done is not None
        size, _, _, records = self._done
        first, sound = self._settings[0], [record for record in records if record.status == "done"]
        paces = {record.run_id.partition("-")[0]: Pace.of(record) for record in sound}
        kept = Size(size.steps - first.ending_of(size.steps), size.seeds) if goes_on else Size(0, 0)
        slots, most = max(1, self._launcher.slots(first.cores_per_job)), Size(first.steps, first.seeds)
        return Budget([*paces.values()], slots, most, first.rollout, self._races, kept) if paces else None

    def _say(self, goal: Size, budget: Budget, *, is_first: bool) -> None:
        seconds, most = budget.seconds(goal), "at most " * budget.is_race
        plan = f"{goal.steps:,} steps and {most}{plural(goal.seeds, 'seed')} for each robot"
        ending = f"about {format_duration(seconds)}, to end by {clock_text(self._at)}"
        self._launcher.announce(f"{'The plan' if is_first else 'The plan now'}: {plan}, in {ending}.")

    def _stage(self, size: Size, selector: Selector) -> None:
        """If it ends in time it takes the place of the last, and else it is withdrawn."""
        robots = [replace(robot, settings={**robot.settings, **size._asdict()}) for robot in self._robots]
        roster = self._launcher.roster(plan := self._launcher.plan(robots, selector=selector))
        alarm = threading.Timer(self._left_s, roster.abandon)
        alarm.daemon = True
        alarm.start()
        try:
            records = roster.follow(selector.decide)
        finally:
            alarm.cancel()
        if roster.is_abandoned:
            self._launcher.withdraw(roster)
            self._launcher.announce(f"The runs of {size.steps:,} steps did not end in time, so they do not count.")
            return
        if self._done:
            self._launcher.withdraw(self._done[1])
        plan.robots = {name: self._robots[[*map(id, robots)].index(id(robot))] for name, robot in plan.robots.items()}
        self._done = size, roster, plan, records
