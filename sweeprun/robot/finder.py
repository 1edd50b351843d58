"""Finds the files that one robot refers to, in memory or on disk."""

import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from sweeprun.robot.address import address_of
from sweeprun.robot.content import Content, shared_files
from sweeprun.robot.source import Robot


class Found(NamedTuple):
    address: str  # where MuJoCo finds it: relative to the main file's folder, or absolute
    disk_path: str | None  # None for an asset given in memory
    content: Content

    @property
    def identity(self) -> str:
        return self.disk_path or self.address


class Finder:
    """Looks where MuJoCo would, and then beside the target of a symlinked robot."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.folder = robot.base_dir or ""
        self.main_path = None if robot.path is None else os.path.join(self.folder, os.path.basename(robot.path))
        self._in_memory = {address_of(name): data for name, data in robot.assets.items()}
        self.passed_over: set[str] = set()  # addresses that were tried first and must stay vacant

    def find(self, addresses: Sequence[str], limit: int) -> Found | None:
        """The first address that holds a file. One that cannot be read raises OSError."""
        found = self._find_in_memory(addresses) or self._find_on_disk(self.folder, addresses, limit)
        if found is None and self.main_path:
            found = self._find_on_disk(os.path.dirname(os.path.realpath(self.main_path)), addresses, limit)
        self.passed_over.update(addresses[: addresses.index(found.address)] if found else addresses)
        return found

    def on_disk(self, address: str) -> str:
        return os.path.normpath(os.path.join(self.folder, address))

    def label(self, found: Found) -> str:
        """The file's path as the user would write it."""
        if found.disk_path is None:
            return found.address
        if self._robot.path is None or found.disk_path != self.on_disk(found.address):
            return found.disk_path
        return os.path.normpath(os.path.join(os.path.dirname(self._robot.path), found.address))

    def _find_in_memory(self, addresses: Sequence[str]) -> Found | None:
        if not self._in_memory:
            return None
        for address in addresses:
            if address in self._in_memory:
                return Found(address, None, Content.of(self._in_memory[address]))
        # Like MuJoCo, settle for the same file name in another folder or case.
        for matches in (_ends_alike, _named_alike):
            for name, data in self._in_memory.items():
                if matches(name, addresses[0]):
                    return Found(addresses[0], None, Content.of(data))
        return None

    def _find_on_disk(self, folder: str, addresses: Sequence[str], limit: int) -> Found | None:
        for address in addresses:
            path = os.path.normpath(os.path.join(folder, address))
            try:
                return Found(address, path, shared_files.read(path, limit))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from error
        return None


def _ends_alike(name: str, address: str) -> bool:
    return address.endswith(f"/{name}")


def _named_alike(name: str, address: str) -> bool:
    return posixpath.basename(name).lower() == posixpath.basename(address).lower()
