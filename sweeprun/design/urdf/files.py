"""Finds the files that a URDF names, which are seldom where its author had them."""

import contextlib
import filecmp
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from sweeprun.design.urdf.elements import Notices
from sweeprun.robot.address import address_of
from sweeprun.robot.content import read_file
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.limits import MAX_XML_BYTES
from sweeprun.robot.markup import Element
from sweeprun.robot.source import Robot

_IN_A_PACKAGE = re.compile(r"(?:(?:package|model):/+|\$\(find(?:-pkg-share)? +)([^/)]+)\)?/+(.+)")
_NEAR = 4  # folders, from the file's own upwards, in which a path that fits only in part still counts


def _package_at(folder: Path) -> str | None:
    with contextlib.suppress(OSError):
        name = re.search(rb"<name>\s*([\w-]+)", read_file(str(folder / "package.xml"), MAX_XML_BYTES))
        return name[1].decode() if name else None
    return None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _names_in(folder: Path) -> dict[str, str]:
    try:
        return {_folded(name): name for name in sorted(os.listdir(folder))}
    except (OSError, ValueError):
        return {}


class Files:
    """`paths` are those that have been read."""

    def __init__(self, robot: Robot, packages: Mapping[str, str]) -> None:
        self.gatherer, self.notices = Gatherer(robot, strict=False), Notices()
        self._packages, self._names_in = packages, cache(_names_in)
        main, self.folder = self.gatherer.finder.main_path, Path(self.gatherer.finder.folder)
        self.paths = [main] if main else []
        homes = [self.folder, Path(os.path.realpath(main)).parent] if main else [self.folder]
        self._near = [folder for home in homes for folder in [home, *home.parents[:-1]][:_NEAR]]
        self._above = {folder: _package_at(folder) for home in homes for folder in (home, *home.parents)}

    @cached_property
    def _workspace(self) -> dict[str | None, Path]:
        """The packages around it, by their own names, which a download's folder often lacks."""
        places = [(folder, "*/*/package.xml") for folder in self._above if folder.name == "src"]
        places += [(folder, "*/package.xml") for folder in reversed(self._near)]
        return {_package_at(path.parent): path.parent for top, below in places for path in sorted(top.glob(below))}

    def _in_any_case(self, path: Path) -> Path | None:
        """Windows and macOS do not tell cases apart."""
        if os.path.exists(path):
            return path
        folder = self._in_any_case(path.parent)
        name = folder and self._names_in(folder).get(_folded(path.name))
        return folder / name if folder and name else None

    def _first(self, paths: Iterator[Path]) -> Path | None:
        return next(filter(None, (self._in_any_case(Path(os.path.normpath(path))) for path in paths)), None)

    def _in_package(self, package: str, rest: str) -> Iterator[Path]:
        """The nearest first, so that a copy of a package has its own files, and not those of the original."""
        for folder, name in self._above.items():
            yield from [folder / rest] * (name in (None, package)) + [folder / package / rest]
        if package in self._workspace:
            yield self._workspace[package] / rest
        yield from (folder / rest for folder in self._above)

    def _by_its_end(self, address: str) -> Iterator[Path]:
        parts = [part for part in address.split("/") if part not in ("", "..")]
        for folder in self._near:
            yield from (folder.joinpath(*parts[skipped:]) for skipped in range(len(parts)))
            yield from (folder / "meshes" / name for name in parts[-1:])
            if self._above[folder]:
                return

    def locate(self, filename: str, folders: Sequence[Path]) -> Path | None:
        """A relative path starts from one of the folders."""
        address = address_of(filename.strip().removeprefix("file://"))
        if not (named := _IN_A_PACKAGE.search(address)):
            found = self._first(folder / address.removeprefix("package:/") for folder in folders)
        elif named[1] in self._packages:
            return self._first(iter([Path(self._packages[named[1]], named[2])]))
        elif found := self._first(self._in_package(named[1], named[2])):
            other = self._first(folder / named[1] / named[2] for folder in self._above)
            if other and other.is_file() and not filecmp.cmp(other, found, shallow=False):
                text = f"Its own copy of {{}} is used, and not that of {named[1]}. --package {named[1]}=DIR chooses."
                self.notices.add(text, found.name)
        if not found and (found := self._first(self._by_its_end(address))):
            self.notices.add(f"A file whose path leads nowhere is taken from {found.parent}: {{}}.", found.name)
        return found

    def is_of_another_package(self, filename: str) -> bool:
        named = _IN_A_PACKAGE.search(filename)
        own = {*self._packages, *self._above.values(), *(folder.name for folder in self._near)}
        return bool(named and named[1] not in own)

    def advice_for(self, filename: str) -> str:
        """For a file that is missing."""
        folder, _, name = address_of(filename).rpartition("/")
        home, package = self._first(self._by_its_end(folder)) or self.folder, _IN_A_PACKAGE.search(address_of(filename))
        nearest = get_close_matches(name, self._names_in(home).values(), n=1)
        advice = f"say where that package is: --package {package[1]}=DIR." if package else "correct the path."
        return f"Did you mean {nearest[0]}, in {home}? If not, {advice}" if nearest else advice[0].upper() + advice[1:]

    def read(self, element: Element, folders: Sequence[Path]) -> bytes | None:
        """The file that its `filename` names, from the robot's own assets or the disk. None if it is missing."""
        filename = element.get("filename")
        path = self.locate(filename, folders) or self.locate(unquote(filename), folders) or address_of(filename)
        found = self.gatherer.follow(element, "filename", [str(path)])
        self.paths += [found.disk_path] if found and found.disk_path else []
        return found.content.data if found else None
