"""The launcher's side of it. The work is done in a process of its own, since a bad model can hang or crash MuJoCo."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection

from sweeprun.design.order import Change, Fitting, Made, Order
from sweeprun.errors import InvalidRobot
from sweeprun.machine.interpreter import python_command, single_threaded_environment
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.source import Robot, label_of
from sweeprun.robot.urdf import gather_urdf

_LIMIT_S = 120
_TRIES = 3  # the process may have been killed from outside, which is not the robot's fault


class _Worker:
    """Started when first needed. It ends when its connection closes, however the launcher ends."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                python_command("sweeprun.design.worker", str(theirs.fileno()), str(_LIMIT_S)),
                env={**single_threaded_environment(), "MUJOCO_GL": "disable"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the launcher's to act on
                **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),  # type: ignore[call-overload]
            )
        return process, Connection(ours.detach())

    def make(self, order: Order) -> Made | Exception:
        with self._lock:
            for _ in range(_TRIES):
                (process, connection), self._running = self._running or self._start(), None
                try:
                    with contextlib.suppress(EOFError, OSError):
                        connection.send(order)
                        made: Made | Exception = connection.recv()
                        self._running = process, connection
                        return made
                finally:
                    if self._running is None:
                        process.kill()
                        process.wait()
                if process.returncode == -signal.SIGALRM:  # it would take as long again
                    break
        return InvalidRobot(f"MuJoCo crashed on it, or took over {_LIMIT_S} s. Make the model smaller.")


_worker = _Worker()
os.register_at_fork(after_in_child=_worker.forget)


def _made(robot: Robot, order: Order) -> Made:
    made = _worker.make(order if order.urdf else order._replace(files=standalone_files(robot, "robot.xml")))
    if isinstance(made, Exception):
        raise type(made)(f"{label_of(robot)}: {made}")
    return made


def motor_joints(robot: Robot) -> list[str]:
    """The names of those that `--motors` chooses among, in a robot that is MJCF. Raises InvalidRobot."""
    return _made(robot, Order(None, {}, (), ())).motor_joints


def require_compiling(robot: Robot) -> None:
    """Raises InvalidRobot."""
    try:
        _made(robot, Order(None, {}, (), (), only_compiles=True))
    except InvalidRobot as error:
        cause = str(error).removesuffix(" Correct that.")
        raise InvalidRobot(f"{cause} The fault is in the file itself: `sweeprun check` shows where.") from None


def built(robot: Robot, reading: Reading, changes: Sequence[Change] = (), fittings: Sequence[Fitting] = ()) -> Robot:
    """The robot as MJCF, with its changes and motors. One that needs nothing comes back as it is.

    Raises InvalidRobot.
    """
    reading = Reading() if robot.is_built else reading  # a second turn would be one too many
    urdf, changes = gather_urdf(robot, reading.package), [change for change in changes if change.factor != 1]
    if not (urdf or changes or fittings or reading.overrides):
        return robot
    made = _made(robot, Order(urdf, {}, changes, fittings, reading))
    notices = (*robot.notices, *made.notices)
    return replace(robot, path=None, xml=made.xml, assets=made.assets, notices=notices, is_built=True)
