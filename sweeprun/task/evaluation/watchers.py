"""Following the body while an episode is played: how far it has gone, how high, and whether it is upright."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from sweeprun.flags import Caution, Flag
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.model import posture
from sweeprun.task.model.actuators import power_terms
from sweeprun.task.model.body import Body
from sweeprun.task.model.stance import find_key, standing, starting_pose

# Uncompiled, judging a posture costs as much as a small robot's step.
_JUDGE_EVERY = 5
# After an episode's first few control steps, this share is simulated again to measure its work. The golden
# ratio picks them evenly, but out of step with any gait.
_ALWAYS_METERED, _METERED_SHARE, _GOLDEN = 25, 0.2, (math.sqrt(5) - 1) / 2
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


@dataclass
class Episode:
    score: float = 0.0
    steps: int = 0
    ended: bool = False  # by the env, and not by our own cap
    terminated: bool = False
    unstable: bool = False
    dropped_contacts: bool = False  # for want of memory
    distance: float | None = None  # in metres, in the task's own sense
    rise: float = 0.0  # the most of the centre of mass, above its start
    posture: str = "upright"  # as it was last judged
    postures: Counter[str] = field(default_factory=Counter)  # the steps in each
    falls: int = 0
    work: float = 0.0  # of the actuators, in joules
    weight: float = 0.0  # in newtons, with its payload
    last_info: dict[str, Any] = field(default_factory=dict)
    infos: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # each number, at each step

    @property
    def reward_parts(self) -> dict[str, float]:
        return {
            name.removeprefix("reward_"): sum(self.infos[name]) for name in self.infos if name.startswith("reward_")
        }

    def note_info(self, info: dict[Any, Any]) -> None:
        self.last_info = info
        for name, value in info.items():
            if isinstance(value, float) or (hasattr(value, "__float__") and getattr(value, "shape", ()) == ()):
                self.infos[str(name)].append(float(value))

    def note_posture(self, posture: str, steps: int = 1) -> None:
        self.falls += self.posture == "upright" != posture
        self.posture = posture
        self.postures[posture] += steps


class Watcher:
    """What an evaluation asks of a task. This one looks at any env's `model` and `data`, and changes nothing there."""

    body: Body | None = None
    stance: Body | None = None  # on a built-in task, whose gait and loads are measured
    heading: Any = (1.0, 0.0)
    # Whether the env ends an episode at a fall, so that the rest of its time counts as spent in that posture.
    ends_at_a_fall = False
    vibration_advice = "For a gait that a real robot could have, use --env march."

    def __init__(self, env: AnyEnv, *, judge_posture: bool, advice: str = "Watch it with `sweeprun replay`.") -> None:
        self._env, self._judges, self._advice, self._turn = env, judge_posture, advice, 0

    def begin(self) -> None:
        """After a reset."""
        # Looked up each time: an env may build a new simulation for each episode.
        if not (simulation := simulation_of(self._env)):
            self.body = None
            return
        model, self._data = simulation
        if self.body is None or self.body.model is not model:
            self.body, self._copy, self._power_terms = Body(model), mujoco.MjData(model), power_terms(model)
            if self._judges and self.body.trunks:
                self.stance = standing(self.body, starting_pose(self.body, find_key(model)))
                self._rules = _usual_posture(self.stance)
        self._sim, self._state = posture.start_in_python(self.body, self._data, posture.STATE_SIZE)
        self._meter_next_step(model, 1.0)
        mujoco.mj_kinematics(model, self._copy)  # an env's reset need not have placed the bodies
        self._start, self._judged_at = self.body.centre(self._copy), -math.inf

    def read(self, episode: Episode) -> None:
        """After a step: brings its distance, rise, postures and work up to date."""
        if self.body is None:
            return
        model, data = self.body.model, self._data
        if episode.ended:
            mujoco.mj_kinematics(model, data)
        centre, start = self.body.centre(data), self._start
        episode.distance, episode.rise = float(centre[0] - start[0]), max(episode.rise, float(centre[2] - start[2]))
        if self.stance and (episode.steps - 1) % _JUDGE_EVERY == 0:
            seconds, self._judged_at = data.time - self._judged_at, data.time
            episode.note_posture(posture.POSTURES[posture.judge_posture(self._rules, self._sim, centre[2], seconds)])
        elif self.stance:
            episode.note_posture(episode.posture)
        if self._stands_for:
            episode.work += self._stands_for * self._work_of_last_step(model)
        self._turn += 1
        is_picked = self._turn * _GOLDEN % 1 < _METERED_SHARE
        self._meter_next_step(model, 1.0 if episode.steps < _ALWAYS_METERED else is_picked / _METERED_SHARE)

    def _meter_next_step(self, model: mujoco.MjModel, stands_for: float) -> None:
        """Its work counts for that many steps."""
        self._stands_for = stands_for
        if stands_for:
            mujoco.mj_getState(model, self._data, state := np.empty(mujoco.mj_stateSize(model, _STATE)), _STATE)
            mujoco.mj_setState(model, self._copy, state, _STATE)

    def _work_of_last_step(self, model: mujoco.MjModel) -> float:
        """No env shows it, so the step is taken again in a copy of the simulation."""
        copy, watts = self._copy, 0.0
        copy.ctrl[:] = self._data.ctrl
        fields = {name: getattr(copy, name) for name in ("actuator_force", "qfrc_actuator")}
        for _ in range(round((self._data.time - copy.time) / model.opt.timestep)):
            mujoco.mj_step(model, copy)
            speeds = copy.actuator_velocity
            watts += sum(
                abs(fields[name][at] * speeds[output] * scale) for name, at, output, scale in self._power_terms
            )
        return float(watts * model.opt.timestep)

    def posture_advice(self, flag: Flag) -> str:
        """What to try when a trained robot is found fallen, under the floor or off the ground."""
        return self._advice

    def target(self) -> tuple[float, ...]:
        """For replays: the x and y of where the robot is to go now."""
        return ()

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        """The task's own. Here each number of `info`: its last value in an episode, and as NAME_mean its mean."""
        metrics = {}
        for name in dict.fromkeys(name for each in episodes for name in each.infos if not name.startswith("reward_")):
            every = [episode.infos[name] for episode in episodes if name in episode.infos]
            metrics[name] = sum(values[-1] for values in every) / len(every)
            metrics.setdefault(f"{name}_mean", sum(map(sum, every)) / sum(map(len, every)))
        return metrics

    def cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        """The task's own, for a trained policy."""
        return []


def _usual_posture(stance: Body) -> posture.Posture:
    """What `walk` would count as a fall."""
    max_tilt = posture.DEFAULT_MAX_TILT if posture.has_an_upside(stance) else None
    height = posture.height_above_ground(stance)
    return posture.make_posture(stance, (1, 0), max_tilt, height / 2 if posture.stands_tall(stance, height) else None)
