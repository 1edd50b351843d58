"""What sweeprun may add to PPO. Both are off by default, and both engines get them from here."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# The noise is left to PPO for this share of the steps.
_FREE_SHARE = 0.5


def lower_noise(model: Any, log_std_init: float, final_noise: float, progress: float) -> None:
    """Caps the exploration noise, down to `final_noise` of its first size, so that training ends as evaluation is."""
    if (share := (progress - _FREE_SHARE) / (1 - _FREE_SHARE)) > 0 and hasattr(model.policy, "log_std"):
        with torch.no_grad():
            model.policy.log_std.clamp_(max=log_std_init + math.log(1 - min(1.0, share) * (1 - final_noise)))


def termination_costs(rewards: NDArray[np.float32], terminated: NDArray[np.bool_], steps: float) -> NDArray[np.float32]:
    """Charges each termination with `steps` steps of the rollout's mean reward.

    A fall loses the whole rest of an episode, but a short horizon sees only a second of that. The charge is zero
    until the policy earns something, so it does not teach a beginner to stand still.
    """
    earned = max(0.0, float(rewards[~terminated].mean())) if not terminated.all() else 0.0
    return (terminated * (steps * earned)).astype(np.float32)


class StockTerminations:
    """Applies `termination_costs` to stock SB3's buffer, whose rewards already hold the time limits' bootstraps."""

    def __init__(self, steps: float) -> None:
        self._steps = steps
        self._rewards: list[Any] = []
        self._terminated: list[list[bool]] = []

    def see_step(self, step: dict[str, Any]) -> None:
        self._rewards.append(step["rewards"].astype(np.float32))
        ends = zip(step["dones"], step["infos"], strict=True)
        self._terminated.append([bool(done and not info.get("TimeLimit.truncated")) for done, info in ends])

    def charge(self, rollout: dict[str, Any]) -> None:
        buffer = rollout["rollout_buffer"]
        buffer.rewards -= termination_costs(np.array(self._rewards), np.array(self._terminated), self._steps)
        buffer.compute_returns_and_advantage(last_values=rollout["values"], dones=rollout["dones"])
        self._rewards, self._terminated = [], []
