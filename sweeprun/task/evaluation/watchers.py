"""Following the body while an episode is played: how far it has gone, how high, and whether it is upright."""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import mujoco

from sweeprun.flags import Caution, Flag
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.model import posture
from sweeprun.task.model.body import Body
from sweeprun.task.model.measures import WorkMeter
from sweeprun.task.model.stance import find_key, standing, starting_pose

# Uncompiled, judging a posture costs as much as a small robot's step.
_JUDGE_EVERY = 5


class Reading(NamedTuple):
    distance: float  # since the start, in the task's own sense
    rise: float  # of the centre of mass, since the start
    posture: str | None  # None where it is not judged
    work: float  # of the actuators since the start, in joules


@dataclass
class Episode:
    score: float = 0.0
    steps: int = 0
    ended: bool = False  # by the env, and not by our own cap
    terminated: bool = False
    unstable: bool = False
    dropped_contacts: bool = False  # for want of memory
    distance: float | None = None  # in metres
    rise: float = 0.0  # of the centre of mass, above its start
    postures: Counter[str] = field(default_factory=Counter)  # the steps in each
    falls: int = 0
    work: float = 0.0  # in joules
    weight: float = 0.0  # in newtons, with its payload
    reward_parts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    last_info: dict[str, Any] = field(default_factory=dict)
    info_numbers: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Watcher(ABC):
    """What an evaluation asks of a task."""

    body: Body | None = None
    stance: Body | None = None  # on a built-in task, whose gait and loads are measured
    heading: Any = (1.0, 0.0)
    model_varies = False  # from one episode to the next
    # Whether the env ends an episode at a fall, so that the rest of its time counts as spent in that posture.
    ends_at_a_fall = False
    vibration_advice = "For a gait that a real robot could have, use --env march."

    def begin(self) -> None:  # noqa: B027
        """After a reset."""

    @abstractmethod
    def read(self, info: dict[str, Any], *, is_last: bool) -> Reading | None:
        """After a step. None if the env has no simulation to look at."""

    @abstractmethod
    def posture_advice(self, flag: Flag) -> str:
        """What to try when a trained robot is found fallen, under the floor or off the ground."""

    def target(self) -> tuple[float, ...]:
        """For replays: the x and y of where the robot is to go now."""
        return ()

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        """The task's own, besides those that all have."""
        return {}

    def cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        """The task's own, for a trained policy."""
        return []


class BodyWatcher(Watcher):
    """Looks at any env's `model` and `data`, and changes nothing that its next step could read."""

    def __init__(self, env: AnyEnv, *, judge_posture: bool, advice: str = "Watch it with `sweeprun replay`.") -> None:
        self._env, self._judges, self._advice = env, judge_posture, advice
        self._data: Any = None
        self._posture: str | None = None
        self._rules: posture.Posture | None = None

    def begin(self) -> None:
        # Looked up each time: an env may build a new simulation for each episode.
        model, self._data = simulation_of(self._env) or (None, None)
        if model is None:
            return
        if self.body is None or self.body.model is not model:
            self.body, self._scratch, self._meter = Body(model), mujoco.MjData(model), WorkMeter(model)
            if self._judges and self.body.trunks:
                self.stance = standing(self.body, starting_pose(self.body, find_key(model)))
                self._rules = _usual_posture(self.stance)
        # An env's reset need not have placed the bodies.
        self._scratch.qpos[:] = self._data.qpos
        mujoco.mj_kinematics(model, self._scratch)
        self._start = self.body.centre(self._scratch)
        self._sim, self._state = posture.start_in_python(self.body, self._data, posture.STATE_SIZE)
        self._meter.begin(self._data)
        self._steps, self._judged_at, self._posture = 0, -math.inf, None

    def read(self, info: dict[str, Any], *, is_last: bool) -> Reading | None:
        if self.body is None or self._data is None:
            return None
        if is_last:
            mujoco.mj_kinematics(self.body.model, self._data)
        centre = self.body.centre(self._data)
        if self._rules and self._steps % _JUDGE_EVERY == 0:
            seconds, self._judged_at = self._data.time - self._judged_at, self._data.time
            self._posture = posture.POSTURES[posture.judge_posture(self._rules, self._sim, centre[2], seconds)]
        self._steps += 1
        work = self._meter.after_step(self._data)
        return Reading(float(centre[0] - self._start[0]), float(centre[2] - self._start[2]), self._posture, work)

    def posture_advice(self, flag: Flag) -> str:
        return self._advice


def _usual_posture(stance: Body) -> posture.Posture:
    """What `walk` would count as a fall."""
    rules = posture.make_posture(
        stance, (1, 0), posture.DEFAULT_MAX_TILT if posture.has_an_upside(stance) else None, None
    )
    height = posture.height_above_ground(stance, stance.rest, rules.ground)
    return rules._replace(min_height=height / 2) if posture.stands_tall(stance, height) else rules
