"""The job that scores a trained policy again, for `sweeprun eval`."""

from dataclasses import replace

from sweeprun.checks.job import check_robot
from sweeprun.errors import InvalidRobot
from sweeprun.machine.child import JobContext
from sweeprun.settings import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Outcome
from sweeprun.task.make import minding_the_reward, prepare_process, runtime_of
from sweeprun.train.build import build_model
from sweeprun.train.fused_job import warm
from sweeprun.train.inheritance import start_from_parent

__all__ = ["run", "warm"]


def run(context: JobContext) -> None:
    """The policy lies in the job's folder as a parent's would."""
    folder = RunFolder(context.folder)
    job = TrainingJob.read(folder)
    prepare_process(job.code)
    settings = Settings(**job.settings)
    alone = replace(settings, n_envs=1, cores_per_job=1, ppo=settings.hyper.recorded(), scale_lr=False)
    with minding_the_reward(settings.reward, folder, lambda why: Outcome(failed=why).write(folder.outcome)):
        _evaluate(context, alone, job, folder).write(folder.outcome)


def _evaluate(context: JobContext, settings: Settings, job: TrainingJob, folder: RunFolder) -> Outcome:
    def report() -> None:
        if context.report_is_due():
            context.report({})

    xml = job.xml(folder)
    found = check_robot(xml, folder.robot, settings.env, settings.kwargs_in(folder), report)
    if found.reason:
        return Outcome(failed=found.reason)
    try:
        model = build_model(settings, xml, [], folder=folder)
    except InvalidRobot as problem:
        return Outcome(failed=str(problem))
    if misfit := start_from_parent(model, folder, own_noise=False):
        return Outcome(failed=f"its policy does not fit this task: {misfit}.")
    player = runtime_of(settings.env).player(model.monitors[0].env, report)
    player.wants_loads = job.wants_loads
    played = player.evaluate(model.deterministic_policy(), settings.eval_episodes)
    outcome = replace(played, metrics=found.metrics | played.metrics, warnings=found.warnings, flags=found.flags)
    return replace(outcome, friction=player.friction(), loads=player.loads()).warned_by(played)
