"""What sweeprun may add to PPO. All is off by default, and both engines get them from here."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import NDArray
from stable_baselines3 import PPO

# A control's average may lie this share of the way from its middle to either end, at no cost.
_FREE_LEAN = 0.3


def lower_noise(model: PPO, log_std_init: float, final_noise: float, share: float) -> None:
    """Caps the exploration noise, `share` of the way down to `final_noise` of its first size."""
    if isinstance(model.action_space, Box):
        with torch.no_grad():
            model.policy.log_std.clamp_(max=log_std_init + math.log(1 - min(1.0, share) * (1 - final_noise)))


def termination_costs(rewards: NDArray[np.float32], terminated: NDArray[np.bool_], steps: float) -> NDArray[np.float32]:
    """Charges each termination with `steps` steps of the rollout's mean reward.

    A fall loses the whole rest of an episode, but a short horizon sees only a second of that. The charge is zero
    until the policy earns something, so it does not teach a beginner to stand still.
    """
    earned = max(0.0, float(rewards[~terminated].mean())) if not terminated.all() else 0.0
    return (terminated * (steps * earned)).astype(np.float32)


def free_ranges(space: Any) -> NDArray[np.float32]:
    """Rows: the lowest and highest free value of each mean action, and then of its average over a minibatch.

    `saturation_cost` charges the squares by which they leave these. Noise no longer moves a limb that is pressed
    against a limit, so nothing else would teach it to leave.
    """
    low, high = (np.ravel(bound).astype(np.float64) for bound in (space.low, space.high))
    width = high - low
    margin = np.where(np.isfinite(width), width, 0) * (1 - _FREE_LEAN) / 2
    return np.array([low, high, low + margin, high - margin], np.float32)
