"""A reward function as numba needs it, so that it pays what its Python means."""

import ast
from functools import reduce
from typing import Any

import numba
import numpy as np

from sweeprun.task.kernels.primitives import doubles_at
from sweeprun.task.user.program import NotCompiled, Program, at_line, jitable
from sweeprun.task.user.reward import state
from sweeprun.task.user.reward.source import RewardSource

_CALL = """
def _sweeprun_call(address):
    head = _sweeprun_doubles(address)
    state = _sweeprun_unpack(_sweeprun_carray(head, int(head[{size}])).copy())
    if {draws}:
        _sweeprun_seed(_sweeprun_seed_of(state))
    return {function}(state)
"""
_FOR_THE_CALL = {
    "_sweeprun_doubles": doubles_at,
    "_sweeprun_unpack": jitable(state.unpack),
    "_sweeprun_carray": numba.carray,
    "_sweeprun_seed": np.random.seed,
    "_sweeprun_seed_of": jitable(state.seed_of),
}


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


def compiled(program: Program, source: RewardSource) -> Any:
    """The functions are defined anew, among the values that the file has already worked out. Raises NotCompiled."""
    plain = [
        node for node in ast.parse(source.data).body if isinstance(node, ast.FunctionDef) and not node.decorator_list
    ]
    if not (own := [node for node in plain if node.name == source.function]):
        raise NotCompiled(f"{source.function} is no plain function of its file")
    if any(getattr(value, "__name__", None) == "random" for value in vars(program.module).values()):
        raise NotCompiled("it uses the module random, which draws other numbers when compiled. numpy.random does not")
    body = [_RealPowers().visit(_Totals(node).visit(node) if node in own else node) for node in plain]
    text = _CALL.format(function=source.function, size=state.SIZE, draws=source.draws_at_random)
    return program.compile(ast.Module([*body, at_line(text, own[-1].lineno)], []), _FOR_THE_CALL, source.function)
