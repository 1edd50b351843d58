"""The goal of `getup`: rise from a fall, and stay standing."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, Self

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.evaluation.watchers import Episode
from sweeprun.task.kernels.primitives import clip, doubles, integers, places
from sweeprun.task.locomotor.falls import FALLS, fallen_poses, why_it_cannot_fall
from sweeprun.task.parts import Doubles, Integers, Now, Robot, Sim, part
from sweeprun.task.parts.standing import not_learned, require_ground
from sweeprun.task.parts.style import Legs, legs_of, sole

_HOLD = 0.2  # of the episode
_SETTLING = 6.0  # in moments


@part(pays="standing", reports=("risen", "time_to_stand"))
class GetUp(NamedTuple):
    at: Integers
    poses: Doubles  # one after another
    height: float
    seconds: float  # of an episode

    @classmethod
    def make(cls, robot: Robot) -> Self:
        at, poses = integers(places(robot.stance.rest, "qpos")), fallen_poses(robot, _SETTLING * robot.moment)
        return cls(at, doubles(poses), float(robot.height), float(robot.episode_seconds))

    def place(self, sim: Sim, now: Now) -> None:
        """They come in turn, so that even a few episodes have each kind, and none twice."""
        first = (int(now.episode) - 1) % FALLS * self.at.size
        for i in range(self.at.size):
            sim.memory[self.at[i]] = self.poses[first + i]

    def begin(self, sim: Sim, now: Now) -> None:
        now.start_height = self.height

    def pay(self, sim: Sim, now: Now) -> Any:
        """It has risen once it has stood for a while without a break, and only for as long as it stays so."""
        now.risen = 1.0 if now.stood >= _HOLD * self.seconds else 0.0
        now.time_to_stand = now.steps * sim.dt - now.stood if now.risen else self.seconds
        return now.risen * sim.dt

    def cautions(self, robot: Robot) -> list[Caution]:
        require_ground(robot, "get up from")
        if why := why_it_cannot_fall(robot):
            raise InvalidRobot(why)
        return []

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        failed = {"risen": 0.0, "time_to_stand": self.seconds}
        return {name: fmean(each.last_info.get(name, worst) for each in episodes) for name, worst in failed.items()}

    def verdict(self, robot: Robot, metrics: Mapping[str, float]) -> list[Caution]:
        return [] if metrics["risen"] else not_learned(robot, "It rose from no fall", "raise episode_seconds")


@part(pays="rising", shapes=True, exported=False)
class Rising(NamedTuple):
    """For each stage on the way: turning over, getting its feet under it, lifting itself, and standing still."""

    legs: Legs
    feet: int

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(legs_of(robot), len(robot.feet))

    def pay(self, sim: Sim, now: Now) -> Any:
        turned, x, y = 1 - math.acos(clip(now.up_z, -1.0, 1.0)) / math.pi, 0.0, 0.0
        for foot in range(self.feet):
            _, _, foot_x, foot_y = sole(self.legs, sim, foot)
            x, y = x + (foot_x - now.x) / self.feet, y + (foot_y - now.y) / self.feet
        level = max(0.0, 2 * turned - 1) ** 2  # steep near the top, or it would rest half way up
        # Without this it rolls level with all its legs swept to one side, from where it cannot lift itself.
        supported = max(0.0, 1 - math.hypot(x, y) / self.legs.height)
        lifted = clip(now.height / now.start_height, 0.0, 1.0)
        return (turned + level * (2 + supported * (4 + 6 * lifted)) + (1 + 2 * now.calm) * (now.stood > 0)) * sim.dt
