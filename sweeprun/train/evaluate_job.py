"""The job that scores a trained policy again, for `sweeprun eval`."""

from collections.abc import Callable
from dataclasses import replace

from sweeprun.checks.job import check_robot
from sweeprun.errors import InvalidRobot
from sweeprun.machine.child import JobContext
from sweeprun.settings import Settings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Outcome
from sweeprun.task.make import minding_the_reward, prepare_process
from sweeprun.train import fused_job as fused
from sweeprun.train.build import build_model
from sweeprun.train.evaluation import evaluate
from sweeprun.train.inheritance import start_from_parent

warm: Callable[..., None] = fused.warm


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
    scores, cautions, loads, friction = evaluate(model, settings, xml, folder, report, feet=job.wants_loads)
    outcome = Outcome(warnings=found.warnings, flags=found.flags, friction=friction(), **scores).warned(cautions)
    return replace(outcome, metrics={**found.metrics, **outcome.metrics}, loads=loads() if job.wants_loads else None)
