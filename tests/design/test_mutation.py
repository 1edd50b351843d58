import math
import re

import mujoco
import numpy as np
import pytest

from sweeprun import Robot
from sweeprun.design.direction import direction_of
from sweeprun.design.inertia import name_everything
from sweeprun.design.mounting import add_points
from sweeprun.design.mutation import mutations
from sweeprun.design.mutation.anatomy import Anatomy
from sweeprun.design.mutation.breeding import breed
from sweeprun.design.order import Breeding
from sweeprun.design.workshop import built
from sweeprun.errors import InvalidRobot
from sweeprun.robot.reading import Reading
from sweeprun.task.model.body import Body
from sweeprun.task.model.drives import ratings_of
from sweeprun.task.model.feet import balls_by_link, chain_to
from sweeprun.task.model.soundness import overlaps
from sweeprun.task.model.stance import loop_gap
from tests.design.builds import five_bar
from tests.design.generated import generated
from tests.design.models import PUP, TOLERANCE, assert_same, model_of, xml_of
from tests.support import ROBOTS, WORM

DOG, CRAWLER, STRIDER = ((ROBOTS / f"{name}.xml").read_text() for name in ("dog", "crawler4", "strider2"))
WIRED = DOG.replace(
    "<keyframe>",
    """<sensor><jointpos name="front" joint="front_left_knee"/><jointpos name="back" joint="back_left_knee"/></sensor>
    <contact><exclude body1="trunk" body2="front_left"/><exclude body1="trunk" body2="back_left"/></contact>
    <tendon>
    <fixed name="front"><joint joint="front_left_hip" coef="1"/><joint joint="front_left_knee" coef="1"/></fixed>
    <fixed name="back"><joint joint="back_left_hip" coef="1"/><joint joint="back_left_knee" coef="1"/></fixed></tendon>
    <keyframe>""",
)


def child(xml, seed=None, limbs=(0, 8), most_mass=math.inf):
    return breed({"robot.xml": xml.encode()}, Breeding(None if seed is None else (0, seed), limbs, most_mass))


def lineage(xml, generations):
    body = first = child(xml)
    for seed in range(generations):
        yield (body := child(body.xml, seed, (2, 8), first.mass)), first


def mutated(xml, mutate, wanted=""):
    """By the first seed whose change has those words."""
    ready = child(xml).xml
    for seed in range(200):
        name_everything(spec := mujoco.MjSpec.from_string(ready))
        if (change := mutate(Anatomy(spec), np.random.default_rng(seed))) and wanted in change:
            add_points(spec, 1)
            return spec.compile()
    raise AssertionError("no seed changed it")


def stance_of(model):
    return Body(model, model.key_qpos[0] if model.nkey else None)


def assert_symmetric(model):
    """Mirrored pushes on its joints move mirrored shapes."""
    rest, flip = stance_of(model).rest, np.array([1, -1, 1])
    links = np.c_[rest.xipos, model.body_mass][1:]
    # An axis may point either way, so it counts by its products with itself.
    axes, images = (np.einsum("ji,jk->jik", each, each).reshape(-1, 9) for each in (rest.xaxis, rest.xaxis * flip))
    for own, mirrored in ((links, links * [*flip, 1]), (np.c_[rest.xanchor, axes], np.c_[rest.xanchor * flip, images])):
        assert np.abs(own[:, None] - mirrored).max(axis=2).min(axis=1).max() < TOLERANCE


def lowest(model):
    return min((balls[:, 2] - balls[:, 3]).min() for balls in balls_by_link(stance_of(model)).values())


def test_a_first_body_gets_names_and_is_the_same_robot():
    model = model_of(xml := child(CRAWLER).xml)
    assert all(model.body(index).name for index in range(model.nbody))
    assert_same(xml, CRAWLER)


def test_a_first_body_is_prepared_only_once_though_a_motor_sits_on_a_link_with_no_mass():
    xml = DOG.replace('<body name="front_left" pos="0.2 0.07 0">', '<body><body name="front_left" pos="0.2 0.07 0">')
    xml = xml.replace('<body name="front_right"', '</body><body name="front_right"')
    first = child(xml).xml
    assert child(first).xml == first


@pytest.mark.parametrize("mutate", mutations.ALL, ids=lambda each: each.__name__)
def test_each_mutation_keeps_a_body_symmetric_and_on_the_ground(mutate):
    model = mutated(DOG, mutate)
    assert_symmetric(model)
    assert lowest(model) == pytest.approx(lowest(model_of(DOG)), abs=TOLERANCE)
    with pytest.raises((AssertionError, ValueError)):
        assert_same(model, model_of(DOG))


@pytest.mark.parametrize(("way", "axis", "sign"), [("forward", 0, 1), ("mostly back", 0, -1), ("mostly up", 2, 1)])
def test_a_move_says_which_way(way, axis, sign):
    before, after = (stance_of(each).rest.xanchor for each in (model_of(DOG), mutated(DOG, mutations.move_limb, way)))
    left = max(np.flatnonzero(before[:, 1] > 0.01), key=lambda joint: abs(after - before)[joint, axis])
    assert sign * (after - before)[left, axis] > 0.005


def test_a_copy_has_its_originals_motors_key_sensors_tendons_and_excludes():
    model = mutated(WIRED, mutations.copy_limb, "of front_left and")
    assert (model.nu, model.nsensor, model.ntendon, model.nexclude, model.nkey) == (18, 3, 3, 3, 1)
    assert model.key_qpos[0, model.joint("front_left_knee~2").qposadr[0]] == -1.6
    assert (model.actuator_forcerange == (-18, 18)).all()


def test_what_refers_to_a_removed_limb_goes_with_it():
    model = mutated(WIRED, mutations.remove_limb, "no front_left and")
    assert (model.nu, model.nsensor, model.ntendon, model.nexclude) == (6, 1, 1, 1)
    assert model.key_qpos[0, 7:].tolist() == [0, 0.8, -1.6] * 2


def test_a_copied_limb_weighs_what_a_removed_one_does_with_its_motors():
    whole, links = model_of(DOG).body_mass.sum(), 2 * model_of(DOG).body("front_left").subtreemass[0]
    gained = mutated(DOG, mutations.copy_limb, "of front_left and").body_mass.sum() - whole
    lost = whole - mutated(DOG, mutations.remove_limb, "no front_left and").body_mass.sum()
    assert gained == pytest.approx(lost, abs=TOLERANCE) and gained == pytest.approx(
        links + 2 * whole / 4 / 12, rel=1e-3
    )


def test_a_new_motor_weighs_in_full_though_the_link_that_held_its_original_is_light():
    xml = DOG.replace('size="0.035" mass="0.5"', 'size="0.035" mass="1e-3"')
    whole, links = model_of(xml).body_mass.sum(), 2 * model_of(xml).body("front_left").subtreemass[0]
    gained = mutated(xml, mutations.copy_limb, "of front_left and").body_mass.sum() - whole
    assert gained == pytest.approx(links + 4 * whole / 4 / 12 - 1e-3, rel=1e-3)


@pytest.mark.parametrize("xml", [DOG, PUP], ids=["mjcf", "urdf"])
def test_strength_weighs_in_proportion(xml):
    xml = xml_of(built(Robot.from_xml(xml), Reading()))
    before, after = model_of(xml), mutated(xml, mutations.change_strength, "9 others")
    factor = after.actuator_forcerange[0, 1] / 18
    assert factor != 1 and after.body_mass.sum() == pytest.approx(before.body_mass.sum() * (3 + factor) / 4, rel=0.02)


@pytest.mark.parametrize("xml", [DOG, CRAWLER, PUP], ids=["dog", "crawler", "pup"])
def test_a_lineage_stays_symmetric_and_no_heavier_and_keeps_its_names(xml):
    xml, names, counts = xml_of(built(Robot.from_xml(xml), Reading())), None, set()
    for body, first in lineage(xml, 10):
        assert_symmetric(model := model_of(body.xml))
        assert model.body_mass.sum() <= first.mass * (1 + TOLERANCE) and "unnamed" not in body.xml
        before, names = names, {model.joint(index).name for index in range(model.njnt)}
        assert before is None or (body.is_restructured == (names != before) and len(names & before) > 2)
        assert len(ratings_of(model)) in (0, model.nu)
        counts.add(body.motors)
    assert len(counts) > 1


def test_a_planar_body_stays_in_its_plane():
    for body, _ in lineage(STRIDER, 10):
        rest = Body(model_of(body.xml)).rest
        assert np.abs(rest.xipos[:, 1]).max() < TOLERANCE and np.abs(rest.xaxis[2:, 1]).min() > 1 - TOLERANCE


def test_a_loop_stays_closed():
    for body, _ in lineage(five_bar(0.05), 5):
        model = model_of(body.xml)
        assert loop_gap(Body(model), model.qpos0) < 1e-3


def test_muscles_and_couplings_keep_their_joints():
    for body, _ in lineage(generated(1), 4):
        model = model_of(body.xml)
        assert model.neq == 1 and model.ntendon == sum("knee" in model.joint(j).name for j in range(model.njnt))


@pytest.mark.parametrize(("xml", "limbs"), [(CRAWLER, 6), (CRAWLER, 2), (WORM, 2)])
def test_a_body_outside_the_limbs_is_brought_within_them(xml, limbs):
    assert child(child(xml).xml, 0, (limbs, limbs)).limbs == limbs


def test_a_body_with_no_room_for_more_limbs_says_so():
    leg = '<body><joint name="{0}" axis="1 0 0" range="-9 9"/><geom size="0.1" pos="0 {0} 0"/></body>'.format
    squat = f"""<mujoco><worldbody><body pos="0 0 .1"><freejoint/><geom size=".001"/>{leg(0.1)}{leg(-0.1)}</body>
    </worldbody><actuator><motor joint="0.1"/><motor joint="-0.1"/></actuator></mujoco>"""
    with pytest.raises(InvalidRobot, match="no room for a copy"):
        child(child(squat).xml, 0, (6, 6))


@pytest.mark.parametrize("xml", [CRAWLER, DOG], ids=["crawler", "dog"])
def test_most_legs_that_are_added_reach_the_ground(xml):
    def feet(xml):
        lows = np.array([(b[:, 2] - b[:, 3]).min() for b in balls_by_link(stance_of(model_of(xml))).values()])
        return int((lows < lows.min() + 0.01).sum())

    first = child(xml).xml
    assert sum(feet(child(first, seed, (6, 6)).xml) == 6 for seed in range(8)) >= 4


def test_limbs_stay_on_a_trunk_that_is_a_ball():
    legs = "".join(
        f'<body pos="{x} 0 0"><joint name="j{x}" axis="0 1 0"/><geom type="capsule" size="0.02" '
        f'fromto="0 0 0 {x} 0 -0.2"/></body>'
        for x in (0.1, -0.1)
    )
    ball = f"""<mujoco><worldbody><body name="ball" pos="0 0 0.22"><freejoint/><geom size="0.1"/>{legs}</body>
    </worldbody><actuator><motor joint="j0.1"/><motor joint="j-0.1"/></actuator></mujoco>"""
    ready, changes = child(ball).xml, []
    for seed in range(40):
        name_everything(spec := mujoco.MjSpec.from_string(ready))
        changes.append(mutations.change_length(Anatomy(spec), np.random.default_rng(seed)))
        assert np.linalg.norm(spec.compile().body_pos[2:], axis=1) == pytest.approx(0.1)
    assert any(changes)


def test_a_wheel_stays_on_its_axle():
    wheel = (
        '<body pos="0 {} 0"><joint name="{}" axis="0 1 0"/><geom type="cylinder" size=".1 .02" zaxis="0 1 0"/></body>'
    )
    cart = f"""<mujoco><worldbody><body pos="0 0 .1"><freejoint/><geom type="box" size=".2 .1 .02"/>
    {wheel.format(0.15, "l")}{wheel.format(-0.15, "r")}</body></worldbody>
    <actuator><motor joint="l" ctrlrange="-1 1"/><motor joint="r" ctrlrange="-1 1"/></actuator></mujoco>"""
    first = child(cart).xml
    for seed in range(20):
        rest = stance_of(model_of(child(first, seed, (2, 2)).xml)).rest
        assert np.abs((rest.xaxis[1:] * rest.geom_xmat[1:, 2::3]).sum(axis=1)) == pytest.approx(1, abs=1e-4)


def test_sides_are_told_by_their_shapes_where_the_file_has_their_masses_askew():
    askew = '<inertial pos="0.05 0.05 0" mass="0.3" diaginertia="1e-3 1e-3 1e-3"/><joint name="'
    xml = re.sub(r'<joint name="(?=\w+_knee)', askew, DOG)
    assert xml.count("<inertial") == 4
    name_everything(spec := mujoco.MjSpec.from_string(xml))
    assert Anatomy(spec).is_symmetric


def test_limbs_that_could_pass_through_each_other_collide_unless_the_body_is_planar():
    def crossed(xml):
        model = model_of(xml)
        model.jnt_limited[:], (data := mujoco.MjData(model)).qpos[2] = False, 5
        data.joint("left1_hip").qpos, data.joint("left2_hip").qpos = 1.2, -1.2
        touches = []
        for sign in (1, -1):
            data.qpos[7:] *= sign
            mujoco.mj_fwdPosition(model, data)
            touches.append(data.ncon)
        return any(touches)

    first = child(CRAWLER)
    assert crossed(first.xml) and first.notices and not crossed(CRAWLER)
    assert not overlaps(stance_of(model_of(first.xml)))
    assert not child(first.xml).notices and not child(STRIDER).notices


@pytest.mark.parametrize("link", ["front_left_thigh", "front_left_shin"])
def test_a_link_on_a_slanted_hinge_grows_along_itself(link):
    spec = mujoco.MjSpec.from_string(xml_of(built(Robot.from_xml(PUP), Reading())))
    spec.body(link).first_joint().axis = 0, 0.85, 0.5
    model = spec.compile()
    assert abs(direction_of(Body(model), model.body(link).id)[2]) == pytest.approx(1)


def test_no_limb_is_put_inside_another_though_they_would_not_collide():
    first = child(CRAWLER).xml
    for seed in range(6):
        model = model_of(child(first, seed, limbs=(6, 8)).xml)
        model.geom_conaffinity[:] = model.body_conaffinity[:] = 1
        stance = stance_of(model)
        depths = {pair: depth for pair, depth in overlaps(stance).items() if stance.trunks[0] not in pair}
        apart = [depth for (a, b), depth in depths.items() if a not in chain_to(model, b)]
        assert max(apart, default=0) < 0.035 * stance.length
