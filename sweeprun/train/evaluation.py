"""Playing the trained policy without its noise, in an env of its own."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import PPO

from sweeprun.settings import Settings
from sweeprun.task.episode import DROPPED_CONTACTS, MAX_EPISODE_STEPS, Player, Policy
from sweeprun.task.make import make_env
from sweeprun.train.history import finite_or_none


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


def evaluate(
    model: PPO, settings: Settings, xml: Path, warnings: list[str], each_step: Callable[[], None]
) -> dict[str, Any]:
    if not settings.eval_episodes:
        return {}
    player, policy = Player(make_env(settings.env, xml, settings.env_kwargs)), _deterministic(model)
    episodes = []
    for _ in range(settings.eval_episodes):
        episodes.append(player.play(policy, each_step=each_step))
        if not episodes[-1].ended:
            warnings.append(
                f"An evaluation episode had not ended after {MAX_EPISODE_STEPS:,} steps, so there is no "
                "evaluation. Give the env a time limit: --env-kwarg max_episode_steps=1000."
            )
            return {}
    if blow_ups := sum(episode.unstable for episode in episodes):
        warnings.append(f"The physics blew up in {blow_ups} of {len(episodes)} evaluation episodes.")
    if any(episode.dropped_contacts for episode in episodes):
        warnings.append(DROPPED_CONTACTS)
    if exploit := player.trained_exploit_warning(episodes):
        warnings.append(exploit)
    scores = np.array([episode.score for episode in episodes])
    distances = [episode.distance for episode in episodes if episode.distance is not None]
    parts = sorted({name for episode in episodes for name in episode.reward_parts})
    return {
        "eval_mean": finite_or_none(scores.mean()),
        "eval_std": finite_or_none(scores.std()),
        "distance": finite_or_none(statistics.fmean(distances)) if distances else None,
        "reward_parts": {
            name: finite_or_none(np.mean([episode.reward_parts[name] for episode in episodes])) for name in parts
        },
    }
