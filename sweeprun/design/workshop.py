"""The launcher's side of it. The work is done in a process of its own, since a bad model can hang or crash MuJoCo."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, cast

from sweeprun.design.order import Bred, Breeding, Change, Fitting, Made, Order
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
    advice = "Make it smaller, or end its xacro's loop."
    return cast(Made, _call(robot, advice, "sweeprun.design.worker:answer", order))


def _call(robot: Robot, advice: str, function: str, *arguments: Any) -> Any:
    for _ in range(_TRIES):
        try:
            return _child().call(function, *arguments)
        except InvalidRobot as error:
            has_a_line = re.match(r".*?, line \d+: ", str(error))
            raise type(error)(error if has_a_line else f"{label_of(robot)}: {error}") from None
        except Crashed:
            continue
        except Stalled:  # it would take as long again
            break
    raise InvalidRobot(f"{label_of(robot)}: building it crashed, or took over {LIMIT_S} s. {advice}")


def bred(robot: Robot, order: Breeding) -> Bred:
    """From a robot that is MJCF. Raises InvalidRobot."""
    advice = f"Correct {order.own.label}." if order.own else "Make it smaller."
    # A parent's assets keep their names, so that all its descendants share them.
    files = (
        {**robot.assets, "robot.xml": str(robot.xml).encode()} if order.seed else standalone_files(robot, "robot.xml")
    )
    return cast(Bred, _call(robot, advice, "sweeprun.design.mutation.breeding:breed", files, order))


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
