"""The kernels' way to the outside: BLAS, the scheduler and raw memory."""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_MATRIX = types.Array(types.float32, 2, "C")

# Bound by name and not by address, so that a cached kernel works in any process.
binding.add_symbol("sweeprun_sched_yield", ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value)
binding.add_symbol("sweeprun_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
sched_yield = types.ExternalFunction("sweeprun_sched_yield", types.int32())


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
