"""What a learner asks of either engine, and the stock one: Stable-Baselines3's own rollouts and updates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from sweeprun.task.model.mirror import Symmetry
from sweeprun.train.tying import linear_layers, mirrored, twins_of

# A control's average may lie this share of the way from its middle to either end, at no cost.
_FREE_LEAN = 0.3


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


class Engine(PPO):
    """It saves a model.zip that opens in stock SB3, so all that an engine adds must be named in `unsaved`."""

    name: ClassVar[str]
    unsaved: ClassVar[tuple[str, ...]] = ("termination_cost", "saturation_cost", "cores", "unseen")
    termination_cost = saturation_cost = 0.0
    cores = 0  # that step its envs' `compiled` rules. With none, each env's own `step` is called
    unseen: Sequence[int] = ()  # the observation's columns on which the actor's weights are 0, and stay so
    column_names: dict[str, Any]  # saved, for a child: see inheritance.py

    @property
    def monitors(self) -> list[Any]:
        """Each env, in its `Monitor`."""
        return self.env.unwrapped.envs  # type: ignore[union-attr, no-any-return]

    @property
    def episodes(self) -> int:
        return sum(monitor.env.episodes for monitor in self.monitors)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self.unsaved]

    def set_costs(self, termination: float, saturation: float) -> None:
        self.termination_cost, self.saturation_cost = termination, saturation

    def begin_episodes(self) -> None:
        """Unless they are under way. With `collect`, `dump_logs` and `update`, this is one turn of `learn`."""
        self._setup_learn(0, reset_num_timesteps=False)
        self._forget_unseen()

    def hide_from_actor(self, columns: Sequence[int]) -> None:
        """It stays an ordinary MLP, so whoever loads or exports it needs to know nothing of this."""
        self.unseen = columns
        self._forget_unseen()
        self.tie_gradients(None)

    def _forget_unseen(self) -> None:
        """A parent may have seen more."""
        if self.unseen:
            linear_layers(self.policy)[0][0].weight.detach()[:, self.unseen] = 0

    def collect(self) -> None:
        assert self.env is not None
        self.collect_rollouts(self.env, self._init_callback(None), self.rollout_buffer, self.n_steps)

    def update(self, learning_rate: float) -> None:
        saved, self.lr_schedule = self.lr_schedule, lambda _: learning_rate
        self.train()
        self.lr_schedule = saved

    def running_stats(self) -> dict[str, Any]:
        """Each of its VecNormalize's running means, by name."""
        if (wrapper := self.get_vec_normalize_env()) is None:
            return {}
        seen = wrapper.obs_rms if wrapper.norm_obs else {}
        named = {f"obs.{key}": stats for key, stats in seen.items()} if isinstance(seen, dict) else {"obs": seen}
        return {**named, "return": wrapper.ret_rms}

    def get_normalization(self) -> dict[str, Any]:
        return {
            name: {field: np.asarray(getattr(stats, field)).tolist() for field in ("mean", "var", "count")}
            for name, stats in self.running_stats().items()
        }

    def set_normalization(self, saved: dict[str, Any]) -> None:
        for name, stats in self.running_stats().items():
            stats.mean, stats.var = np.array(saved[name]["mean"])[()], np.array(saved[name]["var"])[()]
            stats.count = saved[name]["count"]

    def tie_gradients(self, symmetry: Symmetry | None) -> None:
        """From now on, or with None no longer."""
        raise NotImplementedError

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
    _ties: Any = ()

    def tie_gradients(self, symmetry: Symmetry | None) -> None:
        for hook in self._ties:
            hook.remove()
        self._ties = [
            parameter.register_hook(lambda slope, twins=twins: (slope + mirrored(slope, *twins)) / 2)  # type: ignore[no-untyped-call]
            for parameter, *twins in (twins_of(self.policy, symmetry) if symmetry else ())
        ]
        if self.unseen:
            first, columns = linear_layers(self.policy)[0][0].weight, torch.tensor(self.unseen)
            self._ties.append(first.register_hook(lambda slope: slope.index_fill(1, columns, 0)))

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
        charged = [_ChargeTerminations(), *filter(None, [callback])]
        return super()._init_callback(charged if self.termination_cost else callback, progress_bar)


class _ChargeTerminations(BaseCallback):
    """Applies `termination_costs` to SB3's buffer, whose rewards already hold the time limits' bootstraps."""

    model: Engine

    def _on_rollout_start(self) -> None:
        self._rewards: list[Any] = []
        self._terminated: list[list[bool]] = []

    def _on_step(self) -> bool:
        self._rewards.append(self.locals["rewards"].astype(np.float32))
        ends = zip(self.locals["dones"], self.locals["infos"], strict=True)
        self._terminated.append([bool(done and not info.get("TimeLimit.truncated")) for done, info in ends])
        return True

    def _on_rollout_end(self) -> None:
        buffer, steps = self.model.rollout_buffer, self.model.termination_cost
        buffer.rewards -= termination_costs(np.array(self._rewards), np.array(self._terminated), steps)
        buffer.compute_returns_and_advantage(last_values=self.locals["values"], dones=self.locals["dones"])
