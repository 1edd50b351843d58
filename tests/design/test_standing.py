"""Which way up a robot starts, and in what stance."""

import hashlib
import re

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sweeprun
from sweeprun.design.workshop import built
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import balls_by_link, find_feet
from sweeprun.task.model.pose import find_pose
from sweeprun.task.model.stance import loop_gap, standing, with_angles
from tests.design.builds import BUILDS, five_bar, urdf
from tests.design.models import compiled
from tests.task.bodies import reordered

TURNS = Rotation.create_group("O").as_matrix().round()
BACKWARDS, ALONG_Y = np.diag([-1.0, -1, 1]), np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])


@pytest.fixture
def started(tmp_path):
    def start(text, **flags):
        (path := tmp_path / "made.urdf").write_text(text)
        robot = built(sweeprun.Robot.from_path(path), Reading(**flags))
        model = compiled(robot)
        return Body(model, model.key("home").qpos), " ".join(robot.notices)

    return start


def places(stance):
    """Of its links, in the order of their names."""
    names = sorted(stance.model.body(link).name for link in range(1, stance.model.nbody))
    return np.array([stance.rest.body(name).xipos for name in names])


def nameless(name):
    return "part" + str(int(hashlib.sha256(name.encode()).hexdigest()[:8], 16))


@pytest.mark.parametrize("build", BUILDS)
def test_every_build_stands_on_all_its_feet_with_its_trunk_clear(started, build):
    stance, notices = started(urdf(build))
    bottoms = {link: (balls[:, 2] - balls[:, 3]).min() for link, balls in balls_by_link(stance).items()}
    assert [bottoms[foot.body] for foot in find_feet(stance)] == pytest.approx([0] * len(BUILDS[build]), abs=0.002)
    assert bottoms[stance.trunks[0]] > 0.07
    assert "taken as up" not in notices


@pytest.mark.parametrize("build", BUILDS)
def test_any_axes_and_any_order_of_links_give_the_same_standing_body(started, build):
    expected, rng = places(started(urdf(build))[0]), np.random.default_rng(len(build))
    for turn in rng.permutation(TURNS)[:6]:
        stance, notices = started(urdf(build, turn, rng))
        assert places(stance) == pytest.approx(expected, abs=0.002), turn
        assert ("so it was turned" in notices) != np.allclose(turn, np.eye(3))


@pytest.mark.parametrize(
    "short",
    [
        ("FL", "FR", "RL", "RR"),
        ("lf", "rf", "lh", "rh"),
        ("LFront", "RFront", "LBack", "RBack"),
        ("左前", "右前", "左后", "右后"),
    ],
)
def test_short_names_say_where_the_front_is(started, short):
    codes = dict(zip(BUILDS["quadruped"], short, strict=True))
    text = urdf("quadruped", BACKWARDS, rename=lambda name: re.sub("|".join(codes), lambda at: codes[at[0]], name))
    stance, notices = started(text)
    assert stance.rest.body(f"{short[0]}_hip_link").xpos[:2] == pytest.approx((0.1, 0.08), abs=0.001)
    assert "its -x as forward, going by its names for front and rear" in notices


@pytest.mark.parametrize("build", BUILDS)
def test_without_names_it_starts_rightly_or_says_that_it_may_not(started, build):
    stance, notices = started(urdf(build, rename=nameless))
    assert "was turned" not in notices
    for turn in np.random.default_rng(len(build)).permutation(TURNS)[:4]:
        turned, notices = started(urdf(build, turn, rename=nameless))
        assert np.allclose(places(turned), places(stance), atol=0.002) or "--forward" in notices, turn


@pytest.mark.parametrize("build", ["biped", "slanted biped"])
def test_a_biped_stands_on_level_soles_that_point_forward_with_its_knees_bent(started, build):
    stance, _ = started(urdf(build))
    assert stance.rest.body("left_ankle_link").xmat == pytest.approx(np.eye(3).ravel(), abs=0.01)
    assert stance.rest.joint("left_knee").qpos[0] == pytest.approx(0.7, abs=0.15)


def test_soles_that_are_drawn_tilted_are_set_flat(started):
    text = re.sub('(<child link="[a-z]+_ankle_link"/><origin)', r'\1 rpy="0 -0.3 0"', urdf("biped"))
    assert started(text)[0].rest.body("left_ankle_link").xmat == pytest.approx(np.eye(3).ravel(), abs=0.03)


def test_a_cart_with_its_wheels_in_front_is_not_stood_on_its_nose(started):
    assert "was turned" not in started(urdf("cart"))[1]


def test_one_that_is_drawn_at_an_angle_is_squared(started):
    stance, notices = started(urdf("flat hexapod", Rotation.from_euler("z", 30, degrees=True).as_matrix()))
    assert stance.rest.body("front_left_coxa_link").xpos[:2] == pytest.approx((0.1, 0.05), abs=0.001)
    assert "30 degrees" in notices


def test_names_that_are_mirrored_do_not_turn_it_over(started):
    _, notices = started(urdf("quadruped", rename=swapped))
    assert "its x as forward, as in ROS. That does not fit its names for left and right." in notices


def swapped(name):
    return re.sub("left|right", lambda at: {"left": "right", "right": "left"}[at[0]], name)


def balancer(turn, rename, middle, height):
    """Its trunk is as deep as its wheels, so that it could also lie on its back like a cart."""
    centre, sizes = (" ".join(map(str, each)) for each in ((0, 0, middle) @ turn, (0.08, 0.07, height) @ abs(turn)))
    trunk = f'<collision><origin xyz="{centre}"/><geometry><box size="{sizes}"/></geometry></collision>'
    trunk += f'<inertial><origin xyz="{centre}"/><mass value="1"/></inertial>'
    return re.sub('(?<=<link name="trunk">).*?(?=</link>)', trunk, urdf("balancer", turn, rename=rename))


@pytest.mark.parametrize("rename", [str, swapped])
@pytest.mark.parametrize("yaw", [0, 90])
@pytest.mark.parametrize("trunk", [(0.08, 0.2), (0.25, 0.4)])
def test_a_balancer_stays_on_its_wheels_however_they_are_named(started, rename, yaw, trunk):
    stance, _ = started(balancer(Rotation.from_euler("z", yaw, degrees=True).as_matrix().round(), rename, *trunk))
    assert stance.rest.body("trunk").xmat[8] == pytest.approx(1) and len(find_feet(stance)) == 2


@pytest.mark.parametrize("build", BUILDS)
def test_swapped_names_leave_z_up(started, build):
    assert started(urdf(build, rename=swapped))[0].rest.body("trunk").xmat[8] > 0.9


@pytest.mark.parametrize("degrees", [4, 25])
def test_without_names_it_is_squared_by_its_symmetry(started, degrees):
    stance, _ = started(urdf("quadruped", Rotation.from_euler("z", degrees, degrees=True).as_matrix(), rename=nameless))
    assert stance.rest.body(nameless("front_left_roll") + "_link").xpos[:2] == pytest.approx((0.1, 0.05), abs=0.001)


def test_a_root_that_is_far_to_one_side_is_moved_between_the_legs(started):
    origin = '<link name="cad"><inertial><mass value="1e-9"/></inertial></link><joint name="cad" type="fixed">'
    origin += '<parent link="cad"/><child link="trunk"/><origin xyz="0 0.3 0"/></joint></robot>'
    stance, expected = started(urdf("quadruped").replace("</robot>", origin))[0], started(urdf("quadruped"))[0]
    assert stance.rest.xipos == pytest.approx(expected.rest.xipos, abs=1e-4)
    assert stance.rest.geom_xpos == pytest.approx(expected.rest.geom_xpos, abs=1e-4)
    assert stance.model.site("cad_origin").pos == pytest.approx((0, -0.3, 0), abs=1e-4) and not expected.model.nsite


def test_a_file_for_a_viewer_is_weighed_by_its_shapes_and_stands(started):
    stance, notices = started(re.sub("<inertial>.*?</inertial>", "", urdf("quadruped")).replace("collision", "visual"))
    assert stance.model.body("trunk").mass[0] == pytest.approx(500 * 0.2 * 0.07 * 0.04)
    assert stance.model.body("front_left_knee_link").ipos == pytest.approx((0, 0, -0.05))
    assert f"{stance.mass:.3g} kg in all" in notices and len(find_feet(stance)) == 4


def test_parts_that_are_scattered_are_told_of_their_joints_origins(started):
    notices = started(re.sub(r'(_link"/><origin xyz="\S+ \S+) [^"]+', r"\1 -1", urdf("quadruped")))[1]
    assert "Its parts do not touch" in notices and "than air" not in notices


def test_collisions_that_are_far_smaller_than_the_visuals_are_named(started):
    def both(solid):
        small = re.sub(r'size="[^"]+', lambda size: re.sub(r"[\d.]+", r"\g<0>e-1", size[0]), solid[0])
        return small + solid[0].replace("collision", "visual")

    assert "are 10 times the size" in started(re.sub("<collision>.*?</collision>", both, urdf("quadruped")))[1]


def test_level_legs_under_the_trunk_do_not_pass_for_a_stance(started):
    thick = urdf("flat hexapod").replace('<origin xyz="0 0 0.02"/>', '<origin xyz="0 0 0.04"/>')
    stance, _ = started(re.sub(r'(<box size="\S+ \S+) 0.01"', r'\1 0.03"', thick))
    assert stance.rest.body("trunk").xpos[2] > 0.07


def test_a_snake_that_lies_across_its_way_is_told_so(started):
    assert "where its front is" in started(urdf("snake", Rotation.from_euler("z", 90, degrees=True).as_matrix()))[1]
    assert "taken as up" not in started(urdf("snake"))[1]


def test_the_flags_overrule_every_sign(started):
    stance, notices = started(urdf("quadruped"), forward="-x")
    assert "its -x as forward (as given)" in notices
    assert stance.rest.body("front_left_hip_link").xpos[0] == pytest.approx(-0.1)


def knees_of(stance):
    return np.array([stance.rest.body(f"leg{nth}_{end}").xpos for nth in range(4) for end in "ab"])


def found(xml):
    body = Body(mujoco.MjModel.from_xml_string(xml))
    return standing(body, find_pose(body))


@pytest.mark.parametrize("knee_x", [0.008, -0.005])
def test_a_linkage_that_is_drawn_straight_bends_with_its_loops_closed(knee_x):
    stance = found(five_bar(knee_x))
    assert loop_gap(stance, stance.rest.qpos) < 1e-4 and stance.rest.qpos[2] < 0.15 and len(find_feet(stance)) == 4
    assert knees_of(found(reordered(five_bar(knee_x)))) == pytest.approx(knees_of(stance), abs=0.001)


def test_a_linkage_on_a_rolling_hip_bends_and_does_not_splay():
    stance = found(five_bar(0.008, rolls=True))
    assert [stance.rest.joint(f"leg{nth}_roll").qpos[0] for nth in range(4)] == [0] * 4 and stance.rest.qpos[2] < 0.15


def test_it_bends_less_if_a_motor_beside_its_wheel_would_touch_the_ground(started):
    motor = '<collision><origin xyz="0.11 0 -0.04"/><geometry><sphere radius="0.01"/></geometry></collision>'
    stance, _ = started(re.sub('(<link name="[a-z]+_knee_link">)', rf"\1{motor}", urdf("folded on wheels")))
    bottoms = {stance.model.body(k).name: (v[:, 2] - v[:, 3]).min() for k, v in balls_by_link(stance).items()}
    assert bottoms["left_wheel_link"] < 0.001 < bottoms["left_knee_link"]


def test_one_flag_keeps_the_heading_of_its_joint_to_the_world(started):
    text = urdf("quadruped", Rotation.from_euler("z", 0.7).as_matrix(), rename=nameless)
    joint = '<link name="world"/><joint name="w" type="fixed"><parent link="world"/><child link="trunk"/>'
    text = text.replace("</robot>", joint + '<origin rpy="0 0 0.7"/></joint></robot>')
    hip = started(text, up="z")[0].rest.body(nameless("front_left_roll") + "_link")
    assert hip.xpos[:2] == pytest.approx((0.1, 0.05), abs=0.001)


def test_a_linkage_follows_the_joints_that_pose_sets():
    stance = found(five_bar(0.04))
    qpos = with_angles(stance, stance.rest.qpos, {"*_a_motor": -0.6, "*_b_motor": 0.5})
    assert loop_gap(stance, qpos) < 1e-4 and qpos[[7, 9]] == pytest.approx((-0.6, 0.5))
    with pytest.raises(InvalidRobot, match="pulls a linkage"):
        with_angles(stance, stance.rest.qpos, {"*": 0.7})


def with_a_frame(text, name, at):
    joint = f'<joint name="mount" type="fixed"><parent link="trunk"/><child link="{name}"/><origin xyz="{at}"/></joint>'
    return text.replace("</robot>", f'<link name="{name}"/>{joint}</robot>')


@pytest.mark.parametrize(("name", "is_turned"), [("camera_link", True), ("rear_camera", False), ("lidar", False)])
def test_a_camera_shows_the_front(started, name, is_turned):
    _, notices = started(with_a_frame(urdf("quadruped", BACKWARDS, rename=nameless), name, "-0.1 0 0"))
    assert ("its -x as forward, going by its camera" in notices) == ("was turned" in notices) == is_turned


def test_hips_that_are_a_little_wider_than_long_do_not_turn_it(started):
    text = urdf("flat hexapod", rename=nameless)
    assert "was turned" not in started(re.sub(r'(<origin xyz="\S+ -?)0.05 0"/><axis', r'\g<1>0.12 0"/><axis', text))[1]


def test_a_turn_by_left_and_right_alone_is_in_doubt(started):
    doubt, text = "Only its names for left and right", urdf("folded on wheels", ALONG_Y)
    assert doubt in started(text)[1]
    assert doubt not in started(text, forward="y")[1] + started(urdf("biped", ALONG_Y))[1]


def test_left_and_right_turn_it_against_ros_only_with_a_second_sign(started):
    notices = started(urdf("folded on wheels", rename=swapped))[1]
    assert "its x as forward, as in ROS" in notices and "does not fit its names for left and right" in notices
    assert "its -x as forward" in started(urdf("biped", BACKWARDS))[1]


def test_knees_that_bear_out_the_names_outweigh_long_heels(started):
    notices = started(urdf("biped", ALONG_Y).replace('<origin xyz="0 0.03 0"/>', '<origin xyz="0 -0.03 0"/>'))[1]
    assert "its y as forward" in notices and "--picture" not in notices


def test_two_rows_of_legs_go_across_the_way_that_they_stick_out(started):
    text = re.sub(
        r'(<origin xyz="-?)0.05( \S+ 0"/><axis)', r"\g<1>0.09\2", urdf("flat hexapod", ALONG_Y, rename=nameless)
    )
    hip = started(text)[0].rest.body(nameless("front_left_coxa") + "_link")
    assert abs(hip.xpos[:2]) == pytest.approx((0.1, 0.09), abs=0.001)


def test_joints_that_are_all_at_one_point_are_named(started):
    text = re.sub('<origin xyz="[^"]+"/><axis', "<axis", urdf("quadruped"))
    assert "and 9 others are all at one point" in started(text)[1]


def test_joints_that_are_far_from_their_links_are_named(started):
    text = re.sub('(hip_link"><inertial>.*?<collision><origin xyz=")0', r"\g<1>0.3", urdf("quadruped"))
    assert re.search("The joints front_left_hip, .* lie far from the links", started(text)[1])


def test_one_that_is_larger_than_robots_are_is_asked_for_its_units(started):
    text = re.sub('mass value="1.2"', 'mass value="700"', urdf("quadruped").replace("0.2 0.07 0.04", "2 0.7 0.4"))
    assert "weighs 700.6 kg. If it is not that large, check the units" in started(text)[1]


def test_collisions_that_lie_outside_their_visuals_are_named(started):
    text = re.sub("<collision>(.*?)</collision>", r"\g<0><visual>\1</visual>", urdf("quadruped"))
    assert "lie far outside" not in started(text)[1]
    assert "lie far outside" in started(text.replace("<visual><origin", '<visual><origin rpy="0 1.57 0"'))[1]


def test_links_that_each_span_the_robot_are_named(started):
    text = re.sub('<box size=".*?"', '<box size="0.4 0.4 0.1"', urdf("flat hexapod"))
    assert "each as large as the whole robot" in started(text)[1]
