import mujoco
import pytest

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.upgrade import upgrade_file
from tests.robot.robot_files import assert_same_model, fragment, mjcf, model_of, tetrahedron, write

LEG = '<body pos="1 0 1"><geom type="mesh" mesh="part" pos="1 0 0.5"/></body>'
HEAD = '<compiler coordinate="global" meshdir="m"/><!-- by hand --><include file="../lib/assets.xml"/>'
LIBRARY = {
    "lib/assets.xml": fragment('<asset><include file="mesh.xml"/></asset>'),
    "lib/mesh.xml": fragment('<mesh file="part.obj"/>'),
    "a/m/part.obj": tetrahedron(),
    "a/leg.xml": fragment(LEG),
}


def old_robot(folder, leg=LEG):
    return write(folder, {"a/old.xml": mjcf(f'<body pos="0 0 2">{leg}</body>', HEAD)} | LIBRARY)


@pytest.mark.parametrize("leg", [LEG, '<include file="leg.xml"/>'])
@pytest.mark.parametrize("name", ["a/new.xml", "b/new.xml", "far/a way/new.xml"])
def test_the_result_loads_from_where_it_is_written(tmp_path, leg, name):
    old = old_robot(tmp_path, leg)
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    notices = upgrade_file(old, tmp_path / name)
    assert len(notices) == 1
    assert_same_model(mujoco.MjModel.from_xml_path(str(tmp_path / name)), model_of(old))
    assert "<!-- by hand -->" in (tmp_path / name).read_text()
    assert {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*") if path != tmp_path / name} == before


def test_includes_that_still_work_are_kept(tmp_path):
    upgrade_file(old_robot(tmp_path), tmp_path / "a/new.xml")
    assert '<include file="../lib/assets.xml"/>' in (tmp_path / "a/new.xml").read_text()


@pytest.mark.parametrize("name", ["a/old.xml", "lib/mesh.xml", "a/m/part.obj", "link.xml", "lib", "a/leg.xml/new.xml"])
def test_the_old_robots_files_are_never_overwritten(tmp_path, name):
    old = old_robot(tmp_path)
    (tmp_path / "link.xml").symlink_to(old)
    with pytest.raises(UsageError):
        upgrade_file(old, tmp_path / name)


def test_nothing_is_written_for_a_robot_that_cannot_be_upgraded(tmp_path):
    with pytest.raises(InvalidRobot, match="half"):
        upgrade_file(old_robot(tmp_path, '<body pos="half 0 0"/>'), tmp_path / "new.xml")
    assert not (tmp_path / "new.xml").exists()
