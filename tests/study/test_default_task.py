"""With no task given it is march, unless a stored run or a script has its own."""

import tarfile

import pytest

import sweeprun
from sweeprun.settings import Settings
from sweeprun.settings.keywords import overridden, restored
from tests.support import FORMAT_1, LOCOMOTION, SCRIPT, WORM, write_worms

pytestmark = pytest.mark.in_process
MARCH = "sweeprun/March-v0"
BRIEF = {"steps": 512, "eval_episodes": 1, "env_kwargs": {"episode_seconds": 1}}


def test_the_command_python_and_a_job_file_all_train_the_same_march(cli, monkeypatch):
    (robot,) = write_worms(cli.folder, 1)
    flags = ("--steps", 512, "--eval-episodes", 1, "--env-kwarg", "episode_seconds=1")
    (plain,) = cli.json("launch", robot, *flags)
    assert (plain["status"], plain["env"]) == ("done", MARCH)
    (cli.folder / "job.toml").write_text(f'robots = ["{robot}"]')
    monkeypatch.chdir(cli.folder)
    others = cli.json("launch", robot, *flags, "--env", "march") + cli.json("launch", "--job", "job.toml", *flags)
    others += [record.to_dict() for record in sweeprun.launch([robot], **BRIEF)]
    assert [(other["run_id"], other["cached"]) for other in others] == [(plain["run_id"], True)] * 3


def test_check_shows_what_march_chose(cli):
    (robot,) = write_worms(cli.folder, 1)
    plain, named, other = (cli.json("check", robot, *flags)[0] for flags in ([], ["--env=march"], ["--env=walk"]))
    assert plain["choices"] == named["choices"] != other["choices"]


@pytest.mark.parametrize(("flags", "warned"), [([], False), (["--env-kwarg", "control_dt=0.04"], True)])
def test_control_steps_may_differ_where_march_fits_them_to_the_bodies(cli, flags, warned):
    (cli.folder / "fine.xml").write_text(WORM)
    (cli.folder / "coarse.xml").write_text(WORM.replace('timestep="0.01"', 'timestep="0.012"'))
    brief = ("--steps", 512, "--eval-episodes", 1, "--env-kwarg", "episode_seconds=1")
    for records in (cli.json("check", ".", *flags), cli.json("launch", ".", *brief, *flags), cli.json("results")):
        assert len({record["control_step"] for record in records}) == 2
        assert ["one timestep" in str(record["warnings"]) for record in records] == [warned] * 2


def test_a_kwarg_that_only_locomotion_has_names_that_task(cli):
    said = cli("launch", *write_worms(cli.folder, 1), "--env-kwarg", "ctrl_cost_weight=0", status=2).stderr
    assert "ctrl_cost_weight" in said and f"--env {LOCOMOTION}" in said


def test_a_script_gets_nothing_of_march():
    script = Settings(command=SCRIPT)
    assert not script.task.own_metrics and not script.hyper.depends_on_steps
    assert restored(script.spelt_out) == overridden(Settings(), {"command": SCRIPT}) == script
    assert overridden(script, {"command": None}).env == MARCH
    with pytest.raises(sweeprun.UsageError, match="--env does nothing with --command"):
        Settings(command=SCRIPT, env="march")


@pytest.fixture
def parent(cli, monkeypatch):
    """A run that the first release trained on its default task."""
    with tarfile.open(FORMAT_1) as archive:
        archive.extractall(cli.folder, filter="data")
    monkeypatch.chdir(cli.folder)
    return next(record for record in sweeprun.read_results() if record.env == LOCOMOTION and record.status == "done")


def test_a_child_of_a_stored_run_has_its_task_unless_it_is_given_one(cli, parent):
    def task(*flags):
        return cli.json("launch", *write_worms(cli.folder, 1), "--dry-run", *flags)[0]["env"]

    for given in (parent.run_id, parent.dir, f"{parent.dir}/model.zip"):
        assert task("--init-from", given, "--env-kwarg", "ctrl_cost_weight=0") == LOCOMOTION
    assert task("--init-from", parent.run_id, "--env", "march") == task("--init-from", "worm0.xml") == MARCH


def test_a_sweep_gives_a_child_its_parents_task_and_keeps_its_own_kwargs(cli, parent):
    (robot,) = write_worms(cli.folder, 1)
    with sweeprun.Sweep(**BRIEF, ppo={"n_steps": 128}) as sweep:
        children = [sweep.submit(robot, init_from=parent).result(), *sweep.launch([robot], init_from=parent)]
    for child in children:
        assert (child.status, child.env) == ("done", LOCOMOTION)
        assert child.settings["env_kwargs"] == BRIEF["env_kwargs"]


def test_a_newcomer_to_an_old_folder_is_compared_on_its_task(cli, parent):
    compared = sweeprun.compare(parent.run_id, *write_worms(cli.folder, 1), steps=128, seeds=2)
    assert {(record.status, record.env) for record in compared} == {("done", LOCOMOTION)}
