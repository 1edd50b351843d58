"""Deadlines and wide machines: on a simulated clock, with the real scheduler."""

import random
import re
from collections import Counter

import pytest

import sweeprun
from benchmarks.simulated import SimulatedMachine
from sweeprun.study.search.choices import by_score_and_neighbours, most_at_once

HOUR = 3600


def body(number):
    return f'<mujoco model="{number}"><worldbody/></mujoco>'


def pretend(xml, seed, steps):
    number = float(re.search(r'model="(.*?)"', xml)[1])
    return number + random.Random(f"{number} {seed}").gauss(0, 0.3), 0.001 * (1 + number % 3 / 4)


def launched(out, cores, robots=6, pretence=pretend, **keywords):
    with SimulatedMachine(cores, pretence).in_use() as machine:
        bodies = [sweeprun.Robot.from_xml(body(number), name=f"r{number}") for number in range(robots)]
        return sweeprun.launch(bodies, out=out, env="march", **keywords), machine.now - machine.began


@pytest.mark.parametrize(("cores", "race"), [(2, False), (2, True), (32, True)])
def test_it_ends_in_time_at_equal_steps_and_can_be_repeated_without_the_clock(tmp_path, caplog, cores, race):
    caplog.set_level("INFO", "sweeprun")
    results, seconds = launched(tmp_path, cores, deadline="1h", race=race)
    assert 0.6 * HOUR < seconds < HOUR and results.verdict.winner == "r5" and len({r.steps for r in results}) == 1
    assert sorted(r.run_id for r in sweeprun.read_results(tmp_path)) == sorted(r.run_id for r in results)
    steps, seeds, raced = re.search(r"without the clock: --steps (\d+) --seeds (\d+)( --race)?", caplog.text).groups()
    again, seconds = launched(tmp_path, cores, steps=steps, seeds=seeds, race=bool(raced))
    assert (
        seconds == 0
        and [r.run_id for r in again] == [r.run_id for r in results]
        and bool(raced) == (race and cores == 2)
    )


def test_steps_and_seeds_are_ceilings(tmp_path):
    results, seconds = launched(tmp_path, 4, deadline="8h", steps=51_200, seeds=2)
    assert [(r.steps, r.seed) for r in results] == [(51_200, 0), (51_200, 1)] * 6 and seconds < HOUR


def test_a_machine_that_slows_down_costs_seeds_and_not_the_verdict(tmp_path):
    def slowing(xml, seed, steps):
        return pretend(xml, seed, steps)[0], 0.0013 if steps > 200_000 else 0.001

    results, seconds = launched(tmp_path, 4, pretence=slowing, deadline="1h")
    assert seconds <= HOUR and {r.status for r in results} == {"done"} and min(r.steps for r in results) > 200_000
    assert len(sweeprun.read_results(tmp_path)) == len(results) and len(results) % 6 == 0


def cut_off(command, at_steps):
    """As a kill would leave it: nothing is withdrawn or concluded once a run of so many steps has begun."""

    def dying(xml, seed, steps):
        if steps >= at_steps:
            raise SystemExit
        return pretend(xml, seed, steps)

    with pytest.raises((SystemExit, sweeprun.SweeprunError)):
        command(dying)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("race", [False, True])
def test_a_deadline_that_was_cut_off_twice_is_finished_once_and_leaves_no_short_runs(tmp_path, race, late):
    def continued(pretence, after_s=0):
        machine = SimulatedMachine(2, pretence)
        machine.began = machine.now = machine.now + after_s
        with machine.in_use():
            return sweeprun.carry_on(tmp_path), machine.now - machine.began

    cut_off(lambda dying: launched(tmp_path, 2, pretence=dying, deadline="1h", race=race), 100_000)
    cut_off(lambda dying: continued(dying, 600), 20_000)
    assert len({r.planned_steps for r in sweeprun.read_results(tmp_path)}) > 1
    results, seconds = continued(pretend, 2 * HOUR if late else HOUR / 2)
    assert {r.status for r in results} == {"done"} and len({r.steps for r in results}) == 1
    assert results.verdict.winner == "r5" and (late or seconds < HOUR / 2)
    launches = sorted(tmp_path.glob("launches/*.jsonl"))
    assert continued(pretend, 2 * HOUR)[1] == 0 and sorted(tmp_path.glob("launches/*.jsonl")) == launches


def test_too_little_time_is_said_at_the_start(tmp_path):
    with pytest.raises(sweeprun.UsageError, match="too short for even a first look at 6 robots"):
        launched(tmp_path, 1, deadline="10s")


def test_a_wide_race_decides_as_a_narrow_one_and_is_no_later_than_all_seeds(tmp_path):
    keywords = {"robots": 14, "steps": 102_400, "seeds": 3}
    (narrow, _), (wide, seconds) = (launched(tmp_path / str(n), n, race=True, **keywords) for n in (2, 128))
    assert [(r.run_id, r.status, r.race) for r in wide] == [(r.run_id, r.status, r.race) for r in narrow]
    assert seconds <= launched(tmp_path / "plain", 128, **keywords)[1]


def test_a_wide_search_learns_from_its_results_and_ends_in_time(tmp_path):
    asked_at = []

    def make(point):
        asked_at.append(machine.now)
        return body(point["x"])

    with SimulatedMachine(64, pretend).in_use() as machine:
        found = sweeprun.search(make, vary={"x": (0.0, 9.0)}, env="march", out=tmp_path, trials=30, deadline="1h")
    assert asked_at.count(asked_at[1]) <= most_at_once(30) + 1 < 30 and machine.now - machine.began < HOUR
    assert found.parameters["x"] > 8 and "The deadline allowed --steps" in str(found)


@pytest.mark.parametrize(("cores", "trials"), [(2, 6), (32, 9999)])
def test_a_searchs_final_gets_the_time_that_is_left(tmp_path, cores, trials):
    with SimulatedMachine(cores, pretend).in_use() as machine:
        keywords = {"env": "march", "steps": 200_000 if cores > 2 else 100_000, "deadline": "1h"}
        found = sweeprun.search(
            lambda point: body(point["x"]), vary={"x": (0.0, 9.0)}, out=tmp_path, trials=trials, **keywords
        )
    seeds = Counter(record.name for record in found.results if (record.race or {}).get("fresh"))
    (each,) = set(seeds.values())
    assert each > 3 and f"--final-seeds {each}." in str(found) and 0.8 * HOUR < machine.now - machine.began < HOUR
    assert machine.spent.total() > 0.8 * cores * HOUR


def test_a_lucky_trial_among_poor_ones_does_not_crowd_out_the_good():
    points = [[x / 100] for x in range(100)]
    scores = [2.0 if x in (3, 20, 37, 54) else x / 100 for x in range(100)]
    first = by_score_and_neighbours(points, scores)[:8]
    assert first[:2] == [3, 20] and min(first[2:]) > 90
