"""The function that `--reward` names, in place of all that the parts before it have paid."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sweeprun import compat
from sweeprun.task.kernels.primitives import address_of, call_address, doubles_at, integers, places
from sweeprun.task.parts import Integers, Now, Robot, Sim, part
from sweeprun.task.parts.senses import find_contact_forces
from sweeprun.task.user.reward import state as given


@part(pays="own", when="fast", exported=False)
class OwnReward(NamedTuple):
    fast: int = 0  # the addresses of two C functions
    in_python: int = 0
    slot: int = 0  # of the copies that the function gets, so that it cannot change the simulation
    array_ends: Integers = integers()
    slots: Integers = integers()  # from which the numbers before qpos are copied
    state_at: Integers = integers()
    forces_at: Integers = integers()  # each body's contact force. Empty if the function never looks at it
    equalities_at: int = 0  # the byte of mjData at which it counts them

    @classmethod
    def make(cls, robot: Robot) -> Self:
        if not (reward := robot.reward):
            return cls()
        model, data, bodies = robot.model, robot.stance.rest, np.flatnonzero(robot.stance.has_body)
        ends = given.ARRAYS + np.cumsum([model.nu, model.nu, model.nq, model.nv, len(bodies), len(bodies)])
        slot, action = robot.slot("given", ends[-1]), robot.slot("action", model.nu)
        # The last action is the one that the function was given a step ago.
        actions = np.add.outer([slot + ends[0], action], range(model.nu))
        slots = integers([robot.slots[name] for name in given.FROM_NOW], actions)
        forces = integers(places(data, "cfrc_ext")[bodies, 3] if reward.reads_contacts else ())
        state = integers(places(data, "qpos"), places(data, "qvel"))
        return cls(reward.fast, reward.in_python, slot, ends, slots, state, forces, compat.offset_in_data("ne"))

    def pay(self, sim: Sim, now: Now) -> Any:
        memory, address, n = sim.memory, address_of(sim.state, self.slot), given.TIME + 1
        out = doubles_at(address)
        for i in range(self.array_ends.size):
            out[i] = self.array_ends[i]
        out[given.DT], out[given.TIME] = sim.dt, now.steps * sim.dt
        for slot in self.slots:
            out[n], n = sim.state[slot], n + 1
        for at in self.state_at:
            out[n], n = memory[at], n + 1
        if self.forces_at.size:
            find_contact_forces(sim, self.equalities_at)
        for at in self.forces_at:
            force = math.sqrt(memory[at] ** 2 + memory[at + 1] ** 2 + memory[at + 2] ** 2)
            out[n], out[n + self.forces_at.size], n = 1.0 if force > 0 else 0.0, force, n + 1
        out[given.BUSY] = now.steps
        if not call_address(self.fast, address):
            call_address(self.in_python, address)
        out[given.BUSY] = now.reward = now.shaping = 0.0
        return out[given.RESULT]
