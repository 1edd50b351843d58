"""What kernels are written with: plain Python that `compiled` hands to numba, and that an export runs as it is.

A kernel may use `math`, the primitives here, `c_functions`, and other functions marked `@kernel`. It allocates nothing,
and keeps all that it remembers in the task's state.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Pointer = Any  # indexed like an array, with no bounds check
Now = Any  # the named numbers of the state, as attributes
Doubles = Any  # a numpy array of float64
Integers = Any  # and of int64

MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # Park and Miller's generator, whose state is exact in a double

KERNELS: list[Callable[..., Any]] = []


class Sim(NamedTuple):
    """One env, as its rules see it."""

    model: int  # the addresses of its mjModel, its mjData and its numpy generator
    data: int
    generator: int
    memory: Pointer  # all of mjData's numbers. `places` tells where each lies
    state: Pointer
    dt: float = 0.0  # of a control step
    frame_skip: int = 0  # its physics steps
    model_memory: Pointer = None  # all of mjModel's numbers


def kernel(function: Function) -> Function:
    KERNELS.append(function)
    return function


def doubles_at(address: int) -> Pointer:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_double))


def integers_at(address: int) -> Pointer:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))


def address_of(doubles: Pointer, index: int) -> int:
    return ctypes.addressof(doubles.contents) + 8 * int(index)


def call_address(function: int, argument: int) -> int:
    """Calls the C function `int64 f(address)`."""
    return int(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_ssize_t)(function)(argument))


@kernel
def clip(value: float, low: float, high: float) -> float:
    """A NaN stays one."""
    return low if value < low else high if value > high else value


@kernel
def draw(state: Pointer, slot: int, low: float, high: float) -> float:
    """From the stream of random numbers in that slot."""
    state[slot] = int(state[slot]) * _MULTIPLIER % MODULUS
    return low + (high - low) * state[slot] / MODULUS  # type: ignore[no-any-return]


@kernel
def velocity_at(memory: Pointer, cvel: int, pivot: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Of a body's point, from the places of its `cvel` and of its tree's `subtree_com`."""
    wx, wy, wz = memory[cvel], memory[cvel + 1], memory[cvel + 2]
    x, y, z = x - memory[pivot], y - memory[pivot + 1], z - memory[pivot + 2]
    return memory[cvel + 3] + wy * z - wz * y, memory[cvel + 4] + wz * x - wx * z, memory[cvel + 5] + wx * y - wy * x


def places(data: Any, field: str) -> Integers:
    """Where each element of a field of MjData, or of MjModel, lies in its memory. MuJoCo may change their order."""
    array, origin = getattr(data, field), data.qpos if hasattr(data, "qpos") else data.qpos0
    first = (array.ctypes.data - origin.ctypes.data) // 8
    return first + np.arange(array.size, dtype=np.int64).reshape(array.shape)


def integers(*parts: Any) -> Integers:
    """The parts joined, in the one form that compiled rules take."""
    return np.array([value for part in parts for value in np.ravel(part)], np.int64)


def doubles(*parts: Any) -> Doubles:
    return np.array([value for part in parts for value in np.ravel(part)], np.float64)
