"""The runs that a selector decides on. The roster does the training and the recording for it."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from sweeprun.results import Result
from sweeprun.results.assembly import make_record
from sweeprun.results.criterion import Criterion
from sweeprun.store.layout import OutputFolder
from sweeprun.store.progress import COLUMN_OF, read_column
from sweeprun.store.run_state import RunState, read_state
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.lookahead import Guess, Lookahead

_UNDECIDED = "the sweep stopped before this robot's turn was decided."

Listener = Callable[[PlannedRun, RunState], None]


class Runner:
    """What trains for a roster. This one only looks: it answers from the output folder, and halts at the first run
    that would need training. The launcher does the real thing."""

    def __init__(self, out: OutputFolder) -> None:
        self.out, self._numbers, self._needs_training = out, count(), False

    @property
    def halted(self) -> str | None:
        return "the rest needs training." if self._needs_training else None

    def submit(self, items: Sequence[PlannedRun], heard: Listener) -> Sequence[Future[Result]]:
        futures = [Future[Result]() for _ in items]
        for item, future in zip(items, futures, strict=True):
            state = item.finished or (read_state(self.out.run(item.run.id)) if item.run else item.known_state)
            self._needs_training |= not item.finished and state.status != "invalid"
            heard(item, state)
            future.set_result(make_record(self.out, item.entry, state))
        return futures

    def off_record(self, item: PlannedRun) -> Future[Result]:
        """Nothing is recorded of it until a selector asks for the run."""
        return Future()

    def slots(self, cores_per_job: int) -> int:
        return 0

    def record_new(self, items: Sequence[PlannedRun]) -> None:
        for item in items:
            item.entry.number = next(self._numbers)

    def record_decisions(self, items: Sequence[PlannedRun]) -> None:
        pass

    def announce(self, text: str) -> None:
        pass


class Halted(Exception):
    pass


class Roster:
    def __init__(self, items: Iterable[PlannedRun], runner: Runner, ahead: Lookahead | None = None) -> None:
        self.items = list(items)
        self.announce = runner.announce
        self._out, self._runner = runner.out, runner
        self._states: dict[int, RunState] = {}  # by the entry's number
        self._futures: list[Future[Result]] = []
        self.is_abandoned = False
        self._answered: set[Future[Result]] = set()  # by the folder, so they are about to end
        self._ahead = ahead or Lookahead(runner)

    # For selectors:

    def train(self, items: Sequence[PlannedRun], until: int | None = None) -> Sequence[Future[Result]]:
        """Queues the runs, up to a rung at `until` steps or else to their full length."""
        if self.is_abandoned:
            raise Halted
        asked, moved = [], []
        for item in items:
            rung = None if until is None else item.stopped_at(until, self._out)
            rung_id = rung.run.id if rung and rung.run else None
            if item.entry.rung_id != rung_id:
                item.entry.rung_id = rung_id
                moved.append(item)
            # For now, a rung's record is that of a run which goes no further.
            asked.append(replace(rung, entry=replace(item.entry, stopped=_UNDECIDED)) if rung else item)
        self._runner.record_decisions(moved)
        futures = self._runner.submit(asked, partial(_keep_state, self._states, self._ahead))
        self._ahead.asked_for(item.run.id for item in asked if item.run)
        self._futures += futures
        self._answered |= {future for item, future in zip(asked, futures, strict=True) if item.finished}
        return futures

    def wait(self, futures: Sequence[Future[Result]]) -> list[Result]:
        """If the sweep has been stopped meanwhile, this ends the selector's turn."""
        records = [future.result() for future in futures]
        if self._runner.halted:
            raise Halted
        return records

    def wait_for_one(self, groups: Sequence[Sequence[Future[Result]]], likely: Callable[[], Iterable[Guess]]) -> int:
        """The place of a group whose runs have all ended. Spare cores train what is `likely` meanwhile."""
        while True:
            waiting = [[future for future in group if not future.done()] for group in groups]
            if self._runner.halted or self.is_abandoned:
                raise Halted
            if [] in waiting:
                self.wait(groups[waiting.index([])])
                return waiting.index([])
            busy = [future for group in waiting for future in group]
            slots = self._runner.slots(self.items[0].settings.cores_per_job)
            if (spare := slots - len(busy)) < 0:  # runs start in order, so there is no need to wake for each
                busy = [group[max(0, len(group) - max(1, slots))] for group in waiting]
            ahead = self._ahead.train(likely() if spare > 0 and self._answered.isdisjoint(busy) else (), spare)
            wait([*busy, *ahead], return_when=FIRST_COMPLETED)

    def mark_fresh(self, items: Sequence[PlannedRun], by: str, **more: bool) -> None:
        """These had no part in choosing their robot, so a ranking `by` that fitness counts them alone."""
        self._mark(items, {"by": by, "fresh": True, **more})

    def mark_left(self, items: Sequence[PlannedRun], by: str, after_round: int) -> None:
        self._mark(items, {"by": by, "left_after": after_round})

    def _mark(self, items: Sequence[PlannedRun], race: dict[str, Any]) -> None:
        for item in items:
            item.entry.race = race
        self._runner.record_decisions(items)

    def stop(self, items: Sequence[PlannedRun], why: str) -> None:
        """These stay at the rung that they have reached."""
        at_rung = [item for item in items if item.entry.rung_id]
        for item in at_rung:
            if item.finished:  # its full-length result says more than the rung's
                item.entry.rung_id = None
                self._states.pop(item.entry.number, None)
            else:
                item.entry.stopped = why
        self._runner.record_decisions(at_rung)

    def add_seeds(self, item: PlannedRun, seeds: Iterable[int]) -> list[PlannedRun]:
        """More runs of the robot as it was when it was planned, whatever has become of its files since."""
        added = [item.with_seed(seed, self._out) for seed in seeds]
        for each in added:
            each.entry.cached = each.entry.cached and each.entry.run_id not in self._ahead
        self._runner.record_new(added)
        last = max(place for place, other in enumerate(self.items) if other.entry.key[:2] == item.entry.key[:2])
        self.items[last + 1 : last + 1] = added
        return added

    def record_of(self, item: PlannedRun) -> Result:
        """As far as is known now."""
        return make_record(self._out, item.entry, self._states.get(item.entry.number) or item.known_state)

    def logged_records(self, items: Sequence[PlannedRun], steps: int, criterion: Criterion) -> list[Result] | None:
        """What a rung would give, from the curves of runs that have finished their full length, if those can tell."""
        records = []
        for item in items:
            # Whether an unsteady robot had diverged by the rung is not in its curve, and nor are its flags.
            if not (item.finished and item.finished.status == "done") or item.finished.unstable_steps:
                return None
            if item.settings.hyper.ending:  # a rung has one of its own
                return None
            record = make_record(self._out, replace(item.entry, rung_id=None), item.finished)
            name = criterion.fitness_for(record).text
            if name not in COLUMN_OF or criterion.barring(record):
                return None
            at = min(item.settings.trainer.rounded(steps), item.entry.planned_steps)
            logged: dict[int, Any] = read_column(self._out.run(item.entry.run_id).progress, COLUMN_OF[name])
            if at not in logged:
                return None
            records.append(record.but(**{name: logged[at]}))
        return records

    # For the launcher:

    def abandon(self) -> None:
        """From any thread. Its runs stop at a checkpoint."""
        self.is_abandoned = True
        for future in list(self._futures):
            future.cancel()

    def follow(self, decide: Callable[["Roster"], None]) -> list[Result]:
        """Returns a record for each item, in order."""
        try:
            with contextlib.suppress(Halted, CancelledError):
                decide(self)
            if self.is_abandoned:
                self.abandon()  # also what was asked for at that very moment
            for future in self._futures:
                with contextlib.suppress(CancelledError):
                    future.result()
        except BaseException:
            for future in self._futures:
                future.cancel()
            raise
        finally:
            self._ahead.close()
        return [self.record_of(item) for item in self.items]


def _keep_state(states: dict[int, RunState], ahead: Lookahead, item: PlannedRun, state: RunState) -> None:
    states[item.entry.number] = replace(state, cached=False) if item.entry.current_run_id in ahead else state
