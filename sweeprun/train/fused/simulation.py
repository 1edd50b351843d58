"""The compiled stepping loop. It guards the physics and keeps the episodes' books, for any task's rules."""

import math
from typing import NamedTuple

from sweeprun.task.envs.guard import MAX_SQUARED_STATE
from sweeprun.task.kernels.compiled import ADVANCE, OBSERVE, RESET, REWARD, as_doubles, as_int32s, call_rules
from sweeprun.train.fused import native
from sweeprun.train.fused.compiler import kernel
from sweeprun.train.fused.network import Doubles, Integers
from sweeprun.train.fused.policy import FlatPolicy
from sweeprun.train.fused.rollout import Exchange, Normalizer, Rollout, absorb, act

# Each thread's counter has a cache line to itself.
COUNTER_STRIDE = 8


class CompiledTask(NamedTuple):
    function: int  # the addresses of a `CompiledRules`
    rules: Integers  # for each env
    episode_steps: int
    guarded: Integers  # where qpos and qvel lie, from qpos[0]


class Envs(NamedTuple):
    """Addresses and running totals, one for each env."""

    addresses: Integers  # a row, as the rules take it
    memories: Integers  # of qpos[0]
    blow_up_counters: Integers  # three for each env
    elapsed_steps: Integers
    scores: Doubles
    unstable_steps: Integers
    ended_scores: Doubles  # by step, then env; written where an episode ended
    ended_lengths: Integers
    claimed: Integers  # a row for each env: how many of its steps a thread has taken on


@kernel
def _blew_up(task: CompiledTask, envs: Envs, env: int) -> bool:
    for counter in envs.blow_up_counters[env]:
        if as_int32s(counter)[0]:
            return True
    size = 0.0
    for index in task.guarded:
        size += as_doubles(envs.memories[env])[index] ** 2
    return math.isnan(size) or size > MAX_SQUARED_STATE


@kernel
def step_env(task: CompiledTask, envs: Envs, exchange: Exchange, env: int, step: int) -> None:
    function, rules, sim = task.function, task.rules[env], envs.addresses[env].ctypes.data
    call_rules(function, ADVANCE, rules, sim, exchange.actions[env].ctypes.data)
    if _blew_up(task, envs, env):
        envs.unstable_steps[env] += 1
        exchange.rewards[env], terminated = 0.0, True
    else:
        terminated = call_rules(function, REWARD, rules, sim, exchange.rewards[env:].ctypes.data) != 0
    envs.elapsed_steps[env] += 1
    envs.scores[env] += exchange.rewards[env]
    truncated = envs.elapsed_steps[env] >= task.episode_steps
    exchange.terminated[env], exchange.truncated[env] = terminated, truncated
    if terminated or truncated:
        envs.ended_scores[step, env], envs.ended_lengths[step, env] = envs.scores[env], envs.elapsed_steps[env]
        if not terminated:
            call_rules(function, OBSERVE, rules, sim, exchange.final_observations[env].ctypes.data)
        call_rules(function, RESET, rules, sim, 0)
        envs.elapsed_steps[env], envs.scores[env] = 0, 0.0
    call_rules(function, OBSERVE, rules, sim, exchange.observations[env].ctypes.data)


@kernel
def _await(counter: int, step: int) -> None:
    # A step lasts microseconds, too short to sleep through.
    while native.load_acquire(counter) <= step:
        native.sched_yield()


@kernel
def step_chunk(task: CompiledTask, envs: Envs, exchange: Exchange, chunk: int, n_chunks: int, step: int) -> None:
    """Steps its own envs, then helps with the others' from the far end: an env with many contacts is slow."""
    n_envs = envs.memories.size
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
    task: CompiledTask,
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
def assist(task: CompiledTask, envs: Envs, exchange: Exchange, counters: Integers, chunk: int, n_steps: int) -> None:
    for step in range(n_steps):
        _await(counters[0].ctypes.data, step)
        step_chunk(task, envs, exchange, chunk, counters.shape[0], step)
        native.store_release(counters[chunk].ctypes.data, step + 1)
