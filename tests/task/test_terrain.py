import math

import mujoco
import numpy as np
import pytest

from sweeprun.task.model.ground import SCRATCH_SIZE, ground_height
from sweeprun.task.model.posture import start_in_python
from sweeprun.task.registry import find_task
from tests.support import WORM, stock_xml
from tests.task.bodies import BIPED, DOG, FLOOR, SPECK, cart

KINDS = ["flat", "slope", "rough", "stairs", "gaps", "obstacles"]
ALONG = np.linspace(-2.47, 8.53, 221)


def profile(env, xs=ALONG, y=0.8):
    """By MuJoCo's own rays, relative to where the terrain starts. NaN in a gap."""
    model, data = env.unwrapped.model, env.unwrapped.data
    mujoco.mj_forward(model, data)
    origin, down = model.body("sweeprun_terrain").pos, np.array([0.0, 0.0, -1.0])
    hit = np.zeros(1, np.int32)
    drops = np.array([mujoco.mj_ray(model, data, origin + np.array([x, y, 99]), down, None, 1, -1, hit) for x in xs])
    return np.where(drops < 0, np.nan, 99 - drops)


def fresh(env):
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("terrain", KINDS)
def test_every_robot_gets_the_same_ground_and_can_stand_at_its_start(make, player, terrain):
    others = (profile(fresh(make(xml, terrain=terrain))) for xml in (WORM, BIPED, DOG.replace(FLOOR, "")))
    playing = player(DOG, terrain=terrain)
    for other in others:
        np.testing.assert_allclose(other, profile(fresh(playing.env)), atol=1e-6)
    assert playing.play(lambda _: np.zeros(12)).postures == {"upright": 500}


@pytest.mark.parametrize("terrain", ["rough", "stairs", "gaps"])
def test_the_seed_changes_it(make, terrain):
    first, second = (profile(fresh(make(WORM, terrain=terrain, terrain_seed=seed))) for seed in (0, 1))
    assert not np.allclose(first, second, equal_nan=True)


@pytest.mark.parametrize("difficulty", [0, 0.5, 1])
def test_difficulty_sets_the_sizes(make, difficulty):
    def ground(terrain, xs=ALONG):
        return profile(fresh(make(WORM, terrain=terrain, difficulty=difficulty)), xs)

    assert np.diff(ground("slope", [2, 3])) == pytest.approx(math.tan(math.radians(30 * difficulty)))
    assert 0.08 * difficulty <= np.ptp(ground("rough")) <= 0.12 * difficulty + 1e-5
    assert ground("stairs", [6]) == pytest.approx(12 * 0.2 * difficulty)
    assert np.isnan(ground("gaps", np.linspace(0, 6, 600))).mean() * 6 == pytest.approx(4 * 0.4 * difficulty, abs=0.05)


@pytest.mark.parametrize("terrain", ["rough", "stairs", "gaps"])
def test_it_follows_the_robot_without_changing_under_it(make, terrain):
    env, near = fresh(make(DOG, terrain=terrain)), np.linspace(3.03, 8.53, 50)
    before = profile(env, near)
    for tiles in (1, 50):
        rise = tiles * 1.2 * (terrain == "stairs")
        env.unwrapped.data.qpos[:3] = 6 * tiles, 12 * (tiles - 1), 0.31 + rise
        for _ in range(2):
            env.step(np.zeros(12))
        after = profile(env, near + 6 * (tiles - 1), 0.8 + 12 * (tiles - 1))
        np.testing.assert_allclose(after, before + rise * (tiles - 1) / tiles, atol=1e-5)


def test_a_fast_cart_stays_on_it(player):
    playing = player(cart(drive='<velocity kv="0.4" ctrlrange="-90 90"/>'), terrain="gaps", difficulty=0.01)
    episode = playing.play(lambda _: np.full(4, min(1, playing.episode.steps / 100)))
    assert episode.steps == 500 and episode.distance > 60


def test_it_turns_with_direction(player):
    playing = player(cart(yaw=90), terrain="slope", difficulty=0.2, direction=90)
    episode = playing.play(lambda _: np.ones(4))
    height = playing.env.unwrapped.data.qpos[2] - 0.07
    assert height == pytest.approx((episode.distance - 1) * math.tan(math.radians(6)), rel=0.02)
    assert height > 2 and playing.trained_exploit([episode]) is None, "climbing is not being thrown"


def test_it_replaces_a_floor_that_is_a_box_and_keeps_other_scenery_unless_told(player):
    xml = cart('<geom type="box" size="2 2 0.1" pos="0 0 -0.1"/><geom type="box" pos="9 0 0" size="0.1 9 2"/>')
    kept, removed = (
        player(xml, terrain="flat", keep_scenery=keep).play(lambda _: np.ones(4)) for keep in (True, False)
    )
    assert 8 < kept.distance < 9
    assert removed.distance > 30


def test_it_takes_over_the_floors_contact_pairs_and_friction(player):
    xml = DOG.replace(FLOOR, '<geom name="floor" type="plane" size="0 0 1" contype="0" friction="0.3"/>')
    for foot in "abcd":
        xml = xml.replace('<geom class="foot"/>', f'<geom name="{foot}" class="foot"/>', 1)
    pairs = "".join(f'<pair geom1="{foot}" geom2="floor"/>' for foot in "abcd")
    playing = player(xml.replace("<actuator>", f"<contact>{pairs}</contact><actuator>"), terrain="stairs")
    assert playing.play(lambda _: np.zeros(12)).postures == {"upright": 500}
    assert playing.env.unwrapped.model.geom("sweeprun_terrain_0").friction[0] == 0.3


def test_the_height_scan_feels_the_stairs_ahead(make):
    env = fresh(make(DOG, terrain="stairs"))
    ahead = np.array([-0.5, 0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2]) * env.unwrapped.setup.stance.length
    assert env.step(np.zeros(12))[0][-3 - len(ahead) : -3] == pytest.approx(profile(env, ahead), abs=1e-6)
    assert profile(env, ahead).max() > 0.05
    assert make(DOG, terrain="rough").observation_space == make(DOG).observation_space


@pytest.mark.parametrize("terrain", ["rough", "stairs"])
def test_it_takes_no_share_of_a_total_mass(make, terrain):
    env = make(stock_xml("HalfCheetah-v5").read_text(), terrain=terrain)
    assert env.unwrapped.setup.stance.mass == pytest.approx(14, rel=1e-9)


@pytest.mark.parametrize(
    "floor",
    [
        '<geom type="cylinder" size="30 0.1" pos="0 0 -0.1"/>',
        '<geom type="box" size="30 0.1 30" euler="90 0 0" pos="0 0 -0.1"/>',
        '<geom type="box" size="1 9 0.1" pos="0 0 -0.1"/><geom type="box" size="9 9 0.1" pos="10 0 -0.1"/>',
    ],
)
def test_no_kind_of_floor_stays_to_fill_the_gaps(make, floor):
    ours, plain = (profile(fresh(make(xml, terrain="gaps"))) for xml in (cart(floor), cart()))
    np.testing.assert_allclose(ours, plain, atol=1e-6)


def obstacles_of(env):
    model = env.unwrapped.model
    ours = (model.geom_bodyid == model.body("sweeprun_terrain").id) & (model.geom_rbound > 0)
    return model.geom_pos[ours], model.geom_size[ours]


def test_obstacles_are_the_same_for_all_usual_robots_and_shrink_for_a_tiny_one(make):
    dog, biped, speck = (make(xml, terrain="obstacles") for xml in (DOG, BIPED, SPECK))
    np.testing.assert_array_equal(obstacles_of(dog), obstacles_of(biped))
    scale = speck.unwrapped.setup.stance.length / 0.4
    np.testing.assert_allclose(obstacles_of(speck), scale * np.array(obstacles_of(dog)))


def test_no_straight_lane_is_free_of_obstacles_however_far_it_goes(make):
    env, posts = fresh(make(DOG, terrain="obstacles")), []
    (places, sizes), data = obstacles_of(env), env.unwrapped.data
    for tiles in range(8):
        data.qpos[:3] = 6 * tiles, 0, 5
        env.step(np.zeros(12)), env.step(np.zeros(12))
        posts.append({*map(tuple, (places + data.mocap_pos)[sizes[:, 1] > 1, :2].round(6))})
    for tiles in range(7):  # what lies between two tiles stays where it is as the ground moves on
        before, after = (
            {at for at in each if 0 < at[0] - 6 * tiles < 6 and abs(at[1]) < 3} for each in posts[tiles:][:2]
        )
        assert before == after and before
    across = np.sort([y for _, y in set.union(*posts) if abs(y) < 3])
    assert np.diff(across).max() < 0.25 + 0.3  # a post and the dog


@pytest.mark.parametrize("side", [1, -1])
def test_the_side_scan_sees_a_post_wherever_it_stands_ahead(make, side):
    env = fresh(make(DOG, terrain="obstacles"))
    places, sizes = obstacles_of(env)
    post = min(places[sizes[:, 1] > 1], key=np.linalg.norm)
    for ahead, aside in np.random.default_rng(0).uniform((0.5, 0.2), (1.3, 0.65), (10, 2)):
        env.unwrapped.data.qpos[:3], env.unwrapped.data.qvel[:] = (post[0] - ahead, post[1] - side * aside, 0.5), 0
        left_less_right = env.step(np.zeros(12))[0][-14:-3:2]
        assert (side * left_less_right).max() > 0.2


@pytest.mark.parametrize(("trained", "played"), [("obstacles", "flat"), ("auto", "obstacles"), ("stairs", "obstacles")])
def test_a_policy_keeps_its_scans_on_other_ground(make, trained, played):
    kwargs = find_task("walk").observing_as({"terrain": trained}, {"terrain": played}) | {"terrain": played}
    assert make(DOG, **kwargs).observation_space == make(DOG, terrain=trained).observation_space


def test_the_grounds_height_among_obstacles_is_what_mujocos_own_rays_find(make):
    env = fresh(make(cart(yaw=30), terrain="obstacles", direction=30))
    robot, xs = env.unwrapped.setup, np.linspace(-8, 8, 161)
    sim, _state = start_in_python(robot.stance, env.unwrapped.data, SCRATCH_SIZE)
    for y in (-4.4, 1.4, 3.1):
        expected = profile(env, xs, y)
        assert expected.max() > 0.03
        found = [ground_height(robot.posture.ground, sim, sim.state, x, y, math.inf) for x in xs]
        assert found == pytest.approx(expected, abs=1e-6)
