"""One launch into one output folder. It joins the planner, the scheduler and the folder's records, for a study."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Self

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.machine.jobs import Backend
from sweeprun.machine.local import LocalBackend
from sweeprun.machine.topology import read_topology
from sweeprun.results import Result, Results, SweepStopped
from sweeprun.results.fitness import Function
from sweeprun.results.peers import Peers
from sweeprun.settings import Options
from sweeprun.store.launch import OpenLaunch
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import RunState
from sweeprun.study.execution.futures import RunFuture
from sweeprun.study.execution.scheduler import Scheduler
from sweeprun.study.observer import Observer, Plan
from sweeprun.study.planning.plan import Planner, Request
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Setup
from sweeprun.study.rules.rule import Rule


def make_backend(options: Options) -> Backend:
    if options.cluster is None:
        return LocalBackend(read_topology(options.cpus), jobs=options.jobs, lease=options.lease)
    from sweeprun.cluster import connect  # the one-machine path never imports Dask

    return connect(options.cluster, jobs=options.jobs, lease=options.lease)


class Launcher:
    """Nothing is written or started until it is opened, once the first robots have been found to make sense."""

    manifest: OpenLaunch
    _scheduler: Scheduler

    def __init__(
        self,
        options: Options,
        observer: Observer | None = None,
        *,
        command: list[str] | None = None,
        give_up_after: int | None = None,
    ) -> None:
        self.options, self.out, self._observer = options, OutputFolder(options.out), observer or Observer()
        self.planner, self.announce = Planner(options, self.out.keep_file), self._observer.decided
        self._command, self._give_up_after = command, give_up_after
        self._peers, self._mutex = Peers(), threading.RLock()
        self._was_opened = self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.halt("the sweep has ended.")
        self.close()

    @property
    def halted(self) -> str | None:
        return self._scheduler.halted if self._was_opened else None

    def unless_halted(self, results: Results) -> Results:
        if self.halted:
            raise SweepStopped(self.halted, results)
        return results

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """For planning and writing, which a `Sweep` may be asked for from several threads."""
        with self._mutex:
            if self._is_closed:
                raise SweeprunError("this sweep is closed. Open another.")
            try:
                yield
            except OSError as error:
                if self._was_opened and not self.out.launches.exists():
                    raise SweeprunError(f"the output folder {self.out.path} was removed or moved.") from None
                advice = " Finished runs are kept; free some space first." * (error.errno in DISK_FULL_ERRORS)
                raise SweeprunError(f"cannot write to {self.out.path}: {error.strerror}.{advice}") from None

    def open(self, setups: Sequence[Setup], warm: Iterable[str] = ()) -> None:
        """For runs under these. The fork servers of the modules in `warm` start at once."""
        options, cores = self.options, max((setup.settings.cores_per_job for setup in setups), default=1)
        if options.cluster is None and cores > 1 and cores > (usable := read_topology(options.cpus).capacity().cores):
            raise UsageError(f"--cores-per-job {cores} is more than the {usable} usable here.")
        if any(setup.settings.tensorboard for setup in setups) and not find_spec("tensorboard"):
            raise UsageError("--tensorboard needs TensorBoard: pip install tensorboard")
        with self.exclusive(), contextlib.ExitStack() as on_failure:
            if not self._was_opened:
                backend = on_failure.enter_context(contextlib.closing(make_backend(options)))
                for module in warm:
                    backend.warm(module)
                ranked_by = options.criterion.for_manifest(given=options.names_a_ranking)
                self.manifest = OpenLaunch(self.out, ranked_by, self._command, self.exclusive)
                self._scheduler = Scheduler(options, self.manifest.id, backend, self._observer, self._give_up_after)
                self._was_opened = True
                on_failure.pop_all()

    def plan(self, requests: Sequence[Request], *, naming: bool = True) -> list[Run]:
        with self.exclusive():
            self.open([request.setup for request in requests])
            return self.planner.plan(requests, naming=naming)

    def enter(self, runs: list[Run], rule: Rule) -> None:
        """Lists runs that have been proposed, and shows their plan."""
        with self.exclusive():
            self.manifest.add(runs)
            capacity, notes = self._scheduler.backend.capacity(), list(self.planner.history.notes(runs))
            self._observer.planned(Plan(runs, rule, capacity, self.options, notes), self.manifest.id)

    def slots(self, cores_per_job: int) -> int:
        return max(1, self._scheduler.backend.capacity().slots(cores_per_job))

    def check(self, runs: Sequence[Run]) -> list[RunFuture]:
        """Each record has the check's flags and metrics, and a reason if the robot cannot be trained.

        That of a child trial has the scores of its parent's policy instead.
        """
        return self.submit([replace(run, is_only_checked=True, finished=None) for run in runs], off_record=True)

    def submit(self, runs: Sequence[Run], *, off_record: bool = False) -> list[RunFuture]:
        """Nobody is told the result of a run that is `off_record`, and it need not have been entered."""
        futures, to_train = [], []
        for run in (run.for_now() for run in runs):
            future = RunFuture(run.record if off_record else partial(self._record, run), self._scheduler.callbacks)
            futures.append(future)
            if not (run.finished or run.problem):
                to_train.append((run, future))
                continue
            if run.known_state.status == "done":
                self._scheduler.breaker.disarm()
            future.answer(run.known_state)
        # Runs that failed before go last, or they could stop every relaunch ahead of the untried ones.
        self._scheduler.submit(sorted(to_train, key=lambda pair: pair[0].failed_before))
        return futures

    def _record(self, run: Run, state: RunState) -> Result:
        self._scheduler.table.heard(run.id, state)
        record = self.options.criterion.scored(run.record(state))
        if isinstance(self.options.criterion.fitness, Function):
            run.fitness = {"run_id": run.id, "value": record.fitness, "reason": record.fitness_reason}
            self.manifest.change([run], "fitness")
        self._peers.see(record)
        self._observer.finished(run, record)
        return self._peers.warn(record)

    def halt(self, why: str, *, force: bool = False) -> None:
        """Safe in a signal handler."""
        if self._was_opened:
            self._scheduler.halt(why, force=force)

    def close(self) -> None:
        """Waits for the runs, unless halted."""
        try:
            if self._was_opened:
                self._scheduler.shut_down()
        finally:
            with self._mutex:
                was_open, self._is_closed = self._was_opened and not self._is_closed, True
                if was_open:
                    with contextlib.closing(self.manifest):
                        self._scheduler.table.write()
