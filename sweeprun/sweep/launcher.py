"""One launch into one output folder: its manifest, its backend and its scheduler."""

import contextlib
import errno
import shutil
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.machine.jobs import Backend
from sweeprun.machine.local import LocalBackend
from sweeprun.machine.topology import read_topology
from sweeprun.results import SCORES, Result, Results
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import is_locked, try_lock
from sweeprun.store.manifest import Entry, ManifestWriter, new_launch_id
from sweeprun.store.records import FINAL, PAUSED, Stored, make_record, unreadable
from sweeprun.store.table import write_table
from sweeprun.store.view import ControlSteps, FolderView, with_sweep_warnings
from sweeprun.sweep.breaker import Breaker
from sweeprun.sweep.halving import Halving, rung_budgets
from sweeprun.sweep.plan import Plan, Planned, Planner, Request
from sweeprun.sweep.runs import Run
from sweeprun.sweep.scheduler import Scheduler
from sweeprun.sweep.tickets import Observer, Ticket

_TABLE_EVERY_S = 30.0
_TABLE_SHARE_OF_TIME = 0.002


def make_backend(options: Options) -> Backend:
    if options.cluster is None:
        return LocalBackend(read_topology(options.cpus), jobs=options.jobs, lease=options.lease)
    from sweeprun.cluster import connect  # the one-machine path never imports Dask

    return connect(options.cluster, jobs=options.jobs, lease=options.lease)


class Launcher:
    """Nothing is written or started until the first robots have been found to make sense."""

    def __init__(
        self,
        settings: Settings,
        options: Options,
        observer: Observer | None = None,
        *,
        command: list[str] | None = None,
        give_up_after: int | None = None,
        checks_only: bool = False,
    ) -> None:
        self.settings, self.options, self.out = settings, options, OutputFolder(options.out)
        self._observer = observer or Observer()
        self._command, self._breaker, self._checks_only = command, Breaker(give_up_after), checks_only
        self._planner = Planner(self.out, settings, options)
        self._launch_id = new_launch_id()
        self._mutex = threading.RLock()
        self._scheduler: Scheduler | None = None
        self._finished: dict[str, Stored] = {}
        self._control_steps = ControlSteps()
        self._table_due, self._table_is_stale = time.monotonic() + _TABLE_EVERY_S, False
        self._closed = False

    @property
    def halted(self) -> str | None:
        return self._scheduler.halted if self._scheduler else None

    def _open(self, requests: Sequence[Request]) -> Scheduler:
        backend = self._scheduler.backend if self._scheduler else make_backend(self.options)
        try:
            self._check_fit(requests, backend)
            if self._scheduler is None:
                self.out.create()
                for folder, launch_id in self.out.check_folders():
                    if not is_locked(self.out.launch_lock(launch_id)):  # left by a launcher that was killed
                        shutil.rmtree(folder, ignore_errors=True)
                self._lock = try_lock(self.out.launch_lock(self._launch_id))
                self._manifest = ManifestWriter(self.out.manifest(self._launch_id), self.options.rank_by, self._command)
                self._scheduler = Scheduler(
                    self.out, self._launch_id, backend, self._observer, self._breaker, self._tick
                )
                self._scheduler.checks_only = self._checks_only
        finally:
            if self._scheduler is None:
                backend.close()
        return self._scheduler

    def _check_fit(self, requests: Sequence[Request], backend: Backend) -> None:
        every, capacity = [request.recipe.settings for request in requests], backend.capacity()
        cores = max((settings.cores_per_job for settings in every), default=1)
        if self.options.cluster is None and cores > capacity.cores:
            raise UsageError(f"--cores-per-job {cores} is more than the {capacity.cores} usable here.")
        if any(settings.tensorboard for settings in every) and not find_spec("tensorboard"):
            raise UsageError("--tensorboard needs TensorBoard: pip install tensorboard")
        steps = max((settings.steps for settings in every), default=0)
        if self.options.halving and every and not rung_budgets(steps, self.options):
            raise UsageError(f"--halving has no rung below {steps:,} steps. Give a smaller --min-steps.")

    def plan(self, robots: Sequence[Robot], *, one_seed: bool = False) -> Plan:
        with self._mutex:
            if self._closed:
                raise SweeprunError("this sweep is closed. Open another.")
            requests = self._planner.resolve(robots)
            if one_seed and any(len(request.seeds) > 1 for request in requests):
                raise UsageError("a future holds one run. Submit each seed (seed=S, seeds=1), or use sweep.launch.")
            try:
                scheduler = self._open(requests)
                plan = self._planner.plan(requests, self.out.keep_file)
                self._manifest.add([item.entry for item in plan.items])
            except OSError as error:
                raise _cannot_write(self.out, error) from None
            self._observer.planned(plan, scheduler.backend.capacity(), self._launch_id)
            return plan

    def submit(self, items: list[Planned], *, alone: bool = False, at_rung: bool = False) -> list[Ticket]:
        assert self._scheduler is not None
        tickets: list[Ticket] = []
        to_train: dict[bool, list[tuple[Run, Ticket]]] = {False: [], True: []}
        for item in items:
            # Until halving has decided, a rung's record is that of a run which goes no further.
            entry = replace(item.entry, stopped="the sweep stopped before halving decided.") if at_rung else item.entry
            tickets.append(ticket := Ticket(partial(self._record, entry, item.run, alone)))
            if item.run is None:
                ticket.answer(unreadable(entry))
            elif item.finished:
                if item.finished["status"] == "done":
                    self._breaker.disarm()
                ticket.answer({**item.finished, "cached": True})
            else:
                to_train[item.failed_before].append((item.run, ticket))
        # Runs that failed before go last, or they could stop every relaunch ahead of the untried ones.
        self._scheduler.submit(to_train[False] + to_train[True])
        return tickets

    def _record(self, entry: Entry, run: Run | None, alone: bool, stored: Stored) -> Result:
        if run and stored["status"] in FINAL:
            self._finished[run.id] = {name: value for name, value in stored.items() if name != "cached"}
        self._table_is_stale = True
        record = make_record(self.out, entry, stored)
        if alone:
            self._control_steps.see(record)
            record = self._control_steps.warn(record)
        self._observer.finished(run, record)
        return record

    def _train(self, items: list[Planned]) -> list[Result]:
        tickets = self.submit(items, at_rung=self.options.halving is not None)
        try:
            return [ticket.result() for ticket in tickets]
        except BaseException:
            for ticket in tickets:
                ticket.cancel()
            raise

    def run(self, robots: Sequence[Robot]) -> Results:
        items = self.plan(robots).items
        if self.options.halving:
            halted = lambda: self.halted is not None  # noqa: E731
            records = Halving(
                self.out, self.options, self._train, self._note_halving, self._observer.halved, halted
            ).run(items)
            if self.halted:
                undecided = (item.entry.rung_id and not item.entry.stopped for item in items)
                records = [_paused(r) if paused else r for r, paused in zip(records, undecided, strict=True)]
        else:
            records = self._train(items)
        return Results(with_sweep_warnings(records), self.options.rank_by)

    def _note_halving(self, items: list[Planned]) -> None:
        with self._mutex:
            try:
                self._manifest.record_halving([item.entry for item in items])
            except OSError as error:
                raise _cannot_write(self.out, error) from None

    def _tick(self) -> None:
        if self._table_is_stale and (started := time.monotonic()) >= self._table_due:
            self._write_table()
            self._table_due = started + max(_TABLE_EVERY_S, (time.monotonic() - started) / _TABLE_SHARE_OF_TIME)

    def _write_table(self) -> None:
        self._table_is_stale = False
        try:
            write_table(FolderView(self.out, self._finished))
        except OSError as error:
            if error.errno not in (*DISK_FULL_ERRORS, errno.ENOENT):
                self._observer.notice(f"{self.out.table} could not be written: {error.strerror}.")

    def halt(self, why: str, *, force: bool = False) -> bool:
        """Safe in a signal handler. False if nothing has started yet."""
        if self._scheduler:
            self._scheduler.halt(why, force=force)
        return self._scheduler is not None

    def close(self) -> None:
        """Waits for the runs, unless halted. Ctrl-C in the wait stops them, and another kills them."""
        if self._scheduler is None or self._closed:
            self._closed = True
            return
        self._scheduler.close_when_idle()
        try:
            self._scheduler.closed.wait()
        except BaseException:
            self.halt("the sweep was interrupted.", force=self.halted is not None)
            try:
                self._scheduler.closed.wait()
            finally:
                self.halt("the sweep was interrupted.", force=True)
            raise
        finally:
            self._closed = True
            self._write_table()
            if self._lock:
                self._lock.release()
            for path in (self.out.stop_request(self._launch_id), self.out.launch_lock(self._launch_id)):
                with contextlib.suppress(OSError):
                    path.unlink()


def _paused(record: Result) -> Result:
    if record.status != "stopped":
        return record
    no_scores: dict[str, Any] = dict.fromkeys(SCORES)
    return replace(record, status="pending", reason=PAUSED, **no_scores)


def _cannot_write(out: OutputFolder, error: OSError) -> SweeprunError:
    advice = "Finished runs are kept; free some space first." if error.errno in DISK_FULL_ERRORS else ""
    return SweeprunError(f"cannot write to {out.path}: {error.strerror}. {advice}".strip())
