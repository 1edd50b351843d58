"""Plays a trained policy. It needs only numpy and mujoco.

python play.py              in MuJoCo's viewer (on macOS: mjpython play.py)
python play.py --headless   one episode, and then its score
"""

from __future__ import annotations

import argparse
import bisect
import ctypes
import math
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

Array = Any
HERE = Path(__file__).parent


@cache
def saved() -> dict[str, Array]:
    return dict(np.load(HERE / "policy.npz"))


class Numbers:
    """Those whose names begin with `prefix`, as attributes."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        key = f"{self._prefix}.{name}"
        if not any(f"{other}.".startswith(f"{key}.") for other in saved()):
            raise AttributeError(name)
        return vars(self).setdefault(name, saved()[key][()] if key in saved() else Numbers(key))


task = Numbers("task")
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


def policy(observation: Array) -> Array:
    """From a raw observation to the action, without the noise of training."""
    net = saved()
    observation = np.where(net["weight0"].any(axis=0), observation, 0)  # it does not read what its senses lack
    x = np.clip((observation - net["obs_mean"]) / net["obs_std"], -net["obs_clip"], net["obs_clip"])
    for layer in range(net["layers"]):
        x = ACTIVATIONS[str(net["activation"])](x) if layer else x
        x = x @ net[f"weight{layer}"].T + net[f"bias{layer}"]
    return np.clip(x, net["action_low"], net["action_high"]).astype(np.float32)


def load_model() -> mujoco.MjModel:
    if not mujoco.get_mju_user_warning():  # or MuJoCo would write MUJOCO_LOG.TXT
        mujoco.set_mju_user_warning(lambda text: print(text, file=sys.stderr))
    model = mujoco.MjModel.from_xml_path(str(HERE / str(saved()["scene"])))
    for name, value in saved().items():  # what the task changed in it, such as the gains of its servos
        if name.startswith("model."):
            getattr(model, name[6:])[:] = value
    return model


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


def find_contact_forces(sim: Any, _: int) -> None:
    count, sim.data.ne = sim.data.ne, 0  # or the forces that close a loop would count
    mujoco.mj_rnePostConstraint(sim.model, sim.data)
    sim.data.ne = count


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
        for part, out in zip(self.parts, np.split(observation, task.first_columns[1:]), strict=True):
            if hasattr(type(part), "observe"):
                part.observe(self.sim, self.now, out)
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


def play(episode: Episode) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--headless", action="store_true")
    if parser.parse_args().headless:
        while not episode.is_over:
            episode.step(policy(episode.observe()))
        print(f"seconds: {episode.data.time:.2f}")
        for name in ("distance", *task.metrics):
            print(f"{name}: {getattr(episode.now, name):.3f}")
        return
    from mujoco import viewer

    with viewer.launch_passive(episode.model, episode.data) as window:
        window.cam.type, window.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, int(task.trunk)
        while window.is_running():
            due = time.monotonic() + task.frame_skip * episode.model.opt.timestep
            with window.lock():
                episode.reset() if episode.is_over else episode.step(policy(episode.observe()))
            window.sync()
            time.sleep(max(0, due - time.monotonic()))
