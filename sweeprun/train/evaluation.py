"""Playing the trained policy without its noise, in an env of its own."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from stable_baselines3 import PPO

from sweeprun.flags import ENDLESS_ADVICE, Caution
from sweeprun.settings import Settings
from sweeprun.store.layout import JobFolder
from sweeprun.task.evaluation.episode import DROPPED_CONTACTS, MAX_EPISODE_STEPS, Episode, Player, Policy
from sweeprun.task.make import make_env
from sweeprun.values import finite_or_none


class Scores(TypedDict, total=False):
    eval_mean: float | None
    eval_std: float | None
    distance: float | None
    reward_parts: dict[str, float | None]
    metrics: dict[str, float | None]


class Evaluation(NamedTuple):
    scores: Scores
    cautions: list[Caution]


def _deterministic(model: Any) -> Policy:
    wrapper = model.get_vec_normalize_env()
    if not hasattr(model, "deterministic_policy"):
        normalize = wrapper.normalize_obs if wrapper else lambda observation: observation
        return lambda observation: model.predict(normalize(observation), deterministic=True)[0]
    predict: Policy = model.deterministic_policy()
    if wrapper is None:
        return predict
    mean, spread, limit = (
        wrapper.obs_rms.mean,
        np.sqrt(wrapper.obs_rms.var + wrapper.epsilon),
        wrapper.clip_obs,
    )
    return lambda observation: predict(np.minimum(np.maximum((observation - mean) / spread, -limit), limit))


def evaluate(model: PPO, settings: Settings, xml: Path, folder: JobFolder, each_step: Callable[[], None]) -> Evaluation:
    if not settings.eval_episodes:
        return Evaluation({}, [])
    player, policy = (
        Player(settings.task, make_env(settings.env, xml, settings.kwargs_in(folder)), each_step),
        _deterministic(model),
    )
    episodes: list[Episode] = []
    for _ in range(settings.eval_episodes):
        episodes.append(player.play(policy))
        if not episodes[-1].ended:
            text = (
                f"An evaluation episode had not ended after {MAX_EPISODE_STEPS:,} steps, so there is no "
                f"evaluation. {ENDLESS_ADVICE}"
            )
            return Evaluation({}, [Caution(None, text)])
    scores = np.array([episode.score for episode in episodes])
    metrics = {name: finite_or_none(value) for name, value in player.metrics(episodes).items()}
    parts = sorted({name for episode in episodes for name in episode.reward_parts})
    measured = Scores(
        eval_mean=finite_or_none(scores.mean()),
        eval_std=finite_or_none(scores.std()),
        distance=metrics.get("distance"),
        reward_parts={name: finite_or_none(np.mean([e.reward_parts[name] for e in episodes])) for name in parts},
        metrics=metrics,
    )
    return Evaluation(measured, list(_cautions(player, episodes)))


def _cautions(player: Player, episodes: list[Episode]) -> Iterator[Caution]:
    if blow_ups := sum(episode.unstable for episode in episodes):
        yield Caution("unstable", f"The physics blew up in {blow_ups} of {len(episodes)} evaluation episodes.")
    if any(episode.dropped_contacts for episode in episodes):
        yield DROPPED_CONTACTS
    if exploit := player.trained_exploit(episodes):
        yield exploit
    yield from player.posture_cautions(episodes)
