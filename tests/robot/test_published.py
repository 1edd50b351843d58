import mujoco
import pytest

from sweeprun.robot.snapshot import published_files
from sweeprun.robot.source import Robot
from tests.robot.robot_files import BALL, assert_same_model, mjcf, model_of, png, tetrahedron, write

DISCARD = '<compiler discardvisual="true"/>'
VISUAL = '<body>{}<joint/><geom size="1"/><geom type="mesh" mesh="{}" contype="0" conaffinity="0"/></body>'
INERTIAL = '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
FILES = {
    **dict.fromkeys(("private.png", "used.png"), png(1)),
    **dict.fromkeys(("private.obj", "used.obj"), tetrahedron()),
    "private.xml": mjcf(),
    "used.xml": mjcf(BALL, '<asset><texture type="2d" file="private.png"/></asset>'),
}


def assets(text):
    return f"<asset>{text}</asset>"


CASES = {
    "a discarded visual": mjcf(VISUAL.format(INERTIAL, "private"), DISCARD + assets('<mesh file="../private.obj"/>')),
    "a discarded visual that gives its body mass": mjcf(
        VISUAL.format("", "used"), DISCARD + assets('<mesh file="../used.obj"/>')
    ),
    "an attached model's discarded texture": mjcf(
        '<attach model="a" body="ball" prefix="a"/>', DISCARD + assets('<model name="a" file="../used.xml"/>')
    ),
    "a model that is not attached": mjcf(head=assets('<model name="a" file="../private.xml"/>')),
    "a built-in texture": mjcf(
        head=assets('<texture type="2d" builtin="flat" width="2" height="2" file="../private.png"/>')
    ),
    "a face beside a whole cube": mjcf(
        head=assets('<texture type="skybox" file="../used.png" fileup="../private.png"/>')
    ),
    "a grid": mjcf('<flexcomp name="f" count="2 2 1" dim="2" file="../private.obj"><edge equality="true"/></flexcomp>'),
}


@pytest.mark.parametrize("name", CASES)
def test_only_what_the_compiled_model_read_is_published(tmp_path, name):
    path = write(tmp_path, {"robot/r.xml": CASES[name], **FILES})
    files = published_files(Robot.from_path(path), "robot.xml")
    assert not [each for each in files if "private" in each]
    copy = write(tmp_path / "far" / "away", files)
    for published in (mujoco.MjModel.from_xml_path(str(copy)), model_of(copy)):
        assert_same_model(published, mujoco.MjModel.from_xml_path(str(path)))
