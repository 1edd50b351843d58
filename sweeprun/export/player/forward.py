"""The default task, and gymnasium's six."""

import mujoco
import numpy as np

from sweeprun.export.player.saved import Array, task


class Episode:
    """Go along x. It starts as the first episode of the run's evaluation did."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.reset()

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:], self.data.qvel[:] = task.qpos, task.qvel
        mujoco.mj_forward(self.model, self.data)
        self.steps, self.distance, self.is_over = 0, 0.0, False
        self.start = task.mass_shares @ self.data.xipos[:, 0]

    def numbers(self) -> Array:
        """The task picks what it observes, and what must stay in range, from these."""
        return np.concatenate([getattr(self.data, str(field)).ravel() for field in task.fields])

    def observe(self) -> Array:
        return np.clip(self.numbers()[task.observed], task.observed_low, task.observed_high)

    def step(self, action: Array) -> None:
        self.data.ctrl[:] = task.ctrl_centre + task.ctrl_reach * action
        mujoco.mj_step(self.model, self.data, int(task.frame_skip))
        if task.then_contact_forces:
            mujoco.mj_rnePostConstraint(self.model, self.data)
        mujoco.mj_kinematics(self.model, self.data)
        x, _, height = task.mass_shares @ self.data.xipos
        watched = self.numbers()[task.healthy]
        is_healthy = height >= task.min_height and np.all(
            (task.healthy_low <= watched) & (watched <= task.healthy_high)
        )
        self.steps, self.distance = self.steps + 1, x - self.start
        self.is_over = self.steps >= task.episode_steps or (task.ends_when_unhealthy and not is_healthy)
