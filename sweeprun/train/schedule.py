"""When each phase of a run begins, and its learning rate and noise at each step. A preset gives only the values.

| a warmup | a warmup | training                        | ending       : scoring      |
steps_before                                            ending_at      scoring_at     target
"""

import math

from stable_baselines3.common.utils import LinearSchedule

from sweeprun.settings import Settings

_SCORED_STEPS = 16_384


class Schedule:
    """`steps` counts every start's, and `own_steps` the current one's. By the end, `abandoned` go to the others."""

    def __init__(self, settings: Settings, target: int) -> None:
        """A rung puts `target` before the settings' steps. It has an ending of its own, and changes nothing else."""
        self._settings, self._hyper, self.target = settings, settings.hyper, target
        self._ending = settings.ending_of(target)
        self.ending_at = target - self._ending
        self.scoring_at = max(self.ending_at, target - _SCORED_STEPS)

    def rollouts_left(self, steps: int) -> int:
        return math.ceil((self.target - steps) / self._settings.rollout)

    def _through_run(self, own_steps: int, abandoned: int) -> float:
        return own_steps / max(1, self._settings.steps - abandoned)

    def _through_ending(self, steps: int) -> float:
        """At the middle of the rollout that begins there."""
        if steps < self.ending_at:
            return 0.0
        return min(1.0, (steps - self.ending_at + self._settings.rollout / 2) / self._ending)

    def learning_rate(self, steps: int, own_steps: int, abandoned: int) -> float:
        """For the update that follows the rollout that begins there."""
        rate = self._hyper.learning_rate / math.sqrt(1 + steps / (self._hyper.cooling or math.inf))
        rate *= 1 - self._through_ending(steps)
        if self._hyper.lr_schedule == "linear":
            return LinearSchedule(rate, 0.0, 1.0)(1 - self._through_run(own_steps + self._settings.rollout, abandoned))
        return rate

    def noise_cap(self, steps: int, own_steps: int, abandoned: int) -> float | None:
        """As a share of the first noise. It falls over the ending, or else over the second half."""
        share = self._through_ending(steps) if self._hyper.ending else 2 * self._through_run(own_steps, abandoned) - 1
        if self._hyper.final_noise is None or share <= 0:
            return None
        return 1 - min(1.0, share) * (1 - self._hyper.final_noise)
