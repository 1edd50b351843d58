"""A user's file in a child process: run, compiled into one C function, watched, and blamed by line.

Rules call that function, `fast`, with the address of an env's frame of numbers. It returns 0 after an exception or a
result that is not finite. They then call `in_python`, which does the same again and so learns what is wrong.
"""

import ast
import ctypes
import hashlib
import linecache
import math
import os
import re
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, ClassVar

import numba
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from sweeprun.errors import SweeprunError
from sweeprun.store.atomic import digest_of, write_atomically
from sweeprun.task.kernels.compiled import CACHE
from sweeprun.task.kernels.primitives import doubles_at
from sweeprun.task.user.sources import ReadWatch

HANG_S, _PYTHON_HANG_S = 10, 30
_REPLAY_S = 0.5
# As in Python, where a frame's numbers are numpy's, a division by zero gives no error but infinity.
_OPTIONS = {"boundscheck": True, "error_model": "numpy"}
jitable = register_jitable(**_OPTIONS)
_ENTRY = """
def entry(address):
    try:
        value = 1.0 * call(address)
    except Exception:
        return 0
    carray(doubles_at(address), {result} + 1)[{result}] = value  # which, unlike a pointer, refuses an array
    return 1 if isfinite(value) else 0
"""
_PROGRAMS: list["Program"] = []
_FAILURES: list["ProgramError"] = []


class ProgramError(SweeprunError):
    """The user's code failed. Its traceback is in the log."""


class NotCompiled(Exception):
    """Its message says why, and quotes the line."""


def raise_failure() -> None:
    """One that rules have met, since compiled code cannot raise it."""
    if _FAILURES:
        raise _FAILURES.pop()


def blame(error: BaseException) -> ProgramError | None:
    """If a user's file had a part in it."""
    files = {frame.filename for frame in traceback.extract_tb(error.__traceback__)}
    own = (program.explain(error) for program in _PROGRAMS if program.path in files)
    return error if isinstance(error, ProgramError) else next(own, None)


def end_process_on_a_hang(write_reason: Callable[[str], None]) -> None:
    """Compiled code cannot be interrupted, so a thread looks on. Only a job's own process may ask for this."""

    def end(reason: str) -> None:
        write_reason(reason)
        sys.stderr.flush()
        os._exit(0)

    def look() -> None:
        stuck, seconds, python_calls = set[tuple[Program, int, float]](), 0, dict[FrameType, int]()
        while seconds < HANG_S:
            time.sleep(1)
            # Such as a part's `make`. A frame that is held here cannot be taken for a later call's.
            stack = [frame for frame, _ in traceback.walk_stack(sys._current_frames()[main])]
            python_calls = {frame: python_calls.get(frame, 0) + 1 for frame in stack}
            for each in _PROGRAMS:
                if any(f.f_code.co_filename == each.path and n > _PYTHON_HANG_S for f, n in python_calls.items()):
                    end(each.says("hangs", traceback.extract_stack(stack[0]), f"one call took over {_PYTHON_HANG_S} s"))
            frames = ((each, at, frame) for each in _PROGRAMS for at, frame in list(each.frames.items()))
            now = {(each, at, frame[each.BUSY]) for each, at, frame in frames if frame[each.BUSY]}
            stuck, seconds = (stuck & now, seconds + 1) if stuck & now else (now, 0)
        program, address, _ = stuck.pop()
        end(program.find_hang(address))

    main = threading.get_ident()
    threading.Thread(target=look, daemon=True).start()


def at_line(text: str, line: int) -> Any:
    """A statement of ours, for whose faults numba names that line of the user's."""
    (statement,) = ast.parse(text).body
    for node in ast.walk(statement):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return statement


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if isinstance(value, tuple | list):
        return [*map(_plain, value)]  # a function's repr has its address, which differs in each process
    return value if isinstance(value, int | float | str) else None


class Program:
    NOUN: ClassVar[str]
    RESULT: ClassVar[int]  # places in a frame
    BUSY: ClassVar[int]  # 0 between calls, and another number in each
    raise_failure = staticmethod(raise_failure)

    def __init__(self, data: bytes, path: str, name: str) -> None:
        """`path` is what its tracebacks show, and `name` what messages call it."""
        self.data, self.path, self.name = data, path, name
        self.frames: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # each env's, by address
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_ssize_t)(self._call_back)
        self.in_python = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        linecache.cache[path] = len(data), None, data.decode(errors="replace").splitlines(keepends=True), path
        _PROGRAMS.append(self)
        watch = ReadWatch()
        try:
            self.module = self.run_file()
        except (Exception, SystemExit) as error:
            raise self.explain(error) from None
        finally:
            read = watch.stop()
        if read:
            raise ProgramError(
                f"the {self.NOUN} reads {next(iter(read))}, but only its own file is kept. Put those numbers in it"
            )

    def execute(self, tree: ast.Module, names: dict[str, Any]) -> None:
        exec(compile(tree, self.path, "exec"), names)

    def run_file(self) -> ModuleType:
        name = f"{self.NOUN}_{hashlib.sha256(self.data).hexdigest()[:16]}"
        module = sys.modules[name] = ModuleType(name)  # numba and dataclasses look for it there
        self.execute(ast.parse(self.data, self.path), vars(module))
        return module

    def evaluate(self, address: int) -> float:
        """In Python, what the C function gives for that frame. It raises where that fails."""
        raise NotImplementedError

    def _call_back(self, address: int) -> int:
        doubles_at(address)[self.RESULT] = 0.0
        try:
            if not _FAILURES:
                doubles_at(address)[self.RESULT] = self.evaluate(address)
        except (Exception, SystemExit) as error:
            _FAILURES.append(self.explain(error))
        return 1

    def says(self, verb: str, lines: list[traceback.FrameSummary], cause: str) -> str:
        """Its own lines among those go to the log, and the last of them into the sentence."""
        own = [each for each in lines if each.filename == self.path]
        print("Traceback (most recent call last):\n", *traceback.format_list(own), cause, sep="", file=sys.stderr)
        place = f" at line {own[-1].lineno} (`{own[-1].line}`)" if own else ""
        return f"the {self.NOUN} {self.name} {verb}{place}: {cause.rstrip('.')}"

    def explain(self, error: BaseException) -> ProgramError:
        lines, cause = traceback.extract_tb(error.__traceback__), str(error)
        if isinstance(error, SyntaxError) and error.filename == self.path:
            lines, cause = [traceback.FrameSummary(self.path, error.lineno, "<module>")], error.msg  # type: ignore[assignment]
        if isinstance(error, ProgramError):
            return error
        return ProgramError(self.says("failed", lines, f"{type(error).__name__}: {cause}"))

    def find_hang(self, address: int) -> str:
        """Gives the same frame to the code in Python, and looks where that stays."""
        replay = threading.Thread(target=self.evaluate, args=(address,), daemon=True)
        replay.start()
        replay.join(_REPLAY_S)
        frame = sys._current_frames().get(replay.ident or 0)
        return self.says("hangs", traceback.extract_stack(frame) if frame else [], f"one call took over {HANG_S} s")

    def compile(self, tree: ast.Module, names: dict[str, Any], variant: str) -> Any:
        """`tree` defines `_sweeprun_call(address)`, among the file's own names and these. Raises NotCompiled.

        It is compiled once for an install, by the first process that needs it. `variant` is all else that decides it.
        """
        # numba freezes the module's values, which may have come from the environment.
        values = [(name, _plain(value)) for name, value in vars(self.module).items() if not name.startswith("__")]
        stem = f"{self.module.__name__}_{digest_of(repr([values, variant]))[:8]}"
        # And it files a function's cache under its source file.
        source, refusal = CACHE.folder / f"{stem}.py", CACHE.folder / f"{stem}.refused"
        own = vars(sys.modules.setdefault(stem, ModuleType(stem)))
        own.update({**vars(self.module), **names, "__name__": stem})
        exec(compile(ast.fix_missing_locations(tree), self.path, "exec"), own)
        for node in tree.body:
            jitable(own[node.name])  # type: ignore[attr-defined]
        ours = {"call": own["_sweeprun_call"], "doubles_at": doubles_at, "carray": numba.carray}
        ours |= {"isfinite": math.isfinite, "__name__": stem}
        with CACHE.compiling(stem, lambda _: None), CACHE.in_use():
            if refusal.exists():
                raise NotCompiled(refusal.read_text())
            if not source.exists():
                write_atomically(source, _ENTRY.format(result=self.RESULT).encode(), durable=False)
            exec(compile(source.read_bytes(), source, "exec"), ours)
            try:
                return numba.cfunc(numba.int64(numba.intp), cache=True, **_OPTIONS)(ours["entry"])
            except Exception as error:
                why = self._why_not_compiled(error)
                if isinstance(error, NumbaError):
                    write_atomically(refusal, why.encode(), durable=False)
                raise NotCompiled(why) from None

    def _why_not_compiled(self, error: Exception) -> str:
        text = re.sub(r"\x1b\[\d*m", "", str(error))
        innermost = re.split(r"pipeline \(step: .*\)", text)[-1].strip()
        cause = " ".join(re.split(r"\n\s*(?:There are|During|File)", innermost)[0].split()).rstrip(".")
        # The innermost place comes first.
        found = re.search(re.escape(os.path.basename(self.path)) + r'(?:", line | \()(\d+)', text)
        if not found:
            return f"numba failed with {type(error).__name__}: {cause:.160}"
        line = linecache.getline(self.path, int(found[1])).strip()
        return f"numba cannot compile its line {found[1]}: `{line}` ({cause:.160})"
