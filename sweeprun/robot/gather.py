"""Reads a robot's main file and follows its references to includes, assets and attached models."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from functools import cached_property

from sweeprun.encoding import to_text, to_utf8
from sweeprun.errors import InvalidRobot
from sweeprun.robot import limits
from sweeprun.robot.address import address_of
from sweeprun.robot.content import Content, read_file, read_shared
from sweeprun.robot.markup import Document, Element
from sweeprun.robot.model import File, Found, Model, Reference
from sweeprun.robot.source import Robot, label_of
from sweeprun.values import printable

_CUBE_FACES = ("fileright", "fileleft", "fileup", "filedown", "filefront", "fileback")
# For each element: the attributes that name a file, and the compiler's folder for them.
_ASSET_ATTRIBUTES = {
    "mesh": (("file", "filename"), "meshdir"),  # "filename" is from an attached URDF
    "hfield": (("file",), "meshdir"),
    "skin": (("file",), "meshdir"),
    "flexcomp": (("file",), "meshdir"),
    "texture": (("file", *_CUBE_FACES), "texturedir"),
}
_BINARY_MODELS = (".mjz", ".usd", ".usda", ".usdc", ".usdz")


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
        for address in addresses:
            if address in self._in_memory:
                return Found(address, None, Content.of(self._in_memory[address]))
        # Like MuJoCo, settle for the same file name in another folder or case.
        wanted, names = addresses[0], [*self._in_memory]
        alike = [name for name in names if wanted.endswith(f"/{name}")]
        alike += [name for name in names if posixpath.basename(name).lower() == posixpath.basename(wanted).lower()]
        return Found(wanted, None, Content.of(self._in_memory[alike[0]])) if alike else None

    def _find_on_disk(self, folder: str, addresses: Sequence[str], limit: int) -> Found | None:
        for address in addresses:
            path = os.path.normpath(os.path.join(folder, address))
            try:
                return Found(address, path, read_shared(path, limit))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from error
        return None


class Gatherer:
    """Reads one robot. Unless `strict`, malformed XML is taken as it is and missing files are left out."""

    def __init__(self, robot: Robot, *, strict: bool = True) -> None:
        self.finder = Finder(robot)
        self.label = printable(label_of(robot))
        self._robot = robot
        self._strict = strict
        self._open_files: list[str] = []
        self._counted: set[str] = set()
        self._discards = False
        self._files = self._bytes = self._elements = 0

    @cached_property
    def main_content(self) -> Content:
        if self._robot.defect is not None:
            raise InvalidRobot(self._robot.defect)
        path, label = self.finder.main_path, self.label
        if path is None:
            data = (self._robot.xml or "").encode("utf-8", "replace")
            if len(data) > limits.MAX_XML_BYTES:
                raise _over_limit(label, f"{limits.MAX_XML_BYTES // limits.MIB} MiB of XML")
            return Content.of(data)
        try:
            return Content.of(read_file(path, limits.MAX_XML_BYTES))
        except FileNotFoundError:
            cause = "it is a symlink to a file that does not exist" if os.path.islink(path) else "there is no such file"
            raise InvalidRobot(f"{label}: {cause}. Check the path.") from None
        except OSError as error:
            raise InvalidRobot(f"{label}: cannot be read: {error.strerror}. Give a readable MJCF file.") from None

    def gather(self) -> Model:
        main = self._parse(Found("", self.finder.main_path, self.main_content), self.label)
        if main.document and self._strict:
            _require_mjcf(main.document.root)
        return self._gather_model(main)

    def _parse(self, found: Found, label: str) -> File:
        data = to_utf8(found.content.data)
        try:
            document = Document(data.decode(), label)
        except InvalidRobot:
            if self._strict:
                raise
            return File(found, label)
        self._bytes += len(data)
        self._elements += len(document.elements)
        if self._elements > limits.MAX_ELEMENTS:
            raise _over_limit(label, f"{limits.MAX_ELEMENTS:,} elements")
        if data is not found.content.data:
            found = found._replace(content=Content.of(data))
        return File(found, label, document)

    def _gather_model(self, file: File) -> Model:
        model = Model(file)
        if file.document:
            self._expand_includes(model, file, set())
            self._discards |= model.compiler.get("discardvisual") == "true"
            self._open_files.append(file.found.identity)
            for holder in [file, *(include.file for include in model.references)]:
                self._gather_assets(model, holder)
            self._open_files.pop()
        return model

    def _expand_includes(self, model: Model, file: File, included: set[str]) -> None:
        if file.document is None:
            return
        model.documents.append(file.document)
        if "include" not in file.document.text:
            return
        self._open_files.append(file.found.identity)
        spliced: dict[Element, list[Element]] = {}
        for element in file.document.elements:
            if element.tag != "include" or not element.get("file"):
                continue
            addresses = [address_of(base.folder, element.get("file")) for base in (model.file, file)]
            if target := self._follow_xml(element, addresses):
                if target.found.identity in included:
                    self._refuse(element, "this file is included twice. Remove one of the includes.")
                    continue
                included.add(target.found.identity)
                model.references.append(Reference(element, "file", target))
                self._expand_includes(model, target, included)
                spliced[element] = target.document.root.children if target.document else []
        for parent in file.document.elements if spliced else ():
            parent.children = [new for old in parent.children for new in spliced.get(old) or (old,)]
        self._open_files.pop()

    def _gather_assets(self, model: Model, holder: File) -> None:
        if holder.document is None or "file" not in holder.document.text:
            return
        strip = model.compiler.get("strippath") == "true"
        for element in holder.document.elements:
            if element.tag == "model" and element.get("file"):
                self._gather_attached(model, element, address_of(holder.folder, element.get("file")))
            elif element.tag in _ASSET_ATTRIBUTES:
                attributes, folder = _ASSET_ATTRIBUTES[element.tag]
                for attribute in filter(element.get, _those_opened(element, attributes)):
                    name = element.get(attribute)
                    name = posixpath.basename(address_of(name)) if strip else name
                    addresses = [address_of(model.file.folder, model.compiler.get(folder, ""), name)]
                    if holder is not model.file and not strip:
                        addresses.append(address_of(holder.folder, name))
                    self._gather_asset(model, element, attribute, addresses)

    def _gather_asset(self, model: Model, element: Element, attribute: str, addresses: list[str]) -> None:
        # MuJoCo never opens an asset that it discards, and only MuJoCo knows which those are.
        if found := self.follow(element, attribute, addresses, optional=self._discards):
            model.references.append(Reference(element, attribute, File(found, found.address)))

    def _gather_attached(self, model: Model, element: Element, address: str) -> None:
        if address.lower().endswith(_BINARY_MODELS):
            self._gather_asset(model, element, "file", [address])
        elif target := self._follow_xml(element, [address]):
            model.references.append(Reference(element, "file", target, self._gather_model(target)))

    def _follow_xml(self, element: Element, addresses: list[str]) -> File | None:
        found = self.follow(element, "file", addresses, limits.MAX_XML_BYTES)
        if found is None:
            return None
        if found.identity in self._open_files:
            self._refuse(element, "this file includes itself, directly or through others. Break the cycle.")
            return None
        if len(self._open_files) > limits.MAX_INCLUDE_DEPTH:
            raise _over_limit(element.describe("file"), f"{limits.MAX_INCLUDE_DEPTH} levels of includes")
        return self._parse(found, printable(self.finder.label(found)))

    def follow(
        self,
        element: Element,
        attribute: str,
        addresses: list[str],
        limit: int = limits.MAX_TOTAL_BYTES,
        *,
        optional: bool = False,
    ) -> Found | None:
        addresses = list(dict.fromkeys(addresses))
        self._files += 1
        if self._files > limits.MAX_FILES:
            raise _over_limit(element.describe(attribute), f"{limits.MAX_FILES:,} files")
        try:
            found = self.finder.find(addresses, limit)
        except OSError as error:
            cause = f"{printable(error.filename)} cannot be read: {error.strerror}"
            raise InvalidRobot(f"{element.describe(attribute)}: {cause}. Point it at a readable file.") from None
        if found is None:
            if not optional:
                tried = " and ".join(printable(self.finder.on_disk(address)) for address in addresses)
                remedy = "Put it there or correct the path" if self._robot.path else "Pass base_dir or assets"
                self._refuse(element, f"the file is missing; looked for {tried}. {remedy}.", attribute)
            return None
        if found.address not in self._counted:
            self._counted.add(found.address)
            self._bytes += len(found.content.data)
        if self._bytes > limits.MAX_TOTAL_BYTES:
            raise _over_limit(element.describe(attribute), f"{limits.MAX_TOTAL_BYTES // limits.MIB} MiB of files")
        return found

    def _refuse(self, element: Element, problem: str, attribute: str = "file") -> None:
        if self._strict:
            raise InvalidRobot(f"{element.describe(attribute)}: {problem}")


def is_urdf(robot: Robot) -> bool:
    """Or xacro. Raises InvalidRobot."""
    gatherer = Gatherer(robot)
    data = gatherer.main_content.data
    return b"<robot" in data.replace(b"\0", b"") and Document(to_text(data), gatherer.label).root.tag == "robot"


def _those_opened(element: Element, attributes: tuple[str, ...]) -> tuple[str, ...]:
    """MuJoCo passes over a file's name where the element has its data from elsewhere."""
    if element.tag == "flexcomp" and element.get("type") not in ("mesh", "gmsh"):
        return ()
    if element.tag == "texture" and element.get("builtin", "none") != "none":
        return ()
    return ("file",) if element.get("file") else attributes


def _require_mjcf(root: Element) -> None:
    if root.tag == "mujocoinclude":
        raise InvalidRobot(f"{root.describe()} is an include fragment, not a robot. Give the file that includes it.")
    if root.tag == "robot":
        raise InvalidRobot(f"{root.describe()} is URDF, not an MJCF model. `sweeprun convert` makes one of it.")
    if root.tag != "mujoco":
        raise InvalidRobot(f"{root.describe()} is not an MJCF model. Give a file whose root is <mujoco>.")


def _over_limit(where: str, limit: str) -> InvalidRobot:
    return InvalidRobot(f"{where}: the robot has more than {limit}, which is the limit. Make the model smaller.")
