"""`track`."""

import math

import numpy as np

from sweeprun.export.player.locomotor import Robot
from sweeprun.export.player.saved import Array, task


class Episode(Robot):
    """Follow a command: m/s forward, m/s to the left, and rad/s. Set `command` to steer it yourself."""

    def reset(self) -> None:
        super().reset()
        self.new_command()

    def new_command(self) -> None:
        forward, left = self.draw(-task.backward_share, 1), self.draw(-task.sideways_share, task.sideways_share)
        scale = task.max_speed / max(1, math.hypot(forward, left))
        self.command = np.array([scale * forward, scale * left, self.draw(-task.max_turn_rate, task.max_turn_rate)])

    def progress(self, moved: Array) -> None:
        if self.command[:2].any():
            bearing = self.yaw + math.atan2(self.command[1], self.command[0])
            self.distance += moved[:2] @ (math.cos(bearing), math.sin(bearing))
        period = task.command_seconds / task.dt
        if (self.steps + 0.5) // period > (self.steps - 0.5) // period:
            self.new_command()
