"""One launch into one output folder. It joins a plan, a selector, the scheduler and the folder's records."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.flags import BARRING
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.results import Result, Results, SweepStopped
from sweeprun.results.assembly import make_record
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import Function
from sweeprun.results.view import ControlSteps, with_sweep_warnings
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.launch import OpenLaunch
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import RunState
from sweeprun.sweep.deadline import Deadline
from sweeprun.sweep.execution import backends
from sweeprun.sweep.execution.breaker import Breaker
from sweeprun.sweep.execution.futures import RunFuture
from sweeprun.sweep.execution.scheduler import Scheduler
from sweeprun.sweep.execution.table_keeper import TableKeeper
from sweeprun.sweep.observer import Observer
from sweeprun.sweep.planning.plan import Plan, PlannedRun, Planner
from sweeprun.sweep.selection.choice import selector_for
from sweeprun.sweep.selection.roster import Listener, Roster, Runner
from sweeprun.sweep.selection.selector import Selector


class Launcher(Runner):
    """Nothing is written or started until the first robots have been found to make sense."""

    def __init__(
        self,
        settings: Settings,
        options: Options,
        observer: Observer | None = None,
        *,
        selector: Selector | None = None,
        command: list[str] | None = None,
        give_up_after: int | None = None,
    ) -> None:
        self.settings = settings
        self.options, self.out = options, OutputFolder(options.out)
        self.selector = selector = selector or selector_for(options)
        self._observer = observer or Observer()
        self._command, self._breaker = command, Breaker(give_up_after)
        keeps_all = selector.compares_robots or bool(options.deadline)
        self._planner = Planner(self.out, settings, options, keep_all_files=keeps_all)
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

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._mutex:
            try:
                yield
            except OSError as error:
                if self._scheduler and not self.out.launches.exists():
                    raise SweeprunError(f"the output folder {self.out.path} was removed or moved.") from None
                advice = " Finished runs are kept; free some space first." * (error.errno in DISK_FULL_ERRORS)
                raise SweeprunError(f"cannot write to {self.out.path}: {error.strerror}.{advice}") from None

    def _open(self, every: Sequence[Settings]) -> Scheduler:
        backend = self._scheduler.backend if self._scheduler else backends.make_backend(self.options)
        try:
            backends.require_fit(every, self.options, backend)
            if self._scheduler is None:
                ranking = self.options.criterion.for_manifest(given=self.options.names_a_ranking)
                ceilings = (
                    {"steps": self.settings.steps, "seeds": self.settings.seeds} if self.options.deadline else None
                )
                asked = {**self.selector.recorded, **self.options.recorded, "ceilings": ceilings}
                self._launch = OpenLaunch(self.out, ranking | {"options": asked}, self._command)
                skipping = set(BARRING) - set(self.options.allow) if self.options.skip_flagged else set()
                parts = backend, self._observer, self._breaker, self._table.write_if_due
                self._scheduler = Scheduler(self.out, self._launch.id, *parts, skipping=skipping)
        finally:
            if self._scheduler is None:
                backend.close()
        return self._scheduler

    def plan(self, robots: Sequence[Robot], *, one_seed: bool = False, selector: Selector | None = None) -> Plan:
        selector = selector or self.selector
        with self._mutex:
            if self._closed:
                raise SweeprunError("this sweep is closed. Open another.")
            requests = self._planner.resolve(robots, first_seeds=selector.adds_seeds)
            if one_seed and any(len(request.seeds) > 1 or request.part for request in requests):
                raise UsageError(
                    "a future holds one run. Submit each seed (seed=S, seeds=1) and task, or use sweep.launch."
                )
            every = [request.base.settings for request in requests]
            selector.validate(every)
            with self._writing():
                scheduler = self._open(every)
                plan = self._planner.plan(requests, self.out.keep_file)
            self.record_new(plan.items)
            self._observer.planned(plan, selector, scheduler.backend.capacity(), self._launch.id)
            return plan

    def validate(self, robot: Robot, also: Sequence[Criterion]) -> None:
        """Raises the usage errors that launching it would, and those of further fitnesses."""
        self._planner.resolve([robot], also)

    def look(self, robot: Robot) -> list[PlannedRun]:
        """Its runs, without asking for them."""
        with self._writing():
            requests = self._planner.resolve([robot])
            self._open([request.base.settings for request in requests])
            return self._planner.plan(requests, self.out.keep_file, naming=False).items

    def check(self, items: Sequence[PlannedRun]) -> list[RunFuture]:
        """Each record has the check's flags and metrics, and a reason if the robot cannot be trained."""
        with self._writing():
            self._open([item.settings for item in items])
        return [self.off_record(replace(i, run=i.run and replace(i.run, is_only_checked=True))) for i in items]

    def run(self, robots: Sequence[Robot], originals: Sequence[Robot] | None = None) -> Results:
        """`originals` are the robots as the user gave them, for the ranking to hand back."""
        criterion = self.options.criterion
        if self.options.deadline:
            self.selector.validate([self.settings])
            plan, records = Deadline(self, robots).run()
        else:
            records = self.roster(plan := self.plan(robots)).follow(self.selector.decide)
        given = dict(zip(map(id, robots), originals or robots, strict=True))
        by_name = {name: given[id(robot)] for name, robot in plan.robots.items()}
        return Results(map(criterion.scored, with_sweep_warnings(records)), criterion, by_name)

    def roster(self, plan: Plan) -> Roster:
        return Roster(plan.items, self)

    def withdraw(self, items: Sequence[PlannedRun]) -> None:
        if items:
            with self._writing():
                self._launch.manifest.withdraw([item.entry for item in items])

    def record_choice(self, keywords: dict[str, int]) -> None:
        with self._writing():
            self._launch.manifest.record_choice(keywords)

    def unless_halted(self, results: Results) -> Results:
        if self.halted:
            raise SweepStopped(self.halted, results)
        return results

    def slots(self, cores_per_job: int) -> int:
        assert self._scheduler is not None
        return self._scheduler.backend.capacity().slots(cores_per_job)

    def off_record(self, item: PlannedRun) -> RunFuture:
        assert self._scheduler is not None
        future = RunFuture(partial(make_record, self.out, item.entry), self._scheduler.callbacks)
        if item.run:
            self._scheduler.submit([(item.run, future)])
        else:
            future.answer(item.known_state)
        return future

    def record_new(self, items: Sequence[PlannedRun]) -> None:
        with self._writing():
            self._launch.manifest.add([item.entry for item in items], [item.sources for item in items])

    def record_decisions(self, items: Sequence[PlannedRun]) -> None:
        if items:
            with self._writing():
                self._launch.manifest.record_decisions([item.entry for item in items])

    def announce(self, text: str) -> None:
        self._observer.decided(text)

    def submit(self, items: Sequence[PlannedRun], heard: Listener | None = None) -> list[RunFuture]:
        """Without `heard`, each run stands alone and its record is complete."""
        assert self._scheduler is not None
        futures = [RunFuture(partial(self._record, item, heard), self._scheduler.callbacks) for item in items]
        to_train = []
        for item, future in zip(items, futures, strict=True):
            if item.run and not item.finished:
                to_train.append((item.failed_before, item.run, future))
                continue
            if item.known_state.status == "done":
                self._breaker.disarm()
            future.answer(item.known_state)
        # Runs that failed before go last, or they could stop every relaunch ahead of the untried ones.
        self._scheduler.submit([(run, future) for _, run, future in sorted(to_train, key=lambda each: each[0])])
        return futures

    def _record(self, item: PlannedRun, heard: Listener | None, state: RunState) -> Result:
        self._table.heard(item.entry.current_run_id, state)
        record = self.options.criterion.scored(make_record(self.out, item.entry, state))
        if isinstance(self.options.criterion.fitness, Function):
            with self._writing():
                self._launch.manifest.record_fitness(item.entry, record.run_id, record.fitness, record.fitness_reason)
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
