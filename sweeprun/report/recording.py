"""Plays a run's first evaluation episode again and keeps its poses. For child processes only."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import SweeprunError
from sweeprun.report.take import POSE, Take
from sweeprun.store.layout import RunFolder
from sweeprun.task.episode import MAX_EPISODE_STEPS, Player
from sweeprun.task.guard import simulation_of
from sweeprun.task.make import make_env, prepare_process
from sweeprun.train.history import finite_or_none
from sweeprun.train.saved import TrainedPolicy


def record(run: Path, take: Path, seconds: float, progress: Callable[[], object]) -> dict[str, Any]:
    folder = RunFolder(run)
    orders = folder.read_orders()
    prepare_process(orders)
    policy, settings = TrainedPolicy(run), orders["settings"]
    player = Player(make_env(settings["env"], folder.robot / orders["entry"], settings["env_kwargs"]))
    times: list[float] = []
    poses: list[Any] = []

    def simulation() -> tuple[mujoco.MjModel, mujoco.MjData]:
        if found := simulation_of(player.env):
            return found
        raise SweeprunError(f"{settings['env']} has no MuJoCo `model` and `data` to draw")

    def keep_pose() -> None:
        model, data = simulation()
        times.append(data.time)
        poses.append(np.empty(mujoco.mj_stateSize(model, POSE)))
        mujoco.mj_getState(model, data, poses[-1], POSE)

    def act(observation: Any) -> Any:
        progress()
        keep_pose()
        return policy(observation)

    steps = min(MAX_EPISODE_STEPS, math.ceil(seconds / (player.control_step or 1e-3) - 1e-9))
    episode = player.play(act, max(1, steps))
    warnings = [player.trained_exploit_warning([episode])]
    if episode.unstable:
        warnings.append("The physics blew up, and the video ends just before that.")
    else:
        keep_pose()
    # Only steps forward count: an env may set its clock back.
    elapsed = np.concatenate([[0.0], np.cumsum(np.diff(times).clip(min=0))])
    Take(simulation()[0], elapsed, np.array(poses)).save(take)
    return {
        "score": finite_or_none(episode.score),
        "distance": finite_or_none(episode.distance),
        "seconds": float(elapsed[-1]),
        "warnings": [warning for warning in warnings if warning],
    }
