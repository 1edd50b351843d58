"""The states that an episode went through, from which its gait and its loads are worked out afterwards."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


class Take(NamedTuple):
    """One episode: its start, and the state after each control step."""

    model: mujoco.MjModel
    states: list[Any]
    late_steps: int  # the physics steps of each control step for which the last controls still hold

    def each_state(self, data: mujoco.MjData) -> Iterator[None]:
        for state in self.states:
            mujoco.mj_setState(self.model, data, state, _STATE)
            yield

    def each_physics_step(self, data: mujoco.MjData, most_control_steps: int) -> Iterator[None]:
        """Simulates it again, from each state to the next."""
        after = mujoco.MjData(self.model)
        for before, following in zip(self.states[:most_control_steps], self.states[1:], strict=False):
            mujoco.mj_setState(self.model, data, before, _STATE)
            mujoco.mj_setState(self.model, after, following, _STATE)
            data.mocap_pos[:] = after.mocap_pos
            for step in range(round((after.time - data.time) / self.model.opt.timestep)):
                if step == self.late_steps:
                    data.ctrl[:] = after.ctrl
                mujoco.mj_step(self.model, data)
                yield


class Tape:
    # Episodes differ little, and looking at a step costs more than taking it.
    most_steps = 1500

    def __init__(self) -> None:
        self._takes: list[Take] = []
        self._room = 0

    def begin(self, model: mujoco.MjModel, data: mujoco.MjData, late_steps: int, *, model_varies: bool) -> None:
        self._room = self.most_steps - sum(len(take.states) for take in self._takes)
        if self._room > 0:
            self._takes.append(Take(copy.copy(model) if model_varies else model, [], late_steps))
            self.add(data)

    def add(self, data: mujoco.MjData) -> None:
        if self._room > 0:
            take, self._room = self._takes[-1], self._room - 1
            take.states.append(np.empty(mujoco.mj_stateSize(take.model, _STATE)))
            mujoco.mj_getState(take.model, data, take.states[-1], _STATE)

    @property
    def takes(self) -> list[Take]:
        return [take for take in self._takes if len(take.states) > 1]
