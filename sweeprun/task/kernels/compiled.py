"""Turns a task's rules into one C function. Callers need only its address, so each task compiles by itself."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count, islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import NDArray

from sweeprun.kernel_cache import KernelCache
from sweeprun.store.atomic import digest_of
from sweeprun.task.kernels import primitives
from sweeprun.task.kernels.c_functions import C_FUNCTIONS, mj_forward, mj_reset_data, mj_step
from sweeprun.task.kernels.primitives import Sim, call_address, doubles_at, integers_at, kernel
from sweeprun.task.kernels.rules import HOOKS, Rules, is_on, is_ours, slots_of

# Rules may call a kernel from anywhere in task/, so all of it goes into the cache's name.
CACHE = KernelCache(
    Path(__file__).parents[1].rglob("*.py"), "Compiling the task. This takes a few seconds, once for this install."
)

# The C function is `int64 f(operation, row, numbers)`. An env's row has these, and then two for each part: the address
# of its fields, or 0 if it is left out, and its first column of the observation. Those of the end follow.
FUNCTION, _MODEL, _DATA, _GENERATOR, MEMORY, STATE, _MODEL_MEMORY, _FRAME_SKIP, _STATE_SIZE, _DT = range(10)
# The row is also the frame of a user's hooks: their two C functions, which of them is due, and what it is given.
_FRAME, FAST, IN_PYTHON, HOOK, NUMBERS, RESULT, BUSY, _CALLS_MADE, ACTIONS, PARTS = range(10, 20)
RESET = 0
ADVANCE = 1  # `numbers` is the action, in float32
REWARD = 2  # it and its shaping are written to `numbers`, and the result says whether the episode ends
OBSERVE = 3  # into `numbers`

# Rules allocate nothing, so they can do without reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_WORD = ir.IntType(64)


def _cast_to(kind: Any) -> Any:
    """For kernels: a function from an address to that kind of pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return intrinsic(lambda _, address: (kind(types.intp), generate))


as_doubles, as_floats, as_int32s = (_cast_to(types.CPointer(of)) for of in (types.float64, types.float32, types.int32))
_as_int64s = _cast_to(types.CPointer(types.int64))


@intrinsic  # type: ignore[untyped-decorator]
def _as_address(_: Any, pointer: Any) -> Any:
    return types.intp(pointer), lambda context, builder, _, given: builder.ptrtoint(given[0], _WORD)


def _words(value: Any) -> list[Any]:
    """A part's fields, as its compiled hooks read them."""
    if isinstance(value, tuple):
        return [word for each in value for word in _words(each)]
    if isinstance(value, np.ndarray):
        return [value.ctypes.data, *value.shape, *value.strides]
    return [np.float64(value).view(np.int64) if isinstance(value, float | np.floating) else value]


def _from_words(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_from_words(context, builder, each, words) for each in kind])
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(next(words), array.data.type)
        shape, strides = ([*islice(words, kind.ndim)] for _ in range(2))
        size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()
    if isinstance(kind, types.Float):
        return context.cast(builder, builder.bitcast(next(words), ir.DoubleType()), types.float64, kind)
    return context.cast(builder, next(words), types.int64, kind)


def reader_of(kind: Any) -> Any:
    """For kernels: a function from the address of a part's `_words` to that part."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], _WORD.as_pointer())
        return _from_words(context, builder, kind, (builder.load(builder.gep(first, [_WORD(n)])) for n in count()))

    return intrinsic(lambda _, address: (kind(types.intp), generate))


def _call_first_argument(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    prototype = ir.FunctionType(_WORD, [_WORD] * (len(arguments) - 1))
    return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])


# For kernels: each calls the C function at the address `function`.
call_rules = intrinsic(lambda _, function, op, row, out: (types.int64(*[types.intp] * 4), _call_first_argument))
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
_implement(primitives.integers_at, lambda address: _as_int64s(address))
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


def now_at(kinds: Sequence[Any]) -> Any:
    """For kernels: a function from the address of the state to `now`."""
    fields = [(name, {"type": types.float64, "offset": 8 * slot}) for name, slot in slots_of(kinds).items()]
    return _cast_to(_Now(fields, 8 * len(fields), True))


@kernel
def sim_at(address: int) -> Sim:
    """From a row's."""
    row, dt = integers_at(address), doubles_at(address)[_DT]
    memory, state, model_memory = doubles_at(row[MEMORY]), doubles_at(row[STATE]), doubles_at(row[_MODEL_MEMORY])
    return Sim(row[_MODEL], row[_DATA], row[_GENERATOR], memory, state, dt, row[_FRAME_SKIP], model_memory)


class _Users(NamedTuple):
    """All that the rules know of a user's part. Its hooks compile by themselves, so an edit costs only that."""

    declared: Any
    hooks: tuple[str, ...]


@kernel
def _call_users(copy: Any, hook: int, numbers: int) -> Any:
    address, row = copy[_FRAME], integers_at(copy[_FRAME])  # an engine may hold a copy, which nobody watches
    row[_CALLS_MADE] += 1
    row[HOOK], row[NUMBERS], row[BUSY] = hook, numbers, row[_CALLS_MADE]
    if not call_address(row[FAST], address):
        call_address(row[IN_PYTHON], address)
    row[BUSY] = 0
    return doubles_at(address)[RESULT]


# What a hook of the Nth part is given besides `sim` and `now`, and what becomes of its result.
_GIVEN = {
    "act": "as_floats(numbers)",
    "observe": "doubles_at(numbers + 8 * row[{at} + 1])",
    "filter": "doubles_at(numbers)",
}
_CALLS = {
    "pay": "now.pay_{n} = {call}; now.reward += now.pay_{n}; now.shaping += {shapes} * now.pay_{n}",
    "ends": "ends = bool({call}) or ends",
}


def _kind_of(part_type: Any) -> Any:
    return part_type if isinstance(part_type, _Users) else part_type.instance_class


def _for_each_part(hook: str, part_types: Sequence[Any]) -> Any:
    """numba cannot loop over parts of several types, so the calls are written out."""
    names = {"__name__": __name__, "doubles_at": doubles_at, "as_floats": as_floats, "call_users": _call_users}
    lines = [f"def {hook}(row, sim, now, numbers):", "ends = False"]
    for n, part_type in enumerate(part_types):
        kind, at = _kind_of(part_type), PARTS + 2 * n
        if hook in getattr(part_type, "hooks", ()):
            call = f"call_users(row, {n * len(HOOKS) + HOOKS.index(hook)}, numbers)"
        elif hasattr(kind, hook):
            names[f"hook{n}"], names[f"read{n}"] = getattr(kind, hook), reader_of(part_type)
            call = f"hook{n}(read{n}(row[{at}]), sim, now, {_GIVEN.get(hook, '').format(at=at)})"
        else:
            continue
        line = _CALLS.get(hook, "{call}").format(call=call, n=n, shapes=float(kind.declared.shapes))
        lines.append(f"if row[{at}]: {line}")
    exec("\n    ".join([*lines, "return ends"]), names)
    return numba.njit(inline="always")(names[hook])


_task: Any = None  # each copy of `_dispatch` has its own: `as_now`, and a function for each hook


def _dispatch(operation: int, row: Any, numbers: int) -> int:
    sim, now, out = sim_at(_as_address(row)), _task.as_now(row[STATE]), doubles_at(numbers)
    if operation == RESET:
        mj_reset_data(sim.model, sim.data)
        episode = now.episode
        for i in range(row[_STATE_SIZE]):
            sim.state[i] = 0.0
        now.episode = episode + 1
        _task.place(row, sim, now, numbers)
        mj_forward(sim.model, sim.data)
        _task.begin(row, sim, now, numbers)
    elif operation == ADVANCE:
        _task.act(row, sim, now, numbers)
        for _ in range(sim.frame_skip):
            mj_step(sim.model, sim.data)
            _task.after_physics_step(row, sim, now, numbers)
    elif operation == REWARD:
        now.reward = now.shaping = 0.0
        _task.measure(row, sim, now, numbers)
        _task.pay(row, sim, now, numbers)
        out[0], out[1] = now.reward, now.shaping
        return int(_task.ends(row, sim, now, numbers))
    else:
        _task.observe(row, sim, now, numbers)
        _task.filter(row, sim, now, numbers)
    return 0


def register_kernels() -> None:
    while primitives.KERNELS:
        register_jitable(**_OPTIONS)(primitives.KERNELS.pop())


@cache
def _function_for(*part_types: Any) -> Any:
    register_kernels()
    task = ModuleType("task")
    vars(task).update({hook: _for_each_part(hook, part_types) for hook in HOOKS})
    vars(task).update(as_now=now_at([*map(_kind_of, part_types)]))
    # numba keeps one index for each function's name, which two tasks must not write at once.
    function = FunctionType(_dispatch.__code__, {**globals(), "_task": task})
    function.__qualname__ = name = f"rules_{digest_of(str(part_types))[:16]}"
    signature = types.int64(types.intp, types.CPointer(types.intp), types.intp)
    with CACHE.compiling(name), CACHE.in_use():
        return numba.cfunc(signature, cache=True, **_OPTIONS)(function)


def outline_of(value: Any) -> Any:
    """All that decides its numba type."""
    if isinstance(value, tuple):
        return type(value), *map(outline_of, value)
    return (value.dtype, value.ndim, value.flags.num) if isinstance(value, np.ndarray) else type(value)


def _type_of(each: Any) -> Any:
    if is_ours(type(each)):
        return numba.typeof(each)
    return _Users(each.declared, tuple(hook for hook in HOOKS if hook in vars(type(each))))


_BY_OUTLINE: dict[Any, Any] = {}  # since numba takes milliseconds to tell a type


class CompiledRules:
    """An unwrapped env's rules. They work in its own MjData and generator, and keep all else in `state`."""

    def __init__(self, rules: Rules, env: Any, observations: int) -> None:
        if (outline := outline_of(tuple(rules.parts))) not in _BY_OUTLINE:
            _BY_OUTLINE[outline] = _function_for(*map(_type_of, rules.parts))
        self.rules, self._function, self.state = rules, _BY_OUTLINE[outline], np.zeros(rules.state_size)
        self._call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_ssize_t] * 3)(self._function.address)
        self._action, self._out = np.zeros(env.model.nu, np.float32), np.zeros(observations + 1)
        self._fields = [np.array(_words(each), np.int64) for each in rules.parts]
        self._row = row = np.zeros(PARTS + 2 * len(rules.parts) + 2, np.int64)
        row[FUNCTION], row[STATE], row[_STATE_SIZE] = self._function.address, self.state.ctypes.data, self.state.size
        row[PARTS:-2:2] = [self._fields[n].ctypes.data if is_on(each) else 0 for n, each in enumerate(rules.parts)]
        row[PARTS + 1 :: 2], row.view(float)[_DT] = [*rules.first_columns, observations], rules.dt
        row[_FRAME], row[ACTIONS] = row.ctypes.data, env.model.nu
        self._row_at, self._action_at, self._out_at = (each.ctypes.data for each in (row, self._action, self._out))
        self.addresses(env)
        self._program = next((each.program for each in rules.parts if not is_ours(type(each))), None)
        if self._program:
            self._program.attach(rules, row, env.data)

    def addresses(self, env: Any) -> NDArray[np.int64]:
        """Its row. A learner may have given the env another model, and a seeded reset another generator."""
        self._held = model, data, generator = env.model, env.data, env.np_random
        self._row[[_MODEL, _MODEL_MEMORY, _FRAME_SKIP]] = model._address, model.qpos0.ctypes.data, env.frame_skip
        self._row[[_DATA, MEMORY]] = data._address, data.qpos.ctypes.data
        self._row[_GENERATOR] = generator.bit_generator.ctypes.bit_generator.value
        return self._row

    def _observe(self) -> NDArray[np.float64]:
        self._call(OBSERVE, self._row_at, self._out_at)
        if self._program:
            self._program.raise_failure()
        return self._out[:-1].copy()

    def reset(self, env: Any) -> NDArray[np.float64]:
        self.addresses(env)
        self._call(RESET, self._row_at, 0)
        return self._observe()

    def step(self, action: Any) -> tuple[NDArray[np.float64], float, bool]:
        """The observation, the reward, and whether that ends the episode."""
        self._action[:] = action
        self._call(ADVANCE, self._row_at, self._action_at)
        ends, reward = self._call(REWARD, self._row_at, self._out_at), self._out.item(0)
        return self._observe(), reward, bool(ends)
