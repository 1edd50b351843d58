"""Turns a command-line argument into the robot files that it stands for."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from functools import cached_property

from sweeprun.encoding import to_text
from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.address import address_of
from sweeprun.robot.content import read_file
from sweeprun.robot.limits import MAX_XML_BYTES
from sweeprun.robot.markup import Document

ROBOT_SUFFIXES = (".xml", ".mjcf")
_URDF_FOLDERS = ("", "urdf", "URDF", "robots", "xacro")  # where a ROS package keeps them
_DEFINITIONS = ("xacro:macro", "xacro:property", "xacro:arg", "xacro:include")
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
            f"the folder {argument!r} holds no robots: no .xml, .mjcf, .urdf or .xacro files, or only fragments. "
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
    robots = robots or [path for folder in matches if os.path.isdir(folder) for path in _mjcf_in(folder)]
    urdfs = _urdfs_among(files)
    if urdfs and all(map(_is_a_package_list, robots)):
        return urdfs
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


class _File:
    """An XML file among others, read once."""

    def __init__(self, path: str) -> None:
        self.path, self.text = path, ""
        with contextlib.suppress(OSError):
            self.text = to_text(read_file(path, MAX_XML_BYTES))

    @cached_property
    def document(self) -> Document | None:
        with contextlib.suppress(InvalidRobot):
            return Document(self.text, "")
        return None

    @cached_property
    def names(self) -> list[str]:
        """Of the XML files that it includes or attaches."""
        document = self.document if "<include" in self.text or "<model" in self.text else None
        elements = document.elements if document else []
        return [address_of(element.get("file")) for element in elements if element.tag in ("include", "model")]

    def may_make_links(self) -> bool:
        """Of xacro: it does more than define macros, colours or Gazebo's settings. In doubt it may."""
        tags = {each.tag for each in self.document.root.children} if self.document else {"link"}
        is_a_list = "xacro:include" in tags and tags <= {*_DEFINITIONS[1:]}
        return is_a_list or any(tag == "link" or (tag.startswith("xacro:") and tag not in _DEFINITIONS) for tag in tags)

    def beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.path), name)

    def has_scenery(self, depth: int = 0) -> bool:
        """Whether it, or a file that it includes, has a geom that is fixed to the world. In doubt it has."""
        if self.document is None or depth > _MAX_INCLUDE_DEPTH:
            return True
        pending = [self.document.root]
        while pending:
            element = pending.pop()
            if element.tag == "include":
                if _File(self.beside(address_of(element.get("file")))).has_scenery(depth + 1):
                    return True
            elif element.tag == "geom":
                return True
            elif not element.find("joint", "freejoint"):
                pending += element.find("worldbody", "body", "frame", "geom", "include")
        return False


def _is_a_package_list(path: str) -> bool:
    return os.path.basename(path) == "package.xml" and "<package" in _File(path).text


def _robots_in(folder: str) -> list[str]:
    """URDF counts only where there is no MJCF, which is often a conversion of it."""
    patterns = [os.path.join(glob.escape(folder), below, "*") for below in _URDF_FOLDERS]
    found = (_urdfs_among(sorted(glob.glob(each), key=_natural_order)) for each in patterns)
    return _mjcf_in(folder) or next(filter(None, found), [])


def _urdfs_among(paths: list[str]) -> list[str]:
    """Xacro counts only where there is no URDF, which is often an expansion of it."""
    if urdfs := [path for path in paths if path.lower().endswith(".urdf") and not os.path.isdir(path)]:
        return urdfs
    files = [_File(path) for path in paths if path.lower().endswith(".xacro") and not os.path.isdir(path)]
    elements = [each for file in files if file.document for each in file.document.elements]
    included = {os.path.basename(address_of(each.get("filename"))) for each in elements if each.tag == "xacro:include"}
    return [file.path for file in files if os.path.basename(file.path) not in included and file.may_make_links()]


def _mjcf_in(folder: str) -> list[str]:
    try:
        files = _files_in(folder)
    except OSError as error:
        raise UsageError(f"the folder {folder!r} cannot be read: {error.strerror}.") from None
    parts = _fragments_among(files) | _scenes_among(files).keys()
    return [file.path for name, file in files.items() if name not in parts and not _is_a_package_list(file.path)]


def _files_in(folder: str) -> dict[str, _File]:
    # Hidden files are editors' locks and the "._" companions that macOS adds.
    names = [name for name in os.listdir(folder) if name.lower().endswith(ROBOT_SUFFIXES) and not name.startswith(".")]
    paths = {name: os.path.join(folder, name) for name in sorted(names, key=_natural_order)}
    return {name: _File(path) for name, path in paths.items() if not os.path.isdir(path)}


def _scenes_among(files: dict[str, _File]) -> dict[str, str]:
    """For each file that has no floor, another that has one and includes it."""
    return {
        part: scene
        for scene, file in reversed(files.items())
        for part in file.names
        if part in files and file.has_scenery() and not files[part].has_scenery()
    }


def scene_notices(path: str, scenes: dict[str, dict[str, str]]) -> list[str]:
    """If a robot without a floor is only a part of a scene beside it. `scenes` keeps what each folder has."""
    folder, name = os.path.split(path)
    with contextlib.suppress(OSError):
        scenes[folder] = scenes[folder] if folder in scenes else _scenes_among(_files_in(folder))
    scene, advice = scenes.get(folder, {}).get(name), "which includes it, has one. That is probably the file to launch."
    return [f"It has no floor of its own, but {scene}, {advice}"] if scene else []


def _fragments_among(files: dict[str, _File]) -> set[str]:
    """Files that are plainly parts of another. In doubt a file stays, so that it gets a verdict."""
    roots = {
        name: file.document.root
        for name, file in files.items()
        if "<worldbody" not in file.text or "<actuator" not in file.text or "<mujocoinclude" in file.text
        if file.document
    }
    fragments = {name for name, root in roots.items() if root.tag == "mujocoinclude"}
    fragments |= {
        n for n, r in roots.items() if r.tag == "mujoco" and r.children and not r.find("worldbody", "include")
    }
    worldless = {name for name in roots if "<worldbody" not in files[name].text}
    gathering = {name for name in worldless if files[name].names and {*files[name].names} <= fragments & worldless}
    used = {name for file in files.values() for name in file.names} if roots.keys() - fragments else set()
    return fragments | gathering | (roots.keys() & used)


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """Puts robot2 before robot10."""
    pieces = re.split(r"([0-9]+)", path.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
