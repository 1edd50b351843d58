"""Products of C-ordered float32 matrices.

OpenBLAS first copies its factors into a layout of its own, unless they are tiny and it has AVX-512. At PPO's usual
sizes that is slow, so those are multiplied in place, a tile of vector registers at a time. numba has no vector
types, so the tiles use LLVM's.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import get_cython_function_address, intrinsic
from numpy.typing import NDArray

from sweeprun.train.fused.compiler import kernel

_Floats = NDArray[np.float32]

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# Floats in a vector, then the rows and vectors of a tile: as many as leave a few registers for the factors.
_LANES, _ROWS, _VECTORS = (
    (16, 4, 4) if "+avx512f" in _CPU_FEATURES else (8, 4, 2) if "+avx" in _CPU_FEATURES else (4, 4, 2)
)
_NARROW_ROWS = 8
# With more multiplications than this, and rows enough to share the copy, BLAS is faster.
_MOST_FOR_TILES, _FEWEST_ROWS_FOR_BLAS = 64 * 256 * 256, 32
# But with AVX-512 a tall tile beats it, on sums that are not too long.
_TALL_ROWS, _LONGEST_SUM_FOR_TALL = 6, 256 if _LANES == 16 else 0
_FLOAT, _INDEX, _INT = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR, _INDICES, _SIZE = ir.VectorType(_FLOAT, _LANES), ir.VectorType(_INT, _LANES), _INDEX(4)


class _Vectors:
    """Emits vector instructions. A mask picks the lanes that touch memory, and None picks them all."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def call(self, name: str, result: Any, *values: Any) -> Any:
        prototype = ir.FunctionType(result, [value.type for value in values])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, prototype, name), values)

    def at(self, floats: Any, *offsets: Any) -> Any:
        for offset in offsets:
            floats = self._builder.gep(floats, [_INDEX(offset) if isinstance(offset, int) else offset])
        return floats

    def repeat(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, _LANES)(None)
        return self._builder.shuffle_vector(self._builder.insert_element(empty, value, _INT(0)), empty, _INDICES(None))

    def lanes_before(self, end: Any, first: Any) -> Any:
        count = self._builder.trunc(self._builder.sub(end, first), _INT)
        return self._builder.icmp_signed("<", _INDICES(list(range(_LANES))), self.repeat(count))

    def load(self, floats: Any, mask: Any = None) -> Any:
        pointer = self._builder.bitcast(floats, _VECTOR.as_pointer())
        if mask is None:
            return self._builder.load(pointer, align=4)
        return self.call(f"llvm.masked.load.v{_LANES}f32.p0", _VECTOR, pointer, _INT(4), mask, _VECTOR(None))

    def store(self, vector: Any, floats: Any, mask: Any = None) -> None:
        pointer = self._builder.bitcast(floats, _VECTOR.as_pointer())
        if mask is None:
            self._builder.store(vector, pointer, align=4)
        else:
            self.call(f"llvm.masked.store.v{_LANES}f32.p0", ir.VoidType(), vector, pointer, _INT(4), mask)

    def add_product(self, total: Any, a: Any, b: Any) -> None:
        self._builder.store(self.call(f"llvm.fmuladd.v{_LANES}f32", _VECTOR, a, b, self._builder.load(total)), total)

    def interleave(self, a: Any, b: Any, first: int) -> Any:
        order = [first + lane // 2 + lane % 2 * _LANES for lane in range(_LANES)]
        return self._builder.shuffle_vector(a, b, _INDICES(order))


def _unpack(context: Any, builder: Any, kind: Any, array: Any) -> tuple[Any, Any]:
    """An array's data, and the length of its rows."""
    fields = context.make_array(kind)(context, builder, array)
    return fields.data, cgutils.unpack_tuple(builder, fields.shape)[-1]


@intrinsic  # type: ignore[untyped-decorator]
def matrix(_: Any, memory: Any, start: Any, rows: Any, columns: Any) -> Any:
    """memory[start:].reshape(rows, columns), without the reference counts that `reshape` needs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.gep(_unpack(context, builder, memory, arguments[0])[0], [arguments[1]])
        view, strides = (
            context.make_array(signature.return_type)(context, builder),
            [builder.mul(arguments[3], _SIZE), _SIZE],
        )
        context.populate_array(
            view, data=data, shape=list(arguments[2:]), strides=strides, itemsize=_SIZE, meminfo=None
        )
        return view._getvalue()

    return types.Array(types.float32, 2, "C")(memory, types.intp, types.intp, types.intp), generate


def _tile(n_rows: int, n_vectors: int) -> Any:
    """Fills the part of `multiply`'s result that starts at (row, column). One vector may overhang its edge."""

    @intrinsic  # type: ignore[untyped-decorator]
    def fill(_: Any, left: Any, steps: Any, right: Any, biases: Any, out: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (left, _), (right, width), (biases, n_biases), (out, _) = (
                _unpack(context, builder, signature.args[index], arguments[index]) for index in (0, 2, 3, 4)
            )
            row_step, inner_step, n_inner = cgutils.unpack_tuple(builder, arguments[1])
            emit, (row, column) = _Vectors(builder), arguments[5:]
            rows = [builder.add(row, _INDEX(index)) for index in range(n_rows)]
            columns = [builder.add(column, _INDEX(index * _LANES)) for index in range(n_vectors)]
            mask = emit.lanes_before(width, column) if n_vectors == 1 else None
            starts = [emit.load(emit.at(biases, first), emit.lanes_before(n_biases, first)) for first in columns]
            totals = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
            with cgutils.for_range(builder, n_inner) as inner:
                factors = [emit.load(emit.at(right, builder.mul(inner.index, width), at), mask) for at in columns]
                for row, row_totals in zip(rows, totals, strict=True):
                    element = emit.at(left, builder.mul(row, row_step), builder.mul(inner.index, inner_step))
                    repeated = emit.repeat(builder.load(element))
                    for total, factor in zip(row_totals, factors, strict=True):
                        emit.add_product(total, repeated, factor)
            for row, row_totals in zip(rows, totals, strict=True):
                for first, total in zip(columns, row_totals, strict=True):
                    emit.store(builder.load(total), emit.at(out, builder.mul(row, width), first), mask)

        return types.void(left, steps, right, biases, out, types.intp, types.intp), generate

    return fill


# Bound by name and not by address, so that a cached kernel works in any process.
binding.add_symbol("sweeprun_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


@intrinsic  # type: ignore[untyped-decorator]
def _sgemm(_: Any, kinds: Any) -> Any:
    """BLAS's, which takes pointers. numba's np.dot calls the same, but needs reference counts and compiles slowly."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            _unpack(context, builder, kind, value)[0]
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        ]
        _Vectors(builder).call("sweeprun_sgemm", ir.VoidType(), *pointers)

    return types.void(kinds), generate


_wide_tile, _wide_row = _tile(_ROWS, _VECTORS), _tile(1, _VECTORS)
_narrow_tile, _narrow_row = _tile(_NARROW_ROWS, 1), _tile(1, 1)
_tall_tile = _tile(_TALL_ROWS, _VECTORS)


@kernel
def multiply(left: _Floats, transpose_left: bool, right: _Floats, biases: _Floats, out: _Floats) -> None:
    """out = left @ right + biases, which may be empty."""
    rows, columns = out.shape
    steps = (1, rows, right.shape[0]) if transpose_left else (right.shape[0], 1, right.shape[0])
    wide_columns = columns - columns % (_VECTORS * _LANES)
    if rows >= _FEWEST_ROWS_FOR_BLAS and rows * right.size > _MOST_FOR_TILES:
        if not transpose_left and wide_columns == columns and right.shape[0] <= _LONGEST_SUM_FOR_TALL:
            for row in range(0, rows, _TALL_ROWS):
                for column in range(0, columns, _VECTORS * _LANES):
                    # The last tile overlaps the one before it.
                    _tall_tile(left, steps, right, biases, out, min(row, rows - _TALL_ROWS), column)
            return
        # Fortran sees each matrix transposed, so the factors swap places.
        plain, turned, one, zero = np.int8(ord("N")), np.int8(ord("T")), np.float32(1), np.float32(0)
        m, n, k, stride = np.int32(columns), np.int32(rows), np.int32(right.shape[0]), np.int32(left.shape[1])
        _sgemm((plain, turned if transpose_left else plain, m, n, k, one, right, m, left, stride, zero, out, m))
        for row in range(rows):
            for column in range(biases.size):
                out[row, column] += biases[column]
        return
    for column in range(0, wide_columns, _VECTORS * _LANES):
        for row in range(0, rows - rows % _ROWS, _ROWS):
            _wide_tile(left, steps, right, biases, out, row, column)
        for row in range(rows - rows % _ROWS, rows):
            _wide_row(left, steps, right, biases, out, row, column)
    for column in range(wide_columns, columns, _LANES):
        for row in range(0, rows - rows % _NARROW_ROWS, _NARROW_ROWS):
            _narrow_tile(left, steps, right, biases, out, row, column)
        for row in range(rows - rows % _NARROW_ROWS, rows):
            _narrow_row(left, steps, right, biases, out, row, column)


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_square(_: Any, source: Any, out: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (source, width), (out, height) = (_unpack(context, builder, signature.args[i], arguments[i]) for i in (0, 1))
        emit, (row, column), half = _Vectors(builder), arguments[2:], _LANES // 2
        starts = (builder.mul(builder.add(row, _INDEX(index)), width) for index in range(_LANES))
        lines = [emit.load(emit.at(source, start, column)) for start in starts]
        # Each riffle of the upper half with the lower swaps one bit of the row for one of the column.
        for _ in range(_LANES.bit_length() - 1):
            lines = [emit.interleave(lines[i], lines[i + half], first) for i in range(half) for first in (0, half)]
        for index, line in enumerate(lines):
            emit.store(line, emit.at(out, builder.mul(builder.add(column, _INDEX(index)), height), row))

    return types.void(source, out, types.intp, types.intp), generate


@kernel
def transpose(source: _Floats, out: _Floats) -> None:
    rows, columns = source.shape
    square_rows, square_columns = rows - rows % _LANES, columns - columns % _LANES
    for column in range(0, square_columns, _LANES):
        for row in range(0, square_rows, _LANES):
            _transpose_square(source, out, row, column)
    for column in range(columns):
        for row in range(square_rows if column < square_columns else 0, rows):
            out[column, row] = source[row, column]
