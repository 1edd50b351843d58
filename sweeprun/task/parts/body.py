"""The parts that every robot needs: its start, its controls, its ground, and the measuring of how it moves."""

import math
from typing import NamedTuple, Self

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.task.kernels.c_functions import draw_uniform, mj_com_pos, mj_com_vel, mj_kinematics
from sweeprun.task.kernels.primitives import MODULUS, clip, doubles, draw, integers, places
from sweeprun.task.locomotor.controls import USUAL_RANGE_RAD
from sweeprun.task.locomotor.noise import clear_of_ground, reset_noise
from sweeprun.task.locomotor.terrain import TERRAIN_BODY
from sweeprun.task.model.actuators import power_terms
from sweeprun.task.model.posture import FORWARD, LEFT, SLOTS, UP, Posture, body_axis, judge_posture
from sweeprun.task.parts import Doubles, Integers, Now, Pointer, Robot, Sim, kernel, part

_MOST_SMOOTHING = 1.25
_SMOOTHING, _BIPEDS_SMOOTHING = 0.2, 0.4  # with less, a biped finds that buzzing keeps it up
_FROM_THE_GOAL = (
    "distance",  # so far, in metres
    "pay_per_metre",  # 1, unless its pay is in another unit
    *("aim_x", "aim_y", "aim_speed"),  # for the style: the way to face and the speed to hold, each 0 for none
    *("command_x", "command_y", "command_z"),  # for --reward
)


@part(keeps=(*SLOTS, "goals", *_FROM_THE_GOAL))
class Start(NamedTuple):
    at: Integers
    values: Doubles
    noise: Doubles

    @classmethod
    def make(cls, robot: Robot) -> Self:
        model, data, begun = robot.model, robot.stance.rest, mujoco.MjData(robot.model)
        positions, velocities = reset_noise(robot.stance, robot.options["reset_noise_scale"])
        robot.controls.begin(begun)
        remembered = np.flatnonzero(compat.history_of(begun) != compat.history_of(data))  # by actuators with a delay
        at = [places(data, field) for field in ("qpos", "qvel", "act", "ctrl")]
        values = clear_of_ground(robot.stance, positions), begun.qvel, begun.act, begun.ctrl
        return cls(
            integers(*at, places(data, "history")[remembered] if remembered.size else ()),
            doubles(*values, compat.history_of(begun)[remembered]),
            doubles(positions, velocities, [0] * (model.na + model.nu + remembered.size)),
        )

    def place(self, sim: Sim, now: Now) -> None:
        """Takes two numbers from the env's generator, whatever the robot, so that all robots get the same goals."""
        now.goals, now.pay_per_metre = 1 + int(draw_uniform(sim.generator) * (MODULUS - 1)), 1.0
        sim.state[0] = 1 + int(draw_uniform(sim.generator) * (MODULUS - 1))  # the rays' scratch is free for now
        for i in range(self.at.size):
            sim.memory[self.at[i]] = self.values[i] + self.noise[i] * draw(sim.state, 0, -1.0, 1.0)


@part(keeps=("action_change",))  # its mean square
class Drive(NamedTuple):
    at: Integers
    centre: Doubles
    below: Doubles
    above: Doubles
    limits: Doubles
    further: Doubles  # by how many times its reach a control's grows as the robot tilts, up to 60 degrees
    smoothing: float  # the share of the last action that stays in the next
    action: int  # the slot of the smoothed one

    @classmethod
    def make(cls, robot: Robot) -> Self:
        # Slow limbs, which get a wide range, smooth their own motion. And a body that balances must be quick.
        need = min(_MOST_SMOOTHING, (USUAL_RANGE_RAD / robot.action_range) ** 2) * (0.6 if robot.balances else 1.0)
        asked = robot.options["smoothing"] if robot.options.get("style") else 0.0
        lag = need * (asked if asked != "auto" else _BIPEDS_SMOOTHING if robot.is_biped else _SMOOTHING)
        controls, further = robot.controls, max(0.0, robot.options.get("fallen_range", 0) / robot.action_range - 1)
        furthers = further * (controls.action_limits(2) - 1)  # only of servos
        ranges = map(doubles, (controls.centre, controls.below, controls.above, robot.action_limits, furthers))
        smoothing = math.exp(-robot.dt * robot.pace / robot.size / lag) if lag else 0.0
        return cls._make((places(robot.stance.rest, "ctrl"), *ranges, smoothing, robot.slot("action", robot.model.nu)))

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        change, down = 0.0, clip(2 * (1 - now.up_z), 0.0, 1.0)
        for i in range(self.at.size):
            value, last = clip(1.0 * action[i], -self.limits[i], self.limits[i]), sim.state[self.action + i]
            if self.smoothing:
                value += self.smoothing * (last - value)
            reach = (self.above[i] if value > 0 else self.below[i]) * (1 + down * self.further[i])
            sim.memory[self.at[i]] = self.centre[i] + value * reach
            change += (value - last) ** 2
            sim.state[self.action + i] = value
        now.action_change = change / max(1, self.at.size)


@part(when="length")
class Tiles(NamedTuple):
    """The terrain repeats, and is moved along under the robot."""

    length: float = 0.0
    rise: float = 0.0
    stagger: float = 0.0
    at: int = 0  # the terrain's position
    origin: Doubles = doubles()
    heading: Doubles = doubles()

    @classmethod
    def make(cls, robot: Robot) -> Self:
        if not robot.tiling.length:
            return cls()
        holder, (length, rise, stagger) = robot.model.body(TERRAIN_BODY), map(float, robot.tiling)
        at = places(robot.stance.rest, "mocap_pos")[holder.mocapid[0], 0]
        return cls(length, rise, stagger, int(at), doubles(holder.pos), robot.heading)

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        dx, dy, cos, sin = now.x - self.origin[0], now.y - self.origin[1], self.heading[0], self.heading[1]
        along = math.floor((dx * cos + dy * sin) / self.length + 0.5)
        aside = along * self.stagger / self.length
        across = aside + math.floor((dy * cos - dx * sin) / self.length - aside + 0.5)
        sim.memory[self.at] = self.origin[0] + self.length * (along * cos - across * sin)
        sim.memory[self.at + 1] = self.origin[1] + self.length * (along * sin + across * cos)
        sim.memory[self.at + 2] = self.origin[2] + self.rise * along


_MEASURED = (
    "steps",
    *("x", "y", "z"),  # of the centre of mass. All vectors are in the world's frame
    *("velocity_x", "velocity_y", "velocity_z"),  # its mean over the last control step
    *("height", "start_height"),  # above the ground, whose own is `level`
    # Where the trunk's axes point that pointed so at the start, and its angular velocity.
    *(f"{vector}_{axis}" for vector in ("forward", "left", "up", "spin") for axis in "xyz"),
    *("yaw", "turn_rate"),
    "posture",  # an index into POSTURES: 0 while it is upright
)


@part(keeps=_MEASURED)
class Motion(NamedTuple):
    posture: Posture
    centres_at: Integers
    mass_shares: Doubles
    spin_at: int

    @classmethod
    def make(cls, robot: Robot) -> Self:
        stance, ours = robot.stance, robot.stance.has_body
        centres, spin = places(stance.rest, "xipos")[ours, 0], places(stance.rest, "cvel")[stance.trunks[0], 0]
        return cls(robot.posture, integers(centres), doubles(stance.mass_shares[ours]), int(spin))

    def begin(self, sim: Sim, now: Now) -> None:
        _follow(self, sim, now, math.inf)
        now.start_height = now.height

    def measure(self, sim: Sim, now: Now) -> None:
        # mj_step leaves these as they were before its last integration.
        mj_kinematics(sim.model, sim.data)
        mj_com_pos(sim.model, sim.data)
        mj_com_vel(sim.model, sim.data)
        now.steps += 1
        _follow(self, sim, now, sim.dt)


@kernel
def _follow(motion: Motion, sim: Sim, now: Now, seconds: float) -> None:
    memory, x, y, z = sim.memory, 0.0, 0.0, 0.0
    for i in range(motion.centres_at.size):
        at, share = motion.centres_at[i], motion.mass_shares[i]
        x, y, z = x + share * memory[at], y + share * memory[at + 1], z + share * memory[at + 2]
    now.forward_x, now.forward_y, now.forward_z = body_axis(motion.posture, memory, FORWARD)
    now.left_x, now.left_y, now.left_z = body_axis(motion.posture, memory, LEFT)
    now.up_x, now.up_y, now.up_z = body_axis(motion.posture, memory, UP)
    now.spin_x, now.spin_y, now.spin_z = memory[motion.spin_at], memory[motion.spin_at + 1], memory[motion.spin_at + 2]
    now.velocity_x, now.velocity_y, now.velocity_z = (x - now.x) / seconds, (y - now.y) / seconds, (z - now.z) / seconds
    yaw = math.atan2(now.forward_y, now.forward_x)
    now.turn_rate = ((yaw - now.yaw + math.pi) % (2 * math.pi) - math.pi) / seconds
    now.x, now.y, now.z, now.yaw = x, y, z, yaw
    now.posture = judge_posture(motion.posture, sim, z, seconds)
    now.height = z - now.level


@part(keeps=("power",), reports=("work",))
class Power(NamedTuple):
    """The actuators' mean over the control step, in watts, and their work so far. Braking costs as much as driving."""

    forces_at: Integers
    speeds_at: Integers
    scales: Doubles

    @classmethod
    def make(cls, robot: Robot) -> Self:
        data, terms = robot.stance.rest, power_terms(robot.model)
        forces = integers([places(data, field)[force] for field, force, _, _ in terms])
        speeds = places(data, "actuator_velocity")[[speed for _, _, speed, _ in terms]]
        return cls(forces, speeds, doubles([scale for *_, scale in terms]))

    def act(self, sim: Sim, now: Now, action: Pointer) -> None:
        now.power = 0.0

    def after_physics_step(self, sim: Sim, now: Now) -> None:
        for i in range(self.forces_at.size):
            now.power += abs(sim.memory[self.forces_at[i]] * sim.memory[self.speeds_at[i]] * self.scales[i])

    def measure(self, sim: Sim, now: Now) -> None:
        now.power /= sim.frame_skip
        now.work += now.power * sim.dt
