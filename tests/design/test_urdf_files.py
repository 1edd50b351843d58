"""A URDF's meshes and xacro, as they arrive."""

import re

import numpy as np
import pytest
import trimesh

from sweeprun import Robot
from sweeprun.design.workshop import built, files_read
from sweeprun.errors import InvalidRobot
from sweeprun.robot.discover import expand
from sweeprun.robot.reading import Reading
from sweeprun.store.atomic import write_files
from tests.design.models import PUP, compiled

BOX = trimesh.creation.box((0.4, 0.16, 0.1))
STL, TEXT = (BOX.export(file_type=kind) for kind in ("stl", "stl_ascii"))
OTHER = trimesh.creation.box((0.3, 0.16, 0.1)).export(file_type="stl")
IN_MM = (
    trimesh.creation.box((400, 160, 100)).export(file_type="dae").replace(b"</asset>", b'<unit meter="1E-03"/></asset>')
)
PACKAGE = b"<package><name>%s</name></package>"


def with_mesh(name):
    return PUP.replace('<box size="0.4 0.16 0.1"/>', f'<mesh filename="{name}"/>').encode()


def load(folder, files):
    """The first is the robot."""
    write_files(folder, files)
    return built(Robot.from_path(folder / next(iter(files))), Reading())


def length_of(robot):
    return np.ptp(compiled(robot).mesh_vert, axis=0).max()


@pytest.mark.parametrize(
    "name",
    [
        "package://pup/meshes/t.stl",
        "package://Pup/Meshes/T.STL",
        r"package://meshes\t.stl",
        r"..\meshes\t.stl",
        r"C:\Users\ann\pup\meshes\t.stl",
        "file:///home/ann/ws/src/pup/meshes/t.stl",
        "$(find pup)/meshes/t.stl",
        "package:///t.stl",
        "t.stl",
        "package://pup/meshes/%74.stl",
    ],
)
def test_a_copied_package_has_its_own_mesh_however_that_is_named(tmp_path, name):
    files = {"copy/urdf/r.URDF": with_mesh(name), "copy/meshes/t.stl": STL, "pup/meshes/t.stl": OTHER}
    assert length_of(load(tmp_path, files)) == pytest.approx(0.4)


def test_another_package_is_found_by_its_own_name(tmp_path):
    files = {"sim/urdf/r.urdf": with_mesh("package://parts/t.stl"), "sim/package.xml": PACKAGE % b"sim"}
    files |= {"sim/t.stl": OTHER, "parts-main/t.stl": STL, "parts-main/package.xml": PACKAGE % b"parts"}
    assert length_of(load(tmp_path, files)) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.stl", STL + bytes(2)),
        ("t.stl", b"solid" + STL[5:]),
        ("t.stl", TEXT.replace("solid", "solid Pi\xe8ce").upper().encode("latin-1")),
        ("t.obj", b"# Pi\xe8ce\n" + BOX.export(file_type="obj").encode()),
        ("t.DAE", IN_MM),
        ("t.stl", BOX.subdivide_to_size(0.008).export(file_type="stl")),
    ],
    ids=["padded", "binary that begins as text", "accent", "obj", "unit", "large"],
)
def test_a_mesh_is_read_as_its_exporter_wrote_it(tmp_path, name, data):
    assert length_of(load(tmp_path, {"r.urdf": with_mesh(name), name: data})) == pytest.approx(0.4)


def test_an_empty_mesh_is_named(tmp_path):
    assert (
        "no triangles is left out: t.stl"
        in load(tmp_path, {"r.urdf": with_mesh("t.stl"), "t.stl": bytes(84)}).notices[0]
    )


def test_a_sheet_collides(tmp_path):
    sheet = trimesh.Trimesh([(0, 0, 0), (0.1, 0, 0), (0, 0.1, 0)], [(0, 1, 2)]).export(file_type="stl")
    assert compiled(load(tmp_path, {"r.urdf": with_mesh("t.stl"), "t.stl": sheet})).nmesh == 1


@pytest.mark.parametrize(("data", "cause"), [(STL[:200], "cut short"), (b"version https://git-lfs", "git lfs pull")])
def test_a_collision_mesh_that_is_no_mesh_is_refused(tmp_path, data, cause):
    with pytest.raises(InvalidRobot, match=rf"r.urdf, line \d+: .*{cause}"):
        load(tmp_path, {"r.urdf": with_mesh("t.stl"), "t.stl": data})


def xacro(top, mass="${mass}"):
    return PUP.replace('value="4.4"', f'value="{mass}"').replace("<link", top + "<link", 1).encode()


INCLUDE = '<xacro:include filename="$(find pup)/urdf/sizes.xacro"/>'
SIZES = """<robot><!-- caf\xe9 -- --><xacro:arg name="load" default="2"/>
<xacro:property name="mass" value="${xacro.load_yaml('../sizes.yaml')['trunk'] + $(arg load)}"/></robot>"""


def test_xacro_is_expanded_and_an_edit_of_its_include_counts(tmp_path):
    files = {"urdf/pup.urdf.xacro": xacro(INCLUDE), "urdf/sizes.xacro": SIZES.encode("utf-16")}
    for trunk in (3, 4):
        robot = load(tmp_path, files | {"sizes.yaml": b"trunk: %d" % trunk})
        assert compiled(robot).body("trunk").mass[0] == trunk + 2 and not robot.notices
    main = tmp_path / "urdf/pup.urdf.xacro"
    assert {*files_read(Robot.from_path(main), Reading())} == {str(tmp_path / each) for each in (*files, "sizes.yaml")}
    (tmp_path / "urdf/leg.xacro").write_text('<robot name="leg"><xacro:macro name="leg"><link/></xacro:macro></robot>')
    assert expand(str(tmp_path)) == expand(f"{tmp_path}/**/*.xacro") == [str(main)]


def test_old_xacro_needs_no_prefixes(tmp_path):
    top = '<property name="m" value="3"/><macro name="weigh" params="kg"><mass value="${kg}"/></macro>'
    top += '<macro name="weight"><inertial><xacro:weigh kg="${m}"/></inertial></macro>'
    text = re.sub("(?s)<inertial>.*?</inertial>", "<weight/>", PUP, count=1).replace("<link", top + "<link", 1).encode()
    assert compiled(load(tmp_path, {"r.xacro": text})).body("trunk").mass[0] == 3


def test_a_camera_from_a_package_that_is_not_there_is_left_out(tmp_path):
    top = '<xacro:include filename="$(find eyes)/lidar.xacro"/><xacro:lidar parent="trunk"/><link name="eye">'
    top += '<collision><geometry><mesh filename="package://eyes/eye.stl"/></geometry></collision></link>'
    top += '<gazebo><plugin name="eye"><topic>$(arg topic)</topic></plugin></gazebo>'
    top += '<joint name="eye" type="fixed"><parent link="trunk"/><child link="eye"/></joint>'
    notices = " ".join(load(tmp_path, {"r.xacro": xacro(top, 4)}).notices)
    assert "is left out: <xacro:lidar>" in notices and "without eye.stl" in notices


def test_an_argument_that_cannot_be_empty_is_the_first_value_that_the_file_knows(tmp_path):
    case = """<xacro:if value="${'$(arg size)' == '%s'}"><xacro:property name="mass" value="%d"/></xacro:if>"""
    robot = load(tmp_path, {"r.xacro": xacro(case % ("small", 3) + case % ("large", 5))})
    assert compiled(robot).body("trunk").mass[0] == 3 and "taken to be 'small': size" in robot.notices[0]


def test_an_argument_with_no_default_is_empty(tmp_path):
    top = '<xacro:arg name="sim"/><xacro:if value="$(arg sim)"><link name="$(arg prefix)"/></xacro:if>'
    assert "no default is empty: sim" in load(tmp_path, {"r.xacro": xacro(top, 4)}).notices[0]
    with pytest.raises(InvalidRobot, match="argument sim has no value"):
        load(tmp_path, {"r.xacro": xacro(top)})


def test_an_empty_string_stays_empty_in_a_name_and_is_false_in_a_condition(tmp_path):
    top = '<xacro:property name="prefix" value=""/><xacro:if value="${prefix}"><link name="stray"/></xacro:if>'
    robot = load(tmp_path, {"r.xacro": xacro(top, 4).replace(b'"trunk"', b'"${prefix}trunk"')})
    assert compiled(robot).body(1).name == "trunk"


def test_a_stale_name_is_matched_with_the_nearest(tmp_path):
    files = {"urdf/r.urdf": with_mesh("package://pup/meshes/trunk_1.stl"), "meshes/trunk.stl": STL}
    with pytest.raises(InvalidRobot, match=r"Did you mean trunk\.stl"):
        load(tmp_path, files)


def test_a_fault_in_xacro_is_refused_where_it_was_written(tmp_path):
    leg = b'<robot>\n<xacro:macro name="leg">\n<link name="trunk"/></xacro:macro></robot>'
    with pytest.raises(InvalidRobot, match=r"r.xacro, line \d+: .*another link .*legs.xacro, line 3"):
        load(tmp_path, {"r.xacro": xacro('<xacro:include filename="legs.xacro"/><xacro:leg/>', 4), "legs.xacro": leg})
    with pytest.raises(InvalidRobot, match=r"lges.xacro is missing. Did you mean legs.xacro"):
        load(tmp_path, {"r.xacro": xacro('<xacro:include filename="lges.xacro"/>', 4)})
    assert load(tmp_path, {"r.xacro": xacro('<xacro:include filename="lges.xacro" optional="true"/>', 4)}).xml


def test_a_missing_include_is_fatal_only_if_it_is_needed(tmp_path):
    assert "missing include is left out" in load(tmp_path, {"r.xacro": xacro(INCLUDE, 4)}).notices[0]
    with pytest.raises(InvalidRobot, match=r"r.xacro: .*'mass' is not defined.*--package pup=DIR"):
        load(tmp_path, {"r.xacro": xacro(INCLUDE)})


@pytest.mark.parametrize(
    ("top", "mass", "cause"),
    [
        ("", "${len('x' * 10**10)}", "cannot be expanded"),
        (
            '<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>',
            1,
            "macro m of r.xacro, it calls or includes itself",
        ),
    ],
)
def test_xacro_that_runs_away_is_stopped(tmp_path, top, mass, cause):
    with pytest.raises(InvalidRobot, match=cause):
        load(tmp_path, {"r.xacro": xacro(top, mass)})
