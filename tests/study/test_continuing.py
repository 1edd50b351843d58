"""`continue` together with other features. test_sequences.py has random sequences of commands."""

import contextlib
import shutil
from pathlib import Path

import pytest

import sweeprun
from benchmarks.simulated import SimulatedMachine
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_ids import recipe_of
from sweeprun.study.commands.stopping import drop_robot
from tests.cli.test_morning import BY_GEAR
from tests.study.test_deadline import HOUR, cut_off, launched, pretend
from tests.study.test_sequences import Counting
from tests.support import ROBOTS, write_worms


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def body(name, worth):
    Path(f"{name}.xml").write_text(f'<mujoco model="{worth}"><worldbody/></mujoco>')
    return f"{name}.xml"


@contextlib.contextmanager
def trained():
    with Counting().in_use() as machine:
        yield machine.trained


def test_a_newcomer_gets_the_motors_and_the_reward_that_the_others_had():
    shutil.copyfile(ROBOTS / "motors.toml", "motors.toml")
    Path("pay.py").write_text("def reward(s):\n    return 1.0\n")
    for name in ("pup", "twin"):
        Path(f"{name}.urdf").write_text((ROBOTS / "pup.urdf").read_text())
    with SimulatedMachine(1, lambda *_: (1.0, 0.001)).in_use():
        sweeprun.launch(["pup.urdf"], env="march", steps=1024, motors="motors.toml", reward="pay.py")
        Path("motors.toml").write_text(Path("motors.toml").read_text().replace("ratio = 7", "ratio = 10"))
        Path("pay.py").unlink()
        Path("elsewhere").mkdir()
        with contextlib.chdir("elsewhere"):
            pup, twin = sweeprun.carry_on("../runs", add=["../twin.urdf"])
    assert "ratio = 10" in Path("motors.toml").read_text()
    assert (twin.name, twin.run_id, twin.settings) == ("twin", pup.run_id, pup.settings)


def test_a_newcomer_gets_every_point_of_the_grid_and_no_other_robots_override():
    body("a", 1), body("b", 2)
    job = 'robots = "?.xml"\nsteps = 2048\n[grid]\nppo.gamma = [0.9, 0.95]\n[[robot]]\npath = "a.xml"\nsteps = 4096'
    Path("job.toml").write_text(job)
    with trained():
        sweeprun.launch(job="job.toml")
        records = sweeprun.carry_on(add=[body("new", 3)])
    assert [(r.steps, r.settings["ppo"]["gamma"]) for r in records if r.name == "new"] == [(2048, 0.9), (2048, 0.95)]


def test_children_go_on_from_their_own_policies_and_their_parent_is_left_as_it_is():
    with trained() as runs:
        (before,) = sweeprun.launch([body("child", 1)], env="march", steps=2048, init_from=body("parent", 2))
        after = sweeprun.carry_on(steps="+1024")[-1]
    assert after.run_id == before.run_id.replace("-2048", "-3072") == runs[-1]
    assert len(runs) == 3


@pytest.mark.parametrize("change", ["longer", "dropped"])
def test_best_xml_follows_the_ranking(change):
    Path("t.xml").write_text('<mujoco model="{{ x }}"><worldbody/></mujoco>')

    def overtaking(xml, seed, steps):
        x = int(xml.split('"')[1])
        return (x if steps <= 2048 else -x) + seed / 100, 0.001

    with SimulatedMachine(2, overtaking).in_use():
        found = sweeprun.search("t.xml", vary={"x": [1, 2, 3]}, sampler="grid", trials=3, env="march", steps=2048)
        assert 'model="3"' in found.path.read_text()
        if change == "dropped":
            drop_robot(OutputFolder("runs"), found.verdict.winner)
        else:
            records = sweeprun.carry_on(top=3, steps="+1024")
            had = {(record.name, record.seed) for record in found.results}
            assert {(record.name, record.seed) for record in records} == had, "no seed is added unasked"
    winner = sweeprun.read_results().best
    assert winner.tags["x"] == (2 if change == "dropped" else 1)
    assert f'model="{winner.tags["x"]}"' in found.path.read_text()


def test_a_script_runs_in_the_folder_where_it_was_launched():
    Path("score.sh").write_text('echo \'{"eprewmean": 4}\' > "$1"/score.json')
    sweeprun.launch(write_worms(".", 1), command="sh score.sh {dir} {seed}")
    Path("elsewhere").mkdir()
    with contextlib.chdir("elsewhere"):
        assert [(r.eprewmean, r.cached) for r in sweeprun.carry_on("../runs", seeds=2)] == [(4, True), (4, False)]
    Path("score.sh").write_text("exit 1")
    with pytest.raises(sweeprun.UsageError, match=r"score\.sh is not as it was"):
        sweeprun.carry_on(seeds=3)


def test_a_comparison_does_not_lift_a_races_loser():
    before = sweeprun.launch(write_worms(".", 6), command=BY_GEAR, race=True).ranking()
    sweeprun.compare("worm5", "worm0", seeds=2)
    assert [robot.name for robot in sweeprun.read_results().ranking()] == [robot.name for robot in before]


def test_under_a_deadline_the_leaders_go_on_from_what_they_had():
    before, _ = launched("runs", 2, steps=400_000, seeds=2)
    with SimulatedMachine(2, pretend).in_use() as machine:
        first, second, third, *_ = sweeprun.carry_on(top=2, deadline="1h").ranking()
    assert 0.6 * HOUR < machine.now - machine.began < HOUR
    assert first.best.steps == second.best.steps > 1.9 * third.best.steps
    assert recipe_of(first.best.run_id) in {recipe_of(record.run_id) for record in before}


def test_other_motors_make_a_variant_unless_the_file_was_edited_too():
    Path("pup.urdf").write_text(text := (ROBOTS / "pup.urdf").read_text())
    with SimulatedMachine(1, lambda *_: (1.0, 0.001)).in_use():
        for motors in (None, ROBOTS / "motors.toml"):
            sweeprun.launch(["pup.urdf"], env="march", steps=1024, motors=motors)
        assert len(sweeprun.read_results().ranking()) == 2
        Path("pup.urdf").write_text(text.replace('<mass value="', '<mass value="1', 1))
        (edited,) = sweeprun.launch(["pup.urdf"], env="march", steps=1024)
    assert [record.run_id for record in sweeprun.read_results()] == [edited.run_id]


def test_an_interrupted_launch_is_finished_by_a_deadline_that_it_did_not_have():
    cut_off(lambda dying: launched("runs", 2, robots=3, pretence=dying, steps="1M", seeds=2), 1)
    with SimulatedMachine(2, pretend).in_use() as machine:
        ranking = sweeprun.carry_on(deadline="5m").ranking()
    assert machine.now - machine.began < 300
    assert [robot.name for robot in ranking] == ["r2", "r1", "r0"] and len({robot.best.steps for robot in ranking}) == 1


def test_a_newcomer_is_trained_as_the_others_were_where_each_brought_its_settings():
    with trained(), sweeprun.Sweep() as sweep:
        first, _ = (sweep.submit(body(name, 1 + len(name)), env="walk", steps=2048).result() for name in ("a", "bb"))
    with trained():
        assert [record.settings for record in sweeprun.carry_on(add=[body("new", 5)])] == [first.settings] * 3


def test_plain_continue_lets_an_interrupted_newcomer_catch_up():
    launched("runs", 2, robots=2, steps=4096)
    with SimulatedMachine(2, pretend).in_use():
        sweeprun.carry_on(steps="+2048")
    with pytest.raises(ZeroDivisionError), SimulatedMachine(2, lambda *_: 1 / 0).in_use():
        sweeprun.carry_on(add=[body("new", 5)])
    with SimulatedMachine(2, pretend).in_use():
        assert [robot.best.steps for robot in sweeprun.carry_on().ranking()] == [6144] * 3


@pytest.mark.parametrize("change", [{"n_envs": 2}, {"preset": "tuned"}, {"env": "walk"}])
def test_a_comparison_under_other_settings_trains_as_a_launch_would(change):
    keywords = {"env": "march", "steps": 2048, "ppo": {"learning_rate": 0.001}}
    with trained():
        sweeprun.launch([body("a", 1), body("b", 2)], **keywords)
        compared = sweeprun.compare("a", "b", seeds=2, **change)[0]
        (direct,) = sweeprun.launch(["a.xml"], seed=compared.seed, **keywords | change)
    assert (compared.run_id, compared.settings, compared.task) == (direct.run_id, direct.settings, direct.task)


def test_repeating_an_interrupted_plus_gives_nobody_twice_as_much():
    def dying(xml, seed, steps):
        return pretend(xml, seed, steps) if 'model="0"' not in xml else 1 / 0

    launched("runs", 1, robots=3, steps=4096)
    with pytest.raises(ZeroDivisionError), SimulatedMachine(1, dying).in_use():
        sweeprun.carry_on(steps="+2048")
    assert [robot.best.steps for robot in sweeprun.read_results().ranking()] == [6144, 6144, 4096]
    for expected in (6144, 8192):
        with SimulatedMachine(1, pretend).in_use():
            assert [robot.best.steps for robot in sweeprun.carry_on(steps="+2048").ranking()] == [expected] * 3


@pytest.mark.parametrize("race", [False, True])
def test_a_newcomer_under_a_deadline_is_all_that_trains_if_there_is_time_for_it(race):
    before, _ = launched("runs", 2, steps=400_000, seeds=3, race=race)
    with SimulatedMachine(2, pretend).in_use() as machine:
        after = sweeprun.carry_on(add=[body("new", 0.5)], deadline="20m")
    assert {record.steps for record in after} == {before[0].steps}
    assert {record.run_id for record in before} < {record.run_id for record in after}
    assert machine.now - machine.began < HOUR / 3
