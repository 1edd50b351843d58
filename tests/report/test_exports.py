"""What other programs read: CSV and TensorBoard's events."""

import csv
import io
from pathlib import Path

import pandas
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sweeprun.results import Result
from sweeprun.results.table import as_csv, runs
from tests.report.sweeps import HOSTILE
from tests.support import TINY_FLAGS, write_worms


def test_pandas_reads_the_csv_with_numbers_as_numbers(trained):
    text, records = trained("results", "--csv").stdout, trained.json("results")
    table = pandas.read_csv(io.StringIO(text))
    assert table.eprewmean.dropna().tolist() == pytest.approx(
        [r["eprewmean"] for r in records if r["status"] == "done"]
    )
    assert (table.seed.dtype, table.steps.dtype, table.zero_action_return.dtype) == ("int64", "int64", "float64")
    assert set(table.name) == {f"'{HOSTILE}", "worm", "weak", "torn1", "torn2"}
    assert text == (trained.folder / "runs" / "results.csv").read_bytes().decode()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", '=a,"b"\nc'])
def test_no_csv_cell_is_a_formula(text):
    record = Result(robot=text, name=text, run_id="a", status="done", reason=text, warnings=[text], eprewmean=-1.5)
    (row,) = csv.DictReader(io.StringIO(as_csv(runs([record]))))
    assert [row[name] for name in ("robot", "name", "reason", "warnings")] == [f"'{text}"] * 4
    assert row["eprewmean"] == "-1.5"


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}


@pytest.fixture(scope="module")
def stock_tags(tmp_path_factory):
    from stable_baselines3 import PPO

    folder = tmp_path_factory.mktemp("stock")
    model = PPO("MlpPolicy", "Pendulum-v1", n_steps=128, n_epochs=1, tensorboard_log=str(folder), device="cpu")
    model.learn(256).logger.close()
    return set(scalars(folder / "PPO_1"))


@pytest.mark.parametrize("engine", ["fused", "sb3"])
@pytest.mark.in_process
def test_tensorboard_events_have_sb3s_tags_and_the_runs_curve(engine, trained, cli, stock_tags):
    if engine == "fused":
        record = next(record for record in trained.json("results") if record["status"] == "done")
    else:
        flags = ("--engine", "sb3", "--steps", "384", "--tensorboard", *TINY_FLAGS)
        (record,) = cli.json("launch", *write_worms(cli.folder, 1), *flags)
    assert record["engine"] == engine
    found = scalars(Path(record["dir"], "tensorboard"))
    assert set(found) == stock_tags | {"rollout/recent_return"}
    curve = [(event.step, pytest.approx(event.value)) for event in found["rollout/ep_rew_mean"]]
    assert curve == [tuple(point) for point in record["curve"]]
