"""Small robot files for the tests of this folder, and the way from a snapshot to a compiled model."""

import struct
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import mujoco
import numpy as np
import pytest

from sweeprun.errors import InvalidRobot
from sweeprun.robot.load import load_model
from sweeprun.robot.origins import in_users_terms
from sweeprun.robot.snapshot import Snapshot, take_snapshot
from sweeprun.robot.source import as_robot

BALL = '<body name="ball"><joint name="spin"/><geom size="0.1" mass="2"/></body>'
MESH_BODY = '<body name="part"><geom type="mesh" mesh="part"/></body>'


def mjcf(world: str = BALL, head: str = "", tail: str = "") -> str:
    """`head` is on line 2, and `world` starts on line 4."""
    return f"<mujoco>\n{head}\n<worldbody>\n{world}\n</worldbody>\n{tail}\n</mujoco>\n"


def fragment(inner: str) -> str:
    return f"<mujocoinclude>\n{inner}\n</mujocoinclude>\n"


def tetrahedron(edge: float = 1.0) -> str:
    """An OBJ mesh of mass 1000 * edge**3 / 6."""
    return f"v 0 0 0\nv {edge} 0 0\nv 0 {edge} 0\nv 0 0 {edge}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def png(shade: int) -> bytes:
    """A grey image of 2 by 2 pixels."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 2, 2, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes([0, shade, 0, 0, 255, shade]))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def write(folder: Path, files: Mapping[str, str | bytes]) -> Path:
    """Returns the path of the first file."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder / next(iter(files))


def snapshot_of(robot: object) -> Snapshot:
    return take_snapshot(as_robot(robot))


def compile_snapshot(snapshot: Snapshot) -> mujoco.MjModel:
    assert all(".." not in path.split("/") and not path.startswith("/") for path in snapshot.files)
    assert snapshot.main_file.split("/")[-1] == "robot.xml"
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), {path: content.data for path, content in snapshot.files.items()})
        try:
            return load_model(Path(folder, snapshot.main_file), Path(folder))
        except InvalidRobot as error:
            assert folder not in str(error)
            raise InvalidRobot(in_users_terms(str(error), snapshot.origins)) from None


def model_of(robot: object) -> mujoco.MjModel:
    return compile_snapshot(snapshot_of(robot))


def reason_for(robot: object) -> str:
    with pytest.raises(InvalidRobot) as caught:
        model_of(robot)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def assert_same_model(actual: mujoco.MjModel, expected: mujoco.MjModel) -> None:
    """Every array is equal bit for bit, but for where the asset files lay."""
    for name in dir(expected):
        if isinstance(getattr(expected, name), np.ndarray) and "path" not in name and name[0] != "_":
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)
    assert actual.opt == expected.opt
    assert actual.names == expected.names


def posed(model: mujoco.MjModel, bend: float = 0.0) -> mujoco.MjData:
    """The model at rest, with `bend` radians added to every hinge."""
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]] += bend
    mujoco.mj_fwdPosition(model, data)
    return data
