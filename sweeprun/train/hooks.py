"""The SB3 callback through which the driver gets a turn between rollouts."""

import time
from collections.abc import Callable

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from sweeprun.store.progress import RECENT_SCORE
from sweeprun.train.learner import Learner

_RECENT_EPISODES = 10


class RolloutHooks(BaseCallback):
    """Times rollouts and updates. Either hook may raise to leave `learn`, at a point where a checkpoint is whole."""

    def __init__(self, learner: Learner, after_update: Callable[[], None], before_rollout: Callable[[], None]) -> None:
        super().__init__()
        self.first_step_at: float | None = None
        self._learner, self._history = learner, learner.history
        self._after_update, self._before_rollout = after_update, before_rollout
        self._clock, self._updating = time.monotonic(), False

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        self._end_update()
        self._before_rollout()
        self._learner.before_rollout()
        self._clock = time.monotonic()
        self.first_step_at = self.first_step_at or time.time()

    def _on_rollout_end(self) -> None:
        self._learner.after_rollout()
        now = time.monotonic()
        self._history.rollout_s += now - self._clock
        self._clock, self._updating = now, True
        if window := list(self.model.ep_info_buffer or ())[-_RECENT_EPISODES:]:
            self.model.logger.record(RECENT_SCORE, np.mean([episode["r"] for episode in window]))

    def _on_training_end(self) -> None:
        self._end_update()

    def _end_update(self) -> None:
        if self._updating:
            self._history.update_s += time.monotonic() - self._clock
            self._updating = False
            self._after_update()
