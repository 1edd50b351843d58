import csv
import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sweeprun
from sweeprun import Results, Robot, UsageError
from sweeprun.results.fitness import Formula
from tests.results.test_ranking import seeds
from tests.support import JETPACK, TINY, worm

# The robot's file is its score.json.
COPY = "cp {xml} {dir}/score.json"
(RECORD,) = (replace(r, metrics={"volume": 0.5, "falls": 0}, tags={"legs": 4, "kind": "a b"}) for r in seeds("a", [6]))


def scored(name, tags=None, **numbers):
    return Robot.from_xml(json.dumps(numbers), name=name, tags=tags)


@pytest.mark.parametrize(
    ("text", "value", "reason"),
    [
        ("-distance / volume", 12, None),
        ("-distance\xa0/\nvolume", 12, None),
        ("max(metrics.volume, tags.legs) ** 2 - sqrt(legs)", 14, None),
        ("eprewmean if tags['kind'] == 'a b' and falls < 1 else 0", 6, None),
        ("eprewmean / falls", None, "divides by zero"),
        ("eval_mean + 1", None, "eval_mean is null"),
        ("9 ** 9 ** 9", None, "cannot be worked out"),
        ("distance ** 0.5", None, "cannot be worked out"),
        ("kind", None, "not a finite number"),
    ],
)
def test_an_expression_gives_a_number_or_a_reason(text, value, reason):
    found, why = Formula(text).judge(RECORD)
    assert found == value and (reason in why if reason else why is None)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')",
        "tags.a.b",
        "[1][0]",
        "(lambda: 1)()",
        "f'{mass}'",
        "open('x')",
        "mass ^ 2",
        "",
        "1 +",
    ],
)
def test_an_expression_runs_no_code(text):
    with pytest.raises(UsageError):
        Formula(text)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from([*"+-*/%()0,.<", "**", "1e308", "9", "volume", "kind", "log", "min", " if ", " else "]))
)
def test_any_text_is_refused_or_gives_a_finite_number_or_a_reason(parts):
    try:
        value, why = Formula("".join(parts)).judge(RECORD)
    except UsageError:
        return
    assert (value is None) == (why is not None) and json.dumps(value, allow_nan=False)


@pytest.mark.in_process
def test_every_view_follows_the_fitness_and_a_small_launch_leaves_it(cli):
    out, robots = (
        cli.folder / "runs",
        [scored("far", {"cost": 5}, eprewmean=9, speed=10), scored("cheap", {"cost": 1}, eprewmean=1, speed=4)],
    )
    results = sweeprun.launch(robots, out=out, command=COPY, rank_by="metrics.speed / cost", seeds=2)
    first = results.ranking()[0]
    assert (first.name, first.score, first.interval, len(first.runs), first.robot) == ("cheap", 4, (4, 4), 2, robots[1])
    assert [record.fitness for record in results] == [2, 2, 4, 4]
    assert list(results.to_pandas()["tags.cost"]) == [5, 5, 1, 1]
    for more in ({}, {"rank_by": "-eprewmean"}):
        sweeprun.launch([scored("late", eprewmean=0)], out=out, command=COPY, **more)
        assert sweeprun.read_results(out).best.name == "cheap"
    assert "1 cheap" in cli("status").stdout and "cheap, seed" in cli("logs", "best").stderr
    assert "late: It has no fitness: metrics.speed is null" in cli("results").stdout
    assert next(csv.DictReader((out / "results.csv").open()))["metrics.speed"] == "10.0"
    assert cli.json("results", "--rank-by", "speed")[0]["name"] == "far"
    assert "Did you mean 'speed'" in cli("results", "--rank-by", "sped", status=2).stderr
    assert cli("results", "--group-by", "tags.cost").stdout.count("ranked by") == 3
    changed = sweeprun.launch(robots, out=out, command=COPY, rank_by="eprewmean", seeds=2)
    assert all(record.cached for record in changed) and sweeprun.read_results(out).best.name == "far"


def test_a_function_is_called_once_for_a_run_and_the_folder_remembers_its_values(tmp_path):
    calls = []

    def shyness(record):
        calls.append(record.name)
        return 1 / record.eprewmean

    robots = [scored(f"r{score}", eprewmean=score) for score in (0, 2, 4)]
    results = sweeprun.launch(robots, out=tmp_path, command=COPY, rank_by=shyness)
    assert (results.best.name, sorted(calls)) == ("r2", ["r0", "r2", "r4"])
    sweeprun.launch(robots, out=tmp_path, command=COPY)
    stored = sweeprun.read_results(tmp_path)
    assert (stored.rank_by, [record.fitness for record in stored]) == ("shyness()", [None, 0.5, 0.25])
    assert "ZeroDivisionError" in stored[0].fitness_reason


@pytest.mark.parametrize(
    "keywords",
    [
        {"rank_by": "eval"},
        {"rank_by": "distance / volme"},
        {"rank_by": "tags.x"},
        {"group_by": "tags.x"},
        {"allow": "fell"},
    ],
)
def test_an_unknown_name_is_refused_before_anything_starts(tmp_path, keywords):
    with pytest.raises(UsageError, match="unknown"):
        sweeprun.launch([worm()], out=tmp_path / "out", env="walk", **keywords)
    assert not (tmp_path / "out").exists()


def test_a_flagged_run_keeps_its_numbers_and_wins_only_if_allowed(tmp_path, caplog):
    robots = [
        Robot.from_xml(JETPACK, name="jet", tags={"bonus": 9}),
        Robot.from_xml(worm(), name="worm", tags={"bonus": 1}),
    ]
    keywords = {"steps": 256, "rank_by": "bonus", **TINY}
    with sweeprun.Sweep(out=tmp_path, skip_flagged=True, **keywords) as sweep:
        skipped = sweep.launch(robots)[0]
    assert (skipped.status, skipped.flags, skipped.steps) == ("invalid", ["exploit"], 0)
    assert "jet: Random actions throw" in caplog.text
    results = sweeprun.launch(robots, out=tmp_path, halving=2, min_steps=128, **keywords)
    assert [(robot.name, robot.score, robot.may_win) for robot in results.ranking()] == [
        ("worm", 1, True),
        ("jet", 9, False),
    ]
    assert results[0].status == "stopped" and results[:1].best is None
    assert "jet scored higher, but may not win: flagged exploit" in results.verdict.text
    assert results[:1].ranked_by(allow="exploit").best.name == "jet"


def test_an_edited_script_has_a_ranking_of_its_own(tmp_path):
    script = tmp_path / "train.sh"
    for score in (1, 2):
        script.write_text(f"""echo '{{"eprewmean": {score}}}' > $1/score.json""")
        sweeprun.launch([worm(score)], out=tmp_path / "out", command=f"sh {script} {{dir}}")
    assert len(sweeprun.read_results(tmp_path / "out").rankings()) == 2


def test_kwargs_split_a_ranking_only_if_they_change_what_the_fitness_means():
    def count(rank_by, *kwargs):
        records = [
            r
            for i, each in enumerate(kwargs)
            for r in seeds(f"r{i}", [1], env="sweeprun/Locomotion-v0", env_kwargs=each)
        ]
        return len(Results(records, rank_by).rankings())

    assert count("eprewmean", {}, {"episode_seconds": 20.0}) == 1
    assert count("eprewmean", {}, {"ctrl_cost_weight": 1}) == 2
    assert count("distance", {}, {"ctrl_cost_weight": 1}) == 1
    assert count("distance", {}, {"episode_seconds": 5.0}) == 2


def test_one_body_under_two_names_is_one_row():
    lucky = [replace(record, name="lucky") for record in seeds("same", [10])]
    first, second = Results([*lucky, *seeds("same", [10, 1, 1]), *seeds("steady", [5, 5])]).ranking()
    assert (first.name, second.names, second.score, len(second.runs)) == ("steady", ["lucky", "same"], 4, 3)


def test_one_wild_leader_does_not_tie_everyone():
    samples = {"wild": [0, 30, 90], "good": [20, 21, 22], "poor": [9, 10, 11], "bad": [1, 2, 3]}
    verdict = Results([record for name, scores in samples.items() for record in seeds(name, scores)]).verdict
    assert (verdict.winner, verdict.sure, verdict.tied) == ("wild", False, ["good"])


def test_mean_rank_seldom_names_a_sure_winner_among_equals():
    rng, how = random.Random(0), {"set": "x", "combine": "mean_rank", "weights": {"a": 1, "b": 1}}

    def is_sure():
        return Results(
            replace(record, combined={**how, "task": task, "entrant": name})
            for name in "pq"
            for task in "ab"
            for record in seeds(name, [rng.gauss(0, 1) for _ in range(5)])
        ).verdict.sure

    assert sum(is_sure() for _ in range(200)) <= 20


def test_sets_of_tasks_under_other_code_are_ranked_apart(tmp_path):
    tasks = {"one": {"command": f"sh {tmp_path}/t.sh {{dir}}"}, "two": {"command": COPY}}
    for score in (1, 2):
        (tmp_path / "t.sh").write_text(f"""echo '{{"eprewmean": {score}}}' > $1/score.json""")
        sweeprun.launch([scored(f"r{score}", eprewmean=score)], out=tmp_path / "out", tasks=tasks)
    assert len(sweeprun.read_results(tmp_path / "out").rankings()) == 2


JOB = """robots = ["*.xml"]\n{how}
[tasks.first]\ncommand = '''sh -c 'sed -n 1p "$0" > "$1"/score.json' {{xml}} {{dir}}'''
[tasks.second]\ncommand = '''sh -c 'sed -n 2p "$0" > "$1"/score.json' {{xml}} {{dir}}'''\n{weight}"""


@pytest.mark.parametrize(
    ("how", "weight", "expected"),
    [
        ("", "", [("b", 1.5), ("a", 2.5), ("c", 2.5), ("d", 3.5)]),
        ('combine = "worst"', "", [("b", 8), ("c", 5), ("d", 2), ("a", 1)]),
        ("", "weight = 2", [("a", 102), ("b", 26), ("c", 17), ("d", 10)]),
        ('combine = "worst"\nrace = true', "", [("b", 8), ("c", 5), ("d", 2), ("a", 1)]),
    ],
)
@pytest.mark.in_process
def test_several_tasks_make_one_ranking(cli, how, weight, expected):
    for name, scores in {"a": (100, 1), "b": (8, 9), "c": (5, 6), "d": (2, 4)}.items():
        (cli.folder / f"{name}.xml").write_text("\n".join(json.dumps({"eprewmean": score}) for score in scores))
    (job := cli.folder / "job.toml").write_text(JOB.format(how=how, weight=weight))
    results = sweeprun.launch(job=job, out=cli.folder / "runs")
    for view in (results, sweeprun.read_results(cli.folder / "runs")):
        assert [(robot.name, robot.score) for robot in view.ranking()] == expected
        assert {robot.name: robot.task_scores for robot in view.ranking()}["c"] == {"first": 5, "second": 6}
    assert results.verdict.sure == ("race" in how)
    assert "first  second" in cli("results").stdout
