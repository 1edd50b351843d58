"""Stable-Baselines3's PPO, with its rollouts and updates done by the kernels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import explained_variance

from sweeprun.task.model.mirror import Symmetry
from sweeprun.task.user.program import raise_failure
from sweeprun.train.engine import Engine, free_ranges, termination_costs
from sweeprun.train.fused.network import Floats, aligned_zeros, predict
from sweeprun.train.fused.policy import PolicyCopy
from sweeprun.train.fused.rollout import Exchange, Normalizer, Rollout, gae, normalize
from sweeprun.train.fused.simulation import collect_compiled, collect_in_python
from sweeprun.train.fused.update import Losses, Samples, UpdateSettings, invert_std, train_epoch

# From this many elements on, torch draws a contiguous tensor's normals by another algorithm.
_TORCH_BLOCK = 16


def draw_noise(noise: Floats) -> None:
    """The numbers that SB3 would draw, one (envs, actions) tensor for each step."""
    if noise[0].size < _TORCH_BLOCK:
        # A view with gaps keeps torch on the algorithm for small tensors.
        noise[...] = torch.empty(noise.size, 2)[:, 0].normal_().numpy().reshape(noise.shape)
    else:
        for row in torch.from_numpy(noise):
            row.normal_()


class FusedPPO(Engine):
    """For Box spaces, in a DummyVecEnv that may be inside a VecNormalize. Callbacks run only between rollouts."""

    name, unsaved = "fused", (*Engine.unsaved, "_copy", "_ties", "_rollout", "_exchange")

    def _setup_model(self) -> None:
        super()._setup_model()
        space: Any = self.action_space
        envs, steps, rows = self.n_envs, self.n_steps, self.n_envs * self.n_steps
        seen, actions = math.prod(self.observation_space.shape or ()), space.low.size
        self._copy = PolicyCopy(self.policy, max(min(self.batch_size, rows), envs))
        self.tie_gradients(None)
        self._rollout = Rollout(
            Samples(aligned_zeros(rows, seen), aligned_zeros(rows, actions), *aligned_zeros(4, rows)),
            rewards=aligned_zeros(envs, steps),
            terminated=np.zeros((envs, steps), bool),
            dones=np.zeros((envs, steps), bool),
            final_observations=aligned_zeros(envs, steps, seen),
            noise=aligned_zeros(steps, envs, actions),
            std=aligned_zeros(actions),
            action_range=free_ranges(space)[:2],
            latest=aligned_zeros(envs, seen),
        )
        answers: Any = *np.zeros((2, envs, seen)), np.zeros(envs), *np.zeros((2, envs), bool)
        self._exchange = Exchange(aligned_zeros(envs, actions), *answers)

    def tie_gradients(self, symmetry: Symmetry | None) -> None:
        self._ties = self._copy.ties(symmetry, self.unseen)

    def _normalizer(self) -> Normalizer:
        if (wrapper := self._vec_normalize_env) is None:
            return Normalizer(False, np.zeros((3, 1)), np.zeros((3, 1)), np.zeros((self.n_envs, 1)))
        observations, returns = (
            np.array(np.broadcast_arrays(stats.mean, stats.var, stats.count)).reshape(3, -1)
            for stats in self.running_stats().values()
        )
        constants = map(float, (wrapper.gamma, wrapper.epsilon, wrapper.clip_obs, wrapper.clip_reward))
        return Normalizer(True, observations, returns, wrapper.returns.reshape(-1, 1), *constants)

    def _values_of(self, observations: Floats) -> Floats:
        values = np.empty((len(observations), 1), np.float32)
        predict(self._copy.flat.critic, self._copy.flat.parameters, observations, values)
        return values[:, 0]

    def collect_rollouts(self, env: Any, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        callback.on_rollout_start()
        policy, rollout, normalizer = self._copy.flat, self._rollout, self._normalizer()
        self._copy.read()
        invert_std(policy)
        rollout.std[:] = self.policy.log_std.detach().exp().numpy()
        rollout.latest[:] = np.reshape(self._last_obs, rollout.latest.shape)  # type: ignore[arg-type]
        draw_noise(rollout.noise)

        work = policy, normalizer, rollout, self._exchange
        ended = (
            collect_compiled(self.monitors, work, self.cores) if self.cores else collect_in_python(self.monitors, work)
        )
        raise_failure()

        if self.termination_cost:
            rollout.rewards[:] -= termination_costs(rollout.rewards, rollout.terminated, self.termination_cost)
        # The weights stand still during a rollout, so values can wait until its end.
        timed_out = rollout.dones & ~rollout.terminated
        rollout.rewards[timed_out] += np.float32(self.gamma) * self._values_of(rollout.final_observations[timed_out])
        rollout.samples.values[:] = self._values_of(rollout.samples.observations)
        gae(rollout, self._values_of(rollout.latest), float(self.gamma), float(self.gae_lambda))

        for stats, rows in zip(
            self.running_stats().values(), (normalizer.observations, normalizer.returns), strict=False
        ):
            (stats.mean, stats.var, _), stats.count = rows.reshape(3, *np.shape(stats.mean)), float(rows[2, 0])
        self._update_info_buffer(ended, np.ones(len(ended), np.bool_))
        self._last_obs = rollout.latest.reshape(np.shape(self._last_obs)).copy()  # type: ignore[arg-type]
        self._last_episode_starts = rollout.dones[:, -1].copy()
        self.num_timesteps += rollout.rewards.size
        callback.on_rollout_end()
        return True

    def update_settings(self) -> UpdateSettings:
        progress, adam = self._current_progress_remaining, self.policy.optimizer.param_groups[0]
        clip_range: Any = self.clip_range
        clip_range_vf: Any = self.clip_range_vf
        return UpdateSettings(
            learning_rate=float(adam["lr"]),
            batch_size=self.batch_size,
            clip_range=float(clip_range(progress)),
            clip_range_vf=math.inf if clip_range_vf is None else float(clip_range_vf(progress)),
            ent_coef=float(self.ent_coef),
            vf_coef=float(self.vf_coef),
            max_grad_norm=float(self.max_grad_norm),
            target_kl=math.inf if self.target_kl is None else float(self.target_kl),
            normalize_advantage=bool(self.normalize_advantage),
            beta1=float(adam["betas"][0]),
            beta2=float(adam["betas"][1]),
            adam_eps=float(adam["eps"]),
            saturation_cost=float(self.saturation_cost),
            free_ranges=free_ranges(self.action_space),
            ties=self._ties,
        )

    def train(self) -> None:
        self._update_learning_rate(self.policy.optimizer)
        samples, settings, epochs = self._rollout.samples, self.update_settings(), []
        self._copy.read()
        for _ in range(self.n_epochs):
            order = np.random.permutation(samples.values.size)
            shuffled = Samples._make(each.take(order, axis=0) for each in samples)
            log = np.empty((math.ceil(order.size / self.batch_size), len(Losses._fields)), np.float32)
            seen, stopped = train_epoch(self._copy.flat, shuffled, settings, log)
            epochs.append(log[:seen])
            self._n_updates += 1
            if stopped:
                break
        self._copy.write_back()
        self._log_update(epochs, settings)

    def _log_update(self, epochs: list[Floats], settings: UpdateSettings) -> None:
        mean, last = Losses(*np.concatenate(epochs).mean(axis=0)), Losses(*epochs[-1][-1])
        samples, record = self._rollout.samples, self.logger.record
        record("train/entropy_loss", mean.entropy)
        record("train/policy_gradient_loss", mean.policy)
        record("train/value_loss", mean.value)
        record("train/approx_kl", Losses(*epochs[-1].mean(axis=0)).approx_kl)
        record("train/clip_fraction", mean.clip_fraction)
        record("train/loss", last.policy + self.ent_coef * last.entropy + self.vf_coef * last.value)
        record("train/explained_variance", explained_variance(samples.values, samples.returns))
        record("train/std", self.policy.log_std.detach().exp().mean().item())
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/clip_range", settings.clip_range)
        if self.clip_range_vf is not None:
            record("train/clip_range_vf", settings.clip_range_vf)

    def deterministic_policy(self) -> Callable[[Any], Floats]:
        """Without torch's cost for each call."""
        self._copy.read()
        policy, normalizer, action = self._copy.flat, self._normalizer(), np.empty_like(self._exchange.actions[:1])
        seen, shape = np.empty_like(self._rollout.latest[:1]), self.action_space.shape or ()
        low, high = self._rollout.action_range

        def act(observation: Any) -> Any:
            normalize(normalizer, np.asarray(observation, float).ravel(), seen[0])
            predict(policy.actor, policy.parameters, seen, action)
            return np.minimum(np.maximum(action, low), high).reshape(shape)

        return act
