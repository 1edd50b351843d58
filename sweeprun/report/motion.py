"""A recorded episode, as one child process hands it to the next."""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import NDArray

POSE = mujoco.mjtState.mjSTATE_QPOS | mujoco.mjtState.mjSTATE_MOCAP_POS | mujoco.mjtState.mjSTATE_MOCAP_QUAT


@dataclass
class Motion:
    model: mujoco.MjModel
    times: NDArray[np.float64]  # from 0, one for each control step
    poses: NDArray[np.float64]
    distances: NDArray[np.float64]  # so far, in the task's own sense
    goals: NDArray[np.float64]  # the x and y of a target to draw, for each pose; no columns if there is none

    def save(self, folder: Path) -> None:
        folder.mkdir()
        # The env's own model, which may differ from the XML's.
        mujoco.mj_saveModel(self.model, str(folder / "model.mjb"))
        np.savez(folder / "motion.npz", times=self.times, poses=self.poses, distances=self.distances, goals=self.goals)

    @classmethod
    def load(cls, folder: Path) -> "Motion":
        with np.load(folder / "motion.npz") as motion:
            return cls(mujoco.MjModel.from_binary_path(str(folder / "model.mjb")), **motion)
