import re
import time

import pytest

from sweeprun.checks.job import check_robot
from sweeprun.robot.snapshot import take_snapshot
from sweeprun.robot.source import Robot
from sweeprun.task.make import prepare_process
from tests.support import FIRECRACKER, JETPACK, ROBOTS, SHARED_ROBOTS, WORM, stock_xml
from tests.task.bodies import LOCOMOTION

prepare_process()

X_SLIDE, Z_SLIDE = '<joint type="slide" axis="1 0 0"/>', '<joint type="slide" axis="0 0 1"/>'
MOTOR = '<motor joint="waist" gear="8" ctrlrange="-1 1"/>'
Z_FIRST = WORM.replace(X_SLIDE, "").replace(Z_SLIDE, Z_SLIDE + X_SLIDE)
PEBBLES = "".join(f'<geom size="0.05" pos="{index / 10} 0 0"/>' for index in range(40))
CRAMPED = WORM.replace("<worldbody>", '<size memory="12K"/><worldbody>').replace(Z_SLIDE, Z_SLIDE + PEBBLES)
CRAWLER = (ROBOTS / "crawler4.xml").read_text()


@pytest.fixture
def check(tmp_path):
    def findings(robot, env=LOCOMOTION, **kwargs):
        snapshot = take_snapshot(Robot.from_xml(robot) if isinstance(robot, str) else Robot.from_path(robot))
        for name, content in snapshot.files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.data)
        return check_robot(tmp_path / snapshot.main_file, tmp_path, env, kwargs)

    return findings


@pytest.mark.parametrize(
    ("xml", "env", "reason"),
    [
        (WORM.replace(MOTOR, ""), LOCOMOTION, "no actuators"),
        (WORM.replace(MOTOR, '<motor name="only" joint="waist"/>'), LOCOMOTION, "'only' .* has no range"),
        (WORM.replace(' ctrlrange="-1 1"', ""), "Hopper-v5", r"number 1 \(on joint 'waist'\) has no range"),
        (WORM.replace(X_SLIDE, ""), LOCOMOTION, "can travel along x"),
        (WORM.replace('pos="0 0 0.06"', 'pos="nan 0 0.06"'), LOCOMOTION, "body pos is NaN"),
        (Z_FIRST, "HalfCheetah-v5", "first joint slides along z, .* would reward height"),
        (WORM.replace('axis="1 0 0"', 'axis="-1 0 0"'), "Hopper-v5", "slides along -x"),
        (WORM, "Ant-v5", "needs one that is free"),
        (WORM, "Swimmer-v5", "second joint slides along z"),
        (CRAWLER.replace("<worldbody>", '<worldbody><body><freejoint/><geom size="1 1"/></body>'), "Ant-v5", "a prop"),
        (WORM, "Hopper-v5", "every episode ends at step 1: the torso is at z=.*needs ref="),
        (CRAWLER.replace('pos="0 0 0.27"', 'pos="0 0 1.5"'), "Ant-v5", r"--env-kwarg healthy_z_range=0.2,\d"),
        (WORM.replace('damping="0.5" armature="0.05"', 'stiffness="1e9"'), LOCOMOTION, "blows up .* with zero action"),
    ],
    ids=lambda value: "xml" if value.startswith("<") else None,
)
def test_invalid(check, xml, env, reason):
    assert re.search(reason, check(xml, env).reason)


@pytest.mark.parametrize(
    ("xml", "env", "warning"),
    [
        (WORM.replace('pos="0 0 0.06"', 'pos="0 0 0"'), LOCOMOTION, "starts 0.05 m inside the floor"),
        (WORM.replace('<geom type="plane" size="0 0 1"/>', ""), LOCOMOTION, "falls for ever"),
        (WORM.replace('size="0 0 1"', 'size="0 0 1" contype="0" conaffinity="0"'), LOCOMOTION, "falls for ever"),
        (JETPACK, LOCOMOTION, "Random actions throw .* likely simulator exploit"),
        (CRAMPED, LOCOMOTION, "dropped contacts"),
        (FIRECRACKER, LOCOMOTION, "Random actions made the physics blow up"),
        (
            WORM.replace(Z_SLIDE, Z_SLIDE[:-2] + ' ref="0.705"/>').replace("0 0 0.06", "0 0 1"),
            "Hopper-v5",
            r"by step \d",
        ),
    ],
    ids=lambda value: "xml" if value.startswith("<") else None,
)
def test_warnings(check, xml, env, warning):
    findings = check(xml, env)
    assert findings.reason is None
    assert any(re.search(warning, text) for text in findings.warnings), findings.warnings


@pytest.mark.parametrize("xml", [Z_FIRST, WORM.replace('pos="0 0 0.06"', 'pos="0 0 60"')], ids=["z first", "dropped"])
def test_the_default_task_takes_any_root_and_a_long_drop(check, xml):
    findings = check(xml)
    assert (findings.reason, findings.warnings) == (None, [])


@pytest.mark.parametrize("path", sorted(ROBOTS.glob("*.xml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("env", [LOCOMOTION, "walk"])
def test_the_samples_are_clean(check, path, env):
    if (env, path.stem) == (LOCOMOTION, "dog"):  # like a real one, it cannot stand with straight knees
        assert "Leave out --env: march" in check(path).warnings[0]
        return
    findings = check(path, env)
    assert (findings.reason, findings.warnings, findings.control_step) == (None, [], 0.04)
    assert abs(findings.zero_action_return) < 0.5


@pytest.mark.parametrize("env", ["Ant-v5", "HalfCheetah-v5", "Hopper-v5", "Humanoid-v5", "Swimmer-v5", "Walker2d-v5"])
def test_gymnasiums_own_robots_are_clean(check, env):
    findings = check(stock_xml(env), env, max_episode_steps=200)
    assert (findings.reason, findings.warnings) == (None, [])


@pytest.mark.skipif(not SHARED_ROBOTS.is_dir(), reason="the public robot files are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "env", "reason", "warning"),
    [
        ("dm_control/swimmer.xml", LOCOMOTION, "no actuators", None),
        ("dm_control/walker.xml", "HalfCheetah-v5", "first joint slides along z", None),
        ("dm_control/hopper.xml", "Hopper-v5", "every episode ends at step 1", None),
        ("cogent/base_ant_flat.xml", "Ant-v5", None, "With zero action .* healthy_z_range"),
        ("made/featherweight.xml", LOCOMOTION, None, "likely simulator exploit"),
    ],
)
def test_public_robots(check, name, env, reason, warning):
    findings = check(SHARED_ROBOTS / name, env)
    assert (findings.reason is None) == (reason is None)
    assert re.search(reason or warning, findings.reason or " ".join(findings.warnings))


def test_a_slow_env_gets_a_shorter_check_and_shows_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeprun.checks.job._MOST_S", 0.4)
    (xml := tmp_path / "slow.xml").write_text(WORM)
    steps = []
    found = check_robot(xml, tmp_path, "sweeprun/Locomotion-v0", {}, lambda: steps.append(time.sleep(0.04)))
    assert (found.reason, found.zero_action_return, found.flags) == (None, None, []) and 2 <= len(steps) <= 24
