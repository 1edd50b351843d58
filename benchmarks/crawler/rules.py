"""BodyGen's task for its crawler: the mean speed along x over 40 s, by torques, until it tilts or flies."""

from typing import NamedTuple

import numpy as np

from sweeprun.task.parts import SENSES, catalogue, define_task, part, places

SECONDS, HIGHEST, LEAST_UPRIGHT, EFFORT = 40, 2.0, 0.5, 1e-4


@part(keeps=("effort", "last_x"), reports="score", has_mirror=True)
class Crawl(NamedTuple):
    root: np.ndarray

    @classmethod
    def make(cls, robot):
        return cls(places(robot.stance.rest, "qpos")[:3])

    def begin(self, sim, now):
        now.last_x = sim.memory[self.root[0]]

    def act(self, sim, now, action):
        now.effort = np.mean(action**2)

    def pay(self, sim, now):
        x = sim.memory[self.root[0]]
        now.distance += x - now.last_x
        paid, now.last_x = (x - now.last_x) / sim.dt - EFFORT * now.effort, x
        now.score += paid * sim.dt / SECONDS
        return paid

    def ends(self, sim, now):
        return not 0 < sim.memory[self.root[2]] < HIGHEST or now.up_z < LEAST_UPRIGHT


DEFAULTS = {"control": "direct", "control_dt": 0.04, "find_stance": False, "episode_seconds": SECONDS}
TASK = define_task(*SENSES, catalogue.HEADING, Crawl, defaults=DEFAULTS, rank_by="score")
