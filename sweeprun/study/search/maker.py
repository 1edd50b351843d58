"""From parameters to a robot: by a template, the user's function or a plain file, and then by `--vary KIND:...`."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeprun.design.order import MOTOR_KINDS, Catalogue, no_joints, read_motors
from sweeprun.design.workshop import built, files_read, motor_joints
from sweeprun.errors import InvalidRobot, NoMatch, UsageError
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.source import Robot, as_robot, stem_of
from sweeprun.store.atomic import write_files
from sweeprun.study.search.space import Choices, read_space
from sweeprun.study.search.template import Template, has_blanks

_KEPT = "body"


class Maker:
    def __init__(self, source: Any, vary: Any, motors: str | None, reading: Reading) -> None:
        if not callable(source) and not isinstance(source, str | os.PathLike):
            raise UsageError(f"a search takes a file's path or a function, not {type(source).__name__}.")
        self._source, is_plain = source, not callable(source) and not has_blanks(os.fspath(source))
        self.space, self.changes = read_space(vary, scales=is_plain)
        self._reading, self._catalogue = reading, read_motors(motors) if motors else Catalogue({}, [])
        own = [name for name in self.space if name not in self.changes]
        self.template = None if callable(source) or (is_plain and not own) else Template(source, own)
        self.plain = self._read_plain(os.fspath(source)) if is_plain else None
        self._base: Callable[[dict[str, Any]], Any] = self.template or (
            source if callable(source) else lambda _: self.plain
        )
        for name, change in self.changes.items():
            if change.kind in MOTOR_KINDS and not motors:
                raise UsageError(f"--vary {change.kind} picks from a file of motors. Give one with --motors.")
            for value in self.space[name].grid() if change.kind == "motor" else ():
                self._catalogue.motor(value)
        if motors and not self._catalogue.fittings and all(each.kind != "motor" for each in self.changes.values()):
            raise no_joints(motors)

    def _read_plain(self, path: str) -> Robot:
        """Once, as MJCF, so that an edit cannot change a search under way."""
        try:
            robot = built(Robot.from_path(path), self._reading)
            files = standalone_files(robot, "robot.xml")
        except InvalidRobot as error:
            raise UsageError(str(error)) from None
        return replace(Robot.from_xml(files.pop("robot.xml"), assets=files), notices=robot.notices, is_built=True)

    @cached_property
    def _joints(self) -> list[str]:
        """A template has no one set of joints, so there each pattern stands for its own."""
        if not self.plain:
            return [line.pattern for line in self._catalogue.fittings] + [c.pattern for c in self.changes.values()]
        try:
            return motor_joints(self.plain)
        except InvalidRobot as error:
            raise UsageError(str(error).removeprefix("<xml>: ")) from None

    def unchanged(self) -> dict[str, Any]:
        """The parameters that leave the file's own robot, with the motors that its `--motors` names."""
        values: dict[str, Any] = {}
        for name, change in self.changes.items():
            if change.kind not in MOTOR_KINDS:
                values[name] = 1 if isinstance(self.space[name], Choices) else 1.0
            elif own := self._catalogue.own_choice(change, self._joints):
                values[name] = own
        return values

    def files_read(self, points: Iterable[Mapping[str, Any]]) -> set[str]:
        """All that the bodies at these points are made from."""
        if not self.template:
            return set(files_read(Robot.from_path(self._source), self._reading))
        paths = set[str]()
        for parameters in points:
            with contextlib.suppress(InvalidRobot):  # it is left out
                paths.update(files_read(self.template(self._own(parameters)), self._reading))
        return paths | {str(self.template.folder / name) for name in self.template.sources}

    def keep_in(self, folder: Path) -> str:
        """Copies what it is made from, and returns the path of its file from there."""
        if self.template:
            name = os.path.basename(self._source)
            files = {path: text.encode() for path, text in self.template.sources.items()}
        else:
            assert self.plain is not None
            name = f"{stem_of(self._source)}.xml"
            files = {name: (self.plain.xml or "").encode(), **self.plain.assets}
        write_files(folder / _KEPT, files)
        return f"{_KEPT}/{name}"

    def keep_assets_in(self, folder: Path, robot: Robot) -> None:
        """Those that a template's body names, as far as they lie in its folder."""
        if self.template and "file" in (robot.xml or ""):
            with contextlib.suppress(InvalidRobot):
                model = Gatherer(robot, strict=False).gather()
                found = [reference.file.found for part in model.with_attached() for reference in part.references]
                inside = {each.address: each.content.data for each in found if not each.address.startswith(("..", "/"))}
                home = folder / _KEPT
                write_files(home, {path: data for path, data in inside.items() if not (home / path).exists()})

    def _own(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in parameters.items() if name not in self.changes}

    def __call__(self, parameters: Mapping[str, Any]) -> Robot:
        robot = as_robot(self._base(self._own(parameters)))
        chosen = {change: parameters[name] for name, change in self.changes.items()}
        fittings = self._catalogue.fitted({c: value for c, value in chosen.items() if c.kind in MOTOR_KINDS})
        factors = [c._replace(factor=float(value)) for c, value in chosen.items() if c.kind not in MOTOR_KINDS]
        try:
            return built(robot, self._reading, factors, fittings) if factors or fittings else robot
        except NoMatch as error:
            raise UsageError(str(error).removeprefix("<xml>: ")) from None
        except InvalidRobot as error:
            return Robot(defect=str(error).removeprefix("<xml>: "))
