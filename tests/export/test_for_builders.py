"""An export's README.md and policy.onnx, used as their reader would."""

import copy
import sys
from pathlib import Path

import mujoco
import numpy as np
import onnx
import pytest
import torch
from onnxruntime import InferenceSession

import sweeprun
from sweeprun.export import contents
from sweeprun.export.dossier import Dossier, dossier_of
from sweeprun.export.folder import export_run
from sweeprun.export.interface import Control, Interface, Reading
from sweeprun.export.onnx_file import onnx_of
from sweeprun.export.readme import _measures
from sweeprun.robot.snapshot import standalone_files
from sweeprun.settings.hyperparameters import ACTIVATIONS
from sweeprun.store.atomic import write_files
from sweeprun.task.evaluation.playing import EVALUATION_SEED
from sweeprun.task.make import make_env
from tests.export.reader import Controller, table
from tests.support import ROBOTS, TINY, WORM

BRIEFLY = {"steps": 256, "n_envs": 1, "ppo": {"n_steps": 64, "learning_rate": 1e-2}, "eval_episodes": 1, "jobs": 1}
CASES = {
    "pup": (ROBOTS / "pup.urdf", {"motors": ROBOTS / "motors.toml"}, {"senses": "imu,joints"}),
    "dog": (ROBOTS / "dog.xml", {}, {"direction": 30}),
    "getup": (ROBOTS / "pup.urdf", {"env": "getup"}, {}),
    "crawler": (ROBOTS / "crawler4.xml", {}, {"control": "direct"}),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    robots = [
        sweeprun.Robot.from_path(path, name=name, env_kwargs={"episode_seconds": 1, **kwargs}, **own)
        for name, (path, own, kwargs) in CASES.items()
    ]
    results = sweeprun.launch(robots, out=tmp_path_factory.mktemp("built") / "runs", env="march", **BRIEFLY)
    return {record.name: record for record in results}


def written(record, folder, dossier=None):
    write_files(folder, standalone_files(sweeprun.Robot.from_path(f"{record.dir}/robot/robot.xml"), "robot.xml"))
    return contents.write(record.dir, folder, dossier or Dossier(record, [], [], None, {}, None))


@pytest.mark.parametrize("name", CASES)
def test_a_controller_written_from_the_readme_sees_and_does_what_the_trained_one_did(trained, tmp_path, name):
    written(record := trained[name], tmp_path)
    env, policy = make_env(record.env, tmp_path / "robot.xml", record.settings["env_kwargs"]), record.load_policy()
    (seen, _), model, data, is_over = env.reset(seed=EVALUATION_SEED), env.unwrapped.model, env.unwrapped.data, False
    controller = Controller(tmp_path, model, data)
    assert controller.period == env.unwrapped.dt
    while not is_over:
        own, action = controller.observe(), policy(seen)
        assert np.where(np.isnan(own), seen, own) == pytest.approx(seen, abs=1e-4)
        assert controller.act(own) == pytest.approx(action, abs=1e-3)
        seen, _, terminated, truncated, _ = env.step(action)
        mujoco.mj_forward(model, now := copy.copy(data))
        assert controller.torques() == pytest.approx(now.qfrc_actuator, rel=1e-3, abs=0.01)
        is_over = terminated or truncated
    assert controller.step > 10 and np.isnan(own).sum() == 4 * (name == "pup")


def test_it_says_what_to_buy_and_what_was_changed(trained, tmp_path):
    export_run(record := trained["pup"], tmp_path)
    readme = (tmp_path / "README.md").read_text()
    knee = table(readme, "joint", "stance")[2]
    assert (knee["motor"], knee["ratio"], knee["continuous N m"]) == ("medium: 2.6 N m, 2400 rpm, 0.4 kg", "7", "6.3")
    assert {"part": knee["joint"], "what": "peak torque, N m", "was": "18", "is": "18.2"} in table(readme, "part")
    peaks = [float(row["peak N m"]) for row in table(readme, "joint", "RMS")]
    assert max(peaks) == pytest.approx(record.metrics["peak_torque"], rel=0.01)
    assert f"Score: distance {record.distance:.2f}"[:-1] in readme and "episode_seconds=1" in readme
    model = onnx.load(tmp_path / "policy.onnx")
    onnx.checker.check_model(model, full_check=True)
    metadata = {each.key: each.value.split(",") for each in model.metadata_props}
    assert metadata["joint_names"][2] == knee["joint"]
    assert float(metadata["default_joint_pos"][2]) == pytest.approx(float(knee["stance"]), abs=1e-5)
    assert float(metadata["joint_stiffness"][2]) == pytest.approx(float(table(readme, "action")[2]["kp"]), rel=1e-5)


def test_an_adhesion_pad_is_told_in_newtons(tmp_path):
    xml = WORM.replace("<body>", '<body name="head">')
    xml = xml.replace("</actuator>", '<adhesion name="pad" body="head" gain="30" ctrlrange="0 1"/></actuator>')
    written(sweeprun.launch([xml], out=tmp_path / "runs", **BRIEFLY)[0], tmp_path / "out")
    pad = table((tmp_path / "out" / "README.md").read_text(), "action")[-1]
    assert (pad["sets"], pad["low"], pad["high"]) == ("adhesion", "0", "30")


def test_a_searchs_body_is_compared_with_its_file_in_millimetres_and_kilograms(tmp_path):
    (source := tmp_path / "leg.xml").write_text(
        '<mujoco><worldbody><geom type="plane" size="0 0 1"/>'
        '<body name="hip" pos="0 0 .1"><freejoint/><geom size=".05" mass="1"/><body name="a|b">'
        '<joint name="j" axis="0 1 0" range="-30 30"/><geom type="box" size=".1 .02 .02" pos=".1 0 0" mass="2"/>'
        '<body name="toe" pos=".2 0 0"><geom size=".02" mass=".1"/></body></body></body></worldbody>'
        '<actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>'
    )
    how = {"out": tmp_path / "runs", "trials": 3, "final_seeds": 2, "steps": 128, "jobs": 1, **TINY}
    sweeprun.search(source, vary={"length:a*": [1.5, 2]}, **how)
    source.unlink()
    records = sweeprun.read_results(tmp_path / "runs")
    record = next(each for each in records if 1.5 in each.tags.values())
    written(record, tmp_path / "out", dossier_of(record, records, None))
    readme = (tmp_path / "out" / "README.md").read_text()
    assert "| a\\|b | size, mm | 200.0 by 40.0 by 40.0 | 300.0 by 40.0 by 40.0 |" in readme
    assert "| toe | origin on its parent, mm | 200.0 0.0 0.0 on a\\|b | 300.0 0.0 0.0 on a\\|b |" in readme
    assert "| the whole robot | mass, kg | 3.100 | 4.100 |" in readme and "| hip |" not in readme


@pytest.mark.in_process
def test_the_file_that_it_is_compared_with_may_need_a_package(trained, cli):
    (parts := cli.folder / "far" / "away").mkdir(parents=True)
    (parts / "t.obj").write_text("v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    shape = '<collision><geometry><mesh filename="package://parts/t.obj"/></geometry></collision></link>'
    (cli.folder / "old.urdf").write_text((ROBOTS / "pup.urdf").read_text().replace("</link>", shape, 1))
    out = Path(trained["pup"].dir).parents[1]
    command = "export", "pup", "--out", out, "-o", "winner", "--package", f"parts={parts}"
    assert "Give that too" in cli(*command, status=2).stderr
    cli(*command, "--against", "old.urdf")
    assert "| trunk | size, mm |" in (cli.folder / "winner" / "README.md").read_text()


def test_without_the_onnx_extra_it_says_how_to_get_it(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    (notice,) = written(trained["dog"], tmp_path)
    assert "pip install onnx" in notice and "pip install onnx" in (tmp_path / "README.md").read_text()
    assert (tmp_path / "robot.urdf").exists() and not (tmp_path / "policy.onnx").exists()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_in_onnx_is_torchs(activation):
    first, second, seen = (np.float32(np.random.default_rng(0).normal(size=size)) for size in ((5, 3), (1, 5), (9, 3)))
    net = {"layers": 2, "activation": activation, "obs_mean": 0.0, "obs_std": 1.0, "obs_clip": np.inf}
    net |= {
        "weight0": first,
        "bias0": np.zeros(5),
        "weight1": second,
        "bias1": [0],
        "action_low": [-99],
        "action_high": [99],
    }
    interface = Interface(
        [Control("j", "torque", *[0.0] * 10)], [Reading("x", range(3), [], "", True)], {}, 1, 1, 0, "", None
    )
    (actions,) = InferenceSession(onnx_of(net, interface)).run(None, {"obs": seen})
    hidden = getattr(torch.nn, ACTIVATIONS[activation])()(torch.tensor(seen @ first.T)).numpy()
    assert actions == pytest.approx(hidden @ second.T, abs=1e-5)


SLANTED = """<mujoco><worldbody><geom type="plane" size="0 0 1"/><body pos="0 0 .1"><freejoint/><geom size=".05"/>
<body><joint name="j" axis="0 1 0" range="-30 30"/><geom type="{}" size=".01" fromto="0 0 0 .3 .4 0" mass=".00123"/>
</body></body></worldbody><actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>"""


@pytest.mark.parametrize(("kind", "size"), [("capsule", "320.0 by 420.0"), ("cylinder", "316.0 by 412.0")])
def test_a_slanted_link_has_its_true_size_and_a_light_one_its_grams(kind, size):
    measures = dict(_measures(mujoco.MjModel.from_xml_string(SLANTED.format(kind))))
    assert (measures["j", "size, mm"], measures["j", "mass, kg"]) == (f"{size} by 20.0", "0.00123")
    assert measures["j", "slanted rods without their caps, mm"] == "500.0"


def test_an_evolved_body_is_compared_with_a_start_that_its_bounds_left_out(tmp_path):
    how = {"out": tmp_path / "runs", "trials": 1, "final_seeds": 2, "steps": 128, "jobs": 1, **TINY}
    sweeprun.evolve(ROBOTS / "crawler4.xml", limbs="2:2", **how)
    records = sweeprun.read_results(tmp_path / "runs")
    _, files = dossier_of(records.best, records, None).start
    assert mujoco.MjModel.from_xml_string(files["robot.xml"].decode()).nu == 8


def test_the_masses_that_an_evolution_guessed_for_motors_are_not_given_as_facts(tmp_path):
    how = {"out": tmp_path / "runs", "trials": 1, "final_seeds": 2, "steps": 128, "jobs": 1, **TINY}
    records = sweeprun.evolve(ROBOTS / "pup.urdf", **how).results
    export_run(records.best, tmp_path / "winner", records, None)
    readme = (tmp_path / "winner/README.md").read_text()
    assert "follow that guess" in readme and " rpm |" in readme and " rpm, " not in readme
