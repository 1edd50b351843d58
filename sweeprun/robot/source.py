"""`Robot`: where a robot's MJCF comes from, and what its run should be called and given."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sweeprun.encoding import to_utf8
from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.address import address_of
from sweeprun.robot.spec import serialise

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Robot:
    """One body to score. Build it with `from_path`, `from_xml` or `from_spec`.

    Nothing is read until the robot is submitted. `base_dir` is the folder that its relative paths
    start from; it is fixed here, so a later change of working directory does no harm.
    """

    path: str | None = None
    xml: str | None = field(default=None, repr=False)
    name: str | None = None
    base_dir: str | None = None
    assets: Mapping[str, bytes] = field(default_factory=dict, repr=False, hash=False)
    tags: Mapping[str, Any] = field(default_factory=dict, hash=False)
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # Why there is no MJCF. It is reported with the results, so one bad body does not stop a search.
    defect: str | None = None
    is_built: bool = False  # it has been made from another file, with its motors
    notices: tuple[str, ...] = ()  # what was repaired then

    def __post_init__(self) -> None:
        if [self.path, self.xml, self.defect].count(None) != 2:
            raise UsageError("a Robot needs either a path or XML text. Use Robot.from_path or Robot.from_xml.")
        folder = os.path.dirname(self.path or "") if self.base_dir is None else self.base_dir
        object.__setattr__(self, "base_dir", _absolute(folder))
        object.__setattr__(self, "assets", _checked_assets(self.assets))
        object.__setattr__(self, "tags", dict(self.tags))
        object.__setattr__(self, "settings", dict(self.settings))

    @classmethod
    def from_path(
        cls, path: PathLike, *, name: str | None = None, tags: Mapping[str, Any] | None = None, **settings: Any
    ) -> Robot:
        """The robot in an MJCF or URDF file. Further keywords override the sweep's settings for it."""
        return cls(path=_path_text(path), name=name, tags=tags or {}, settings=settings)

    @classmethod
    def from_xml(
        cls,
        text: str | bytes,
        *,
        name: str | None = None,
        base_dir: PathLike | None = None,
        assets: Mapping[str, bytes] | None = None,
        tags: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Robot:
        """The robot in MJCF text. Its files are looked for in `assets`, then from `base_dir`."""
        if isinstance(text, bytes):
            text = to_utf8(text).decode()
        if not isinstance(text, str):
            raise UsageError(f"Robot.from_xml takes MJCF text, not {type(text).__name__}.")
        folder = None if base_dir is None else _path_text(base_dir)
        return cls(xml=text, name=name, base_dir=folder, assets=assets or {}, tags=tags or {}, settings=settings)

    @classmethod
    def from_spec(
        cls,
        spec: Any,
        *,
        name: str | None = None,
        base_dir: PathLike | None = None,
        tags: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Robot:
        """A `mujoco.MjSpec` as it is now, at full precision. The caller may go on changing it."""
        if not _is_spec(spec):
            raise UsageError(f"Robot.from_spec takes a mujoco.MjSpec, not {type(spec).__name__}.")
        folder = spec.modelfiledir if base_dir is None else _path_text(base_dir)
        try:
            text, assets = serialise(spec)
        except InvalidRobot as error:
            return cls(defect=str(error), name=name, base_dir=folder, tags=tags or {}, settings=settings)
        return cls(xml=text, name=name, base_dir=folder, assets=assets, tags=tags or {}, settings=settings)


def as_robot(value: object) -> Robot:
    """A Robot from any of the forms that the API accepts."""
    if isinstance(value, Robot):
        return value
    if isinstance(value, str) and value.lstrip("\ufeff \t\r\n").startswith("<"):
        return Robot.from_xml(value)
    if isinstance(value, str | os.PathLike):
        return Robot.from_path(value)
    if _is_spec(value):
        return Robot.from_spec(value)
    raise UsageError(f"a robot is a path, MJCF text, a mujoco.MjSpec or a sweeprun.Robot, not {type(value).__name__}.")


def label_of(robot: Robot) -> str:
    """The record's `robot`: the path as given."""
    return robot.path or robot.name or "<xml>"


def _is_spec(value: object) -> bool:
    # Whoever holds a spec has imported mujoco already; nobody else should have to.
    return isinstance(value, getattr(sys.modules.get("mujoco"), "MjSpec", ()))


def _path_text(path: PathLike) -> str:
    try:
        return os.fsdecode(path)
    except TypeError:
        raise UsageError(f"expected a path, not {type(path).__name__}.") from None


def _absolute(folder: str) -> str:
    try:
        if folder.startswith("~") and not os.path.isdir(folder):
            folder = os.path.expanduser(folder)
        # After a symlink, ".." leads somewhere else than the text suggests.
        if ".." in folder and not os.path.samefile(folder, os.path.abspath(folder)):
            return os.path.realpath(folder)
    except OSError:
        if os.path.isdir(folder):
            return os.path.realpath(folder)
    except ValueError:
        pass  # an impossible name: reading the robot will say so
    try:
        return os.path.abspath(folder)
    except FileNotFoundError:
        raise UsageError("the working directory no longer exists. Change to one that does.") from None


def _checked_assets(assets: Mapping[str, bytes]) -> dict[str, bytes]:
    checked = {}
    for name, data in assets.items():
        if not isinstance(data, bytes | bytearray | memoryview | str):
            raise UsageError(f"asset {name!r} must be the file's bytes, not {type(data).__name__}.")
        if os.path.basename(address_of(_path_text(name))) in ("", ".", ".."):
            raise UsageError(f"asset {name!r} needs a file name.")
        checked[_path_text(name)] = data.encode("utf-8", "replace") if isinstance(data, str) else bytes(data)
    return checked
