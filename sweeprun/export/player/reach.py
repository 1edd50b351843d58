"""`reach`."""

import math

import numpy as np

from sweeprun.export.player.locomotor import Robot
from sweeprun.export.player.saved import Array, task


class Episode(Robot):
    """Get to one target after another."""

    def reset(self) -> None:
        super().reset()
        self.target, self.reached = self.centre[:2], 0
        self.next_target()

    def next_target(self) -> None:
        bearing = math.atan2(task.heading[1], task.heading[0]) + task.spread * self.draw(-0.5, 0.5)
        away = task.target_distance * self.draw(task.nearest, 1)
        self.target = self.target + away * np.array([math.cos(bearing), math.sin(bearing)])
        self.to_go = self.metres_to_go()

    def metres_to_go(self) -> Array:
        return max(0, math.dist(self.target, self.centre[:2]) - task.radius * task.target_distance)

    def progress(self, moved: Array) -> None:
        if self.reached < task.targets:
            to_go = self.metres_to_go()
            self.distance, self.to_go = self.distance + self.to_go - to_go, to_go
            self.reached += to_go == 0
            if to_go == 0 and self.reached < task.targets:
                self.next_target()
