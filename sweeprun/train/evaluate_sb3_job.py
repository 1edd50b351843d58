"""The evaluating job for a policy that only SB3 can play: that of its own engine, or of a user's env."""

from dataclasses import replace
from functools import partial

from sweeprun.settings import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.playing import Policy
from sweeprun.train import evaluate_job
from sweeprun.train.build import build_model
from sweeprun.train.fused_job import warm
from sweeprun.train.inheritance import start_from_parent

__all__ = ["run", "warm"]


def _policy(settings: Settings, job: TrainingJob, folder: RunFolder, env: AnyEnv) -> Policy | str:
    alone = replace(settings, n_envs=1, cores_per_job=1, ppo=settings.hyper.recorded(), scale_lr=False)
    model = build_model(alone, job.xml(folder), [], like=env, folder=folder)
    return start_from_parent(model, folder, own_noise=False) or model.deterministic_policy()


run = partial(evaluate_job.run, read_policy=_policy)
