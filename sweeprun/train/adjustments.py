"""What sweeprun may add to PPO. All is off by default, and both engines get them from here."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# The noise is left to PPO for this share of the steps.
_FREE_SHARE = 0.5
# A control's average may lie this share of the way from its middle to either end, at no cost.
_FREE_LEAN = 0.3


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


def free_ranges(space: Any) -> NDArray[np.float32]:
    """Rows: the lowest and highest free value of each mean action, and then of its average over a minibatch."""
    low, high = (np.ravel(bound).astype(np.float64) for bound in (space.low, space.high))
    width = high - low
    margin = np.where(np.isfinite(width), width, 0) * (1 - _FREE_LEAN) / 2
    return np.array([low, high, low + margin, high - margin], np.float32)


def charge_saturation(action_net: torch.nn.Module, space: Any, cost: float) -> None:
    """Adds to stock SB3's loss the squares by which the mean actions leave their `free_ranges`.

    Noise no longer moves a limb that is pressed against a limit, so nothing else would teach it to leave.
    """
    low, high, lean_low, lean_high = torch.from_numpy(free_ranges(space))

    def on_forward(_: Any, __: Any, means: Any) -> None:
        if means.requires_grad:
            values = means.detach()
            average = values.mean(dim=0)
            excess = values - values.clamp(low, high) + average - average.clamp(lean_low, lean_high)
            means.register_hook(lambda gradient: gradient + 2 * cost / len(values) * excess)

    action_net.register_forward_hook(on_forward)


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
