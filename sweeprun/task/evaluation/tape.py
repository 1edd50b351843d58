"""A log of every physics step of an episode, from which its gait and its loads are worked out."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class States(NamedTuple):
    """mjData's fields of these names, with a row for each moment."""

    qpos: Any
    qvel: Any
    act: Any
    ctrl: Any
    mocap_pos: Any
    qacc_warmstart: Any  # a solver with few iterations ends elsewhere from another start

    def at(self, rows: Any) -> "States":
        return States._make(field[rows] for field in self)

    def each(self, data: mujoco.MjData) -> Iterator[int]:
        for row, (qpos, qvel, act, ctrl, mocap_pos, warmstart) in enumerate(zip(*self, strict=True)):
            data.qpos[:], data.qvel[:], data.act[:], data.mocap_pos.flat = qpos, qvel, act, mocap_pos
            data.ctrl[:], data.qacc_warmstart[:] = ctrl, warmstart
            yield row


class Take(NamedTuple):
    """One episode. A row is a physics step: the state at its start, and what the actuators did during it."""

    model: mujoco.MjModel
    at_control_steps: States  # instead, the start and the end of each control step
    states: States
    at_last_stages: States  # where the forces were worked out. Only under RK4 is that not the start
    qfrc_actuator: Any
    actuator_force: Any
    actuator_velocity: Any


class Tape:
    """No env shows its physics steps, but MuJoCo's control callback is called within each, whoever takes it."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model, self._data = model, data
        self._fields = [getattr(data, name).ravel() for name in (*States._fields, *Take._fields[4:])]
        self._rows: list[Any] = []
        self._times: list[float] = []
        self._ends: list[int] = []
        self.end_control_step()

    def _log(self) -> None:
        self._rows.append(np.concatenate(self._fields))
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
        self._ends.append(len(self._rows))
        self._log()

    def take(self) -> Take | None:
        """None if no step was completed."""
        if len(self._ends) < 2:
            return None
        times, rows = (np.array(each[: self._ends[-1] + 1]) for each in (self._times, self._rows))
        columns = np.split(rows, np.cumsum([field.size for field in self._fields[:-1]]), axis=1)
        states, forces = States._make(columns[: len(States._fields)]), columns[len(States._fields) :]
        # The last row at each step's start, which leaves out the stages of RK4. Its forces are still the last step's.
        halves = np.rint(2 * (times - times[0]) / self._model.opt.timestep)
        starts = np.flatnonzero((halves % 2 == 0) & (np.diff(halves, append=np.inf) > 0))
        first, is_rk4 = states.at(starts[:-1]), self._model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
        last = states.at(starts[:-1] + 3) if is_rk4 else first
        return Take(self._model, states.at(self._ends), first, last, *(each[starts[1:]] for each in forces))
