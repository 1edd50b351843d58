"""With the mirror, what one side of the body learns, the other knows. It is kept for as long as learning goes on."""

from typing import Any

from sweeprun.task.model.mirror import NoMirror
from sweeprun.train.callbacks.base import Callback, Training
from sweeprun.train.tying import tie_statistics, tie_weights

_REVIEWS_BEFORE_A_STALL = 16


def has_stalled(rates: list[float]) -> bool:
    """Whether the last half of a run gained nothing. A lopsided gait may then be the way on."""
    quarter, is_due = len(rates) // 4, len(rates) % _REVIEWS_BEFORE_A_STALL == 0
    return is_due and any(rates) and sum(rates[-quarter:]) <= sum(rates[quarter : 2 * quarter])


class Mirror(Callback):
    def __init__(self, training: Training) -> None:
        super().__init__(training)
        try:
            self._symmetry = training.runtime.symmetry(self.model.monitors[0].unwrapped)
            self.course.take("mirror", "left and right are tied")
        except NoMirror as why:
            self._leave(0, f"there is none: {why}")
        if self.course.uses("mirror"):
            self.model.tie_gradients(self._symmetry)

    def _leave(self, steps: int, note: str) -> None:
        self.course.leave("mirror", steps, note)
        self.model.tie_gradients(None)

    def on_first_weights(self, *, are_inherited: bool) -> None:
        if self.course.uses("mirror") and not tie_weights(self.model.policy, self._symmetry, is_trained=are_inherited):
            self._leave(0, "the policy that it started from has no mirror")

    def on_review(self, rates: Any) -> None:
        if self.course.uses("mirror"):
            self.course.rates.append(float(rates.mean()))
            if has_stalled(self.course.rates):
                self._leave(self.training.steps, "left and right were tied, until learning stalled")

    def after_rollout(self) -> None:
        if self.course.uses("mirror") and (wrapper := self.model.get_vec_normalize_env()):
            tie_statistics(wrapper, self._symmetry.observation)
