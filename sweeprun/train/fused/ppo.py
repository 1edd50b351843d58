"""Stable-Baselines3's PPO, with its rollouts and updates done by the kernels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from sweeprun.task.model.mirror import Symmetry
from sweeprun.task.runtime import Runtime
from sweeprun.train.engine import Engine, free_ranges, termination_costs
from sweeprun.train.fused.network import Floats, aligned_zeros
from sweeprun.train.fused.policy import PolicyCopy
from sweeprun.train.fused.rollout import Normalizer, Rollout, RunningStats, gae, mean_action, score_rollout
from sweeprun.train.fused.steppers import CompiledStepper, PythonStepper, compile_rules, disagreement, new_exchange
from sweeprun.train.fused.update import Losses, Samples, UpdateSettings, train_epoch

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


class Workspace:
    """The arrays that the kernels work in."""

    def __init__(self, model: Any) -> None:
        n_envs, n_steps, space = model.n_envs, model.n_steps, model.action_space
        n_observations, n_actions = math.prod(model.observation_space.shape), space.low.size
        self.batch_rows = min(model.batch_size, n_envs * n_steps)
        self.copy = PolicyCopy(model.policy, max(self.batch_rows, n_envs))
        self.ties = self.copy.ties(None)
        self.inverse_std, self.free_ranges = aligned_zeros(n_actions), free_ranges(space)
        self.samples, self.batch = (
            Samples(aligned_zeros(rows, n_observations), aligned_zeros(rows, n_actions), *aligned_zeros(4, rows))
            for rows in (n_envs * n_steps, self.batch_rows)
        )
        self.exchange = new_exchange(n_envs, n_observations, n_actions)
        self.rollout = Rollout(
            observations=self.samples.observations.reshape(n_envs, n_steps, -1),
            actions=self.samples.actions.reshape(n_envs, n_steps, -1),
            means=aligned_zeros(n_envs, n_steps, n_actions),
            rewards=aligned_zeros(n_envs, n_steps),
            dones=np.zeros((n_envs, n_steps), np.bool_),
            timed_out=np.zeros((n_envs, n_steps), np.bool_),
            final_observations=aligned_zeros(n_envs, n_steps, n_observations),
            noise=aligned_zeros(n_steps, n_envs, n_actions),
            std=aligned_zeros(n_actions),
            action_low=space.low.astype(np.float32).ravel(),
            action_high=space.high.astype(np.float32).ravel(),
            latest=aligned_zeros(n_envs, n_observations),
        )


def _read_normalizer(wrapper: Any, n_envs: int) -> Normalizer:
    if wrapper is None:
        unused = RunningStats(*np.zeros((3, 1)))
        return Normalizer(False, unused, unused, np.zeros((n_envs, 1)), 0.0, 0.0, 0.0, 0.0)
    observations, returns = (
        RunningStats(*(np.array(value, np.float64).ravel() for value in (stats.mean, stats.var, stats.count)))
        for stats in (wrapper.obs_rms, wrapper.ret_rms)
    )
    constants = map(float, (wrapper.gamma, wrapper.epsilon, wrapper.clip_obs, wrapper.clip_reward))
    return Normalizer(True, observations, returns, wrapper.returns.reshape(-1, 1), *constants)


def _write_normalizer(normalizer: Normalizer, wrapper: VecNormalize) -> None:
    theirs: Any
    for ours, theirs in ((normalizer.observations, wrapper.obs_rms), (normalizer.returns, wrapper.ret_rms)):
        shape = np.shape(theirs.mean)
        theirs.mean, theirs.var = ours.mean.reshape(shape)[()], ours.variance.reshape(shape)[()]
        theirs.count = float(ours.weight[0])


class FusedPPO(Engine):
    """For Box spaces, in a DummyVecEnv that may be inside a VecNormalize. Callbacks run only between rollouts."""

    name, unsaved = "fused", (*Engine.unsaved, "_workspace", "_stepper", "_runtime")
    _workspace: Workspace
    _stepper: PythonStepper | CompiledStepper

    def _setup_model(self) -> None:
        super()._setup_model()
        self._workspace = Workspace(self)
        self._stepper = PythonStepper(self.monitors)

    def compile_envs(self, runtime: Runtime[Any], cores: int = 1) -> str | None:
        """Before training: step the envs compiled if that gives what they give. Else, says why not."""
        rules = compile_rules(runtime, self.monitors[0])
        if rules is None:
            return "it is wrapped or is no built-in env"
        if differing := disagreement(self.monitors[0], rules):
            return f"its {differing} differ from those of sweeprun's compiled copy"
        self._stepper = CompiledStepper(self.monitors, rules, cores)
        self._runtime = runtime
        self.physics_changed()
        return None

    def tie_gradients(self, symmetry: Symmetry | None) -> None:
        self._workspace.ties = self._workspace.copy.ties(symmetry)

    def physics_changed(self) -> None:
        if isinstance(self._stepper, CompiledStepper):
            self._stepper.use_rules([compile_rules(self._runtime, monitor) for monitor in self.monitors])

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        callback.on_rollout_start()
        work, wrapper = self._workspace, self._vec_normalize_env
        policy, rollout = work.copy.flat, work.rollout
        work.copy.read_weights()
        rollout.std[:] = self.policy.log_std.detach().exp().numpy()
        rollout.latest[:] = np.reshape(self._last_obs, rollout.latest.shape)  # type: ignore[arg-type]
        draw_noise(rollout.noise)
        normalizer = _read_normalizer(wrapper, self.n_envs)

        ended = self._stepper.collect(policy, normalizer, rollout, work.exchange)

        if self.termination_cost:
            terminated = rollout.dones & ~rollout.timed_out
            rollout.rewards[:] -= termination_costs(rollout.rewards, terminated, self.termination_cost)
        score_rollout(policy, rollout, work.samples, work.batch_rows, work.inverse_std)
        gae(policy, rollout, work.samples, float(self.gamma), float(self.gae_lambda))
        if wrapper is not None:
            _write_normalizer(normalizer, wrapper)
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
            free_ranges=self._workspace.free_ranges,
            ties=self._workspace.ties,
        )

    def train(self) -> None:
        self._update_learning_rate(self.policy.optimizer)
        work, settings, epochs = self._workspace, self.update_settings(), []
        copy, rows = work.copy, len(work.samples.values)
        copy.read_optimizer()
        for _ in range(self.n_epochs):
            log = np.empty((-(-rows // work.batch_rows), len(Losses._fields)), np.float32)
            order = np.random.permutation(rows)
            seen, stopped = train_epoch(
                copy.flat, copy.adam, work.samples, order, work.batch, settings, work.inverse_std, log
            )
            epochs.append(log[:seen])
            self._n_updates += 1
            if stopped:
                break
        copy.write_back()
        self._log_update(epochs, settings)

    def _log_update(self, epochs: list[Floats], settings: UpdateSettings) -> None:
        mean, last = Losses(*np.concatenate(epochs).mean(axis=0)), Losses(*epochs[-1][-1])
        samples, record = self._workspace.samples, self.logger.record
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
        work, shape = self._workspace, self.action_space.shape or ()
        wrapper: Any = self.get_vec_normalize_env()
        spread = wrapper and np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
        work.copy.read_weights()
        action = np.empty_like(work.rollout.std)

        def predict(observation: Any) -> Floats:
            if wrapper:
                limit = wrapper.clip_obs
                observation = np.minimum(np.maximum((observation - wrapper.obs_rms.mean) / spread, -limit), limit)
            mean_action(work.copy.flat, np.array(observation, np.float32).reshape(1, -1), action)
            return np.minimum(np.maximum(action, work.rollout.action_low), work.rollout.action_high).reshape(shape)

        return predict

    def load_remaining_kernels(self) -> None:
        """Those that a compiled one-core run never calls from Python."""
        work, normalizer = self._workspace, _read_normalizer(None, self.n_envs)
        PythonStepper(self.monitors).collect(work.copy.flat, normalizer, work.rollout, work.exchange)
        if isinstance(self._stepper, CompiledStepper):
            self._stepper.load_assist(work.exchange)
