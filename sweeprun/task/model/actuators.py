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
        self.offset, self.stiffness = 0.0, 0.0  # force = gain * ctrl + offset - stiffness * length
        if model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE:
            self.offset, self.stiffness = model.actuator_biasprm[index, :2] * (1, -1)
        self.gain = self.stiffness if self.is_pid else float(model.actuator_gainprm[index, 0])

    @cached_property
    def kind(self) -> Kind:
        model, index = self.model, self.index
        if model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_MUSCLE:
            return "muscle"
        if self.is_pid:
            takes_position = int(model.actuator_ctrlspec[index]) & compat.constant("mjtCtrlInput", "mjINPUT_POS")
            return "servo" if takes_position and self.gain else "other"
        is_linear = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED and self.gain != 0
        if not is_linear or int(model.actuator_dyntype[index]) not in _PASSING_ON or model.actuator_plugin[index] >= 0:
            return "other"
        if self.stiffness > 0:
            return "servo"
        unbiased = (
            model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_NONE or not model.actuator_biasprm[index].any()
        )
        return "motor" if unbiased else "other"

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
