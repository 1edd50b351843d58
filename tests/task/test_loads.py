"""Loads, heat and the cost of transport, against closed forms."""

import math

import numpy as np
import pytest

import sweeprun
from sweeprun.design.order import read_motors
from sweeprun.design.workshop import built
from sweeprun.results import Result
from sweeprun.results.loads import conclusions
from sweeprun.results.ranking import rank
from sweeprun.robot.reading import Reading
from tests.task.bodies import DOG

# Two weights of 1 kg on level arms of 0.25 m, on a heavy base. Each takes 2.4525 N m to hold.
ARM = """<body pos="0 {y} 0"><joint name="{name}" axis="0 -1 0" {joint}/>
<geom pos="0.25 0 0" size="0.02" mass="1" contype="0" conaffinity="0"/></body>"""
CRANE = """<mujoco><option timestep="0.004" integrator="{integrator}"/><worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 0.5"><freejoint/><geom type="box" size="1 1 0.5" mass="500"/>{arms}</body></worldbody>
{more}<actuator>{drives}</actuator></mujoco>"""
MOTORS = '<motor joint="left" ctrlrange="-4 4"/><motor joint="right" ctrlrange="-4 4"/>'
TENDONS = "".join(f'<fixed name="{name}"><joint joint="{name}" coef="0.5"/></fixed>' for name in ("left", "right"))
DESCRIBED = "continuous_torque = {}\ntorque_constant = 0.1\nresistance = 0.2"
QUIET = {"control": "direct", "reset_noise_scale": 0, "episode_seconds": 1}
# 2 kg on a rail, pushed by 6 N.
SLED = """<mujoco><option timestep="0.004"/><worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 0.2"><joint name="rail" type="slide" axis="1 0 0"/><geom type="box" size="0.5 0.1 0.1" mass="2"/></body>
</worldbody><actuator><motor joint="rail" gear="6" ctrlrange="-1 1"/></actuator></mujoco>"""


def crane(drives=MOTORS, joint='damping="1"', more="", integrator="implicitfast"):
    arms = "".join(ARM.format(y=y, name=name, joint=joint) for y, name in ((0.3, "left"), (-0.3, "right")))
    return CRANE.format(arms=arms, drives=drives, more=more, integrator=integrator)


@pytest.fixture
def player(player):
    def wanting_loads(*arguments, **kwargs):
        playing = player(*arguments, **kwargs)
        playing.wants_loads = True
        return playing

    return wanting_loads


@pytest.fixture
def fitted(tmp_path):
    """The crane with motors of 4 N m, each with what else is known of it."""

    def fit(**known):
        tables = [f"[motors.{name}]\npeak_torque = 4\nno_load_speed = 1000\n{more}\n" for name, more in known.items()]
        joints = [f'{name} = {{ motor = "{name}", ratio = 1 }}\n' for name in known]
        (path := tmp_path / "motors.toml").write_text("".join([*tables, "[joints]\n", *joints]))
        return built(sweeprun.Robot.from_xml(crane()), Reading(), fittings=read_motors(str(path)).fittings).xml

    return fit


def measured(playing, action, episodes=1):
    actions = np.full(playing.env.action_space.shape, action, np.float32)
    return playing.metrics([playing.play(lambda _: actions) for _ in range(episodes)])


def strengths_drawn(playing, episodes):
    """From the peak torque of one motor of 4 N m."""
    played, strengths = [], []
    for _ in range(episodes):
        played.append(playing.play(lambda _: np.ones(2, np.float32)))
        strengths.append(playing.env.unwrapped.data.qfrc_actuator[-1] / 4)
    return played, np.array(strengths)


def test_the_worst_episode_sizes_a_motor_and_energy_is_the_mean(player, fitted):
    xml = fitted(left=DESCRIBED.format(2), right=DESCRIBED.format(2))
    playing = player(xml, **QUIET | {"episode_seconds": 20}, motor_strength="0.1:0.6")
    episodes, strengths = strengths_drawn(playing, 5)
    metrics, (joint, _) = playing.metrics(episodes), playing.loads()["joints"]
    assert strengths.argmax() > 0
    assert metrics["thermal_load"] == pytest.approx(4 * strengths.max() / 2, rel=0.01)
    assert joint["rms_torque"] == pytest.approx(4 * strengths.max(), rel=0.01)
    assert joint["torque_limit"] == pytest.approx(4 * strengths.min(), rel=0.01)
    assert metrics["electrical_energy"] == pytest.approx(np.mean(2 * (4 * strengths / 0.1) ** 2 * 0.2 * 20), rel=0.01)


def test_a_peak_late_in_the_last_episode_counts(player):
    playing, steps = player(crane(), **QUIET | {"episode_seconds": 20}), iter(range(2000))
    episodes = [playing.play(lambda _: np.full(2, 0.75 * (next(steps) == 1990), np.float32)) for _ in range(4)]
    assert playing.metrics(episodes)["peak_torque"] == pytest.approx(3)


@pytest.mark.parametrize(("env", "integrator"), [("walk", "RK4"), ("sweeprun/Locomotion-v0", "RK4"), ("walk", "Euler")])
def test_each_physics_step_counts_once(player, env, integrator):
    kwargs = QUIET if env == "walk" else {"episode_seconds": 1}
    playing = player(crane(integrator=integrator), env, **kwargs)
    high, steps = playing.env.action_space.high, iter(range(1000))
    episode = playing.play(lambda _: high * (next(steps) == 3))
    assert playing.metrics([episode])["rms_torque"] == pytest.approx(4 / math.sqrt(episode.steps))


@pytest.mark.parametrize("right", [None, "", "continuous_torque = 3", "torque_constant = 0.1\nresistance = 0.2"])
def test_heat_that_is_known_for_only_some_motors_is_not_known(player, fitted, right):
    playing = player(fitted(left=DESCRIBED.format(3), **({} if right is None else {"right": right})), **QUIET)
    metrics = measured(playing, 0.5)
    assert math.isnan(metrics["thermal_load"]) == ("continuous" not in (right or ""))
    assert math.isnan(metrics["electrical_energy"]) == ("resistance" not in (right or ""))
    says_cool = "No joint exceeds its continuous torque." in conclusions(playing.loads())
    assert says_cool == ("continuous" in (right or ""))


@pytest.mark.parametrize("rank_by", ["-electrical_energy", "thermal_load <= 1", "not thermal_load > 1"])
def test_unknown_heat_wins_no_ranking(player, fitted, rank_by):
    records = []
    for name, right in (("vague", ""), ("honest", DESCRIBED.format(1))):
        metrics = measured(player(fitted(left=DESCRIBED.format(3), right=right), **QUIET), 0.5)
        records.append(Result(robot=name, name=name, run_id=f"{name}-s0", status="done", metrics=metrics, task="walk"))
    (ranking,) = rank(records, rank_by)
    assert [(row.name, row.rank) for row in ranking.rows] == [("honest", 1), ("vague", None)]


@pytest.mark.parametrize(("action", "flags"), [(0.45, []), (0.55, ["overheats"])])
def test_a_motor_that_overheats_is_flagged_though_another_is_not_described(player, fitted, action, flags):
    playing = player(fitted(left=DESCRIBED.format(2), right=""), **QUIET)  # a crane, which goes nowhere
    assert [caution.flag for caution in playing.gait_cautions(measured(playing, action))] == [*flags, "no_gait"]


@pytest.mark.parametrize("payload", [3, "0:6"])
def test_cost_of_transport_counts_the_payload(player, payload):
    playing, episodes, carried = player(SLED, **QUIET | {"episode_seconds": 4}, payload=payload), [], 0.0
    for _ in range(3):
        episodes.append(playing.play(lambda _: np.ones(1, np.float32)))
        carried += playing.env.unwrapped.model.body_mass[1] * 9.81 * episodes[-1].distance
    work = 6 * sum(episode.distance for episode in episodes)
    assert playing.metrics(episodes)["cost_of_transport"] == pytest.approx(work / carried, rel=0.01)


@pytest.mark.parametrize(
    ("drive", "more", "action", "limit", "saturation"),
    [
        ('<motor tendon="{0}" ctrlrange="-2 2"/>', f"<tendon>{TENDONS}</tendon>", 1, 1, 1),
        ('<motor tendon="{0}" ctrlrange="-2 2"/>', f"<tendon>{TENDONS}</tendon>", 0.9, 1, 0),
        ('<motor joint="{0}" ctrlrange="-2 4"/>', "", -1, 4, 1),
        ('<motor joint="{0}" ctrlrange="-2 4" gear="-1"/>', "", -1, 4, 1),
        ('<motor joint="{0}" ctrlrange="-2 4"/>', "", 0.6, 4, 0),
        ('<motor joint="{0}" ctrlrange="0 4"/>', "", 0, 4, 0),
        ('<muscle joint="{0}" force="3" lengthrange="-3 3"/>', "", 1, 3, 1),
        ('<muscle joint="{0}" force="3" lengthrange="-3 3"/>', "", 0.5, 3, 0),
    ],
)
def test_the_limit_is_found_whatever_drives_the_joint(player, drive, more, action, limit, saturation):
    playing = player(crane(drive.format("left") + drive.format("right"), more=more), **QUIET | {"episode_seconds": 4})
    assert measured(playing, action)["saturation"] == pytest.approx(saturation, abs=0.03)
    assert [joint["torque_limit"] for joint in playing.loads()["joints"]] == pytest.approx([limit] * 2)


def test_each_driven_axis_of_a_ball_joint_has_its_loads(player):
    drives = '<motor joint="left" gear="0 8 0" ctrlrange="-1 1"/><motor joint="left" gear="0 0 1" ctrlrange="-1 1"/>'
    playing = player(crane(drives, 'type="ball" damping="20"'), **QUIET)
    assert measured(playing, 1)["peak_torque"] == pytest.approx(8)
    about_y, about_z = playing.loads()["joints"]
    assert (about_y["name"], about_z["name"]) == ("left y", "left z")
    assert about_y["saturation"] == 1
    assert about_y["range_used"] == pytest.approx((8 + 2.4) / 20, rel=0.05)


def test_a_tendon_that_starts_straight_through_its_joint_still_loads_it(player):
    tendon = '<tendon><spatial name="t"><site site="back"/><site site="tip"/></spatial></tendon>'
    xml = crane('<motor tendon="t" ctrlrange="-9 9"/>', more=tendon)
    xml = xml.replace("<freejoint/>", '<freejoint/><site name="back" pos="-0.2 0.3 0"/>')
    playing = player(xml.replace('<joint name="left"', '<site name="tip" pos="0.2 0 0"/><joint name="left"'), **QUIET)
    assert measured(playing, 1)["peak_torque"] > 0.3
    assert [joint["name"] for joint in playing.loads()["joints"]] == ["left"]


def test_saturation_is_not_known_where_a_joint_has_no_limit(player):
    playing = player(crane('<motor joint="left" ctrlrange="-4 4"/><position joint="right" kp="9"/>'), **QUIET)
    assert math.isnan(measured(playing, 0.5)["saturation"])


def test_the_feet_bear_the_heaviest_payload_that_was_drawn(player):
    playing, weights = player(DOG, reset_noise_scale=0, payload="0:8", episode_seconds=2), []
    for _ in range(3):
        playing.play(lambda _: np.zeros(12, np.float32))
        weights.append(playing.env.unwrapped.model.body_mass.sum() * 9.81)
    alone = player(DOG, reset_noise_scale=0, payload=max(weights) / 9.81 - playing.watcher.body.mass, episode_seconds=2)
    measured(alone, 0)
    forces, expected = ([foot["peak_force"] for foot in each.loads()["feet"]] for each in (playing, alone))
    assert np.argmax(weights) > 0 and forces == pytest.approx(expected)
    assert max(weights) < sum(forces) < 3 * max(weights)
