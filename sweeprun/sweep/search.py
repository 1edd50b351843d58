"""A search policy sees results and decides what to train next. Its `Search` does the training and the recording."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Protocol

from sweeprun.results import Result
from sweeprun.results.assembly import make_record
from sweeprun.settings import Settings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.progress import COLUMN_OF, read_column
from sweeprun.store.run_state import RunState
from sweeprun.sweep.plan import PlannedRun

_UNDECIDED = "the sweep stopped before halving decided."


class SearchPolicy(ABC):
    # Whether it judges robots against each other. It then needs them all at once, and may ask for runs that
    # the plan did not hold.
    compares_robots = False

    def validate(self, every: Sequence[Settings]) -> None:  # noqa: B027
        """Raises UsageError for settings under which it could do nothing."""

    def describe(self, steps: int) -> dict[str, str]:
        """Its lines in the plan."""
        return {}

    def share_left(self, reached: int, steps: int) -> float:
        """How much of a run's `steps` is still expected to be trained, for estimates."""
        return (steps - reached) / steps

    @abstractmethod
    def decide(self, search: "Search") -> None:
        """Its choices must depend on results alone, and not on their timing: a relaunch then makes them again."""


class Runner(Protocol):
    """The launcher, or a stand-in that only looks."""

    @property
    def halted(self) -> str | None: ...

    def submit(
        self, items: Sequence[PlannedRun], heard: Callable[[PlannedRun, RunState], None]
    ) -> Sequence[Future[Result]]: ...

    def record_rungs(self, items: Sequence[PlannedRun]) -> None: ...

    def record_new(self, items: Sequence[PlannedRun]) -> None: ...

    def announce(self, text: str) -> None: ...


class _Halted(Exception):
    pass


class Search:
    def __init__(self, out: OutputFolder, items: Iterable[PlannedRun], runner: Runner) -> None:
        self.items = list(items)
        self.announce = runner.announce
        self._out, self._runner = out, runner
        self._states: dict[int, RunState] = {}  # by the entry's number
        self._futures: list[Future[Result]] = []

    # For policies:

    def train(self, items: Sequence[PlannedRun], until: int | None = None) -> Sequence[Future[Result]]:
        """Queues the runs, up to a rung at `until` steps or else to their full length."""
        asked, moved = [], []
        for item in items:
            rung = None if until is None else item.stopped_at(until, self._out)
            rung_id = rung.run.id if rung and rung.run else None
            if item.entry.rung_id != rung_id:
                item.entry.rung_id = rung_id
                moved.append(item)
            # For now, a rung's record is that of a run which goes no further.
            asked.append(replace(rung, entry=replace(item.entry, stopped=_UNDECIDED)) if rung else item)
        self._runner.record_rungs(moved)
        futures = self._runner.submit(asked, partial(_keep_state, self._states))
        self._futures += futures
        return futures

    def wait(self, futures: Sequence[Future[Result]]) -> list[Result]:
        """If the sweep has been stopped meanwhile, this ends the policy's turn."""
        records = [future.result() for future in futures]
        if self._runner.halted:
            raise _Halted
        return records

    def stop(self, items: Sequence[PlannedRun], why: str) -> None:
        """These stay at the rung that they have reached."""
        at_rung = [item for item in items if item.entry.rung_id]
        for item in at_rung:
            if item.finished:  # its full-length result says more than the rung's
                item.entry.rung_id = None
                self._states.pop(item.entry.number, None)
            else:
                item.entry.stopped = why
        self._runner.record_rungs(at_rung)

    def add_seeds(self, item: PlannedRun, seeds: Iterable[int]) -> list[PlannedRun]:
        """More runs of the robot as it was when it was planned, whatever has become of its files since."""
        added = [item.with_seed(seed, self._out) for seed in seeds]
        self._runner.record_new(added)
        last = max(place for place, other in enumerate(self.items) if other.entry.key[:2] == item.entry.key[:2])
        self.items[last + 1 : last + 1] = added
        return added

    def logged_scores(self, items: Sequence[PlannedRun], steps: int, rank_by: str) -> list[float | None] | None:
        """What a rung would give, from the curves of runs that have finished their full length, if those can tell."""
        column, scores = COLUMN_OF.get(rank_by), []
        for item in items:
            # Whether an unsteady robot had diverged by the rung is not in its curve.
            if not (column and item.finished and item.finished.status == "done") or item.finished.unstable_steps:
                return None
            at = min(item.settings.trainer.rounded(steps), item.entry.planned_steps)
            if at not in (logged := read_column(self._out.run(item.entry.run_id).progress, column)):
                return None
            scores.append(logged[at])
        return scores

    # For the launcher:

    def follow(self, policy: SearchPolicy) -> list[Result]:
        """Returns a record for each item, in order."""
        try:
            with contextlib.suppress(_Halted):
                policy.decide(self)
            for future in self._futures:
                future.result()
        except BaseException:
            for future in self._futures:
                future.cancel()
            raise
        return [make_record(self._out, i.entry, self._states.get(i.entry.number) or i.known_state) for i in self.items]


def _keep_state(states: dict[int, RunState], item: PlannedRun, state: RunState) -> None:
    states[item.entry.number] = state
