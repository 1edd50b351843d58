"""Arithmetic over named values, as --rank-by and --where take it. It is evaluated by simpleeval, and runs no code."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from simpleeval import DEFAULT_OPERATORS, InvalidExpression, SimpleEval

from sweeprun.errors import UsageError, unknown_name
from sweeprun.values import is_number

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, min, max)},
    **{name: getattr(math, name) for name in ("sqrt", "log", "exp")},
}
_MAX_LENGTH = 1000
_PLAIN = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.UnaryOp, ast.UAdd, ast.USub),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.BoolOp, ast.And, ast.Or, ast.Not),
    ast.IfExp,
)


def _of_numbers(operation: Callable[[float, float], float]) -> Callable[[Any, Any], float]:
    """Floats cannot fill the memory, as text that is repeated or formatted can."""

    def checked(left: Any, right: Any) -> float:
        if isinstance(left, str) or isinstance(right, str):
            raise TypeError("text can only be compared")
        return operation(float(left), float(right))

    return checked


_ARITHMETIC: dict[Any, Callable[[float, float], float]] = {
    ast.Pow: math.pow,
    ast.Mod: operator.mod,
    ast.Mult: operator.mul,
}
_OPERATORS = DEFAULT_OPERATORS | {kind: _of_numbers(operation) for kind, operation in _ARITHMETIC.items()}


class NoValue(Exception):
    """Its message says why, as in "distance is null"."""


class _Reader(ast.NodeTransformer):
    """Refuses all but arithmetic, and turns `tags.legs` and `tags["legs"]` into one name."""

    def __init__(self, flag: str, text: str) -> None:
        self.names: dict[str, None] = {}
        self._flag, self._text = flag, text

    def _name(self, name: str) -> ast.Name:
        self.names[name] = None
        return ast.Name(name, ast.Load())

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute(ast.Name(table), key) | ast.Subscript(ast.Name(table), ast.Constant(str(key))):
                return self._name(f"{table}.{key}")
            case ast.Constant(value) if is_number(value) or isinstance(value, str | bool):
                # Whole numbers have no upper limit, so a power of them could fill the memory.
                return node if isinstance(value, str) else ast.Constant(float(value))  # type: ignore[arg-type]
            case ast.Call(ast.Name(function), arguments, []) if arguments:
                if function not in FUNCTIONS:
                    raise unknown_name(f"function in {self._flag}", function, FUNCTIONS)
                node.args = [self.visit(argument) for argument in arguments]
                return node
            case ast.BinOp(ast.Constant(str()), ast.Mod() | ast.Mult(), _) | ast.BinOp(
                _, ast.Mult(), ast.Constant(str())
            ):
                raise UsageError(f"in {self._flag}, text can only be compared, as in tags.foot == 'ball'.")
        if isinstance(node, _PLAIN):
            return self.generic_visit(node)
        advice = "For a power, write **." if isinstance(node, ast.BitXor) else f"Its functions: {', '.join(FUNCTIONS)}."
        raise UsageError(f"{self._flag} takes arithmetic, such as 'distance / mass', not {self._text!r}. {advice}")


class Expression:
    def __init__(self, flag: str, text: Any) -> None:
        if not isinstance(text, str) or not 0 < len(text.strip()) <= _MAX_LENGTH:
            raise UsageError(f"{flag} must be an expression of 1 to {_MAX_LENGTH:,} characters, not {text!r:.80}.")
        self.text, reader = re.sub(r"\s", " ", text).strip(), _Reader(flag, text)
        try:
            self._tree = reader.visit(ast.parse(self.text, mode="eval").body)
        except UsageError:
            raise
        except (SyntaxError, ValueError, RecursionError) as error:
            raise UsageError(f"{flag} {text!r} cannot be read: {getattr(error, 'msg', error)}.") from None
        self.names = tuple(reader.names)

    def evaluate(self, look_up: Callable[[str], Any]) -> float:
        """A comparison gives 1 or 0. Raises NoValue."""

        def value_of(node: ast.Name) -> Any:
            if (value := look_up(node.id)) is None or (is_number(value) and math.isnan(value)):
                raise NoValue(f"{node.id} is null")
            return float(value) if is_number(value) else value

        try:
            if isinstance(self._tree, ast.Name):
                value = value_of(self._tree)
            else:
                value = SimpleEval(_OPERATORS, FUNCTIONS, names=value_of).eval(self.text, self._tree)
        except ZeroDivisionError:
            raise NoValue(f"{self.text} divides by zero") from None
        except (TypeError, ValueError, OverflowError, RecursionError, InvalidExpression) as error:
            raise NoValue(f"{self.text} cannot be worked out: {error}") from None
        return as_finite(value, self.text)


def as_finite(value: Any, source: str) -> float:
    if not (is_number(value) or isinstance(value, bool)) or not math.isfinite(value):
        raise NoValue(f"{source} gives {value!r:.60}, and not a finite number")
    return float(value)
