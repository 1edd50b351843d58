"""PPO's update, as in SB3's `PPO.train`."""

import math
from typing import NamedTuple

import numpy as np

from sweeprun.train.fused.compiler import kernel, vectorised_kernel
from sweeprun.train.fused.network import ONE, ZERO, Floats, backward, forward, output_deltas, outputs_of
from sweeprun.train.fused.policy import FlatPolicy, Ties

_HALF_LOG_2_PI = 0.5 * math.log(2 * math.pi)
# A moment that only decays would end as a denormal, and those are a hundred times slower to work with.
_NEGLIGIBLE = np.float32(1e-30)


class Samples(NamedTuple):
    """One row for each step: by env, then step, as in SB3."""

    observations: Floats
    actions: Floats
    log_probs: Floats
    values: Floats
    advantages: Floats
    returns: Floats


class UpdateSettings(NamedTuple):
    learning_rate: float
    batch_size: int
    clip_range: float
    clip_range_vf: float  # infinite for none
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    target_kl: float  # infinite for none
    normalize_advantage: bool
    beta1: float
    beta2: float
    adam_eps: float
    saturation_cost: float
    free_ranges: Floats
    ties: Ties


class Losses(NamedTuple):
    policy: float
    value: float
    entropy: float
    approx_kl: float
    clip_fraction: float


@vectorised_kernel
def log_probability(action: Floats, mean: Floats, log_std: Floats, inverse_std: Floats) -> float:
    total = 0.0
    for i in range(action.size):
        z = (action[i] - mean[i]) * inverse_std[i]
        total -= 0.5 * z * z + log_std[i] + _HALF_LOG_2_PI
    return total


@vectorised_kernel
def invert_std(policy: FlatPolicy) -> None:
    for i in range(policy.inverse_std.size):
        policy.inverse_std[i] = math.exp(-policy.parameters[i])


@vectorised_kernel
def _standardise(values: Floats) -> None:
    mean = squares = 0.0
    for i in range(values.size):
        mean += values[i] / values.size
    for i in range(values.size):
        squares += (values[i] - mean) ** 2
    spread = math.sqrt(squares / (values.size - 1)) + 1e-8
    for i in range(values.size):
        values[i] = (values[i] - mean) / spread


@kernel
def _charge_saturation(means: Floats, free: Floats, cost: float, deltas: Floats) -> None:
    """As `StockPPO` does."""
    rows, actions = means.shape
    for i in range(actions):
        average = 0.0
        for row in range(rows):
            average += means[row, i] / rows
        lean = average - min(max(average, free[2, i]), free[3, i])
        for row in range(rows):
            excess = means[row, i] - min(max(means[row, i], free[0, i]), free[1, i])
            deltas[row, i] += 2 * cost / rows * (excess + lean)


@vectorised_kernel
def ppo_loss_gradient(policy: FlatPolicy, samples: Samples, start: int, settings: UpdateSettings) -> Losses:
    """Over the minibatch that begins at `start`."""
    batch, rows = slice(start, start + settings.batch_size), min(settings.batch_size, samples.values.size - start)
    observations, actions, advantages = samples.observations[batch], samples.actions[batch], samples.advantages[batch]
    log_std, inverse_std, gradient = policy.parameters, policy.inverse_std, policy.gradient
    forward(policy.actor, policy.parameters, observations)
    forward(policy.critic, policy.parameters, observations)
    means, values = outputs_of(policy.actor, rows), outputs_of(policy.critic, rows)
    mean_deltas, value_deltas = output_deltas(policy.actor, rows), output_deltas(policy.critic, rows)
    if settings.normalize_advantage and rows > 1:
        _standardise(advantages)
    invert_std(policy)

    entropy = 0.0
    for i in range(inverse_std.size):
        entropy += 0.5 + _HALF_LOG_2_PI + log_std[i]
        gradient[i] = -settings.ent_coef

    policy_loss = value_loss = approx_kl = clipped_rows = 0.0
    for row in range(rows):
        log_ratio = log_probability(actions[row], means[row], log_std, inverse_std) - samples.log_probs[start + row]
        ratio, advantage = math.exp(log_ratio), advantages[row]
        clipped_ratio = min(max(ratio, 1 - settings.clip_range), 1 + settings.clip_range)
        unclipped_counts = advantage * ratio <= advantage * clipped_ratio
        policy_loss -= advantage * (ratio if unclipped_counts else clipped_ratio)
        approx_kl += ratio - 1 - log_ratio
        clipped_rows += ratio != clipped_ratio
        slope = np.float32(-advantage * ratio / rows) if unclipped_counts else ZERO
        for i in range(inverse_std.size):
            z = (actions[row, i] - means[row, i]) * inverse_std[i]
            mean_deltas[row, i] = slope * z * inverse_std[i]
            gradient[i] += slope * (z * z - ONE)

        value, before = values[row, 0], samples.values[start + row]
        held = abs(value - before) > settings.clip_range_vf
        if held:
            value = before + math.copysign(settings.clip_range_vf, value - before)
        error = value - samples.returns[start + row]
        value_loss += error * error
        value_deltas[row, 0] = 0.0 if held else 2 * settings.vf_coef * error / rows

    if settings.saturation_cost:
        _charge_saturation(means, settings.free_ranges, settings.saturation_cost, mean_deltas)
    backward(policy.actor, policy.parameters, observations, gradient)
    backward(policy.critic, policy.parameters, observations, gradient)
    return Losses(policy_loss / rows, value_loss / rows, -entropy, approx_kl / rows, clipped_rows / rows)


@vectorised_kernel
def clip_grad_norm(gradient: Floats, max_norm: float) -> float:
    """The factor by which to scale the gradient."""
    squares = ZERO
    for i in range(gradient.size):
        squares += gradient[i] * gradient[i]
    factor = max_norm / (math.sqrt(squares) + 1e-6)
    return 1.0 if factor > 1.0 else factor


@vectorised_kernel
def adam_step(policy: FlatPolicy, gradient_scale: float, settings: UpdateSettings) -> None:
    policy.steps[0] += 1
    step_size = np.float32(settings.learning_rate / (1 - settings.beta1 ** policy.steps[0]))
    correction = np.float32(1 / math.sqrt(1 - settings.beta2 ** policy.steps[0]))
    rate1, rate2 = np.float32(1 - settings.beta1), np.float32(1 - settings.beta2)
    scale, eps = np.float32(gradient_scale), np.float32(settings.adam_eps)
    for i in range(policy.parameters.size):
        slope = policy.gradient[i] * scale
        first = policy.first_moment[i] + rate1 * (slope - policy.first_moment[i])
        second = policy.second_moment[i] + rate2 * (slope * slope - policy.second_moment[i])
        first = ZERO if abs(first) < _NEGLIGIBLE else first
        second = ZERO if second < _NEGLIGIBLE else second
        policy.first_moment[i], policy.second_moment[i] = first, second
        policy.parameters[i] -= step_size * first / (np.sqrt(second) * correction + eps)


@kernel
def _tie(gradient: Floats, ties: Ties) -> None:
    firsts, seconds, signs = ties
    for i in range(firsts.size):
        first, second = np.uint64(firsts[i]), np.uint64(seconds[i])  # unsigned, so that numba does not wrap them
        mean = (gradient[first] + signs[i] * gradient[second]) * np.float32(0.5)
        gradient[first], gradient[second] = mean, signs[i] * mean


@kernel
def train_epoch(policy: FlatPolicy, shuffled: Samples, settings: UpdateSettings, log: Floats) -> tuple[int, bool]:
    """Logs each minibatch's `Losses`. Returns how many it saw, and whether `target_kl` stopped it."""
    for seen in range(len(log)):
        losses = ppo_loss_gradient(policy, shuffled, seen * settings.batch_size, settings)
        for column in range(len(losses)):
            log[seen, column] = losses[column]
        if losses.approx_kl > 1.5 * settings.target_kl:
            return seen + 1, True
        _tie(policy.gradient, settings.ties)
        adam_step(policy, clip_grad_norm(policy.gradient, settings.max_grad_norm), settings)
    return len(log), False
