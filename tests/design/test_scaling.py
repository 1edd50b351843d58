"""Each kind of change against its right value, for each way in which MJCF can say the same."""

import mujoco
import numpy as np
import pytest
import trimesh

from sweeprun import UsageError
from sweeprun.errors import InvalidRobot
from tests.design.models import assert_same, changed, compiled, made, model_of

SHIN = '<geom name="shin" type="capsule" size="0.016" fromto="0 0 0 0 0 -0.16"/>'
MOTOR = '<actuator><motor joint="knee" ctrlrange="-1 1"/></actuator>'
CORD = '<tendon><spatial name="cord" {}><site site="a"/><site site="b"/></spatial></tendon>'
MUSCLE = CORD.format("") + '<actuator><muscle tendon="cord" force="150" lengthrange="0.18 0.3"/></actuator>'
is_mujoco_4 = pytest.mark.skipif(not hasattr(mujoco.MjsActuator, "damping"), reason="this MuJoCo lacks that attribute")


def leg(shin=SHIN, knee="", rest=MOTOR):
    return f"""<mujoco><worldbody><geom type="plane" size="0 0 1"/><body name="trunk" pos="0 0 0.5"><freejoint/>
    <geom type="box" size="0.2 0.05 0.03"/><site name="a"/><body name="shin" pos="0.2 0 0">
    <joint name="knee" axis="0 1 0" {knee}/><site name="b" pos="0 0 -0.1"/>{shin}</body></body></worldbody>
    {rest}</mujoco>"""


def state(xml, *, speed=0, angle=0, effort=0):
    data = mujoco.MjData(model := model_of(xml))
    data.qvel[-1], data.qpos[-1], data.ctrl, data.act = speed, angle, effort, effort
    mujoco.mj_forward(model, data)
    return data


@pytest.mark.parametrize(
    "shin",
    [
        SHIN + '<body pos="0.02 0 0"><site/></body>',
        SHIN + '<body pos="0.02 0 0"><joint/><geom size="0.002"/></body>',
        f'<body name="shell">{SHIN}</body>',
        '<body pos="0 0 -0.08" euler="0 90 0"><geom name="shin" type="capsule" size=".016 .08" zaxis="1 0 0"/></body>',
    ],
)
@pytest.mark.parametrize("pattern", ["shin", "sh*"])
def test_a_link_grows_along_its_shape_whatever_it_carries(shin, pattern):
    longer = changed(leg(shin), ("length", pattern, 1.5))
    assert model_of(longer).geom("shin").size[:2] == pytest.approx([0.016, 0.12])
    assert state(longer).geom("shin").xpos - state(longer).body("shin").xpos == pytest.approx([0, 0, -0.12], abs=1e-6)


@pytest.mark.parametrize(
    ("top", "bottom", "factor", "ends"),
    [
        (0.02, 0.18, 2, [-0.38, -0.02]),  # its caps touch both joints
        (0.02, 0.2, 2, [-0.4, -0.02]),
        (0.015, 0.175, 2, [-0.375, -0.02]),  # a gap that the file has grows no wider
        (0.005, 0.1, 2, [-0.2, -0.01]),  # it holds one joint, and never reached the other
        (0.02, 0.18, 0.5, [-0.09, -0.01]),
    ],
)
def test_a_longer_capsule_still_reaches_its_joints(top, bottom, factor, ends):
    shin = f'<geom name="shin" type="capsule" size="0.02" fromto="0 0 -{top} 0 0 -{bottom}"/>'
    longer = changed(leg(shin + '<body pos="0 0 -0.2"><joint/><geom size="0.01"/></body>'), ("length", "shin", factor))
    shape = model_of(longer).geom("shin")
    assert shape.pos[2] + shape.size[1] * np.array([-1, 1]) == pytest.approx(ends, abs=1e-6)
    assert shape.size[0] == pytest.approx(0.02)


def test_a_welded_foot_moves_out_and_keeps_its_mass():
    foot = '<body name="foot" pos="0 0 -0.16"><geom size="0.02" mass="0.05"/></body>'
    foot = model_of(changed(leg(SHIN + foot), ("length", "shin", 1.5))).body("foot")
    assert foot.pos == pytest.approx([0, 0, -0.24])
    assert foot.mass == pytest.approx(0.05)


def test_mass_reaches_the_shell_of_a_link_that_has_none_itself():
    before = leg(f'<body name="shell">{SHIN}</body>')
    masses = [model_of(xml).body("shell").mass for xml in (before, changed(before, ("mass", "shin", 2)))]
    assert masses[1] == pytest.approx(2 * masses[0], rel=1e-5)


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_mesh_that_lies_diagonally_grows_by_the_factor(tmp_path, mirror):
    bar = trimesh.creation.box((0.02, 0.03, 0.2)).apply_translation((0, 0, -0.1))
    bar.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 4, (0, 1, 0))).export(tmp_path / "bar.stl")
    asset = f'<asset><mesh name="bar" file="bar.stl" scale="{mirror} 1 1"/></asset>'
    (path := tmp_path / "leg.xml").write_text(leg('<geom name="shin" type="mesh" mesh="bar"/>', rest=asset + MOTOR))
    model = compiled(made(path, {"length:shin": 1.3}))
    shin = model.geom("shin")
    assert np.sort(shin.size) == pytest.approx([0.01, 0.015, 0.13], abs=1e-5)
    assert shin.pos == pytest.approx(0.13 * np.array([-mirror, 0, -1]) / 2**0.5, abs=1e-5)


def test_a_level_sole_stays_level():
    sole = '<geom name="shin" type="box" size="0.1 0.04 0.02" pos="0.05 0 -0.03"/>'
    longer = model_of(changed(leg(sole), ("length", "shin", 1.5))).geom("shin")
    assert longer.size == pytest.approx([0.15, 0.04, 0.02])
    assert longer.quat == pytest.approx([1, 0, 0, 0])


def test_a_site_with_two_ends_looks_the_same_way():
    before = leg(SHIN + '<site name="ray" type="capsule" size="0.01" fromto="0 0 0 0 0 -0.1"/>')
    longer = changed(before, ("length", "shin", 1.5))
    assert state(longer).site("ray").xmat == pytest.approx(state(before).site("ray").xmat, abs=1e-5)
    assert model_of(longer).site("ray").size[1] == pytest.approx(0.075)


def test_a_rod_in_a_fluid_keeps_its_drag():
    wet = leg(SHIN.replace("0 0 -0.16", "0.1 0.05 -0.16"), rest=MOTOR + '<option density="4000"/>')
    assert_same(changed(wet, ("size", "*", 1 + 1e-10)), wet)


@pytest.mark.parametrize(
    ("shin", "change", "complaint"),
    [
        ('<geom type="cylinder" size="0.05 0.01" zaxis="0 1 0"/>', "length:shin", "no length"),
        ('<geom size="0.05"/>', "length:shin", "no length"),
        (SHIN + '<body name="imu"/>', "mass:imu", "no mass"),
        (SHIN + '<body><joint name="idle"/><geom size="0.01"/></body>', "torque:idle", "no actuator"),
        (SHIN, "stiffness:*", "no stiffness"),
    ],
)
def test_a_change_that_would_change_nothing_is_refused(tmp_path, shin, change, complaint):
    (path := tmp_path / "leg.xml").write_text(leg(shin))
    with pytest.raises(UsageError, match=complaint):
        made(path, {change: 1.5})


def test_a_wheel_is_left_as_it_is_among_longer_links():
    before = leg('<geom type="cylinder" size="0.05 0.01" zaxis="0 1 0"/>')
    masses = [model_of(xml).body("shin").mass for xml in (before, changed(before, ("length", "*", 1.5)))]
    assert masses[1] == pytest.approx(masses[0], rel=1e-5)


@is_mujoco_4
@pytest.mark.parametrize("pattern", ["*", "knee", "cord"])
def test_torque_scales_a_tendons_limit(pattern):
    drive = """<tendon><fixed name="cord" actuatorfrcrange="-2 2"><joint joint="knee" coef="1"/></fixed></tendon>
    <actuator><motor tendon="cord" ctrlrange="-9 9"/></actuator>"""
    assert state(changed(leg(rest=drive), ("torque", pattern, 2)), effort=9).qfrc_actuator[-1] == pytest.approx(4)


@pytest.mark.parametrize(
    ("kind", "knee", "rest"),
    [
        pytest.param("damping", 'damping="0.1 0.5"', MOTOR.replace("/>", ' damping="0.6"/>'), marks=is_mujoco_4),
        pytest.param("stiffness", 'stiffness="1 2 3"', MOTOR, marks=is_mujoco_4),
        pytest.param(
            "stiffness", "", '<actuator><pid joint="knee" kp="9" ctrlrange="-1 1"/></actuator>', marks=is_mujoco_4
        ),
        *((kind, 'springdamper="0.1 1"', MOTOR) for kind in ("stiffness", "damping")),
        *((kind, "", CORD.format('stiffness="50" damping="2"') + MOTOR) for kind in ("stiffness", "damping")),
        *(
            (kind, "", f'<actuator><{servo} joint="knee" kp="9" dampratio="1" ctrlrange="-1 1"/></actuator>')
            for kind in ("stiffness", "damping")
            for servo in ("position", 'intvelocity actrange="-1 1"')
        ),
    ],
)
def test_a_spring_or_a_damper_doubles_and_leaves_the_other(kind, knee, rest):
    def torques(xml):
        states = state(xml, angle=0.3), state(xml, speed=2)
        return np.array([data.qfrc_passive[-1] + data.qfrc_actuator[-1] for data in states])

    before, factors = leg(knee=knee, rest=rest), np.array((2, 1) if kind == "stiffness" else (1, 2))
    assert torques(before)[factors.argmax()]
    assert torques(changed(before, (kind, "*", 2))) == pytest.approx(torques(before) * factors, rel=1e-4)


@pytest.mark.parametrize("change", [("size", "*", 1.5), ("size", "*", 0.6), ("length", "*", 1.3)])
@pytest.mark.parametrize("effort", [0, 1])
def test_a_muscle_at_rest_pulls_as_it_did(change, effort):
    before = leg(rest=MUSCLE)
    forces = [state(xml, effort=effort).actuator_force for xml in (before, changed(before, change))]
    assert forces[1] == pytest.approx(forces[0], rel=1e-3, abs=1e-6)


@is_mujoco_4
def test_stiffness_reaches_an_orientation_servo():
    before = leg(knee='type="ball"', rest='<actuator><orientation joint="knee" kp="5" ctrlrange="-1 1"/></actuator>')
    torques = [state(xml, angle=0.3).qfrc_actuator[-1] for xml in (before, changed(before, ("stiffness", "knee", 2)))]
    assert torques[1] / torques[0] == pytest.approx(2)


@is_mujoco_4
def test_size_scales_a_site_that_is_a_mesh():
    asset = '<asset><mesh name="pad" vertex="0 0 0 0.01 0 0 0 0.02 0 0 0 0.03"/></asset>'
    before = leg(SHIN + '<site name="pad" type="mesh" mesh="pad" pos="0 0 -0.1"/>', rest=MOTOR + asset)
    old, new = (model_of(xml).site("pad") for xml in (before, changed(before, ("size", "*", 2))))
    assert np.array([new.size, new.pos]) == pytest.approx(2 * np.array([old.size, old.pos]), abs=1e-6)


def test_size_moves_a_joint_in_a_frame():
    framed = (
        leg()
        .replace("<joint", '<frame pos="0.03 0 0" euler="0 0 90"><joint')
        .replace('<site name="b"', "</frame><site")
    )
    knee = model_of(changed(framed, ("size", "*", 2))).joint("knee")
    assert knee.pos == pytest.approx([0.06, 0, 0])
    assert knee.axis == pytest.approx([-1, 0, 0], abs=1e-6)


@pytest.mark.parametrize("change", [("size", "*", 1.5), ("length", "trunk", 1.5)])
def test_a_weld_with_a_given_pose_stays_closed(change):
    weld = '<equality><weld body1="trunk" body2="shin" relpose="0.2 0 0 1 0 0 0"/></equality>'
    assert state(changed(leg(rest=weld + MOTOR), change)).efc_pos == pytest.approx(np.zeros(6), abs=1e-6)


def test_size_moves_two_joined_trees_apart():
    cart = '<body name="cart" pos="-0.5 0 0.5"><freejoint/><geom size="0.05"/></body></worldbody>'
    joined = leg(rest='<equality><connect body1="trunk" body2="cart" anchor="-0.3 0 0"/></equality>' + MOTOR)
    larger = model_of(changed(joined.replace("</worldbody>", cart), ("size", "*", 2)))
    assert larger.body("cart").pos == pytest.approx([-1, 0, 1])


def test_size_keeps_a_robots_clearance_over_ground_that_is_no_plane():
    on_a_table = leg().replace('type="plane" size="0 0 1"', 'type="box" size="1 1 0.324"')
    toe = state(changed(on_a_table, ("size", "*", 2))).geom("shin").xpos[2] - 2 * 0.096
    assert toe == pytest.approx(0.324, abs=1e-5)


def test_the_compilers_bound_on_mass_does_not_undo_a_change():
    bounded = leg(rest=MOTOR + '<compiler boundmass="0.1"/>')
    assert model_of(changed(bounded, ("size", "*", 0.5))).body("shin").mass < 0.02


def test_a_flex_is_refused():
    skirt = (
        SHIN
        + '<flexcomp name="skirt" count="2 2 1" spacing="0.05 0.05 0.05" dim="2"><edge equality="true"/></flexcomp>'
    )
    with pytest.raises(InvalidRobot, match="flex"):
        changed(leg(skirt), ("size", "*", 2))


def test_the_sides_of_a_loop_may_be_named_apart_and_patterns_that_overlap_multiply():
    link = '<joint name="{}" axis="0 1 0"/><geom type="capsule" size=".01" fromto="0 0 0 {}"/>'.format
    frame = f"""<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size="0.05"/>
    <body name="crank">{link("hip", "0 0 -.2")}<body name="bar" pos="0 0 -.2">{link("knee", ".1 0 0")}</body></body>
    <body name="rocker" pos=".1 0 0">{link("pin", "0 0 -.2")}</body></body></worldbody>
    <equality><connect body1="rocker" body2="bar" anchor="0 0 -.2"/></equality>{MOTOR}</mujoco>"""
    longer = model_of(changed(frame, ("length", "crank", 1.5), ("length", "rocker", 1.5)))
    assert longer.eq_data[0, :6] == pytest.approx([0, 0, -0.3, 0.1, 0, 0], abs=1e-6)
    with pytest.raises(InvalidRobot, match="would be 100 mm open"):
        changed(frame, ("length", "crank", 1.5))
    overlapping = changed(frame, ("length", "crank", 1.2), ("length", "cr*", 1.25), ("length", "rocker", 1.5))
    assert model_of(overlapping).eq_data == pytest.approx(longer.eq_data, abs=1e-6)
    twice = changed(leg(), ("length", "shin", 1.5), ("length", "sh*", 2))
    assert model_of(twice).geom("shin").size[1] == pytest.approx(0.24)


def test_a_link_and_a_foot_that_is_welded_to_it_grow_along_the_ways_that_they_had():
    rod = '<geom name="{}" type="capsule" size=".01" fromto="0 0 0 {}"/>'.format
    xml = f"""<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size="0.05"/>
    <body name="shin"><joint name="knee" axis="0 1 0"/>{rod("shin", "0 0 -.3")}
    <body name="foot" pos="0 0 -.3">{rod("foot", ".1 0 0")}</body></body></body></worldbody>{MOTOR}</mujoco>"""
    model = model_of(changed(xml, ("length", "shin", 1.5), ("length", "foot", 2)))
    assert model.body("foot").pos == pytest.approx([0, 0, -0.45], abs=1e-6)
    assert model.geom("foot").pos == pytest.approx([0.1, 0, 0], abs=1e-6)
