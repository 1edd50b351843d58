"""One run from its job to its outcome: resume, train, checkpoint, evaluate, save."""

import time
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from sweeprun.machine.child import JobContext
from sweeprun.settings import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Measurements, Outcome
from sweeprun.store.progress import LENGTH, RECENT_SCORE, SCORE
from sweeprun.task.make import watch_reads
from sweeprun.train.build import running_stats
from sweeprun.train.engine import Engine
from sweeprun.train.evaluation import evaluate
from sweeprun.train.hooks import RolloutHooks
from sweeprun.train.learner import Learner
from sweeprun.train.recorder import Recorder

_LOG_EVERY_S = 10.0


class _Enough(Exception):
    pass


class _Interrupted(Exception):
    pass


class _Diverged(Exception):
    pass


class Driver:
    def __init__(self, context: JobContext, job: TrainingJob) -> None:
        self._logged_at = started_at = time.monotonic()
        self._context, self._folder = context, RunFolder(context.folder)
        self._settings, self._target, self._xml = Settings(**job.settings), job.steps, job.xml(self._folder)
        reads = watch_reads(self._settings.env, job.code, self._folder)
        self._learner = Learner(self._settings, self._xml, self._folder, self._target)
        self._history = self._learner.history
        self._recorder = Recorder(self._folder, self._learner, started_at, reads)
        self._hooks = RolloutHooks(self._learner, self._require_sound, self._before_rollout)

    @property
    def model(self) -> Engine:
        return self._learner.model

    def run(self) -> None:
        """Leaves an outcome, unless it was asked to stop first."""
        try:
            self._train()
            outcome = self._finish()
        except _Interrupted:
            print(f"Stopped at step {self._learner.steps:,}.")
            self._so_far().write(self._folder.live)
            return
        except _Diverged:
            reason = (
                f"training produced NaN or infinity by step {self._learner.steps:,}. Try a lower learning_rate, "
                "and check that the env's observations and rewards are finite."
            )
            outcome = self._so_far().as_kind(Outcome, diverged=reason)
        finally:
            self.model.logger.close()
        self._recorder.save_progress()
        outcome.write(self._folder.outcome)

    def _train(self) -> None:
        while self._learner.steps < self._target:
            if self._learner.phase_is_over:
                self._learner.move_on()
            self._learn()

    def _learn(self) -> None:
        # A schedule runs over all of the settings' steps, also when a rung pauses the run before them.
        own = self._learner.own_settings
        total = own.steps if own.hyper.depends_on_steps else self._target
        try:
            self.model.learn(total - self.model.num_timesteps, callback=self._hooks, reset_num_timesteps=False)
        except _Enough:
            pass
        except ValueError as error:
            # How torch's distributions answer a NaN.
            if "to satisfy the constraint" not in str(error):
                raise
            raise _Diverged from None

    def _before_rollout(self) -> None:
        if self._learner.steps >= self._target or self._learner.phase_is_over:
            raise _Enough
        stopping, recorder = self._context.stop_requested, self._recorder
        due = time.monotonic() - recorder.saved_at >= self._settings.checkpoint_every
        if (stopping or due) and recorder.has_unsaved_steps:
            recorder.save_checkpoint()
            recorder.save_progress()
        if stopping:
            raise _Interrupted
        self._report()

    def _require_sound(self) -> None:
        self._learner.raise_reward_failure()
        wrapper = self.model.get_vec_normalize_env()
        numbers: list[Any] = [parameter.detach().numpy() for parameter in self.model.policy.parameters()]
        numbers += [stats.var for stats in running_stats(wrapper).values()] if wrapper else []
        numbers.append(self._history.rows[-1].get(SCORE, 0.0))
        with np.errstate(over="ignore", divide="ignore"):
            if isinstance(self.model.action_space, Box):
                numbers.append(np.log(np.exp(self.model.policy.log_std.detach().numpy())))
        if not all(np.isfinite(array).all() for array in numbers):
            raise _Diverged

    def _so_far(self) -> Measurements:
        return self._recorder.measurements(self._hooks.first_step_at)

    def _report(self) -> None:
        steps, score = self._learner.steps, self._history.latest(SCORE)
        if self._context.report_is_due():
            self._so_far().write(self._folder.live)
            self._context.report({"steps": steps, "eprewmean": score})
        if time.monotonic() - self._logged_at >= _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            print(f"step {steps:,} of {self._target:,}: eprewmean {score}")

    def _during_evaluation(self) -> None:
        if self._context.stop_requested:
            raise _Interrupted
        if self._context.report_is_due():
            self._report()

    def _finish(self) -> Outcome:
        if self._recorder.has_unsaved_steps or not self._folder.checkpoint.exists():
            self._recorder.save_checkpoint()
        self._learner.take_up_leader()
        self._recorder.save_model()
        evaluation = evaluate(self.model, self._settings, self._xml, self._folder, self._during_evaluation)
        latest = self._history.latest
        print(f"Finished {self._learner.steps:,} steps: eprewmean {latest(SCORE)}")
        scores = {"eprewmean": latest(SCORE), "eplenmean": latest(LENGTH), "recent_return": latest(RECENT_SCORE)}
        return self._so_far().as_kind(Outcome, **scores, **evaluation.scores).warned(evaluation.cautions)
