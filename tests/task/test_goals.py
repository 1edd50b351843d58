"""`track` and `reach`."""

import math
from unittest.mock import ANY

import numpy as np
import pytest

from sweeprun.store.findings import GAIT_METRICS
from tests.support import WORM
from tests.task.bodies import BIPED, DOG, cart

# It goes exactly where it is told: forward, left and round.
PUCK = """<mujoco><option timestep="0.002" integrator="implicitfast"/><worldbody><body>
<joint name="x" type="slide" axis="1 0 0"/><joint name="y" type="slide" axis="0 1 0"/><joint name="yaw" axis="0 0 1"/>
<geom size="0.2" mass="1"/></body></worldbody><actuator><velocity joint="x" kv="900" ctrlrange="-4 4"/>
<velocity joint="y" kv="900" ctrlrange="-4 4"/><velocity joint="yaw" kv="20" ctrlrange="-4 4"/></actuator></mujoco>"""


def zero_action(player):
    return player.play(lambda _: np.zeros(player.env.action_space.shape))


@pytest.mark.parametrize("task", ["track", "reach"])
def test_doing_nothing_scores_nothing(player, task):
    assert zero_action(player(PUCK, task, reset_noise_scale=0)).score == pytest.approx(0, abs=1e-9)
    assert abs(zero_action(player(DOG, task)).score) < 0.15


def test_following_the_commands_earns_the_best_return(player):
    playing = player(PUCK, "track")

    def obey(observation):
        (forward, left, turn), yaw = observation[-3:], playing.env.unwrapped.data.qpos[2]
        cos, sin = math.cos(yaw), math.sin(yaw)
        return np.array([forward * cos - left * sin, forward * sin + left * cos, turn]) / 4

    episodes = [playing.play(obey) for _ in range(3)]
    metrics = playing.metrics(episodes)
    assert 0.95 < np.mean([episode.score for episode in episodes]) / metrics["best_return"] <= 1
    assert metrics["speed_error"] < 0.02 and metrics["turn_error"] < 0.02


def test_the_speed_error_of_standing_still_is_the_commanded_speed(player):
    playing, speeds = player(PUCK, "track", max_speed=2), []
    episode = playing.play(lambda seen: speeds.append(math.hypot(*seen[-3:-1])) or np.zeros(3))
    assert len(set(speeds)) == 4 and max(speeds) <= 2
    assert playing.metrics([episode])["speed_error"] == pytest.approx(np.mean(speeds))


def test_reaching_every_target_earns_a_point_for_each_and_no_more(player):
    playing = player(PUCK, "reach", targets=5, reset_noise_scale=0)
    episode = playing.play(lambda seen: np.array([*seen[-4:-2], 0]) * 0.7)
    assert episode.steps == 500 and episode.score == pytest.approx(5)
    assert playing.metrics([episode]) == {
        **dict.fromkeys(("distance", "energy", "cost_of_transport", *GAIT_METRICS), ANY),
        **dict.fromkeys(("peak_torque", "rms_torque", "saturation"), ANY),
        "upright": 1,
        "falls": 0,
        "targets_reached": 5,
    }


@pytest.mark.parametrize(
    ("task", "names"),
    [("track", ("command_forward", "command_left", "command_turn")), ("reach", ("target_x", "target_y"))],
)
def test_every_robot_gets_the_same_goals_however_its_episodes_go(player, task, names):
    def first_goals(playing, steps):
        origin = {"target_x": playing.env.unwrapped.setup.stance.centre(playing.env.unwrapped.setup.stance.rest)[0]}
        infos = (playing.play(lambda _: np.zeros(playing.env.action_space.shape), steps).last_info for _ in range(4))
        return np.array([[info[name] - origin.get(name, 0) for name in names] for info in infos])

    goals = first_goals(player(cart(), task), 3)
    assert first_goals(player(BIPED, task), 9) == pytest.approx(goals, abs=0.01)
    assert len(np.unique(goals.round(1), axis=0)) == 4


@pytest.mark.parametrize(
    ("task", "kwargs"), [("track", {"max_turn_rate": 0, "sideways_share": 0}), ("reach", {"spread": 0})]
)
def test_a_planar_body_is_told_which_kwargs_suit_it(check, task, kwargs):
    (warning,) = check(WORM, task).warnings
    assert all(f"{name}=0" in warning for name in kwargs)
    assert check(WORM, task, **kwargs).warnings == []
