"""The job that finds out whether a robot can be scored on a task, and why its score might mislead."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.machine.child import JobContext
from sweeprun.robot.load import load_model
from sweeprun.store.atomic import write_json
from sweeprun.store.findings import STEADIER, Findings
from sweeprun.store.layout import JobFolder
from sweeprun.task import fit
from sweeprun.task.body import Body
from sweeprun.task.catalog import LOCOMOTION
from sweeprun.task.episode import DROPPED_CONTACTS, Episode, Player, Policy
from sweeprun.task.guard import simulation_of
from sweeprun.task.locomotion import SAMPLE_XML
from sweeprun.task.make import make_env, prepare_process

_FEW_STEPS = 10
_MAX_EPISODES = 20
_MAX_EPISODE_STEPS = 10_000
_FALL_SECONDS = 3.0


def warm(notify: Callable[[str], None]) -> None:
    prepare_process()
    make_env(LOCOMOTION, Path(SAMPLE_XML), {})


def run(context: JobContext) -> None:
    folder = JobFolder(context.folder)
    orders = folder.read_orders()
    prepare_process(orders)
    findings = check_robot(folder.robot / orders["entry"], folder.robot, orders["env"], orders["env_kwargs"])
    write_json(folder.outcome, asdict(findings), durable=False)


def check_robot(xml: Path, root: Path, env_id: str, kwargs: Mapping[str, Any]) -> Findings:
    findings = Findings()
    try:
        body = Body(load_model(xml, root))
        findings.controls, findings.mass = int(body.model.nu), body.mass
        # What a user's env makes of a model is its own affair.
        if env_id == LOCOMOTION or fit.family_of(env_id):
            _check_model(body, env_id, kwargs)
            findings.warnings += _placement_warnings(body, env_id)
        _check_episodes(Player(make_env(env_id, xml, kwargs)), env_id, findings)
    except InvalidRobot as problem:
        findings.reason = str(problem)
    except mujoco.FatalError as error:
        if findings.zero_action_return is None:
            findings.reason = f"MuJoCo cannot simulate it, even with zero action: {' '.join(str(error).split())}"
        else:
            findings.warnings.append(f"Random actions made MuJoCo fail: {' '.join(str(error).split())}")
    return findings


def _name(model: mujoco.MjModel, kind: Any, index: int) -> str:
    try:
        name = mujoco.mj_id2name(model, kind, index)
    except UnicodeDecodeError:
        name = None
    return repr(name) if name else f"number {index + 1}"


def _check_model(body: Body, env_id: str, kwargs: Mapping[str, Any]) -> None:
    model = body.model
    if model.nu == 0:
        raise InvalidRobot("it has no actuators, so there is nothing to learn. Add an <actuator> section.")
    for field in ("body_pos", "body_quat", "body_mass", "geom_pos", "geom_size", "jnt_pos", "actuator_gear"):
        if not np.isfinite(getattr(model, field)).all():
            raise InvalidRobot(f"a {field.replace('_', ' ')} is NaN or infinite. Correct what wrote the file.")
    _check_ranges(model)
    if not body.can_travel_along_x():
        raise InvalidRobot(
            "nothing that its actuators drive can travel along x. "
            'Give the root body a <freejoint/>, or a <joint type="slide" axis="1 0 0"/>.'
        )
    if misfit := fit.root_misfit(env_id, body):
        raise InvalidRobot(misfit)
    if fit.family_of(env_id) == "Ant":
        main = kwargs.get("main_body", 1)
        index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, main) if isinstance(main, str) else main
        if not (0 < index < model.nbody and body.has_body[index]):
            raise InvalidRobot(
                f"{env_id} follows body {main!r}, which is no part of the robot. Pass --env-kwarg main_body=NAME."
            )


def _check_ranges(model: mujoco.MjModel) -> None:
    low, high = model.actuator_ctrlrange.T
    for control in np.flatnonzero(~((low < high) & np.isfinite(high - low))):
        actuator = int(np.flatnonzero((model.actuator_ctrladr <= control) & (model.actuator_ctrlnum > 0))[-1])
        which = f"actuator {_name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, actuator)}"
        if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT:
            which += f" (on joint {_name(model, mujoco.mjtObj.mjOBJ_JOINT, model.actuator_trnid[actuator, 0])})"
        if model.actuator_ctrlnum[actuator] > 1:
            which = f"control {control - model.actuator_ctrladr[actuator] + 1} of {which}"
        raise InvalidRobot(f'{which} has no range, so it would stay at 0. Give it one, such as ctrlrange="-1 1".')


def _outside_contacts(body: Body, data: mujoco.MjData) -> Any:
    """The distances of the contacts between the robot and anything else."""
    geoms = data.contact.geom
    ours = body.has_geom[geoms] & (geoms >= 0)
    return data.contact.dist[ours[:, 0] != ours[:, 1]]


def _placement_warnings(body: Body, env_id: str) -> list[str]:
    model, data, warnings = body.model, mujoco.MjData(body.model), []
    mujoco.mj_forward(model, data)
    depth = -min(_outside_contacts(body, data), default=0.0)
    if depth > 0.02 * body.length:
        warnings.append(f"It starts {depth:.2g} m inside the floor, which pushes it out. Raise its root body.")
    while data.time < _FALL_SECONDS and not len(_outside_contacts(body, data)) and not data.warning.number.any():
        mujoco.mj_step(model, data)
    height = body.centre(data)[2]
    solid = ~body.has_geom & (model.geom_contype + model.geom_conaffinity > 0)
    something_below = (data.geom_xpos[solid, 2] < height).any()
    if data.time >= _FALL_SECONDS and body.rest_height - height > 3 * body.length and not something_below:
        warnings.append("There is no floor that it collides with, so it falls for ever. Add a plane geom.")
    if fit.family_of(env_id) == "Humanoid" and model.body_mass[~body.has_body].any():
        warnings.append(f"{env_id} counts the props' mass in the centre that it follows, so it pays too little.")
    return warnings


def _play(player: Player, policy: Policy, episodes: int, steps: int) -> list[Episode]:
    played: list[Episode] = []
    while len(played) < episodes or (sum(e.steps for e in played) < steps and len(played) < _MAX_EPISODES):
        played.append(player.play(policy, _MAX_EPISODE_STEPS))
    return played


def _check_episodes(player: Player, env_id: str, findings: Findings) -> None:
    env, space = player.env, player.env.action_space
    findings.control_step = player.control_step
    findings.observations = gymnasium.spaces.flatdim(env.observation_space)
    started = time.process_time()
    if isinstance(space, gymnasium.spaces.Box):
        if not space.low.size or (space.low >= space.high).any():
            if simulation := simulation_of(env):
                _check_ranges(simulation[0])
            raise InvalidRobot("it has no actuators, or one without a range, so there is nothing to learn.")
        zero, rng = np.zeros_like(space.low).clip(space.low, space.high), np.random.default_rng(0)
        still = _play(player, lambda _: zero, episodes=3, steps=100)
        _judge_zero_action(still, env_id, env, findings)
        started = time.process_time()
        # As an untrained policy acts.
        flailing = _play(
            player,
            lambda _: rng.standard_normal(zero.shape).clip(space.low, space.high).astype(zero.dtype),
            1,
            300,
        )
    else:
        space.seed(0)
        flailing = _play(player, lambda _: space.sample(), 1, 300)
    findings.env_step_s = (time.process_time() - started) / sum(episode.steps for episode in flailing)
    if blow_ups := sum(episode.unstable for episode in flailing):
        findings.warnings.append(
            f"Random actions made the physics blow up in {blow_ups} of {len(flailing)} episodes. {STEADIER}"
        )
    elif exploit := player.exploit_warning(flailing, "Random actions throw", lengths_per_second=3):
        findings.warnings.append(exploit)
    if any(episode.dropped_contacts for episode in flailing):
        findings.warnings.append(DROPPED_CONTACTS)


def _judge_zero_action(still: list[Episode], env_id: str, env: Any, findings: Findings) -> None:
    longest = max(episode.steps for episode in still)
    blow_ups = sum(episode.unstable for episode in still)
    if blow_ups == len(still):
        raise InvalidRobot(f"its physics blows up by step {longest}, even with zero action. {STEADIER}")
    cause = fit.why_unhealthy(env_id, env) or "the env ends them. Check its rule for ending an episode."
    if longest == 1 and all(episode.terminated for episode in still):
        raise InvalidRobot(f"every episode ends at step 1: {cause}")
    if blow_ups:
        findings.warnings.append(
            f"With zero action the physics blew up in {blow_ups} of {len(still)} episodes. {STEADIER}"
        )
    elif short := [episode for episode in still if episode.terminated and episode.steps <= _FEW_STEPS]:
        share = "every episode ends" if len(short) == len(still) else "most episodes end"
        if 2 * len(short) > len(still):
            findings.warnings.append(f"With zero action {share} by step {max(e.steps for e in short)}: {cause}")
    score = statistics.fmean(episode.score for episode in still)
    findings.zero_action_return = score if np.isfinite(score) else None
