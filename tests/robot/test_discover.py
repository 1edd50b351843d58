import os

import pytest

from sweeprun.errors import UsageError
from sweeprun.robot.discover import expand
from tests.robot.robot_files import BALL, fragment, mjcf, write

ROBOT = mjcf(tail='<actuator><motor joint="spin"/></actuator>')


@pytest.fixture(autouse=True)
def work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_folder_gives_its_robots_in_natural_order(tmp_path):
    names = ["r10.xml", "R2.XML", "r1.mjcf", "notes.txt", "._r1.xml", "deeper.xml/r.xml"]
    write(tmp_path / "d", dict.fromkeys(names, ROBOT))
    assert expand("d") == ["d/r1.mjcf", "d/R2.XML", "d/r10.xml"]


def test_a_folder_passes_over_fragments_but_not_over_bad_robots(tmp_path):
    fragments = {
        "leg.xml": fragment(BALL).encode("utf-16"),
        "materials.xml": "<mujoco><asset/></mujoco>",
        "common.xml": '<mujoco><include file="materials.xml"/></mujoco>',
        "floor.xml": mjcf('<geom type="plane" size="1 1 1"/>'),
        "base.xml": ROBOT,  # it has no floor, and the scene gives it one
    }
    robots = {
        "scene.xml": '<mujoco><include file="base.xml"/><include file="./floor.xml"/></mujoco>',
        "passive.xml": mjcf(),
        "empty.xml": "",
        "bare.xml": "<mujoco/>",
        "half.xml": "<mujoco><asset>",
        "arm.xml": "<robot/>",
    }
    write(tmp_path / "d", fragments | robots)
    os.mkfifo("d/pipe.xml")
    os.symlink("gone", "d/dangling.xml")
    assert expand("d") == sorted(f"d/{name}" for name in [*robots, "pipe.xml", "dangling.xml"])


def test_a_path_that_exists_is_never_globbed(tmp_path):
    write(tmp_path, {"r[1].xml": ROBOT, "r1.xml": ROBOT})
    assert expand("r[1].xml") == ["r[1].xml"]
    assert expand("r[12].xml") == ["r1.xml"]


def test_globs_reach_any_depth_and_survive_symlink_loops(tmp_path):
    write(tmp_path, {"a.xml": ROBOT, "d/b.xml": ROBOT, "d/[e]/c.xml": ROBOT, "d/README": ""})
    os.symlink(".", "d/here")
    os.symlink("..", "d/[e]/up")
    assert expand("**/*.xml") == ["a.xml", "d/[e]/c.xml", "d/b.xml"]
    assert expand("d/**") == ["d/[e]/c.xml", "d/b.xml"]
    assert expand(f"{tmp_path}/**/c.xml") == [f"{tmp_path}/d/[e]/c.xml"]
    assert expand("?/") == ["d/b.xml"]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("*.mjcf", "matches no files"),
        ("gone.xml", "no such file"),
        ("", "no such file"),
        ("d", "holds no robots"),
        ("a\0*", "no possible path"),
    ],
)
def test_finding_nothing_is_a_usage_error(tmp_path, argument, expected):
    write(tmp_path, {"d/leg.xml": fragment(BALL)})
    with pytest.raises(UsageError, match=expected):
        expand(argument)
