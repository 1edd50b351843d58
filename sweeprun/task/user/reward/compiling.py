"""A reward function as a C function. It is compiled once for an install, by the first process that needs it."""

import ast
import math
import re
import sys
import types
from functools import reduce
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from sweeprun.store.atomic import digest_of, write_atomically
from sweeprun.task.kernels.compiled import CACHE, as_doubles
from sweeprun.task.user.reward import state
from sweeprun.task.user.reward.source import RewardSource

# As in Python, where the state's numbers are numpy's, a division by zero gives no error but infinity.
_OPTIONS = {"boundscheck": True, "error_model": "numpy"}
# It returns whether the reward was a finite number. After an exception, numba returns 0 too.
_ENTRY = """
def _sweeprun_entry(address):
    head = _sweeprun_doubles(address)
    state = _sweeprun_unpack(_sweeprun_carray(head, int(head[{size}])).copy())
    if {draws}:
        _sweeprun_seed(_sweeprun_seed_of(state))
    try:
        value = 1.0 * {function}(state)
    except Exception:
        return 0
    _sweeprun_carray(head, {result} + 1)[{result}] = value  # which, unlike a pointer, refuses an array
    return 1 if _sweeprun_finite(value) else 0
"""
_FOR_THE_ENTRY = {
    "_sweeprun_doubles": as_doubles,
    "_sweeprun_unpack": register_jitable(state.unpack),
    "_sweeprun_carray": numba.carray,
    "_sweeprun_finite": math.isfinite,
    "_sweeprun_seed": np.random.seed,
    "_sweeprun_seed_of": register_jitable(state.seed_of),
}


class NotCompiled(Exception):
    """Its message says why, and quotes the line."""


class _Totals(ast.NodeTransformer):
    """Turns named parts into their sum. Training needs no more, and numba's dicts are slow to build and to compile."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._looked_into = {ast.unparse(node.value) for node in ast.walk(function) if isinstance(node, ast.Subscript)}

    @staticmethod
    def _total(node: Any) -> Any:
        if not isinstance(node, ast.Dict) or None in node.keys:
            return node
        zero: ast.expr = ast.Constant(0.0)
        return reduce(lambda left, right: ast.BinOp(left, ast.Add(), right), node.values, zero)

    def visit_Return(self, node: ast.Return) -> Any:
        value = node.value
        node.value = self._total(value.elts[0] if isinstance(value, ast.Tuple) and len(value.elts) == 2 else value)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        if ast.unparse(node.targets[0]) not in self._looked_into:
            node.value = self._total(node.value)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name("sum"), [ast.Call(ast.Attribute(ast.Name(name) as parts, "values"), [])]):
                return node if name in self._looked_into else parts
        return self.generic_visit(node)


class _RealPowers(ast.NodeTransformer):
    """Compiled, a whole number to a negative power would be rounded to a whole number."""

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if isinstance(node.op, ast.Pow) and not isinstance(node.right, ast.Constant):
            node.left = ast.BinOp(ast.Constant(1.0), ast.Mult(), node.left)
        return self.generic_visit(node)


def _cfunc(source: RewardSource, file: Path, module: types.ModuleType) -> Any:
    """The functions are defined anew, among the values that the module has already worked out."""
    plain = [
        node for node in ast.parse(source.data).body if isinstance(node, ast.FunctionDef) and not node.decorator_list
    ]
    if source.function not in {node.name for node in plain}:
        raise NotCompiled(f"{source.function} is no plain function of its file")
    if any(getattr(value, "__name__", None) == "random" for value in vars(module).values()):
        raise NotCompiled("it uses the module random, which draws other numbers when compiled. numpy.random does not")
    body = [_RealPowers().visit(_Totals(node).visit(node) if node.name == source.function else node) for node in plain]
    entry = _ENTRY.format(function=source.function, size=state.SIZE, result=state.RESULT, draws=source.draws_at_random)
    twin = sys.modules[module.__name__ + "_compiled"] = types.ModuleType(module.__name__ + "_compiled")
    names = vars(twin)
    names.update({**vars(module), **_FOR_THE_ENTRY, "__name__": twin.__name__})
    exec(compile(ast.fix_missing_locations(ast.Module(body + ast.parse(entry).body, [])), str(file), "exec"), names)
    for node in plain:
        register_jitable(**_OPTIONS)(names[node.name])
    with CACHE.in_use():
        return numba.cfunc(numba.int64(numba.intp), cache=True, **_OPTIONS)(names["_sweeprun_entry"])


def _explain(error: Exception, source: RewardSource, file: Path) -> str:
    lines = source.data.decode(errors="replace").splitlines()
    numbers = re.findall(re.escape(file.name) + r'(?:", line | \()(\d+)', str(error))
    if not isinstance(error, NumbaError) or not numbers:
        return f"numba failed with {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    # The innermost place comes first.
    number = min(int(numbers[0]), len(lines))
    return f"numba cannot compile its line {number}: `{lines[number - 1].strip()}`"


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    return value if isinstance(value, int | float | str | tuple | list) else None


def compiled(source: RewardSource, module: types.ModuleType) -> Any:
    """Raises NotCompiled."""
    # numba files a function's cache under its source file, which is the same for all robots only here.
    # It also freezes the module's values, which may have come from the environment.
    values = [(name, _plain(value)) for name, value in vars(module).items() if not name.startswith("__")]
    file = CACHE.folder / f"{module.__name__}_{digest_of(repr(values))[:8]}.py"
    refusal = file.with_suffix(".refused")
    with CACHE.compiling(file.stem, lambda _: None):
        if refusal.exists():
            raise NotCompiled(refusal.read_text())
        if not file.exists():
            write_atomically(file, source.data, durable=False)
        try:
            return _cfunc(source, file, module)
        except NotCompiled:
            raise
        except Exception as error:
            why = _explain(error, source, file)
            if isinstance(error, NumbaError):
                write_atomically(refusal, why.encode(), durable=False)
            raise NotCompiled(why) from None
