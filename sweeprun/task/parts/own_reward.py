"""The function that `--reward` names, in place of all that the parts before it have paid."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sweeprun import compat
from sweeprun.task.kernels.c_functions import mj_rne_post_constraint
from sweeprun.task.kernels.primitives import address_of, call_address, doubles_at, integers, places
from sweeprun.task.parts import Integers, Now, Pointer, Robot, Sim, kernel, part
from sweeprun.task.user.reward import state as given


@kernel
def _put(out: Pointer, at: int, x: float, y: float, z: float) -> None:
    out[at], out[at + 1], out[at + 2] = x, y, z


@part(pays="own", when="fast", exported=False)
class OwnReward(NamedTuple):
    fast: int = 0  # the addresses of two C functions
    in_python: int = 0
    slot: int = 0  # of the copies that the function gets, so that it cannot change the simulation
    action: int = 0
    sizes: Integers = integers()  # of the action, qpos and qvel, and the number of bodies
    state_at: Integers = integers()
    forces_at: Integers = integers()  # each body's contact force. Empty if the function never looks at it
    equalities_at: int = 0  # the byte of mjData at which it counts them

    @classmethod
    def make(cls, robot: Robot) -> Self:
        if not (reward := robot.reward):
            return cls()
        model, data, bodies = robot.model, robot.stance.rest, np.flatnonzero(robot.stance.has_body)
        sizes = integers(model.nu, model.nq, model.nv, len(bodies))
        slots = robot.slot("given", given.size_of(*sizes)), robot.slot("action", model.nu)
        forces = integers(places(data, "cfrc_ext")[bodies, 3] if reward.reads_contacts else ())
        state = integers(places(data, "qpos"), places(data, "qvel"))
        return cls(reward.fast, reward.in_python, *slots, sizes, state, forces, compat.offset_in_data("ne"))

    def pay(self, sim: Sim, now: Now) -> Any:
        memory, address, actions = sim.memory, address_of(sim.state, self.slot), self.sizes[given.ACTIONS]
        out = doubles_at(address)
        for i in range(self.sizes.size):
            out[i] = self.sizes[i]
        out[given.DT], out[given.TIME], out[given.POWER] = sim.dt, now.steps * sim.dt, now.power
        out[given.HEIGHT], out[given.TURN_RATE], out[given.FALLEN] = now.height, now.turn_rate, now.posture
        out[given.PAY], now.reward = now.reward, 0.0
        _put(out, given.VELOCITY, now.velocity_x, now.velocity_y, now.velocity_z)
        _put(out, given.POSITION, now.x, now.y, now.z)
        _put(out, given.UP, now.up_x, now.up_y, now.up_z)
        _put(out, given.FORWARD, now.forward_x, now.forward_y, now.forward_z)
        _put(out, given.ANGULAR_VELOCITY, now.spin_x, now.spin_y, now.spin_z)
        _put(out, given.COMMAND, now.command_x, now.command_y, now.command_z)
        for i in range(actions):
            out[given.VARYING + actions + i], out[given.VARYING + i] = (
                out[given.VARYING + i],
                sim.state[self.action + i],
            )
        n = given.VARYING + 2 * actions
        for at in self.state_at:
            out[n], n = memory[at], n + 1
        if self.forces_at.size:
            # Or the forces that hold a closed loop together would count as contacts.
            equalities = doubles_at(sim.data + self.equalities_at)
            counts, equalities[0] = equalities[0], 0.0
            mj_rne_post_constraint(sim.model, sim.data)
            equalities[0] = counts
        for at in self.forces_at:
            force = math.sqrt(memory[at] ** 2 + memory[at + 1] ** 2 + memory[at + 2] ** 2)
            out[n], out[n + self.forces_at.size], n = 1.0 if force > 0 else 0.0, force, n + 1
        out[given.IS_BUSY] = 1.0
        if not call_address(self.fast, address):
            call_address(self.in_python, address)
        out[given.IS_BUSY] = 0.0
        return out[given.RESULT]
