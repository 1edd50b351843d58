"""The kernels' way to the outside: MuJoCo's C functions, BLAS, numpy's generators and raw memory."""

import ctypes
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_MUJOCO = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
# numpy documents this library as the way to call its distributions from C.
_NUMPY_RANDOM = ctypes.CDLL(np.random._generator.__file__)
_LIBC = ctypes.CDLL(None)
_MATRIX = types.Array(types.float32, 2, "C")


def _external(library: ctypes.CDLL, name: str, signature: Any) -> Any:
    """Bound by name and not by address, so that a cached kernel works in any process."""
    binding.add_symbol(f"sweeprun_{name}", ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    return types.ExternalFunction(f"sweeprun_{name}", signature)


_ON_MODEL_AND_DATA = types.void(types.intp, types.intp)
mj_step = _external(_MUJOCO, "mj_step", _ON_MODEL_AND_DATA)
mj_forward = _external(_MUJOCO, "mj_forward", _ON_MODEL_AND_DATA)
mj_kinematics = _external(_MUJOCO, "mj_kinematics", _ON_MODEL_AND_DATA)
mj_reset_data = _external(_MUJOCO, "mj_resetData", _ON_MODEL_AND_DATA)
mj_rne_post_constraint = _external(_MUJOCO, "mj_rnePostConstraint", _ON_MODEL_AND_DATA)
draw_normal = _external(_NUMPY_RANDOM, "random_standard_normal", types.float64(types.intp))
draw_uniform = _external(_NUMPY_RANDOM, "random_standard_uniform", types.float64(types.intp))
sched_yield = _external(_LIBC, "sched_yield", types.int32())
binding.add_symbol("sweeprun_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


def _pointer_cast(element: Any) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def cast(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.intp), generate

    return cast


doubles_at = _pointer_cast(types.float64)
ints_at = _pointer_cast(types.int32)


@intrinsic  # type: ignore[untyped-decorator]
def load_acquire(_: Any, address: Any) -> Any:
    """Read a counter that another thread writes, and with it all that the thread wrote before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), "acquire", 8)

    return types.int64(types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store_release(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store_atomic(arguments[1], builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), "release", 8)
        return context.get_dummy_value()

    return types.void(types.intp, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def swap(_: Any, address: Any, value: Any) -> Any:
    """Write a counter and get what it held, as one step that no other thread can come between."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.atomic_rmw("xchg", counter, arguments[1], "acq_rel")

    return types.int64(types.intp, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def matrix(_: Any, memory: Any, start: Any, rows: Any, columns: Any) -> Any:
    """memory[start:].reshape(rows, columns), without the reference counts that `reshape` needs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.make_array(signature.args[0])(context, builder, arguments[0])
        view, size = context.make_array(_MATRIX)(context, builder), vector.itemsize
        data, strides = builder.gep(vector.data, [arguments[1]]), [builder.mul(arguments[3], size), size]
        shape = list(arguments[2:])
        context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return view._getvalue()

    return _MATRIX(types.Array(types.float32, 1, "C"), types.intp, types.intp, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def blas_multiply(_: Any, left: Any, transpose_left: Any, right: Any, out: Any) -> Any:
    """out = left @ right for C-ordered float32 matrices.

    This is BLAS's sgemm. numba's np.dot calls the same, but needs reference counts and compiles slowly.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c = (context.make_array(_MATRIX)(context, builder, arguments[index]) for index in (0, 2, 3))
        (_, a_columns), (inner, b_columns), (rows, columns) = (
            [builder.trunc(size, ir.IntType(32)) for size in cgutils.unpack_tuple(builder, array.shape)]
            for array in (a, b, c)
        )
        plain, turned = ir.IntType(8)(ord("N")), ir.IntType(8)(ord("T"))
        a_flag = builder.select(arguments[1], turned, plain)
        one, zero = ir.FloatType()(1), ir.FloatType()(0)
        # Fortran sees each matrix transposed, so the factors swap places.
        values = (plain, a_flag, columns, rows, inner, one, b.data, b_columns, a.data, a_columns, zero, c.data, columns)
        pointers = [v if isinstance(v.type, ir.PointerType) else cgutils.alloca_once_value(builder, v) for v in values]
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "sweeprun_sgemm"), pointers)
        return context.get_dummy_value()

    return types.void(_MATRIX, types.boolean, _MATRIX, _MATRIX), generate
