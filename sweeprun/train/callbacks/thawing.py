"""Mending a policy that gets going only when its noise shakes it, and so would stand still in its evaluation.

Standing still is then stable. Stronger feedback makes it unstable, and leaves the gait much as it is.
"""

import math

from sweeprun.task.envs.state import AnyEnv
from sweeprun.train.callbacks.base import Callback
from sweeprun.train.engine import Engine
from sweeprun.train.tying import linear_layers

_STARTS, _STEPS = 3, 120
_FROZEN, _THAWED = 0.15, 0.4  # as shares of what a step earns in training
_GAINS = (1.15, 1.3, 1.5, 2.0, 3.0)
_ROLLOUTS_LEFT = (6, 1)  # so that it still learns, and is scored as it is left


def _least_earned(model: Engine, env: AnyEnv) -> float:
    """For a step without noise, once it has had time to set off. A start that ends in a fall is not a frozen one."""
    policy, least = model.deterministic_policy(), math.inf
    for seed in range(_STARTS):
        observation, rewards, has_ended = env.reset(seed=seed)[0], list[float](), False
        while len(rewards) < _STEPS and not has_ended:
            observation, reward, fell, timed_out, _ = env.step(policy(observation))
            rewards, has_ended = [*rewards, float(reward)], fell or timed_out
        if not fell:
            later = rewards[len(rewards) // 2 :]
            least = min(least, sum(later) / len(later))
    return least


def thaw(model: Engine, env: AnyEnv) -> float | None:
    """The gain that it gave the policy's weights, if it needed one and one helped. `env` is not one that trains."""
    episodes = model.ep_info_buffer or ()
    usual = sum(episode["r"] for episode in episodes) / max(1, sum(episode["l"] for episode in episodes))
    if usual <= 0 or _least_earned(model, env) >= _FROZEN * usual:
        return None
    weights = linear_layers(model.policy)[0][-1].weight.detach()
    own = weights.clone()
    for gain in _GAINS:
        weights.copy_(own * gain)
        if _THAWED * usual <= _least_earned(model, env) < math.inf:
            return gain
    weights.copy_(own)
    return None


class Thawing(Callback):
    def before_rollout(self) -> None:
        training = self.training
        is_due = (
            self.course.ending_from is not None and training.schedule.rollouts_left(training.steps) in _ROLLOUTS_LEFT
        )
        if is_due and (gain := thaw(self.model, training.spare_env())):
            print(f"It stood still without its noise, so its feedback was made {gain:g} times as strong.")
