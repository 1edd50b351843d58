"""A recorded episode, as one child process hands it to the next."""

from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

POSE = mujoco.mjtState.mjSTATE_QPOS | mujoco.mjtState.mjSTATE_MOCAP_POS | mujoco.mjtState.mjSTATE_MOCAP_QUAT


class Motion(NamedTuple):
    model: mujoco.MjModel  # the env's own, which may differ from the XML's
    times: NDArray[np.float64]  # from 0, one for each control step
    poses: NDArray[np.float64]
    distances: NDArray[np.float64]  # so far, in the task's own sense
    goals: NDArray[np.float64]  # the x and y of a target to draw, for each pose; no columns if there is none
