"""The scores of training. Where a run has an ending, they are those of fresh episodes in its last part."""

import numpy as np

from sweeprun.store.progress import RECENT_SCORE
from sweeprun.train.callbacks.base import Callback

_RECENT_EPISODES = 10


class Scoring(Callback):
    def on_scoring(self) -> None:
        self.course.episodes_before_scoring = self.model.episodes
        self.model.restart_episodes()

    def after_rollout(self) -> None:
        window, before = self.model.ep_info_buffer, self.course.episodes_before_scoring
        # The draft's episodes are not in the window, so earlier ones would stay there for long.
        while window and before is not None and self.model.n_envs <= self.model.episodes - before < len(window):
            window.popleft()
        if window:
            self.model.logger.record(RECENT_SCORE, np.mean([each["r"] for each in list(window)[-_RECENT_EPISODES:]]))
