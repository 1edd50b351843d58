"""One run from its orders to its outcome: resume, train, checkpoint, evaluate, save."""

import io
import os
import pickle
import socket
import time
import warnings
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from sweeprun.machine.child import JobContext, own_cpus, peak_rss
from sweeprun.settings import Settings
from sweeprun.store.atomic import write_atomically, write_json
from sweeprun.store.layout import RunFolder
from sweeprun.store.progress import LENGTH, RECENT_SCORE, SCORE
from sweeprun.task.catalog import BUILT_IN
from sweeprun.task.state import physics_can_be_captured
from sweeprun.train import checkpoint
from sweeprun.train.build import build_model, export_normalization, running_stats, start_from_parent
from sweeprun.train.evaluation import evaluate
from sweeprun.train.history import History, HistoryWriter
from sweeprun.versions import installed_versions

_RECENT_EPISODES = 10
_LOG_EVERY_S = 10.0


class _Enough(Exception):
    """Leaves `learn` between two rollouts, the one place where a checkpoint is whole."""


class _Interrupted(Exception):
    pass


class _Diverged(Exception):
    pass


class Trainer(BaseCallback):
    model: PPO

    def __init__(self, context: JobContext, orders: dict[str, Any]) -> None:
        super().__init__()
        self._clock = self._saved_at = self._logged_at = self._wall_clock = time.monotonic()
        self._context = context
        self._folder = RunFolder(context.folder)
        self._settings = Settings(**orders["settings"])
        self._target: int = orders["steps"]
        self._xml = self._folder.robot / orders["entry"]
        self._history = History()
        self._updating = False
        self._first_step_at: float | None = None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")  # the plan has said so
            self.model = build_model(self._settings, self._xml, self._history.notices)
        self._monitors = checkpoint.monitors_of(self.model)
        self._exact = self._settings.env in BUILT_IN and physics_can_be_captured(self._monitors[0])
        self._resume_or_begin()
        self._torch_random = torch.get_rng_state()
        self._resumed_from = self._saved_steps = self.model.num_timesteps

    def _resume_or_begin(self) -> None:
        saved = checkpoint.load_furthest(self._folder, self._target)
        if saved:
            self._history = checkpoint.restore(self.model, saved)
            print(f"Resuming from step {saved['steps']:,}.")
            notices = self._history.notices
            if not saved["under_way"] and saved["steps"] < self._target and checkpoint.RESTARTED_EPISODE not in notices:
                notices.append(checkpoint.RESTARTED_EPISODE)
        elif self._settings.init_from and (misfit := start_from_parent(self.model, self._folder)):
            self._history.notices.append(f"It started from scratch and not from init_from, because {misfit}.")
        writer = HistoryWriter(self._history, self._folder.tensorboard if self._settings.tensorboard else None)
        self.model.set_logger(Logger(None, [writer]))
        for name, value in (saved["unlogged"] if saved else {}).items():
            self.model.logger.record(name, value)

    def run(self) -> None:
        """Leaves an outcome, unless it was asked to stop first."""
        try:
            self._train()
            outcome = self._finish()
        except _Interrupted:
            print(f"Stopped at step {self.model.num_timesteps:,}.")
            write_json(self._folder.live, self._so_far(), durable=False)
            return
        except _Diverged as error:
            outcome = {**self._so_far(), "diverged": str(error)}
        finally:
            self.model.logger.close()
        write_atomically(self._folder.progress, self._history.as_csv())
        write_json(self._folder.outcome, outcome, durable=False)

    def _train(self) -> None:
        if self.model.num_timesteps >= self._target:
            return
        # A schedule runs over all of the settings' steps, also when halving pauses the run before them.
        total = self._settings.steps if self._settings.hyper.lr_schedule == "linear" else self._target
        try:
            self.model.learn(total - self.model.num_timesteps, callback=self, reset_num_timesteps=False)
        except _Enough:
            pass
        except ValueError as error:
            # How torch's distributions answer a NaN.
            if "to satisfy the constraint" not in str(error):
                raise
            raise _Diverged(self._nan_reason()) from None

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        self._between_rollouts()
        if self.model.num_timesteps >= self._target:
            raise _Enough
        stopping = self._context.stop_requested
        due = time.monotonic() - self._saved_at >= self._settings.checkpoint_every
        if (stopping or due) and self.model.num_timesteps > self._saved_steps:
            self._save_checkpoint()
            write_atomically(self._folder.progress, self._history.as_csv())
        if stopping:
            raise _Interrupted
        self._report()
        self._clock = time.monotonic()
        self._first_step_at = self._first_step_at or time.time()

    def _on_rollout_end(self) -> None:
        now = time.monotonic()
        self._history.rollout_s += now - self._clock
        self._clock, self._updating = now, True
        # The update draws nothing from torch, but gSDE draws the next rollout's noise before we hear of its start.
        self._torch_random = torch.get_rng_state()
        if window := list(self.model.ep_info_buffer or ())[-_RECENT_EPISODES:]:
            self.model.logger.record(RECENT_SCORE, np.mean([episode["r"] for episode in window]))

    def _on_training_end(self) -> None:
        self._between_rollouts()

    def _between_rollouts(self) -> None:
        if not self._updating:
            return
        self._history.update_s += time.monotonic() - self._clock
        self._updating = False
        wrapper = self.model.get_vec_normalize_env()
        numbers: list[Any] = [parameter.detach().numpy() for parameter in self.model.policy.parameters()]
        numbers += [stats.var for stats in running_stats(wrapper).values()] if wrapper else []
        numbers.append(self._history.rows[-1].get(SCORE, 0.0))
        with np.errstate(over="ignore", divide="ignore"):
            if hasattr(self.model.policy, "log_std"):
                numbers.append(np.log(np.exp(self.model.policy.log_std.detach().numpy())))
        if not all(np.isfinite(array).all() for array in numbers):
            raise _Diverged(self._nan_reason())

    def _nan_reason(self) -> str:
        return (
            f"training produced NaN or infinity by step {self.model.num_timesteps:,}. Try a lower learning_rate, "
            "and check that the env's observations and rewards are finite."
        )

    def _report(self) -> None:
        steps, score = self.model.num_timesteps, self._history.latest(SCORE)
        if self._context.report_is_due():
            write_json(self._folder.live, self._so_far(), durable=False)
            self._context.report({"steps": steps, "eprewmean": score})
        if time.monotonic() - self._logged_at >= _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            print(f"step {steps:,} of {self._target:,}: eprewmean {score}")

    def _count_wall_time(self) -> None:
        now = time.monotonic()
        self._history.wall_s += now - self._wall_clock
        self._wall_clock = now

    def _save_checkpoint(self) -> None:
        self._count_wall_time()
        checkpoint.save(
            self._folder, checkpoint.capture(self.model, self._history, self._torch_random, exact=self._exact)
        )
        self._saved_at, self._saved_steps = time.monotonic(), self.model.num_timesteps

    def _so_far(self) -> dict[str, Any]:
        self._count_wall_time()
        history, steps = self._history, self.model.num_timesteps
        seconds = history.rollout_s + history.update_s
        return {
            "engine": "sb3" if type(self.model) is PPO else "fused",
            "steps": steps,
            "updates": len(history.rows),
            "episodes": sum(monitor.env.episodes for monitor in self._monitors),
            "unstable_steps": sum(monitor.env.unstable_steps for monitor in self._monitors),
            "curve": history.curve(),
            "warnings": list(history.notices),
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "cpus": own_cpus(),
            "torch_threads": torch.get_num_threads(),
            "versions": installed_versions(),
            "wall_s": history.wall_s,
            "rollout_s": history.rollout_s,
            "update_s": history.update_s,
            "steps_per_s": steps / seconds if seconds else None,
            "peak_rss_mb": peak_rss() / 2**20,
            "resumed_from": self._resumed_from,
            "first_step_at": self._first_step_at,
        }

    def _during_evaluation(self) -> None:
        if self._context.stop_requested:
            raise _Interrupted
        if self._context.report_is_due():
            self._report()

    def _finish(self) -> dict[str, Any]:
        if self.model.num_timesteps > self._saved_steps or not self._folder.checkpoint.exists():
            self._save_checkpoint()
        self._save_model()
        cautions: list[str] = []
        evaluation = evaluate(self.model, self._settings, self._xml, cautions, self._during_evaluation)
        outcome, history = self._so_far(), self._history
        print(f"Finished {outcome['steps']:,} steps: eprewmean {history.latest(SCORE)}")
        return {
            **outcome,
            **evaluation,
            "eprewmean": history.latest(SCORE),
            "eplenmean": history.latest(LENGTH),
            "recent_return": history.latest(RECENT_SCORE),
            "warnings": outcome["warnings"] + cautions,
        }

    def _save_model(self) -> None:
        archive = io.BytesIO()
        self.model.save(archive)
        write_atomically(self._folder.model, archive.getvalue())
        if wrapper := self.model.get_vec_normalize_env():
            write_atomically(self._folder.vecnormalize, pickle.dumps(wrapper))
            write_json(self._folder.normalization, export_normalization(wrapper))
