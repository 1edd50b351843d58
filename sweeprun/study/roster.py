"""The runs of a study. The roster has them trained, and records what is decided about them."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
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
from sweeprun.study.lookahead import Lookahead
from sweeprun.study.planning.runs import PlannedRun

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
        """Nothing is recorded of it until a rule asks for the run."""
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
    def __init__(self, runner: Runner) -> None:
        self.announce, self.ahead = runner.announce, Lookahead(runner.off_record)
        self.is_abandoned = False
        self._out, self._runner = runner.out, runner
        self._proposed: list[PlannedRun] = []
        self._last_seed: dict[tuple[str, str], int] = {}  # the number of each robot's, among those
        self._added: defaultdict[int, list[PlannedRun]] = defaultdict(list)  # by the number that they follow
        self._states: dict[int, RunState] = {}  # by the entry's number
        self._futures: list[Future[Result]] = []

    @property
    def items(self) -> list[PlannedRun]:
        """In the order in which they were proposed, with each robot's further seeds."""
        return [each for item in self._proposed for each in (item, *self._added.get(item.entry.number, ()))]

    @property
    def slots(self) -> int:
        return self._runner.slots(self._proposed[0].settings.cores_per_job if self._proposed else 1)

    def require_going_on(self) -> None:
        if self._runner.halted or self.is_abandoned:
            raise Halted

    def enter(self, items: Sequence[PlannedRun]) -> None:
        self._runner.record_new(items)
        self._proposed += items
        self._last_seed |= {item.entry.key[:2]: item.entry.number for item in items}

    def add(self, items: Sequence[PlannedRun]) -> None:
        """Further seeds of robots that have been entered."""
        for item in items:
            item.entry.cached = item.entry.cached and item.entry.run_id not in self.ahead
            self._added[self._last_seed[item.entry.key[:2]]].append(item)
        self._runner.record_new(items)

    def train(self, items: Sequence[PlannedRun], until: Callable[[int], int | None]) -> Sequence[Future[Result]]:
        """Queues the runs. `until` gives the rung for a run's length, if any. A script cannot pause."""
        if self.is_abandoned:
            raise Halted
        asked, moved = [], []
        for item in items:
            steps = until(item.settings.steps) if item.settings.trainer.is_ours else None
            rung = item.stopped_at(steps) if steps else None
            rung_id = rung.run.id if rung and rung.run else None
            if item.entry.rung_id != rung_id:
                item.entry.rung_id = rung_id
                moved.append(item)
            # For now, a rung's record is that of a run which goes no further.
            asked.append(replace(rung, entry=replace(item.entry, stopped=_UNDECIDED)) if rung else item)
        self._runner.record_decisions(moved)
        futures = self._runner.submit(asked, partial(_keep_state, self._states, self.ahead))
        self.ahead.asked_for(item.run.id for item in asked if item.run)
        self._futures += futures
        return futures

    def mark(self, items: Sequence[PlannedRun], **race: Any) -> None:
        """A ranking `by` that fitness counts only `fresh` runs, and puts them above those `left_after` a round."""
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

    def record_of(self, item: PlannedRun) -> Result:
        """As far as is known now."""
        return make_record(self._out, item.entry, self._states.get(item.entry.number) or item.known_state)

    def logged(self, items: Sequence[PlannedRun], steps: int, criterion: Criterion) -> list[Future[Result]]:
        """What a rung would give, from the curves of runs that have finished their full length, if those can tell."""
        futures = []
        for item in items:
            # Whether an unsteady robot had diverged by the rung is not in its curve, and nor are its flags.
            if not (item.finished and item.finished.status == "done") or item.finished.unstable_steps:
                return []
            record = make_record(self._out, replace(item.entry, rung_id=None), item.finished)
            name = criterion.fitness_for(record).text
            if name not in COLUMN_OF or criterion.barring(record) or item.settings.hyper.ending:  # a rung has its own
                return []
            at = min(item.settings.trainer.rounded(steps), item.entry.planned_steps)
            logged: dict[int, Any] = read_column(self._out.run(item.entry.run_id).progress, COLUMN_OF[name])
            if at not in logged:
                return []
            futures.append(Future[Result]())
            futures[-1].set_result(record.but(**{name: logged[at]}))
        return futures

    def abandon(self) -> None:
        """From any thread. Its runs stop at a checkpoint."""
        self.is_abandoned = True
        for future in list(self._futures):
            future.cancel()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Afterwards none of its runs is under way. A halt ends the block early."""
        try:
            with contextlib.suppress(Halted, CancelledError):
                yield
            if self.is_abandoned:
                self.abandon()  # also what was asked for at that very moment
            for future in self._futures:
                with contextlib.suppress(CancelledError):
                    future.result()
        except BaseException:
            self.abandon()
            raise
        finally:
            self.ahead.close()


def _keep_state(states: dict[int, RunState], ahead: Lookahead, item: PlannedRun, state: RunState) -> None:
    states[item.entry.number] = replace(state, cached=False) if item.entry.current_run_id in ahead else state
