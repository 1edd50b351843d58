"""Reads a mesh as triangles, and writes it as the STL that MuJoCo reads."""

import io
import re
from functools import lru_cache
from typing import Any

import numpy as np

_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_HEADER = 84
_MOST_SOLID_FACES, _MOST_DRAWN_FACES, _MOST_STL_FACES = 5_000, 20_000, 200_000
_CELLS = 80


def _stl(data: bytes) -> Any:
    """A binary file may begin with "solid" as text does, be padded, or have no count."""
    if b"\0" not in data:
        corners = re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data.lower().replace(b",", b"."))
        if not (corners or b"solid" in data[:_HEADER].lower()):
            raise ValueError("it is no STL file")
        return np.array(corners, float)
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little") or max(0, len(data) - _HEADER) // _FACE.itemsize
    if len(data[_HEADER:]) < count * _FACE.itemsize:
        raise ValueError("it is cut short")
    return np.frombuffer(data[_HEADER:], _FACE, count)["corners"]


def _collada(data: bytes) -> Any:
    """As in ROS, its unit counts and its up_axis does not."""
    from collada import Collada
    from collada.common import DaeBrokenRefError, DaeUnsupportedError

    # A shape whose material is broken would be left out.
    data = re.sub(rb"(?s)<bind_material>.*?</bind_material>", b"", data.lstrip())
    file = Collada(io.BytesIO(data), ignore=[DaeUnsupportedError, DaeBrokenRefError])
    parts = (part for shape in file.scene.objects("geometry") for part in shape.primitives() if len(part))
    faces = [part.triangleset() if hasattr(part, "triangleset") else part for part in parts]
    corners = [part.vertex[part.vertex_index] for part in faces if part.vertex_index.shape[1:] == (3,)]
    return np.concatenate(corners) * (file.assetInfo.unitmeter or 1)


def _any_other(data: bytes, ending: str) -> Any:
    import trimesh  # slow to import

    text = data.decode("utf-8-sig", "replace").encode() if ending == "obj" else data  # its names do not matter
    return trimesh.load_scene(io.BytesIO(text), file_type=ending, skip_materials=True).triangles


@lru_cache(64)
def triangles_in(data: bytes, ending: str) -> Any:
    """Raises whatever its format's reader does."""
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("it is only Git LFS's pointer to the mesh, which `git lfs pull` fetches")
    corners = _stl(data) if ending == "stl" else _collada(data) if ending == "dae" else _any_other(data, ending)
    triangles = np.reshape(corners, (-1, 3, 3)).astype(float)
    return triangles[np.isfinite(triangles).all(axis=(1, 2))]


def _hull(triangles: Any) -> Any:
    from scipy.spatial import ConvexHull  # slow to import

    hull = ConvexHull(triangles.reshape(-1, 3))
    faces = hull.points[hull.simplices]
    is_inward = (np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]) * hull.equations[:, :3]).sum(1) < 0
    return np.where(is_inward[:, None, None], faces[:, ::-1], faces)


def _coarser(triangles: Any, cells: int) -> Any:
    """With its corners on a grid, and without the faces that this makes alike or flat."""
    low = triangles.min(axis=(0, 1))
    cell = (triangles.max(axis=(0, 1)) - low).max() / cells
    places = ((triangles - low) / cell).round()
    corners = np.sort(places.astype(np.int64) @ (cells + 1) ** np.arange(3), axis=1)
    _, kept = np.unique(corners @ (cells + 1) ** np.arange(0, 9, 3), return_index=True)
    faces = low + cell * places[kept[np.diff(corners[kept]).all(axis=1)]]
    return faces if len(faces) <= _MOST_STL_FACES else _coarser(triangles, cells // 2)


@lru_cache(256)
def as_stl(data: bytes, ending: str, *, is_solid: bool) -> bytes:
    """No larger than it need be, since every check and run loads it."""
    triangles = triangles_in(data, ending)
    if not is_solid and len(triangles) > _MOST_DRAWN_FACES:
        triangles = _coarser(triangles, _CELLS)
    points = triangles.reshape(-1, 3)
    spreads, axes = np.linalg.eigh(np.cov(points.T))
    if spreads[0] < 1e-10 * spreads[2]:  # a sheet has no hull, and MuJoCo wants four corners
        triangles = np.concatenate([triangles, triangles[:, ::-1] + 1e-2 * np.sqrt(spreads[2]) * axes[:, 0]])
    if is_solid and len(triangles) > _MOST_SOLID_FACES:
        triangles = _hull(triangles)  # which is all that MuJoCo collides
    faces = np.zeros(len(triangles), _FACE)
    faces["corners"] = triangles
    return bytes(_HEADER - 4) + len(faces).to_bytes(4, "little") + faces.tobytes()
