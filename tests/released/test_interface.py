"""Programs written against release 0.1.0: each exported name, flag and JSON field is used as it was then."""

import csv
import io
import pickle
from concurrent.futures import Future
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

import sweeprun
from tests.released.recording import flags_of
from tests.support import TINY, TINY_FLAGS, WORM, Cli, worm, write_worms

NUMBER = float | int
# In the released order.
FIELDS = {
    **dict.fromkeys(["robot", "name", "run_id", "dir", "status"], str),
    "reason": type(None),
    "warnings": list,
    "eprewmean": float,
    "eplenmean": float,
    "episodes": int,
    "recent_return": float,
    "curve": list,
    "eval_mean": float,
    "eval_std": float,
    "distance": float,
    "reward_parts": dict,
    "zero_action_return": float,
    "unstable_steps": int,
    "control_step": float,
    "env": str,
    **dict.fromkeys(["seed", "steps", "planned_steps", "updates"], int),
    "engine": str,
    "settings": dict,
    "tags": dict,
    "host": str,
    "pid": int,
    "cpus": list,
    "torch_threads": int,
    "versions": dict,
    **dict.fromkeys(["wall_s", "rollout_s", "update_s", "steps_per_s", "peak_rss_mb"], NUMBER),
    "cached": bool,
    "resumed_from": int,
    "attempts": int,
    "spans": list,
}
CSV_START = ["name", "seed", "status", "eprewmean"]
CSV_COLUMNS = [*CSV_START, *(name for name in FIELDS if name not in (*CSV_START, "curve", "spans"))]
SETTINGS = {
    "env": "sweeprun/Locomotion-v0",
    "steps": 256,
    "seed": 3,
    "seeds": 1,
    "normalize": True,
    "engine": "auto",
    "n_envs": 1,
    "scale_lr": False,
    "cores_per_job": 1,
    "timeout": "5m",
    "stall_timeout": 60,
    "retries": 1,
    "checkpoint_every": "30s",
    "command": None,
    "tensorboard": False,
    "init_from": None,
    **TINY,
}
OPTIONS = {"jobs": 1, "lease": False, "rank_by": "distance"} | dict.fromkeys(
    ["cpus", "cluster", "shard", "halving", "min_steps"]
)
TASK_FLAGS = "--env --env-kwarg --steps --ppo --engine -j --jobs --cpus --timeout --json"
FLAGS = {
    "launch": TASK_FLAGS
    + " --out --seed --seeds --normalize --no-normalize --eval-episodes --n-envs --scale-lr --cores-per-job"
    " --stall-timeout --retries --checkpoint-every --init-from --halving --min-steps --rank-by --command --cluster"
    " --shard --no-lease --tensorboard --job --dry-run --detach",
    "check": TASK_FLAGS,
    "results": "--json --csv --rank-by --all",
    "status": "--watch --json",
    "logs": "--out --seed -f --follow",
    "report": "-o --output --pictures",
    "replay": "--out -o --output --seed --duration --size",
    "upgrade": "-o --output",
    "stop": "-h",
    "doctor": "--help",
}


def assert_has_released_fields(record):
    assert list(record)[: len(FIELDS)] == list(FIELDS)
    assert {name: record[name] for name, kind in FIELDS.items() if not isinstance(record[name], kind)} == {}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    (folder / "worm.xml").write_text(WORM)
    robots = [
        sweeprun.Robot.from_path(folder / "worm.xml", name="path", tags={"n": 1}, steps=384),
        sweeprun.Robot.from_xml(worm(9), name="text", base_dir=folder, assets={}, tags={}),
        sweeprun.Robot.from_spec(mujoco.MjSpec.from_string(worm(10)), name="spec", base_dir=folder, tags={}),
    ]
    with sweeprun.Sweep(out=folder / "runs", **SETTINGS, **OPTIONS) as sweep:
        results = sweep.launch(robots, tags={"all": True}, seed=3)
        future = sweep.submit(WORM, name="child", tags={"n": 2}, init_from=results[0])
    return folder / "runs", results, future


def test_every_exported_name_is_there():
    names = "Result Results Robot Sweep SweepStopped SweeprunError UsageError __version__ launch read_results"
    assert set(names.split()) <= set(sweeprun.__all__)
    assert all(getattr(sweeprun, name) for name in names.split())


def test_the_errors_keep_their_bases_and_attributes():
    assert issubclass(sweeprun.UsageError, sweeprun.SweeprunError) and issubclass(sweeprun.UsageError, ValueError)
    stopped = sweeprun.SweepStopped("why", sweeprun.Results([]))
    assert isinstance(stopped, sweeprun.SweeprunError) and len(stopped.results) == 0


def test_a_result_has_every_field_as_an_attribute_and_in_its_dict(swept):
    result = swept[1][0]
    assert isinstance(result, sweeprun.Result)
    assert_has_released_fields(result.to_dict())
    assert_has_released_fields({name: getattr(result, name) for name in FIELDS})
    assert result.tags == {"all": True, "n": 1}
    assert set(result.spans[0]) == {"host", "cpus", "start", "end"}
    assert sweeprun.Result(**{name: getattr(result, name) for name in FIELDS}).curve == result.curve
    assert pickle.loads(pickle.dumps(result)) == result


def test_results_are_a_sequence_with_a_best(swept):
    out, results, _ = swept
    assert isinstance(results[1:], sweeprun.Results) and results.rank_by == "distance"
    assert results.best.distance == max(result.distance for result in results)
    assert results[results.index(results.best)] is results.best
    assert sweeprun.Results(results, rank_by="eval_mean").best.eval_mean == max(r.eval_mean for r in results)
    assert list(results.to_pandas().columns[: len(FIELDS)]) == list(FIELDS)
    assert [result.name for result in sweeprun.read_results(out=out, all=True)] == ["path", "text", "spec", "child"]


def test_submit_gives_a_future_of_a_result(swept):
    assert isinstance(swept[2], Future) and swept[2].result().tags == {"n": 2}
    sweeprun.Sweep(out=swept[0]).close(cancel=True)


def test_launch_takes_a_job_file(swept, tmp_path):
    (tmp_path / "job.toml").write_text(f'robots = ["{swept[0].parent}/worm.xml"]')
    (result,) = sweeprun.launch(job=tmp_path / "job.toml", tags={}, out=swept[0], **{**SETTINGS, "steps": 384})
    assert result.cached and result.run_id == swept[1][0].run_id


def test_a_policy_drives_the_registered_env(swept):
    policy = swept[1][0].load_policy()
    kwargs = {"control_dt": 0.04, "episode_seconds": 1, "ctrl_cost_weight": 0, "reset_noise_scale": 0, "fall_height": 0}
    env = gymnasium.make("sweeprun/Locomotion-v0", xml_file=swept[0].parent / "worm.xml", **kwargs)
    observation, _ = env.reset(seed=0)
    assert np.array_equal(policy(observation), policy.predict(observation, None, None, deterministic=True)[0])
    assert set(env.step(policy(observation))[4]) >= {"x_position", "reward_forward", "reward_ctrl"}
    assert (policy.model.num_timesteps, policy.normalizer.clip_obs) == (384, 10)


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_there(command):
    assert set(FLAGS[command].split()) - set(flags_of(command)) == set()


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """A launch with every flag that can go with the others."""
    with Cli(tmp_path_factory.mktemp("shell"), in_process=True) as cli:
        flags = "--env sweeprun/Locomotion-v0 --steps 512 --engine auto -j 2 --timeout 5m --out there --seed 1"
        flags += " --seeds 2 --normalize --n-envs 2 --scale-lr --cores-per-job 1 --stall-timeout 5m --retries 0"
        flags += " --checkpoint-every 1s --halving 2 --min-steps 256 --rank-by eval_mean --no-lease --tensorboard"
        yield cli, cli.json("launch", *write_worms(cli.folder, 2), *TINY_FLAGS, *flags.split())


def test_the_commands_print_the_released_json(shell):
    cli, records = shell
    assert sorted(record["status"] for record in records) == ["done", "done", "stopped", "stopped"]
    assert cli.json("status", "there") == cli.json("results", "there", "--all") == records
    assert_has_released_fields(cli.json("results", "there", "--rank-by", "distance")[0])
    (checked,) = cli.json("check", "worm0.xml", "--jobs", 1)
    names = "robot name status reason warnings controls mass control_step estimated_s"
    assert list(checked)[:9] == names.split()


def test_the_csv_keeps_its_columns_in_their_places(shell):
    cli, _ = shell
    for text in (cli("results", "there", "--csv").stdout, Path(cli.folder, "there", "results.csv").read_text()):
        assert next(csv.reader(io.StringIO(text)))[: len(CSV_COLUMNS)] == CSV_COLUMNS


def test_the_other_commands_run(shell):
    cli, records = shell
    assert "Finished" in cli("status", "there", "--watch").stdout
    assert "Finished 512 steps" in cli("logs", "best", "--out", "there", "--seed", 2, "-f").stdout
    assert "Nothing runs" in cli("stop", "there").stdout
    cli("report", "there", "-o", "page.html", "--pictures", 0)
    cli("upgrade", "worm0.xml", "--output", "new.xml")
    assert (cli.folder / "page.html").is_file() and (cli.folder / "new.xml").read_text() == WORM
    flags = ["--shard", "0/2", "--init-from", records[0]["dir"], "--no-normalize", "--cpus", records[0]["cpus"][0]]
    (planned,) = cli.json("launch", "worm0.xml", "worm1.xml", "--dry-run", *flags)
    assert (planned["status"], planned["settings"]["normalize"]) == ("pending", False)
