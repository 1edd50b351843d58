import json
import random
import signal
from collections import Counter

import pytest

import sweeprun
from sweeprun.results.seed_scores import SeedScores, as_finalists
from sweeprun.study.rules.rounds import STANDARD_RACE, Round, survivors
from tests.study.test_deadline import launched
from tests.support import (
    JETPACK,
    TINY,
    TINY_FLAGS,
    Cli,
    repeatable,
    taken_by_another_launch,
    two_cores,
    wait_until,
    worm,
    write_worms,
)

# A body's file holds its worth. Each seed adds a little to it.
SCORE = """echo {\\"eprewmean\\": $(cat "$0").$((($2 * 7) % 10))} > "$1"/score.json"""
JUDGE = f"sh -c '{SCORE}' {{xml}} {{dir}} {{seed}}"
RACE = {"race": True, "steps": 384, "rank_by": "distance", **TINY}


def bodies(folder, *worths):
    for index, worth in enumerate(worths):
        (folder / f"b{index}.xml").write_text(f"{worth}")
    return sorted(folder.glob("b*.xml"))


def test_the_winner_is_judged_on_fresh_seeds_alone(tmp_path):
    results = sweeprun.launch(bodies(tmp_path, *range(10, 90, 10)), out=tmp_path / "out", command=JUDGE, race=True)
    assert list(Counter(record.name for record in results).values()) == [1, 1, 1, 1, 1, 2, 5, 5]
    assert [record.seed for record in results if record.race and record.race.get("fresh")] == [2, 3, 4] * 2
    for view in (results, sweeprun.read_results(tmp_path / "out")):
        verdict = view.verdict
        assert (verdict.winner, verdict.sure, verdict.runner_up, verdict.fresh_seeds) == ("b7", True, "b6", True)
        assert (verdict.score, verdict.lead) == pytest.approx(((80.4 + 80.1 + 80.8) / 3, 10))
        assert verdict.interval[0] < verdict.score < verdict.interval[1] and "b7 wins" in str(verdict)
        assert [robot.name for robot in view.ranking()] == [f"b{index}" for index in range(7, -1, -1)]


def test_close_bodies_are_not_told_apart(tmp_path):
    verdict = sweeprun.launch(bodies(tmp_path, "5", " 5", "1"), out=tmp_path / "out", command=JUDGE, race=True).verdict
    assert not verdict.sure and {verdict.winner, *verdict.tied} == {"b0", "b1"}
    assert "cannot be told apart" in verdict.text


@two_cores
def test_a_spare_core_trains_ahead_and_changes_nothing(tmp_path):
    # While `hold` is there, the first run of round 1 cannot end. Only a run of round 2 removes it.
    hold = tmp_path / "hold"
    straggle = f'[ $2 = 1 ] && rm -fd "{hold}"; while [ $(cat "$0")$2 = 100 -a -d "{hold}" ]; do sleep 0.02; done'
    robots, race = (
        bodies(tmp_path, 10, 20, 30, 40),
        {"command": JUDGE.replace("echo", f"{straggle}; echo"), "race": True},
    )
    one = sweeprun.launch(robots, out=tmp_path / "1", jobs=1, **race)
    hold.mkdir()
    two = sweeprun.launch(robots, out=tmp_path / "2", jobs=2, timeout=120, **race)
    assert two[0].eprewmean == 10, "nothing trained ahead, so the straggler ran out of time"
    assert not hold.exists()
    assert [(r.run_id, r.race, r.cached) for r in one] == [(r.run_id, r.race, r.cached) for r in two]


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """The results of a calm race. Then a shell and a command that has been killed and repeated, and its output."""
    with Cli(tmp_path_factory.mktemp("raced"), in_process=True) as cli:
        names = write_worms(cli.folder, 13)
        calm = sweeprun.launch([cli.folder / name for name in names], out=cli.folder / "calm", jobs=1, seeds=3, **RACE)
        command = ("launch", *names, "--race", "--seeds", 3, "--steps", 384, "--rank-by", "distance", *TINY_FLAGS)
        # The race cannot end before the kill, since it has to wait for this run of its final.
        with taken_by_another_launch(cli.folder / "runs", next(record.run_id for record in calm if record.seed == 2)):
            launcher = cli.start(*command)
            wait_until(lambda: len(list(cli.folder.glob("runs/runs/*/result.json"))) > 8)
            launcher.kill()
            launcher.communicate()
        assert launcher.returncode == -signal.SIGKILL
        yield calm, cli, command, cli(*command, "--json")


def test_a_killed_race_comes_to_the_same_end(raced):
    calm, cli, _, done = raced
    assert {record.status for record in calm} == {"done", "stopped"}
    assert [(repeatable(r), r["race"]) for r in json.loads(done.stdout)] == [(repeatable(r), r.race) for r in calm]
    assert calm.verdict.text in done.stderr and calm.verdict.text in cli("results").stdout


def test_the_plan_of_a_finished_race_has_nothing_left_to_train(raced):
    _, cli, command, _ = raced
    plan = cli(*command, "--dry-run").stdout
    assert "Estimated time: about 0 s. " in plan
    assert "to train" not in plan and "to continue" not in plan


def test_two_robots_of_a_race_are_compared_on_seeds_that_they_have_not_had(raced):
    calm, cli, _, _ = raced
    first, second = (robot.name for robot in calm.ranking()[:2])
    compared = cli.json("compare", first, second, "--seeds", 2)
    assert [(r["name"], r["seed"], r["settings"]) for r in compared] == [
        (name, seed, calm[0].settings) for name in (first, second) for seed in (3, 4)
    ]
    assert compared[0]["run_id"].partition("-")[0] == calm.best.run_id.partition("-")[0]
    again = sweeprun.compare(first, second, seeds=2, out=cli.folder / "runs")
    assert all(record.cached for record in again) and again.verdict.fresh_seeds
    assert len(sweeprun.read_results(cli.folder / "runs").ranking()) == 13


def test_a_late_learner_outlasts_bodies_that_have_stopped_improving(tmp_path):
    def pretend(xml, seed, steps):
        """At the two early cuts the late one has -32 and 32, and all others but one have over 40."""
        return {"0": steps / 40 - 70, "1": -99}.get(xml.split('"')[1], 40.5), 0.001

    results, _ = launched(tmp_path, 2, robots=13, pretence=pretend, race=True, seeds=3, steps=5120, rank_by="distance")
    assert results.verdict.winner == "r0"
    assert Counter(record.steps for record in results if record.seed == 0) == {1536: 1, 4096: 6, 5120: 6}


def test_in_a_small_field_every_robot_trains_to_the_end():
    assert all(stage.share == 1 for entrants in range(1, 13) for stage in STANDARD_RACE.rounds(entrants, 5))


@pytest.mark.parametrize("seeds", [3, 4, 5, 8, 20])
def test_each_round_keeps_no_more_than_the_one_before(seeds):
    for entrants in range(3, 1100):
        kept = [entrants, *(stage.most_kept for stage in STANDARD_RACE.rounds(entrants, seeds)[:-1])]
        assert kept == sorted(kept, reverse=True) and kept[-1] >= 2


def test_an_exploit_or_a_broken_body_reaches_no_final(tmp_path):
    robots = [sweeprun.Robot.from_xml(xml, name=name) for name, xml in [("jet", JETPACK), ("bad", "<mujoco")]]
    results = sweeprun.launch([*robots, worm(8), worm(9)], out=tmp_path, seeds=3, **RACE)
    assert [len(robot.runs) for robot in results.ranking()] == [3, 3, 1, 1]
    assert [robot.name for robot in results.ranking()[2:]] == ["jet", "bad"]


@pytest.mark.parametrize("seeds", [3, 4, 5, 8, 20])
def test_no_robot_gets_more_than_its_seeds_and_the_final_s_are_fresh(seeds):
    for entrants in (1, 2, 3, 7, 27, 1000):
        *heats, final = STANDARD_RACE.rounds(entrants, seeds)
        assert final.seeds.stop == seeds and len(final.seeds) >= 2
        assert all(stage.seeds.stop <= final.seeds.start for stage in heats)


def test_seeds_that_happen_to_agree_give_no_narrow_interval():
    steady, wild = as_finalists([SeedScores([10, 10, 10]), SeedScores([5, 8, 11])])
    assert steady.margin == pytest.approx(2.776 * (4.5 / 3) ** 0.5, rel=1e-3)
    assert wild.margin == pytest.approx(4.303 * 3**0.5, rel=1e-3)


def test_one_wild_robot_does_not_keep_everyone_in():
    rng = random.Random(0)
    scores = [SeedScores([0.0, 300.0]), *(SeedScores([mean + rng.random(), mean]) for mean in (50, 40, 30, 20))]
    assert survivors(Round(most_kept=5, clearly_behind=2), scores, [None] * 5, list("abcde")) == [0, 1]


@pytest.mark.parametrize("keywords", [{"seeds": 2}, {"halving": 3}, {"shard": "0/2"}])
def test_what_a_race_cannot_do_is_refused(tmp_path, keywords):
    with pytest.raises(sweeprun.UsageError, match="--race"):
        sweeprun.launch([worm()], out=tmp_path / "out", race=True, **keywords)
    assert not (tmp_path / "out").exists()
