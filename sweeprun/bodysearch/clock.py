"""A search under --deadline: how long each trial trains, when the last one starts, and how large the final is."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from sweeprun.bodysearch.request import SearchRequest
from sweeprun.errors import SweeprunError
from sweeprun.results import Result
from sweeprun.settings import Settings
from sweeprun.sweep import wall_clock
from sweeprun.sweep.launcher import Launcher
from sweeprun.sweep.selection.budget import ENOUGH_STEPS, Pace, pilot_steps, too_little_time
from sweeprun.sweep.selection.search_rules import FINALISTS, MOST_CONTENDERS
from sweeprun.values import clock_text

_FEWEST_TRIALS, _FEWEST_WAVES, _MOST_FINAL_SEEDS = 24, 5, 50
_IN_A_FULL_FINAL = MOST_CONTENDERS + 1  # with the starting body
_MARGIN, _SLOW_ONE_IN = 1.15, 5


def steps_for_a_trial(affordable: int, settings: Settings, *, is_given: bool) -> int | None:
    """Those that were asked for, if there is time for them. None if there is time for too few to learn from."""
    if is_given and affordable >= settings.trainer.rounded(settings.steps):
        return settings.steps
    # Past what a body needs in order to learn, the time is shared between more steps and more bodies.
    steps = affordable if is_given else min(affordable, int(math.sqrt(affordable * ENOUGH_STEPS)))
    steps -= steps % settings.rollout
    return steps if steps >= pilot_steps(settings) else None


class SearchClock:
    """Without a deadline there is always time, and the final is as it was asked for."""

    def __init__(self, request: SearchRequest, launcher: Launcher) -> None:
        self._request, self._launcher, self._deadline = request, launcher, request.options.deadline
        self._seconds: deque[float] = deque(maxlen=50)  # of the latest trials that trained in full
        self._trained, self.now = 0, wall_clock.now

    @property
    def slots(self) -> int:
        return max(1, self._launcher.slots(self._request.settings.cores_per_job))

    @property
    def final_takes_all(self) -> bool:
        """Whether there are cores for all its contenders at once, so that no retest need thin them out first."""
        return bool(self._deadline) and self.slots >= _IN_A_FULL_FINAL * self._request.final_seeds

    @property
    def most_final_seeds(self) -> int:
        may_add = self._deadline and "final_seeds" not in self._request.given
        return _MOST_FINAL_SEEDS if may_add else self._request.final_seeds

    def _final_waves(self, trials: int) -> int:
        tasks = len(self._request.options.tasks) or 1
        retest = (
            0
            if self.final_takes_all or trials < 40
            else math.ceil(min(MOST_CONTENDERS, trials // 10) * tasks / self.slots)
        )
        bodies = _IN_A_FULL_FINAL if self.final_takes_all else FINALISTS + 1
        return retest + math.ceil(bodies * self._request.final_seeds * tasks / self.slots)

    def heard(self, records: Sequence[Result], began: float) -> None:
        if not any(record.cached for record in records):
            waves = math.ceil(len(records) / self.slots)
            self._seconds.append(
                min(self.now() - began, waves * max(Pace.of(r).seconds(r.steps or 0) for r in records)) / waves
            )
            self._trained += 1

    def has_time_for(self, seconds: float) -> bool:
        return self._deadline is None or self.now() + _MARGIN * seconds < self._deadline

    def has_time_for_a_trial(self) -> bool:
        if not (seconds := sorted(self._seconds)):
            return True
        # A wave of runs lasts as long as its slowest.
        slow = seconds[-1 - len(seconds) // max(_SLOW_ONE_IN, self.slots)]
        own = math.ceil(self._request.settings.seeds / self.slots)
        return self.has_time_for(slow * (own + self._final_waves(2 * self._trained)))

    def affordable_steps(self) -> int:
        """From a brief run of one body. Trials must be many, and come in several waves, for a search to learn."""
        request, settings = self._request, self._request.settings
        point = request.start or {name: each.grid()[len(each.grid()) // 2] for name, each in request.space.items()}
        robot = request.make(point)
        pilot = replace(robot, name="pilot", settings={**robot.settings, "steps": pilot_steps(settings), "seeds": 1})
        records = [self._launcher.off_record(item).result() for item in self._launcher.look(pilot)]
        if unusable := next((record for record in records if record.status != "done"), None):
            raise SweeprunError(
                f"a deadline needs one body to time, and this one is {unusable.status}: {unusable.reason}"
            )
        assert self._deadline is not None
        trials = min(request.trials, _FEWEST_TRIALS)
        waves = max(math.ceil(trials * settings.seeds * len(records) / self.slots), min(_FEWEST_WAVES, trials))
        each = (self._deadline - self.now()) / (waves + self._final_waves(trials)) / _MARGIN
        affordable = min(Pace.of(record).steps_in(each) for record in records)
        steps = steps_for_a_trial(affordable, settings, is_given="steps" in request.given)
        if steps is None:
            raise too_little_time(self._deadline, f"{trials} trials and a final")
        rounded = settings.trainer.rounded(steps)
        self._launcher.announce(f"To end by {clock_text(self._deadline)}, each trial gets {rounded:,} steps.")
        return steps
