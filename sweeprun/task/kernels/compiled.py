"""Turns a task's rules into one C function. Callers need only its address, so each task compiles by itself."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from sweeprun.kernel_cache import KernelCache
from sweeprun.task.kernels import primitives
from sweeprun.task.kernels.c_functions import C_FUNCTIONS, mj_reset_data, mj_step
from sweeprun.task.kernels.primitives import Rules, Sim, doubles_at

# Rules may call a kernel from anywhere in task/, so all of it goes into the cache's name.
CACHE = KernelCache(
    Path(__file__).parents[1].rglob("*.py"), "Compiling the task. This takes a few seconds, once for this install."
)

# The C function is `int64 f(operation, rules, addresses, numbers)`. `addresses` is a row from `addresses_of`.
RESET = 0
ADVANCE = 1  # `numbers` is the action, in float32
REWARD = 2  # it is written to `numbers`, and the result says whether the episode ends
OBSERVE = 3  # into `numbers`

# Rules allocate nothing, so they can do without reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _pointer_cast(element: Any) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def cast(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.intp), generate

    return cast


as_doubles, as_floats = _pointer_cast(types.float64), _pointer_cast(types.float32)
as_int32s, _as_int64s = _pointer_cast(types.int32), _pointer_cast(types.int64)


@intrinsic  # type: ignore[untyped-decorator]
def _as_address(_: Any, pointer: Any) -> Any:
    return types.intp(pointer), lambda context, builder, _, given: builder.ptrtoint(given[0], ir.IntType(64))


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, pointer: Any) -> Any:
    return pointer.dtype(pointer), lambda context, builder, _, given: context.unpack_value(
        builder, pointer.dtype, *given
    )


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, value: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[1], context.get_data_type(value).as_pointer())
        context.pack_value(builder, value, arguments[0], pointer)
        return context.get_dummy_value()

    return types.void(value, types.intp), generate


def _call_first_argument(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    prototype = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * (len(arguments) - 1))
    return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])


# For kernels: each calls the C function at the address `function`.
call_rules = intrinsic(lambda _, function, op, rules, row, out: (types.int64(*[types.intp] * 5), _call_first_argument))
_call_address = intrinsic(lambda _, function, argument: (types.int64(types.intp, types.intp), _call_first_argument))


def _implement(primitive: Callable[..., Any], implementation: Callable[..., Any]) -> None:
    overload(primitive, jit_options=_OPTIONS, strict=False)(lambda *_: implementation)


def _implement_in_c(primitive: Callable[..., Any], function: Any) -> None:
    """Bound by name and not by address, so that cached code works in any process."""
    symbol = f"sweeprun_{function.__name__}"
    binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    result = types.float64 if function.restype else types.void
    external = types.ExternalFunction(symbol, result(*[types.intp] * len(function.argtypes)))

    def call(*values: int) -> Any:
        return external(*values)

    # numba names compiled functions after their qualified names, and those of two caches must not clash.
    call.__qualname__ = symbol
    _implement(primitive, call)


def _implement_method(call: Callable[..., Any], name: str) -> None:
    overload(call, jit_options=_OPTIONS, strict=False)(lambda owner, *_: getattr(owner.instance_class, name, _nothing))


def _nothing(owner: Any, *arguments: Any) -> None:
    pass


_implement(primitives.doubles_at, lambda address: as_doubles(address))
_implement(primitives.address_of, lambda doubles, index: _as_address(doubles) + 8 * index)
_implement(primitives.call_address, lambda function, argument: _call_address(function, argument))
_implement(primitives.to_float32, lambda value: np.float32(value))
for _primitive, _bind in C_FUNCTIONS.items():
    _implement_in_c(_primitive, _bind())
_reset, _act, _after_physics_step, _reward, _observe = map(
    primitives.method, ("reset", "act", "after_physics_step", "reward", "observe")
)


def _dispatch(operation: int, packed: Any, addresses: int, numbers: int) -> int:
    rules, row = _load(packed), _as_int64s(addresses)
    sim = Sim(row[0], row[1], row[2], doubles_at(row[3]), doubles_at(row[4]))
    if operation == RESET:
        mj_reset_data(sim.model, sim.data)
        for i in range(rules.state_size):
            sim.state[i] = 0.0
        _reset(rules, sim)
    elif operation == ADVANCE:
        _act(rules, sim, as_floats(numbers))
        for _ in range(rules.frame_skip):
            mj_step(sim.model, sim.data)
            _after_physics_step(rules, sim)
    elif operation == REWARD:
        reward, ends = _reward(rules, sim)
        doubles_at(numbers)[0] = reward
        return int(ends)
    else:
        _observe(rules, sim, doubles_at(numbers))
    return 0


with CACHE.in_use():

    @numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)  # type: ignore[untyped-decorator]
    def _pack(rules: Rules, address: int) -> None:
        _store(rules, address)


def register_kernels() -> None:
    while primitives.KERNELS:
        register_jitable(**_OPTIONS)(primitives.KERNELS.pop())
    while primitives.METHODS:
        _implement_method(*primitives.METHODS.popitem())


@cache
def _function_for(rules_type: Any) -> Any:
    register_kernels()
    signature = types.int64(types.intp, types.CPointer(rules_type), types.intp, types.intp)
    with CACHE.in_use():
        return numba.cfunc(signature, cache=True, **_OPTIONS)(_dispatch)


def _most_words(value: Any) -> int:
    """numba keeps an array as five words, with two more for each dimension."""
    if isinstance(value, tuple):
        return sum(map(_most_words, value))
    return 5 + 2 * value.ndim if isinstance(value, np.ndarray) else 1


class CompiledRules:
    """The addresses hold for as long as this object lives."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._packed = np.zeros(_most_words(rules), np.int64)
        self.address = self._packed.ctypes.data
        self.function: int = _function_for(numba.typeof(rules)).address
        self._call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_ssize_t] * 4)(self.function)
        _pack(rules, self.address)

    def __call__(self, operation: int, addresses: NDArray[np.int64], numbers: NDArray[Any]) -> bool:
        return bool(self._call(operation, self.address, addresses.ctypes.data, numbers.ctypes.data))


def addresses_of(env: MujocoEnv, state: NDArray[np.float64]) -> NDArray[np.int64]:
    """An unwrapped env as the C function takes it. A seeded reset gives it a new generator, and so new addresses."""
    generator = env.np_random.bit_generator.ctypes.bit_generator.value
    return np.array([env.model._address, env.data._address, generator, env.data.qpos.ctypes.data, state.ctypes.data])
