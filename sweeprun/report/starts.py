"""How a robot starts its episodes, for a picture. For child processes only."""

import pickle
from pathlib import Path

import mujoco
import numpy as np

from sweeprun.errors import SweeprunError
from sweeprun.report.motion import POSE
from sweeprun.store.jobs import CheckJob
from sweeprun.store.layout import JobFolder
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.make import make_env, prepare_process, runtime_of
from sweeprun.task.user.reward.source import with_reward


def start_of(path: Path) -> bytes:
    """From a check's folder: its env's model, pose and heading. Pickled, since the launcher loads no robot."""
    job = CheckJob.read(folder := JobFolder(path))
    prepare_process(job.code)
    env = make_env(job.env, job.xml(folder), with_reward(job.env_kwargs, job.reward, folder))
    env.reset(seed=0)
    if not (simulation := simulation_of(env)):
        raise SweeprunError(f"{job.env} has no MuJoCo `model` and `data` to draw")
    model, data = simulation
    mujoco.mj_getState(model, data, pose := np.empty(mujoco.mj_stateSize(model, POSE)), POSE)
    return pickle.dumps((model, pose, runtime_of(job.env).player(env).watcher.heading))
