"""From an action to each control, so that zero action holds the stance."""

import math
from collections import Counter
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.task.model.actuators import Actuator, actuator_moments, actuators_of, control_ranges, has_range
from sweeprun.task.model.body import FREE, SLIDE, Body, is_wheel
from sweeprun.task.model.names import Names

# An added servo gives the motor's full force at this error, and this much damping for its stiffness.
_FULL_FORCE_AT_RAD, _DAMPING_S = 0.6, 0.025
_DAMPING_RATIO = 0.4
# A body that hovered exactly would drift away with zero action.
_SHARE_OF_HOVER = 0.95
# An action of 1 moves a servo's target by about the first of these. A slow limb hardly follows the brief jolts by
# which a policy explores, so its target moves further; and a quick one's less far, or they would throw the body over.
USUAL_RANGE_RAD, _RANGES_RAD = 0.6, (0.4, 1.5)
_JOLTS, _JOLT_S, _USUAL_SHARE = 16, 0.04, 0.3


class Ample(NamedTuple):
    """What a servo needs at most, whatever its motor could give."""

    torque: float  # to bear the body
    rate: float  # in radians a second, at which it must swing its own limb and rotor


class Controls:
    """ctrl = centre + action * (`above` if the action is positive, else `below`)."""

    def __init__(self, stance: Body, action_range: float) -> None:
        model = stance.model
        self._stance, self._action_range = stance, action_range
        self._data = stance.simulation()
        self._moments = actuator_moments(model, self._data)
        self._ranges = control_ranges(model)
        low, high = self._ranges.T
        self.centre = np.clip(0.0, low, high)
        self.below, self.above = self.centre - low, high - self.centre
        self.activations = np.zeros(model.na)
        self._actuators = [a for a in actuators_of(model) if has_range(self._ranges[a.controls]).any()]
        self._roles = {actuator.index: "direct" for actuator in self._actuators}
        for actuator in self._actuators:
            self._hold(actuator)
        self._balance_thrusters()

    def hold_speed_targets(self) -> None:
        """A velocity servo beside a position servo is the D of a PD pair, and no control of its own."""
        servoed = {each.joint for each in self._actuators if each.kind == "servo"} - {None}
        for each in self._actuators:
            if each.is_told_a_speed and each.joint in servoed:
                self.below[each.controls], self.above[each.controls], self._roles[each.index] = 0, 0, "held at 0"

    def begin(self, data: mujoco.MjData) -> None:
        """Puts a simulation at the stance, with all that its actuators remember."""
        model = self._stance.model
        mujoco.mj_resetData(model, data)
        data.qpos[:], data.act[:], data.ctrl[:] = self._stance.rest.qpos, self.activations, self.centre
        for each in self._actuators:
            compat.fill_control_history(model, data, each.index, self.centre[each.controls])

    def for_action(self, action: Any) -> Any:
        return self.centre + action * np.where(action > 0, self.above, self.below)

    def _travel(self, actuator: Actuator, radians: float) -> float:
        """The change in its length that turns a joint this far. A slide moves as far as a limb's end would."""
        model = self._stance.model
        joints = model.jnt_type[model.dof_jntid]
        slides = (joints == SLIDE) | ((joints == FREE) & (np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid] < 3))
        reach = np.where(slides, self._stance.length / 4, 1.0)
        return float(radians * (np.abs(self._moments[actuator.output]) * reach).max())

    def _hold(self, actuator: Actuator) -> None:
        model, control, index = actuator.model, actuator.controls[0], actuator.index
        length = self._data.actuator_length[actuator.output]
        if actuator.kind == "servo":
            reach = abs(self._travel(actuator, self._action_range) * actuator.stiffness / actuator.gain)
            self.centre[control], self._roles[index] = actuator.holding(length), "own servo"
            self.below[control] = self.above[control] = reach or np.ptp(self._ranges[control]) / 2
        # A filter or an integrator between the control and a servo must start at the stance too.
        if actuator.remembers_its_target:
            self.activations[model.actuator_actadr[index]] = actuator.holding(length)

    def _balance_thrusters(self) -> None:
        """Propellers idle just short of a hover, and act about that."""
        model = self._stance.model
        thrusters = [a for a in self._actuators if a.kind == "motor" and a.joint is None and a.tendon is None]
        if not self._stance.has_thrusters or not thrusters:
            return
        controls, dofs = [a.controls[0] for a in thrusters], np.isin(model.dof_jntid, self._stance.root_joints)
        pushes = np.array([a.gain * self._moments[a.output, dofs] for a in thrusters]).T
        weight = self._data.qfrc_bias[dofs]
        hover, (low, high) = np.linalg.lstsq(pushes, weight, rcond=None)[0], self._ranges[controls].T
        can_hover = np.allclose(pushes @ hover, weight, atol=0.05 * np.abs(weight).max())
        if weight.any() and can_hover and ((low <= hover) & (hover <= high)).all():
            self.centre[controls] = _SHARE_OF_HOVER * hover
            reach = np.minimum(self.centre[controls] - low, high - self.centre[controls])
            self.below[controls] = self.above[controls] = reach * min(1.0, self._action_range)
            self._roles.update({actuator.index: "thruster" for actuator in thrusters})

    @property
    def motors(self) -> list[Actuator]:
        """Those that a servo can drive: they push both ways on a limb."""
        stance = self._stance
        return [
            actuator
            for actuator in self._actuators
            if actuator.kind == "motor" and self._roles[actuator.index] == "direct"
            if self._ranges[actuator.controls[0], 0] < 0 < self._ranges[actuator.controls[0], 1]
            if actuator.tendon is not None or actuator.joint is not None
            if actuator.joint is None or not (actuator.joint in stance.root_joints or is_wheel(stance, actuator.joint))
            if self._moments[actuator.output].any()
        ]

    def _stable_inertias(self, motors: list[Actuator]) -> Any:
        """What each motor moves, less an allowance for the others moving the same limbs."""
        moments = self._moments[[motor.output for motor in motors]]
        accelerations = np.zeros_like(moments)
        mujoco.mj_solveM(self._stance.model, self._data, accelerations, moments)
        response = moments @ accelerations.T
        own = np.sqrt(np.diag(response))
        return 1 / own**2 / np.linalg.eigvalsh(response / np.outer(own, own)).max()

    def add_servos(self, firmness: float = 1.0, ample: Ample | None = None) -> None:
        """Changes the model's motors into PD servos, so that MuJoCo runs them at every physics step.

        A motor that gives more than is `ample` gets no stiffer a servo for it.
        """
        model, motors = self._stance.model, self.motors
        for motor, inertia in zip(motors, self._stable_inertias(motors) if motors else (), strict=True):
            control, index, step = motor.controls[0], motor.index, model.opt.timestep
            low, high = np.sort(motor.gain * self._ranges[control])
            low, high = np.clip((low, high), *(motor.force_range() or (low, high)))
            usual, least_damping = max(-low, high) / (error := self._travel(motor, _FULL_FORCE_AT_RAD)), 0.0
            if ample:
                to_bear, to_swing = ample.torque / self._travel(motor, 1) / error, min(usual, inertia * ample.rate**2)
                usual = max(min(usual, to_bear), to_swing)
                # A light body on heavy rotors would ring on such a spring, and throw itself over.
                least_damping = 2 * _DAMPING_RATIO * math.sqrt(max(0.0, to_swing - to_bear) * inertia)
            # Within these bounds even an explicit integrator is stable.
            stiffness = min(firmness * usual, inertia / step**2)
            damping = min(max(least_damping, _DAMPING_S * min(usual, stiffness)), inertia / step)
            motor.make_servo(stiffness, damping, (low, high))
            self._hold(Actuator(model, index))
            self._roles[index] = "added servo"

    def action_limits(self, of_servos: float) -> Any:
        """Any other control is at the end of its range at 1."""
        limits = np.ones(self.centre.size, np.float32)
        limits[[a.controls[0] for a in self._actuators if self._roles[a.index].endswith("servo")]] = of_servos
        return limits

    def suitable_range(self) -> float:
        """From how much of the way to a new target its servos get in a jolt."""
        model, servos = self._stance.model, [a for a in self._actuators if self._roles[a.index].endswith("servo")]
        travels = np.array([self._travel(servo, self._action_range) for servo in servos])
        if not travels.any():
            return USUAL_RANGE_RAD
        data, shares, outputs = mujoco.MjData(model), [], [servo.output for servo in servos]
        by_name = Names(model).control_ranks
        for signs in np.random.default_rng(0).choice((-1, 1), (_JOLTS, model.nu))[:, by_name]:
            lengths = []
            for action in (signs, -signs):  # gravity moves both alike
                self.begin(data)
                data.ctrl[:] = self.for_action(action)
                mujoco.mj_step(model, data, max(1, round(_JOLT_S / model.opt.timestep)))
                mujoco.mj_fwdPosition(model, data)
                lengths.append(data.actuator_length[outputs])
            shares.append(np.abs(lengths[0] - lengths[1])[travels > 0] / 2 / travels[travels > 0])
        slowness = _USUAL_SHARE / max(1e-6, float(np.nan_to_num(np.mean(shares), nan=1.0)))
        return round(float(np.clip(USUAL_RANGE_RAD * np.sqrt(slowness), *_RANGES_RAD)), 2)

    def describe(self) -> str:
        return ", ".join(f"{count} {role}" for role, count in Counter(self._roles.values()).items())
