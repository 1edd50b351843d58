"""Plays a run's evaluation again, for its poses or its loads. For child processes only."""

import math
import pickle
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import SweeprunError
from sweeprun.machine.calls import progress
from sweeprun.report.filming import Played
from sweeprun.report.motion import POSE, Motion
from sweeprun.results.loads import overheating
from sweeprun.results.policy import TrainedPolicy, do_without_dynamo
from sweeprun.settings import Settings
from sweeprun.settings.keywords import trained_in
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.run_state import read_state
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.evaluation.playing import MAX_EPISODE_STEPS, Player
from sweeprun.task.make import make_env, prepare_process, runtime_of
from sweeprun.values import finite_or_none

_NEARLY = 0.95


def _set_up(folder: RunFolder) -> tuple[Player, TrainedPolicy, Settings]:
    job = TrainingJob.read(folder)
    prepare_process(job.code)
    do_without_dynamo()
    settings = trained_in(folder)
    env = make_env(settings.env, job.xml(folder), settings.kwargs_in(folder))
    return runtime_of(settings.env).player(env, progress), TrainedPolicy(folder.path), settings


def loads(run: str) -> dict[str, Any] | None:
    """Episodes are mostly alike, so it stops once they bear nearly as much as the whole evaluation's worst did."""
    (player, policy, settings), state = _set_up(folder := RunFolder(Path(run))), read_state(folder)
    player.wants_loads, worst = True, state.metrics.get("rms_torque") or 0
    for _ in range(settings.eval_episodes or 1):
        player.play(policy)
        joints = (player.loads() or {}).get("joints", ())
        is_too_cool = "overheats" in state.flags and not overheating(joints)
        if not is_too_cool and max((j["rms_torque"] for j in joints), default=0) >= _NEARLY * worst:
            break
    return player.loads()


def record(run: str, seconds: float) -> Played:
    player, policy, settings = _set_up(RunFolder(Path(run)))
    moments: list[tuple[Any, ...]] = []

    def simulation() -> tuple[mujoco.MjModel, mujoco.MjData]:
        if found := simulation_of(player.env):
            return found
        raise SweeprunError(f"{settings.env} has no MuJoCo `model` and `data` to draw")

    def keep_pose() -> None:
        model, data = simulation()
        pose = np.empty(mujoco.mj_stateSize(model, POSE))
        mujoco.mj_getState(model, data, pose, POSE)
        moments.append((data.time, pose, player.episode.distance or 0.0, player.watcher.target()))

    def act(observation: Any) -> Any:
        keep_pose()
        return policy(observation)

    steps = min(MAX_EPISODE_STEPS, math.ceil(seconds / (player.control_step or 1e-3) - 1e-9))
    episode = player.play(act, max(1, steps), taped=False)
    exploit = player.trained_exploit([episode])
    warnings = [exploit.text] if exploit else []
    if episode.unstable:
        warnings.append("The physics blew up, and the video ends just before that.")
    else:
        keep_pose()
    times, poses, distances, goals = map(np.array, zip(*moments, strict=True))
    # Only steps forward count: an env may set its clock back.
    elapsed = np.concatenate([[0.0], np.cumsum(np.diff(times).clip(min=0))])
    motion = pickle.dumps(Motion(simulation()[0], elapsed, poses, distances, goals))
    return Played(finite_or_none(episode.score), finite_or_none(episode.distance), float(elapsed[-1]), warnings, motion)
