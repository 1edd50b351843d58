"""--env FILE.py. Most files here are edits of the example, so that they share its compiled rules."""

import hashlib
import math
import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun.store.task_files import make_known
from sweeprun.task.kernels.compiled import CACHE
from sweeprun.task.make import runtime_of
from sweeprun.task.model.mirror import NoMirror
from sweeprun.task.user.program import ProgramError, blame
from sweeprun.task.user.task import outline
from sweeprun.task.user.task.program import TaskProgram
from tests.support import REPO, stock_xml
from tests.task.bodies import cart
from tests.task.test_parts import assert_that_play_follows

SPIN = (REPO / "jobs" / "tasks" / "spin.py").read_text()
PAID = "        return radians\n"


def edited(old, new):
    assert old in SPIN
    return SPIN.replace(old, new, 1)


def props(arguments):
    lines = (
        "@classmethod",
        "def props(cls, robot):",
        "    from sweeprun.task.parts import Prop",
        f"    return [Prop({arguments})]",
    )
    return "".join(f"    {line}\n" for line in lines)


def line_of(text, words):
    return next(number for number, line in enumerate(text.splitlines(), 1) if words in line)


def known(text):
    """Its id, without the second that another process would cost."""
    file = {"id": f"own.py#{hashlib.sha256(text.encode()).hexdigest()[:10]}", "path": "own.py", "text": text}
    make_known({**file, "outline": TaskProgram(file).outline})
    return file["id"]


def test_the_example_pays_ends_and_measures(player, tmp_path):
    assert len(SPIN.splitlines()) < 40 and SPIN.partition("\n\n")[2] in (REPO / "docs" / "parts.md").read_text()
    playing = player(cart(), spin := known(SPIN), leash=0.7, episode_seconds=8)
    turning, leaving = (playing.play(lambda _, way=way: np.array([way, 1, way, 1])) for way in (-1, 1))
    assert turning.score > 2 * math.pi and not turning.terminated
    assert turning.reward_parts["turning"] == pytest.approx(turning.score)
    assert playing.metrics([turning, turning])["turns"] == pytest.approx(turning.score / (2 * math.pi))
    assert leaving.terminated and leaving.last_info["x_position"] == pytest.approx(0.7, abs=0.1)
    assert runtime_of(spin).columns(playing.env.unwrapped).observation[-2:] == ["way_home[0]", "way_home[1]"]
    with pytest.raises(NoMirror, match="tells left from right"):
        runtime_of(spin).symmetry(playing.env.unwrapped)
    assert assert_that_play_follows(playing.env, spin, tmp_path, [[1, 1, 1, 1]] * 200).steps < 200


@pytest.mark.parametrize(
    ("old", "new", "at", "cause"),
    [
        ("def pay(self, sim, now):", "def pay(self, sim, now)", "def pay", "SyntaxError"),
        ("import math", "import maths", "maths", "No module named 'maths'"),
        ("def ends", "def end", "def end", "Did you mean 'ends'"),
        ("def pay(self, sim, now)", "def pay(self, now)", "def pay", r"must be `def pay\(self, sim, now\)`"),
        ("def observed(self, robot)", "def make(cls, robot)", "def make", "@classmethod def make"),
        ("def observed", "def _observed", "class Spin", "both observe and observed"),
        (PAID, "", "def pay", "pay must return a number"),
        ("now.turn_rate", "now.turnrate", "turnrate", "Did you mean 'turn_rate'"),
        ("now.turn_rate", "np.random.normal()", "random", "draw_goal"),
        ("keeps=", "keep=", "@part", "Did you mean 'keeps'"),
        ("@part", "# part", "class Spin", "marked @part"),
        ("float = 1.0", "float", "class Spin", "leash needs a default"),
        ("leash: float", "noise: float", "TASK", "noise needs a name of its own"),
        ("*SENSES", "SENSES", "TASK", "is no part"),
        ("Spin, *COSTS", "Spin, Spin", "class Spin", "two of its parts are called Spin"),
        ("*COSTS,", "__import__('sweeprun').task.parts.catalogue.WALK,", "TASK", "Walk needs now.heading_"),
        ("pay_unit=", "defaults={'contol': 'direct'}, pay_unit=", "TASK", "Did you mean 'control'"),
        ("pay_unit=", "defaults={'control_dt': -1}, pay_unit=", "TASK", "control_dt must be a number"),
    ],
)
def test_a_mistake_that_shows_on_loading_has_its_line(old, new, at, cause):
    with pytest.raises(ProgramError, match=f"at line {line_of(text := edited(old, new), at)} .*{cause}"):
        known(text)


@pytest.mark.parametrize(
    ("old", "new", "at", "cause"),
    [
        (PAID, "        return radians + 'm'\n", "+ 'm'", r"add\(float64, Literal"),
        (PAID, PAID + props("'ball', 'box', 0.1, (1, 0)"), "def props", "`at` needs three numbers"),
        (PAID, PAID + props("'ball', 'ball', 0.1, (1, 0, 0)"), "def props", "one of box, sphere"),
        (PAID, PAID + props("'ball', 'sphere', 0.1, (1, 0, 0), mass=-1"), "def props", "mass and friction 0 or more"),
        (PAID, "        return math.sqrt(2 - now.steps)\n", "sqrt", "math domain error"),
        ("now.turn_rate", "math.nan", "def pay", "it returned nan, and now.turns is nan"),
        ("[1, -1]", "[1]", "out[0]", "IndexError"),
        ("[1, -1]", "[1, -1, 1]", "def observe(", r"its number 2 \(of the 3 in `observed`\) is not written"),
        ("[1, -1]", "2", "def observed", "must return a list"),
        ("[1, -1]", "[1] * robot.legs", "robot.legs", "no attribute 'legs'"),
        (
            PAID,
            PAID + "\n    def metrics(self, episodes):\n        return {'best': 1}\n",
            "def metrics",
            "has metrics=",
        ),
    ],
)
def test_a_mistake_that_shows_on_running_has_its_line(check, old, new, at, cause):
    with pytest.raises(Exception) as raised:
        check(cart(), known(text := edited(old, new)))
    raised.value.args = (str(blame(raised.value)),)
    raised.match(f"line {line_of(text, at)}\\b.*{cause}")


def test_a_file_has_props_terrain_conditions_senses_and_a_reward(make, tmp_path):
    ball = """
    @classmethod
    def props(cls, robot):
        return [Prop("ball", "sphere", [0.1], at=(robot.stance.length, 0, 0.5), mass=1)]
"""
    (tmp_path / "pay.py").write_text("def reward(s):\n    return 7 + s.pay")
    kwargs = {"terrain": "rough", "latency": 0.02, "senses": "imu", "reward": str(tmp_path / "pay.py")}
    env = make(cart(), own := known(edited(PAID, PAID + ball).replace("Observed, ", "Observed, Prop, ")), **kwargs)
    env.reset(seed=0)
    height = env.unwrapped.data.body("ball").xpos[2]
    _, paid, _, _, info = env.step(np.ones(4))
    assert paid == pytest.approx(7 + 2 * math.pi * info["turns"]) and env.unwrapped.data.body("ball").xpos[2] < height
    columns = runtime_of(own).columns(env.unwrapped)
    assert "way_home[0]" in np.delete(columns.observation, columns.unseen)


def test_a_prop_that_starts_inside_the_robot_is_refused(check):
    text = edited(PAID, PAID + props("'ball', 'sphere', 0.1, (0, 0, 0), mass=1"))
    assert "prop 'ball' starts inside it" in check(cart(), known(text)).reason


def test_physics_that_blows_up_is_not_blamed_on_the_file(make):
    env = make(cart(), known(SPIN))
    env.reset(seed=0)
    env.unwrapped.data.qvel[:] = 1e200
    env.unwrapped.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
    assert env.step(np.zeros(4))[4] == {"unstable": True}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("import math", "while True: pass", "at line 3 .*still loading after 1 s"),
        ('rank_by="turns"', 'rank_by="turn"', "at line 31 .*Did you mean 'turns'"),
    ],
)
def test_the_launcher_has_another_process_load_the_file(tmp_path, monkeypatch, old, new, complaint):
    monkeypatch.setattr(outline, "IMPORT_S", 1)
    (tmp_path / "own.py").write_text(edited(old, new))
    with pytest.raises(sweeprun.UsageError, match=complaint):
        sweeprun.launch([cart()], env=tmp_path / "own.py", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_make_that_hangs_has_its_line(tmp_path):
    text = edited(PAID, PAID + "    @classmethod\n    def make(cls, robot):\n        while True: pass\n")
    (tmp_path / "own.py").write_text(text)
    script = """
from sweeprun.task.user import program
from sweeprun.task.user.task.program import TaskProgram
program._PYTHON_HANG_S = 1
own = TaskProgram({"id": "own.py#0", "path": "own.py", "text": open("own.py").read()})
program.end_process_on_a_hang(lambda reason: print(reason, flush=True))
own.module.Spin.make(None)
"""
    said = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert f"own.py hangs at line {line_of(text, 'while True')}" in said.stdout


RULES = """
from typing import NamedTuple
import numpy as np
from sweeprun.task.parts import SENSES, define_task, part, places

def mean_square(values):
    return np.mean(values**2)

@part(keeps="effort", reports="metres", metrics="mean_speed")
class Crawl(NamedTuple):
    root: np.ndarray
    ceiling: float

    @classmethod
    def make(cls, robot):
        return cls(places(robot.stance.rest, "qpos")[:3], robot.options["ceiling"])

    def act(self, sim, now, action):
        now.effort = mean_square(action)

    def pay(self, sim, now):
        step, now.metres = sim.memory[self.root[0]] - now.metres, sim.memory[self.root[0]]
        return step / sim.dt - 1e-4 * now.effort

    def ends(self, sim, now):
        return sim.memory[self.root[2]] > self.ceiling

    def metrics(self, episodes):
        return {"mean_speed": np.mean([each.last_info["metres"] for each in episodes]) / 40}

RAW = {"control": "direct", "control_dt": 0.04, "find_stance": False, "reset_noise_scale": 0, "episode_seconds": 40}
TASK = define_task(*SENSES, Crawl, kwargs={"ceiling": 2.0}, defaults=RAW, rank_by="mean_speed")
"""


def test_a_file_can_have_torques_on_the_robots_own_physics_and_its_own_end():
    env = gymnasium.make("sweeprun/File-v0", task=known(RULES), xml_file=stock_xml("Ant-v5"), ceiling=0.8)
    env.reset(seed=0)
    plain = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(stock_xml("Ant-v5"))))
    plain.qpos = env.unwrapped.data.qpos
    for action in np.random.default_rng(0).uniform(-1, 1, (200, 8)).astype(np.float32):
        before, plain.ctrl = plain.qpos[0], action
        mujoco.mj_step(model, plain, 4)
        _, paid, ended, _, _ = env.step(action)
        assert paid == pytest.approx((plain.qpos[0] - before) / 0.04 - 1e-4 * np.mean(action**2), abs=1e-5)
        assert ended == (plain.qpos[2] > 0.8)
        if ended:
            break
    assert ended


def test_a_file_trains_ranks_and_outlives_its_deletion(tmp_path):
    (spin := tmp_path / "spin.py").write_text(SPIN)
    (late := tmp_path / "late.py").write_text(
        edited(PAID, "        return radians / (now.turns < 3)\n"),
    )
    (tmp_path / "cart.xml").write_text(cart())
    (job := tmp_path / "job.toml").write_text("robots = 'cart.xml'\n[grid]\nenv = ['spin.py', 'late.py']")
    keywords = {"steps": 8192, "eval_episodes": 1, "env_kwargs": {"episode_seconds": 8}, "jobs": 1}
    trained, failed = sweeprun.launch(job=job, out=(out := tmp_path / "out"), **keywords)
    assert trained.fitness == trained.metrics["turns"] > 3 and trained.engine == "fused"
    assert failed.status == "failed" and "late.py failed at line 25" in failed.reason

    hooks = f"task_{trained.env.partition('#')[2]}*.py"
    assert len(list(CACHE.folder.glob(hooks))) == 1  # every process has found what the first compiled

    spin.unlink(), late.unlink()
    script = f"""
import pathlib, sys, sweeprun
from sweeprun.export.folder import export_run
record = next(each for each in sweeprun.read_results({str(out)!r}) if each.status == "done")
assert record.fitness == {trained.fitness!r}
assert sweeprun.evaluate(record.run_id, out={str(out)!r})[0].metrics["turns"] == record.fitness
export_run(record, pathlib.Path({str(tmp_path / "export")!r}))
longer = sweeprun.carry_on({str(out)!r}, top=1, steps="+512")[-1]
assert (longer.status, longer.steps, longer.env) == ("done", record.steps + 512, record.env)
assert not {{"mujoco", "numba"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "class Spin(Numbers)" in (tmp_path / "export" / "play.py").read_text()
