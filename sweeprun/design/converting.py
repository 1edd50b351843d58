"""`sweeprun convert`: writes out the MJCF that would be trained, or that body as URDF."""

import os
from pathlib import Path

from sweeprun.design.order import no_joints, read_motors
from sweeprun.design.workshop import built, files_read, require_compiling
from sweeprun.errors import InvalidRobot, SweeprunError, UsageError
from sweeprun.machine.calls import Child
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.source import Robot, label_of, stem_of
from sweeprun.robot.upgrade import upgrade_file
from sweeprun.store.outputs import Output, hash_of


def as_urdf(robot: Robot, name: str) -> tuple[dict[str, bytes], list[str]]:
    """Of a robot that is MJCF: a file of that name with its meshes, and sentences on what it cannot hold."""
    files = standalone_files(robot, "robot.xml")
    try:
        with Child() as child:
            return child.call("sweeprun.design.urdf.writing:urdf_from", files, name)  # type: ignore[no-any-return]
    except SweeprunError as error:
        raise InvalidRobot(f"{label_of(robot)} cannot be written as URDF: {' '.join(str(error).split())}") from None


def convert(old: str, new: str, reading: Reading, motors: str | None) -> tuple[Path, tuple[str, ...]]:
    """`new` is a file, or a folder for one. Returns that file, and a sentence for each kind of change."""
    if not os.path.lexists(old):
        raise UsageError(f"{old!r}: no such file.")
    given, fittings = Robot.from_path(old), read_motors(motors).fittings if motors else []
    if motors and not fittings:
        raise no_joints(motors)
    robot = built(given, reading, fittings=fittings)
    is_a_folder = new.endswith(os.sep) or os.path.isdir(new) or (robot is not given and not Path(new).suffix)
    target = Path(new, stem_of(old) + ".xml") if is_a_folder else Path(new)
    output, notices = Output(target, source=old), robot.notices
    try:
        if target.exists() and target.samefile(old):
            raise UsageError(f"{str(target)!r} is the robot's own file. Choose another name for the result.")
        earlier, is_its_own = output.unchanged().get(target.name), output.has_the_same_source()
        if is_urdf := target.suffix.lower() == ".urdf":
            files, lost = as_urdf(robot, target.name)
            output.write(files, files_read(given, reading))
            notices += tuple(lost)
        elif robot is given:
            notices = upgrade_file(Path(old), target)
        else:
            output.write({target.name: (robot.xml or "").encode(), **robot.assets}, files_read(given, reading))
    except OSError as error:
        raise UsageError(f"cannot write {str(target)!r}: {error.strerror}. Choose another place for it.") from None
    if earlier and not is_its_own and earlier != hash_of(target):
        whose = "may have been" if is_its_own is None else "was"
        notices += (f"It replaces the earlier {target}, which {whose} made from another file.",)
    try:
        if robot is given and not is_urdf:  # written all the same, since the repair is best made in today's syntax
            require_compiling(Robot.from_path(target))
    except InvalidRobot as error:
        raise InvalidRobot(f"wrote {error}") from None
    return target, notices
