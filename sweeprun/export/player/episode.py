"""Runs a task's parts, which `script` puts after this, as they are and uncompiled."""

import bisect
import ctypes
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from sweeprun.export.player.saved import Array, task


class Memory:
    """MjData's numbers, by the places that they had in the version of MuJoCo that made this export."""

    def __init__(self, data: mujoco.MjData) -> None:
        self.data, self.fields, self.starts = data, task.fields.tolist(), task.field_starts.tolist()

    def find(self, place: int) -> tuple[Array, int]:
        nth = bisect.bisect(self.starts, place) - 1
        return getattr(self.data, self.fields[nth]).flat, place - self.starts[nth]

    def __getitem__(self, place: int) -> Array:
        field, index = self.find(place)
        return field[index]

    def __setitem__(self, place: int, value: float) -> None:
        field, index = self.find(place)
        field[index] = value


def ray_down(ground: Any, sim: Any, _: Any, row: int, *start: float) -> Array:
    model, data, geom, kind = sim.model, sim.data, ground.geoms[row], int(ground.kinds[row])
    ray = np.array(start), np.array([0.0, 0.0, -1.0])
    if kind == mujoco.mjtGeom.mjGEOM_HFIELD:
        return mujoco.mj_rayHfield(model, data, geom, *ray)
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        return mujoco.mj_rayMesh(model, data, geom, *ray)
    return mujoco.mju_rayGeom(data.geom_xpos[geom], data.geom_xmat[geom], model.geom_size[geom], *ray, kind)


PARTS: Sequence[Any] = ()  # the task's classes, in their order


class Episode:
    """It starts as the first episode of the run's evaluation did. `now` has what the task's parts keep, by name."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data, state = model, mujoco.MjData(model), task.state.copy()
        self.parts = [kind(f"task.{kind.__name__}") for kind in PARTS]
        self.sim = SimpleNamespace(model=model, data=self.data, memory=Memory(self.data), state=state)
        self.sim.dt, self.sim.frame_skip = task.dt, task.frame_skip
        kept: Any = type("Now", (ctypes.Structure,), {"_fields_": [(name, ctypes.c_double) for name in task.names]})
        self.now = kept.from_buffer(state)
        self.reset()

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        for field in task.start_fields:
            getattr(self.data, field)[:] = getattr(task.start, field)
        mujoco.mj_forward(self.model, self.data)
        self.sim.state[:], self.steps, self.distance, self.is_over = task.state, 0, 0.0, False

    def run(self, hook: str, *more: Array) -> list[Any]:
        return [getattr(part, hook)(self.sim, self.now, *more) for part in self.parts if hasattr(type(part), hook)]

    def observe(self) -> Array:
        observation = np.zeros(task.observations)
        for part, first in zip(self.parts, task.first_columns, strict=True):
            if hasattr(type(part), "observe"):
                part.observe(self.sim, self.now, observation[first:])
        self.run("filter", observation)
        return observation

    def step(self, action: Array) -> None:
        self.run("act", np.asarray(action, float))
        for _ in range(task.frame_skip):
            mujoco.mj_step(self.model, self.data)
            self.run("after_physics_step")
        self.run("measure")
        self.run("pay")  # which moves the goal on
        self.steps, self.distance = self.steps + 1, self.now.distance
        self.is_over = any(self.run("ends")) or self.steps >= task.episode_steps
