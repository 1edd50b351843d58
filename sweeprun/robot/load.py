"""Compiles a snapshot. For child processes only: a bad model can hang or crash MuJoCo."""

import os
import re
import tempfile
from pathlib import Path

import mujoco

from sweeprun.errors import InvalidRobot, OutOfMemory
from sweeprun.machine.calls import progress
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.markup import Element
from sweeprun.robot.model import Model
from sweeprun.robot.origins import placeholder
from sweeprun.robot.source import Robot

_LOAD_ERRORS = (ValueError, MemoryError, mujoco.FatalError, mujoco.UnexpectedError)
_POSITION = re.compile(r"^Element .*?, line (\d+)|Line number=(\d+)", re.MULTILINE)
_NO_MEMORY = re.compile(r"(could not|cannot|failed to) allocate|bad_alloc", re.IGNORECASE)
_NOISE = re.compile(
    r"^Element .*$|(XML )?Error: |could not parse model file with error: |Schema violation: ", re.MULTILINE
)


def load_model(path: Path, root: Path) -> mujoco.MjModel:
    """The model at `path` in the snapshot folder `root`. A reason names its files by placeholder."""
    path, root = Path(os.path.abspath(path)), Path(os.path.abspath(root))
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    except _LOAD_ERRORS as error:
        refuse_if_out_of_memory(error)
        reason = _explain(_message(error), path)
    raise InvalidRobot(reason.replace(f"{root}/", placeholder("")))


def unread_files(folder: str, names: list[str]) -> list[str]:
    """Those that the first of them compiles without. They are removed from the folder."""
    main, unread = os.path.join(folder, names[0]), []
    compiled_in = os.fsdecode(mujoco.MjModel.from_xml_path(main).paths).split("\0")
    for name in (name for name in names[1:] if name not in compiled_in):
        progress()
        hidden = Path(folder, name).rename(Path(folder).with_name("hidden"))
        try:
            mujoco.MjModel.from_xml_path(main)
            unread.append(name)
        except _LOAD_ERRORS:
            hidden.rename(Path(folder, name))
    return unread


def refuse_if_out_of_memory(error: Exception) -> None:
    if isinstance(error, MemoryError) or _NO_MEMORY.search(_message(error)):
        raise OutOfMemory(
            'there was no memory to load it. Lower its <size memory="..."/>, or raise `ulimit -v`, and launch again.'
        ) from None


def _message(error: Exception) -> str:
    # MuJoCo cuts its messages to length, sometimes in the middle of a character.
    return error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)


def _explain(message: str, path: Path) -> str:
    cause = " ".join(_NOISE.sub("", message).split()).rstrip(".")
    try:
        element = _culprit(Gatherer(Robot.from_path(path)).gather(), cause)
    except (InvalidRobot, OSError):
        element = None
    if element is None:
        return f"{path}: MuJoCo cannot load it: {cause}. Correct the model."
    attribute = _attribute_in(cause, element)
    if "ASCII" in cause:
        advice = "Save that mesh as a binary STL, or as an OBJ."
        return f"{element.describe(attribute)}: MuJoCo reads only binary STL, and this looks like text. {advice}"
    return f"{element.describe(attribute)}: {cause}. Correct that {'attribute' if attribute else 'element'}."


def _culprit(model: Model, cause: str) -> Element | None:
    """MuJoCo's line numbers name no file and are 0 in includes, so ask again with one element a line."""
    elements: list[Element | None] = []
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        path = _write_numbered(model, Path(folder), elements)
        try:
            mujoco.MjModel.from_xml_path(str(path))
        except _LOAD_ERRORS as error:
            position = _POSITION.search(_message(error))
            line = int(position[1] or position[2]) if position else 0
            if 0 < line <= len(elements):
                return elements[line - 1]
    # A decoder that rejects an asset gives its name alone.
    references = [reference for part in model.with_attached() for reference in part.references]
    return next((r.element for r in references if os.path.basename(r.file.found.address) in cause), None)


def _write_numbered(model: Model, folder: Path, elements: list[Element | None]) -> Path:
    """Writes the model with its includes in place, so that line N of any file holds `elements[N - 1]`."""
    model.forget_folders()
    for reference in model.references:
        target = (
            _write_numbered(reference.model, folder, elements) if reference.model else reference.file.found.disk_path
        )
        reference.element.set(reference.attribute, str(target))
    path = folder / f"{len(elements)}.xml"
    pieces = ["\n" * len(elements)]
    pending: list[Element | str] = [model.root]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            pieces.append(item)
        else:
            attributes = item.edited_attributes()[2].replace("\n", " ").replace("\r", " ")
            pieces.append(f"<{item.tag}{attributes}>\n")
            elements.append(item)
            pending += [f"</{item.tag}>", *reversed(item.children)]
    path.write_text("".join(pieces), encoding="utf-8")
    return path


def _attribute_in(cause: str, element: Element) -> str | None:
    """The attribute that MuJoCo's words point at: by its quoted name, its quoted value or its bare name."""
    attributes = element.attributes
    quoted = re.findall(r"'([^']*)'", cause)
    words = re.findall(r"\w+", cause)
    candidates = [
        *(name for name in quoted if name in attributes and "attribute" in words),
        *(name for name, value in attributes.items() if value in quoted and name != "name"),
        *(name for name in words if name in attributes),
        *(name for name in attributes if name.startswith("file")),
    ]
    return candidates[0] if candidates else None
