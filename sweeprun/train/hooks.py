"""The SB3 callback through which the driver gets a turn between rollouts."""

import time
from collections.abc import Callable

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from sweeprun.settings import Settings
from sweeprun.store.progress import RECENT_SCORE
from sweeprun.train.adjustments import StockTerminations, lower_noise
from sweeprun.train.checkpoint import monitors_of
from sweeprun.train.history import History

_RECENT_EPISODES = 10


class RolloutHooks(BaseCallback):
    """Times rollouts and updates. Either hook may raise to leave `learn`, at a point where a checkpoint is whole."""

    def __init__(
        self, settings: Settings, history: History, after_update: Callable[[], None], before_rollout: Callable[[], None]
    ) -> None:
        super().__init__()
        self.first_step_at: float | None = None
        self.torch_random = torch.get_rng_state()  # as a checkpoint needs it
        self._history, self._after_update, self._before_rollout = history, after_update, before_rollout
        self._clock, self._updating = time.monotonic(), False
        self._settings, self._terminations = settings, StockTerminations(settings.hyper.termination_cost)

    def _on_step(self) -> bool:
        """Only the stock engine calls this."""
        if self._settings.hyper.termination_cost:
            self._terminations.see_step(self.locals)
        return True

    def _on_rollout_start(self) -> None:
        self._end_update()
        self._before_rollout()
        hyper = self._settings.hyper
        if hyper.final_noise is not None:
            lower_noise(
                self.model, hyper.log_std_init, hyper.final_noise, self.model.num_timesteps / self._settings.steps
            )
        self._clock = time.monotonic()
        self.first_step_at = self.first_step_at or time.time()

    def _on_rollout_end(self) -> None:
        if self._settings.hyper.termination_cost and type(self.model) is PPO:
            self._terminations.charge(self.locals)
        if (starts := self._history.starts).is_on_trial:
            earned, terminations = zip(
                *(monitor.env.take_earnings() for monitor in monitors_of(self.model)), strict=True
            )
            starts.earnings.append(list(earned))
            starts.terminations.append(sum(terminations))
        now = time.monotonic()
        self._history.rollout_s += now - self._clock
        self._clock, self._updating = now, True
        # The update draws nothing from torch, but gSDE draws the next rollout's noise before we hear of its start.
        self.torch_random = torch.get_rng_state()
        if window := list(self.model.ep_info_buffer or ())[-_RECENT_EPISODES:]:
            self.model.logger.record(RECENT_SCORE, np.mean([episode["r"] for episode in window]))

    def _on_training_end(self) -> None:
        self._end_update()

    def _end_update(self) -> None:
        if self._updating:
            self._history.update_s += time.monotonic() - self._clock
            self._updating = False
            self._after_update()
