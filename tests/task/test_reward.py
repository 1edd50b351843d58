import numpy as np
import pytest

import sweeprun
from sweeprun.task.make import make_env
from sweeprun.task.user.program import ProgramError
from sweeprun.task.user.reward.running import load_reward
from tests.support import ROBOTS, TINY, repeatable, worm

WALK = {**TINY, "env": "walk", "steps": 256, "n_envs": 1}
FORWARD = "def reward(s):\n    return s.velocity[0] * s.dt\n"


def env_with(tmp_path, source, task="walk", **kwargs):
    (tmp_path / "pay.py").write_text(source)
    env = make_env(task, ROBOTS / "dog.xml", {"reward": str(tmp_path / "pay.py"), **kwargs})
    env.reset(seed=0)
    return env, env.unwrapped.own_reward, np.random.default_rng(0).uniform(-0.3, 0.3, (9, *env.action_space.shape))


def test_the_state_is_as_documented(tmp_path):
    env, reward, actions = env_with(
        tmp_path, "seen = []\ndef reward(s):\n    seen.append(s)\n    return s.contacts[0]", "track"
    )
    assert "cannot compile its line 3: `seen.append(s)`" in reward.notice
    infos = [env.step(action * 0.1)[4] for action in actions]
    seen, data = [*reward._own.values()][-1].__globals__["seen"], env.unwrapped.data
    now, before = seen[-1], seen[-2]
    assert (now.dt, now.time, now.fallen) == (pytest.approx(0.04), pytest.approx(0.36), False)
    assert now.action == pytest.approx(actions[-1] * 0.1) and (now.last_action == before.action).all()
    assert (now.qpos == data.qpos).all() and (now.qvel == data.qvel).all()
    assert now.position == pytest.approx(data.subtree_com[1]) and now.height == pytest.approx(now.position[2])
    assert now.velocity == pytest.approx((now.position - before.position) / now.dt)
    assert now.up == pytest.approx(data.xmat[1][2::3]) and now.forward == pytest.approx(data.xmat[1][::3])
    assert now.angular_velocity == pytest.approx(data.xmat[1].reshape(3, 3) @ data.qvel[3:6])
    assert now.power * now.dt == pytest.approx(infos[-1]["work"] - infos[-2]["work"])
    assert list(now.command) == [infos[-1][f"command_{name}"] for name in ("forward", "left", "turn")]
    touching = {data.model.geom_bodyid[geom] - 1 for contact in data.contact for geom in contact.geom} - {-1}
    assert set(np.flatnonzero(now.contacts)) == touching and len(touching) == 4
    assert now.contact_forces.sum() == pytest.approx(9.81 * data.model.body_subtreemass[1], rel=0.3)


def test_each_env_has_its_own_memory_and_each_step_is_seen_once(tmp_path):
    source = "steps = []\ndef reward(s):\n    steps.append(s.time)\n    return {'count': len(steps)}"
    (first, _, actions), (second, _, _) = (env_with(tmp_path, source) for _ in range(2))
    steps = [env.step(action) for action in actions[:3] for env in (first, second)]
    assert [step[1] for step in steps] == [step[4]["reward_count"] for step in steps] == [1, 1, 2, 2, 3, 3]


def test_under_march_the_command_is_the_heading_and_the_speed(tmp_path):
    source = "def reward(s):\n    return {'x': s.command[0], 'y': s.command[1], 'speed': s.command[2]}"
    env, _, actions = env_with(tmp_path, source, "march", speed=1.5, direction=90)
    info = env.step(actions[0])[4]
    assert [info["reward_x"], info["reward_y"], info["reward_speed"]] == [0, 1, 1.5]


@pytest.mark.parametrize(
    "body",
    [
        'return {"go": s.pay, "calm": -WEIGHT * size(s.action)}',
        'parts = {"go": s.pay, "calm": -WEIGHT * size(s.action)}\n    return sum(parts.values()), parts',
    ],
)
def test_named_parts_and_helpers_compile(tmp_path, body):
    head = "import numpy as np\nWEIGHT = 2\ndef size(v):\n    return np.sum(v**2)\n"
    env, reward, actions = env_with(tmp_path, f"{head}def reward(s):\n    {body}")
    _, paid, _, _, info = env.step(actions[0])
    assert reward.notice is None and info["reward_calm"] == pytest.approx(-2 * (actions[0] ** 2).sum())
    assert paid == pytest.approx(info["reward_calm"] + info["distance"])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("return s.action[99]", "line 2 .*IndexError"),
        ("raise ValueError('no')", "line 2 .*ValueError: no"),
        ("return s.dt / (s.dt - s.dt)", "returned inf"),
        ("return s.action", "must return a number"),
        ("return s.speed", "no attribute 'speed'"),
    ],
)
def test_a_bad_reward_says_where(tmp_path, line, complaint):
    env, _, actions = env_with(tmp_path, f"def reward(s):\n    {line}")
    with pytest.raises(ProgramError, match=complaint):
        env.step(actions[0])


def test_rewards_are_a_grid_axis_and_a_bad_one_costs_only_its_own_runs(tmp_path):
    late = "def reward(s):\n    if s.time > 18:\n        {}\n    return 0.0"
    sources = {
        "compiled": FORWARD,
        "python": FORWARD.replace("    return", "    str(object())\n    return"),
        "nan": "import math\n" + late.format("return math.nan"),
        "hang": late.format("while s.dt > 0: s.action[0] += 1"),
        "syntax": "def reward(s:",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    (tmp_path / "worm.xml").write_text(worm())
    (job := tmp_path / "job.toml").write_text(f"robots = 'worm.xml'\n[grid]\nreward = {[f'{n}.py' for n in sources]}")
    keywords = {**WALK, "steps": 512, "env_kwargs": {"max_tilt": None}, "rank_by": "distance", "out": tmp_path / "out"}
    compiled, python, *bad = results = sweeprun.launch(job=job, **keywords)
    (plain,) = sweeprun.launch([tmp_path / "worm.xml"], **keywords)
    assert compiled.eprewmean == python.eprewmean == plain.eprewmean and compiled.distance == plain.distance
    assert "str(object())" in python.warnings[0] and "Python" not in str(compiled.warnings)
    for record, cause in zip(bad, ["returned nan", "hangs at line 3", "SyntaxError"], strict=True):
        assert record.status == "failed" and cause in record.reason
    assert 'hang.py", line 3' in open(f"{bad[1].dir}/log.txt").read()  # noqa: SIM115
    assert (len(results.rankings()), len(results.ranked_by("eprewmean").rankings())) == (1, 5)


def test_a_reward_is_frozen_and_hashed_and_may_fail_in_mid_training(tmp_path):
    (pay := tmp_path / "pay.py").write_text(FORWARD)
    with sweeprun.Sweep(out=tmp_path / "out", jobs=1, reward=pay, **{**WALK, "preset": "sb3"}) as sweep:
        first, short = sweep.submit(worm()), sweep.submit(worm(9), steps=128)
        # It fails once it has been called more often than a check calls it.
        pay.write_text("calls = []\ndef reward(s):\n    calls.append(0)\n    return 1 / (len(calls) != 700 + 99)")
        assert sweep.submit(worm(), steps=1024).result().reason.startswith("the reward pay.py failed at line 4")
        assert (first.result().status, short.result().status) == ("done", "done")
        (moved := tmp_path / "moved.py").write_text(FORWARD)
        assert sweep.submit(worm(), reward=moved).result().cached
        resumed = sweep.submit(worm(9), reward=moved).result()
    (whole,) = sweeprun.launch([worm(9)], out=tmp_path / "whole", reward=moved, **{**WALK, "preset": "sb3"})
    assert resumed.resumed_from == 128 and repeatable(resumed) == repeatable(whole)


def test_what_cannot_be_frozen_is_refused(tmp_path):
    (tmp_path / "helper.py").touch()
    (tmp_path / "pay.py").write_text("import helper\n" + FORWARD)
    cases = {
        "cannot be read": ("walk", "no.py"),
        "imports your helper": ("walk", "pay.py"),
        "--env march": ("Hopper-v5", "pay.py"),
    }
    for complaint, (env, file) in cases.items():
        with pytest.raises(sweeprun.UsageError, match=complaint):
            sweeprun.launch([worm()], out=tmp_path / "out", env=env, reward=tmp_path / file)


def test_nothing_from_outside_its_file_goes_stale(tmp_path, monkeypatch):
    source = "import os\nPAY = float(os.environ['PAY'])\ndef reward(s):\n    return PAY"
    for pay in (1, 2):
        monkeypatch.setenv("PAY", str(pay))
        (folder := tmp_path / str(pay)).mkdir()
        env, _, actions = env_with(folder, source)
        assert env.step(actions[0])[1] == pay
    with pytest.raises(ProgramError, match="only its own file is kept"):
        env_with(tmp_path, f"from pathlib import Path\nPath({__file__!r}).read_text()\n{FORWARD}")


def test_compiled_code_pays_what_its_python_means(tmp_path):
    source = """import numpy as np
TEN, PLACES = 10, 3
def reward(s):
    before = s.velocity[0]
    error = s.velocity
    error -= s.command
    both = (s.height > 0) + (s.velocity[0] < 9)
    return {"small": TEN**-PLACES, "both": both, "slip": error[0] - before, "speed": before, "luck": np.random.normal()}
"""
    env, reward, actions = env_with(tmp_path, source)
    first = [env.step(action) for action in actions]
    _, paid, _, _, info = first[0]
    assert reward.notice is None and (info["reward_small"], info["reward_both"]) == (0.001, 2)
    assert info["reward_speed"] == pytest.approx(info["distance"] / 0.04)
    assert paid == pytest.approx(1.001 + info["reward_speed"] + info["reward_luck"])
    env.reset(seed=0)
    assert [env.step(action)[1] for action in actions] == [step[1] for step in first]
    assert len({step[4]["reward_luck"] for step in first}) == len(actions)


def test_any_other_difference_from_python_is_a_failure(tmp_path):
    env, _, actions = env_with(tmp_path, "BIG = 2**62\ndef reward(s):\n    return BIG * 4 * s.dt")
    with pytest.raises(ProgramError, match="in Python, but 0 when compiled"):
        env.step(actions[0])


def test_a_closed_loop_is_no_contact(tmp_path):
    loop = '<equality><connect body1="front_left" body2="front_right" anchor="0 0 -0.1"/></equality><actuator>'
    (xml := tmp_path / "loop.xml").write_text((ROBOTS / "dog.xml").read_text().replace("<actuator>", loop))
    (tmp_path / "pay.py").write_text("def reward(s):\n    return s.contacts.sum()")
    env = make_env("walk", xml, {"reward": str(tmp_path / "pay.py")})
    env.reset(seed=0)
    assert [env.step(np.zeros(12))[1] for _ in range(5)][-1] == 4
    env.unwrapped.data.qpos[2] += 1
    assert env.step(np.ones(12))[1] == 0 and env.unwrapped.data.ne == 3


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_a_reward_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "pay.py").write_bytes("def reward(s):\r\n    return len('für') # 20 °C".encode(encoding))
    assert load_reward(str(tmp_path / "pay.py"))._function(None) == 3
