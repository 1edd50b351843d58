"""A URDF's loops, and its joints that are free, locked, coupled or wheels."""

import mujoco
import numpy as np
import pytest

from sweeprun import Robot
from sweeprun.design.workshop import built
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from tests.design.models import compiled

DRIVEN = '<limit lower="-2" upper="2" effort="3" velocity="10"/>'
CORNERS = {"fl": (0.15, 0.1), "fr": (0.15, -0.1), "bl": (-0.15, 0.1), "br": (-0.15, -0.1)}


def link(name, shape='<box size="0.01 0.01 0.01"/>', at="0 0 0", turn="0 0 0", mass=0.05):
    inertia = f'<inertia ixx="{mass / 2e3}" iyy="{mass / 2e3}" izz="{mass / 2e3}"/>'
    return f"""<link name="{name}"><inertial><origin xyz="{at}"/><mass value="{mass}"/>{inertia}</inertial>
    <collision><origin xyz="{at}" rpy="{turn}"/><geometry>{shape}</geometry></collision></link>"""


def rod(name, x, z):
    shape = f'<box size="0.01 0.01 {np.hypot(x, z)}"/>'
    return link(name, shape, f"{x / 2} 0 {z / 2}", f"0 {np.arctan2(x, z)} 0")


def joint(name, parent, at="0.1 0 0", inside=DRIVEN, kind="revolute", child=None):
    return f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child or name}"/>
    <origin xyz="{at}"/><axis xyz="0 1 0"/>{inside}</joint>"""


def imported(*parts, **flags):
    trunk = link("trunk", '<box size="0.3 0.15 0.04"/>', mass=1)
    text = f'<robot name="r">{trunk}{"".join(parts)}</robot>'
    robot = built(Robot.from_xml(text), Reading(**{"up": "z", "forward": "x", **flags}))
    return compiled(robot), " ".join(robot.notices)


def driven(model):
    return {model.actuator(index).name for index in range(model.nu)}


def five_bars(pin, knees=DRIVEN):
    """Four legs, each of two cranks and two rods that meet."""
    for leg, (x, y) in CORNERS.items():
        for side, way in (("a", 0.05), ("b", -0.05)):
            name = leg + side
            yield joint(f"{name}1", "trunk", f"{x} {y} 0") + rod(f"{name}1", way, -0.04)
            yield joint(f"{name}2", f"{name}1", f"{way} 0 -0.04", knees, "continuous") + rod(f"{name}2", -way, -0.1)
        yield pin(leg)


def frames(leg):
    ends = [(f"closing_{leg}_{n}", f"{leg}{side}2", x) for n, side, x in ((1, "a", -0.05), (2, "b", 0.05))]
    return "".join(f'<link name="{name}"/>' + joint(name, on, f"{x} 0 -0.1", "", "fixed") for name, on, x in ends)


def gazebo(leg):
    return f"""<gazebo><joint name="{leg}" type="revolute"><parent>{leg}a2</parent><child>r::{leg}b2</child>
    <pose>0.05 0 -0.1 0 0 0</pose><axis><xyz>0 1 0</xyz></axis></joint></gazebo>"""


def isaac(leg):
    return f"""<loop_joint name="{leg}" type="spherical"><link1 link="{leg}a2" xyz="-0.05 0 -0.1"/>
    <link2 link="{leg}b2" xyz="0.05 0 -0.1"/></loop_joint>"""


def pegasus(leg):
    return f"""<gazebo><plugin name="loop" filename="libloop.so"><joint>{leg}</joint><parent>{leg}a2</parent>
    <child>{leg}b2</child><position>0.05 0 -0.1</position></plugin></gazebo>"""


def gaps(model, data):
    mujoco.mj_kinematics(model, data)
    return np.linalg.norm(data.site_xpos[model.eq_obj1id] - data.site_xpos[model.eq_obj2id], axis=1)


def after_a_second(model):
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    held, places = data.qpos.copy(), model.jnt_qposadr[model.actuator_trnid[:, 0]]
    for _ in range(250):
        data.ctrl = 5 * (held - data.qpos)[places]
        mujoco.mj_step(model, data)
    return data


@pytest.mark.parametrize("knees", ["", DRIVEN], ids=["free", "with the exporter's effort"])
@pytest.mark.parametrize("pin", [frames, gazebo, isaac, lambda _: ""], ids=["frames", "gazebo", "isaac", "unsaid"])
def test_loops_are_closed_and_only_their_cranks_driven(pin, knees):
    model, _ = imported(*five_bars(pin, knees))
    assert driven(model) == {f"{leg}{side}1" for leg in CORNERS for side in "ab"}
    data = after_a_second(model)
    assert len(gaps(model, data)) == 4 and gaps(model, data).max() < 1e-3
    assert data.qpos[2] > 0.1


def parallelogram(end):
    """A thigh, whose knee is worked by a heavy crank at the hip."""
    yield joint("hip", "trunk") + rod("hip", 0, -0.1) + joint("knee", "hip", "0 0 -0.1") + rod("knee", 0.05, -0.1)
    yield joint("crank", "hip", "0 0.02 0") + rod("crank", -0.03, 0) + joint("rod", "crank", "-0.03 0 0")
    yield rod("rod", 0, -0.1) + '<link name="closing_1"/><link name="closing_2"/>'
    yield joint("closing_1", "rod", end, "", "fixed") + joint("closing_2", "knee", "-0.03 0 0", "", "fixed")


def test_a_crank_at_the_hip_works_the_knee_though_its_rod_lies_beside_the_leg():
    model, notices = imported(*parallelogram("0 0 -0.1"))
    assert driven(model) == {"hip", "crank"} and "cannot close" not in notices
    assert gaps(model, after_a_second(model)).max() < 1e-3


@pytest.mark.parametrize("top", ["", '<xacro:property name="unused" value="1"/>'], ids=["urdf", "xacro"])
def test_a_plugin_that_names_a_joint_and_two_links_closes_a_loop(top):
    model, notices = imported(top, *five_bars(pegasus))
    assert driven(model) == {f"{leg}{side}1" for leg in CORNERS for side in "ab"} and "is pinned" not in notices
    assert model.site("fl_loop_1b").pos == pytest.approx((0.05, 0, -0.1))


def four_bar(y):
    """A knee that a crank on the trunk would work, if its rod were pinned to the shin. All four have an effort."""
    yield joint(f"hip{y}", "trunk", f"0 {y} 0") + rod(f"hip{y}", 0, -0.1)
    yield joint(f"knee{y}", f"hip{y}", "0 0 -0.1") + rod(f"knee{y}", 0.15, 0)
    yield joint(f"crank{y}", f"hip{y}", "0 0 0") + rod(f"crank{y}", 0.05, 0)
    yield joint(f"rod{y}", f"crank{y}", "0.05 0 0") + rod(f"rod{y}", 0, -0.1)


def test_a_rod_that_ends_on_another_link_is_an_open_loop_though_both_are_driven():
    text = "".join([*four_bar(0.1), *four_bar(-0.1)])
    assert "nothing holds knee0.1 to rod0.1 and knee-0.1 to rod-0.1." in imported(text)[1]
    assert (
        "seems to be open" not in imported(text.replace('<origin xyz="0.05 0 0"/>', '<origin xyz="0.05 0 0.05"/>'))[1]
    )


def test_a_loop_that_cannot_close_is_named():
    assert "A loop cannot close" in imported(*parallelogram("0 0 -0.3"))[1]


def test_passive_chooses_which_joints_of_a_loop_follow():
    model, notices = imported(*five_bars(frames), passive="*b1,*b2")
    assert driven(model) == {f"{leg}a{n}" for leg in CORNERS for n in "12"} and "its loops move" not in notices


def test_a_five_bar_that_is_folded_upwards_starts_open_and_below_its_trunk():
    free = '<limit effort="3" velocity="10"/>'
    parts = [
        joint(f"{leg}{side}1", "trunk", f"{x} {y + aside} 0", free, "continuous")
        + rod(f"{leg}{side}1", 0, 0.08)
        + joint(f"{leg}{side}2", f"{leg}{side}1", "0 0 0.08", free, "continuous")
        + rod(f"{leg}{side}2", 0, 0.16)
        for leg, (x, y) in CORNERS.items()
        for side, aside in (("a", 0), ("b", 0.011))
    ]
    model, _ = imported(*parts)
    data = after_a_second(model)
    assert model.nu == 8 and gaps(model, data).max() < 1e-3 and data.qpos[2] > 0.08
    data.qpos[7:] = 0  # which is still the file's own pose
    mujoco.mj_kinematics(model, data)
    assert (data.body("fla2").xpos - data.body("fla1").xpos) @ data.body("trunk").xmat[2::3] == pytest.approx(0.08)


def test_the_legs_of_a_planar_walker_are_not_pinned_together():
    legs = [
        joint(f"{leg}1", "trunk", "0 0 0") + rod(f"{leg}1", 0, -0.1) + joint(f"{leg}2", f"{leg}1", "0 0 -0.1")
        for leg in "lr"
    ]
    model, _ = imported(*legs, rod("l2", 0, -0.1), rod("r2", 0, -0.1))
    assert (model.neq, model.nu) == (0, 4)


TRANSMISSION = '<transmission name="t"><joint name="b"/></transmission>'


@pytest.mark.parametrize(
    ("first", "more", "expected"),
    [(DRIVEN, "", "a"), ("", "", "ab"), ("", TRANSMISSION, "b"), (DRIVEN, TRANSMISSION, "ab")],
)
def test_a_joint_with_no_effort_is_free_unless_the_file_means_otherwise(first, more, expected):
    model, _ = imported(joint("a", "trunk", inside=first), link("a"), joint("b", "a", inside=""), link("b"), more)
    assert driven(model) == set(expected)


def test_motors_that_the_transmissions_leave_out_are_named():
    parts = joint("a", "trunk"), link("a"), joint("b", "a"), link("b"), TRANSMISSION
    assert "Its transmissions leave out a," in imported(*parts)[1]
    assert "transmissions" not in imported(*parts, TRANSMISSION.replace('"b"', '"a"'))[1]


def legs(hip, knee, z=-0.1):
    """With a camera that has a motor."""
    yield joint("camera", "trunk", "0 0 0.03") + link("camera")
    for side, y in (("l", 0.1), ("r", -0.1)):
        yield joint(f"{side}_hip", "trunk", f"0 {y} 0", hip, "continuous") + rod(f"{side}_hip", 0, z)
        yield joint(f"{side}_knee", f"{side}_hip", f"0 0 {z}", knee, "continuous") + rod(f"{side}_knee", 0, z)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [(("", ""), "hip knee"), (("", DRIVEN), "hip knee"), (("", '<limit effort="0"/>'), "hip"), (("", "", 0.1), "")],
    ids=["limp legs", "limp hips", "an effort of 0", "poles"],
)
def test_a_legs_joint_that_states_no_effort_is_driven(parts, expected):
    model, notices = imported(*legs(*parts))
    assert driven(model) == {"camera", *(f"{side}_{name}" for side in "lr" for name in expected.split())}
    assert ("To drive one, add that, or use --motors." in notices) == (model.nu < 5)


def test_a_carts_wheels_are_driven_though_only_its_camera_has_an_effort():
    wheels = [joint(name, "trunk", f"{x} {y} -0.02", "", "continuous") for name, (x, y) in CORNERS.items()]
    wheels += [link(name, '<sphere radius="0.04"/>') for name in CORNERS]
    assert driven(imported(joint("camera", "trunk", "0 0 0.03"), link("camera"), *wheels)[0]) == {"camera", *CORNERS}


@pytest.mark.parametrize(
    ("kind", "value", "place"),
    [("revolute", np.pi / 2, [0.1, 0, -0.2]), ("revolute", 0, [0.3, 0, 0]), ("prismatic", 0.05, [0.3, 0.05, 0])],
)
def test_a_locked_joint_keeps_its_value(kind, value, place):
    lock = f'<limit lower="{value}" upper="{value}" effort="3"/>'
    model, _ = imported(
        joint("a", "trunk"), link("a"), joint("b", "a", inside=lock, kind=kind), link("b", at="0.2 0 0")
    )
    assert model.njnt == 2 and model.geom("b").pos == pytest.approx(place, abs=1e-6)


def follows(name, leader):
    return joint(name, "trunk", inside=f'<mimic joint="{leader}" multiplier="-2" offset="0.5"/>') + link(name)


def test_a_chain_of_mimics_starts_and_stays_in_step():
    model, _ = imported(follows("c", "b"), follows("b", "a"), joint("a", "trunk"), link("a"))
    for c, b, a in (model.key_qpos[0, 7:], after_a_second(model).qpos[7:]):
        assert (b, c) == pytest.approx((0.5 - 2 * a, 0.5 - 2 * b), abs=0.01)
    assert driven(model) == {"a"}
    with pytest.raises(InvalidRobot, match=r"line \d+.*mimics it in turn"):
        imported(follows("c", "b"), follows("b", "c"), joint("a", "trunk"), link("a"))


@pytest.mark.parametrize("limit", [0, 3.1416, 90, 1e16])
def test_a_wheel_has_no_limits_however_it_is_written(limit):
    inside = f'<limit lower="{-limit}" upper="{limit}" effort="1" velocity="30"/>'
    wheel = link("w", '<cylinder radius="0.05" length="0.02"/>', turn="1.5708 0 0")
    leg = joint("leg", "trunk", inside=inside) + rod("leg", 0, -0.1)
    model, _ = imported(joint("a", "trunk"), link("a"), joint("w", "a", inside=inside), wheel, leg)
    assert not model.joint("w").limited[0] and "w" in driven(model)
    if 0 < limit < 100:
        assert model.joint("leg").limited[0]


def test_a_link_that_is_written_once_for_each_parent_closes_a_loop():
    parts = [joint("a1", "trunk"), rod("a1", 0.05, -0.04), joint("b1", "trunk"), rod("b1", -0.05, -0.04)]
    # The exporter puts both of its joints at the second one's place.
    parts += joint("a2", "a1", "0 0 -0.14"), joint("b2", "b1", "-0.05 0 -0.04"), rod("b2", 0.05, -0.1)
    parts += rod("a2", -0.05, -0.1), rod("a2", 0.05, 0.1), joint("pin", "b2", "0.05 0 -0.1", child="a2")
    model, _ = imported(*parts)
    assert driven(model) == {"a1", "b1"} and model.body_mass.sum() == pytest.approx(1.2)
    assert model.body("a2").pos == pytest.approx((0.05, 0, -0.04))
    assert gaps(model, mujoco.MjData(model)) == pytest.approx([0], abs=1e-5)


def test_a_linkage_that_is_drawn_far_outside_its_limits_is_named():
    text = "".join(parallelogram("0 0 -0.1"))
    assert "far outside the limits" not in imported(text)[1]
    assert "far outside the limits" in imported(text.replace('lower="-2"', 'lower="1.5"'))[1]


def wheel_legs(knee, wheel="wheel", axis="0 1 0"):
    for side, y in (("l", 0.1), ("r", -0.1)):
        yield joint(f"{side}_hip", "trunk", f"0 {y} 0") + rod(f"{side}_hip", -0.05, -0.1)
        yield joint(f"{side}_knee", f"{side}_hip", "-0.05 0 -0.1", knee, "continuous").replace("0 1 0", axis)
        yield rod(f"{side}_knee", 0.05, -0.1) + link(f"{side}_{wheel}", '<sphere radius="0.03"/>')
        yield joint(f"{side}_{wheel}", f"{side}_knee", "0.05 0 -0.1", "", "continuous")


def test_wheels_that_end_legs_are_driven_though_they_have_no_effort_but_casters_are_not():
    assert {"l_wheel", "r_wheel"} < driven(imported(*wheel_legs(DRIVEN))[0])
    assert "l_wheel" not in driven(imported(*wheel_legs(DRIVEN), passive=("*wheel",))[0])
    assert "l_caster" not in driven(imported(*wheel_legs(DRIVEN, "caster"))[0])
    assert "l_wheel" not in driven(imported(*wheel_legs("", axis="0 0 1"))[0])


def test_a_free_knee_beside_a_dangling_rod_is_told_that_a_loop_is_open():
    dangling = joint("rod", "trunk", "-0.03 0.1 0") + rod("rod", -0.05, -0.08)
    assert "A loop seems to be open: nothing holds l_knee to rod." in imported(*wheel_legs(""), dangling)[1]
    assert "seems to be open" not in imported(*wheel_legs(""))[1] + imported(*wheel_legs(DRIVEN), dangling)[1]
