"""Playing whole episodes in an env, and what they show about the body."""

import contextlib
import copy
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mujoco

from sweeprun.flags import Caution, Flag
from sweeprun.store.findings import BODY_METRICS
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv, clocks
from sweeprun.task.evaluation.gait import gait_metrics, usual_friction
from sweeprun.task.evaluation.loads import Loads
from sweeprun.task.evaluation.tape import States, Take, Tape
from sweeprun.task.evaluation.watchers import Episode, Watcher
from sweeprun.task.model.body import Body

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
    def __init__(
        self, env: AnyEnv, watcher: Watcher, each_step: Callable[[], None] | None, *, keeps_info: bool
    ) -> None:
        self.env, self.watcher, self._each_step, self._keeps_info = env, watcher, each_step, keeps_info
        self.episode = Episode()  # the one under way, or else the last
        self.measures_feet = True  # which only `loads` shows, and which costs as much as playing
        self._loads: Loads | None = None
        self._gait: list[States] = []
        self._full_steps = min((limit for _, _, limit in clocks(env)), default=None)
        self._seed: int | None = EVALUATION_SEED

    @property
    def control_step(self) -> float | None:
        step = getattr(self.env.unwrapped, "dt", None)
        return float(step) if isinstance(step, float) else None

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
            self._take_steps(policy, observation, max_steps, deadline, tape)
        if simulation:
            model, data = simulation
            episode.dropped_contacts = bool(data.warning.number[_MEMORY_WARNINGS].any())
            episode.weight = model.body_mass[body.has_body].sum() * math.hypot(*model.opt.gravity) if body else 0.0
        if stance and tape and (take := tape.take()):
            self._keep(stance, take)
        return episode

    def _keep(self, stance: Body, take: Take) -> None:
        self._loads = self._loads or Loads(stance, with_feet=self.measures_feet)
        steps = len(take.at_control_steps.qpos) - 1
        share = steps / self._full_steps if self.episode.terminated and self._full_steps else 1.0
        self._loads.add(take._replace(model=copy.copy(take.model)) if self.watcher.model_varies else take, share)
        if (room := _GAIT_STEPS - sum(len(states.qpos) for states in self._gait)) > 1:
            self._gait.append(take.at_control_steps.at(slice(room)))

    def _take_steps(self, policy: Policy, observation: Any, max_steps: int, deadline: float, tape: Tape | None) -> None:
        episode, posture = self.episode, "upright"
        while not episode.ended and episode.steps < max_steps and not (episode.steps and time.monotonic() > deadline):
            observation, reward, terminated, truncated, info = self.env.step(policy(observation))
            episode.score += float(reward)
            episode.steps += 1
            episode.terminated, episode.ended = bool(terminated), bool(terminated or truncated)
            episode.unstable = "unstable" in info
            for name, value in info.items():
                if not hasattr(value, "__float__") or getattr(value, "shape", ()) != () or episode.unstable:
                    continue
                if str(name).startswith("reward_"):
                    episode.reward_parts[name.removeprefix("reward_")] += float(value)
                elif self._keeps_info:
                    episode.info_numbers[str(name)].append(float(value))
            if not episode.unstable and (reading := self.watcher.read(info, is_last=episode.ended)):
                episode.distance, episode.work, episode.last_info = reading.distance, reading.work, info
                episode.rise = max(episode.rise, reading.rise)
                if tape:
                    tape.end_control_step()
                if reading.posture:
                    episode.falls += posture == "upright" != reading.posture
                    episode.postures[posture := reading.posture] += 1
            if self._each_step:
                self._each_step()
        if episode.terminated and episode.postures and self._full_steps:
            self._count_the_rest(episode, posture, self._full_steps - episode.postures.total())

    def _count_the_rest(self, episode: Episode, posture: str, steps: int) -> None:
        if self.watcher.ends_at_a_fall and not episode.unstable:
            episode.postures[posture] += steps
        else:  # by its own rule the env took it for a fall, and nothing is hidden
            episode.falls += posture == "upright"
            episode.postures["ended"] += steps

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        metrics = {}
        if distances := [episode.distance for episode in episodes if episode.distance is not None]:
            metrics["distance"] = statistics.fmean(distances)
            metrics["energy"] = statistics.fmean(episode.work for episode in episodes)
            moved = statistics.fmean(episode.weight * (episode.distance or 0) for episode in episodes)
            metrics["cost_of_transport"] = (
                metrics["energy"] / moved if min(moved, metrics["distance"]) > 0 else math.nan
            )
        if any(episode.postures for episode in episodes):
            metrics["upright"] = _share_of(episodes, ("upright",))
            metrics["falls"] = statistics.fmean(episode.falls for episode in episodes)
        if (stance := self.watcher.stance) and self.control_step and self._loads:
            seconds = statistics.fmean(episode.steps for episode in episodes) * self.control_step
            metrics["speed"] = metrics["distance"] / seconds
            metrics |= gait_metrics(stance, self.watcher.heading, self._gait, self.control_step)
            metrics |= self._loads.metrics()
        metrics |= self.watcher.metrics(episodes)
        taken = {*metrics, *BODY_METRICS}
        return metrics | {"info_" * (name in taken) + name: value for name, value in _from_info(episodes).items()}

    def loads(self) -> dict[str, Any] | None:
        """In full, for the episodes that `metrics` sums up."""
        return self._loads.details() if self._loads else None

    def friction(self) -> float | None:
        return usual_friction(self.watcher.stance, self._gait[0]) if self.watcher.stance and self._gait else None

    def posture_cautions(self, episodes: Sequence[Episode]) -> list[Caution]:
        # These hold no figures, so that a table can say them once for all the robots that they concern.
        return [
            Caution(flag, f"It spent much of its evaluation {words}. {self.watcher.posture_advice(flag)}")
            for flag, postures, least, words in _BAD_POSTURES
            if _share_of(episodes, postures) > least
        ]

    def gait_cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        text = (
            f"Its joints reverse at almost every control step, as no real ones could. {self.watcher.vibration_advice}"
        )
        vibrates = self.watcher.stance and metrics.get("vibration", 0) > _MOST_VIBRATION
        of_motors = self._loads.cautions() if self._loads else []
        return [Caution("vibrates", text)] * bool(vibrates) + of_motors + self.watcher.cautions(metrics)

    def trained_exploit(self, episodes: Sequence[Episode]) -> Caution | None:
        return self.exploit(episodes, "The trained policy throws", lengths_per_second=20)

    def exploit(self, episodes: Sequence[Episode], actor: str, lengths_per_second: float) -> Caution | None:
        """Says so if the body went higher or faster than one of its size plausibly can."""
        body = self.watcher.body
        if body is None or not episodes or body.has_thrusters:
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


def _from_info(episodes: Sequence[Episode]) -> dict[str, float]:
    """Under its own name, a number's last value in an episode; and as NAME_mean, its mean over the steps."""
    metrics = {}
    for name in dict.fromkeys(name for episode in episodes for name in episode.info_numbers):
        every = [episode.info_numbers[name] for episode in episodes if name in episode.info_numbers]
        metrics[name] = sum(values[-1] for values in every) / len(every)
        metrics.setdefault(f"{name}_mean", sum(map(sum, every)) / sum(map(len, every)))
    return metrics


def _share_of(episodes: Sequence[Episode], postures: tuple[str, ...]) -> float:
    steps = sum((episode.postures for episode in episodes), Counter[str]())
    return sum(steps[posture] for posture in postures) / max(1, steps.total())
