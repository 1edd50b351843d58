"""A reward function in a job's process: compiled where it can be, in Python where it must be, and watched."""

import ast
import contextlib
import ctypes
import linecache
import math
import numbers
import os
import random
import sys
import threading
import time
import traceback
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from sweeprun.errors import SweeprunError, unknown_name
from sweeprun.task.kernels.primitives import Doubles, doubles_at
from sweeprun.task.user.reward import state
from sweeprun.task.user.reward.compiling import NotCompiled, compiled
from sweeprun.task.user.reward.source import RewardSource, read_reward, split_reward
from sweeprun.task.user.sources import ReadWatch

HANG_S = 10
_REPLAY_S = 0.5


class RewardError(SweeprunError):
    """The reward function failed. Its traceback is in the log."""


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


class Reward:
    """The rules call `fast`, and then `in_python` if that fails. A failure there is kept for `raise_failure`."""

    def __init__(self, source: RewardSource, path: str) -> None:
        self.path, self._source, self.notice = path, source, None
        self.reads_contacts = source.reads_contacts
        self._own: dict[int, Callable[[state.State], Any]] = {}  # each env's, by the address of its state
        self._parts: dict[str, float] = {}
        self._failure: RewardError | None = None
        self._watched: weakref.WeakValueDictionary[int, Doubles] = weakref.WeakValueDictionary()
        module = self._load(source)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_ssize_t)(self._call_back)
        self.fast = self.in_python = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        try:
            self._compiled = compiled(source, module)
            self.fast = self._compiled.address
        except NotCompiled as why:
            self.notice = f"The reward runs in Python, which is slower, because {why}."

    def _load(self, source: RewardSource) -> types.ModuleType:
        lines = source.data.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[self.path] = len(source.data), None, lines, self.path
        watch = ReadWatch()
        try:
            tree = ast.fix_missing_locations(_PlainTruths().visit(ast.parse(source.data, self.path)))
            self._code = compile(tree, self.path, "exec")
            module = self._run_file()
        except (Exception, SystemExit) as error:
            raise self._explain(error) from None
        if read := watch.stop():
            raise RewardError(
                f"the reward reads {next(iter(read))}, but only its own file is kept. Put those numbers in it"
            )
        functions = [name for name, value in vars(module).items() if callable(value) and value is not _plain_truth]
        if source.function not in functions:
            raise RewardError(str(unknown_name("function in the reward's file", source.function, functions)))
        self._function = getattr(module, source.function)
        return module

    def _run_file(self) -> types.ModuleType:
        module = types.ModuleType(f"reward_{self._source.sha256[:16]}")
        vars(module)["_sweeprun_truth"] = _plain_truth
        exec(self._code, vars(module))
        return module

    def _says(self, verb: str, frames: list[traceback.FrameSummary], cause: str) -> str:
        """Its own lines among those frames go to the log, and the last of them into the sentence."""
        own = [frame for frame in frames if frame.filename == self.path]
        print("Traceback (most recent call last):\n", *traceback.format_list(own), cause, sep="", file=sys.stderr)
        place = f" at line {own[-1].lineno} (`{own[-1].line}`)" if own else ""
        return f"the reward {os.path.basename(self.path)} {verb}{place}: {cause}"

    def _explain(self, error: BaseException) -> RewardError:
        frames = traceback.extract_tb(error.__traceback__)
        return RewardError(self._says("failed", frames, f"{type(error).__name__}: {error}"))

    def _evaluate(self, packed: Doubles) -> tuple[float, dict[str, float]]:
        given = state.unpack(packed[: int(packed[state.SIZE])].copy())
        seeded = _seeded(state.seed_of(given)) if self._source.draws_at_random else contextlib.nullcontext()
        with np.errstate(all="ignore"), seeded:
            return _total_and_parts(self._own.get(packed.ctypes.data, self._function)(given))

    def _call_back(self, address: int) -> int:
        head = doubles_at(address)
        head[state.RESULT] = 0.0
        if self._failure is None:
            try:
                packed = np.ctypeslib.as_array(head, (int(head[state.SIZE]),))
                head[state.RESULT], self._parts = self._evaluate(packed)
            except (Exception, SystemExit) as error:
                self._failure = self._explain(error)
        return 1

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def parts(self, packed: Doubles) -> dict[str, float]:
        """Of the last step. Compiled code gives only their total, which must be what Python gives."""
        if self.fast == self.in_python:
            return self._parts
        try:
            total, parts = self._evaluate(packed)
        except Exception as error:
            raise self._explain(error) from None
        if not math.isclose(total, paid := packed[state.RESULT], rel_tol=1e-6, abs_tol=1e-9):
            raise RewardError(
                f"the reward {os.path.basename(self.path)} gives {total:.6g} in Python, but {paid:.6g} when compiled. "
                "Compiled whole numbers have only 64 bits, so write them with a decimal point"
            )
        return parts

    def watch(self, packed: Doubles) -> None:
        """For each env. A function that runs in Python may remember its last step, so each gets a copy of the file."""
        self._watched[id(packed)] = packed
        if self.fast == self.in_python:
            self._own[packed.ctypes.data] = getattr(self._run_file(), self._source.function)

    def end_process_on_a_hang(self, write_reason: Callable[[str], None]) -> None:
        """Compiled code cannot be interrupted, so a thread looks on. Only a job's own process may ask for this."""

        def look() -> None:
            stuck, seconds = set[tuple[int, float]](), 0
            while seconds < HANG_S:
                time.sleep(1)
                now = {(key, each[state.TIME]) for key, each in list(self._watched.items()) if each[state.IS_BUSY]}
                stuck, seconds = (stuck & now, seconds + 1) if stuck & now else (now, 0)
            write_reason(self._find_hang(self._watched[stuck.pop()[0]]))
            sys.stderr.flush()
            os._exit(0)

        threading.Thread(target=look, daemon=True).start()

    def _find_hang(self, packed: Doubles) -> str:
        """Gives the same state to the function in Python, and looks where that stays."""
        replay = threading.Thread(target=self._evaluate, args=(packed,), daemon=True)
        replay.start()
        replay.join(_REPLAY_S)
        frame = sys._current_frames().get(replay.ident or 0)
        return self._says("hangs", traceback.extract_stack(frame) if frame else [], f"one call took over {HANG_S} s")


_load = cache(Reward)


def load_reward(text: str) -> Reward:
    """FILE[:FUNCTION]"""
    return _load(read_reward(text), os.path.abspath(split_reward(text)[0]))
