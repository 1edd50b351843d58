"""What `walk` works out from a model. `track` and `reach` share all of it."""

import math
import pickle
import warnings

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sweeprun
from sweeprun.settings import Settings
from tests.support import ROBOTS, WORM, stock_xml
from tests.task.bodies import BIPED, DOG, FEET_ONLY_DOG, FLOOR, MUSCLED, ON_A_TENDON, SPECK, TORQUE_DOG, cart, drone

HOME = [0, 0.8, -1.6] * 4
CRAWLER = (ROBOTS / "crawler4.xml").read_text()


def constant(value):
    return lambda player, **limits: player.play(lambda _: np.full(player.env.action_space.shape, value), **limits)


still, full_ahead = constant(0.0), constant(1.0)


def choices(env):
    return env.unwrapped.setup.choices


def ground_clearance(env):
    model, data = env.unwrapped.model, env.unwrapped.data
    return min(mujoco.mj_geomDistance(model, data, 0, geom, 9, None) for geom in range(1, model.ngeom))


@pytest.mark.parametrize("name", ["Walk", "Track", "Reach"])
@pytest.mark.parametrize("terrain", ["auto", "stairs"])
def test_each_task_is_a_registered_env_that_passes_gymnasiums_checker(name, terrain):
    env = gymnasium.make(f"sweeprun/{name}-v0", xml_file=ROBOTS / "dog.xml", terrain=terrain).unwrapped
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Box observation space m.*infinity")
        check_env(env, skip_render_check=True)
    assert np.array_equal(pickle.loads(pickle.dumps(env)).reset(seed=1)[0], env.reset(seed=1)[0])


def test_it_starts_at_the_key_named_home_and_not_at_the_first(make):
    env = make(DOG.replace("<keyframe>", '<keyframe><key name="crouch"/>'), reset_noise_scale=0)
    env.reset(seed=0)
    assert env.unwrapped.data.qpos[7:].tolist() == HOME


@pytest.mark.parametrize(
    ("name", "kwargs", "chosen"),
    [
        ("Standing", {}, "Standing"),
        ("left/stand", {}, "left/stand"),
        ("go_home", {}, "go_home"),
        ("handstand", {}, "qpos0"),
        ("crouch", {}, "qpos0"),
        ("crouch", {"keyframe": "crouch"}, "crouch"),
        ("home", {"keyframe": "qpos0"}, "qpos0"),
    ],
)
def test_the_choice_of_key(make, name, kwargs, chosen):
    assert choices(make(DOG.replace('name="home"', f'name="{name}"'), **kwargs))["keyframe"] == chosen


def test_a_missing_key_makes_the_robot_invalid_and_lists_its_keys(check):
    assert "no key named 'sit' (its keys: 'home')" in check(DOG, keyframe="sit").reason


def test_without_a_key_it_starts_inside_its_limits(make):
    env = make(DOG.replace('name="home"', 'name="other"'))
    env.reset(seed=0)
    (low, high), angles = env.unwrapped.model.jnt_range[1:].T, env.unwrapped.data.qpos[7:]
    assert ((low < angles) & (angles < high)).all()


@pytest.mark.parametrize("height", ["-2", "0", "0.302", "7"])
def test_it_is_set_down_on_the_ground(make, height):
    env = make(DOG.replace('qpos="0 0 0.302', f'qpos="0 0 {height}'), reset_noise_scale=0)
    env.reset(seed=0)
    assert 0 <= ground_clearance(env) < 1e-3


@pytest.mark.parametrize("xml", [DOG, SPECK], ids=["dog", "speck"])
def test_reset_noise_scales_with_the_body(make, xml):
    env = make(xml)
    length, starts = env.unwrapped.setup.stance.length, set()
    for seed in range(20):
        starts.add(env.reset(seed=seed)[0].tobytes())
        assert -0.005 * length < ground_clearance(env) < 0.05 * length
    assert len(starts) == 20


@pytest.mark.parametrize(
    ("xml", "control"),
    [
        (DOG, "12 own servo"),
        (DOG.replace('<position kp="40"', '<position timeconst="0.05" kp="40"'), "12 own servo"),
        pytest.param(
            DOG.replace(' inheritrange="1"', "").replace("<position ", "<pid "),
            "12 own servo",
            marks=pytest.mark.skipif(not hasattr(mujoco.mjtGain, "mjGAIN_PID"), reason="this MuJoCo has no <pid>"),
        ),
        (TORQUE_DOG, "12 added servo"),
        (TORQUE_DOG.replace("implicitfast", "Euler"), "12 added servo"),
        (TORQUE_DOG.replace("implicitfast", "RK4").replace("-18 18", "-900 900"), "12 added servo"),
        (cart(drive='<motor ctrlrange="-1 1"/>'), "4 direct"),
        (drone(), "4 thruster"),
        (MUSCLED, "2 direct"),
        (ON_A_TENDON, "1 direct"),
        (SPECK, "1 direct"),
    ],
    ids=lambda value: "xml" if value.startswith("<") else None,
)
def test_zero_action_holds_the_stance_and_scores_about_nothing(player, xml, control):
    playing = player(xml)
    episode, stance = still(playing), playing.env.unwrapped.setup.stance
    assert choices(playing.env)["control"] == control
    assert (episode.steps, episode.postures["upright"]) == (500, 500)
    assert abs(episode.score) < 0.1 * stance.length
    assert np.abs(playing.env.unwrapped.data.qpos - stance.rest.qpos)[7:].max(initial=0) < 0.25


def test_control_can_be_overridden_but_a_wheel_never_gets_a_servo(make):
    assert choices(make(TORQUE_DOG, control="direct"))["control"] == "12 direct"
    assert choices(make(ON_A_TENDON, control="servo"))["control"] == "1 added servo"
    assert choices(make(cart(drive='<motor ctrlrange="-1 1"/>'), control="servo"))["control"] == "4 direct"


def test_an_added_servo_stays_within_the_motors_limits(make):
    env, rng, strongest = make(TORQUE_DOG, max_tilt=None, fall_height=None), np.random.default_rng(0), 0
    env.reset(seed=0)
    for _ in range(100):
        env.step(rng.choice([-1.0, 1.0], 12))
        strongest = max(strongest, np.abs(env.unwrapped.data.actuator_force).max())
    assert strongest == 18


def test_it_pays_the_metres_along_direction(player):
    along_x, along_y = full_ahead(player(cart())), full_ahead(player(cart(yaw=90), direction=90))
    assert along_x.score == pytest.approx(25 * 0.07 * 20, rel=0.03)
    assert (along_y.score, along_y.distance) == pytest.approx((along_x.score, along_x.score), rel=0.01)
    assert abs(full_ahead(player(cart(yaw=90))).score) < 1


def test_it_observes_in_the_bodys_frame_with_its_heading_to_the_goal(make):
    seen = []
    for env in (make(cart(), reset_noise_scale=0), make(cart(yaw=120), direction=120, reset_noise_scale=0)):
        env.reset(seed=0)
        seen.append([env.step(np.ones(4))[0] for _ in range(30)][-1])
    assert seen[0] == pytest.approx(seen[1], abs=0.02)
    assert seen[0][-3:] == pytest.approx([1, 0, 0], abs=0.01)
    assert seen[0][4] == pytest.approx(25 * 0.07, rel=0.03), "its forward speed"


def test_a_planar_body_that_cannot_go_that_way_is_invalid(check):
    assert "can travel along direction=90" in check(WORM, direction=90).reason


@pytest.mark.parametrize(
    ("xml", "kwargs", "action", "posture"),
    [
        (BIPED, {"fall_height": None}, -0.5, "tilted"),
        (TORQUE_DOG, {"control": "direct", "fall_height": 0.6}, 0.0, "collapsed"),
        (FEET_ONLY_DOG, {"control": "direct", "fall_height": None, "max_tilt": None}, 0.0, "under_floor"),
        (cart('<geom type="box" size="2 2 0.1" pos="0 0 -0.1"/>'), {}, 1.0, "left_ground"),
    ],
    ids=lambda value: "xml" if str(value).startswith("<") else None,
)
def test_a_fall_ends_the_episode_and_costs_by_the_bodys_length(player, xml, kwargs, action, posture):
    playing = player(xml, fall_penalty=3, **kwargs)
    episode = constant(action)(playing)
    assert episode.terminated and episode.last_info["posture"] == posture
    assert episode.score - episode.distance == pytest.approx(-3 * playing.env.unwrapped.setup.stance.length)
    assert playing.metrics([episode])["upright"] == pytest.approx((episode.steps - 1) / 500)


def test_with_no_tilt_and_no_height_a_body_may_lie_down(player):
    assert constant(-0.5)(player(BIPED, max_tilt="none", fall_height=None)).steps == 500


def test_a_low_body_is_not_punished_for_being_low(make):
    assert choices(make(DOG))["fall_height"] == "0.12 m or trunk down"
    assert choices(make(CRAWLER))["fall_height"] == "trunk down"
    on_its_belly = CRAWLER.replace("-0.22", "-0.08")
    for low in (on_its_belly, stock_xml("Ant-v5").read_text(), cart(), WORM):
        assert choices(make(low))["fall_height"] == "none"


def test_a_trunk_that_ploughs_the_ground_is_a_fall(make):
    env, postures = make(CRAWLER), []
    for pitch in (0, 0.5):
        env.reset(seed=0)
        env.unwrapped.data.qpos[2:7] = 0.2, math.cos(pitch / 2), 0, math.sin(pitch / 2), 0
        env.unwrapped.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        postures.append(env.step(np.zeros(8))[4]["posture"])
    assert postures == ["upright", "collapsed"]


def test_a_snake_and_a_swimmer_may_roll(make):
    assert choices(make(WORM))["max_tilt"] == choices(make(stock_xml("Swimmer-v5").read_text()))["max_tilt"] == "none"
    assert choices(make(cart()))["max_tilt"] == choices(make(drone()))["max_tilt"] == "60 degrees"


def test_a_roof_is_not_the_ground(player):
    tunnel = '<geom type="plane" size="0 0 1"/><geom type="box" pos="3 0 0.4" size="1 1 0.1"/>'
    assert full_ahead(player(cart(tunnel))).steps == 500


def test_it_is_set_down_on_a_prop_that_it_stands_over(make):
    pallet = '<body pos="0 0 0.1"><freejoint/><geom type="box" size="1 1 0.1" conaffinity="1"/></body></worldbody>'
    env = make(
        DOG.replace("</worldbody>", pallet)
        .replace('qpos="0 0 0.302', 'qpos="0 0 0.9')
        .replace('-1.6"', '-1.6 0 0 0.1 1 0 0 0"')
    )
    env.reset(seed=0)
    assert env.unwrapped.data.qpos[2] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("scenery", ["", '<geom type="box" pos="5 0 1" size="0.1 3 1" conaffinity="1"/>'])
def test_a_file_without_a_floor_gets_one(check, scenery):
    findings = check(DOG.replace(FLOOR, scenery))
    assert (findings.choices["terrain"], findings.warnings) == ("flat, added", [])


def test_the_energy_cost_is_paid_on_the_work_that_the_motors_do(player):
    glider = """<mujoco><option timestep="0.001"/><worldbody><body><joint name="x" type="slide" axis="1 0 0"/>
    <geom size="0.1" mass="4"/></body></worldbody><actuator><motor joint="x" ctrlrange="-2 2"/></actuator></mujoco>"""
    episode = full_ahead(player(glider, energy_cost=0.5, episode_seconds=2))
    assert episode.distance == pytest.approx(1, rel=1e-3)
    assert episode.reward_parts["energy"] == pytest.approx(-0.5 * 2 * 1, rel=2e-3), "2 N over 1 m"
    assert episode.score == pytest.approx(sum(episode.reward_parts.values()))


def test_the_action_rate_and_tilt_costs(make):
    env = make(BIPED, action_rate_cost=2, tilt_cost=3)
    env.reset(seed=0)
    infos = [env.step(np.full(10, value))[4] for value in (0.5, *[-0.5] * 6)]
    assert [info["reward_action_rate"] for info in infos[:3]] == pytest.approx([-2 * 0.25 * 0.04, -2 * 0.04, 0])
    tilt = math.acos(env.unwrapped.data.xmat[1, 8])
    assert tilt > 0.05 and infos[-1]["reward_tilt"] == pytest.approx(-3 * (2 * math.sin(tilt / 2)) ** 2 * 0.04)


def test_the_heading_cost_is_paid_for_facing_away(make):
    env = make(cart(yaw=90), direction=90, heading_cost=3, reset_noise_scale=0)
    env.reset(seed=0)
    assert env.step(np.zeros(4))[4]["reward_heading"] == pytest.approx(0, abs=1e-9)
    env.unwrapped.data.qpos[3:7] = 1, 0, 0, 0
    _, reward, _, _, info = env.step(np.zeros(4))
    assert info["reward_heading"] == pytest.approx(-3 * 2 * 0.04)
    assert reward == pytest.approx(info["reward_heading"] + info["reward_forward"])


def test_a_short_name_or_a_kwarg_at_its_default_is_the_same_task():
    plain = Settings(env="sweeprun/Walk-v0").recorded
    assert Settings(env="walk", env_kwargs={"direction": 0, "control": "Auto"}).recorded == plain


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"terrain": "stair"}, "Did you mean 'stairs'"),
        ({"terrain": "rough", "difficulty": 2}, "from 0 to 1"),
        ({"difficulty": 1}, "does nothing on flat ground"),
        ({"max_tilt": 0}, "from 1 to 180"),
        ({"max_speed": 2}, "unknown sweeprun/Walk-v0 kwarg"),
        ({"keyframe": [1]}, "must be a name"),
    ],
)
def test_bad_kwargs_are_usage_errors(kwargs, message):
    with pytest.raises(sweeprun.UsageError, match=message):
        Settings(env="walk", env_kwargs=kwargs)
