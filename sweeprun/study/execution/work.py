"""The kinds of work that a sweep hands to a backend, with the files that each needs and leaves."""

import contextlib
import hashlib
import shutil
import time
from dataclasses import replace
from typing import Any

from sweeprun.machine.jobs import Ended, Job, Started
from sweeprun.settings import Settings
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import read_json, sync_folder, write_json
from sweeprun.store.findings import Findings, read_findings, write_findings
from sweeprun.store.jobs import CheckJob, TrainingJob
from sweeprun.store.layout import EvaluationFolder, JobFolder, RunFolder, link_or_copy
from sweeprun.store.locks import Lock, try_lock
from sweeprun.store.outcomes import Measurements, Outcome
from sweeprun.store.run_state import FINAL, RunState, Span, read_result, write_result
from sweeprun.study.execution import endings
from sweeprun.study.execution.futures import RunFuture
from sweeprun.study.planning.runs import Lineages, Run
from sweeprun.task.user.sources import changed_file

CHECK_MODULE = "sweeprun.checks.job"
# Losing a process is not the robot's fault, but a robot that takes its machine down must not go round for ever.
_MAX_LOSSES = 50


def evaluating_module(settings: Settings) -> str:
    needs_sb3 = settings.trainer.engine != "fused" or not settings.task.is_built_in
    return settings.task.warmed_for(f"sweeprun.train.evaluate{'_sb3' * needs_sb3}_job")


def lay_out_check(run: Run, folder: JobFolder) -> dict[str, str]:
    """Returns the hashes of the files that go with its job."""
    files = {path: sha256 for path, sha256 in run.files.items() if path.startswith((folder.ROBOT, folder.REWARD))}
    run.setup.out.place_files(files, folder.path)
    task = {name: getattr(run.setup.settings, name) for name in ("env", "env_kwargs", "reward")}
    CheckJob(main_file=run.body.main_file, code=run.setup.code(run.sources), **task).write(folder, durable=False)
    return files


def _lay_out_run(run: Run, folder: RunFolder, **more: Any) -> dict[str, str]:
    """Likewise, with its parent's policy."""
    files, parent, out = run.files, run.parent_run, run.setup.out
    for path, data in parent_files(str(parent.folder.path) if parent else None).items():
        files[path] = hashlib.sha256(data).hexdigest()
        out.keep_file(files[path], data)
    out.place_files(files, folder.path)
    own, code = {**run.setup.settings.spelt_out, "seed": run.seed, "seeds": 1}, run.setup.code(run.sources)
    job = TrainingJob(main_file=run.body.main_file, code=code, name=run.name, steps=run.steps, settings=own, **more)
    job.write(folder, durable=not run.is_a_probe)
    return files


class _Work:
    _worth_retrying: tuple[str, ...] = ("crashed", "exited")

    def __init__(self, run: Run, key: str, module: str, cores: int) -> None:
        self.run, self.key, self.module, self.cores = run, key, module, cores
        self._settings, self._out = run.setup.settings, run.setup.out
        self._tries = self._losses = 0

    def gets_another_try(self, ended: Ended) -> bool:
        if ended.how == "lost":
            self._losses += 1
            return self._losses < _MAX_LOSSES
        self._tries += 1
        return ended.how in self._worth_retrying and self._tries <= self._settings.retries


class Check(_Work):
    """Checks one robot on one task, for all the runs that wait for it."""

    def __init__(self, run: Run, key: str, launch_id: str) -> None:
        super().__init__(run, key, run.setup.settings.task.warmed_for(CHECK_MODULE), 1)
        self.waiting: list[Training] = []
        self._folder = self._out.check_folder(key, launch_id)

    def _lay_out(self) -> dict[str, str]:
        return lay_out_check(self.run, self._folder)

    def prepare(self) -> Job:
        folder, files, limits = self._folder, self._lay_out(), (self._settings.timeout, endings.CHECK_STALL_S)
        return Job(self.key, self.module, folder.path, folder.log, self.cores, *limits, files, (folder.job.name,))

    def findings(self) -> Findings | None:
        if (findings := read_findings(self._folder.outcome)) and not findings.failed:
            write_findings(self._out.findings(self.key), findings, durable=True)
        return findings

    def cut_short(self, ended: Ended) -> RunState:
        status, reason = endings.failure(self.run, ended, self._tries, in_check=True)
        return RunState(status=status, reason=reason, attempts=self._tries)

    def clean_up(self) -> bytes:
        """Returns the log."""
        log = self._folder.log.read_bytes() if self._folder.log.exists() else b""
        shutil.rmtree(self._folder.path, ignore_errors=True)
        return log


class Probe(Check):
    """Plays a parent's policy on another body. Nothing of it is kept."""

    def __init__(self, run: Run, key: str, launch_id: str) -> None:
        super().__init__(run, key, launch_id)
        self.module, self._played = evaluating_module(self._settings), EvaluationFolder(self._folder.path)

    def _lay_out(self) -> dict[str, str]:
        return _lay_out_run(self.run, self._played, is_checked=True)

    def findings(self) -> Findings | None:
        outcome = Outcome.read(self._played.outcome_of(0)) or Outcome.read(self._played.outcome)
        return endings.Played(failed=outcome.failed, outcome=outcome) if outcome else None


class Training(_Work):
    """Takes one run to its result, for all who asked for it."""

    _worth_retrying = ("crashed", "exited", "stalled")

    def __init__(self, run: Run) -> None:
        settings = run.setup.settings
        key = f"{run.id}/{settings.eval_episodes}/{settings.tensorboard:d}" + "/check" * run.is_only_checked
        super().__init__(run, key, settings.trainer.job_module, settings.cores_per_job)
        self.futures: list[RunFuture] = []
        self.findings, self.folder, self.attempts = Findings(), run.folder, 0
        self._lock: Lock | None = None
        self._earlier: RunState | None = None
        self._spans: list[Span] = []
        self._began = self._seconds_used = 0.0

    @property
    def is_cancelled(self) -> bool:
        return all(future.cancelled() for future in self.futures)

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
        return self._earlier if self.run.is_answered_by(self._earlier) else None

    def _is_trained(self) -> bool:
        earlier = self._earlier
        return earlier is not None and earlier.status in FINAL and not changed_file(earlier.read_files)

    def prepare(self, lineages: Lineages) -> Job:
        run, folder, settings = self.run, self.folder, self._settings
        if not self.attempts:
            self._inherit(lineages)
        folder.remove_leftovers()
        files = _lay_out_run(run, folder)
        lineages.add(run.id)
        self.attempts, self._began = self.attempts + 1, time.monotonic()
        limits = settings.timeout and max(0.1, settings.timeout - self._seconds_used), settings.stall_timeout
        state = tuple(path.name for path in (folder.job, *folder.checkpoints) if path.exists())
        return Job(self.key, self.module, folder.path, folder.log, self.cores, *limits, files, state)

    def _inherit(self, lineages: Lineages) -> None:
        """The checkpoint of a shorter run, and the spans of whoever has worked on it."""
        folder, before = self.folder, self._earlier
        if not self._is_trained():
            folder.result.unlink(missing_ok=True)
            if self._settings.trainer.is_ours and (donor := lineages.donor_for(self.run)):
                with contextlib.suppress(FileNotFoundError):  # its own launcher may be replacing it just now
                    link_or_copy(donor.checkpoint, folder.inherited_checkpoint)
                    before = before or read_result(donor)
        if spans := (read_json(folder.spans) or {}).get("spans"):  # their launcher has died
            spans[-1]["end"] = max(spans[-1]["start"], folder.live.stat().st_mtime if folder.live.exists() else 0)
        self._spans = spans or list(before.spans if before else ())

    def has_started(self, event: Started) -> None:
        self._spans.append({"host": event.host, "cpus": list(event.cpus), "start": time.time(), "end": None})
        with contextlib.suppress(OSError):  # only the timeline depends on it
            write_json(self.folder.spans, {"spans": self._spans}, durable=False)
        for future in self.futures:
            future.is_training = True

    def has_ended(self, ended: Ended) -> RunState | None:
        """None if the process left no outcome."""
        self._seconds_used += time.monotonic() - self._began - ended.suspended_s
        if self._spans and self._spans[-1]["end"] is None:
            self._spans[-1]["end"] = time.time()
        if (outcome := Outcome.read(self.folder.outcome)) is None:
            return None
        judged = endings.judge(self.run, outcome, self.findings)
        if self._earlier and self._earlier.status == "done" and outcome.resumed_from == self.run.steps:
            evaluation = {name: getattr(judged, name) for name in (*endings.EVALUATED, "eval_episodes")}
            return replace(self._earlier, cached=True, **evaluation)
        return judged

    def cut_short(self, ended: Ended) -> RunState:
        status, reason = endings.failure(self.run, ended, self._tries)
        so_far = Measurements.read(self.folder.live) or Measurements()
        return endings.with_findings(so_far.as_kind(RunState, status=status, reason=reason), self.findings)

    def record(self, state: RunState, log: bytes = b"") -> RunState:
        """Write the result, unless another launch has the run or it would replace a finished one."""
        run, folder = self.run, self.folder
        state = replace(state, run_id=run.id, name=run.name, seed=run.seed, settings=self._settings.recorded)
        if not state.cached:  # or it was only evaluated again, and keeps its training's story
            state = replace(state, attempts=state.attempts or self.attempts, spans=self._spans)
        if run.is_only_checked or not self.lock() or (self._is_trained() and state.status not in FINAL):
            return state
        if not self.attempts:
            self._out.place_files(run.files, folder.path)
            folder.log.write_bytes(log or f"{state.reason}\n".encode(errors="replace"))
        state = write_result(folder, state)
        sync_folder(folder.path.parent)
        spent = [folder.previous_checkpoint, folder.inherited_checkpoint] if state.status in FINAL else []
        for path in (folder.outcome, folder.live, folder.spans, *spent):
            path.unlink(missing_ok=True)
        return state
