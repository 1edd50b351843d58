"""The names, defaults, run ids and tasks of release 0.2.0, as recording.py took them from that release."""

import json
from typing import get_args

import pytest

import sweeprun
from sweeprun.flags import Flag
from tests.released.pins import departures
from tests.released.recording import PINS, episode, flags_of, planned

RELEASED = json.loads(PINS.read_text())

pytestmark = pytest.mark.usefixtures("released_libraries")


def assignments(flag, values):
    return [word for name, value in values.items() for word in (flag, f"{name}={json.dumps(value)}")]


def test_every_exported_name_is_there():
    assert [name for name in RELEASED["exports"] if name not in sweeprun.__all__ or not hasattr(sweeprun, name)] == []


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_is_there(command):
    assert set(RELEASED["flags"][command]) - set(flags_of(command)) == set()


def test_every_code_of_a_record_s_flags_is_there():
    assert set(RELEASED["codes"]["all"]) - set(get_args(Flag)) == set()


@pytest.mark.parametrize("code", RELEASED["codes"]["all"])
def test_the_same_codes_bar_a_run_from_winning(code):
    record = sweeprun.Result(robot="a.xml", name="a", run_id="a", status="done", eprewmean=1.0, flags=[code], task="t")
    record = record.but(settings={"command": "train"})
    assert (sweeprun.Results([record]).best is None) == (code in RELEASED["codes"]["barring"])


def test_every_id_and_its_settings_are_as_released():
    runs = {f"{record['name']}, seed {record['seed']}": record for record in planned("--job", "spread.toml")}
    # That release ignored `horizon_stretch` with one start, so such a run trains again.
    (corrected,) = departures(runs, RELEASED["runs"])
    assert corrected.startswith(".one start, seed 0.run_id is")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("named reward", "--env track --reward pay.py:speed"),
        ("sb3 walk", "--env walk --preset sb3"),
        ("planar reach", "--env reach --env-kwarg spread=0 --env-kwarg targets=3"),
        ("walk", "--env walk --race --rank-by distance --allow no_floor --skip-flagged"),
    ],
)
def test_flags_give_the_id_that_a_job_file_gives(name, flags):
    assert planned("worm.xml", *flags.split())[0]["run_id"] == RELEASED["runs"][f"{name}, seed 0"]["run_id"]


@pytest.mark.parametrize("env", RELEASED["kwargs"])
def test_every_kwarg_keeps_its_default(env):
    """A record's `task` lists the kwargs that are not at their default. Ids would not show a change of one."""
    defaults = RELEASED["kwargs"][env]
    (record,) = planned("worm.xml", "--env", env, *assignments("--env-kwarg", defaults))
    assert record["task"] == env
    assert record["settings"]["env_kwargs"] == ({} if "terrain" in defaults else defaults)


@pytest.mark.parametrize("name", RELEASED["presets"])
def test_a_preset_keeps_its_values(name):
    """With those that records and ids leave out while they are at their default."""
    preset = RELEASED["presets"][name]
    (named,) = planned("worm.xml", "--preset", name)
    (spelled,) = planned("worm.xml", "--n-envs", preset["n_envs"], *assignments("--ppo", preset["ppo"]))
    assert named["settings"]["ppo"] == spelled["settings"]["ppo"]
    assert named["run_id"] == spelled["run_id"]


@pytest.mark.parametrize("name", RELEASED["episodes"])
def test_a_task_observes_and_pays_as_released(name):
    assert departures(episode(name), RELEASED["episodes"][name], tolerance=1e-6) == []
