"""Writes a caller's `mujoco.MjSpec` as MJCF."""

import itertools
import os
import posixpath
import warnings
from typing import Any

from sweeprun.errors import InvalidRobot

# For each kind of asset: the spec's list, the compiler's folder for it, and the model's path table.
_ASSET_KINDS = (
    ("meshes", "meshdir", "mesh_pathadr"),
    ("hfields", "meshdir", "hfield_pathadr"),
    ("skins", "meshdir", "skin_pathadr"),
    ("textures", "texturedir", "tex_pathadr"),
)


def serialise(spec: Any) -> tuple[str, dict[str, bytes]]:
    """The spec's MJCF and in-memory assets. The spec itself is left as it was."""
    from sweeprun import compat  # whoever holds a spec has imported MuJoCo

    try:
        copy, assets = spec.copy(), dict(spec.assets)
        compat.save_as_written(copy)
        if compat.saves_as_written(copy):
            _pin_attached_assets(copy, assets)
        else:
            _require_distinct_files(copy)
        return copy.to_xml(), assets
    except Exception as error:  # MuJoCo's own error types share no narrower base
        cause = " ".join(str(error).split()).rstrip(".")
        raise InvalidRobot(f"MuJoCo cannot write this MjSpec as MJCF: {cause}. Correct the spec.") from error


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
