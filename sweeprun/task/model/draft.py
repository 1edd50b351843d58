"""Cheaper physics to learn on: a longer timestep, a simpler integrator and friction cone, and no sensors."""

import copy
import math
from typing import NamedTuple

import mujoco

_DRAFT_STEP_S, _FEWEST_STEPS = 0.008, 5  # a small robot acts more often, and needs shorter steps too
_ITERATIONS, _SEARCHES, _TOLERANCE = 20, 20, 1e-6
_LEAST_GAIN = 1.5


class Physics(NamedTuple):
    model: mujoco.MjModel
    frame_skip: int

    @property
    def evaluations(self) -> int:
        """Of the dynamics, in a control step."""
        return self.frame_skip * (4 if self.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1)

    def describe(self) -> str:
        return f"{self.frame_skip} steps of {1000 * self.model.opt.timestep:.3g} ms"


def without_sensors(own: Physics) -> Physics:
    """It moves exactly as its original does."""
    model = copy.copy(own.model)
    if not model.nplugin:  # one may act on what it senses
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    return Physics(model, own.frame_skip)


def draft_of(own: Physics) -> Physics | None:
    """None if it would save little."""
    seconds, option = own.frame_skip * own.model.opt.timestep, (model := without_sensors(own).model).opt
    draft = Physics(model, min(own.frame_skip, max(_FEWEST_STEPS, math.ceil(seconds / _DRAFT_STEP_S - 1e-6))))
    option.timestep, option.integrator = seconds / draft.frame_skip, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if option.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL:
        option.cone, option.impratio = mujoco.mjtCone.mjCONE_PYRAMIDAL, 1.0
    # A solver that is cut short blows up at a long timestep.
    option.solver, option.iterations, option.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, _ITERATIONS, _SEARCHES
    option.tolerance, option.noslip_iterations = max(option.tolerance, _TOLERANCE), 0
    return draft if own.evaluations >= _LEAST_GAIN * draft.evaluations else None
