"""Stepping a rollout's envs: by each one's own Python `step`, or in a compiled loop that does the same."""

import ctypes
import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from sweeprun.machine.child import own_cpus
from sweeprun.task.envs.guard import BLOW_UP_WARNINGS, MAX_SQUARED_STATE
from sweeprun.task.envs.state import set_elapsed_steps, time_limit_of
from sweeprun.task.kernels import compiled
from sweeprun.task.kernels.compiled import ADVANCE, OBSERVE, RESET, REWARD, as_doubles, as_int32s, call_rules
from sweeprun.task.kernels.primitives import Doubles, Integers, doubles, integers, places
from sweeprun.train.fused.compiler import kernel
from sweeprun.train.fused.policy import FlatPolicy
from sweeprun.train.fused.rollout import Exchange, Normalizer, Rollout, absorb, act

Work = tuple[FlatPolicy, Normalizer, Rollout, Exchange]

_CACHE_LINE = 8  # each counter has one to itself
# Bound by name and not by address, so that a cached kernel works in any process.
binding.add_symbol("sweeprun_sched_yield", ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value)
_sched_yield = types.ExternalFunction("sweeprun_sched_yield", types.int32())


class Envs(NamedTuple):
    episode_steps: int
    guarded: Integers  # where qpos and qvel lie in an env's memory
    addresses: Integers  # a row for each env, as its rules take it
    blow_up_counters: Integers  # a row of addresses for each
    paid: Doubles  # a row for each: its last reward, and the shaping in that
    elapsed_steps: Integers
    scores: Doubles
    unstable_steps: Integers
    ended_scores: Doubles  # by step, then env; written where an episode ended
    ended_lengths: Integers
    claims: Integers  # a row for each env: how often a thread has come to step it
    arrivals: Integers  # how often a thread has come to a meeting


def collect_in_python(monitors: Sequence[Any], work: Work) -> list[dict[str, Any]]:
    """Returns the infos of the episodes that ended."""
    policy, normalizer, rollout, exchange = work
    shape, ended = monitors[0].action_space.shape, []
    for step in range(len(rollout.noise)):
        act(policy, rollout, exchange, step)
        for index, env in enumerate(monitors):
            observation, reward, terminated, truncated, info = env.step(exchange.actions[index].reshape(shape).copy())
            exchange.rewards[index], exchange.terminated[index] = reward, terminated
            exchange.truncated[index] = truncated
            if terminated or truncated:
                ended.append(info)
                exchange.final_observations[index] = np.ravel(observation)
                observation, _ = env.reset()
            exchange.observations[index] = np.ravel(observation)
        absorb(normalizer, rollout, exchange, step)
    return ended


def collect_compiled(monitors: Sequence[Any], work: Work, cores: int) -> list[dict[str, Any]]:
    """The same. It works in the envs' own MjData and generators, and leaves their wrappers as if they had stepped."""
    raw, count, n_steps = [monitor.unwrapped for monitor in monitors], len(monitors), len(work[2].noise)
    counters = [env.data.warning.number[BLOW_UP_WARNINGS] for env in raw]
    envs = Envs(
        episode_steps=time_limit_of(monitors[0]) or 2**62,
        guarded=np.append(places(raw[0].data, "qpos"), places(raw[0].data, "qvel")),
        addresses=np.array([env.compiled.addresses(env) for env in raw]),
        blow_up_counters=np.array([[own[i:].ctypes.data for i in range(own.size)] for own in counters]),
        paid=np.zeros((count, _CACHE_LINE)),
        elapsed_steps=integers([len(monitor.rewards) for monitor in monitors]),
        scores=doubles([sum(monitor.rewards) for monitor in monitors]),
        unstable_steps=np.zeros(count, int),
        ended_scores=np.zeros((n_steps, count)),
        ended_lengths=np.zeros((n_steps, count), int),
        claims=np.zeros((count, _CACHE_LINE), int),
        arrivals=np.zeros(_CACHE_LINE, int),
    )
    _on_each_core(partial(collect, *work, envs, cores), cores)
    for index, monitor in enumerate(monitors):
        guard, elapsed, lengths = monitor.env, int(envs.elapsed_steps[index]), envs.ended_lengths[:, index]
        guard.earned += float(envs.ended_scores[:, index].sum() + envs.scores[index]) - sum(monitor.rewards)
        guard.terminations += int(np.count_nonzero((lengths > 0) & (lengths < envs.episode_steps)))
        guard.count(int(np.count_nonzero(lengths)), int(envs.unstable_steps[index]))
        # Monitor uses only the sum and the length of its list.
        monitor.rewards = [float(envs.scores[index]), *[0.0] * (elapsed - 1)] if elapsed else []
        set_elapsed_steps(monitor, elapsed)
    ended = (envs.ended_lengths > 0) & [not monitor.env.is_draft for monitor in monitors]
    episodes = zip(envs.ended_scores[ended].tolist(), envs.ended_lengths[ended].tolist(), strict=True)
    age = round(time.time() - monitors[0].t_start, 6)
    return [{"episode": {"r": round(score, 6), "l": length, "t": age}} for score, length in episodes]


def _on_each_core(run: Callable[[int], None], cores: int) -> None:
    def run_pinned(thread: int) -> None:
        if len(cpus := own_cpus()) >= cores:
            os.sched_setaffinity(0, [cpus[thread]])
        run(thread)

    if cores == 1:
        run(0)
    else:
        with ThreadPoolExecutor(cores) as threads:
            list(threads.map(run_pinned, range(cores)))


@intrinsic  # type: ignore[untyped-decorator]
def _fetch_and_add(_: Any, address: Any, amount: Any) -> Any:
    """As one step that no other thread can come between. With the count, it sees all that those wrote before."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(given[0], ir.IntType(64).as_pointer()), given[1], "acq_rel")

    return types.int64(types.intp, types.int64), generate


@kernel
def _meet(envs: Envs, arrivals: int) -> None:
    _fetch_and_add(envs.arrivals.ctypes.data, 1)
    while _fetch_and_add(envs.arrivals.ctypes.data, 0) < arrivals:
        _sched_yield()  # a step lasts microseconds, too short to sleep through


@kernel
def _blew_up(envs: Envs, env: int) -> bool:
    for counter in envs.blow_up_counters[env]:
        if as_int32s(counter)[0]:
            return True
    size = 0.0
    for index in envs.guarded:
        size += as_doubles(envs.addresses[env, compiled.MEMORY])[index] ** 2
    return math.isnan(size) or size > MAX_SQUARED_STATE


@kernel
def _step_env(envs: Envs, exchange: Exchange, env: int, step: int) -> None:
    row, paid = envs.addresses[env], envs.paid[env]
    function, sim = row[compiled.FUNCTION], row.ctypes.data
    call_rules(function, ADVANCE, sim, exchange.actions[env].ctypes.data)
    if _blew_up(envs, env):
        envs.unstable_steps[env] += 1
        paid[0], paid[1], terminated = 0.0, 0.0, True
    else:
        terminated = call_rules(function, REWARD, sim, paid.ctypes.data) != 0
    envs.elapsed_steps[env] += 1
    envs.scores[env] += paid[0] - paid[1]
    truncated = envs.elapsed_steps[env] >= envs.episode_steps
    exchange.rewards[env], exchange.terminated[env], exchange.truncated[env] = paid[0], terminated, truncated
    if terminated or truncated:
        envs.ended_scores[step, env], envs.ended_lengths[step, env] = envs.scores[env], envs.elapsed_steps[env]
        if not terminated:
            call_rules(function, OBSERVE, sim, exchange.final_observations[env].ctypes.data)
        call_rules(function, RESET, sim, 0)
        envs.elapsed_steps[env], envs.scores[env] = 0, 0.0
    call_rules(function, OBSERVE, sim, exchange.observations[env].ctypes.data)


@kernel
def collect(
    policy: FlatPolicy, normalizer: Normalizer, rollout: Rollout, exchange: Exchange, envs: Envs, threads: int, own: int
) -> None:
    """Each thread steps its own envs, then helps with the others' from the far end: one with many contacts is slow."""
    n_envs, n_steps = rollout.rewards.shape
    first, end = own * n_envs // threads, (own + 1) * n_envs // threads
    for step in range(n_steps):
        if own == 0:
            act(policy, rollout, exchange, step)
        _meet(envs, (2 * step + 1) * threads)
        for turn in range(n_envs):
            env = first + turn if first + turn < end else (end - turn - 1) % n_envs
            if _fetch_and_add(envs.claims[env].ctypes.data, 1) == step * threads:
                _step_env(envs, exchange, env, step)
        _meet(envs, (2 * step + 2) * threads)
        if own == 0:
            absorb(normalizer, rollout, exchange, step)
