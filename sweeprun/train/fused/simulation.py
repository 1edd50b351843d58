"""The compiled stepping loop. One kernel plays every task, from a description of it as data."""

import math
from typing import NamedTuple

import numpy as np

from sweeprun.train.fused import native
from sweeprun.train.fused.compiler import kernel
from sweeprun.train.fused.native import doubles_at, ints_at
from sweeprun.train.fused.network import Doubles, Integers
from sweeprun.train.fused.policy import FlatPolicy
from sweeprun.train.fused.rollout import Exchange, Normalizer, Rollout, absorb, act, clip

# Each thread's counter has a cache line to itself.
COUNTER_STRIDE = 8


class Bounded(NamedTuple):
    """Numbers in MjData, each by its index from qpos[0], with a range for each."""

    at: Integers
    low: Doubles
    high: Doubles


class Weighted(NamedTuple):
    at: Integers
    weights: Doubles


class Task(NamedTuple):
    frame_skip: int
    episode_steps: int
    then_kinematics: bool
    then_contact_forces: bool
    ctrl: Weighted  # ctrl = centre + weight * action
    ctrl_centre: Doubles
    observation: Bounded  # clipped to the ranges
    # reward = forward_weight * (change in x) / forward_divisor + healthy_reward - costs
    x: Weighted
    forward_weight: float
    forward_divisor: float
    healthy_reward: float
    ctrl_cost_weight: float
    ctrl_cost_in_float32: bool
    contacts: Bounded  # clipped to the ranges, squared and summed
    contact_cost_weight: float
    contact_cost_low: float
    contact_cost_high: float
    healthy: Bounded  # while all are within their ranges
    height: Weighted  # and this is at least min_height
    min_height: float
    ends_when_unhealthy: bool
    initial_state: Doubles  # qpos, then qvel
    state_at: Integers
    n_positions: int
    reset_noise: float
    normal_velocity_noise: bool
    max_squared_state: float


class Envs(NamedTuple):
    """Addresses and running totals, one for each env."""

    models: Integers
    datas: Integers
    memories: Integers  # of qpos[0]
    generators: Integers
    blow_up_counters: Integers  # three for each env
    elapsed_steps: Integers
    scores: Doubles
    unstable_steps: Integers
    ended_scores: Doubles  # by step, then env; written where an episode ended
    ended_lengths: Integers
    claimed: Integers  # a row for each env: how many of its steps a thread has taken on


@kernel
def _weighted_sum(terms: Weighted, memory: int) -> float:
    total = 0.0
    for i in range(terms.at.size):
        total += terms.weights[i] * doubles_at(memory)[terms.at[i]]
    return total


@kernel
def _observe(task: Task, memory: int, out: Doubles) -> None:
    seen = task.observation
    for i in range(out.size):
        out[i] = clip(doubles_at(memory)[seen.at[i]], seen.low[i], seen.high[i])


@kernel
def _is_healthy(task: Task, memory: int) -> bool:
    for i in range(task.healthy.at.size):
        if not task.healthy.low[i] <= doubles_at(memory)[task.healthy.at[i]] <= task.healthy.high[i]:
            return False
    return not _weighted_sum(task.height, memory) < task.min_height


@kernel
def _blew_up(task: Task, envs: Envs, env: int) -> bool:
    for counter in envs.blow_up_counters[env]:
        if ints_at(counter)[0]:
            return True
    size = 0.0
    for index in task.state_at:
        size += doubles_at(envs.memories[env])[index] ** 2
    return math.isnan(size) or size > task.max_squared_state


@kernel
def _costs(task: Task, memory: int, action: np.ndarray) -> float:
    single, double = np.float32(0), 0.0
    for value in action:
        single += value * value
        double += np.float64(value) * np.float64(value)
    # gymnasium squares the float32 action as it is.
    ctrl = np.float32(task.ctrl_cost_weight) * single if task.ctrl_cost_in_float32 else task.ctrl_cost_weight * double
    squares = 0.0
    for i in range(task.contacts.at.size):
        squares += clip(doubles_at(memory)[task.contacts.at[i]], task.contacts.low[i], task.contacts.high[i]) ** 2
    return float(ctrl) + clip(task.contact_cost_weight * squares, task.contact_cost_low, task.contact_cost_high)


@kernel
def _reset(task: Task, envs: Envs, env: int) -> None:
    """Draws from the env's own generator, as its `reset` would."""
    native.mj_reset_data(envs.models[env], envs.datas[env])
    generator, scale = envs.generators[env], task.reset_noise
    for i in range(task.state_at.size):
        if task.normal_velocity_noise and i >= task.n_positions:
            noise = scale * native.draw_normal(generator)
        else:
            noise = -scale + 2 * scale * native.draw_uniform(generator)
        doubles_at(envs.memories[env])[task.state_at[i]] = task.initial_state[i] + noise
    native.mj_forward(envs.models[env], envs.datas[env])
    envs.elapsed_steps[env], envs.scores[env] = 0, 0.0


@kernel
def step_env(task: Task, envs: Envs, exchange: Exchange, env: int, step: int) -> None:
    model, data, memory, action = envs.models[env], envs.datas[env], envs.memories[env], exchange.actions[env]
    x_before = _weighted_sum(task.x, memory)
    for i in range(action.size):
        doubles_at(memory)[task.ctrl.at[i]] = task.ctrl_centre[i] + task.ctrl.weights[i] * action[i]
    for _ in range(task.frame_skip):
        native.mj_step(model, data)
    if task.then_kinematics:
        native.mj_kinematics(model, data)
    if task.then_contact_forces:
        native.mj_rne_post_constraint(model, data)

    if _blew_up(task, envs, env):
        envs.unstable_steps[env] += 1
        reward, terminated = 0.0, True
    else:
        healthy = _is_healthy(task, memory)
        speed = (_weighted_sum(task.x, memory) - x_before) / task.forward_divisor
        reward = task.forward_weight * speed + healthy * task.healthy_reward - _costs(task, memory, action)
        terminated = task.ends_when_unhealthy and not healthy
    envs.elapsed_steps[env] += 1
    envs.scores[env] += reward
    truncated = envs.elapsed_steps[env] >= task.episode_steps
    exchange.rewards[env], exchange.terminated[env], exchange.truncated[env] = reward, terminated, truncated
    if terminated or truncated:
        envs.ended_scores[step, env], envs.ended_lengths[step, env] = (
            envs.scores[env],
            envs.elapsed_steps[env],
        )
        _observe(task, memory, exchange.final_observations[env])
        _reset(task, envs, env)
    _observe(task, memory, exchange.observations[env])


@kernel
def _await(counter: int, step: int) -> None:
    # A step lasts microseconds, too short to sleep through.
    while native.load_acquire(counter) <= step:
        native.sched_yield()


@kernel
def step_chunk(task: Task, envs: Envs, exchange: Exchange, chunk: int, n_chunks: int, step: int) -> None:
    """Steps its own envs, then helps with the others' from the far end: an env with many contacts is slow."""
    n_envs = envs.models.size
    first, end = chunk * n_envs // n_chunks, (chunk + 1) * n_envs // n_chunks
    for turn in range(n_envs):
        env = first + turn if first + turn < end else (end - turn - 1) % n_envs
        if native.swap(envs.claimed[env].ctypes.data, step + 1) <= step:
            step_env(task, envs, exchange, env, step)


@kernel
def collect(
    policy: FlatPolicy,
    normalizer: Normalizer,
    rollout: Rollout,
    exchange: Exchange,
    task: Task,
    envs: Envs,
    counters: Integers,
) -> None:
    """A whole rollout. This thread steps chunk 0; each further row of `counters` has a thread in `assist`."""
    n_chunks = counters.shape[0]
    for step in range(rollout.rewards.shape[1]):
        act(policy, rollout, exchange, step)
        native.store_release(counters[0].ctypes.data, step + 1)
        step_chunk(task, envs, exchange, 0, n_chunks, step)
        for chunk in range(1, n_chunks):
            _await(counters[chunk].ctypes.data, step)
        absorb(normalizer, rollout, exchange, step)


@kernel
def assist(task: Task, envs: Envs, exchange: Exchange, counters: Integers, chunk: int, n_steps: int) -> None:
    for step in range(n_steps):
        _await(counters[0].ctypes.data, step)
        step_chunk(task, envs, exchange, chunk, counters.shape[0], step)
        native.store_release(counters[chunk].ctypes.data, step + 1)
