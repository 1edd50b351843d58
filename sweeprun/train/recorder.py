"""Writing a run down: its measurements, its checkpoints and its model."""

import io
import os
import pickle
import socket
import time
from collections.abc import Callable

import torch

from sweeprun.machine.child import own_cpus, peak_rss
from sweeprun.provenance import installed_versions
from sweeprun.store.atomic import write_atomically, write_json
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Measurements
from sweeprun.train import checkpoint
from sweeprun.train.build import export_normalization
from sweeprun.train.learner import Learner


class Recorder:
    def __init__(
        self, folder: RunFolder, learner: Learner, started_at: float, reads: Callable[[], dict[str, str]]
    ) -> None:
        self._reads = reads
        self._folder, self._learner, self._history = folder, learner, learner.history
        self._resumed_from = self._saved_steps = learner.steps
        self.saved_at = self._wall_clock = started_at

    @property
    def has_unsaved_steps(self) -> bool:
        return self._learner.steps > self._saved_steps

    def _bring_up_to_date(self) -> None:
        now = time.monotonic()
        self._history.wall_s += now - self._wall_clock
        self._wall_clock = now
        self._history.read_files.update(self._reads())

    def measurements(self, first_step_at: float | None) -> Measurements:
        self._bring_up_to_date()
        history, steps, monitors = self._history, self._learner.steps, self._learner.model.monitors
        seconds = history.rollout_s + history.update_s
        return Measurements(
            engine=self._learner.model.name,
            steps=steps,
            updates=len(history.rows),
            episodes=sum(monitor.env.episodes for monitor in monitors),
            unstable_steps=sum(monitor.env.unstable_steps for monitor in monitors),
            starts=history.starts.summary(history.abandoned_steps),
            shortcuts=history.course.summary(steps),
            read_files=dict(history.read_files),
            curve=history.curve(),
            warnings=list(history.notices),
            host=socket.gethostname(),
            pid=os.getpid(),
            cpus=own_cpus(),
            torch_threads=torch.get_num_threads(),
            versions=installed_versions(),
            wall_s=history.wall_s,
            rollout_s=history.rollout_s,
            update_s=history.update_s,
            steps_per_s=steps / seconds if seconds else None,
            peak_rss_mb=peak_rss() / 2**20,
            resumed_from=self._resumed_from,
            first_step_at=first_step_at,
        )

    def save_checkpoint(self) -> None:
        self._bring_up_to_date()
        checkpoint.save(self._folder, self._learner.capture())
        self.saved_at, self._saved_steps = time.monotonic(), self._learner.steps

    def save_progress(self) -> None:
        write_atomically(self._folder.progress, self._history.as_csv())

    def save_model(self) -> None:
        archive = io.BytesIO()
        self._learner.model.save(archive)
        write_atomically(self._folder.model, archive.getvalue())
        if wrapper := self._learner.model.get_vec_normalize_env():
            write_atomically(self._folder.vecnormalize, pickle.dumps(wrapper))
            write_json(self._folder.normalization, export_normalization(wrapper))
