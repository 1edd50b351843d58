"""Turns a task's rules into one C function. Callers need only its address, so each task compiles by itself."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import NDArray

from sweeprun.kernel_cache import KernelCache
from sweeprun.store.atomic import digest_of
from sweeprun.task.kernels import primitives
from sweeprun.task.kernels.c_functions import C_FUNCTIONS, mj_forward, mj_reset_data, mj_step
from sweeprun.task.kernels.primitives import Sim, address_of, doubles_at
from sweeprun.task.kernels.rules import HOOKS, Rules, slots_of

# Rules may call a kernel from anywhere in task/, so all of it goes into the cache's name.
CACHE = KernelCache(
    Path(__file__).parents[1].rglob("*.py"), "Compiling the task. This takes a few seconds, once for this install."
)

# The C function is `int64 f(operation, rules, addresses, numbers)`, where `addresses` are an env's, in this order.
FUNCTION, RULES, _MODEL, _DATA, _GENERATOR, MEMORY, _STATE, _MODEL_MEMORY, _FRAME_SKIP = range(9)
RESET = 0
ADVANCE = 1  # `numbers` is the action, in float32
REWARD = 2  # it and its shaping are written to `numbers`, and the result says whether the episode ends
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
as_int32s = _pointer_cast(types.int32)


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


_implement(primitives.doubles_at, lambda address: as_doubles(address))
_implement(primitives.address_of, lambda doubles, index: _as_address(doubles) + 8 * index)
_implement(primitives.call_address, lambda function, argument: _call_address(function, argument))
for _primitive, _bind in C_FUNCTIONS.items():
    _implement_in_c(_primitive, _bind())


class _Now(types.Record):  # type: ignore[misc]
    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """numba would number it for this process alone, and two caches' functions could then share a name."""
        return f"Now_{digest_of(self.name)[:16]}", ()


register_model(_Now)(models.RecordModel)


@intrinsic  # type: ignore[untyped-decorator]
def _now_at(_: Any, rules: Any, address: Any) -> Any:
    slots = slots_of(each.instance_class for each in rules[0])
    fields = [(name, {"type": types.float64, "offset": 8 * slot}) for name, slot in slots.items()]
    now = _Now(fields, 8 * len(slots), True)
    return now(rules, address), lambda context, builder, _, given: builder.inttoptr(
        given[1], context.get_value_type(now)
    )


# How a hook of the Nth part is called, where there is more to it than `hook(part, sim, now)`.
_CALLS = {
    "act": "{call}, numbers)",
    "pay": "now.pay_{n} = {call}); now.reward += now.pay_{n}; now.shaping += {shapes} * now.pay_{n}",
    "ends": "ends = {call}) or ends",
    "observe": "{call}, doubles_at(address_of(numbers, rules.first_columns[{n}])))",
    "filter": "{call}, numbers)",
}


def _for_each_part(hook: str) -> Callable[..., Any]:
    """numba cannot loop over parts of several types, so the calls are written out."""

    def run(rules: Any, sim: Any, now: Any, numbers: Any) -> Any:
        kinds = {n: each.instance_class for n, each in enumerate(rules[0]) if hook in vars(each.instance_class)}
        names = {"__name__": __name__, "doubles_at": doubles_at, "address_of": address_of}
        lines = [f"def {hook}(rules, sim, now, numbers):", "ends = False"]
        for n, kind in kinds.items():
            names[f"hook{n}"], call = getattr(kind, hook), f"hook{n}(rules.parts[{n}], sim, now"
            line = _CALLS.get(hook, "{call})").format(call=call, n=n, shapes=float(kind.declared.shapes))
            lines.append(f"if rules.are_on[{n}]: {line}")
        exec("\n    ".join([*lines, "return ends"]), names)
        return names[hook]

    overload(run, jit_options=_OPTIONS, strict=False)(run)
    return run


_place, _begin, _act, _after_physics_step, _measure, _pay, _ends, _observe, _filter = map(_for_each_part, HOOKS)


def _dispatch(operation: int, packed: Any, row: Any, numbers: int) -> int:
    rules, out = _load(packed), doubles_at(numbers)
    memory, state, model_memory = doubles_at(row[MEMORY]), doubles_at(row[_STATE]), doubles_at(row[_MODEL_MEMORY])
    sim = Sim(row[_MODEL], row[_DATA], row[_GENERATOR], memory, state, rules.dt, row[_FRAME_SKIP], model_memory)
    now = _now_at(rules, row[_STATE])
    if operation == RESET:
        mj_reset_data(sim.model, sim.data)
        for i in range(rules.state_size):
            sim.state[i] = 0.0
        _place(rules, sim, now, out)
        mj_forward(sim.model, sim.data)
        _begin(rules, sim, now, out)
    elif operation == ADVANCE:
        _act(rules, sim, now, as_floats(numbers))
        for _ in range(sim.frame_skip):
            mj_step(sim.model, sim.data)
            _after_physics_step(rules, sim, now, out)
    elif operation == REWARD:
        now.reward = now.shaping = 0.0
        _measure(rules, sim, now, out)
        _pay(rules, sim, now, out)
        out[0], out[1] = now.reward, now.shaping
        return int(_ends(rules, sim, now, out))
    else:
        _observe(rules, sim, now, out)
        _filter(rules, sim, now, out)
    return 0


def _pack(rules: Rules, address: int) -> None:
    _store(rules, address)


def register_kernels() -> None:
    while primitives.KERNELS:
        register_jitable(**_OPTIONS)(primitives.KERNELS.pop())


def _copy_for(name: str, function: Any) -> Any:
    """numba keeps one index for each function's name, which two tasks must not write at once."""
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{name}"
    return copy


@cache
def _functions_for(rules_type: Any) -> tuple[Any, Any, int]:
    """The C function, the one that lays rules out for it, and the bytes that they then take."""
    register_kernels()
    signature = types.int64(types.intp, types.CPointer(rules_type), types.CPointer(types.intp), types.intp)
    # The cache would not notice an edit to a part from elsewhere, and other processes could no longer read it.
    is_ours = all(each.instance_class.__module__.startswith("sweeprun.task.") for each in rules_type[0])
    name, options = digest_of(rules_type.name)[:16], {"cache": is_ours, **_OPTIONS}
    with CACHE.compiling(name), CACHE.in_use():
        pack = numba.njit((rules_type, types.intp), no_cfunc_wrapper=True, **options)(_copy_for(name, _pack))
        function = numba.cfunc(signature, **options)(_copy_for(name, _dispatch))
    return function, pack, cpu_target.target_context.get_abi_sizeof(cpu_target.target_context.get_data_type(rules_type))


def _outline(value: Any) -> Any:
    """All that decides its numba type."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    return (value.dtype, value.ndim, value.flags.num) if isinstance(value, np.ndarray) else type(value)


_BY_OUTLINE: dict[Any, tuple[Any, Any, int]] = {}  # since numba takes milliseconds to tell a type


class CompiledRules:
    """An unwrapped env's rules. They work in its own MjData and generator, and keep all else in `state`."""

    def __init__(self, rules: Rules, env: Any, observations: int) -> None:
        self.state = np.zeros(rules.state_size)
        self._action, self._out = np.zeros(env.model.nu, np.float32), np.zeros(observations + 1)
        self._action_at, self._out_at = self._action.ctypes.data, self._out.ctypes.data
        if (outline := _outline(rules)) not in _BY_OUTLINE:
            _BY_OUTLINE[outline] = _functions_for(numba.typeof(rules))
        self.rules, (self._function, pack, size) = rules, _BY_OUTLINE[outline]
        self._call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_ssize_t] * 4)(self._function.address)
        self._packed = np.zeros(size // 8, np.int64)
        pack(rules, self._packed.ctypes.data)
        self.addresses(env)

    def addresses(self, env: Any) -> NDArray[np.int64]:
        """Looked up anew, since a learner may give it another model, and a seeded reset another generator."""
        self._held = env.model, env.data, env.np_random
        simulation = env.model._address, env.data._address, env.np_random.bit_generator.ctypes.bit_generator.value
        rules, *arrays = (each.ctypes.data for each in (self._packed, env.data.qpos, self.state, env.model.qpos0))
        self._row = np.array([self._function.address, rules, *simulation, *arrays, env.frame_skip])
        self._arguments = rules, self._row.ctypes.data
        return self._row

    def _observe(self) -> NDArray[np.float64]:
        self._call(OBSERVE, *self._arguments, self._out_at)
        return self._out[:-1].copy()

    def reset(self, env: Any) -> NDArray[np.float64]:
        self.addresses(env)
        self._call(RESET, *self._arguments, 0)
        return self._observe()

    def step(self, action: Any) -> tuple[NDArray[np.float64], float, bool]:
        """The observation, the reward, and whether that ends the episode."""
        self._action[:] = action
        self._call(ADVANCE, *self._arguments, self._action_at)
        ends, reward = self._call(REWARD, *self._arguments, self._out_at), self._out.item(0)
        return self._observe(), reward, bool(ends)
