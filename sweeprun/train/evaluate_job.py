"""The job that scores a trained policy again, for `sweeprun eval`. Importing torch would double its cost."""

from collections.abc import Callable
from dataclasses import replace

import gymnasium
import mujoco
import numpy as np

from sweeprun.checks import job as checks
from sweeprun.errors import InvalidRobot
from sweeprun.machine.child import JobContext
from sweeprun.robot.load import load_model
from sweeprun.settings import Settings
from sweeprun.settings.ppo_trainer import PARENT_NAMES
from sweeprun.store.atomic import read_json
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import EvaluationFolder, RunFolder
from sweeprun.store.outcomes import Outcome
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.playing import Policy
from sweeprun.task.make import make_env, minding_users_code, prepare_process, runtime_of
from sweeprun.task.model.body import Body
from sweeprun.train.fused import compiler
from sweeprun.train.fused.actor import actor_of, read_layers
from sweeprun.values import listed

PolicyReader = Callable[[Settings, TrainingJob, RunFolder, AnyEnv], Policy | str]  # or why it does not fit that env


def warm(notify: Callable[[str], None], compiled_env: str | None = None) -> None:
    checks.warm(notify, compiled_env)
    layers, space = [(np.zeros((1, 1), np.float32), np.zeros(1, np.float32))], gymnasium.spaces.Box(-1, 1, (1,))
    compiler.CACHE.load(lambda: actor_of(layers, False, None, space)(np.zeros(1)), notify, "actor")


def _fused_policy(settings: Settings, _: TrainingJob, folder: RunFolder, env: AnyEnv) -> Policy | str:
    layers, columns = read_layers(folder.path / folder.PARENT_POLICY), runtime_of(settings.env).columns(env.unwrapped)
    trained = read_json(folder.path / PARENT_NAMES) or {}
    for kind in ("observation", "action") if columns and "action" in trained else ():
        if (ours := getattr(columns, kind)) != trained[kind]:
            return f"the {kind}s differ in {listed(sorted({*ours} ^ {*trained[kind]})) or 'their order'}"
    if (layers[0][0].shape[1],) != env.observation_space.shape:
        return f"it observes {layers[0][0].shape[1]} numbers, and not {gymnasium.spaces.flatdim(env.observation_space)}"
    statistics = read_json(folder.path / folder.PARENT_NORMALIZATION) or {}
    if settings.normalize and not statistics:
        return "the statistics by which it normalises its observations are missing"
    return actor_of(layers, settings.hyper.activation == "relu", statistics.get("obs"), env.action_space)


def run(context: JobContext, read_policy: PolicyReader = _fused_policy) -> None:
    """The policy lies in the job's folder as a parent's would. It is checked once, and played under each variant."""
    folder = EvaluationFolder(context.folder)
    job = TrainingJob.read(folder)
    prepare_process(job.code)
    settings = Settings(**job.settings)
    with minding_users_code(settings.reward, lambda why: Outcome(failed=why).write(folder.outcome)):
        if why := _evaluate(context, settings, job, folder, read_policy):
            Outcome(failed=why).write(folder.outcome)


def _evaluate(
    context: JobContext, settings: Settings, job: TrainingJob, folder: EvaluationFolder, read_policy: PolicyReader
) -> str | None:
    """Returns why it cannot be played at all."""

    def report() -> None:
        if context.report_is_due():
            context.report({})

    def play(env: AnyEnv, policy: Policy, *, is_as_checked: bool) -> Outcome:
        player = runtime_of(settings.env).player(env, report)
        player.wants_loads = job.wants_loads
        played = player.evaluate(policy, settings.eval_episodes)
        outcome = replace(played, metrics=found.metrics | played.metrics, warnings=found.warnings, flags=found.flags)
        friction = player.friction() if is_as_checked else None
        return replace(outcome.warned_by(played), friction=friction, loads=player.loads())

    xml, own_kwargs = job.xml(folder), settings.kwargs_in(folder)
    try:
        if job.is_checked:
            found = checks.measured(Body(load_model(xml, folder.robot)))
        elif (found := checks.check_robot(xml, folder.robot, settings.env, own_kwargs, report)).reason:
            return found.reason
        own = make_env(settings.env, xml, own_kwargs)
        policy = read_policy(settings, job, folder, own)
    except InvalidRobot as problem:
        return str(problem)
    if isinstance(policy, str):
        return f"its policy does not fit this task: {policy}."
    columns, trained = runtime_of(settings.env).columns(own.unwrapped), read_json(folder.path / PARENT_NAMES) or {}
    if columns and (lost := sorted({*columns.unseen} - {*trained.get("unseen", ())})):
        return f"its policy reads {listed([columns.observation[n] for n in lost])}, which these senses lack."
    for nth, kwargs in enumerate(job.variants):
        try:
            env = make_env(settings.env, xml, replace(settings, env_kwargs=kwargs).kwargs_in(folder)) if kwargs else own
            outcome = play(env, policy, is_as_checked=not kwargs)
        except (InvalidRobot, mujoco.FatalError) as problem:
            outcome = Outcome(failed=str(problem))
        outcome.write(folder.outcome_of(nth))
    return None
