"""Playing whole episodes in an env, and what they show about the body."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import mujoco
import numpy as np

from sweeprun.flags import ENDLESS_ADVICE, STEADIER, Caution, Flag
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.outcomes import Outcome
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv, time_limit_of
from sweeprun.task.evaluation.gait import gait_metrics, usual_friction
from sweeprun.task.evaluation.loads import Loads
from sweeprun.task.evaluation.tape import Rows, Take, Tape
from sweeprun.task.evaluation.watchers import Episode, Watcher
from sweeprun.task.model.body import Body
from sweeprun.values import finite_or_none

# The same starts for every robot and seed, so that their evaluations differ only by the policy.
EVALUATION_SEED = 2**32
# An env with no time limit must not be played for ever.
MAX_EPISODE_STEPS = 100_000
_MOST_VIBRATION = 1 / 3
_GAIT_STEPS = 1500  # looking at a step's gait costs more than taking it
_MEMORY_WARNINGS = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]
DROPPED_CONTACTS = Caution(
    "dropped_contacts", 'MuJoCo ran out of memory and dropped contacts. Raise <size memory="..."/>.'
)
# Each flag with its postures, the share of the time that earns it, and its words.
_BAD_POSTURES: tuple[tuple[Flag, tuple[str, ...], float, str], ...] = (
    ("left_ground", ("left_ground",), 0.1, "off the edge of its ground"),
    ("under_floor", ("under_floor",), 0.1, "with its trunk under the floor"),
    ("fell", ("tilted", "collapsed"), 0.5, "fallen over or collapsed"),
)

Policy = Callable[[Any], Any]


class Player:
    def __init__(self, env: AnyEnv, watcher: Watcher, each_step: Callable[[], None] | None) -> None:
        self.env, self.watcher, self._each_step = env, watcher, each_step
        self.episode = Episode()  # the one under way, or else the last
        self.wants_loads = False
        step = getattr(env.unwrapped, "dt", None)
        self.control_step = float(step) if isinstance(step, float) else None
        self._loads: Loads | None = None
        self._gait: list[Rows] = []
        self._full_steps = time_limit_of(env)
        self._seed: int | None = EVALUATION_SEED

    def evaluate(self, policy: Policy, count: int) -> Outcome:
        """A trained policy's scores over that many episodes, with the warnings that they call for."""
        episodes = []
        for _ in range(count):
            episodes.append(self.play(policy))
            if not self.episode.ended:
                text = f"An evaluation episode had not ended after {MAX_EPISODE_STEPS:,} steps"
                return Outcome(warnings=[f"{text}, so there is no evaluation. {ENDLESS_ADVICE}"])
        if not episodes:
            return Outcome()
        metrics, scores, parts = self.metrics(episodes), [episode.score for episode in episodes], Counter[str]()
        for episode in episodes:
            parts.update(episode.reward_parts)
        return Outcome(
            eval_mean=finite_or_none(np.mean(scores)),
            eval_std=finite_or_none(np.std(scores)),
            distance=finite_or_none(metrics.get("distance")),
            reward_parts={name: finite_or_none(parts[name] / count) for name in sorted(parts)},
            metrics={name: finite_or_none(value) for name, value in metrics.items()},
        ).warned([*self.physics_cautions(episodes), *self.posture_cautions(episodes), *self.gait_cautions(metrics)])

    def play(
        self, policy: Policy, max_steps: int = MAX_EPISODE_STEPS, deadline: float = math.inf, *, taped: bool = True
    ) -> Episode:
        """Only an episode that is `taped` counts towards the gait and the loads."""
        observation, _ = self.env.reset(seed=self._seed)
        self._seed = None
        self.watcher.begin()
        simulation, body, stance = simulation_of(self.env), self.watcher.body, self.watcher.stance
        episode = self.episode = Episode(distance=0.0 if body else None)
        tape = Tape(*simulation) if simulation and stance and taped else None
        with tape.recording() if tape else contextlib.nullcontext():
            for _ in range(max_steps):
                observation = self._step(policy(observation), tape)
                if episode.ended or time.monotonic() >= deadline:
                    break
        if episode.terminated and episode.postures and self._full_steps:
            # The rest of its time counts as it fell. Where the env's own rule ended it, nothing is hidden.
            posture = episode.posture if self.watcher.ends_at_a_fall and not episode.unstable else "ended"
            episode.note_posture(posture, self._full_steps - episode.postures.total())
        if simulation and body:
            model, data = simulation
            episode.dropped_contacts = bool(data.warning.number[_MEMORY_WARNINGS].any())
            episode.weight = model.body_mass[body.has_body].sum() * math.hypot(*model.opt.gravity)
        if stance and tape and (take := tape.take()):
            self._keep(stance, take)
        return episode

    def _step(self, action: Any, tape: Tape | None) -> Any:
        episode, (observation, reward, terminated, truncated, info) = self.episode, self.env.step(action)
        episode.score += float(reward)
        episode.steps += 1
        episode.terminated, episode.ended = bool(terminated), bool(terminated or truncated)
        episode.unstable = "unstable" in info
        if not episode.unstable:
            episode.note_info(info)
            self.watcher.read(episode)
            if tape:
                tape.end_control_step()
        if self._each_step:
            self._each_step()
        return observation

    def _keep(self, stance: Body, take: Take) -> None:
        self._loads = self._loads or Loads(stance, in_full=self.wants_loads)
        steps = len(take.at_control_steps) - 1
        self._loads.add(take, steps / self._full_steps if self.episode.terminated and self._full_steps else 1.0)
        if (room := _GAIT_STEPS - sum(map(len, self._gait))) > 1:
            self._gait.append(take.at_control_steps[:room])

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        metrics = {}
        if self.watcher.body:
            metrics["distance"] = distance = fmean(episode.distance or 0 for episode in episodes)
            metrics["energy"] = fmean(episode.work for episode in episodes)
            moved = fmean(episode.weight * (episode.distance or 0) for episode in episodes)
            metrics["cost_of_transport"] = metrics["energy"] / moved if min(moved, distance) > 0 else math.nan
        if any(episode.postures for episode in episodes):
            metrics["upright"] = _share_of(episodes, ("upright",))
            metrics["falls"] = fmean(episode.falls for episode in episodes)
        if (stance := self.watcher.stance) and self.control_step and self._loads:
            metrics["speed"] = metrics["distance"] / (fmean(episode.steps for episode in episodes) * self.control_step)
            metrics |= gait_metrics(stance, self.watcher.heading, self._gait, self.control_step)
            metrics |= self._loads.metrics()
        taken, own = {*metrics, *BODY_METRICS}, self.watcher.metrics(episodes)
        return metrics | {"info_" * (name in taken) + name: value for name, value in own.items()}

    def loads(self) -> dict[str, Any] | None:
        """In full, for the episodes that `metrics` sums up, if they were wanted."""
        return self._loads.details() if self._loads and self.wants_loads else None

    def friction(self) -> float | None:
        return usual_friction(self.watcher.stance, self._gait[0]) if self.watcher.stance and self._gait else None

    def physics_cautions(self, episodes: Sequence[Episode]) -> Iterator[Caution]:
        if blow_ups := sum(episode.unstable for episode in episodes):
            text = f"The physics blew up in {blow_ups} of {len(episodes)} evaluation episodes. {STEADIER}"
            yield from (Caution("unstable", text), Caution("blew_up", text))
        if any(episode.dropped_contacts for episode in episodes):
            yield DROPPED_CONTACTS
        if exploit := self.trained_exploit(episodes):
            yield exploit

    def posture_cautions(self, episodes: Sequence[Episode]) -> list[Caution]:
        # These hold no figures, so that a table can say them once for all the robots that they concern.
        return [
            Caution(flag, f"It spent much of its evaluation {words}. {self.watcher.posture_advice(flag)}")
            for flag, postures, least, words in _BAD_POSTURES
            if _share_of(episodes, postures) > least
        ]

    def gait_cautions(self, metrics: Mapping[str, float]) -> Iterator[Caution]:
        if self._loads and metrics.get("vibration", 0) > _MOST_VIBRATION:
            text = "Its joints reverse at almost every control step, as no real ones could."
            yield Caution("vibrates", f"{text} {self.watcher.vibration_advice}")
        yield from self._loads.cautions() if self._loads else ()
        yield from self.watcher.cautions(metrics)

    def trained_exploit(self, episodes: Sequence[Episode]) -> Caution | None:
        return self.exploit(episodes, "The trained policy throws", lengths_per_second=20)

    def exploit(self, episodes: Sequence[Episode], actor: str, lengths_per_second: float) -> Caution | None:
        """Says so if the body went higher or faster than one of its size plausibly can."""
        body = self.watcher.body
        if body is None or body.has_thrusters:
            return None
        length, advice = body.length, "a likely simulator exploit. Check its masses, gears and timestep."
        actor, rise = f"{actor} this {length:.2g} m body", max(episode.rise for episode in episodes)
        if rise > 3 * length and body.model.opt.gravity[2] < 0:
            return Caution("exploit", f"{actor} {rise:.3g} m high: {advice}")
        for episode in episodes:
            distance, seconds = abs(episode.distance or 0), episode.steps * (self.control_step or 0)
            if seconds and distance > length * max(20, lengths_per_second * seconds):
                return Caution("exploit", f"{actor} {distance:.0f} m in {seconds:.3g} s: {advice}")
        return None


def _share_of(episodes: Sequence[Episode], postures: tuple[str, ...]) -> float:
    steps = sum((episode.postures for episode in episodes), Counter[str]())
    return sum(steps[posture] for posture in postures) / max(1, steps.total())
