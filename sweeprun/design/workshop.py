"""The launcher's side of it. The work is done in a process of its own, since a bad model can hang or crash MuJoCo."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import cast

from sweeprun.design.order import Change, Fitting, Made, Order
from sweeprun.errors import InvalidRobot
from sweeprun.machine.calls import LIMIT_S, Child, Crashed, Stalled
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.source import Robot, label_of
from sweeprun.robot.urdf import gather_urdf

_TRIES = 3  # the process may have been killed from outside, which is not the robot's fault
_child = cache(Child)
os.register_at_fork(after_in_child=_child.cache_clear)


def _made(robot: Robot, order: Order) -> Made:
    order = order if order.urdf else order._replace(files=standalone_files(robot, "robot.xml"))
    for _ in range(_TRIES):
        try:
            return cast(Made, _child().call("sweeprun.design.worker:answer", order))
        except InvalidRobot as error:
            raise type(error)(f"{label_of(robot)}: {error}") from None
        except Crashed:
            continue
        except Stalled:  # it would take as long again
            break
    raise InvalidRobot(f"{label_of(robot)}: MuJoCo crashed on it, or took over {LIMIT_S} s. Make the model smaller.")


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
