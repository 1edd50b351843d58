"""On the draft, all envs but one run on cheaper physics. That one shows whether what is learned there holds."""

from typing import Any

import numpy as np

from sweeprun.task.model.draft import draft_of, without_sensors
from sweeprun.train.callbacks.base import Callback, Training

_BEFORE_A_DRAG = 100_000  # steps
_TOLERANCE, _MEMORY, _MOST_GAP = 0.1, 0.75, 2.5
_MOST_BLOW_UPS = 2


class Draft(Callback):
    def __init__(self, training: Training) -> None:
        super().__init__(training)
        own = training.runtime.physics(self.model.monitors[0].unwrapped)
        self._own, self._draft = own and without_sensors(own), own and draft_of(own)
        if self._draft and self.model.n_envs > 1:
            self.course.take("draft", self._draft.describe())
        else:
            self.course.leave("draft", 0, "there is none that would save much")
        self._assign_physics()

    def _assign_physics(self) -> None:
        if self._own:
            for index, monitor in enumerate(self.model.monitors):
                draft = self._draft if index > 0 and self.course.uses("draft") else None
                monitor.env.is_draft = draft is not None
                self.training.runtime.use_physics(monitor.unwrapped, draft or self._own)

    def _leave(self, why: str | None = None) -> None:
        if self.course.uses("draft"):
            self.course.leave("draft", self.training.steps, self.course.notes["draft"] + f", until {why}" * bool(why))
            self._assign_physics()
            if why:  # else scoring begins, which restarts them
                self.model.restart_episodes()

    def on_review(self, rates: Any) -> None:
        course, own, drafts = self.course, rates[0], rates[1:]
        if not course.uses("draft"):
            return
        gap = (own - drafts.mean()) / (drafts.std() + _TOLERANCE * abs(drafts.mean()) + 1e-300)
        # One env's luck, such as a fall, seldom lasts for three reviews.
        course.gap = _MEMORY * course.gap + float(np.clip(gap, -_MOST_GAP, _MOST_GAP))
        # What is learned on a harsher draft holds on the file's own physics, so that is left only if it is a real drag.
        is_a_drag = course.gap > 2 * _MOST_GAP and self.training.steps >= _BEFORE_A_DRAG and drafts.mean() < own / 2
        if is_a_drag or course.gap < -2 * _MOST_GAP:
            self._leave("it proved too unlike the file's own physics")

    def on_scoring(self) -> None:
        self._leave()

    def before_rollout(self) -> None:
        if self.course.blow_ups > _MOST_BLOW_UPS and not self.training.is_warming_up:
            self._leave("it blew up")

    def after_rollout(self) -> None:
        for monitor in self.model.monitors:
            self.course.blow_ups += monitor.env.unstable_draft_steps
            monitor.env.unstable_draft_steps = 0
