"""Freezes a robot: all its files in memory, ready to be written anywhere, under one digest."""

import hashlib
import posixpath
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from sweeprun.errors import InvalidRobot
from sweeprun.machine.calls import CallFailed, Child
from sweeprun.machine.scratch import scratch_folder
from sweeprun.robot.address import address_of, is_absolute
from sweeprun.robot.content import Content
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.legacy.rules import upgrade_model
from sweeprun.robot.model import File, Model
from sweeprun.robot.source import Robot, label_of
from sweeprun.store.atomic import write_files

MAIN_NAME = "robot.xml"
# Stands for each folder that a "../" climbs out of: their real names must not change the digest.
_UNNAMED_FOLDER = "_"
_LONGEST_PATH = 1000
_UNSAFE_IN_NAME = re.compile(r"[\x00-\x1f]")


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
    placed = _mirrored(model, gatherer.finder.passed_over) or _renumbered(model)
    files = {path: file.content() for path, file in placed.items()}
    return Snapshot(
        main_file=next(iter(placed)),
        files=files,
        digest=_digest(files),
        notices=(*robot.notices, *notices),
        origins={path: file.label for path, file in placed.items() if file.document or file is model.file},
    )


def mjcf_paths(robot: Robot) -> list[str]:
    """The paths of the robot's own file and of all that it names. Raises InvalidRobot."""
    gatherer = Gatherer(robot, strict=False)
    named = (each.file.found.disk_path for part in gatherer.gather().with_attached() for each in part.references)
    return list(filter(None, [gatherer.finder.main_path, *named]))


def standalone_files(robot: Robot, name: str, prefix: str = "") -> dict[str, bytes]:
    """The robot as a file of that name, with all that it uses beside it under names that begin with `prefix`."""
    model = Gatherer(robot, strict=False).gather()
    for part in model.with_attached():
        upgrade_model(part)
        part.drop_unattached()
    model.drop_unused_assets()
    placed = _renumbered(model, name=name, prefix=prefix) if model.references else {name: model.file}
    return {path: file.content().data for path, file in placed.items()}


def published_files(robot: Robot, name: str, prefix: str = "") -> dict[str, bytes]:
    """`standalone_files`, without the assets that MuJoCo discards unread. Only MuJoCo can tell which those are."""
    files = standalone_files(robot, name, prefix)
    if len(files) == 1 or not any(b"discardvisual" in data for data in files.values()):
        return files
    with scratch_folder() as scratch, Child() as child:
        write_files(scratch / "robot", files)
        try:
            unread = child.call("sweeprun.robot.load:unread_files", str(scratch / "robot"), [*files])
        except CallFailed as error:
            raise InvalidRobot(f"{label_of(robot)}: MuJoCo cannot load it: {error}. Correct the model.") from None
    return {path: data for path, data in files.items() if path not in unread}


def _mirrored(model: Model, passed_over: Iterable[str]) -> dict[str, File] | None:
    """The user's own layout, which needs no edits; None where it would not give the same model."""
    files = [reference.file for part in model.with_attached() for reference in part.references]
    addresses = [file.found.address for file in files]
    tried = [*addresses, *passed_over]
    if any(is_absolute(a) or len(a) > _LONGEST_PATH or _UNSAFE_IN_NAME.search(a) for a in tried):
        return None
    home = f"{_UNNAMED_FOLDER}/" * max((address.split("/").count("..") for address in tried), default=0)
    placed = {home + MAIN_NAME: model.file}
    for address, file in zip(addresses, files, strict=True):
        earlier = placed.setdefault(address_of(home, address), file)
        if earlier is not file and (earlier is model.file or earlier.content() != file.content()):
            return None
    folders = {path[: slash.start()] for path in placed for slash in re.finditer("/", path)}
    vacant = {address_of(home, address) for address in passed_over}
    clash = folders & placed.keys() or vacant & (folders | placed.keys()) or placed.keys() & {".", ".."}
    return None if clash else placed


def _renumbered(model: Model, folder: str = "", name: str = MAIN_NAME, prefix: str = "") -> dict[str, File]:
    """A layout that always works: every reference is pointed at a numbered copy of its file."""
    placed = {folder + name: model.file}
    model.forget_folders()
    for number, reference in enumerate(model.references, 1):
        # MuJoCo names an asset after its file and reads its format off the extension.
        file_name = posixpath.basename(reference.file.found.address)
        path = f"{prefix}files/{number}/{file_name}"
        # An include goes beside the main file: an attached model's path starts from the file that names it.
        if reference.element.tag == "include":
            path = f"{prefix}include-{number}.xml"
        reference.element.set(reference.attribute, path)
        if reference.model:
            placed |= _renumbered(reference.model, f"{folder}{prefix}files/{number}/", file_name)
        else:
            placed[folder + path] = reference.file
    return placed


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
