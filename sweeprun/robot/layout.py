"""Decides where each of a robot's files lies in its snapshot."""

import posixpath
import re
from collections.abc import Iterable

from sweeprun.robot.address import address_of, is_absolute
from sweeprun.robot.model import File, Model

MAIN_NAME = "robot.xml"
# Stands for each folder that a "../" climbs out of: their real names must not change the digest.
_UNNAMED_FOLDER = "_"
_LONGEST_PATH = 1000
_UNSAFE_IN_NAME = re.compile(r"[\x00-\x1f]")


def lay_out(model: Model, passed_over: Iterable[str]) -> dict[str, File]:
    """The files by their paths in the snapshot, the main file first."""
    return _mirrored(model, passed_over) or renumbered(model)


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
    folders = {path[:slash] for path in placed for slash in _slashes(path)}
    vacant = {address_of(home, address) for address in passed_over}
    clash = folders & placed.keys() or vacant & (folders | placed.keys()) or placed.keys() & {".", ".."}
    return None if clash else placed


def _slashes(path: str) -> list[int]:
    return [match.start() for match in re.finditer("/", path)]


def renumbered(model: Model, folder: str = "", name: str = MAIN_NAME, prefix: str = "") -> dict[str, File]:
    """A layout that always works: every reference is pointed at a numbered copy of its file."""
    placed = {folder + name: model.file}
    model.forget_folders()
    for number, reference in enumerate(model.references, 1):
        # MuJoCo names an asset after its file and reads its format off the extension.
        file_name = posixpath.basename(reference.file.found.address)
        # An include goes beside the main file: an attached model's path starts from the file that names it.
        path = (
            f"{prefix}include-{number}.xml"
            if reference.element.tag == "include"
            else f"{prefix}files/{number}/{file_name}"
        )
        reference.element.set(reference.attribute, path)
        if reference.model:
            placed |= renumbered(reference.model, f"{folder}{prefix}files/{number}/", file_name)
        else:
            placed[folder + path] = reference.file
    return placed
