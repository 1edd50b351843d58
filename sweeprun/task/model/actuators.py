"""What kind each actuator is, and the range of each control where the file gives none."""

from functools import cached_property
from typing import Literal

import mujoco
import numpy as np
from numpy.typing import NDArray

from sweeprun import compat

Kind = Literal["servo", "motor", "muscle", "other"]
Range = tuple[float, float]

_ON_A_JOINT = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
_PASSING_ON = tuple(int(getattr(mujoco.mjtDyn, f"mjDYN_{kind}")) for kind in ("NONE", "FILTER", "FILTEREXACT"))
# Places in a DC motor's gainprm, and in the dynprm of it and of a PID servo.
RESISTANCE, KP, KD, MOST_VOLTS = 0, 4, 6, 7
_DC_SLEW, _PID_SLEW = 7, 1


def _pid_plugins_gain(model: mujoco.MjModel, actuator: int) -> float:
    """Its kp, if it is MuJoCo's `mujoco.pid`, whose settings are five texts. Else 0."""
    if (instance := model.actuator_plugin[actuator]) < 0:
        return 0.0
    ends = [*model.plugin_attradr[1:], model.npluginattr]
    texts = bytes(model.plugin_attr[model.plugin_attradr[instance] : ends[instance]]).split(b"\0")[:-1]
    return float(texts[0] or 0) if len(texts) == 5 else 0.0


class Actuator:
    """A servo is told a position, and a motor a force."""

    def __init__(self, model: mujoco.MjModel, index: int) -> None:
        self.model, self.index = model, index
        self.controls, self.output = compat.controls_of(model, index), compat.output_of(model, index)
        target, transmission = int(model.actuator_trnid[index, 0]), int(model.actuator_trntype[index])
        self.joint = target if transmission in _ON_A_JOINT else None
        self.tendon = target if transmission == int(mujoco.mjtTrn.mjTRN_TENDON) else None
        self.gear = float(model.actuator_gear[self.output, 0])
        self.is_pid = model.actuator_gaintype[index] == compat.constant("mjtGain", "mjGAIN_PID")
        self.is_dc = model.actuator_gaintype[index] == compat.constant("mjtGain", "mjGAIN_DCMOTOR")
        self.offset, self.stiffness = 0.0, 0.0  # force = gain * ctrl + offset - stiffness * length
        if model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE:
            self.offset, self.stiffness = model.actuator_biasprm[index, :2] * (1, -1)
        self.gain = self.stiffness if self.is_pid else float(model.actuator_gainprm[index, 0])
        self.plugin_gain = _pid_plugins_gain(model, index)
        if self.plugin_gain:
            self.gain = self.stiffness = self.plugin_gain
        elif self.is_dc and self._takes("POS"):
            self.gain = self.stiffness = float(model.actuator_gainprm[index, KP])
        elif self.is_dc:
            resistance, constant = model.actuator_gainprm[index, :2]
            self.gain = float(constant / resistance) if self._takes("VOLTAGE") else 1.0

    def _takes(self, name: str) -> bool:
        return bool(int(self.model.actuator_ctrlspec[self.index]) & compat.constant("mjtCtrlInput", f"mjINPUT_{name}"))

    @cached_property
    def kind(self) -> Kind:
        model, index = self.model, self.index
        if model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_MUSCLE:
            return "muscle"
        if self.plugin_gain or ((self.is_pid or self.is_dc) and self._takes("POS") and self.gain):
            return "servo"
        if self.is_dc and len(self.controls) == 1 and (self._takes("VOLTAGE") or self._takes("FF")):
            return "motor"
        is_linear = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED and self.gain != 0
        if not is_linear or int(model.actuator_dyntype[index]) not in _PASSING_ON or model.actuator_plugin[index] >= 0:
            return "other"
        if self.stiffness > 0:
            return "servo"
        is_biased = model.actuator_biastype[index] != mujoco.mjtBias.mjBIAS_NONE and model.actuator_biasprm[index].any()
        return "other" if is_biased else "motor"

    @property
    def damping(self) -> float:
        """Of a servo."""
        gains, biases = self.model.actuator_gainprm[self.index], self.model.actuator_biasprm[self.index]
        return float(gains[KD] if self.is_dc else -biases[2])

    @property
    def is_told_a_speed(self) -> bool:
        model, index = self.model, self.index
        is_affine = model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE
        return bool(is_affine and not self.stiffness and model.actuator_biasprm[index, 2] < 0)

    @property
    def remembers_its_target(self) -> bool:
        """Whether its first activation is its target, as for a limited slew rate."""
        model, index = self.model, self.index
        if self.plugin_gain or not model.actuator_actnum[index]:
            return False
        if self.is_dc or self.is_pid:
            return bool(model.actuator_dynprm[index, _DC_SLEW if self.is_dc else _PID_SLEW] > 0)
        return bool(model.actuator_actnum[index] == 1 and self.stiffness > 0 and self.gain)

    def make_servo(self, stiffness: float, damping: float, limits: Range) -> None:
        """Changes a motor in the model, so that MuJoCo runs its PD law at every physics step."""
        model, index, control = self.model, self.index, self.controls[0]
        if self.is_dc:
            if self._takes("VOLTAGE"):
                model.actuator_gainprm[index, MOST_VOLTS] = np.abs(control_ranges(model)[control]).max()
            model.actuator_gainprm[index, [KP, KD]] = stiffness, damping
            model.actuator_ctrlspec[index] = compat.constant("mjtCtrlInput", "mjINPUT_POS")
        else:
            model.actuator_gainprm[index, 0], model.actuator_biasprm[index, :3] = stiffness, (0, -stiffness, -damping)
            model.actuator_biastype[index] = mujoco.mjtBias.mjBIAS_AFFINE
        model.actuator_forcelimited[index], model.actuator_forcerange[index] = True, limits
        model.actuator_ctrllimited[control] = model.actuator_actlimited[index] = False

    def holding(self, length: float) -> float:
        """The control at which a servo exerts no force."""
        return (self.stiffness * length - self.offset) / self.gain

    def is_on_a_hinge(self) -> bool:
        return self.joint is not None and bool(self.model.jnt_type[self.joint] == mujoco.mjtJoint.mjJNT_HINGE)

    def _travel(self) -> Range | None:
        model = self.model
        if self.joint is not None and model.jnt_limited[self.joint]:
            low, high = model.jnt_range[self.joint]
            return (-high, high) if model.jnt_type[self.joint] == mujoco.mjtJoint.mjJNT_BALL else (low, high)
        if self.tendon is not None and model.tendon_limited[self.tendon]:
            return model.tendon_range[self.tendon, 0], model.tendon_range[self.tendon, 1]
        return (-np.pi, np.pi) if self.is_on_a_hinge() else None

    def force_range(self) -> Range | None:
        """The limits that the actuator itself, or its joint, puts on its force."""
        model, limits = self.model, []
        if model.actuator_forcelimited[self.index]:
            limits.append(model.actuator_forcerange[self.index])
        if self.joint is not None and model.jnt_actfrclimited[self.joint] and self.gear:
            limits.append(np.sort(model.jnt_actfrcrange[self.joint] / self.gear))
        return (max(low for low, _ in limits), min(high for _, high in limits)) if limits else None

    def natural_range(self) -> tuple[Range, str] | None:
        """For its first control, with where that comes from."""
        if self.kind == "muscle":
            return (0.0, 1.0), "0 to 1, as muscles take"
        if self.kind == "servo" and (travel := self._travel()):
            low, high = sorted(self.holding(self.gear * end) for end in travel)
            return (low, high), f"the {'tendon' if self.joint is None else 'joint'}'s range"
        if self.kind == "motor" and (forces := self.force_range()):
            low, high = sorted(force / self.gain for force in forces)
            return (low, high), "the force range"
        return None


def actuators_of(model: mujoco.MjModel) -> list[Actuator]:
    return [Actuator(model, index) for index in range(compat.actuator_count(model)) if compat.controls_of(model, index)]


def actuator_moments(model: mujoco.MjModel, data: mujoco.MjData) -> NDArray[np.float64]:
    """The torque on each degree of freedom from a unit of each actuator's force, as of the last `mj_fwdPosition`."""
    moments = np.zeros((compat.output_count(model), model.nv))
    mujoco.mju_sparse2dense(moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
    return moments


def has_range(ranges: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (ranges[..., 0] < ranges[..., 1]) & np.isfinite(ranges).all(axis=-1)


def control_ranges(model: mujoco.MjModel) -> NDArray[np.float64]:
    """The file's ranges, or else natural ones. A control with neither gets (0, 0), and so is held at 0."""
    ranges: NDArray[np.float64] = model.actuator_ctrlrange.copy()
    missing = ~has_range(ranges)
    ranges[missing] = 0
    for actuator in actuators_of(model) if missing.any() else ():
        if missing[actuator.controls[0]] and (natural := actuator.natural_range()):
            ranges[actuator.controls[0]] = natural[0]
    return ranges


def actuators_in_use(model: mujoco.MjModel) -> list[int]:
    """All but those whose controls are all held at 0."""
    usable = has_range(control_ranges(model))
    spans = (compat.controls_of(model, index) for index in range(compat.actuator_count(model)))
    return [index for index, controls in enumerate(spans) if not controls or usable[controls].any()]


def power_terms(model: mujoco.MjModel) -> list[tuple[str, int, int, float]]:
    """The power is the sum of |FIELD[force] x actuator_velocity[speed] x scale|, as (FIELD, force, speed, scale).

    A joint may limit its actuators' force, which only `qfrc_actuator` then shows.
    """
    terms = {output: ("actuator_force", output, output, 1.0) for output in range(compat.output_count(model))}
    clamped: dict[int, tuple[str, int, int, float]] = {}
    for each in actuators_of(model):
        if each.joint is not None and model.jnt_actfrclimited[each.joint] and each.gear:
            clamped[each.joint] = "qfrc_actuator", int(model.jnt_dofadr[each.joint]), each.output, 1 / each.gear
            del terms[each.output]
    return [*terms.values(), *clamped.values()]
