"""A reward function in a job's process: compiled where it can be, and in Python where it must be."""

import ast
import contextlib
import math
import numbers
import os
import random
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from sweeprun.errors import unknown_name
from sweeprun.task.kernels.primitives import Doubles
from sweeprun.task.user.program import NotCompiled, Program, ProgramError
from sweeprun.task.user.reward import state
from sweeprun.task.user.reward.compiling import compiled
from sweeprun.task.user.reward.source import RewardSource, read_reward, split_reward


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_) or (isinstance(value, np.ndarray) and value.shape == ())


def _total_and_parts(value: Any) -> tuple[float, dict[str, float]]:
    total, parts = value if isinstance(value, tuple) and len(value) == 2 else (value, {})
    if isinstance(total, Mapping):
        parts, total = total, sum(total.values()) if all(map(_is_real, total.values())) else None
    if not _is_real(total) or not isinstance(parts, Mapping) or not all(map(_is_real, parts.values())):
        raise TypeError(f"it must return a number, a dict of numbers, or both, and not {value!r:.80}")
    if not math.isfinite(total):
        bad = [str(name) for name, part in parts.items() if not math.isfinite(part)]
        raise ValueError(f"it returned {float(total)}" + f", in {', '.join(bad)}" * bool(bad))
    return float(total), {str(name): float(part) for name, part in parts.items()}


class _PlainTruths(ast.NodeTransformer):
    """numpy's True + True is True. In Python and in compiled code it is 2."""

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        return ast.copy_location(ast.Call(ast.Name("_sweeprun_truth", ast.Load()), [node], []), node)


def _plain_truth(value: Any) -> Any:
    return bool(value) if isinstance(value, np.bool_) else value


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The learner draws from the same generators."""
    ours, pythons = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(ours)
        random.setstate(pythons)


class Reward(Program):
    """Its frame is the stretch of an env's state into which the rules copy what the function is given."""

    NOUN, RESULT, BUSY = "reward", state.RESULT, state.BUSY

    def __init__(self, source: RewardSource, path: str) -> None:
        self._source, self.notice, self.reads_contacts = source, None, b"contact" in source.data
        super().__init__(source.data, path, os.path.basename(path))
        self._own: dict[int, Callable[[state.State], Any]] = {}  # each env's, by the address of its frame
        self._parts: dict[str, float] = {}
        functions = [name for name, value in vars(self.module).items() if callable(value) and value is not _plain_truth]
        if source.function not in functions:
            raise ProgramError(str(unknown_name("function in the reward's file", source.function, functions)))
        self._function, self.fast = getattr(self.module, source.function), self.in_python
        try:
            self._compiled = compiled(self, source)
            self.fast = self._compiled.address
        except NotCompiled as why:
            self.notice = f"The reward runs in Python, which is slower, because {why}."

    def execute(self, tree: ast.Module, names: dict[str, Any]) -> None:
        names["_sweeprun_truth"] = _plain_truth
        super().execute(ast.fix_missing_locations(_PlainTruths().visit(tree)), names)

    def evaluate(self, address: int) -> float:
        packed = self.frames[address]
        given = state.unpack(packed[: int(packed[state.SIZE])].copy())
        seeded = _seeded(state.seed_of(given)) if self._source.draws_at_random else contextlib.nullcontext()
        with np.errstate(all="ignore"), seeded:
            total, self._parts = _total_and_parts(self._own.get(address, self._function)(given))
        return total

    def parts(self, packed: Doubles) -> dict[str, float]:
        """Of the last step. Compiled code gives only their total, which must be what Python gives."""
        if self.fast == self.in_python:
            return self._parts
        try:
            total = self.evaluate(packed.ctypes.data)
        except Exception as error:
            raise self.explain(error) from None
        if not math.isclose(total, paid := packed[state.RESULT], rel_tol=1e-6, abs_tol=1e-9):
            raise ProgramError(
                f"the reward {self.name} gives {total:.6g} in Python, but {paid:.6g} when compiled. "
                "Compiled whole numbers have only 64 bits, so write them with a decimal point"
            )
        return self._parts

    def watch(self, packed: Doubles) -> None:
        """For each env. A function that runs in Python may remember its last step, so each gets a copy of the file."""
        self.frames[packed.ctypes.data] = packed
        if self.fast == self.in_python:
            self._own[packed.ctypes.data] = getattr(self.run_file(), self._source.function)


_load = cache(Reward)


def load_reward(text: str) -> Reward:
    """FILE[:FUNCTION]"""
    return _load(read_reward(text), os.path.abspath(split_reward(text)[0]))
