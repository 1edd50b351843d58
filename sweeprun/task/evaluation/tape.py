"""A log of every physics step of an episode, from which its gait and its loads are worked out."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

Rows = Any  # a structured array with these fields of mjData, and a row for each moment
# A solver with few iterations ends elsewhere from another warm start.
_STATE = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "qacc_warmstart")
_FORCES = ("qfrc_actuator", "actuator_force", "actuator_velocity")
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class Take(NamedTuple):
    """One episode."""

    model: mujoco.MjModel
    at_control_steps: Rows  # the start, and the end of each
    steps: Rows  # for each physics step: the state at its start, and what the actuators did during it
    at_last_stages: Rows  # where its forces were worked out. Only under RK4 is that not the start


def replay(rows: Rows, data: mujoco.MjData) -> Iterator[int]:
    """Puts each row's state into `data` in turn."""
    fields = [(getattr(data, name), rows[name]) for name in _STATE]
    for row in range(len(rows)):
        for field, logged in fields:
            field[:] = logged[row]
        yield row


class Tape:
    """No env shows its physics steps, but MuJoCo's control callback is called within each, whoever takes it."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model, self._data = model, data
        self._layout = np.dtype([(name, float, getattr(data, name).shape) for name in _STATE + _FORCES])
        self._fields = [getattr(data, name).ravel().data for name in _STATE + _FORCES]
        self._rows, self._times, self._ends = bytearray(), list[float](), list[int]()
        self.end_control_step()

    def _log(self) -> None:
        self._rows += b"".join(self._fields)
        self._times.append(self._data.time)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        ours, earlier = self._data._address, mujoco.get_mjcb_control()
        mujoco.set_mjcb_control(_CALLBACK(lambda _, data: self._log() if data == ours else None))
        try:
            yield
        finally:
            mujoco.set_mjcb_control(earlier)

    def end_control_step(self) -> None:
        """What comes after the last such call is left out, as a step that blew up must be."""
        self._ends.append(len(self._times))
        self._log()

    def take(self) -> Take | None:
        """None if no step was completed."""
        if len(self._ends) < 2:
            return None
        rows, times = np.frombuffer(self._rows, self._layout), np.array(self._times[: self._ends[-1] + 1])
        # The last row at each step's start, which leaves out the stages of RK4. Its forces are still the last step's.
        halves = np.rint(2 * (times - times[0]) / self._model.opt.timestep)
        starts = np.flatnonzero((halves % 2 == 0) & (np.diff(halves, append=np.inf) > 0))
        steps, is_rk4 = rows.take(starts[:-1]), self._model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
        for name in _FORCES:
            steps[name] = rows[name][starts[1:]]
        return Take(self._model, rows.take(self._ends), steps, rows.take(starts[:-1] + 3) if is_rk4 else steps)
