"""Plays a run's evaluation again, for its poses or its loads. For child processes only."""

import io
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import SweeprunError
from sweeprun.machine.calls import progress
from sweeprun.report.filming import Played
from sweeprun.report.motion import POSE, Motion
from sweeprun.results.loads import overheating
from sweeprun.settings import Settings
from sweeprun.settings.keywords import trained_in
from sweeprun.store.atomic import read_json
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.run_state import read_state
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.playing import MAX_EPISODE_STEPS, Player, Policy
from sweeprun.task.make import make_env, prepare_process, runtime_of
from sweeprun.train.fused.actor import actor_of, read_layers
from sweeprun.train.fused.compiler import CACHE
from sweeprun.values import finite_or_none

_NEARLY = 0.95


def _policy_of(folder: RunFolder, settings: Settings, env: AnyEnv) -> Policy:
    """The fused engine's acts to the bit as in its evaluation, and saves importing torch."""
    statistics = read_json(folder.normalization) or {}
    is_whole = folder.model.is_file() and bool(statistics) == settings.normalize
    if not (settings.trainer.engine == "fused" and settings.task.is_built_in and is_whole):
        from sweeprun.results.policy import TrainedPolicy, do_without_dynamo

        do_without_dynamo()
        return TrainedPolicy(folder.path)
    with zipfile.ZipFile(folder.model) as archive:
        layers = read_layers(io.BytesIO(archive.read("policy.pth")))
    policy = actor_of(layers, settings.hyper.activation == "relu", statistics.get("obs"), env.action_space)
    CACHE.load(lambda: policy(np.zeros(layers[0][0].shape[1])), lambda _: None, "actor")  # training compiled it
    return policy


def _set_up(folder: RunFolder) -> tuple[Player, Policy, Settings]:
    job = TrainingJob.read(folder)
    prepare_process(job.code)
    settings = trained_in(folder)
    env = make_env(settings.env, job.xml(folder), settings.kwargs_in(folder))
    return runtime_of(settings.env).player(env, progress), _policy_of(folder, settings, env), settings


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
    score, metres = finite_or_none(episode.score), finite_or_none(episode.distance)
    measured = player.watcher.metrics([episode]) if episode.ended and episode.last_info else {}
    own = {name: float(measured[name]) for name in settings.task.own_metrics if name in measured}
    return Played(score, metres, float(elapsed[-1]), own, warnings, motion)
