"""The two kinds of work that a sweep hands to a backend, with the files that each needs and leaves."""

import contextlib
import hashlib
import shutil
import time
from collections import defaultdict
from dataclasses import replace

from sweeprun.machine.jobs import Ended, Job, Started
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import sync_folder
from sweeprun.store.findings import Findings, read_findings, write_findings
from sweeprun.store.layout import OutputFolder, RunFolder, link_or_copy
from sweeprun.store.locks import Lock, try_lock
from sweeprun.store.outcomes import Measurements, Outcome
from sweeprun.store.run_ids import split_run_id
from sweeprun.store.run_state import FINAL, RunState, Span, read_result, read_spans, write_result, write_spans
from sweeprun.study.execution import endings
from sweeprun.study.execution.futures import RunFuture
from sweeprun.study.planning.runs import Run
from sweeprun.task.user.sources import changed_file

CHECK_MODULE = "sweeprun.checks.job"
CHECK_STALL_S = 120.0
# Losing a process is not the robot's fault, but a robot that takes its machine down must not go round for ever.
_MAX_LOSSES = 50


class Tries:
    def __init__(self, retries: int, *, after_a_stall: bool = True) -> None:
        self._retries, self._worth_retrying = retries, ("crashed", "exited", *["stalled"] * after_a_stall)
        self.used = 0
        self._losses = 0

    def allow_another(self, ended: Ended) -> bool:
        if ended.how == "lost":
            self._losses += 1
            return self._losses < _MAX_LOSSES
        self.used += 1
        return ended.how in self._worth_retrying and self.used <= self._retries


class Check:
    """Checks one robot on one task, for all the runs that wait for it."""

    cores = 1

    def __init__(self, out: OutputFolder, launch_id: str, run: Run) -> None:
        assert run.check_key is not None
        self.key, self.run = run.check_key, run
        self.module = run.settings.task.warmed_for(CHECK_MODULE)
        self.waiting: list[Training] = []
        self.tries = Tries(run.settings.retries, after_a_stall=False)
        self._out = out
        self._folder = out.check_folder(self.key, launch_id)

    def prepare(self) -> Job:
        folder = self._folder
        files = {
            path: sha256 for path, sha256 in self.run.files.items() if path.startswith((folder.ROBOT, folder.REWARD))
        }
        self._out.place_files(files, folder.path)
        self.run.check_job().write(folder, durable=False)
        state = (folder.job.name,)
        return Job(
            self.key, self.module, folder.path, folder.log, 1, self.run.settings.timeout, CHECK_STALL_S, files, state
        )

    def findings(self) -> Findings | None:
        if (findings := read_findings(self._folder.outcome)) and not findings.failed:
            write_findings(self._out.findings(self.key), findings, durable=True)
        return findings

    def clean_up(self) -> bytes:
        """Returns the log."""
        log = self._folder.log.read_bytes() if self._folder.log.exists() else b""
        shutil.rmtree(self._folder.path, ignore_errors=True)
        return log


class Lineages:
    """Which shorter runs a run could continue from."""

    def __init__(self, out: OutputFolder) -> None:
        self._out = out
        self._steps: defaultdict[str, set[int]] = defaultdict(set)
        for folder in out.runs.iterdir():
            self.add(folder.name)

    def add(self, run_id: str) -> None:
        if parts := split_run_id(run_id):
            self._steps[parts[0]].add(parts[1])

    def donor_for(self, run: Run) -> RunFolder | None:
        shorter = sorted((steps for steps in self._steps[run.lineage] if steps < run.steps), reverse=True)
        folders = [self._out.run(f"{run.lineage}-{steps}") for steps in shorter]
        usable = [folder for folder in folders if folder.checkpoint.exists()]
        # A finished run is known to have got that far.
        finished = (folder for folder in usable if (state := read_result(folder)) and state.status == "done")
        return next(finished, next(iter(usable), None))


class Training:
    """Takes one run to its result, for all who asked for it."""

    def __init__(self, out: OutputFolder, run: Run) -> None:
        self.run = run
        self.key = self.key_of(run)
        self.module, self.cores = run.settings.trainer.job_module, run.settings.cores_per_job
        self.futures: list[RunFuture] = []
        self.findings = Findings()
        self.tries = Tries(run.settings.retries)
        self.folder = out.run(run.id)
        self.started = False
        self._out = out
        self._lock: Lock | None = None
        self._earlier: RunState | None = None
        self._spans: list[Span] = []
        self._attempts = 0
        self._began = self._seconds_used = 0.0

    @staticmethod
    def key_of(run: Run) -> str:
        return f"{run.id}/{run.settings.eval_episodes}/{run.settings.tensorboard:d}" + "/check" * run.is_only_checked

    def lock(self) -> bool:
        if self._lock is None:
            self.folder.path.mkdir(exist_ok=True)
            self._lock = try_lock(self.folder.lock)
            self._earlier = read_result(self.folder) if self._lock else None
        return self._lock is not None

    def unlock(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    def finished_meanwhile(self) -> RunState | None:
        """By another launch, since we planned."""
        return self._earlier if self.run.is_answered_by(self.folder, self._earlier) else None

    def prepare(self, lineages: Lineages) -> Job:
        run, folder, settings = self.run, self.folder, self.run.settings
        if not self.started:
            if not self._is_trained():
                folder.result.unlink(missing_ok=True)
            self._inherit(lineages)
        folder.remove_leftovers()
        files = {**run.files, **self._files_of_parent()}
        self._out.place_files(files, folder.path)
        run.training_job().write(folder, durable=True)
        lineages.add(run.id)
        self.started, self._began = True, time.monotonic()
        self._attempts += 1
        timeout = settings.timeout and max(0.1, settings.timeout - self._seconds_used)
        state = tuple(path.name for path in (folder.job, *folder.checkpoints) if path.exists())
        limits = timeout, settings.stall_timeout
        return Job(self.key, self.module, folder.path, folder.log, self.cores, *limits, files, state)

    def _files_of_parent(self) -> dict[str, str]:
        files = parent_files(str(self._out.run(self.run.parent.id).path)) if self.run.parent else {}
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
        for path, data in files.items():
            self._out.keep_file(hashes[path], data)
        return hashes

    def _is_trained(self) -> bool:
        return (
            self._earlier is not None and self._earlier.status in FINAL and not changed_file(self._earlier.read_files)
        )

    def _inherit(self, lineages: Lineages) -> None:
        before = self._earlier
        if not self._is_trained() and self.run.settings.trainer.is_ours and (donor := lineages.donor_for(self.run)):
            with contextlib.suppress(FileNotFoundError):  # its own launcher may be replacing it just now
                link_or_copy(donor.checkpoint, self.folder.inherited_checkpoint)
                before = before or read_result(donor)
        self._spans = self._spans_of_dead_launcher() or list(before.spans if before else ())

    def _spans_of_dead_launcher(self) -> list[Span]:
        spans = read_spans(self.folder)
        if spans:
            last_heard = self.folder.live.stat().st_mtime if self.folder.live.exists() else 0
            spans[-1]["end"] = max(spans[-1]["start"], last_heard)
        return spans

    def has_started(self, event: Started) -> None:
        self._spans.append({"host": event.host, "cpus": list(event.cpus), "start": time.time(), "end": None})
        with contextlib.suppress(OSError):  # only the timeline depends on it
            write_spans(self.folder, self._spans)

    def has_ended(self, ended: Ended) -> None:
        self._seconds_used += time.monotonic() - self._began - ended.suspended_s
        if self._spans and self._spans[-1]["end"] is None:
            self._spans[-1]["end"] = time.time()

    def judged_outcome(self) -> RunState | None:
        """None if the process left no outcome."""
        outcome = Outcome.read(self.folder.outcome)
        if outcome is None:
            return None
        judged = endings.judge(self.run, outcome, self.findings)
        if self._earlier and self._earlier.status == "done" and outcome.resumed_from == self.run.steps:
            return endings.evaluated_again(self._earlier, judged)
        return judged

    def cut_short(self, ended: Ended) -> RunState:
        failure = endings.failure(self.run, ended, self.tries.used)
        so_far = Measurements.read(self.folder.live) or Measurements()
        return endings.with_findings(
            so_far.as_kind(RunState, status=failure.status, reason=failure.reason), self.findings
        )

    def record(self, state: RunState, log: bytes = b"") -> RunState:
        """Write the result, unless another launch has the run or it would replace a finished one."""
        run, folder = self.run, self.folder
        state = replace(state, run_id=run.id, name=run.name, seed=run.seed, settings=run.settings.recorded)
        if not state.cached:  # or it was only evaluated again, and keeps its training's story
            state = replace(state, attempts=state.attempts or self._attempts, spans=self._spans)
        if not self.lock() or (self._is_trained() and state.status not in FINAL):
            return state
        if not self.started:
            self._out.place_files(run.files, folder.path)
            folder.log.write_bytes(log or f"{state.reason}\n".encode(errors="replace"))
        state = write_result(folder, state)
        sync_folder(folder.path.parent)
        spent = [folder.previous_checkpoint, folder.inherited_checkpoint] if state.status in FINAL else []
        for path in (folder.outcome, folder.live, folder.spans, *spent):
            path.unlink(missing_ok=True)
        return state
