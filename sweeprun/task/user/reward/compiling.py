"""A reward function as a C function. It is compiled once for an install, by the first process that needs it."""

import ast
import contextlib
import fcntl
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
from sweeprun.task.kernels.compiled import CACHE, as_doubles, register_kernels
from sweeprun.task.user.reward import state
from sweeprun.task.user.reward.source import RewardSource, may_be_a_whole_power

# As in Python, where the state's numbers are numpy's, a division by zero gives no error but infinity.
_OPTIONS = {"boundscheck": True, "error_model": "numpy"}
# It returns whether the reward was a finite number. After an exception, numba returns 0 too.
_ENTRY = """
def _sweeprun_entry(address):
    head = _sweeprun_doubles(address)
    size = _sweeprun_size(head[0], head[1], head[2], head[3])
    own = _sweeprun_carray(head, size).copy()
    numbers = _sweeprun_carray(_sweeprun_doubles(own.ctypes.data), size)  # the kernels count no references
    if {draws}:
        _sweeprun_seed(_sweeprun_seed_of(numbers))
    try:
        value = 1.0 * {function}(_sweeprun_unpack(numbers))
    except Exception:
        return 0
    own[{result}] = value
    head[{result}] = own[{result}]
    return 1 if _sweeprun_finite(value) else 0
"""
_FOR_THE_ENTRY = {
    "_sweeprun_doubles": as_doubles,
    "_sweeprun_size": state.size_of,
    "_sweeprun_unpack": state.unpack,
    "_sweeprun_carray": numba.carray,
    "_sweeprun_finite": math.isfinite,
    "_sweeprun_seed": np.random.seed,
    "_sweeprun_seed_of": state.seed_of,
}


class NotCompiled(Exception):
    """Its message says why, and quotes the line."""


def _is_parts(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys)


class _Totals(ast.NodeTransformer):
    """Turns named parts into their sum. Training needs no more, and numba's dicts are slow to build and to compile."""

    def __init__(self, function: ast.FunctionDef) -> None:
        nodes = list(ast.walk(function))
        built = {
            target.id
            for node in nodes
            if isinstance(node, ast.Assign) and _is_parts(node.value)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        harmless = {
            id(node.value.elts[-1] if isinstance(node.value, ast.Tuple) else node.value)
            for node in nodes
            if isinstance(node, ast.Return)
        }
        harmless |= {id(summed) for node in nodes if (summed := self._summed(node))}
        read = {
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load) and id(n) not in harmless
        }
        self._only_totalled = built - read

    @staticmethod
    def _summed(node: ast.AST) -> ast.Name | None:
        """The `parts` of `sum(parts.values())`."""
        match node:
            case ast.Call(ast.Name("sum"), [ast.Call(ast.Attribute(ast.Name() as name, "values"), [])]):
                return name
        return None

    @staticmethod
    def _total(node: Any) -> Any:
        if not _is_parts(node):
            return node
        zero: ast.expr = ast.Constant(0.0)
        return reduce(lambda left, right: ast.BinOp(left, ast.Add(), right), node.values, zero)

    def visit_Return(self, node: ast.Return) -> Any:
        value = node.value
        node.value = self._total(value.elts[0] if isinstance(value, ast.Tuple) and len(value.elts) == 2 else value)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        if all(isinstance(target, ast.Name) and target.id in self._only_totalled for target in node.targets):
            node.value = self._total(node.value)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        summed = self._summed(node)
        return summed if summed and summed.id in self._only_totalled else self.generic_visit(node)


class _RealPowers(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if may_be_a_whole_power(node):
            node.left = ast.BinOp(ast.Constant(1.0), ast.Mult(), node.left)
        return self.generic_visit(node)


def _cfunc(source: RewardSource, file: Path, module: types.ModuleType) -> Any:
    """The functions are defined anew, among the values that the module has already worked out."""
    tree = ast.parse(source.data)
    functions = [_RealPowers().visit(node) for node in tree.body if isinstance(node, ast.FunctionDef)]
    if source.function not in {node.name for node in functions if not node.decorator_list}:
        raise NotCompiled(f"{source.function} is no plain function of its file")
    if any(getattr(value, "__name__", None) == "random" for value in vars(module).values()):
        raise NotCompiled("it uses the module random, which draws other numbers when compiled. numpy.random does not")
    plain = [node for node in functions if not node.decorator_list]
    body = [_Totals(node).visit(node) if node.name == source.function else node for node in plain]
    body += ast.parse(_ENTRY.format(function=source.function, result=state.RESULT, draws=source.draws_at_random)).body
    twin = sys.modules[module.__name__ + "_compiled"] = types.ModuleType(module.__name__ + "_compiled")
    names = vars(twin)
    names.update({**vars(module), **_FOR_THE_ENTRY, "__name__": twin.__name__})
    exec(compile(ast.fix_missing_locations(ast.Module(body, [])), str(file), "exec"), names)
    for node in plain:
        register_jitable(**_OPTIONS)(names[node.name])
    register_kernels()
    with CACHE.in_use():
        function = numba.cfunc(numba.int64(numba.intp), cache=True, **_OPTIONS)(names["_sweeprun_entry"])
    if not function.cache_hits:
        CACHE.seal()
    return function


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
    with file.with_suffix(".lock").open("a") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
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
