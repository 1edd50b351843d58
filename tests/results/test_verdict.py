import random
from dataclasses import replace

import pytest

import sweeprun
from sweeprun import Results
from sweeprun.cli.tables import print_rankings
from sweeprun.results.ranking import rank
from tests.results.test_ranking import seeds


def field(samples, **marks):
    return Results(replace(record, **marks) for name, scores in samples.items() for record in seeds(name, scores))


def on_tasks(*tasks):
    how = {"set": "x", "combine": "mean_rank", "weights": dict.fromkeys("abc"[: len(tasks)], 1)}
    return Results(
        replace(record, combined={**how, "task": task, "entrant": record.name})
        for task, samples in zip("abc", tasks, strict=False)
        for record in field(samples)
    )


@pytest.mark.parametrize("race", [None, {"by": "eprewmean", "fresh": True}])
def test_seeds_that_happen_to_agree_give_no_sure_lead(race):
    verdict = field({"a": [10.1, 10.11, 10.12], "b": [10, 10.01, 10.02], "c": [3, 5, 7]}, race=race).verdict
    assert not verdict.sure and verdict.tied[0] == "b"
    # The pooled spread is 1.155, and Student's t is 2.749 for 6 degrees of freedom and a third of 5%.
    assert verdict.lead_interval == pytest.approx((0.1 - 2.592, 0.1 + 2.592), abs=0.01)


def test_a_formula_is_kept_apart_from_its_value():
    assert "with eprewmean - 1 = 1.00" in field({"a": [2]}).ranked_by("eprewmean - 1").verdict.text


def test_a_lead_needs_more_the_more_robots_it_was_picked_from():
    def is_sure(robots):
        return field({"a": [3, 4, 5], **{f"r{each}": [0, 1, 2] for each in range(robots - 1)}}).verdict.sure

    assert is_sure(2) and not is_sure(200)


@pytest.mark.parametrize(("robots", "count"), [(2, 3), (3, 3), (10, 2)])
def test_equal_robots_whose_seeds_learn_or_do_not_seldom_have_a_sure_winner(robots, count):
    rng = random.Random(0)

    def is_sure():
        scores = {f"r{n}": [rng.gauss(20 * (rng.random() < 0.3), 1) for _ in range(count)] for n in range(robots)}
        return field(scores).verdict.sure

    assert sum(is_sure() for _ in range(300)) <= 15


@pytest.mark.parametrize("tasks", [1, 3])
@pytest.mark.parametrize("robots", [2, 10])
def test_a_clearly_better_robot_is_named(robots, tasks):
    rng = random.Random(0)

    def samples():
        return {f"r{n}": [rng.gauss(6 * (n == 0), 1) for _ in range(3)] for n in range(robots)}

    verdicts = [
        (field(samples()) if tasks == 1 else on_tasks(samples(), samples(), samples())).verdict for _ in range(30)
    ]
    assert sum(verdict.sure and verdict.winner == "r0" for verdict in verdicts) >= 27


def test_a_mean_ranks_interval_is_of_the_places_that_the_scores_allow(capfd):
    close = {"p": [5.2, 5.3], "q": [5.0, 5.1], "r": [1.0, 4.9]}
    results = on_tasks(close, close)
    assert (results.verdict.score, results.verdict.interval, results.verdict.sure) == (1, (1, 3), False)
    print_rankings(results, "eprewmean")
    assert "1.00  1.00 to 3.00" in capfd.readouterr().out
    apart = {"p": [30, 31], "q": [20, 21], "r": [10, 11]}
    assert [robot.interval for robot in on_tasks(apart, apart).ranking()] == [(1, 1), (2, 2), (3, 3)]


def test_a_mean_ranks_interval_stays_among_the_places_that_there_are():
    rng = random.Random(0)
    for _ in range(30):
        results = on_tasks(*({name: [rng.gauss(0, 1), rng.gauss(0, 1)] for name in "pqr"} for _ in range(2)))
        assert all(1 <= each.interval[0] <= each.score <= each.interval[1] <= 3 for each in results.ranking())
        assert -2 <= results.verdict.lead_interval[0] <= results.verdict.lead <= results.verdict.lead_interval[1] <= 2


def test_a_winner_that_overheats_is_said_to():
    assert "But it overheats." in field({"a": [2], "b": [1]}, flags=["overheats"]).verdict.text


def test_a_leader_with_a_seed_that_gave_no_score_is_not_sure():
    verdict = field({"a": [50, 51, 52, None], "b": [1, 2, 3, None]}).verdict
    assert (verdict.winner, verdict.sure) == ("a", False)


def test_a_figure_that_one_seed_lacks_has_no_mean():
    records = [replace(record, metrics={"thermal_load": record.seed or None}) for record in seeds("a", [1, 2])]
    assert rank(records, "eprewmean")[0].rows[0].mean_of("thermal_load") is None


@pytest.mark.parametrize(("count", "sure"), [(2, False), (3, True)])
def test_two_seeds_each_are_never_sure(count, sure):
    """Equal robots whose seeds learn or not by chance would look like this one time in eight."""
    scores = {"a": 20.0, "b": 0.0}
    records = [
        sweeprun.Result(
            robot=name, name=name, run_id=f"{name}-s{seed}-1", seed=seed, status="done", eprewmean=score + seed / 9
        )
        for name, score in scores.items()
        for seed in range(count)
    ]
    verdict = sweeprun.Results(record.but(settings={"command": "train"}) for record in records).verdict
    assert verdict.sure == sure and ("may be luck" in verdict.text) != sure


@pytest.mark.parametrize(("steps", "is_sure"), [(100, False), (200, True), (300, True)])
def test_a_lead_is_not_sure_over_a_rival_that_has_trained_less(steps, is_sure):
    leader, rival = field({"a": [9, 10, 11]}), field({"b": [0, 1, 2]})
    given = [(record, 200) for record in leader] + [(record, steps) for record in rival]
    verdict = Results(replace(record, settings={**record.settings, "steps": own}) for record, own in given).verdict
    assert (verdict.winner, verdict.sure, "trained for longer than b" in verdict.text) == ("a", is_sure, not is_sure)
