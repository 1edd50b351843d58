"""The launcher's side of it. The work is done in a process of its own, since a bad model can hang or crash MuJoCo."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import cast

from sweeprun.design.order import Change, Fitting, Made, Order
from sweeprun.errors import InvalidRobot
from sweeprun.machine.calls import LIMIT_S, Child, Crashed, Stalled
from sweeprun.robot.gather import is_urdf
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import mjcf_paths, standalone_files
from sweeprun.robot.source import Robot, label_of

_TRIES = 3  # the process may have been killed from outside, which is not the robot's fault
_child = cache(Child)
os.register_at_fork(after_in_child=_child.cache_clear)


def _made(robot: Robot, order: Order) -> Made:
    if is_urdf(robot):
        order = order._replace(urdf=replace(robot, tags={}, settings={}))  # which need not pickle
    else:
        order = order._replace(files=standalone_files(robot, "robot.xml"))
    for _ in range(_TRIES):
        try:
            return cast(Made, _child().call("sweeprun.design.worker:answer", order))
        except InvalidRobot as error:
            has_a_line = re.match(r".*?, line \d+: ", str(error))
            raise type(error)(error if has_a_line else f"{label_of(robot)}: {error}") from None
        except Crashed:
            continue
        except Stalled:  # it would take as long again
            break
    raise InvalidRobot(
        f"{label_of(robot)}: building it crashed, or took over {LIMIT_S} s. Make it smaller, or end its xacro's loop."
    )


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


def files_read(robot: Robot, reading: Reading) -> Sequence[str]:
    """The paths of the robot's own file and of all that it names. Raises InvalidRobot."""
    order = Order(None, {}, (), (), reading, only_compiles=True)
    return _made(robot, order).paths if is_urdf(robot) else mjcf_paths(robot)


def built(robot: Robot, reading: Reading, changes: Sequence[Change] = (), fittings: Sequence[Fitting] = ()) -> Robot:
    """The robot as MJCF, with its changes and motors. One that needs nothing comes back as it is.

    Raises InvalidRobot.
    """
    reading = Reading() if robot.is_built else reading  # a second turn would be one too many
    changes = [change for change in changes if change.factor != 1]
    if not (changes or fittings or reading.overrides or is_urdf(robot)):
        return robot
    made = _made(robot, Order(None, {}, changes, fittings, reading))
    notices = (*robot.notices, *made.notices)
    return replace(robot, path=None, xml=made.xml, assets=made.assets, notices=notices, is_built=True)
