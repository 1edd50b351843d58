import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.robot.robot_files import (
    MESH_BODY,
    compile_snapshot,
    fragment,
    mjcf,
    model_of,
    posed,
    reason_for,
    snapshot_of,
    tetrahedron,
    write,
)

GLOBAL = '<compiler coordinate="global"/>'


def numbers(count, bound=200):
    return st.lists(st.integers(-bound, bound).map(lambda n: n / 100), min_size=count, max_size=count)


def attribute(name, values):
    return values.map(lambda row: f'{name}="{" ".join(map(str, row))}"')


directions = numbers(3).filter(any)
positions = attribute("pos", numbers(3))
orientations = st.one_of(
    st.just(""),
    attribute("quat", numbers(4).filter(any)),
    attribute("euler", numbers(3, 18000)),
    attribute("zaxis", directions),
    attribute("axisangle", st.builds(list.__add__, directions, numbers(1, 18000))),
    attribute("xyaxes", numbers(6).filter(lambda v: np.linalg.norm(np.cross(v[:3], v[3:])) > 0.01)),
)
poses = st.builds("{} {}".format, positions, orientations)
placements = poses | attribute("fromto", numbers(6).filter(lambda v: v[:3] != v[3:]))
shapes = st.sampled_from(["capsule", "cylinder", "box", "ellipsoid"])
inertias = st.just('fullinertia="2 2.2 2.5 .1 .2 -.3"') | orientations.map('diaginertia="2 2.5 3" {}'.format)
parts = st.builds(
    """<inertial mass="2" {} {}/><joint {} {}/><geom type="{}" size=".1 .2 .3" {}/><site type="box" {}/>
    <camera {}/><light {} {}/>""".format,
    *(positions, inertias, positions, attribute("axis", directions), shapes, placements, placements),
    *(poses, positions, attribute("dir", directions)),
)
units = st.builds(
    '<compiler angle="{}" eulerseq="{}"/>'.format,
    st.sampled_from(["degree", "radian"]),
    st.text("xyzXYZ", min_size=3, max_size=3),
)


def assert_same_in_the_world(actual, expected, bend):
    ours, theirs = posed(actual, bend), posed(expected, bend)
    fields = "xipos xanchor xaxis geom_xpos geom_xmat site_xpos site_xmat cam_xpos cam_xmat light_xpos light_xdir"
    for field in fields.split():
        assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-7, err_msg=field)
    assert_allclose(ours.M, theirs.M, atol=1e-4)
    assert_allclose(actual.geom_size[:, :2], expected.geom_size[:, :2], atol=1e-9)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(units, st.lists(st.tuples(poses, parts), min_size=1, max_size=3))
def test_an_upgraded_chain_moves_like_one_whose_bodies_all_sit_at_the_origin(units, links):
    # With every body frame at the origin, local and global are the same thing: MuJoCo is the oracle.
    closing = "</body>" * len(links)
    old = mjcf("".join(f"<body {pose}>{inner}" for pose, inner in links) + closing, units + GLOBAL)
    expected = mujoco.MjModel.from_xml_string(mjcf("".join(f"<body>{i}" for _, i in links) + closing, units))
    snapshot = snapshot_of(old)
    actual = compile_snapshot(snapshot)
    for bend in (0.0, 0.3):
        assert_same_in_the_world(actual, expected, bend)
    upgraded = snapshot.files[snapshot.main_file].data.decode()
    assert upgraded.count("\n") == old.count("\n")
    assert (snapshot_of(upgraded).digest, snapshot_of(upgraded).notices) == (snapshot.digest, ())


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(poses, poses, placements, positions, attribute("axis", directions))
def test_placements_inherited_from_default_classes_are_global_too(upper, lower, placement, anchor, axis):
    defaults = f"""<default><joint {anchor}/><geom size=".1 .2 .3"/><default class="limb"><joint {axis}/>
        <default class="shell"><geom type="box" {placement}/></default></default></default>"""
    chain = '<body childclass="limb" {}><joint/><geom class="shell"/><body {}><joint/><geom/></body></body>'
    expected = mujoco.MjModel.from_xml_string(mjcf(chain.format("", ""), defaults))
    assert_same_in_the_world(model_of(mjcf(chain.format(upper, lower), GLOBAL + defaults)), expected, 0.3)


def test_includes_are_converted_in_the_body_that_includes_them(tmp_path):
    files = {
        "r.xml": mjcf('<body pos="0 0 2"><include file="leg.xml"/></body>', '<include file="old.xml"/>'),
        "old.xml": fragment(GLOBAL),
        "leg.xml": fragment('<body pos="1 0 1"><geom size=".1" pos="1 0 0.5"/></body>'),
    }
    snapshot = snapshot_of(write(tmp_path, files))
    assert_allclose(posed(compile_snapshot(snapshot)).geom_xpos, [[1, 0, 0.5]])
    assert len(snapshot.notices) == 1
    assert (tmp_path / "leg.xml").read_text() == files["leg.xml"]


def test_a_body_without_pos_lies_at_its_centre_of_mass():
    geoms = '<geom size=".1" pos="1 2 3"/><geom type="capsule" size=".2" fromto="0 0 1 1 0 1"/>'
    model = model_of(mjcf(f"<body><freejoint/>{geoms}</body>", GLOBAL))
    assert_allclose(model.body_ipos[1], 0, atol=1e-12)
    assert_allclose(posed(model).geom_xpos, [[1, 2, 3], [0.5, 0, 1]], atol=1e-12)


def test_equality_anchors_were_global():
    bodies = """<body name="a" pos="1 0 0" euler="0 0 90"><freejoint/><geom size=".1"/></body>
        <body name="b" pos="0 2 0"><freejoint/><geom size=".1"/></body>"""
    link = 'body1="a" body2="b" anchor="5 6 7"'
    model = model_of(mjcf(bodies, GLOBAL, f"<equality><connect {link}/><weld {link}/></equality>"))
    assert_allclose(model.eq_data[:, :6], [[6, -4, 7, 5, 4, 7], [5, 4, 7, 6, -4, 7]], atol=1e-12)


@pytest.mark.parametrize(
    ("world", "expected"),
    [
        ('<body pos="half 0 0.1"/>', 'line 4: <body pos="half 0 0.1">: it must be plain numbers'),
        ('<body pos="1 2"/>', "it needs 3 numbers and has 2"),
        ('<body pos="1e999 0 0"/>', "it must be plain numbers"),
        ('<geom zaxis="0 0 0"/>', '<geom zaxis="0 0 0">: it gives no direction'),
        ('<geom euler="1 2 3" quat="1 0 0 0"/>', "both give the orientation"),
        ('<geom class="nope"/>', 'no default class "nope"'),
        ("<body><site/></body>", "has no pos, and no mass"),
        ('<composite type="rope"/>', "<composite> cannot be converted"),
        (
            '<body><joint name="j" type="ball"/><geom size="1"/><geom size="2"/></body>',
            "<motor> depends on them",
        ),
    ],
)
def test_what_cannot_be_converted_faithfully_is_invalid(world, expected):
    reason = reason_for(mjcf(world, GLOBAL, '<actuator><motor joint="j"/></actuator>'))
    assert expected in reason
    assert "local" not in reason


@pytest.mark.parametrize("compiler", ["", '<compiler discardvisual="true" inertiafromgeom="true"/>'])
@pytest.mark.parametrize(
    ("mode", "touching"), [("predefined", {"listed"}), ("dynamic", {"free"}), ("all", {"listed", "free"})]
)
def test_each_collision_mode_keeps_its_meaning(mode, touching, compiler):
    world = """<geom name="floor" type="plane" size="9 9 1"/>
        <body pos="1 0 0"><freejoint/><geom name="listed" size=".1" contype="2" conaffinity="2"/></body>
        <body pos="2 0 0"><freejoint/><geom name="free" size=".1" contype="1"/></body>"""
    pairs = '<contact><pair geom1="floor"\ngeom2="listed"/></contact>'
    model = model_of(mjcf(world, f'{compiler}<option collision="{mode}"/>', pairs))
    assert {model.geom(contact.geom2).name for contact in posed(model).contact} == touching


def test_retired_settings_get_their_successors(tmp_path):
    head = """<compiler convexhull="true" exactmeshinertia="true"/><asset><mesh file="part.obj"/></asset>
        <option apirate="50" mpr_iterations="7" mpr_tolerance="0.5">
        <flag passive="disable" sensornoise="enable"/></option>
        <default class="base"><geom density="600"/></default>"""
    text = mjcf(MESH_BODY.replace("<geom", '<geom class="base"'), head)
    snapshot = snapshot_of(write(tmp_path, {"r.xml": text, "part.obj": tetrahedron()}))
    model = compile_snapshot(snapshot)
    assert (model.opt.ccd_iterations, model.opt.ccd_tolerance) == (7, 0.5)
    assert model.opt.disableflags == mujoco.mjtDisableBit.mjDSBL_SPRING | mujoco.mjtDisableBit.mjDSBL_DAMPER
    assert model.body_mass[1] == pytest.approx(100)
    assert b'inertia="exact"' in snapshot.files[snapshot.main_file].data
    assert len(snapshot.notices) == 8
