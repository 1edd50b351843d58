"""What a robot observes of itself and its ground. Vectors are in the body's frame.

Under the kwarg `senses` the observation still has everything, for the critic. The engine hides the rest from the actor.
"""

import math
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from sweeprun import compat
from sweeprun.errors import InvalidRobot
from sweeprun.task.catalogue.parts import scans_heights
from sweeprun.task.kernels.c_functions import mj_rne_post_constraint
from sweeprun.task.kernels.primitives import doubles, doubles_at, integers, kernel, places, velocity_at
from sweeprun.task.locomotor.observation import AS_ITS_TWIN, SIMULATOR
from sweeprun.task.model.body import BALL, HINGE, is_wheel
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.ground import NO_GROUND, Ground, ground_height
from sweeprun.task.parts import SPIN, VECTOR, Doubles, Integers, Now, Observed, Pointer, Robot, Sim, in_body_frame, part

_SCAN_LENGTHS = (-0.5, 0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)


@part()
class Trunk(NamedTuple):
    position_at: int
    velocity_at: int
    pivot_at: int

    @classmethod
    def make(cls, robot: Robot) -> Self:
        trunk = robot.stance.trunks[0]
        rows = {"xipos": trunk, "cvel": trunk, "subtree_com": robot.model.body_rootid[trunk]}
        return cls(*(int(places(robot.stance.rest, field)[row, 0]) for field, row in rows.items()))

    def observed(self, robot: Robot) -> list[Observed]:
        return [
            Observed("height", [1], noise=0.25, sense="height"),
            Observed("up", VECTOR, noise=1, sense="imu"),
            Observed("velocity", VECTOR, noise=5, sense="velocity"),
            Observed("spin", SPIN, noise=10, sense="imu"),
        ]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        memory, at = sim.memory, self.position_at
        x, y, z = velocity_at(memory, self.velocity_at, self.pivot_at, memory[at], memory[at + 1], memory[at + 2])
        out[0] = now.height - now.start_height
        out[1], out[2], out[3] = in_body_frame(now, 0.0, 0.0, 1.0)
        out[4], out[5], out[6] = in_body_frame(now, x, y, z)
        out[7], out[8], out[9] = in_body_frame(now, now.spin_x, now.spin_y, now.spin_z)


@part()
class Beat(NamedTuple):
    """Without one, a policy that was always shaken by its noise may stand still for ever once that is off."""

    radians: float  # in each control step

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(robot.beat)

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("beat", [-1, -1])]  # it changes sign, so that the two sides can take turns

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        out[0], out[1] = math.sin(self.radians * now.steps), math.cos(self.radians * now.steps)


@part(when="is_on")
class OtherTrunks(NamedTuple):
    is_on: bool
    at: Integers

    @classmethod
    def make(cls, robot: Robot) -> Self:
        others = robot.stance.trunks[1:]
        return cls(bool(others), integers(places(robot.stance.rest, "xipos")[others, 0]))

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("other_trunks", VECTOR, 0, "xipos", 3 * integers(robot.stance.trunks[1:]), SIMULATOR)]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        for i in range(self.at.size):
            x, y, z = sim.memory[self.at[i]], sim.memory[self.at[i] + 1], sim.memory[self.at[i] + 2]
            out[3 * i], out[3 * i + 1], out[3 * i + 2] = in_body_frame(now, x - now.x, y - now.y, z - now.z)


def _of_joints(robot: Robot) -> list[Observed]:
    """Speeds are differences of noisy angles, so they are the noisier."""
    model, joints, twin = robot.model, robot.stance.limb_joints, [AS_ITS_TWIN]
    free = [j for j in joints if model.jnt_type[j] == HINGE and not model.jnt_limited[j] and not model.jnt_stiffness[j]]
    held = [model.jnt_qposadr[j] + np.arange(4 if model.jnt_type[j] == BALL else 1) for j in joints if j not in free]
    endless = model.jnt_qposadr[[joint for joint in free if not is_wheel(robot.stance, joint)]]
    return [
        Observed("joint_positions", twin, 1, "qpos", integers(*held), "joints"),
        Observed("joint_velocities", twin, 25, "qvel", np.flatnonzero(np.isin(model.dof_jntid, joints)), "joints"),
        Observed("activations", twin, 0, "act", range(model.na), SIMULATOR),
        Observed("endless_joints", [AS_ITS_TWIN, 1], 1, "qpos", endless, "joints"),
        Observed("last_action", twin, 0, "ctrl", range(model.nu)),
    ]


@part()
class Joints(NamedTuple):
    values_at: Integers
    angles_at: Integers  # each is seen as its sine and cosine
    action: int
    actions: int

    @classmethod
    def make(cls, robot: Robot) -> Self:
        *values, angles, _ = (each.places(robot.stance.rest) for each in _of_joints(robot))
        return cls(integers(*values), angles, robot.slot("action", robot.model.nu), int(robot.model.nu))

    def observed(self, robot: Robot) -> list[Observed]:
        return _of_joints(robot)

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        n = 0
        for at in self.values_at:
            out[n], n = sim.memory[at], n + 1
        for at in self.angles_at:
            out[n], out[n + 1], n = math.sin(sim.memory[at]), math.cos(sim.memory[at]), n + 2
        for i in range(self.actions):
            out[n + i] = sim.state[self.action + i]


@part(when="is_on")
class HeightScan(NamedTuple):
    is_on: bool
    ground: Ground
    ahead: Doubles  # in metres

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(scans_heights(robot.options), robot.posture.ground, doubles(_SCAN_LENGTHS) * robot.stance.length)

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("height_scan", [1] * self.ahead.size, noise=1, sense="scan")]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        for i in range(self.ahead.size):
            x, y = now.x + self.ahead[i] * math.cos(now.yaw), now.y + self.ahead[i] * math.sin(now.yaw)
            height = ground_height(self.ground, sim, sim.state, x, y, math.inf)
            out[i] = -now.start_height if height == NO_GROUND else height - now.level


@part(keeps=("heading_x", "heading_y"))
class Heading(NamedTuple):
    """The way that `direction` gives."""

    way: Doubles

    @classmethod
    def make(cls, robot: Robot) -> Self:
        return cls(robot.heading)

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("heading", VECTOR, sense="imu")]  # from its yaw since the start

    def begin(self, sim: Sim, now: Now) -> None:
        now.heading_x, now.heading_y = self.way[0], self.way[1]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        out[0], out[1], out[2] = in_body_frame(now, now.heading_x, now.heading_y, 0.0)


@kernel
def find_contact_forces(sim: Sim, equalities_at: int) -> None:
    """Into `cfrc_ext`. mjData's count of equalities is 0 meanwhile, or the forces that close a loop would count."""
    equalities = doubles_at(sim.data + equalities_at)
    counts, equalities[0] = equalities[0], 0.0
    mj_rne_post_constraint(sim.model, sim.data)
    equalities[0] = counts


@part(when="is_on")
class Contacts(NamedTuple):
    """A switch in each foot."""

    is_on: bool = False
    feet: Integers = integers()
    forces_at: Integers = integers()
    equalities_at: int = 0

    @classmethod
    def make(cls, robot: Robot) -> Self:
        if "contacts" not in robot.options["senses"].split(","):
            return cls()
        if not (feet := [foot.body for foot in find_feet(robot.stance)]):
            raise InvalidRobot("it has no feet with which to sense contacts. Take contacts out of --env-kwarg senses.")
        # A sole may be a body of its own, welded to the link.
        bodies = np.flatnonzero(np.isin(robot.model.body_weldid, feet))
        columns = [feet.index(link) for link in robot.model.body_weldid[bodies]]
        forces = np.column_stack([columns, places(robot.stance.rest, "cfrc_ext")[bodies, 3]])
        return cls(True, integers(feet), integers(forces), compat.offset_in_data("ne"))

    def observed(self, robot: Robot) -> list[Observed]:
        return [Observed("contacts", [1], 0, "xipos", 3 * self.feet, "contacts")]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        find_contact_forces(sim, self.equalities_at)
        for foot in range(self.feet.size):
            out[foot] = 0.0
        for i in range(0, self.forces_at.size, 2):
            foot, at = self.forces_at[i], self.forces_at[i + 1]
            if sim.memory[at] or sim.memory[at + 1] or sim.memory[at + 2]:
                out[foot] = 1.0


def _remembered(robot: Robot) -> list[bool]:
    """For each thing that is observed."""
    senses = robot.options["senses"].split(",")
    return [each.sense in senses or each.name == "last_action" for each in robot.observation]


@part(when="steps")
class History(NamedTuple):
    """What it sensed and did in the last steps, noise and all. It can tell its velocity from how that has changed."""

    steps: int
    columns: Integers  # of the observation
    first: int  # its own column
    ring: int  # the slot of a row for each of those steps, and for this one

    @classmethod
    def make(cls, robot: Robot) -> Self:
        steps = 0 if robot.options["senses"] == "all" else robot.options["history"]
        sizes = [each.size for each in robot.observation]
        columns = integers(np.flatnonzero(np.repeat(_remembered(robot), sizes)) if steps else ())
        return cls(steps, columns, sum(sizes), robot.slot("history", (steps + 1) * columns.size))

    def observed(self, robot: Robot) -> list[Observed]:
        kept = [each._replace(is_past=True) for each in compress(robot.observation, _remembered(robot))]
        return [each._replace(name=f"{each.name}-{ago}") for ago in range(1, self.steps + 1) for each in kept]

    def observe(self, sim: Sim, now: Now, out: Pointer) -> None:
        """Not before the noise has been added."""

    def filter(self, sim: Sim, now: Now, observation: Pointer) -> None:
        count, rows, step = self.columns.size, self.steps + 1, int(now.steps)
        for i in range(count):
            sim.state[self.ring + step % rows * count + i] = observation[self.columns[i]]
            for ago in range(1, rows):
                then = max(0, step - ago) % rows
                observation[self.first + (ago - 1) * count + i] = sim.state[self.ring + then * count + i]
