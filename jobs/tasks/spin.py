"""Turn on the spot: sweeprun launch robots/dog.xml --env jobs/tasks/spin.py --steps 200k"""

import math
from typing import NamedTuple

from sweeprun.task.parts import COSTS, SENSES, Observed, define_task, in_body_frame, part


@part(pays="turning", keeps=("home_x", "home_y"), reports=("turns",))
class Spin(NamedTuple):
    leash: float = 1.0  # in metres. A field with a default is a kwarg: --env-kwarg leash=0.5

    def begin(self, sim, now):
        now.home_x, now.home_y = now.x, now.y

    def observed(self, robot):
        return [Observed("way_home", [1, -1])]

    def observe(self, sim, now, out):
        out[0], out[1], _ = in_body_frame(now, now.home_x - now.x, now.home_y - now.y, 0.0)

    def pay(self, sim, now):
        radians = now.turn_rate * sim.dt
        now.turns += radians / (2 * math.pi)
        return radians

    def ends(self, sim, now):
        return math.hypot(now.x - now.home_x, now.y - now.home_y) > self.leash


TASK = define_task(*SENSES, Spin, *COSTS, rank_by="turns", pay_unit="rad")
