from dataclasses import replace

import pytest
from scipy import stats

from sweeprun import Result, Results, SweeprunError
from sweeprun.cli.tables import print_rankings
from sweeprun.results.ranking import rank
from sweeprun.store.atomic import digest_of
from sweeprun.store.trials import INHERITED

SETTINGS = {"env": "Task-v0", "env_kwargs": {}, "steps": 9, "ppo": {"gamma": 0.99}}


def seeds(name, scores, status="done", steps=9, **settings):
    return [
        Result(
            robot=name,
            name=name,
            run_id=f"{name}{digest_of(settings)}-s{seed}-{steps}",
            seed=seed,
            steps=steps,
            status="failed" if score is None else status,
            eprewmean=score,
            distance=score and -score,
            settings={**SETTINGS, **settings},
        )
        for seed, score in enumerate(scores)
    ]


def test_the_interval_and_the_ties_agree_with_scipy():
    samples = {"a": [10, 12, 11], "b": [8, 12, 9.5], "c": [7.5, 8, 8.2]}
    (ranking,) = rank([record for name, scores in samples.items() for record in seeds(name, scores)], "eprewmean")
    assert [row.ties_with_best for row in ranking.rows] == [False, True, False]
    for row in ranking.rows:
        scores = samples[row.name]
        interval = stats.t.interval(0.95, 2, loc=row.mean, scale=stats.sem(scores))
        assert (row.mean - row.margin, row.mean + row.margin) == pytest.approx(interval)
        if row.rank > 1:
            assert row.ties_with_best == (stats.ttest_ind(samples["a"], scores, equal_var=False).pvalue > 0.05)


def test_a_failed_seed_or_an_early_stop_ranks_below_whatever_it_scored():
    records = [
        *seeds("none", [None, None]),
        *seeds("early", [90, 90], "stopped", 1),
        *seeds("later", [50, 50], "stopped", 3),
        *seeds("lucky", [99, None]),
        *seeds("whole", [-2, -1]),
    ]
    (ranking,) = rank(records, "eprewmean")
    assert [(row.name, row.rank) for row in ranking.rows] == [
        ("whole", 1),
        ("lucky", 2),
        ("later", 3),
        ("early", 4),
        ("none", None),
    ]
    assert (Results(records).best.name, Results(records).best.seed) == ("whole", 1)


@pytest.mark.parametrize("status", ["pending", "running", "interrupted"])
def test_a_seed_that_has_yet_to_finish_does_not_count_against_its_robot(status):
    *scored, last = seeds("ahead", [50, 51, None])
    (ranking,) = rank([*seeds("behind", [1, 2]), *scored, replace(last, status=status)], "eprewmean")
    assert [(row.name, row.mean) for row in ranking.rows] == [("ahead", 50.5), ("behind", 1.5)]


def test_one_seed_and_differing_settings_are_pointed_out():
    (ranking,) = rank([*seeds("a", [1]), *seeds("a", [2], ppo={"gamma": 0.9})], "distance")
    assert [row.varied for row in ranking.rows] == [{"gamma": 0.99}, {"gamma": 0.9}]
    assert "differ in gamma" in ranking.notes[0]
    assert "may be luck" in ranking.notes[1]


@pytest.mark.parametrize(("other", "varied", "label"), [("b", [], "b"), ("a", ["forward"], "a forward=y")])
def test_how_a_file_is_read_is_shown_only_to_tell_namesakes_apart(other, varied, label):
    (ranking,) = rank([*seeds("a", [1, 2]), *seeds(other, [3, 4], forward="y")], "eprewmean")
    assert ranking.varied == varied
    assert ranking.rows[0].label == label
    assert ranking.notes == []


def test_a_setting_that_only_an_unranked_run_has_is_not_pointed_out():
    (ranking,) = rank([*seeds("a", [1, 2]), *seeds("b", [None], normalize=False)], "eprewmean")
    assert (ranking.varied, ranking.notes) == (["normalize"], [])


def test_a_warning_of_some_seeds_names_them(capfd):
    warnings = [["Common."], ["Common.", "Rare."], ["Common."], []]
    records = [replace(r, warnings=own) for r, own in zip(seeds("a", [1, 2, 3, None]), warnings, strict=True)]
    print_rankings(records, "eprewmean")
    assert "[1] a: Common.\n[2] a (seed 1): Rare.\n" in capfd.readouterr().out


def test_tasks_are_never_ranked_together():
    records = [*seeds("a", [1]), *seeds("b", [2], env_kwargs={"fall_height": 0.5})]
    assert [ranking.task for ranking in rank(records, "eprewmean")] == ["Task-v0", "Task-v0 fall_height=0.5"]
    with pytest.raises(SweeprunError, match="different tasks"):
        _ = Results(records).best
    assert Results(seeds("a", [None])).best is None


@pytest.mark.parametrize(("alone", "score"), [([5, 7], 6), ([None, None], None)])
def test_an_inherited_trial_gives_way_to_its_runs_from_scratch(alone, score):
    others = [*seeds("start", [4, 4]), *seeds("other", [3], init_from=INHERITED, gamma=0.5)]
    (ranking,) = rank([*others, *seeds("child", [99], init_from=INHERITED), *seeds("child", alone)], "eprewmean")
    assert {row.label: row.mean for row in ranking.robots} == {"child": score, "start": 4, "other": 3}
    assert ranking.varied == []


def test_the_table_shows_the_steps_that_a_script_was_told(capfd):
    print_rankings([run.but(steps=None, planned_steps=250_000) for run in seeds("a", [3])], "eprewmean")
    assert "250k" in capfd.readouterr().out
