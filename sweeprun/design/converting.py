"""`sweeprun convert`: writes out the MJCF that would be trained."""

import os
from collections.abc import Mapping
from pathlib import Path

from sweeprun.design.order import read_motors
from sweeprun.design.workshop import built
from sweeprun.errors import UsageError
from sweeprun.robot.source import Robot
from sweeprun.robot.upgrade import upgrade_file
from sweeprun.store.atomic import write_files


def convert(old: str, new: str, packages: Mapping[str, str], motors: str | None) -> tuple[Path, tuple[str, ...]]:
    """`new` is a file, or a folder for one. Returns that file, and a sentence for each kind of change."""
    if not os.path.lexists(old):
        raise UsageError(f"{old!r}: no such file.")
    given = Robot.from_path(old)
    robot = built(given, packages, fittings=read_motors(motors).fittings if motors else ())
    is_a_folder = new.endswith(os.sep) or (robot is not given and (os.path.isdir(new) or not Path(new).suffix))
    target = Path(new, Path(old).stem + ".xml") if is_a_folder else Path(new)
    if robot is given:
        return target, upgrade_file(Path(old), target)
    files = {target.name: (robot.xml or "").encode(), **robot.assets}
    if target.exists() and target.samefile(old):
        raise UsageError(f"{new!r} is the robot's own file. Choose another name for the result.")
    for name, data in robot.assets.items():
        if (there := target.parent / name).exists() and there.read_bytes() != data:
            raise UsageError(f"{there} would be overwritten. Give -o a new folder, as in -o {Path(old).stem}/.")
    write_files(target.parent, files)
    return target, robot.notices
