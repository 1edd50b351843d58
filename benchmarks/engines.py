"""Training speed on one pinned core. The engines take turns, a rollout each, so noise hits both alike."""

import contextlib
import copy
import os
import sys
import time
import timeit
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numba
import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from benchmarks import plain_sb3
from benchmarks.common import CPUS, JOBS, print_machine, report
from sweeprun.settings import Settings
from sweeprun.task.kernels.c_functions import mj_rne_post_constraint
from sweeprun.task.kernels.compiled import ADVANCE, FUNCTION, RESET, CompiledRules, call_rules
from sweeprun.task.make import prepare_process
from sweeprun.train import fused_job as job
from sweeprun.train.build import build_model, ppo_arguments
from tests.support import ROBOTS, stock_xml

ROLLOUT, ROLLOUTS = 2048, 8


def fused_model(settings: Settings, xml: Path | None = None, *, compiled: bool = True):
    model = build_model(settings, xml or stock_xml(settings.env), [])
    model.set_logger(Logger(None, []))
    if not compiled:
        model.cores = 0
    return model


def compare(settings: Settings, label: str, rollouts: int = ROLLOUTS) -> None:
    arguments = {"n_envs": settings.env_count, **ppo_arguments(settings.hyper)}
    models = {
        "stock": plain_sb3.build(settings.env, str(stock_xml(settings.env)), **arguments),
        "compiled": fused_model(settings),
        "Python env": fused_model(settings, compiled=False),
    }
    seconds = dict.fromkeys(models, 0.0)
    for turn in range(rollouts + 1):
        for name, model in models.items():
            spent = plain_sb3.seconds_to_learn(model, ROLLOUT)
            seconds[name] += spent if turn else 0  # torch's first update is slow
    rates = {name: rollouts * ROLLOUT / spent for name, spent in seconds.items()}
    report(label, ", ".join(f"{name} {rate:,.0f}/s ({rate / rates['stock']:.1f}x)" for name, rate in rates.items()))


@numba.njit
def replay(sim, actions, dones, contact_forces):
    """Only the physics of a rollout, and its resets."""
    for step in range(len(actions)):
        call_rules(sim[FUNCTION], ADVANCE, sim.ctypes.data, actions[step].ctypes.data)
        if contact_forces:
            mj_rne_post_constraint(sim[1], sim[2])
        if dones[step]:
            call_rules(sim[FUNCTION], RESET, sim.ctypes.data, 0)


def share_in_mujoco(env: str, xml: Path | None = None, rollouts: int = 30) -> None:
    settings = Settings(env=env)
    model = fused_model(settings, xml)
    model.learn(settings.rollout)
    raws, rollout = [env.unwrapped for env in model.monitors], model._rollout
    contact_forces = env in ("Ant-v5", "Humanoid-v5")
    shares, totals = [], []
    for _ in range(rollouts):
        twins = [
            SimpleNamespace(
                model=raw.model,
                frame_skip=raw.frame_skip,
                data=copy.copy(raw.data),
                np_random=copy.deepcopy(raw.np_random),
            )
            for raw in raws
        ]
        states = [raw.compiled.state.copy() for raw in raws]
        totals.append(plain_sb3.seconds_to_learn(model, settings.rollout))
        actions, physics = rollout.samples.actions.clip(*rollout.action_range).reshape(*rollout.dones.shape, -1), 0.0
        for index, (raw, twin, state) in enumerate(zip(raws, twins, states, strict=True)):
            compiled = CompiledRules(raw.compiled.rules, twin, 0)
            compiled.state[:] = state
            sim, started = compiled.addresses(twin), time.perf_counter()
            replay(sim, actions[index], rollout.dones[index], contact_forces)
            physics += time.perf_counter() - started
            assert np.array_equal(twin.data.qpos, raw.data.qpos), "the replay did other physics than the training"
        shares.append(physics / totals[-1])
    started = time.perf_counter()
    for _ in range(10):
        model.train()
    update_us = (time.perf_counter() - started) / 10 / settings.rollout * 1e6
    step_us = np.median(totals) / settings.rollout * 1e6
    report(
        f"{xml.stem if xml else env}, share inside MuJoCo",
        f"{np.median(shares):.0%} of {step_us:.0f} us; the update is {update_us:.1f} us",
    )


def large_network() -> None:
    """Four layers of 128 with batches of 2,048. Several envs share the stock engine's calls to torch, and help it."""
    settings = Settings(env="Ant-v5", ppo={"net_arch": [128] * 4, "batch_size": 2048})
    compare(settings, "Ant-v5, 4x128, batches of 2,048", 4)
    compare(replace(settings, n_envs=4), "  with 4 envs", 4)
    model = fused_model(settings)
    model.learn(ROLLOUT)
    weights = sum(layer.weight.numel() for layer in model.policy.modules() if isinstance(layer, torch.nn.Linear))
    square = np.ones((512, 512), np.float32)
    update, product = (min(timeit.repeat(work, number=1, repeat=8)) for work in (model.train, lambda: square @ square))
    # A forward and a backward pass are three products, and each multiply-add is two operations.
    rate, peak = 6 * weights * ROLLOUT * settings.hyper.n_epochs / update / 1e9, 2 * 512**3 / product / 1e9
    report("  its update", f"{update / ROLLOUT * 1e6:.0f} us a step, {rate:.0f} GFLOP/s; BLAS's best is {peak:.0f}")


def main(*robots: str) -> None:
    """Given robots, it only measures their share under walk."""
    os.sched_setaffinity(0, CPUS[-1:])
    torch.set_num_threads(1)
    prepare_process()
    mujoco.set_mju_user_warning(lambda _: None)  # HalfCheetah's file has a deprecated attribute
    with contextlib.redirect_stdout(None):
        job.warm(print)
    print_machine()
    for robot in map(Path, robots or [ROBOTS / "dog.xml"]):
        share_in_mujoco("walk", robot)
    if robots:
        return
    for env in ("Hopper-v5", "HalfCheetah-v5", "Ant-v5"):
        compare(Settings(env=env), env)
        share_in_mujoco(env)
    compare(Settings(**tomllib.loads((JOBS / "zoo-hopper.toml").read_text())), "Hopper-v5, Zoo's 256-256 ReLU", 4)
    large_network()


if __name__ == "__main__":
    main(*sys.argv[1:])
