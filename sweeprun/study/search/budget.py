"""A search's budget: so many trials, or under a deadline how long each trains and when the last one starts."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sweeprun.errors import SweeprunError
from sweeprun.results import Result
from sweeprun.settings import Settings
from sweeprun.store.terms import Size
from sweeprun.store.trials import INHERITED, SearchRecord
from sweeprun.study import wall_clock
from sweeprun.study.deadline import ENOUGH_STEPS, Pace, pilot_steps, too_little_time
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import Budget, Stage
from sweeprun.study.planning.setups import Cells
from sweeprun.study.rules.rule import Rule
from sweeprun.study.search.choices import FINALISTS, MOST_CONTENDERS
from sweeprun.study.search.request import SearchRequest
from sweeprun.values import clock_text

_FEWEST_WAVES, _MOST_FINAL_SEEDS = 5, 50
_IN_A_FULL_FINAL = MOST_CONTENDERS + 1  # with the starting body
_FEWEST_TRIALS, _FEW_STEPS = 24, 100_000
_MARGIN, _SLOW_ONE_IN = 1.15, 5


def steps_for_a_trial(affordable: int, settings: Settings, *, is_given: bool) -> int | None:
    """Those that were asked for, if there is time for them. None if there is time for too few to learn from."""
    if is_given and affordable >= settings.trainer.rounded(settings.steps):
        return settings.steps
    # Past what a body needs in order to learn, the time is shared between more steps and more bodies.
    steps = affordable if is_given else min(affordable, int(math.sqrt(affordable * ENOUGH_STEPS)))
    steps -= steps % settings.rollout
    return steps if steps >= pilot_steps(settings) else None


class SearchBudget(Budget):
    def __init__(self, request: SearchRequest, record: SearchRecord, launcher: Launcher, cells: Cells) -> None:
        self._request, self._record, self._launcher, self._cells = request, record, launcher, cells
        self._deadline = request.options.deadline
        self._seconds: deque[float] = deque(maxlen=50)  # of the latest trials that trained in full
        self._seconds_alone: deque[float] = deque(maxlen=50)  # and what each would take from scratch, as in the final
        self._trained, self.has_no_time_for_trials = 0, False
        self.most_final_seeds = _MOST_FINAL_SEEDS if self._deadline and "final_seeds" not in request.given else 0

    def stages(self, rule: Rule) -> Iterator[Stage]:
        """A search that has begun keeps its steps, or its trials could not be compared."""
        self.standing = Stage(rule)
        if self._deadline and not self._record.counted:
            self.standing.size = Size(self._affordable_steps(self._deadline), self._request.settings.seeds)
        yield self.standing

    @property
    def _slots(self) -> int:
        return self._launcher.slots(self._request.settings.cores_per_job)

    @property
    def final_takes_all(self) -> bool:
        """Whether there are cores for all its contenders at once, so that no retest need thin them out first."""
        return bool(self._deadline) and self._slots >= _IN_A_FULL_FINAL * self._request.final_seeds

    def _final_waves(self, trials: int) -> int:
        retested = 0 if self.final_takes_all or trials < 40 else min(MOST_CONTENDERS, trials // 10)
        further_starts = len(self._request.bodies.starts[1:])
        bodies = further_starts + (_IN_A_FULL_FINAL if self.final_takes_all else FINALISTS + 1)
        runs = bodies * self._request.final_seeds
        return sum(math.ceil(count * len(self._cells.of({})) / self._slots) for count in (retested, runs))

    def heard(self, records: Sequence[Result], seconds: float) -> None:
        if not any(record.cached for record in records):
            waves = math.ceil(len(records) / self._slots)
            own = max(Pace.of(record).seconds(record.steps or 0) for record in records)
            steps = (self.standing.size or self._cells.of({})[0].settings).steps
            is_a_child = records[0].settings.get("init_from") == INHERITED
            growth = max(Pace.of(record).seconds(steps) for record in records) / own if is_a_child else 1.0
            self._seconds.append(min(seconds / waves, own))
            self._seconds_alone.append(self._seconds[-1] * growth)
            self._trained += 1

    def has_time_for(self, seconds: float) -> bool:
        return self._deadline is None or wall_clock.now() + _MARGIN * seconds < self._deadline

    def allows(self, bodies: int) -> bool:
        if bodies >= self._request.trials or not (self._seconds and self._record.best_first):
            return bodies < self._request.trials
        # A wave of runs lasts as long as its slowest.
        place = -1 - len(self._seconds) // max(_SLOW_ONE_IN, self._slots)
        trial = sorted(self._seconds)[place] * math.ceil(self._request.settings.seeds / self._slots)
        final = sorted(self._seconds_alone)[place] * self._final_waves(2 * self._trained)
        self.has_no_time_for_trials = not self.has_time_for(trial + final)
        return not self.has_no_time_for_trials

    def _affordable_steps(self, deadline: float) -> int:
        """From a brief run of one body. Trials must be many, and come in several waves, for a search to learn."""
        request, settings, launcher = self._request, self._request.settings, self._launcher
        robot = request.bodies.pilot()
        pilot = replace(robot, name="pilot", settings={**robot.settings, "steps": pilot_steps(settings), "seeds": 1})
        runs = launcher.plan(launcher.planner.resolve([pilot], self._cells), naming=False)
        records = [future.result() for future in launcher.submit(runs, off_record=True)]
        if bad := next((record for record in records if record.status != "done"), None):
            raise SweeprunError(f"a deadline needs one body to time, and this one is {bad.status}: {bad.reason}")

        def steps_beside(trials: int) -> int:
            waves = max(math.ceil(trials * settings.seeds * len(records) / self._slots), min(_FEWEST_WAVES, trials))
            in_all = 1 + (waves - 1) * request.bodies.trial_share + self._final_waves(trials)
            return min(Pace.of(record).steps_in((deadline - wall_clock.now()) / in_all / _MARGIN) for record in records)

        # Trials give way to steps, since a final in which nothing learns to move is won by chance.
        trials, usual = (min(request.trials, count) for count in (_FEWEST_TRIALS, request.bodies.usual_trials))
        is_given = "steps" in request.given
        affordable = max(steps_beside(usual), min(steps_beside(trials), settings.steps if is_given else _FEW_STEPS))
        if not (steps := steps_for_a_trial(affordable, settings, is_given=is_given)):
            raise too_little_time(deadline, f"{trials} trials and a final")
        which = "each trial" if request.bodies.trial_share == 1 else "a run from scratch"
        launcher.announce(f"To end by {clock_text(deadline)}, {which} gets {settings.trainer.rounded(steps):,} steps.")
        return steps
