"""One run from its job to its outcome: resume, train, checkpoint, evaluate, save."""

import io
import os
import pickle
import socket
import time
from dataclasses import replace

import torch

from sweeprun.machine.child import JobContext, own_cpus, peak_rss
from sweeprun.provenance import installed_versions
from sweeprun.settings import Settings
from sweeprun.store.atomic import write_atomically, write_json
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Measurements, Other, Outcome
from sweeprun.store.progress import LENGTH, RECENT_SCORE, SCORE
from sweeprun.task.make import make_env, runtime_of, watch_reads
from sweeprun.train import checkpoint
from sweeprun.train.learner import Diverged, Learner

_LOG_EVERY_S = 10.0


class _Interrupted(Exception):
    pass


class Driver:
    def __init__(self, context: JobContext, job: TrainingJob) -> None:
        self._logged_at = self._saved_at = self._timed_at = time.monotonic()
        self._context, self._folder = context, RunFolder(context.folder)
        self._settings, self._target, self._xml = Settings(**job.settings), job.steps, job.xml(self._folder)
        self._reads = watch_reads(self._settings.env, job.code, self._folder)
        self.learner = Learner(self._settings, self._xml, self._folder, self._target)
        self._history = self.learner.history
        self._resumed_from = self._saved_steps = self.learner.steps

    def run(self) -> None:
        """Leaves an outcome, unless it was asked to stop first."""
        try:
            self.learner.train(self._between_rollouts)
            outcome = self._finish()
        except _Interrupted:
            print(f"Stopped at step {self.learner.steps:,}.")
            self._with_progress(Measurements()).write(self._folder.live)
            return
        except Diverged:
            reason = (
                f"training produced NaN or infinity by step {self.learner.steps:,}. Try a lower learning_rate, "
                "and check that the env's observations and rewards are finite."
            )
            outcome = self._with_progress(Outcome(diverged=reason))
        finally:
            self.learner.model.logger.close()
        write_atomically(self._folder.progress, self._history.as_csv())
        outcome.write(self._folder.outcome)

    def _between_rollouts(self) -> None:
        stopping = self._context.stop_requested
        is_due = time.monotonic() - self._saved_at >= self._settings.checkpoint_every
        if (stopping or is_due) and self.learner.steps > self._saved_steps:
            self._save_checkpoint()
            write_atomically(self._folder.progress, self._history.as_csv())
        self._report(stopping)

    def _report(self, stopping: bool) -> None:
        if stopping:
            raise _Interrupted
        if self._context.report_is_due():
            self._with_progress(Measurements()).write(self._folder.live)
            self._context.report({"steps": self.learner.steps, "eprewmean": self._history.latest(SCORE)})
        if time.monotonic() - self._logged_at >= _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            print(f"step {self.learner.steps:,} of {self._target:,}: eprewmean {self._history.latest(SCORE)}")

    def _finish(self) -> Outcome:
        folder, settings, latest = self._folder, self._settings, self._history.latest
        if self.learner.steps > self._saved_steps or not folder.checkpoint.exists():
            self._save_checkpoint()
        self.learner.take_up_leader()
        model, archive = self.learner.model, io.BytesIO()
        model.save(archive)
        write_atomically(folder.model, archive.getvalue())
        if wrapper := model.get_vec_normalize_env():
            write_atomically(folder.vecnormalize, pickle.dumps(wrapper))
            write_json(folder.normalization, model.get_normalization())
        env = make_env(settings.env, self._xml, settings.kwargs_in(folder), like=model.monitors[0])
        player = runtime_of(settings.env).player(env, lambda: self._report(self._context.stop_requested))
        played = player.evaluate(model.deterministic_policy(), settings.eval_episodes)
        print(f"Finished {self.learner.steps:,} steps: eprewmean {latest(SCORE)}")
        played = replace(played, eprewmean=latest(SCORE), eplenmean=latest(LENGTH), recent_return=latest(RECENT_SCORE))
        return self._with_progress(played)

    def _bring_up_to_date(self) -> None:
        before, self._timed_at = self._timed_at, time.monotonic()
        self._history.wall_s += self._timed_at - before
        self._history.read_files.update(self._reads())

    def _save_checkpoint(self) -> None:
        self._bring_up_to_date()
        checkpoint.save(self._folder, self.learner.capture())
        self._saved_at, self._saved_steps = time.monotonic(), self.learner.steps

    def _with_progress(self, measured: Other) -> Other:
        self._bring_up_to_date()
        history, model, steps = self._history, self.learner.model, self.learner.steps
        seconds, before = history.rollout_s + history.update_s, self._settings.steps_before
        return replace(
            measured,
            engine=model.name,
            steps=steps,
            updates=len(history.rows),
            episodes=model.episodes,
            unstable_steps=sum(monitor.env.unstable_steps for monitor in model.monitors),
            starts=history.starts.summary(history.abandoned_steps - before),
            shortcuts=history.course.summary(before, steps),
            read_files=dict(history.read_files),
            curve=history.curve(),
            warnings=[*history.notices, *measured.warnings],
            host=socket.gethostname(),
            pid=os.getpid(),
            cpus=own_cpus(),
            torch_threads=torch.get_num_threads(),
            versions=installed_versions(),
            wall_s=history.wall_s,
            rollout_s=history.rollout_s,
            update_s=history.update_s,
            steps_per_s=(steps - before) / seconds if seconds else None,
            peak_rss_mb=peak_rss() / 2**20,
            resumed_from=self._resumed_from,
            first_step_at=self.learner.first_step_at,
        )
