"""`sweeprun convert`: writes out the MJCF that would be trained."""

import os
from collections.abc import Mapping
from pathlib import Path

from sweeprun.design.order import read_motors
from sweeprun.design.workshop import built
from sweeprun.errors import UsageError
from sweeprun.robot.source import Robot
from sweeprun.robot.upgrade import upgrade_file
from sweeprun.store.outputs import Output


def convert(old: str, new: str, packages: Mapping[str, str], motors: str | None) -> tuple[Path, tuple[str, ...]]:
    """`new` is a file, or a folder for one. Returns that file, and a sentence for each kind of change."""
    if not os.path.lexists(old):
        raise UsageError(f"{old!r}: no such file.")
    given = Robot.from_path(old)
    robot = built(given, packages, fittings=read_motors(motors).fittings if motors else ())
    is_a_folder = new.endswith(os.sep) or (robot is not given and (os.path.isdir(new) or not Path(new).suffix))
    target = Path(new, Path(old).stem + ".xml") if is_a_folder else Path(new)
    try:
        if robot is given:
            return target, upgrade_file(Path(old), target)
        if target.exists() and target.samefile(old):
            raise UsageError(f"{new!r} is the robot's own file. Choose another name for the result.")
        Output(target).write({target.name: (robot.xml or "").encode(), **robot.assets})
    except OSError as error:
        raise UsageError(f"cannot write {str(target)!r}: {error.strerror}. Choose another place for it.") from None
    return target, robot.notices
