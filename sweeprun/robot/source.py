"""`Robot`: where a robot's MJCF comes from, and what its run should be called and given."""

from __future__ import annotations

import itertools
import os
import posixpath
import re
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from sweeprun.encoding import to_text
from sweeprun.errors import UsageError
from sweeprun.robot.address import address_of

PathLike = str | os.PathLike[str]
# For each kind of asset: the spec's list, the compiler's folder for it, and the model's path table.
_ASSET_KINDS = (
    ("meshes", "meshdir", "mesh_pathadr"),
    ("hfields", "meshdir", "hfield_pathadr"),
    ("skins", "meshdir", "skin_pathadr"),
    ("textures", "texturedir", "tex_pathadr"),
)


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
            text = to_text(text)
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
            text, assets = _serialise(spec)
        except Exception as error:  # MuJoCo's own error types share no narrower base
            cause = " ".join(str(error).split()).rstrip(".")
            defect = f"MuJoCo cannot write this MjSpec as MJCF: {cause}. Correct the spec."
            return cls(defect=defect, name=name, base_dir=folder, tags=tags or {}, settings=settings)
        return cls(xml=text, name=name, base_dir=folder, assets=assets, tags=tags or {}, settings=settings)

    def read_with(self, settings: Mapping[str, Any]) -> Robot:
        """Its own settings go over these."""
        return replace(self, settings={**settings, **self.settings})


def is_xml_text(text: str) -> bool:
    """And so no path or name."""
    return text.lstrip("\ufeff \t\r\n").startswith("<")


def as_robot(value: object) -> Robot:
    """A Robot from any of the forms that the API accepts."""
    if isinstance(value, Robot):
        return value
    if isinstance(value, str) and is_xml_text(value):
        return Robot.from_xml(value)
    if isinstance(value, str | os.PathLike):
        return Robot.from_path(value)
    if _is_spec(value):
        return Robot.from_spec(value)
    raise UsageError(f"a robot is a path, MJCF text, a mujoco.MjSpec or a sweeprun.Robot, not {type(value).__name__}.")


def label_of(robot: Robot) -> str:
    """The record's `robot`: the path as given."""
    return robot.path or robot.name or "<xml>"


def stem_of(path: PathLike) -> str:
    """dog, of dog.xml or of dog.urdf.xacro."""
    return re.sub(r"(?i)\.(urdf|xacro)$", "", PurePath(path).stem)


def _is_spec(value: object) -> bool:
    # Whoever holds a spec has imported mujoco already; nobody else should have to.
    return isinstance(value, getattr(sys.modules.get("mujoco"), "MjSpec", ()))


def _path_text(path: PathLike) -> str:
    try:
        return os.fsdecode(path)
    except TypeError:
        raise UsageError(f"expected a path, not {type(path).__name__}.") from None


def _absolute(folder: str) -> str:
    # A name with a NUL is impossible, and reading the robot will say so.
    if folder.startswith("~") and "\0" not in folder and not os.path.isdir(folder):
        folder = os.path.expanduser(folder)
    try:
        plain = os.path.abspath(folder)
        # After a symlink, ".." leads somewhere else than the text suggests.
        if ".." in folder and os.path.isdir(folder) and os.path.realpath(folder) != os.path.realpath(plain):
            return os.path.realpath(folder)
        return plain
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


def _serialise(spec: Any) -> tuple[str, dict[str, bytes]]:
    """The spec's MJCF and in-memory assets. The spec itself is left as it was."""
    from sweeprun import compat  # whoever holds a spec has imported MuJoCo

    copy, assets = spec.copy(), dict(spec.assets)
    compat.save_as_written(copy)
    if compat.saves_as_written(copy):
        _pin_attached_assets(copy, assets)
    else:
        _require_distinct_files(copy)
    return copy.to_xml(), assets


def _require_distinct_files(spec: Any) -> None:
    """Where the folders of attached specs cannot be told, one spec's asset would stand in for another's."""
    files = [(asset.name, asset.file) for kind, _, _ in _ASSET_KINDS for asset in getattr(spec, kind) if asset.file]
    for (name, file), (other, same) in itertools.combinations(files, 2):
        if file == same and name != other and (name.endswith(other) or other.endswith(name)):
            raise ValueError(f"two attached specs each have a file named {file}, and this MuJoCo would mix them up")


def _pin_attached_assets(spec: Any, assets: dict[str, bytes]) -> None:
    """Attached specs keep their own folders, which saved MJCF forgets: name their files in full."""
    model = None
    in_memory = {posixpath.basename(name).lower() for name in assets}
    for kind, folder, path_table in _ASSET_KINDS:
        for index, asset in enumerate(getattr(spec, kind)):
            if not asset.file or os.path.isabs(asset.file) or not _is_attached(asset, spec):
                continue
            if posixpath.basename(asset.file).lower() in in_memory:
                asset.file = posixpath.join(getattr(asset.compiler, folder), asset.file)
                continue
            # Only a compiled model tells which folder an attached spec came from.
            model = model or _compile_keeping_assets(spec)
            path = model.paths[getattr(model, path_table)[index] :].partition(b"\0")[0]
            asset.file = os.path.abspath(os.fsdecode(path))


def _is_attached(asset: Any, spec: Any) -> bool:
    """Whether the asset has compiler settings of its own: then it does not see a change to the spec's."""
    before = asset.compiler.usethread
    spec.compiler.usethread ^= True
    attached = bool(asset.compiler.usethread == before)
    spec.compiler.usethread ^= True
    return attached


def _compile_keeping_assets(spec: Any) -> Any:
    copy = spec.copy()
    copy.compiler.discardvisual = False
    with warnings.catch_warnings(action="ignore"):
        return copy.compile()
