"""The two ways to step a rollout's envs: each env's own Python `step`, or the compiled loop."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.monitor import Monitor

from sweeprun.task.envs.guard import BLOW_UP_WARNINGS, InstabilityGuard
from sweeprun.task.envs.state import clocks, layers, set_elapsed_steps, task_state
from sweeprun.task.kernels.compiled import CompiledRules, addresses_of
from sweeprun.task.kernels.primitives import integers, places
from sweeprun.task.runtime import Runtime
from sweeprun.train.fused.policy import FlatPolicy
from sweeprun.train.fused.rollout import Exchange, Normalizer, Rollout, absorb, act
from sweeprun.train.fused.simulation import COUNTER_STRIDE, CompiledTask, Envs, assist, collect, step_env

_CHECKED_STEPS = 6
_KNOWN_WRAPPERS = (Monitor, InstabilityGuard, TimeLimit, OrderEnforcing, PassiveEnvChecker)


def compile_rules(runtime: Runtime[Any], monitor: Any) -> CompiledRules | None:
    """None for a subclass of the task's env, or a wrapper of the user's, which may do anything."""
    *wrappers, env = layers(monitor)
    kinds = [type(wrapper) for wrapper in wrappers]
    if kinds[:2] != [Monitor, InstabilityGuard] or not set(kinds) <= set(_KNOWN_WRAPPERS):
        return None
    rules = runtime.rules(env)
    return CompiledRules(rules) if rules and env.data.qpos.itemsize == 8 else None


def _episode_steps(monitor: Any) -> int:
    return min((limit for _, _, limit in clocks(monitor)), default=2**62)


def new_exchange(n_envs: int, n_observations: int, n_actions: int) -> Exchange:
    observations, flags = np.zeros((2, n_envs, n_observations)), np.zeros((2, n_envs), np.bool_)
    actions = np.zeros((n_envs, n_actions), np.float32)
    return Exchange(actions, observations[0], observations[1], np.zeros(n_envs), flags[0], flags[1])


class PythonStepper:
    def __init__(self, envs: Sequence[Any]) -> None:
        self._envs = envs
        self._action_shape = envs[0].action_space.shape

    def step(self, exchange: Exchange) -> list[dict[str, Any]]:
        """Returns the infos of the episodes that ended."""
        ended = []
        for index, env in enumerate(self._envs):
            action = exchange.actions[index].reshape(self._action_shape).copy()
            observation, reward, terminated, truncated, info = env.step(action)
            exchange.rewards[index], exchange.terminated[index] = reward, terminated
            exchange.truncated[index] = truncated
            if terminated or truncated:
                ended.append(info)
                exchange.final_observations[index] = np.ravel(observation)
                observation, _ = env.reset()
            exchange.observations[index] = np.ravel(observation)
        return ended

    def collect(
        self, policy: FlatPolicy, normalizer: Normalizer, rollout: Rollout, exchange: Exchange
    ) -> list[dict[str, Any]]:
        ended = []
        for step in range(len(rollout.noise)):
            act(policy, rollout, exchange, step)
            ended += self.step(exchange)
            absorb(normalizer, rollout, exchange, step)
        return ended


class CompiledStepper:
    """Works in the envs' own MjData and generators, so after a rollout they stand as if they had stepped."""

    def __init__(self, monitors: Sequence[Any], rules: CompiledRules, cores: int = 1) -> None:
        self._monitors, data = monitors, monitors[0].unwrapped.data
        guarded = integers(places(data, "qpos"), places(data, "qvel"))
        self._task = CompiledTask(rules.function, integers(), _episode_steps(monitors[0]), guarded)
        self.use_rules([rules] * len(monitors))
        self._cores = cores
        self._cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._threads = ThreadPoolExecutor(cores - 1) if cores > 1 else None

    def use_rules(self, rules: list[Any]) -> None:
        """For each env."""
        self._rules, self._task = rules, self._task._replace(rules=integers([each.address for each in rules]))

    def _addresses(self, n_steps: int) -> Envs:
        raw = [monitor.unwrapped for monitor in self._monitors]
        counters = [env.data.warning.number[BLOW_UP_WARNINGS] for env in raw]
        return Envs(
            addresses=np.array([addresses_of(env, task_state(env, self._rules[0].rules.state_size)) for env in raw]),
            memories=np.array([env.data.qpos.ctypes.data for env in raw], np.int64),
            blow_up_counters=np.array([[own[i:].ctypes.data for i in range(own.size)] for own in counters], np.int64),
            elapsed_steps=np.array([len(monitor.rewards) for monitor in self._monitors], np.int64),
            scores=np.array([sum(monitor.rewards) for monitor in self._monitors], np.float64),
            unstable_steps=np.zeros(len(raw), np.int64),
            ended_scores=np.zeros((n_steps, len(raw))),
            ended_lengths=np.zeros((n_steps, len(raw)), np.int64),
            claimed=np.zeros((len(raw), COUNTER_STRIDE), np.int64),
        )

    def _settle(self, envs: Envs) -> list[dict[str, Any]]:
        """Bring the wrappers up to date, and return the infos of the episodes that ended."""
        for index, monitor in enumerate(self._monitors):
            elapsed, lengths = int(envs.elapsed_steps[index]), envs.ended_lengths[:, index]
            monitor.env.earned += float(envs.ended_scores[:, index].sum() + envs.scores[index]) - sum(monitor.rewards)
            monitor.env.terminations += int(np.count_nonzero((lengths > 0) & (lengths < self._task.episode_steps)))
            # Monitor uses only the sum and the length of its list.
            monitor.rewards = [float(envs.scores[index]), *[0.0] * (elapsed - 1)] if elapsed else []
            set_elapsed_steps(monitor, elapsed)
            monitor.env.count(int(np.count_nonzero(lengths)), int(envs.unstable_steps[index]))
        ended = (envs.ended_lengths > 0) & [not monitor.env.is_draft for monitor in self._monitors]
        age = round(time.time() - self._monitors[0].t_start, 6)
        episodes = zip(envs.ended_scores[ended].tolist(), envs.ended_lengths[ended].tolist(), strict=True)
        return [{"episode": {"r": round(score, 6), "l": length, "t": age}} for score, length in episodes]

    def step(self, exchange: Exchange) -> list[dict[str, Any]]:
        envs = self._addresses(1)
        for index in range(len(self._monitors)):
            step_env(self._task, envs, exchange, index, 0)
        return self._settle(envs)

    def _pin_thread(self, chunk: int | None) -> None:
        if self._cores > 1 and len(self._cpus) >= self._cores:
            os.sched_setaffinity(0, self._cpus if chunk is None else [self._cpus[chunk]])

    def _assist(self, envs: Envs, exchange: Exchange, counters: Any, chunk: int) -> None:
        self._pin_thread(chunk)
        assist(self._task, envs, exchange, counters, chunk, len(envs.ended_lengths))

    def load_assist(self, exchange: Exchange) -> None:
        self._assist(self._addresses(0), exchange, np.zeros((1, COUNTER_STRIDE), np.int64), 0)

    def collect(
        self, policy: FlatPolicy, normalizer: Normalizer, rollout: Rollout, exchange: Exchange
    ) -> list[dict[str, Any]]:
        envs = self._addresses(len(rollout.noise))
        counters = np.zeros((self._cores, COUNTER_STRIDE), np.int64)
        helpers = [
            self._threads.submit(self._assist, envs, exchange, counters, chunk)
            for chunk in range(1, self._cores)
            if self._threads
        ]
        self._pin_thread(0)
        collect(policy, normalizer, rollout, exchange, self._task, envs, counters)
        for helper in helpers:
            helper.result()
        self._pin_thread(None)
        return self._settle(envs)


def disagreement(monitor: Any, rules: CompiledRules, steps: int = _CHECKED_STEPS) -> str | None:
    """Play the same actions through both steppers, across a reset, and name what differs first.

    The env must be reset with its seed afterwards.
    """
    space, guard = monitor.action_space, monitor.env
    actions = np.random.default_rng(0).uniform(space.low, space.high, (steps, *space.shape))
    counts, answers = (guard.episodes, guard.unstable_steps), []
    for stepper in (PythonStepper([monitor]), CompiledStepper([monitor], rules)):
        monitor.reset(seed=0)
        # So near its time limit that the limit and the reset are checked too.
        monitor.rewards = [0.0] * max(0, min(_episode_steps(monitor), 10**5) - steps // 2)
        set_elapsed_steps(monitor, len(monitor.rewards))
        exchanges = [new_exchange(1, monitor.observation_space.shape[0], space.shape[0]) for _ in actions]
        for action, exchange in zip(actions, exchanges, strict=True):
            exchange.actions[0] = action
            stepper.step(exchange)
            exchange.final_observations[exchange.terminated] = 0  # never used
        answers.append([np.array(values, np.float64) for values in zip(*exchanges, strict=True)])
    guard.episodes, guard.unstable_steps = counts
    guard.take_earnings()
    for name, theirs, ours in zip(Exchange._fields, *answers, strict=True):
        # Costs are summed in float32, in another order. All else is exact.
        tolerance = 1e-6 * (1 + np.abs(theirs).max()) if name == "rewards" else 0.0
        if not (np.abs(theirs - ours) <= tolerance).all():
            return str(name).replace("_", " ")
    return None
