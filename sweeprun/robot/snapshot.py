"""Freezes a robot: all its files in memory, ready to be written anywhere, under one digest."""

import hashlib
from collections.abc import Container, Mapping
from dataclasses import dataclass

from sweeprun.errors import InvalidRobot
from sweeprun.machine.calls import CallFailed, call
from sweeprun.machine.scratch import scratch_folder
from sweeprun.robot.content import Content
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.layout import MAIN_NAME, lay_out, renumbered
from sweeprun.robot.legacy.rules import upgrade_model
from sweeprun.robot.model import Model
from sweeprun.robot.source import Robot, label_of
from sweeprun.store.atomic import write_files

__all__ = ["Content", "Snapshot", "published_files", "standalone_files", "take_snapshot"]


@dataclass(frozen=True)
class Snapshot:
    """A robot that refers to nothing outside `files`. Its lines are numbered as in the user's files."""

    main_file: str
    files: Mapping[str, Content]
    digest: str
    notices: tuple[str, ...]  # one sentence for each kind of old syntax that was upgraded
    origins: Mapping[str, str]  # the user's path of each XML file


def take_snapshot(robot: Robot, *, upgrade: bool = True, known: Container[str] = ()) -> Snapshot:
    """Reads the robot's files now, or raises InvalidRobot with the cause and the next step.

    Without `upgrade`, the files are only gathered: whoever reads them is the judge of the MJCF.
    `known` holds digests that this has given before: a lone file with one of them is not parsed again.
    """
    gatherer = Gatherer(robot, strict=upgrade)
    lone = {MAIN_NAME: gatherer.main_content}
    data = gatherer.main_content.data
    if (digest := _digest(lone)) in known and b"file" not in data:
        return Snapshot(MAIN_NAME, lone, digest, robot.notices, {MAIN_NAME: gatherer.label})
    model = gatherer.gather()
    notices: dict[str, None] = {}
    if upgrade:
        _require_world(model)
        notices = dict.fromkeys(notice for part in model.with_attached() for notice in upgrade_model(part))
    placed = lay_out(model, gatherer.finder.passed_over)
    files = {path: file.content() for path, file in placed.items()}
    return Snapshot(
        main_file=next(iter(placed)),
        files=files,
        digest=_digest(files),
        notices=(*robot.notices, *notices),
        origins={path: file.label for path, file in placed.items() if file.document or file is model.file},
    )


def standalone_files(robot: Robot, name: str, prefix: str = "") -> dict[str, bytes]:
    """The robot as a file of that name, with all that it uses beside it under names that begin with `prefix`."""
    model = Gatherer(robot, strict=False).gather()
    for part in model.with_attached() if model.file.document else ():
        upgrade_model(part)
        part.drop_unattached()
    placed = renumbered(model, name=name, prefix=prefix) if model.references else {name: model.file}
    return {path: file.content().data for path, file in placed.items()}


def published_files(robot: Robot, name: str, prefix: str = "") -> dict[str, bytes]:
    """`standalone_files`, without the assets that MuJoCo discards unread. Only MuJoCo can tell which those are."""
    files = standalone_files(robot, name, prefix)
    if len(files) == 1 or not any(b"discardvisual" in data for data in files.values()):
        return files
    with scratch_folder() as scratch:
        write_files(scratch / "robot", files)
        try:
            unread = call("sweeprun.robot.load:unread_files", scratch, folder=str(scratch / "robot"), names=[*files])
        except CallFailed as error:
            raise InvalidRobot(f"{label_of(robot)}: MuJoCo cannot load it: {error}. Correct the model.") from None
    return {path: data for path, data in files.items() if path not in unread}


def _require_world(model: Model) -> None:
    if model.root.find("worldbody"):
        return
    if model.root.children:
        raise InvalidRobot(
            f"{model.file.label}: it has no <worldbody>, so it is an include fragment and not a robot. "
            "Give the file that includes it."
        )
    raise InvalidRobot(f"{model.file.label}: the model is empty. Add a <worldbody> and actuators.")


def _digest(files: Mapping[str, Content]) -> str:
    listing = "".join(f"{path}\0{files[path].sha256}\n" for path in sorted(files))
    return hashlib.sha256(listing.encode()).hexdigest()
