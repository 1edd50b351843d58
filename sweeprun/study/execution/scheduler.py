"""The sweep's one thread: it checks robots, starts runs as cores come free, and retries what crashed."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from sweeprun.errors import SweeprunError, too_many_processes
from sweeprun.flags import BARRING
from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.machine.jobs import Backend, Ended, Event, Job, Notice, Progress, Started
from sweeprun.results import Result
from sweeprun.settings import Options
from sweeprun.store.findings import Findings, read_findings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import is_locked
from sweeprun.store.run_state import DROPPED, RESUME_ADVICE, RunState
from sweeprun.study.execution import endings
from sweeprun.study.execution.futures import Callbacks, RunFuture
from sweeprun.study.execution.table_keeper import TableKeeper
from sweeprun.study.execution.work import Check, Probe, Training
from sweeprun.study.observer import Observer
from sweeprun.study.planning.runs import Lineages, Run
from sweeprun.task.user.sources import changed_file

# For what sends no event: another launch's lock, and `sweeprun stop`, which may come from another host.
_TICK_S = 0.5
_DROPPED = RunState(status="stopped", reason=DROPPED)
STOPPED_ON_REQUEST = "`sweeprun stop` stopped the sweep."


class Scheduler:
    def __init__(
        self, options: Options, launch_id: str, backend: Backend, observer: Observer, give_up_after: int | None
    ) -> None:
        self._out, self._launch_id, self._observer = OutputFolder(options.out), launch_id, observer
        self.backend, self.breaker = backend, endings.Breaker(give_up_after)
        self.table, self._lineages = TableKeeper(self._out, observer.notice), Lineages(self._out)
        self.halted: str | None = None  # why no more runs will start
        self._skipping = set(BARRING) - set(options.allow) if options.skip_flagged else set()
        self._told: set[str | None] = set()  # the checks whose findings the observer has heard
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._inbox_lock, self._accepting = threading.Lock(), True
        self._checks: dict[str, Check] = {}
        self._trainings: dict[str, Training] = {}
        self._check_queue: deque[Check] = deque()
        self._training_queue: deque[Training] = deque()
        self._unanswered: set[RunFuture] = set()
        self._held_elsewhere: list[Training] = []
        self._running: dict[str, Check | Training] = {}
        self._closing = self._callback_is_closing = self._forget_stopped = False
        self._dropped = self._out.dropped_names()
        self._closed = threading.Event()
        try:
            self.callbacks = Callbacks(backend.wake, self.halt)
            threading.Thread(target=self._main, name="sweeprun-scheduler", daemon=True).start()
        except RuntimeError:
            raise too_many_processes() from None

    # These three may be called from any thread, and `halt` from a signal handler too.

    def submit(self, requests: list[tuple[Run, RunFuture]]) -> None:
        with self._inbox_lock:
            if not self._accepting:
                raise SweeprunError(self.halted or "this sweep is closed. Open another.")
            self._unanswered.update(future for _, future in requests)
            self._post(partial(self._add_all, requests))
        for _, future in requests:
            future.when_done(self._unanswered.discard)

    def halt(self, why: str, *, force: bool = False) -> None:
        self._post(partial(self._halt, why, force=force))

    def shut_down(self) -> None:
        """Waits for the runs, unless halted. Ctrl-C in the wait stops them, and another kills them."""
        self._callback_is_closing |= self.callbacks.is_calling
        self._post(partial(setattr, self, "_closing", True))
        try:
            self._closed.wait()
            self.callbacks.close()
        except BaseException:
            self.halt("the sweep was interrupted.", force=self.halted is not None)
            try:
                self._closed.wait()
            finally:
                self.halt("the sweep was interrupted.", force=True)
            raise

    def _post(self, action: Callable[[], None]) -> None:
        self._inbox.put(action)
        self.backend.wake()

    def _main(self) -> None:
        try:
            self._loop()
        except BaseException as error:
            self.halted = f"the sweep cannot go on: {error}"
            with self._inbox_lock:
                self._accepting = False
            # Wherever they had got to: in the inbox, in a queue, or half answered.
            for future in list(self._unanswered):
                future.fail(error)
        finally:
            try:
                self.backend.close()
                for training in self._trainings.values():
                    training.unlock()
            finally:
                self._closed.set()

    def _loop(self) -> None:
        ticked = time.monotonic()
        while True:
            while not self._inbox.empty():
                self._inbox.get()()
            self._start_what_fits()
            with self._inbox_lock:
                # A callback may yet submit more.
                is_idle = self._callback_is_closing or self.halted or not self.callbacks.are_pending
                if self._closing and is_idle and not self._trainings and not self._running and self._inbox.empty():
                    self._accepting = False
                    return
            for event in self.backend.wait(_TICK_S):
                self._handle(event)
            if time.monotonic() - ticked >= _TICK_S:
                ticked = time.monotonic()
                self._tick()

    def _halt_if_folder_is_gone(self) -> None:
        if not self._out.manifest(self._launch_id).exists() and not self._forget_stopped:
            self._forget_stopped = True
            self._halt(f"the output folder {self._out.path} was removed or moved.")

    def _tick(self) -> None:
        self._halt_if_folder_is_gone()
        if self._out.stop_request(self._launch_id).exists():
            self._halt(STOPPED_ON_REQUEST)
        if (dropped := self._out.dropped_names()) != self._dropped:
            self._dropped = dropped
            for training in [each for each in self._trainings.values() if each.run.name in dropped]:
                self._give_up(training, _DROPPED)
        for training in [each for each in self._held_elsewhere if not is_locked(each.folder.lock)]:
            self._held_elsewhere.remove(training)
            self._training_queue.appendleft(training)
        self.table.write_if_due()

    @contextlib.contextmanager
    def _minding_the_disk(self, work: Check | Training) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._halt_if_folder_is_gone()
            if error.errno in DISK_FULL_ERRORS:
                self._halt_on_full_disk()
            for training in work.waiting if isinstance(work, Check) else [work]:
                failure = RunState(status="failed", reason=f"its files could not be read or written: {error}")
                self._answer(training, self._not_started() if self.halted else failure)
            self._checks.pop(work.key, None)

    def _halt_on_full_disk(self) -> None:
        self._halt(f"the disk of {self._out.path} is full. Finished runs are kept; free some space first.")

    def _add_all(self, requests: list[tuple[Run, RunFuture]]) -> None:
        for run, future in requests:
            if self.halted or run.name in self._dropped:
                future.answer(self._not_started() if self.halted else _DROPPED)
                continue
            new = Training(run)
            training = self._trainings.setdefault(new.key, new)
            training.futures.append(future)
            future.is_training = training.key in self._running
            future.when_done(partial(self._on_future_done, training.key))
            if training is new:
                self._observer.queued(run)
                with self._minding_the_disk(training):
                    self._check_first(training)

    def _on_future_done(self, key: str, future: Future[Result]) -> None:
        if future.cancelled():
            self._post(partial(self._drop_if_unwanted, key))

    def _drop_if_unwanted(self, key: str) -> None:
        if (training := self._trainings.get(key)) and training.is_cancelled:
            self._give_up(training, self._not_started())

    def _give_up(self, training: Training, state: RunState) -> None:
        if training.key in self._running:
            self.backend.stop(training.key)
        else:
            self._answer(training, state)

    def _check_first(self, training: Training) -> None:
        if (key := training.run.check_key) is None:
            self._admit(training, Findings())
            return
        if key not in self._checks:
            if (findings := read_findings(self._out.findings(key))) and not changed_file(findings.read_files):
                self._admit(training, findings)
                return
            self._checks[key] = (Probe if training.run.is_a_probe else Check)(training.run, key, self._launch_id)
            self._check_queue.append(self._checks[key])
        self._checks[key].waiting.append(training)
        if not training.run.is_only_checked:
            self.backend.warm(training.module)

    def _admit(self, training: Training, findings: Findings, log: bytes = b"") -> None:
        run, training.findings, self.breaker.checks_work = training.run, findings, True
        if not run.is_only_checked and run.check_key not in self._told:
            self._told.add(run.check_key)
            self._observer.checked(run.name, findings)
        if refusal := endings.refusal(findings, self._skipping):
            self._conclude(training, refusal, log if findings.failed else b"")
        elif run.is_only_checked:
            self._answer(training, endings.untrained(findings))
        elif not (parent := run.parent_run):
            self._training_queue.append(training)
        elif parent.finished:
            self._follow(training, parent.record())
        else:
            trained = RunFuture(parent.record, self.callbacks)
            trained.when_done(lambda _: self._post(partial(self._follow, training, trained.result())))
            self._add_all([(parent, trained)])

    def _follow(self, training: Training, parent: Result) -> None:
        if not (reason := endings.why_no_parent(parent)):
            self._training_queue.append(training)
        elif self._is_wanted(training):
            self._conclude(training, endings.with_findings(RunState(status="failed", reason=reason), training.findings))

    def _is_wanted(self, training: Training) -> bool:
        return self._trainings.get(training.key) is training

    def _start_what_fits(self) -> None:
        # Checks go first, so that bad robots are known at the start and not hours in.
        for queue in (self._check_queue, self._training_queue):
            while queue and not self.halted:
                if not self.backend.start(queue[0].module, queue[0].cores, partial(self._claim, queue)):
                    return

    def _claim(self, queue: deque[Check] | deque[Training]) -> Job | None:
        work, job = queue.popleft(), None
        with self._minding_the_disk(work):
            if isinstance(work, Check):
                if any(map(self._is_wanted, work.waiting)):
                    job = work.prepare()
                else:
                    del self._checks[work.key]
            elif not self._is_wanted(work):
                pass
            elif not work.lock():
                self._held_elsewhere.append(work)
            elif finished := work.finished_meanwhile():
                self._answer(work, replace(finished, cached=True))
            else:
                job = work.prepare(self._lineages)
        if job:
            self._running[job.key] = work
        return job

    def _handle(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._observer.notice(event.text)
            return
        work = self._running[event.key]
        if isinstance(event, Ended):
            del self._running[event.key]
            self._halt_if_folder_is_gone()
            # A user's script cannot tell us that it was the disk.
            if event.how == "disk_full" or (event.how == "crashed" and self._out.is_full()):
                self._halt_on_full_disk()
                event = Ended(event.key, "stopped")
            with self._minding_the_disk(work):
                if isinstance(work, Check):
                    self._check_ended(work, event)
                else:
                    self._training_ended(work, event)
        elif isinstance(work, Training) and isinstance(event, Started):
            work.has_started(event)
            self._observer.started(work.run, event.cpus)
        elif isinstance(work, Training) and isinstance(event, Progress) and "steps" in event.report:
            self._observer.progressed(work.run, event.report["steps"], event.report["eprewmean"])

    def _check_ended(self, check: Check, ended: Ended) -> None:
        findings = check.findings()
        if findings is None and not self.halted and check.gets_another_try(ended):
            self._check_queue.appendleft(check)
            return
        log = check.clean_up()
        del self._checks[check.key]
        for training in filter(self._is_wanted, check.waiting):
            if findings:
                self._admit(training, findings, log)
            else:
                self._conclude(training, check.cut_short(ended), log)

    def _training_ended(self, training: Training, ended: Ended) -> None:
        if state := training.has_ended(ended):
            self._conclude(training, state)
        elif training.run.name in self._dropped:
            training.record(training.cut_short(Ended(ended.key, "stopped")))
            self._answer(training, _DROPPED)
        elif self._forget_stopped:
            training.folder.live.unlink(missing_ok=True)
            self._answer(training, self._not_started())
        elif self.halted or training.is_cancelled:
            self._conclude(training, training.cut_short(Ended(ended.key, "stopped")))
        elif ended.how == "stopped" or training.gets_another_try(ended):
            # Stopped, yet wanted: it was cancelled and then asked for again.
            self._training_queue.appendleft(training)
        else:
            self._conclude(training, training.cut_short(ended))

    def _conclude(self, training: Training, state: RunState, log: bytes = b"") -> None:
        self._answer(training, training.record(state, log))

    def _answer(self, training: Training, state: RunState) -> None:
        training.unlock()  # even if a halt has answered it, since it has recorded its end after that
        if not self._is_wanted(training):
            return
        del self._trainings[training.key]
        self._observer.left(training.run)
        waiting = (other.run for other in self._trainings.values())
        tripped = self.breaker.trips_on(training.run, state, waiting, in_check=not training.attempts)
        for future in training.futures:
            future.answer(state)
        if tripped and self._trainings:
            self._forget_stopped = True
            self._halt("the first runs all failed for the one cause shown, so the rest were not tried.")

    def _not_started(self) -> RunState:
        cause = f": {self.halted}" if self.halted else "."
        return RunState(status="pending", reason=f"the sweep stopped first{cause} {RESUME_ADVICE}")

    def _halt(self, why: str, *, force: bool = False) -> None:
        self.halted = self.halted or why
        for key in self._running:
            self.backend.stop(key, force=force or isinstance(self._running[key], Check) or self._forget_stopped)
        for training in [t for key, t in self._trainings.items() if key not in self._running]:
            self._answer(training, self._not_started())
