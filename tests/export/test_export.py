import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import InferenceSession

import sweeprun
from sweeprun.export import contents
from sweeprun.export.dossier import Dossier
from sweeprun.export.folder import export_run
from sweeprun.robot.snapshot import standalone_files
from sweeprun.store.atomic import write_files
from sweeprun.task.evaluation.playing import EVALUATION_SEED
from sweeprun.task.make import make_env
from tests.support import LOCOMOTION, ROBOTS, TINY, WORM, stock_xml, wait_until

SHORT = {"episode_seconds": 3}
CASES = {
    "locomotion": (ROBOTS / "strider2.xml", {"env": LOCOMOTION, "env_kwargs": SHORT, "normalize": False}),
    "stairs": (ROBOTS / "dog.xml", {"env": "walk", "env_kwargs": {**SHORT, "terrain": "stairs", "direction": 30}}),
    "gaps": (ROBOTS / "strider3.xml", {"env": "walk", "env_kwargs": {**SHORT, "terrain": "gaps"}}),
    "track": (
        ROBOTS / "biped.xml",
        {"env": "track", "env_kwargs": {**SHORT, "command_seconds": 0.3, "terrain": "slope"}},
    ),
    "reach": (
        ROBOTS / "crawler4.xml",
        {"env": "reach", "env_kwargs": {**SHORT, "terrain": "rough", "target_distance": 0.02}},
    ),
    **{env: (ROBOTS / "dog.xml", {"env": env, "env_kwargs": {"episode_seconds": 1}}) for env in ("push", "jump")},
    "obstacles": (ROBOTS / "dog.xml", {"env": "march", "env_kwargs": {"episode_seconds": 1, "terrain": "obstacles"}}),
    "march": (ROBOTS / "dog.xml", {"env": "march", "env_kwargs": {**SHORT, "speed": 1, "payload": 2}}),
    **{
        env: (stock_xml(env), {"env": env, "env_kwargs": {"max_episode_steps": 30}})
        for env in (f"{name}-v5" for name in ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d"))
    },
}
ALONE = "import runpy, sys; sys.modules.update(dict.fromkeys(['sweeprun', 'torch', 'gymnasium', 'numba']))"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "runs"
    robots = [sweeprun.Robot.from_path(path, name=name, **own) for name, (path, own) in CASES.items()]
    ppo = {"n_steps": 64, "learning_rate": 3e-3}
    return {r.name: r for r in sweeprun.launch(robots, out=out, steps=256, n_envs=1, ppo=ppo, eval_episodes=1)}


@pytest.mark.parametrize("name", CASES)
def test_play_sees_and_does_what_the_env_and_the_policy_do(trained, tmp_path, name):
    record = trained[name]
    write_files(tmp_path, standalone_files(sweeprun.Robot.from_path(CASES[name][0]), "robot.xml"))
    contents.write(record.dir, tmp_path, Dossier(record, [], [], None, {}, None))
    readme, session = (tmp_path / "README.md").read_text(), InferenceSession(tmp_path / "policy.onnx")
    assert "works it out" not in readme  # as it says of an observation that it has no words for
    play, policy = runpy.run_path(str(tmp_path / "play.py")), record.load_policy()
    env, episode = (
        make_env(record.env, CASES[name][0], record.settings["env_kwargs"]),
        play["Episode"](play["load_model"]()),
    )
    (seen, _), is_over = env.reset(seed=EVALUATION_SEED), False
    while not is_over:
        assert episode.observe() == pytest.approx(seen, abs=1e-6)
        action = policy(seen)
        assert np.abs(play["policy"](seen) - action).max() < 1e-5
        assert np.abs(session.run(None, {"obs": np.float32([seen])})[0] - action).max() < 1e-4
        seen, _, terminated, truncated, info = env.step(action)
        episode.step(action)
        is_over = terminated or truncated
        assert episode.is_over == is_over
    assert episode.distance == pytest.approx(info.get("distance", record.distance), abs=1e-3)


@pytest.mark.in_process
def test_an_export_plays_without_sweeprun_or_torch(trained, cli):
    out = Path(trained["stairs"].dir).parents[1]
    cli("export", "stairs", "--out", out, "-o", "dog")
    script = f"{ALONE}; sys.argv = ['play.py', '--headless']; runpy.run_path('dog/play.py', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", script], cwd=cli.folder, capture_output=True, text=True, check=True)
    label, metres = done.stdout.splitlines()[-1].split()
    assert (label, float(metres)) == ("distance:", pytest.approx(trained["stairs"].distance, abs=0.01))
    assert "holds other files" in cli("export", "stairs", "--out", out, "-o", ".", status=2).stderr


def test_an_export_holds_no_address_of_the_process_that_made_it(trained, tmp_path):
    write_files(tmp_path, standalone_files(sweeprun.Robot.from_path(CASES["march"][0]), "robot.xml"))
    contents.write(trained["march"].dir, tmp_path, Dossier(trained["march"], [], [], None, {}, None))
    starts = np.load(tmp_path / "policy.npz")["task.field_starts"]
    assert starts.min() == 0 and starts.max() < 100_000


def test_an_export_replaces_only_its_own_unchanged_files(trained, tmp_path):
    export_run(trained["stairs"], tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    (moved / "notes.txt").write_text("mine")
    export_run(trained["locomotion"], moved)
    assert sorted(path.name for path in moved.glob("[!.]*")) == [
        "README.md",
        "notes.txt",
        "play.py",
        "policy.npz",
        "policy.onnx",
        "robot.urdf",
        "robot.xml",
    ]
    (moved / "play.py").write_text("edited")
    with pytest.raises(sweeprun.UsageError, match=r"play\.py is in the way"):
        export_run(trained["stairs"], moved)
    assert (moved / "play.py").read_text() == "edited" and not (moved / "scene.xml").exists()


def test_an_export_leaves_out_a_file_that_mujoco_never_read(tmp_path):
    (tmp_path / "diary.txt").write_text("dear diary")
    unread = '<compiler discardvisual="true"/><asset><texture type="2d" file="diary.txt"/></asset><worldbody>'
    robot = sweeprun.Robot.from_xml(WORM.replace("<worldbody>", unread), base_dir=tmp_path)
    export_run(sweeprun.launch([robot], out=tmp_path / "runs", steps=128, **TINY)[0], tmp_path / "public")
    assert not any(b"dear diary" in path.read_bytes() for path in (tmp_path / "public").rglob("*") if path.is_file())
    assert runpy.run_path(str(tmp_path / "public" / "play.py"))["load_model"]().nu == 1


@pytest.mark.in_process
def test_a_robot_on_sdf_ground_is_exported(cli):
    ground = '<geom type="sdf" mesh="ring" pos="0 0 -0.3" conaffinity="1"><plugin instance="ring"/></geom>'
    plugin = """<extension><plugin plugin="mujoco.sdf.torus"><instance name="ring"/></plugin></extension>
    <asset><mesh name="ring"><plugin instance="ring"/></mesh></asset><worldbody>"""
    xml = (ROBOTS / "strider2.xml").read_text().replace("<worldbody>", plugin + ground)
    keywords = {"env": "walk", "steps": 512, "env_kwargs": {"episode_seconds": 0.4}, "eval_episodes": 1}
    (record,) = sweeprun.launch([xml], out=cli.folder / "runs", **keywords)
    cli("export", "best", "-o", "out")
    said = subprocess.check_output([sys.executable, "out/play.py", "--headless"], cwd=cli.folder, text=True)
    assert float(said.split()[-1]) == pytest.approx(record.distance, abs=0.01)


@pytest.mark.parametrize("command", [("export", "stairs", "-o", "dog"), ("eval", "stairs")], ids=lambda each: each[0])
def test_a_kill_leaves_no_process_and_no_temporary_folder(trained, cli, command):
    (temporary := cli.folder / "tmp").mkdir()
    cli.env["TMPDIR"] = str(temporary)
    process = cli.start(*command, "--out", Path(trained["stairs"].dir).parents[1])
    wait_until(lambda: len(cli.processes()) > 2)
    process.kill()
    process.communicate()
    wait_until(lambda: not cli.processes(), timeout=20)
    assert [path.name for path in cli.folder.rglob("*")] == ["tmp"]
