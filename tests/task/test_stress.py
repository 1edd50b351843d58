"""The ladders of `eval --stress`, against what was trained."""

import numpy as np
import pytest

import sweeprun
from sweeprun.results import Result
from sweeprun.results.ranking import rank
from sweeprun.results.stress import LADDERS, StressTest, ladders_for, stored_stress
from sweeprun.task.registry import find_task
from tests.support import TINY
from tests.task.bodies import DOG

LEADER = Result(robot="dog", name="dog", run_id="dog-s0", status="done", metrics={"mass": 2.0, "length": 0.4})


@pytest.mark.parametrize(
    ("kind", "trained", "harshest", "harsher"),
    [
        ("payload", [5, 40], 40, 1),
        ("friction", [0.3, 0.9], 0.3, -1),
        ("motor_strength", 0.5, 0.5, -1),
        ("motor_strength", [2, 3], 2, -1),
        ("latency", [0, 0.04], 0.04, 1),
        ("noise", 0.2, 0.2, 1),
        ("push", 1.5, 1.5, 1),
    ],
)
def test_each_step_is_harsher_than_the_last_and_than_what_was_trained(kind, trained, harshest, harsher):
    steps = ladders_for(LEADER, {kind: trained})[kind]
    assert len(steps) == 4 and (harsher * np.diff([harshest, *steps]) > 0).all()


def test_no_step_goes_beyond_what_the_task_takes():
    trained = {"friction": 0.002, "motor_strength": 0.002, "latency": 0.97, "noise": 9.9, "push": 99}
    for kind, steps in ladders_for(LEADER, trained).items():
        assert [find_task("walk").read_kwargs({kind: step})[kind] for step in steps] == steps


def test_a_robot_on_slippery_feet_with_motors_that_just_cope_is_stressed_from_there(tmp_path, player, monkeypatch):
    for kind, steps in LADDERS.items():
        monkeypatch.setitem(LADDERS, kind, steps[:3] if kind == "payload" else steps[:1])
    xml = DOG.replace('<geom type="sphere"', '<geom priority="2" friction="0.5" type="sphere"')
    kwargs = {"episode_seconds": 0.8, "action_range": 0.001, "reset_noise_scale": 0, "latency": 0.04}
    standing = player(xml, **kwargs)
    needed = standing.metrics([standing.play(lambda _: np.zeros(12, np.float32))])["rms_torque"]
    motor = f"[motors.m]\npeak_torque = 18\nno_load_speed = 99\ncontinuous_torque = {1.4 * needed}\n"
    (motors := tmp_path / "motors.toml").write_text(motor + '[joints]\n"*" = { motor = "m", ratio = 1 }')
    robot, out = sweeprun.Robot.from_xml(xml, name="dog"), tmp_path / "runs"
    (trained,) = sweeprun.launch(
        [robot], out=out, motors=motors, steps=1024, **TINY | {"env": "walk", "env_kwargs": kwargs}
    )
    assert "overheats" not in trained.flags
    (ranking,) = rank([trained], "distance")
    assert not stored_stress(ranking)
    (tested,) = sweeprun.evaluate(out=out, stress=True, episodes=1, jobs=1)
    assert [record.stress for record in stored_stress(ranking)] == [tested.stress]
    (wider,) = rank([trained, trained.but(name="new", run_id="0" * 16 + "-s0-1024", distance=99.0)], "distance")
    assert not stored_stress(wider)
    test = StressTest([tested])
    assert test.ladders["friction"] == [0.3]
    assert test.ladders["latency"] == [0.05]
    twins = StressTest([tested, tested.but(name="twin")])
    twins.scores["friction"]["twin"] = [score * (1 + 1e-15) for score in twins.scores["friction"]["dog"]]
    assert not twins.upsets()
    assert f"dog overheats at payload={test.ladders['payload'][2]:g}" in test.verdict()
