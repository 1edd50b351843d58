import math

import numpy as np
import pytest

from benchmarks.zoo import similar
from sweeprun.task.catalogue.parts import STYLE_TERMS
from sweeprun.task.make import runtime_of
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.mirror import NoMirror
from tests.support import ROBOTS, WORM, stock_xml
from tests.task.bodies import BIPED, DOG, FLOOR, LOCOMOTION, TORQUE_DOG, cart, reordered

STRIDER, CRAWLER = ((ROBOTS / f"{name}.xml").read_text() for name in ("strider3", "crawler6"))
HUMANOID = stock_xml("Humanoid-v5").read_text()


@pytest.mark.parametrize(("xml", "count"), [(DOG, 4), (BIPED, 2), (CRAWLER, 6), (STRIDER, 3), (cart(), 4), (WORM, 0)])
def test_the_feet_are_found_from_the_model(make, xml, count):
    assert len(find_feet(make(xml, "march").unwrapped.setup.stance)) == count


def pushed(env, speed, turn=0.0, steps=8):
    """Its rewards and infos, when it glides along."""
    env.reset(seed=0)
    data, results = env.unwrapped.data, []
    if turn:
        data.qpos[3:7] = math.cos(turn / 2), 0, 0, math.sin(turn / 2)
    for _ in range(steps):
        data.qvel[0] = speed
        results.append(env.step(np.zeros(env.action_space.shape, np.float32)))
    return [(reward, info) for _, reward, _, _, info in results]


def test_the_parts_add_up_and_each_has_a_weight(make):
    reward, info = pushed(make(DOG, "march"), 0.5, turn=1, steps=4)[-1]
    assert reward + info["shaping"] == pytest.approx(
        sum(value for name, value in info.items() if name.startswith("reward_"))
    )
    assert info["reward_veering"] < info["reward_slipping"] < 0 < reward + info["shaping"] < info["reward_forward"]
    free = make(DOG, "march", stepping_weight=0, **{f"{name}_weight": 0 for name in STYLE_TERMS})
    assert sum(reward for reward, _ in pushed(free, 0.5, turn=1, steps=4)) == pytest.approx(info["distance"])


def test_effort_levels_off_unless_a_speed_is_set(make):
    weights = {f"{name}_weight": 0 for name in STYLE_TERMS} | {"effort_weight": 1e9, "stepping_weight": 0}
    shares = []
    for speed in ("max", 0.5):
        pushed(env := make(DOG, "march", speed=speed, **weights), 0.5)
        shares.append(-env.unwrapped.now("reward_effort") / env.unwrapped.now("recent_pay"))
    assert shares == pytest.approx([0.5, 1], abs=0.01)


def test_standing_still_earns_nothing_and_a_set_speed_is_paid_best(make):
    env = make(cart(drive='<motor ctrlrange="-1 1"/>'), "march", speed=1)
    still, slow, right, fast = (pushed(env, speed, steps=60)[-1][1]["reward_forward"] for speed in (0, 0.5, 1, 1.5))
    assert still == pytest.approx(0, abs=1e-4) and 0 < slow < right / 2 and fast < right / 2


@pytest.mark.parametrize("task", ["track", "reach"])
def test_other_tasks_can_take_the_style(make, task):
    assert "reward_slipping" in pushed(make(DOG, task, style=True), 1)[-1][1]
    assert "reward_slipping" not in pushed(make(DOG, task), 1)[-1][1]


@pytest.mark.parametrize(("task", "hertz"), [("march", 2.5), ("walk", 2.5), ("walk", 12.5), (LOCOMOTION, 12.5)])
def test_the_stride_is_measured_and_a_vibration_flagged(player, task, hertz):
    playing, steps = player(STRIDER, task, episode_seconds=4), iter(range(1000))
    episode = playing.play(lambda _: np.full(6, 0.5 * math.cos(2 * math.pi * hertz * 0.04 * next(steps)), np.float32))
    metrics = playing.metrics([episode])
    assert metrics["stride_hz"] == pytest.approx(hertz, rel=0.08)
    assert metrics["speed"] == pytest.approx(metrics["distance"] / 4)
    warnings = dict(playing.gait_cautions(metrics))
    assert ("march" in warnings["vibrates"]) if hertz > 10 else "vibrates" not in warnings


def test_wheels_that_roll_unevenly_do_not_vibrate_but_those_that_reverse_do(player):
    playing, steps = player(cart(), "march", episode_seconds=4), iter(range(1000))
    rolling, reversing = (
        playing.metrics([playing.play(lambda _, mean=mean: np.full(4, mean + 0.3 * (-1) ** next(steps), np.float32))])
        for mean in (0.5, 0)
    )
    assert (
        rolling["distance"] > 2 and rolling["vibration"] == 0 and "vibrates" in dict(playing.gait_cautions(reversing))
    )


def test_going_sideways_and_too_slowly_are_seen(player):
    playing = player(cart(yaw=0), "march", episode_seconds=2, speed=5, direction=0)
    metrics = playing.metrics([playing.play(lambda _: np.full(4, -0.5, np.float32))])
    assert metrics["heading_error"] == pytest.approx(180, abs=3) and metrics["tilt"] < 1 and metrics["foot_slip"] < 0.1
    assert math.isnan(metrics["cost_of_transport"])
    assert [flag for flag, _ in playing.gait_cautions(metrics)] == ["no_gait", "too_slow"]


@pytest.mark.parametrize("task", ["march", "walk"])
@pytest.mark.parametrize(
    ("most", "action", "flags"), [(25, 0.5, []), (25, 0, ["no_gait"]), (1e-4, 0.5, ["cannot_move"])]
)
def test_going_nowhere_is_flagged_with_whether_the_body_could_move(player, task, most, action, flags):
    playing = player(cart(drive=f'<velocity kv="0.4" ctrlrange="{-most} {most}"/>'), task, episode_seconds=2)
    metrics = playing.metrics([playing.play(lambda _: np.full(4, action, np.float32))])
    assert [flag for flag, _ in playing.gait_cautions(metrics)] == flags


ONE_LEGGED = f"""<mujoco><default><geom type="capsule" size="0.04" conaffinity="0"/></default><worldbody>{FLOOR}
<body pos="0 0 0.5"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint axis="0 1 0"/>
<geom fromto="-0.5 0 0 0.5 0 0"/><body pos="-0.5 0 0"><joint name="hip" axis="0 1 0" range="-50 50" armature="0.1"/>
<geom fromto="0 0 0 0 0 -0.45"/></body></body></worldbody>
<actuator><motor joint="hip" gear="60" ctrlrange="-1 1"/></actuator></mujoco>"""


@pytest.mark.parametrize("task", ["march", "walk"])
def test_a_body_that_has_to_lean_on_its_nose_has_not_fallen(player, task):
    playing = player(ONE_LEGGED, task, episode_seconds=2)
    assert not playing.play(lambda _: np.zeros(1, np.float32)).terminated


def test_one_whose_leg_swings_but_that_barely_slides_is_not_said_to_be_unable_to_move(make):
    heavy = ONE_LEGGED.replace('fromto="-0.5 0 0 0.5 0 0"', 'fromto="-0.5 0 0 0.5 0 0" mass="5"')
    assert make(heavy.replace('axis="1 0 0"', 'axis="1 0 0" damping="1e4"'), "march").unwrapped.setup.tried.can_shift()


def test_it_starts_as_it_comes_to_rest_and_is_not_marked_down_for_that(make):
    env = make(ONE_LEGGED, "march")
    assert env.unwrapped.setup.stance.rest.qpos[2] == pytest.approx(math.atan(0.45), abs=0.08)
    info = pushed(env, 0.3, steps=10)[-1][1]
    assert -info["reward_leaning"] < info["reward_forward"] / 50


def test_no_one_term_but_veering_and_buzzing_can_take_over_half_of_the_pay(make):
    weights = {f"{name}_weight": 0 for name in STYLE_TERMS} | {"leaning_weight": 1e12, "stepping_weight": 0}
    paid = [info for _, info in pushed(make(DOG, "march", **weights), 0.5, steps=100)]
    assert 0.4 < -sum(info["reward_leaning"] for info in paid) / sum(i["reward_forward"] for i in paid) < 0.55


def test_a_servo_takes_actions_beyond_1_but_not_on_a_biped_and_nor_does_a_wheel(make):
    env, targets = make(DOG, "march", smoothing=0), []
    for action in (0, 1, 2, 3):
        env.reset(seed=0), env.step(np.full(12, action, np.float32))
        targets.append(env.unwrapped.data.ctrl[0])
    assert np.diff(targets) / (targets[1] - targets[0]) == pytest.approx([1, 1, 0])
    assert all((make(xml, "march").action_space.high == 1).all() for xml in (cart(), BIPED))


@pytest.mark.parametrize(("size", "control_dt"), [(0.1, 0.0147), (1, 0.04), (10, 0.04)])
def test_a_small_robot_acts_more_often(make, size, control_dt):
    env = make(similar(ROBOTS / "dog.xml", size).to_xml(), "march").unwrapped
    assert env.dt == pytest.approx(control_dt, abs=env.model.opt.timestep / 2)
    assert env.episode_steps * env.dt == pytest.approx(20, abs=env.dt)


def test_a_robot_without_a_key_gets_a_stance_and_pose_overrides_it(make):
    bare = DOG[: DOG.index("<keyframe>")] + "</mujoco>"
    env = make(bare, "march")
    assert env.unwrapped.setup.choices["keyframe"] == "found"
    info = pushed(env, 0, steps=50)[-1][1]
    assert info["posture"] == "upright" and abs(info["distance"]) < 0.03
    assert make(bare, "march", pose="*_knee:-1").unwrapped.setup.stance.rest.qpos[9::3] == pytest.approx(-1)


@pytest.mark.parametrize("xml", [DOG, TORQUE_DOG, BIPED, CRAWLER, HUMANOID, cart()])
def test_mirrored_actions_give_mirrored_observations(make, xml):
    first, second = (make(xml, "march", reset_noise_scale=0) for _ in range(2))
    symmetry = runtime_of("march").symmetry(first.unwrapped)
    first.reset(seed=0), second.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1, 1, (2, *first.action_space.shape)):
        seen, mirrored = first.step(action)[0], second.step(symmetry.action(action))[0]
    beat = np.concatenate([[part.name == "beat"] * part.size for part in first.unwrapped.setup.observation]) > 0
    assert np.linalg.norm((symmetry.observation(seen) - mirrored)[~beat]) < 0.1 * np.linalg.norm(
        (seen - mirrored)[~beat]
    )


@pytest.mark.parametrize(
    ("xml", "why"),
    [
        (STRIDER, "no left and right"),
        (DOG.replace('name="front_left" pos="0.2', 'name="front_left" pos="0.1'), "no mirror image"),
        (DOG.replace('<position joint="front_left_hip"', '<position kp="10" joint="front_left_hip"'), "no twin"),
        (DOG.replace('name="front_left_hip"', 'name="front_left_hip" damping="20"'), "move differently|no twin"),
    ],
)
def test_a_lopsided_body_has_no_mirror(make, xml, why):
    with pytest.raises(NoMirror, match=why):
        runtime_of("march").symmetry(make(xml, "march").unwrapped)


def marking_time(env, joints, lift, speed=0.0, late=0.0):
    """Its mean info, when it is held up and each of `joints` in turn lifts a foot."""
    env.reset(seed=0)
    data, setup, infos = env.unwrapped.data, env.unwrapped.setup, []
    for step in range(1, 40):
        data.qpos[2:], data.qvel[:] = setup.stance.rest.qpos[2:], 0
        data.qvel[0] = speed
        for name in joints[math.sin(setup.beat * step + late) > 0]:
            data.joint(name).qpos += lift
        infos.append(env.step(np.zeros(env.action_space.shape, np.float32))[-1])
    return {name: np.mean([info[name] for info in infos[20:]]) for name in infos[0] if name.startswith("reward_")}


def test_stepping_is_paid_in_time_with_the_beat_and_only_until_it_is_under_way(make):
    env = make(DOG, "march", reset_noise_scale=0)
    trot = ["front_right_knee", "back_left_knee"], ["front_left_knee", "back_right_knee"]
    hop = [], [*trot[0], *trot[1]]
    in_time, too_late = (marking_time(env, trot, -1, late=late)["reward_stepping"] for late in (0, math.pi))
    assert too_late < 0 < in_time and abs(marking_time(env, hop, -1)["reward_stepping"]) < in_time / 10
    assert marking_time(env, trot, -1, speed=3)["reward_stepping"] == 0


@pytest.mark.parametrize("xml", [HUMANOID, reordered(HUMANOID)], ids=["right_first", "left_first"])
def test_two_legs_are_paid_for_balancing_in_step_whichever_the_file_lists_first(make, xml):
    env, knees = make(xml, "march", reset_noise_scale=0), (["right_knee"], ["left_knee"])
    in_time, too_late = (marking_time(env, knees, -0.25, late=late)["reward_balancing"] for late in (0, math.pi))
    assert 0 <= too_late < in_time / 2 and runtime_of("march").limbs(env.unwrapped).earn_by_balancing


@pytest.mark.parametrize("xml", [STRIDER, WORM, cart()])
def test_a_body_without_left_and_right_legs_has_no_such_pay(make, xml):
    env = make(xml, "march")
    env.reset(seed=0)
    assert not {"reward_stepping", "reward_balancing"} & env.step(env.action_space.sample())[-1].keys()


@pytest.mark.parametrize(
    ("xml", "slip", "flags"), [(DOG, 1.1, ["skates"]), (DOG, 0.9, []), (cart(), 1.1, [])], ids=range(3)
)
def test_feet_that_slide_at_over_half_its_speed_are_flagged(player, xml, slip, flags):
    cautions = player(xml, "march").watcher.cautions({"distance": 40, "speed": 2, "foot_slip": slip})
    assert [each.flag for each in cautions] == flags


def test_a_strong_motor_swings_a_light_limb_on_a_heavy_rotor_briskly_and_without_ringing(make):
    env = make(stock_xml("Ant-v5").read_text(), "march", smoothing=0, reset_noise_scale=0, max_tilt=None).unwrapped
    env.reset(seed=0)
    hip, angles = env.model.joint("hip_1"), []
    for _ in range(50):
        env.step((env.model.actuator_trnid[:, 0] == hip.id) * 0.2 / env.setup.action_range)
        angles.append(env.data.qpos[hip.qposadr[0]] / 0.2)
    assert max(angles[:12]) > 0.7 and max(angles) < 1.3
