"""What `getup` and `jump` share: whether the robot stands, and how high it has flown."""

import math
from typing import NamedTuple, Self

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.model.feet import chain_to
from sweeprun.task.model.posture import UPRIGHT, has_an_upside
from sweeprun.task.model.stance import lifting
from sweeprun.task.parts import Doubles, Integers, Now, Robot, Sim, part

_MOST_TILT = math.radians(30)
_LOWEST_CENTRE, _LOWEST_KNEE = 0.7, 0.3  # as shares of their heights in the stance
_KNEES_ABOVE = 0.2  # of its height. A lower joint is an ankle
_LONGEST_SKIP = 0.5  # in moments
_NO_FORCE = 1e-3  # of its weight


def require_ground(robot: Robot, to: str) -> None:
    if not robot.posture.needs_ground or robot.stance.has_thrusters:
        why = "it swims, flies or has no joint that lets it fall"
        raise InvalidRobot(f"{why}, and so has no ground to {to}. Leave out --env, or leave this robot out.")


def not_learned(robot: Robot, what: str, otherwise: str) -> list[Caution]:
    """It holds no figures, so that a table can say it once for all the robots that it concerns."""
    return [] if robot.reward else [Caution("not_learned", f"{what}. Train it for longer, or {otherwise}.")]


@part(keeps=("aloft", "take_off_height", "rise", "stood", "calm"))
class Standing(NamedTuple):
    """`rise` is that of the flight under way, `stood` the seconds that it has stood for, and `calm` from 0 to 1."""

    forces_at: Integers  # on its root joints, whose sum by `upwards` is all that holds it up, in weights
    upwards: Doubles
    centres_at: Integers  # the height of each tree's centre of mass
    shares: Doubles
    least_uprightness: float
    least_height: float
    longest_skip: float
    knees_at: Integers
    lowest_knees: Doubles
    action: int
    actions: int
    brisk: float  # a speed

    @classmethod
    def make(cls, robot: Robot) -> Self:
        stance, model, rest = robot.stance, robot.model, robot.stance.rest
        mujoco.mj_differentiatePos(model, upwards := np.zeros(model.nv), 1, rest.qpos, rest.qpos + lifting(stance))
        dofs = np.flatnonzero(np.abs(upwards) > 1e-6)
        roots = np.unique(model.dof_bodyid[dofs])
        heights = rest.xanchor[:, 2] - stance.rest_height + robot.height
        links = {link for foot in robot.feet for link in chain_to(model, foot.body)}
        joints = [joint for joint in stance.limb_joints if model.jnt_bodyid[joint] in links]
        knees = [joint for joint in joints if heights[joint] > _KNEES_ABOVE * robot.height]
        sag = max(0.0, robot.tried.settled.drop) if robot.tried.comes_to_rest else 0.0
        return cls(
            forces_at=integers(places(rest, "qfrc_constraint")[dofs]),
            upwards=doubles(upwards[dofs] / stance.mass / robot.gravity),
            centres_at=integers(places(rest, "subtree_com")[roots, 2]),
            shares=doubles(model.body_subtreemass[roots] / stance.mass),
            least_uprightness=math.cos(_MOST_TILT) if has_an_upside(stance) else -2.0,
            least_height=float(_LOWEST_CENTRE * (robot.height - sag)),
            longest_skip=_LONGEST_SKIP * robot.moment,
            knees_at=integers(places(rest, "xanchor")[knees, 2]),
            lowest_knees=doubles(_LOWEST_KNEE * (heights[knees] - sag)),
            action=robot.slot("action", model.nu),
            actions=int(model.nu),
            brisk=robot.pace / 2,
        )

    def after_physics_step(self, sim: Sim, now: Now) -> None:
        """It flies only while nothing bears on it, so neither standing tall nor tucking its legs is a rise."""
        force = height = 0.0
        for i in range(self.forces_at.size):
            force += self.upwards[i] * sim.memory[self.forces_at[i]]
        for i in range(self.centres_at.size):
            height += self.shares[i] * sim.memory[self.centres_at[i]]
        if abs(force) > _NO_FORCE:
            now.aloft = 0.0
            return
        if now.aloft == 0:
            now.take_off_height, now.rise = height, 0.0
        now.aloft += sim.dt / sim.frame_skip
        now.rise = max(now.rise, height - now.take_off_height)

    def measure(self, sim: Sim, now: Now) -> None:
        stands = now.posture == UPRIGHT and now.up_z > self.least_uprightness and now.height > self.least_height
        for i in range(self.knees_at.size):
            stands = stands and sim.memory[self.knees_at[i]] - now.level > self.lowest_knees[i]
        now.stood = now.stood + sim.dt if stands and now.aloft < self.longest_skip else 0.0
        fidgeting = (now.velocity_x**2 + now.velocity_y**2 + now.velocity_z**2) / self.brisk**2
        for i in range(self.actions):
            fidgeting += sim.state[self.action + i] ** 2 / self.actions
        now.calm = 1 / (1 + fidgeting)
