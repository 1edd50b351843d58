"""What a learner asks of either engine, and the stock one: Stable-Baselines3's own rollouts and updates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from sweeprun.task.model.mirror import Symmetry
from sweeprun.train.adjustments import free_ranges, termination_costs
from sweeprun.train.tying import mirrored, twins_of


class Engine(PPO):
    """It saves a model.zip that opens in stock SB3, so all that an engine adds must be named in `unsaved`."""

    name: ClassVar[str]
    unsaved: ClassVar[tuple[str, ...]] = ("termination_cost", "saturation_cost")
    termination_cost = saturation_cost = 0.0

    @property
    def monitors(self) -> list[Any]:
        """Each env, in its `Monitor`."""
        return self.env.unwrapped.envs  # type: ignore[union-attr, no-any-return]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self.unsaved]

    def set_costs(self, termination: float, saturation: float) -> None:
        self.termination_cost, self.saturation_cost = termination, saturation

    def set_learning_rate(self, rate: float) -> None:
        self.learning_rate = rate
        self._setup_lr_schedule()

    def tie_gradients(self, symmetry: Symmetry | None) -> None:
        """From now on, or with None no longer."""
        raise NotImplementedError

    def physics_changed(self) -> None:
        """Some envs have been given another model or frame_skip."""

    def restart_episodes(self) -> None:
        """Between rollouts."""
        assert self.env is not None
        self._last_obs, self._last_episode_starts = self.env.reset(), np.ones(self.n_envs, np.bool_)  # type: ignore[assignment]

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        """An episode on draft physics is no part of any score."""
        super()._update_info_buffer([{} if "draft" in info else info for info in infos], dones)

    def deterministic_policy(self) -> Callable[[Any], Any]:
        """From one raw observation to the action, without noise."""
        wrapper = self.get_vec_normalize_env()
        return lambda seen: self.predict(wrapper.normalize_obs(seen) if wrapper else seen, deterministic=True)[0]


class StockPPO(Engine):
    name, unsaved = "sb3", (*Engine.unsaved, "_ties")
    _ties: Sequence[Any] = ()

    def tie_gradients(self, symmetry: Symmetry | None) -> None:
        for hook in self._ties:
            hook.remove()
        self._ties = [
            parameter.register_hook(lambda slope, twins=twins: (slope + mirrored(slope, *twins)) / 2)  # type: ignore[no-untyped-call]
            for parameter, *twins in (twins_of(self.policy, symmetry) if symmetry else ())
        ]

    def set_costs(self, termination: float, saturation: float) -> None:
        super().set_costs(termination, saturation)
        if saturation and isinstance(self.action_space, Box):
            self.policy.action_net.register_forward_hook(self._charge_saturation)

    def _charge_saturation(self, _: Any, __: Any, means: Any) -> None:
        if means.requires_grad:
            low, high, lean_low, lean_high = torch.from_numpy(free_ranges(self.action_space))
            values = means.detach()
            average = values.mean(dim=0)
            excess = values - values.clamp(low, high) + average - average.clamp(lean_low, lean_high)
            means.register_hook(lambda gradient: gradient + 2 * self.saturation_cost / len(values) * excess)

    def _init_callback(self, callback: Any, progress_bar: bool = False) -> BaseCallback:
        charged = [_ChargeTerminations(self.termination_cost), *filter(None, [callback])]
        return super()._init_callback(charged if self.termination_cost else callback, progress_bar)


class _ChargeTerminations(BaseCallback):
    """Applies `termination_costs` to SB3's buffer, whose rewards already hold the time limits' bootstraps."""

    def __init__(self, steps: float) -> None:
        super().__init__()
        self._steps = steps
        self._rewards: list[Any] = []
        self._terminated: list[list[bool]] = []

    def _on_step(self) -> bool:
        self._rewards.append(self.locals["rewards"].astype(np.float32))
        ends = zip(self.locals["dones"], self.locals["infos"], strict=True)
        self._terminated.append([bool(done and not info.get("TimeLimit.truncated")) for done, info in ends])
        return True

    def _on_rollout_end(self) -> None:
        buffer = self.locals["rollout_buffer"]
        buffer.rewards -= termination_costs(np.array(self._rewards), np.array(self._terminated), self._steps)
        buffer.compute_returns_and_advantage(last_values=self.locals["values"], dones=self.locals["dones"])
        self._rewards, self._terminated = [], []
