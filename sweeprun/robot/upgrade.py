"""Writes an old robot file out in today's syntax."""

import os
from pathlib import Path

from sweeprun.errors import InvalidRobot
from sweeprun.robot.address import address_of
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.legacy.rules import upgrade_model
from sweeprun.robot.model import Model
from sweeprun.robot.snapshot import mjcf_paths
from sweeprun.robot.source import Robot
from sweeprun.store.outputs import Output


def upgrade_file(old: Path, new: Path) -> tuple[str, ...]:
    """Writes `old` to `new`, upgraded, and returns a sentence for each kind of change."""
    gatherer = Gatherer(Robot.from_path(old))
    model = gatherer.gather()
    notices = upgrade_model(model)
    for attached in list(model.with_attached())[1:]:
        if upgrade_model(attached):
            raise InvalidRobot(
                f"{attached.file.label}: this attached model has old syntax too. "
                f"Upgrade it first, and point {model.file.label} at the result."
            )
    folder = Robot.from_path(new).base_dir or ""
    if not _references_hold_from(folder, model, gatherer.finder.passed_over):
        _move_to(folder, model)
    Output(new, source=old).write(model.file.content().data, mjcf_paths(Robot.from_path(old)))
    return tuple(notices)


def _references_hold_from(folder: str, model: Model, passed_over: set[str]) -> bool:
    """Whether a main file in `folder` would find the same files, and they need no edits."""
    return not any(os.path.lexists(address_of(folder, address)) for address in passed_over) and all(
        address_of(folder, reference.file.found.address) == reference.file.found.disk_path
        and not (reference.file.document and reference.file.document.changed)
        for reference in model.references
    )


def _move_to(folder: str, model: Model) -> None:
    """Its assets are named from that folder, and its includes are taken in."""
    model.forget_folders()
    # Backwards, so that a file's own assets and includes are seen to before it is taken in.
    for reference in reversed(model.references):
        element, document = reference.element, reference.file.document
        if document and element.tag == "include":
            element.replace_with(document.render(*document.root.inner_span()).strip())
        else:
            element.set(reference.attribute, os.path.relpath(reference.file.found.disk_path or "", folder))
