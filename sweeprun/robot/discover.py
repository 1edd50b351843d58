"""Turns a command-line argument into the robot files that it stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.address import address_of
from sweeprun.robot.content import read_file
from sweeprun.robot.encoding import to_utf8
from sweeprun.robot.limits import MAX_XML_BYTES
from sweeprun.robot.markup import Document
from sweeprun.robot.snapshot import Snapshot
from sweeprun.robot.source import Robot

ROBOT_SUFFIXES = (".xml", ".mjcf")
_MAX_INCLUDE_DEPTH = 3


def expand(argument: str) -> list[str]:
    """The robots in a file, folder or glob, in natural order. Finding none is a UsageError."""
    if "\0" in argument:
        raise UsageError(f"{argument!r} is no possible path.")
    path = argument if os.path.lexists(argument) else os.path.expanduser(argument)
    if os.path.isdir(path):
        if robots := _robots_in(path):
            return robots
        raise UsageError(
            f"the folder {argument!r} holds no robots: no .xml or .mjcf files, or only include fragments. "
            f"To look in its subfolders too, give {os.path.join(argument, '**', '*.xml')!r}."
        )
    if os.path.lexists(path):
        return [path]
    if not glob.has_magic(path):
        raise UsageError(f"{argument!r}: no such file or folder.")
    if robots := _robots_matching(path):
        return robots
    raise UsageError(f"the pattern {argument!r} matches no files. Check it, and the folder that you are in.")


def _robots_matching(pattern: str) -> list[str]:
    try:
        matches = sorted(set(_glob(pattern)), key=_natural_order)
    except (RecursionError, ValueError):
        return []
    files = [path for path in matches if not os.path.isdir(path)]
    # "robots/*" is not meant to take in the README, while "*.txt" is meant as it stands.
    robots = [path for path in files if path.lower().endswith(ROBOT_SUFFIXES)]
    return robots or [path for folder in matches if os.path.isdir(folder) for path in _robots_in(folder)] or files


def _glob(pattern: str) -> Iterator[str]:
    """Like the standard glob, whose `**` goes round and round a symlink loop."""
    parts = pattern.split("/")
    if "**" not in parts:
        yield from glob.glob(pattern)
        return
    stars = parts.index("**")
    head = "".join(f"{part}/" for part in parts[:stars])
    tail = "/".join(part for part in parts[stars + 1 :] if part) or "*"
    for top in glob.glob(head) if head else [""]:
        for folder in _folders_below(top):
            yield from _glob(os.path.join(glob.escape(folder), tail))


def _folders_below(top: str) -> Iterator[str]:
    seen = set()
    for folder, subfolders, _ in os.walk(top or ".", followlinks=True):
        target = os.path.realpath(folder)
        subfolders[:] = [] if target in seen else sorted(name for name in subfolders if not name.startswith("."))
        if target not in seen:
            seen.add(target)
            yield folder if top else folder[2:]


def _robot_files_in(folder: str) -> list[str]:
    # Hidden files are editors' locks and the "._" companions that macOS adds.
    names = [name for name in os.listdir(folder) if name.lower().endswith(ROBOT_SUFFIXES) and not name.startswith(".")]
    paths = [os.path.join(folder, name) for name in sorted(names, key=_natural_order)]
    return [path for path in paths if not os.path.isdir(path)]


def _robots_in(folder: str) -> list[str]:
    try:
        paths = _robot_files_in(folder)
    except OSError as error:
        raise UsageError(f"the folder {folder!r} cannot be read: {error.strerror}.") from None
    parts = _fragments_among(paths) | _scenes_among(paths).keys()
    return [path for path in paths if path not in parts]


def _has_scenery(path: str, depth: int = 0) -> bool:
    """Whether it, or a file that it includes, has a geom that is fixed to the world. In doubt it has."""
    document = _parse(_text_of(path))
    if document is None or depth > _MAX_INCLUDE_DEPTH:
        return True
    pending = [document.root]
    while pending:
        element = pending.pop()
        if element.tag == "geom":
            return True
        if element.tag == "include":
            if _has_scenery(os.path.join(os.path.dirname(path), address_of(element.get("file"))), depth + 1):
                return True
        elif not element.find("joint", "freejoint"):
            pending += element.find("worldbody", "body", "frame", "geom", "include")
    return False


def _scenes_among(paths: Sequence[str]) -> dict[str, str]:
    """For each file that has no floor, another that has one and includes it."""
    by_name, scenes = {os.path.basename(path): path for path in paths}, {}
    for path in reversed(paths):
        parts = [by_name[name] for name in _xml_files_named_in(path) if name in by_name]
        if parts and _has_scenery(path):
            scenes.update({part: path for part in parts if not _has_scenery(part)})
    return scenes


class Scenes:
    """Notices when a robot's file is only a part of a scene beside it. Each folder is read once."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, str]] = {}

    def notices_for(self, robot: Robot, snapshot: Snapshot) -> list[str]:
        texts = (snapshot.files[name].data for name in snapshot.origins)
        if robot.path is None or any(b"plane" in text or b"hfield" in text for text in texts):
            return []
        folder = robot.base_dir or ""
        if folder not in self._folders:
            try:
                self._folders[folder] = _scenes_among(_robot_files_in(folder))
            except OSError:
                self._folders[folder] = {}
        scene = self._folders[folder].get(os.path.join(folder, os.path.basename(robot.path)))
        advice = "which includes it, has one. That is probably the file to launch."
        return [f"It has no floor of its own, but {os.path.basename(scene)}, {advice}"] if scene else []


def _fragments_among(paths: list[str]) -> set[str]:
    """Files that are plainly parts of another. In doubt a file stays, so that it gets a verdict."""
    incomplete = {path: document for path in paths if (document := _parse_if_incomplete(path))}
    fragments = {path for path, document in incomplete.items() if _has_fragment_form(document)}
    if doubtful := incomplete.keys() - fragments:
        used = {name for path in paths for name in _xml_files_named_in(path)}
        fragments |= {path for path in doubtful if os.path.basename(path) in used or _includes_only(path, fragments)}
    return fragments


def _parse_if_incomplete(path: str) -> Document | None:
    text = _text_of(path)
    if "<worldbody" in text and "<actuator" in text and "<mujocoinclude" not in text:
        return None
    return _parse(text)


def _has_fragment_form(document: Document) -> bool:
    root = document.root
    if root.tag == "mujoco":
        return bool(root.children) and not root.find("worldbody", "include")
    return root.tag == "mujocoinclude"


def _includes_only(path: str, fragments: set[str]) -> bool:
    """Whether the file has no world of its own, and gathers only fragments that have none either."""
    if "<worldbody" in _text_of(path):
        return False
    included = [os.path.join(os.path.dirname(path), name) for name in _xml_files_named_in(path)]
    return bool(included) and all(p in fragments and "<worldbody" not in _text_of(p) for p in included)


def _xml_files_named_in(path: str) -> list[str]:
    text = _text_of(path)
    document = _parse(text) if "<include" in text or "<model" in text else None
    elements = document.elements if document else []
    return [address_of(element.get("file")) for element in elements if element.tag in ("include", "model")]


def _text_of(path: str) -> str:
    try:
        return to_utf8(read_file(path, MAX_XML_BYTES)).decode()
    except OSError:
        return ""


def _parse(text: str) -> Document | None:
    try:
        return Document(text, "")
    except InvalidRobot:
        return None


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """Puts robot2 before robot10."""
    pieces = re.split(r"([0-9]+)", path.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
