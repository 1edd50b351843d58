"""Playing the trained policy without its noise, in an env of its own."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from sweeprun.flags import ENDLESS_ADVICE, STEADIER, Caution
from sweeprun.settings import Settings
from sweeprun.store.layout import JobFolder
from sweeprun.task.evaluation.playing import DROPPED_CONTACTS, MAX_EPISODE_STEPS, Player
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.make import make_env, runtime_of
from sweeprun.train.engine import Engine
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
    loads: Callable[[], dict[str, Any] | None] = lambda: None
    friction: Callable[[], float | None] = lambda: None


def evaluate(
    model: Engine,
    settings: Settings,
    xml: Path,
    folder: JobFolder,
    each_step: Callable[[], None],
    *,
    feet: bool = False,
) -> Evaluation:
    if not settings.eval_episodes:
        return Evaluation({}, [])
    env, policy = make_env(settings.env, xml, settings.kwargs_in(folder)), model.deterministic_policy()
    player = runtime_of(settings.env).player(env, each_step)
    player.measures_feet = feet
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
    numbers = player.metrics(episodes)
    metrics = {name: finite_or_none(value) for name, value in numbers.items()}
    parts = sorted({name for episode in episodes for name in episode.reward_parts})
    measured = Scores(
        eval_mean=finite_or_none(scores.mean()),
        eval_std=finite_or_none(scores.std()),
        distance=metrics.get("distance"),
        reward_parts={name: finite_or_none(np.mean([e.reward_parts[name] for e in episodes])) for name in parts},
        metrics=metrics,
    )
    cautions = [*_cautions(player, episodes), *player.gait_cautions(numbers)]
    return Evaluation(measured, cautions, player.loads, player.friction)


def _cautions(player: Player, episodes: list[Episode]) -> Iterator[Caution]:
    if blow_ups := sum(episode.unstable for episode in episodes):
        text = f"The physics blew up in {blow_ups} of {len(episodes)} evaluation episodes. {STEADIER}"
        yield from (Caution("unstable", text), Caution("blew_up", text))
    if any(episode.dropped_contacts for episode in episodes):
        yield DROPPED_CONTACTS
    if exploit := player.trained_exploit(episodes):
        yield exploit
    yield from player.posture_cautions(episodes)
