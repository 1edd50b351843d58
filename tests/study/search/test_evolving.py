import collections
import re
import signal
import zipfile
from pathlib import Path

import mujoco
import pytest

import sweeprun
from sweeprun import SweeprunError, UsageError
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import INHERITED, SearchRecord, Trial, read_search
from sweeprun.study.search import evolved, proposer
from sweeprun.study.search.population import Population
from tests.support import LOCOMOTION, ROBOTS, SCRIPT, WORM, wait_until, worm

# A body's score is its gear.
BY_GEAR = r"""sh -c 'sed -n "s/.*gear=.\([0-9.]*\).*/{\"eprewmean\": \1}/p" "$0" > "$1"/score.json' {xml} {dir}"""
GEARING = "def mutate(spec, rng):\n    spec.actuators[0].gear[0] += rng.normal()\n"


@pytest.fixture
def evolve(tmp_path):
    usual = {"command": BY_GEAR, "out": tmp_path / "runs", "jobs": 1, "final_seeds": 2, "trials": 4}

    def run(text, robots=WORM, **keywords):
        (tmp_path / "change.py").write_text(text)
        return sweeprun.evolve(robots, **{**usual, "mutate": tmp_path / "change.py", **keywords})

    return run


def children_of(scores, limbs=lambda _: 4):
    """Each of these is a child of the one before."""
    record = SearchRecord({}, 0)
    population = Population(record, 1, 1, 0, print)
    for number, score in enumerate(scores):
        trial = Trial(number, {"limbs": limbs(number), "motors": 8}, "scored" if score else "unscored")
        trial.memory, trial.values = {"ancestor": 0, "seed": number}, score and [score]
        trial.parent = str(number - 1) if number else None
        record.trials.append(trial), record.name(trial, str(number)), population.tell(trial)
    for _ in range(400):
        record.trials.append(population.ask_at_random())
    return record.trials[len(scores) :]


def test_the_best_of_the_newest_have_most_children_and_the_old_and_the_unscored_have_none():
    parents = collections.Counter(trial.parent for trial in children_of([99, *range(1, 30), None]))
    assert parents.most_common(1)[0][0] == "29" and not parents.keys() & {"0", "30"}


def test_a_new_kind_of_body_has_children_though_many_are_ahead_of_it():
    children = children_of([*range(10, 40), 29.5], limbs=lambda number: 4 + 2 * (number == 30))
    assert sum(trial.parent == "30" for trial in children) > 25


def test_only_a_change_that_has_helped_is_made_again_and_once_to_each_parent():
    again = [(t.parent, t.memory["seed"]) for t in children_of([9, 8, 12, 11, 7, 6]) if t.memory["seed"] != t.number]
    assert {seed for _, seed in again} == {2} and ("2", 2) in again and len(again) == len({*again})


def test_it_climbs_from_the_better_of_two_robots_by_a_function(evolve):
    def mutate(spec, rng):
        spec.actuators[0].gear[0] += rng.normal()
        return spec

    found = evolve("", [worm(8), worm(30)], mutate=mutate, trials=20)
    assert found.descent[0].name == "start-2" and len(found.descent) == 1 + found.parameters["generation"] > 2
    assert found.gain == pytest.approx(found.verdict.score - 30) and found.gain > 1
    assert mujoco.MjModel.from_xml_path(str(found.path)).actuator_gear[0, 0] == pytest.approx(found.verdict.score)


def test_each_starting_robot_that_is_out_of_bounds_has_descendants_under_its_name(evolve):
    found = evolve("", [ROBOTS / "crawler4.xml", ROBOTS / "dog.xml"], mutate=None, limbs=(6, 6), command=SCRIPT)
    assert [record.tags["ancestor"] for record in found.trials][:2] == ["crawler4", "dog"]


def test_bounds_that_no_body_meets_are_told_early_and_then_end_it(evolve, caplog, monkeypatch):
    monkeypatch.setattr(proposer, "_MOST_REJECTED_IN_A_ROW", 25)
    with caplog.at_level("INFO", "sweeprun"), pytest.raises(SweeprunError, match="25 bodies were all rejected"):
        evolve(f"{GEARING}    return spec", where="limbs > 5")
    assert caplog.text.count("No trial so far: 20 bodies are rejected, the last because it does not meet limbs") == 1


def test_a_starting_body_that_wins_has_no_interval_against_itself(evolve):
    found = evolve("def mutate(spec, rng):\n    spec.actuators[0].gear[0] -= rng.random()\n    return spec")
    assert (found.verdict.winner, found.gain, found.gain_interval) == ("start", 0, None)


def test_descendants_share_one_copy_of_their_meshes(evolve, tmp_path):
    meshes = '<asset><mesh name="a" file="a.obj"/><mesh name="b" file="b.obj"/></asset><worldbody>'
    xml = WORM.replace("<worldbody>", meshes).replace("<joint axis", '<geom type="mesh" mesh="b"/><joint axis')
    xml = xml.replace('<joint name="waist"', '<geom type="mesh" mesh="a" pos="0.1 0 0"/><joint name="waist"')
    solid = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    robot = sweeprun.Robot.from_xml(xml, assets={"a.obj": solid.format(0.02), "b.obj": solid.format(0.03)})
    found = evolve("", robot, mutate=None, trials=8)
    assert len(list((tmp_path / "runs" / "search-files").rglob("*.obj"))) == 2
    assert mujoco.MjModel.from_xml_path(str(found.path)).nmesh >= 2


def test_only_the_users_own_robot_is_warned_of_and_its_descendants_keep_what_its_import_guessed(evolve, caplog):
    guessed = re.sub(r'effort="[^"]*"', 'effort="0"', (ROBOTS / "pup.urdf").read_text())
    found = evolve(f"{GEARING}    return spec", guessed)
    (notice,) = (text for text in found.trials[0].warnings if "no effort" in text)
    assert caplog.text.count(notice) == 1 and all(notice in record.warnings for record in found.results)
    later = sweeprun.carry_on(found.path.parent, trials=6)
    assert len(later) > len(found.results) and all(record.warnings.count(notice) == 1 for record in later)


def test_a_child_has_an_eprewmean_however_long_its_episodes_are(evolve):
    how = {"env_kwargs": {"control_dt": 0.02}, "n_envs": 2, "steps": 5120, "eval_episodes": 1}
    found = evolve(f"{GEARING}    return spec", command=None, trials=2, **how)
    assert [(record.steps, record.eplenmean) for record in found.trials] == [(5120, 1000), (4096, 1000)]


FAULTS = {
    "1 / 0": "change.py failed at line 6: ZeroDivisionError",
    "return": "change.py returned nothing",
    "spec.actuators[0].target = 'gone'": "MuJoCo cannot build it",
    "spec.actuators[0].gear[0] = float('nan')": "change.py returned a body with NaN in actuator_",
    "print('so far'); return": "change.py: so far",
    "while True: pass": "change.py hangs at line 6",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_mutation_that_goes_wrong_once_is_reported_and_loses_no_trial(evolve, fault, caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(evolved, "HANG_S", 0.5)
    once = f"if not os.path.exists(MARK):\n        os.mkdir(MARK)\n        {fault}"
    found = evolve(f"import os; MARK = {str(tmp_path / 'mark')!r}\n{GEARING}    {once}\n    return spec")
    assert FAULTS[fault] in caplog.text and [record.status for record in found.trials] == ["done"] * 4


def test_one_that_always_fails_stops_it_and_once_corrected_it_goes_on(evolve):
    with pytest.raises(SweeprunError, match=r"the last 20 mutations all failed: .*returned nothing"):
        evolve(GEARING)
    assert [record.cached for record in evolve(f"{GEARING}    return spec").trials] == [True, False, False, False]
    with pytest.raises(UsageError, match="a starting robot, or a file that it uses, has changed"):
        evolve(f"{GEARING}    return spec", worm(9))


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("def mutate(:", {}, "change.py failed: SyntaxError.*line 1"),
        ("def other(spec, rng): ...", {}, "has no function mutate"),
        (GEARING, {"limbs": "4:2"}, "--limbs must be LOW:HIGH"),
        (GEARING, {"where": "legs < 3"}, "legs"),
        (GEARING, {"robots": "<mujoco/>"}, "no actuator"),
        (GEARING, {"robots": []}, "needs a robot"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(evolve, tmp_path, text, keywords, message):
    with pytest.raises(UsageError, match=message):
        evolve(text, **keywords)
    assert not (tmp_path / "runs").exists()


JOB = f"""
env = "{LOCOMOTION}"
steps = 512
eval_episodes = 1
ppo.n_steps = 128
combine = "worst"
tasks.short.env_kwargs.episode_seconds = 1
tasks.long.env_kwargs.episode_seconds = 2
[evolve]
robots = "worm.xml"
child_steps = 128
trials = 3
final_seeds = 2
"""


@pytest.mark.in_process
def test_after_a_kill_children_inherit_on_each_task_and_the_final_is_from_scratch(cli):
    (cli.folder / "worm.xml").write_text(WORM), (cli.folder / "job.toml").write_text(JOB)
    launcher = cli.start("evolve", "--job", "job.toml", "-j", 1)
    wait_until(lambda: len(list(cli.folder.glob("runs/runs/*/result.json"))) > 2)
    launcher.send_signal(signal.SIGKILL)
    launcher.communicate()
    (cli.folder / "worm.xml").unlink()
    assert len(cli.json("continue", "-j", 1)) == 6

    records, search = sweeprun.read_results(out := cli.folder / "runs"), read_search(OutputFolder(out))
    children = [record for record in records if record.settings["init_from"] == INHERITED]
    assert len(children) == 4 and not any("from scratch" in text for each in children for text in each.warnings)
    for record in children:
        trial = search.named[record.name]
        assert record.steps == 128 * (1 + trial.memory["is_restructured"])
        parent = next(r for r in records if (r.name, r.seed, r.task) == (trial.parent, 0, record.task))
        with zipfile.ZipFile(f"{parent.dir}/model.zip") as model:
            assert Path(record.dir, "parent", "policy.pth").read_bytes() == model.read("policy.pth")
    final = [record for record in records if (record.race or {}).get("fresh")]
    assert len(final) == 12 and {(record.steps, record.settings["init_from"]) for record in final} == {(512, None)}
    assert records.verdict.text == search.conclusion["verdict"]["text"]
