"""One launch into one output folder. It joins the planner, the scheduler and the folder's records, for a study."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from sweeprun.errors import SweeprunError
from sweeprun.flags import BARRING
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.results import Result, Results, SweepStopped
from sweeprun.results.assembly import make_record
from sweeprun.results.fitness import Function
from sweeprun.results.view import ControlSteps
from sweeprun.settings import Options, Settings
from sweeprun.store.launch import OpenLaunch
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import ManifestWriter
from sweeprun.store.run_state import RunState
from sweeprun.store.terms import Size, Terms
from sweeprun.study.execution import backends
from sweeprun.study.execution.breaker import Breaker
from sweeprun.study.execution.futures import RunFuture
from sweeprun.study.execution.scheduler import Scheduler
from sweeprun.study.execution.table_keeper import TableKeeper
from sweeprun.study.observer import Observer
from sweeprun.study.planning.plan import Plan, Planner, Request
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.roster import Listener, Runner
from sweeprun.study.rules.rule import Rule


class Launcher(Runner):
    """Nothing is written or started until the first robots have been found to make sense."""

    def __init__(
        self,
        options: Options,
        observer: Observer | None = None,
        *,
        command: list[str] | None = None,
        give_up_after: int | None = None,
    ) -> None:
        self.options, self.out = options, OutputFolder(options.out)
        self.planner = Planner(options, self.out.keep_file)
        self._observer = observer or Observer()
        self._command, self._breaker = command, Breaker(give_up_after)
        self._table = TableKeeper(self.out, self._observer.notice)
        self._control_steps = ControlSteps()
        self._mutex = threading.RLock()
        self._scheduler: Scheduler | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.halt("the sweep has ended.")
        self.close()

    @property
    def halted(self) -> str | None:
        return self._scheduler.halted if self._scheduler else None

    @property
    def _running(self) -> Scheduler:
        assert self._scheduler is not None
        return self._scheduler

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """For planning and writing, which a `Sweep` may be asked for from several threads."""
        with self._mutex:
            if self._closed:
                raise SweeprunError("this sweep is closed. Open another.")
            try:
                yield
            except OSError as error:
                if self._scheduler and not self.out.launches.exists():
                    raise SweeprunError(f"the output folder {self.out.path} was removed or moved.") from None
                advice = " Finished runs are kept; free some space first." * (error.errno in DISK_FULL_ERRORS)
                raise SweeprunError(f"cannot write to {self.out.path}: {error.strerror}.{advice}") from None

    @contextlib.contextmanager
    def _manifest(self) -> Iterator[ManifestWriter]:
        with self.exclusive():
            yield self._launch.manifest

    def open(self, every: Sequence[Settings]) -> None:
        """For runs with these settings."""
        with self.exclusive():
            backend = self._scheduler.backend if self._scheduler else backends.make_backend(self.options)
            try:
                backends.require_fit(every, self.options, backend)
                if self._scheduler is None:
                    ranked_by = self.options.criterion.for_manifest(given=self.options.names_a_ranking)
                    self._launch = OpenLaunch(self.out, ranked_by, self._command)
                    skipping = set(BARRING) - set(self.options.allow) if self.options.skip_flagged else set()
                    parts = backend, self._observer, self._breaker, self._table.write_if_due
                    self._scheduler = Scheduler(self.out, self._launch.id, *parts, skipping=skipping)
            finally:
                if self._scheduler is None:
                    backend.close()

    def plan(self, requests: Sequence[Request], **how: bool) -> Plan:
        with self.exclusive():
            self.open([request.cell.setup.settings for request in requests])
            return self.planner.plan(requests, **how)

    def planned(self, plan: Plan, rule: Rule) -> None:
        with self.exclusive():
            plan = replace(plan, notes=self.planner.notes(plan.items))
            self._observer.planned(plan, rule, self._running.backend.capacity(), self._launch.id)

    def check(self, items: Sequence[PlannedRun]) -> list[RunFuture]:
        """Each record has the check's flags and metrics, and a reason if the robot cannot be trained."""
        return [self.off_record(replace(i, run=i.run and replace(i.run, is_only_checked=True))) for i in items]

    def begin(self, terms: Terms) -> None:
        with self._manifest() as manifest:
            manifest.begin(terms)

    def end(self, choice: Size | None) -> None:
        with self._manifest() as manifest:
            manifest.end(choice)

    def record_new(self, items: Sequence[PlannedRun]) -> None:
        with self._manifest() as manifest:
            manifest.add([item.entry for item in items])

    def record_decisions(self, items: Sequence[PlannedRun]) -> None:
        with self._manifest() as manifest:
            manifest.record_decisions([item.entry for item in items])

    def withdraw(self, items: Sequence[PlannedRun]) -> None:
        with self._manifest() as manifest:
            manifest.withdraw([item.entry for item in items])

    def announce(self, text: str) -> None:
        self._observer.decided(text)

    def unless_halted(self, results: Results) -> Results:
        if self.halted:
            raise SweepStopped(self.halted, results)
        return results

    def slots(self, cores_per_job: int) -> int:
        return self._running.backend.capacity().slots(cores_per_job)

    def off_record(self, item: PlannedRun) -> RunFuture:
        future = RunFuture(partial(make_record, self.out, item.entry), self._running.callbacks)
        if item.run:
            self._running.submit([(item.run, future)])
        else:
            future.answer(item.known_state)
        return future

    def submit(self, items: Sequence[PlannedRun], heard: Listener | None = None) -> list[RunFuture]:
        """Without `heard`, each run stands alone and its record is complete."""
        futures = [RunFuture(partial(self._record, item, heard), self._running.callbacks) for item in items]
        to_train = []
        for item, future in zip(items, futures, strict=True):
            if item.run and not item.finished:
                to_train.append((item.failed_before, item.run, future))
                continue
            if item.known_state.status == "done":
                self._breaker.disarm()
            future.answer(item.known_state)
        # Runs that failed before go last, or they could stop every relaunch ahead of the untried ones.
        self._running.submit([(run, future) for _, run, future in sorted(to_train, key=lambda each: each[0])])
        return futures

    def _record(self, item: PlannedRun, heard: Listener | None, state: RunState) -> Result:
        self._table.heard(item.entry.current_run_id, state)
        record = self.options.criterion.scored(make_record(self.out, item.entry, state))
        if isinstance(self.options.criterion.fitness, Function):
            with self._manifest() as manifest:
                manifest.record_fitness(item.entry, record.run_id, record.fitness, record.fitness_reason)
        if heard:
            heard(item, state)
        else:
            self._control_steps.see(record)
            record = self._control_steps.warn(record)
        self._observer.finished(item.run, record)
        return record

    def halt(self, why: str, *, force: bool = False) -> bool:
        """Safe in a signal handler. False if nothing has started yet."""
        if self._scheduler:
            self._scheduler.halt(why, force=force)
        return self._scheduler is not None

    def close(self) -> None:
        """Waits for the runs, unless halted."""
        try:
            if self._scheduler:
                self._scheduler.shut_down()
        finally:
            with self._mutex:
                was_open, self._closed = self._scheduler and not self._closed, True
                if was_open:
                    with contextlib.closing(self._launch):
                        self._table.write()
