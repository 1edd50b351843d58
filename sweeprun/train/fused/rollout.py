"""Collecting a rollout, as in SB3's `collect_rollouts` and `VecNormalize`: all but the env's own step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeprun.train.fused.compiler import kernel
from sweeprun.train.fused.network import ONE, ZERO, Doubles, Floats, forward, outputs_of
from sweeprun.train.fused.policy import FlatPolicy
from sweeprun.train.fused.update import Samples, invert_std, log_probability

Flags = NDArray[np.bool_]


class Rollout(NamedTuple):
    """Indexed by env, then step: flattened, that is SB3's order of samples."""

    observations: Floats
    actions: Floats  # unclipped
    means: Floats
    rewards: Floats
    dones: Flags
    timed_out: Flags
    final_observations: Floats  # written only where an episode timed out
    noise: Floats  # by step, then env, as it is drawn
    std: Floats
    action_low: Floats
    action_high: Floats
    latest: Floats  # each env's observation now, as the policy sees it


class Exchange(NamedTuple):
    """One step of every env: the actions for them, and what they answer."""

    actions: Floats  # clipped
    observations: Doubles  # after the reset, where an episode ended
    final_observations: Doubles  # before it
    rewards: Doubles
    terminated: Flags
    truncated: Flags


class RunningStats(NamedTuple):
    mean: Doubles
    variance: Doubles
    weight: Doubles  # one element: how many samples they hold


class Normalizer(NamedTuple):
    enabled: bool
    observations: RunningStats
    returns: RunningStats
    running_returns: Doubles  # a row of one for each env
    gamma: float
    epsilon: float
    clip_observation: float
    clip_reward: float


@kernel
def clip(value: float, low: float, high: float) -> float:
    """A NaN stays one."""
    return low if value < low else high if value > high else value


@kernel
def act(policy: FlatPolicy, rollout: Rollout, exchange: Exchange, step: int) -> None:
    forward(policy.actor, policy.parameters, rollout.latest)
    means = outputs_of(policy.actor, rollout.latest.shape[0])
    for env in range(means.shape[0]):
        for i in range(rollout.latest.shape[1]):
            rollout.observations[env, step, i] = rollout.latest[env, i]
        for i in range(means.shape[1]):
            action = means[env, i] + rollout.noise[step, env, i] * rollout.std[i]
            rollout.means[env, step, i], rollout.actions[env, step, i] = means[env, i], action
            exchange.actions[env, i] = clip(action, rollout.action_low[i], rollout.action_high[i])


@kernel
def mean_action(policy: FlatPolicy, observation: Floats, action: Floats) -> None:
    forward(policy.actor, policy.parameters, observation)
    means = outputs_of(policy.actor, 1)
    for i in range(action.size):
        action[i] = means[0, i]


@kernel
def _merge(stats: RunningStats, batch: Doubles) -> None:
    rows, count = batch.shape[0], stats.weight[0]
    total = count + rows
    for i in range(batch.shape[1]):
        mean = variance = 0.0
        for row in range(rows):
            mean += batch[row, i]
        mean /= rows
        for row in range(rows):
            variance += (batch[row, i] - mean) ** 2
        delta = mean - stats.mean[i]
        stats.mean[i] += delta * rows / total
        squares = stats.variance[i] * count + variance / rows * rows + delta * delta * count * rows / total
        stats.variance[i] = squares / total
    stats.weight[0] = total


@kernel
def _normalize(normalizer: Normalizer, observation: Doubles, out: Floats) -> None:
    stats, limit = normalizer.observations, normalizer.clip_observation
    for i in range(observation.size):
        value = observation[i]
        if normalizer.enabled:
            value = clip((value - stats.mean[i]) / math.sqrt(stats.variance[i] + normalizer.epsilon), -limit, limit)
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
        _normalize(normalizer, exchange.observations[env], rollout.latest[env])
        reward: float = np.float64(np.float32(exchange.rewards[env]))  # a VecEnv keeps rewards as float32
        if normalizer.enabled:
            spread = math.sqrt(normalizer.returns.variance[0] + normalizer.epsilon)
            reward = clip(reward / spread, -normalizer.clip_reward, normalizer.clip_reward)
        rollout.rewards[env, step] = reward
        rollout.dones[env, step] = exchange.terminated[env] or exchange.truncated[env]
        rollout.timed_out[env, step] = exchange.truncated[env] and not exchange.terminated[env]
        if rollout.timed_out[env, step]:
            _normalize(normalizer, exchange.final_observations[env], rollout.final_observations[env, step])
        if rollout.dones[env, step]:
            running[env, 0] = 0.0


@kernel
def _value_of(policy: FlatPolicy, observations: Floats, row: int) -> np.float32:
    forward(policy.critic, policy.parameters, observations[row : row + 1])
    return np.float32(outputs_of(policy.critic, 1)[0, 0])


@kernel
def score_rollout(policy: FlatPolicy, rollout: Rollout, samples: Samples, batch_rows: int, inverse_std: Floats) -> None:
    """Values and log-probabilities. The weights stand still during a rollout, so these can wait until its end."""
    for start in range(0, samples.values.size, batch_rows):
        observations = samples.observations[start : start + batch_rows]
        forward(policy.critic, policy.parameters, observations)
        values = outputs_of(policy.critic, observations.shape[0])
        for row in range(values.shape[0]):
            samples.values[start + row] = values[row, 0]
    invert_std(policy, inverse_std)
    n_envs, n_steps = rollout.rewards.shape
    for env in range(n_envs):
        for step in range(n_steps):
            samples.log_probs[env * n_steps + step] = log_probability(
                rollout.actions[env, step], rollout.means[env, step], policy.parameters, inverse_std
            )


@kernel
def gae(policy: FlatPolicy, rollout: Rollout, samples: Samples, gamma: float, gae_lambda: float) -> None:
    n_envs, n_steps = rollout.rewards.shape
    discount, decay = np.float32(gamma), np.float32(gamma * gae_lambda)
    for env in range(n_envs):
        next_value, advantage = _value_of(policy, rollout.latest, env), ZERO
        for step in range(n_steps - 1, -1, -1):
            row, reward = env * n_steps + step, rollout.rewards[env, step]
            if rollout.timed_out[env, step]:
                reward += discount * _value_of(policy, rollout.final_observations[env], step)
            goes_on = ZERO if rollout.dones[env, step] else ONE
            advantage = reward + discount * next_value * goes_on - samples.values[row] + decay * goes_on * advantage
            samples.advantages[row], samples.returns[row] = advantage, advantage + samples.values[row]
            next_value = samples.values[row]
