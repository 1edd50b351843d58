"""The function of `--mutate`, in the workshop's process. Whatever it does wrong becomes a sentence."""

import contextlib
import logging
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.order import OwnMutation
from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.values import listed

_MODULE = "sweeprun_mutation"
_MOST_PRINTED = 2000  # characters that are shown for one call


class _Hangs(BaseException):
    """So that the user's `except Exception` does not catch it."""


def _interrupt(*_: object) -> None:
    raise _Hangs


@contextlib.contextmanager
def _heard(own: OwnMutation) -> Iterator[None]:
    """What it prints is logged. That goes by a file, since one that hangs may print without end."""
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                yield
        finally:
            printed.seek(0)
            for line in printed.read(_MOST_PRINTED).splitlines():
                logging.getLogger("sweeprun").warning(f"{own.label}: {line}")


@contextlib.contextmanager
def _blamed(own: OwnMutation, kind: type[Exception]) -> Iterator[None]:
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, own.limit)
    try:
        with _heard(own):
            yield
    except (Exception, SystemExit, _Hangs) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == own.path]
        place = f" at line {lines[-1]}" if lines else ""
        if isinstance(error, _Hangs):
            raise kind(f"{own.label} hangs{place}: it took over {own.limit:g} s.") from None
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".:")
        raise kind(f"{own.label} failed{place}: {cause}.") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def load(own: OwnMutation) -> Any:
    """Anew for each child, so that one call leaves nothing behind for the next."""
    with _blamed(own, UsageError):
        if own.sys_path:
            sys.path += [each for each in own.sys_path if each not in sys.path]
            return pickle.loads(own.data)
        module = sys.modules[_MODULE] = ModuleType(_MODULE)  # dataclasses look for it there
        module.__file__ = own.path
        exec(compile(own.data, own.path, "exec"), vars(module))
    if not callable(function := getattr(module, own.function, None)):
        raise UsageError(f"--mutate {own.path} has no function {own.function}. Write `def {own.function}(spec, rng):`.")
    return function


def call(function: Any, own: OwnMutation, spec: Any, rng: Any) -> Any:
    with _blamed(own, InvalidRobot):
        child = function(spec, rng)
    if not isinstance(child, mujoco.MjSpec):
        returned = "nothing" if child is None else f"a {type(child).__name__}"
        raise InvalidRobot(f"{own.label} returned {returned}, and not an MjSpec. End it with `return spec`.")
    model = child.compile()  # which lets a NaN pass. Saving would then put the default in its place
    arrays = {name: each for name in dir(model) if isinstance(each := getattr(model, name), np.ndarray)}
    if lost := [name for name, each in arrays.items() if each.dtype.kind == "f" and np.isnan(each).any()]:
        raise InvalidRobot(f"{own.label} returned a body with NaN in {listed(lost)}.")
    return child
