"""Calling functions in a child process, for work in which a model, a user's env or a driver may crash or hang."""

import contextlib
import logging
import os
import pkgutil
import socket
import sys
import tempfile
import threading
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, Self

from sweeprun import unshared
from sweeprun.errors import SweeprunError
from sweeprun.machine.interpreter import TiedProcess, python_command, single_threaded_environment
from sweeprun.machine.lifeline import tie_group_to
from sweeprun.machine.logs import CappedLog

LIMIT_S = 120
_log = logging.getLogger("sweeprun")


class CallFailed(SweeprunError):
    """The function raised an error that is not sweeprun's own, or its process was lost."""


class Crashed(CallFailed):
    pass


class Stalled(CallFailed):
    pass


class Child:
    """Its process starts with the first call, and again after one that lost it. It ends with ours, however that ends.

    `gl` is its MUJOCO_GL. None leaves that as the user has it.
    """

    def __init__(self, gl: str | None = "disable") -> None:
        self._gl, self._lock = gl, threading.Lock()
        self._process: TiedProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._end()

    def call(self, function: str, *arguments: Any, limit: float = LIMIT_S) -> Any:
        """Calls MODULE:FUNCTION, which has `limit` seconds, and as many again after each `progress()`.

        Arguments and value travel as pickles. A SweeprunError is raised here as it was there.
        """
        with self._lock:
            self._process = self._process or self._start()
            try:
                value, error = self._ask(function, arguments, limit)
            except (EOFError, OSError):
                raise Crashed(self._end()) from None
            except BaseException:
                self._end()
                raise
        if error:
            raise error
        return value

    def _start(self) -> TiedProcess:
        environment = single_threaded_environment()
        if self._gl:
            environment["MUJOCO_GL"] = self._gl
            environment.pop("PYOPENGL_PLATFORM", None)  # MuJoCo sets it to match, and refuses any other
        ours, theirs = socket.socketpair()
        self._connection, self._output = Connection(ours.detach()), tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            return TiedProcess(python_command(__name__), [theirs.fileno()], self._output.fileno(), environment)

    def _ask(self, function: str, arguments: tuple[Any, ...], limit: float) -> Any:
        self._connection.send((function, arguments))
        while self._connection.poll(limit):
            if not isinstance(answer := self._connection.recv(), logging.LogRecord):
                return answer
            if _log.isEnabledFor(answer.levelno):
                _log.handle(answer)
        raise Stalled(f"it made no progress for {limit:g} s")

    def _end(self) -> str:
        """Returns how its process ended."""
        assert self._process is not None
        status, self._process, log = self._process.end(), None, CappedLog(None)
        with self._connection, self._output:
            self._output.seek(0)
            log.write(self._output.read())
        return log.describe_exit(status)


def progress() -> None:
    """For a function in a child: it has got further, so its time limit begins anew."""
    _log.log(1, "progress")


def main() -> None:
    descriptor, lifeline = map(int, sys.argv[1:])
    tie_group_to(lifeline)
    # The caller learns of a crash when this closes, so no process that we start may keep it.
    os.set_inheritable(unshared.keep(descriptor), False)
    connection = Connection(descriptor)
    _log.addHandler(QueueHandler(SimpleNamespace(put_nowait=connection.send)))
    _log.setLevel(1)
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((pkgutil.resolve_name(function)(*arguments), None))
            except SweeprunError as error:
                connection.send((None, error))
            except (Exception, SystemExit) as error:
                connection.send((None, CallFailed(f"{type(error).__name__}: {error}".rstrip("."))))
