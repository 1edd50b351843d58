"""Collecting a rollout, as in SB3's `collect_rollouts` and `VecNormalize`: all but the env's own step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeprun.task.kernels.compiled import register_kernels
from sweeprun.task.kernels.primitives import Doubles, clip
from sweeprun.train.fused.compiler import kernel
from sweeprun.train.fused.network import ONE, ZERO, Floats, forward, outputs_of
from sweeprun.train.fused.policy import FlatPolicy
from sweeprun.train.fused.update import Samples, log_probability

Flags = NDArray[np.bool_]
register_kernels()


class Rollout(NamedTuple):
    samples: Samples
    rewards: Floats  # by env, then step
    terminated: Flags
    dones: Flags
    final_observations: Floats  # they count only where an episode timed out
    noise: Floats  # by step, then env, as it is drawn
    std: Floats
    action_range: Floats  # a row of lows and one of highs
    latest: Floats  # each env's observation now, as the policy sees it


class Exchange(NamedTuple):
    """One step of every env: the actions for them, and what they answer."""

    actions: Floats  # clipped
    observations: Doubles  # after the reset, where an episode ended
    final_observations: Doubles  # before it
    rewards: Doubles
    terminated: Flags
    truncated: Flags


class Normalizer(NamedTuple):
    enabled: bool
    observations: Doubles  # running statistics: a row of means, one of variances and one of counts
    returns: Doubles
    running_returns: Doubles  # a row of one for each env
    gamma: float = 0.0
    epsilon: float = 0.0
    clip_observation: float = 0.0
    clip_reward: float = 0.0


@kernel
def act(policy: FlatPolicy, rollout: Rollout, exchange: Exchange, step: int) -> None:
    samples, (n_envs, n_steps) = rollout.samples, rollout.rewards.shape
    forward(policy.actor, policy.parameters, rollout.latest)
    means = outputs_of(policy.actor, n_envs)
    for env in range(n_envs):
        row = env * n_steps + step
        for i in range(rollout.latest.shape[1]):
            samples.observations[row, i] = rollout.latest[env, i]
        for i in range(means.shape[1]):
            samples.actions[row, i] = action = means[env, i] + rollout.noise[step, env, i] * rollout.std[i]
            exchange.actions[env, i] = clip(action, rollout.action_range[0, i], rollout.action_range[1, i])
        samples.log_probs[row] = log_probability(
            samples.actions[row], means[env], policy.parameters, policy.inverse_std
        )


@kernel
def _merge(stats: Doubles, batch: Doubles) -> None:
    rows = batch.shape[0]
    for i in range(batch.shape[1]):
        mean = variance = 0.0
        for row in range(rows):
            mean += batch[row, i]
        mean /= rows
        for row in range(rows):
            variance += (batch[row, i] - mean) ** 2
        delta, count, total = mean - stats[0, i], stats[2, i], stats[2, i] + rows
        squares = stats[1, i] * count + variance / rows * rows + delta * delta * count * rows / total
        stats[0, i], stats[1, i], stats[2, i] = stats[0, i] + delta * rows / total, squares / total, total


@kernel
def normalize(normalizer: Normalizer, observation: Doubles, out: Floats) -> None:
    stats, limit = normalizer.observations, normalizer.clip_observation
    for i in range(observation.size):
        value = observation[i]
        if normalizer.enabled:
            value = clip((value - stats[0, i]) / math.sqrt(stats[1, i] + normalizer.epsilon), -limit, limit)
        out[i] = value


@kernel
def absorb(normalizer: Normalizer, rollout: Rollout, exchange: Exchange, step: int) -> None:
    """Take in what the envs answered."""
    running = normalizer.running_returns
    if normalizer.enabled:
        _merge(normalizer.observations, exchange.observations)
        for env in range(running.shape[0]):
            running[env, 0] = running[env, 0] * normalizer.gamma + np.float32(exchange.rewards[env])
        _merge(normalizer.returns, running)
    for env in range(running.shape[0]):
        normalize(normalizer, exchange.observations[env], rollout.latest[env])
        reward: float = np.float64(np.float32(exchange.rewards[env]))  # a VecEnv keeps rewards as float32
        if normalizer.enabled:
            spread = math.sqrt(normalizer.returns[1, 0] + normalizer.epsilon)
            reward = clip(reward / spread, -normalizer.clip_reward, normalizer.clip_reward)
        rollout.rewards[env, step], rollout.terminated[env, step] = reward, exchange.terminated[env]
        rollout.dones[env, step] = exchange.terminated[env] or exchange.truncated[env]
        if rollout.dones[env, step]:
            normalize(normalizer, exchange.final_observations[env], rollout.final_observations[env, step])
            running[env, 0] = 0.0


@kernel
def gae(rollout: Rollout, last_values: Floats, gamma: float, gae_lambda: float) -> None:
    samples, (n_envs, n_steps) = rollout.samples, rollout.rewards.shape
    discount, decay = np.float32(gamma), np.float32(gamma * gae_lambda)
    for env in range(n_envs):
        next_value, advantage = last_values[env], ZERO
        for step in range(n_steps - 1, -1, -1):
            row, reward = env * n_steps + step, rollout.rewards[env, step]
            goes_on = ZERO if rollout.dones[env, step] else ONE
            advantage = reward + discount * next_value * goes_on - samples.values[row] + decay * goes_on * advantage
            samples.advantages[row], samples.returns[row] = advantage, advantage + samples.values[row]
            next_value = samples.values[row]
