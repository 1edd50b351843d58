"""Training speed on one pinned core. The engines take turns, a rollout each, so noise hits both alike."""

import contextlib
import copy
import os
import time
import tomllib

import mujoco
import numba
import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from benchmarks import plain_sb3
from benchmarks.common import CPUS, JOBS, print_machine, report
from sweeprun.settings import Settings
from sweeprun.task.make import prepare_process
from sweeprun.train.build import build_model, ppo_arguments
from sweeprun.train.fused import job, native
from sweeprun.train.fused.simulation import _reset
from sweeprun.train.fused.steppers import PythonStepper
from tests.support import stock_xml

ROLLOUT, ROLLOUTS = 2048, 8


def fused_model(settings: Settings, *, compiled: bool = True):
    model = build_model(settings, stock_xml(settings.env), [])
    model.set_logger(Logger(None, []))
    if not compiled:
        model._stepper = PythonStepper(model._envs)
    return model


def compare(settings: Settings, label: str, rollouts: int = ROLLOUTS) -> None:
    models = {
        "stock": plain_sb3.build(settings.env, str(stock_xml(settings.env)), **ppo_arguments(settings.hyper)),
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
def replay(task, envs, actions, dones):
    """Only the calls into MuJoCo that a rollout made."""
    for step in range(len(actions)):
        for i in range(actions.shape[1]):
            native.doubles_at(envs.memories[0])[task.ctrl.at[i]] = actions[step, i]
        for _ in range(task.frame_skip):
            native.mj_step(envs.models[0], envs.datas[0])
        if task.then_contact_forces:
            native.mj_rne_post_constraint(envs.models[0], envs.datas[0])
        if dones[step]:
            _reset(task, envs, 0)


def share_in_mujoco(env: str, rollouts: int = 30) -> None:
    model = fused_model(Settings(env=env))
    model.learn(ROLLOUT)
    raw, stepper, rollout = model._envs[0].unwrapped, model._stepper, model._workspace.rollout
    shares, totals = [], []
    for _ in range(rollouts):
        data, generator = copy.copy(raw.data), copy.deepcopy(raw.np_random)
        totals.append(plain_sb3.seconds_to_learn(model, ROLLOUT))
        addresses = {
            "datas": data._address,
            "memories": data.qpos.ctypes.data,
            "generators": generator.bit_generator.ctypes.bit_generator.value,
        }
        envs = stepper._addresses(1)._replace(**{name: np.array([at]) for name, at in addresses.items()})
        actions = rollout.actions[0].clip(rollout.action_low, rollout.action_high)
        started = time.perf_counter()
        replay(stepper._task, envs, actions, rollout.dones[0])
        shares.append((time.perf_counter() - started) / totals[-1])
        assert np.array_equal(data.qpos, raw.data.qpos), "the replay did other physics than the training"
    started = time.perf_counter()
    for _ in range(10):
        model.train()
    update_us = (time.perf_counter() - started) / 10 / ROLLOUT * 1e6
    step_us = np.median(totals) / ROLLOUT * 1e6
    report(
        f"{env}, share inside MuJoCo", f"{np.median(shares):.0%} of {step_us:.0f} us; the update is {update_us:.1f} us"
    )


def main() -> None:
    os.sched_setaffinity(0, CPUS[-1:])
    torch.set_num_threads(1)
    prepare_process()
    mujoco.set_mju_user_warning(lambda _: None)  # HalfCheetah's file has a deprecated attribute
    with contextlib.redirect_stdout(None):
        job.warm(print)
    print_machine()
    for env in ("Hopper-v5", "HalfCheetah-v5", "Ant-v5"):
        compare(Settings(env=env), env)
        share_in_mujoco(env)
    compare(Settings(**tomllib.loads((JOBS / "zoo-hopper.toml").read_text())), "Hopper-v5, Zoo's 256-256 ReLU", 4)


if __name__ == "__main__":
    main()
