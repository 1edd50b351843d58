"""The job that finds out whether a robot can be scored on a task, and why its score might mislead."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from sweeprun.checks.user_env import check_user_env
from sweeprun.design.facing import facing_otherwise
from sweeprun.encoding import to_text
from sweeprun.errors import InvalidRobot, OutOfMemory
from sweeprun.flags import ENDLESS_ADVICE, STEADIER, Caution
from sweeprun.machine.child import JobContext
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.load import load_model, refuse_if_out_of_memory
from sweeprun.robot.source import Robot
from sweeprun.store.findings import Findings, write_findings
from sweeprun.store.jobs import CheckJob
from sweeprun.store.layout import JobFolder
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import SAMPLE_XML, clocks
from sweeprun.task.evaluation.playing import DROPPED_CONTACTS, Player, Policy
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.make import load_rules, make_env, minding_users_code, prepare_process, runtime_of, watch_reads
from sweeprun.task.model.body import FREE, Body
from sweeprun.task.model.checks import refuse_missing_range
from sweeprun.task.model.draft import draft_of
from sweeprun.task.model.feet import balances_on_wheels
from sweeprun.task.model.measures import volume_of
from sweeprun.task.model.mirror import NoMirror
from sweeprun.task.registry import PLAIN_TASK
from sweeprun.task.runtime import Runtime
from sweeprun.task.user.reward.source import with_reward
from sweeprun.values import finite_or_none

_FEW_STEPS, _ENOUGH_STEPS = 10, 500
_MAX_EPISODES = 20
_MOST_S = 20.0  # for zero action, and again for random actions
_MAX_EPISODE_STEPS = 10_000


def warm(notify: Callable[[str], None], compiled_env: str | None = None) -> None:
    prepare_process()
    to_text(b"<mujoco/>")  # its first use is slow
    make_env(PLAIN_TASK.id, SAMPLE_XML, {})
    if compiled_env:
        load_rules(compiled_env, notify)


def run(context: JobContext) -> None:
    folder = JobFolder(context.folder)
    job = CheckJob.read(folder)
    prepare_process(job.code)
    reads = watch_reads(job.env, job.code, folder)

    def leave(findings: Findings) -> None:
        findings.read_files = reads()
        write_findings(folder.outcome, findings, durable=False)

    def report() -> None:
        if context.report_is_due():
            context.report({})

    with minding_users_code(job.reward, lambda reason: leave(Findings(failed=reason))):
        kwargs = with_reward(job.env_kwargs, job.reward, folder)
        leave(check_robot(job.xml(folder), folder.robot, job.env, kwargs, report))


def measured(body: Body) -> Findings:
    mass, length, volume = map(finite_or_none, (body.mass, body.length, volume_of(body)))
    return Findings(controls=int(body.model.nu), mass=mass, length=length, volume=volume)


def check_robot(
    xml: Path, root: Path, env_id: str, kwargs: Mapping[str, Any], each_step: Callable[[], None] | None = None
) -> Findings:
    findings, runtime = Findings(), runtime_of(env_id)
    try:
        findings = measured(body := Body(load_model(xml, root)))
        findings.warn([*runtime.check_model(body, kwargs), *_short_keys(xml, body.model)])
        env = make_env(env_id, xml, kwargs)
        if not runtime.task.is_built_in:
            findings.warn(check_user_env(env, body.model, xml, lambda other: make_env(env_id, other, kwargs)))
        elif not kwargs.get("direction") and (notice := facing_otherwise(body)):
            findings.warn([Caution(None, notice)])
        findings.choices = runtime.choices(env.unwrapped)
        findings.warn(runtime.check_env(env.unwrapped))
        _note_shortcuts(runtime, env.unwrapped, findings)
        _check_episodes(runtime, runtime.player(env, each_step), findings)
    except InvalidRobot as problem:
        findings.reason = str(problem)
    except OutOfMemory as problem:
        return Findings(failed=str(problem))
    except (ValueError, MemoryError, mujoco.FatalError) as error:
        try:
            refuse_if_out_of_memory(error)
        except OutOfMemory as problem:
            return Findings(failed=str(problem))
        if not isinstance(error, mujoco.FatalError):
            raise
        if findings.zero_action_return is None:
            findings.reason = f"MuJoCo cannot simulate it, even with zero action: {' '.join(str(error).split())}"
        else:
            findings.warn([Caution("unstable", f"Random actions made MuJoCo fail: {' '.join(str(error).split())}")])
    return findings


def _short_keys(xml: Path, model: mujoco.MjModel) -> Iterator[Caution]:
    """MuJoCo fills such a key up from the end, so only the markup shows it."""
    markup = Gatherer(Robot.from_path(xml), strict=False).gather() if model.nkey else None
    for key in markup.elements("key") if markup and not markup.elements("attach") else ():
        if 0 < (count := len(key.get("qpos").split())) < model.nq and model.jnt_type[0] == FREE:
            text = f"Its key {key.get('name')!r} has {count} of the {model.nq} numbers of qpos."
            yield Caution("bad_start", f"{text} The free joint's seven come first.")


def _note_shortcuts(runtime: Runtime[Any], env: Any, findings: Findings) -> None:
    if own := runtime.physics(env):
        findings.draft = draft.describe() if (draft := draft_of(own)) else "none"
        try:
            runtime.symmetry(env)
            findings.mirror = "yes"
        except NoMirror as why:
            findings.mirror = f"no: {why}"


def _play(player: Player, policy: Policy, episodes: int, steps: int) -> list[Episode]:
    """A slow env gets fewer episodes, and a very slow one only a part of one."""
    played: list[Episode] = []
    started = time.monotonic()
    while len(played) < episodes or (sum(e.steps for e in played) < steps and len(played) < _MAX_EPISODES):
        played.append(player.play(policy, _MAX_EPISODE_STEPS, deadline=started + _MOST_S, taped=False))
        if time.monotonic() - started > _MOST_S / 2 or sum(e.steps for e in played) >= _ENOUGH_STEPS:
            break
    return played


def _check_episodes(runtime: Runtime[Any], player: Player, findings: Findings) -> None:
    env, space = player.env, player.env.action_space
    findings.control_step = player.control_step
    findings.observations = gymnasium.spaces.flatdim(env.observation_space)
    started, is_thrown_anyway = time.process_time(), False
    if isinstance(space, gymnasium.spaces.Box):
        if not space.low.size or (space.low >= space.high).all():
            if simulation := simulation_of(env):
                refuse_missing_range(simulation[0])
            raise InvalidRobot("it has no actuators, or none with a range, so there is nothing to learn.")
        if not runtime.task.is_built_in and (space.low >= space.high).any():
            text = "Part of the env's action has no range, so it is held at 0. Give each actuator a ctrlrange."
            findings.warn([Caution("unused_control", text)])
        zero, rng = np.zeros_like(space.low).clip(space.low, space.high), np.random.default_rng(0)
        still = _play(player, lambda _: zero, episodes=3, steps=100)
        _judge_zero_action(still, runtime, player, findings)
        # Then the floor pushes it out whatever it does, and that has been said.
        is_thrown_anyway = "bad_start" in findings.flags and max(e.rise for e in still) > (findings.length or 0)
        started = time.process_time()
        # As an untrained policy acts.
        noise: Callable[[], Any] = partial(rng.standard_normal, zero.shape)
        flailing = _play(player, lambda _: noise().clip(-1, 1).clip(space.low, space.high).astype(zero.dtype), 1, 300)
    else:
        space.seed(0)
        flailing = _play(player, lambda _: space.sample(), 1, 300)
    findings.env_step_s = (time.process_time() - started) / sum(episode.steps for episode in flailing)
    if blow_ups := sum(episode.unstable for episode in flailing):
        text = f"Random actions made the physics blow up in {blow_ups} of {len(flailing)} episodes. {STEADIER}"
        findings.warn([Caution("unstable", text)])
    elif not is_thrown_anyway and (exploit := player.exploit(flailing, "Random actions throw", lengths_per_second=3)):
        findings.warn([exploit])
    if runtime.task.file and (sound := [episode for episode in flailing if episode.last_info]):
        player.watcher.metrics(sound)  # a mistake in the user's must not wait until training is over
    if any(episode.dropped_contacts for episode in flailing):
        findings.warn([DROPPED_CONTACTS])


def _judge_zero_action(still: list[Episode], runtime: Runtime[Any], player: Player, findings: Findings) -> None:
    longest = max(episode.steps for episode in still)
    blow_ups = sum(episode.unstable for episode in still)
    if blow_ups == len(still):
        raise InvalidRobot(f"its physics blows up by step {longest}, even with zero action. {STEADIER}")
    cause = runtime.why_ended(player.env.unwrapped) or "the env ends them. Check its rule for ending an episode."
    if longest == 1 and all(episode.terminated for episode in still):
        raise InvalidRobot(f"every episode ends at step 1: {cause}")
    if blow_ups:
        text = f"With zero action the physics blew up in {blow_ups} of {len(still)} episodes. {STEADIER}"
        findings.warn([Caution("unstable", text)])
    elif short := [episode for episode in still if episode.terminated and episode.steps <= _FEW_STEPS]:
        share = "every episode ends" if len(short) == len(still) else "most episodes end"
        # A fault of the model has been named already, and no stance keeps a robot up on two wheels.
        stance = player.watcher.stance
        is_explained = "suspect_model" in findings.flags or (stance and balances_on_wheels(stance))
        if 2 * len(short) > len(still) and not is_explained:
            text = f"With zero action {share} by step {max(episode.steps for episode in short)}: {cause}"
            findings.warn([Caution("short_episodes", text)])
    if longest == _MAX_EPISODE_STEPS and not any(episode.ended for episode in still) and not clocks(player.env):
        text = f"With zero action, no episode had ended after {longest:,} steps. {ENDLESS_ADVICE}"
        findings.warn([Caution("endless", text)])
    whole = [episode.score for episode in still if episode.ended or episode.steps == _MAX_EPISODE_STEPS]
    findings.zero_action_return = finite_or_none(statistics.fmean(whole)) if whole else None
