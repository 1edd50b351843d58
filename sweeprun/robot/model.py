"""A robot's files once they are read: each XML tree, and the files that it refers to."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sweeprun.robot.address import address_of
from sweeprun.robot.content import Content
from sweeprun.robot.markup import Document, Element


class Found(NamedTuple):
    address: str  # where MuJoCo finds it: relative to the main file's folder, or absolute
    disk_path: str | None  # None for an asset given in memory
    content: Content

    @property
    def identity(self) -> str:
        return self.disk_path or self.address


@dataclass(eq=False)
class File:
    """One use of a file. `document` is set for XML that could be parsed."""

    found: Found
    label: str
    document: Document | None = None

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.found.address)

    def content(self) -> Content:
        """What the file holds now, after any edits."""
        if self.document and self.document.changed:
            return Content.of(self.document.render().encode())
        return self.found.content


@dataclass(eq=False)
class Reference:
    element: Element
    attribute: str
    file: File
    model: Model | None = None  # set when the file is an attached model


@dataclass
class Model:
    """A main file or an attached one. In its tree, each include has given way to what it includes."""

    file: File
    documents: list[Document] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)

    @property
    def root(self) -> Element:
        return self.documents[0].root

    def elements(self, *tags: str) -> list[Element]:
        return [element for document in self.documents for element in document.elements if element.tag in tags]

    def compilers(self) -> list[Element]:
        """In the order that MuJoCo applies them. URDF keeps them inside a <mujoco> element."""
        return [compiler for parent in (self.root, *self.root.find("mujoco")) for compiler in parent.find("compiler")]

    @cached_property
    def compiler(self) -> dict[str, str]:
        """The compiler's settings as they were written, with `assetdir` spelt out."""
        settings: dict[str, str] = {}
        for element in self.compilers():
            if "assetdir" in element.attributes:
                settings["meshdir"] = settings["texturedir"] = element.get("assetdir")
            settings |= element.attributes
        return settings

    def with_attached(self) -> Iterator[Model]:
        yield self
        for reference in self.references:
            if reference.model:
                yield from reference.model.with_attached()

    def drop_unattached(self) -> None:
        """A model among the assets gives nothing to the compiled one unless it is attached."""
        attached = {element.get("model") for element in self.elements("attach")}
        for reference in list(self.references):
            if reference.model and reference.model.documents:
                root = reference.model.root
                name = reference.element.get("name") or root.get("model") or root.get("name") or "MuJoCo Model"
                if name not in attached:
                    reference.element.replace_with("")
                    self.references.remove(reference)

    def drop_unused_assets(self) -> None:
        """The meshes, height fields and textures that come from files, and that nothing names."""
        parts = [part for part in self.with_attached() if part.documents]
        if not any(part.references for part in parts):
            return
        unused: set[Element] = set()
        for kind in ("mesh", "hfield", "material", "texture"):  # each may name only those after it
            users = (each for part in parts for each in part.root.walk() if each not in unused)
            named = {each.get(attribute) for each in users for attribute in (kind, "objname", "refname")}
            for part in parts:
                for asset in (asset for assets in part.root.find("asset") for asset in assets.find(kind)):
                    name = _asset_name(asset)
                    # An attached model's names get a prefix.
                    is_named = name in named if part is self else any(each.endswith(name) for each in named)
                    if not is_named and asset.get("type") != "skybox":
                        unused.update(asset.walk())
        dropped = {each.element for part in parts for each in part.references} & unused
        textures = tuple(_asset_name(each) for each in dropped if each.tag == "texture")
        for material in (each for each in unused if each.tag == "material"):
            if any(each.get("texture").endswith(textures) for each in material.walk()):
                dropped.add(material)
        for element in dropped:
            element.replace_with("")
        for part in parts:
            part.references = [each for each in part.references if each.element not in dropped]

    def forget_folders(self) -> None:
        """Makes each asset's path start from this model's own folder."""
        for compiler in self.compilers() if self.documents else ():
            compiler.unset("meshdir", "texturedir", "assetdir", "strippath")


def _asset_name(asset: Element) -> str:
    return asset.get("name") or posixpath.splitext(posixpath.basename(address_of(asset.get("file"))))[0]
