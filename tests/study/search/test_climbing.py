import json
import math
import random
import signal
from dataclasses import asdict

import pytest

import sweeprun
from sweeprun import UsageError
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import INHERITED, SearchRecord, Trial, read_search
from sweeprun.study.search.bodies import Survey
from sweeprun.study.search.climbing import Climber
from sweeprun.study.search.request import SearchRequest
from sweeprun.study.search.space import Range
from tests.support import SCRIPT, TINY, TINY_FLAGS, WORM, wait_until

SPACE = {f"x{nth}": Range(0.0, 1.0) for nth in range(12)}
START, TOP = dict.fromkeys(SPACE, 0.5), [0.1, 0.9] * 6


def gap(trial):
    return math.dist(trial.parameters.values(), TOP)


def climbed(start=START, reopen_at=None, allows=lambda _: True, cliff=lambda _: False):
    """Scores are noisy, a tenth of the probes fall, and each is handicapped by how unlike its parent it is."""
    rng, trials = random.Random(0), []

    def values_of(trial):
        parent = trials[int(trial.parent)] if trial.parent else trial
        assert parent is trial or parent.state == "scored"
        score = 10 - gap(trial) ** 2 - math.dist(trial.parameters.values(), parent.parameters.values()) ** 2
        return [rng.gauss(score, 0.05) * (not cliff(trial.parameters))] if allows(trial.parameters) else None

    climber = Climber(SPACE, 0, trials)
    while len(trials) < 30:
        if isinstance(asked := climber.ask(None if trials else start), Survey):
            assert climber.ask() is None
            asked.tell([values_of(probe) if rng.random() > 0.1 else [0] for probe in asked.probes])
            continue
        trials.append(asked)
        if len(trials) == reopen_at:
            trials[:] = [Trial(**json.loads(json.dumps(asdict(trial), allow_nan=False))) for trial in trials]
            climber, asked = Climber(SPACE, 0, trials), trials[-1]
        assert climber.ask() is None
        asked.values = values_of(asked)
        asked.state, asked.name = ("scored", str(asked.number)) if asked.values else ("rejected", None)
        climber.tell(asked)
    return [trial for trial in trials if trial.values]


@pytest.mark.parametrize("start", [START, None])
def test_it_climbs_in_spite_of_noise_falls_and_the_handicap(start):
    first, *_ = trials = climbed(start)
    assert min(map(gap, trials[-5:])) < 0.5 * gap(first)


def test_it_goes_the_same_way_after_it_is_opened_again():
    assert [trial.parameters for trial in climbed(reopen_at=15)] == [trial.parameters for trial in climbed()]


def test_it_keeps_to_what_is_allowed_though_the_start_is_not():
    trials = climbed(allows=lambda at: at["x1"] + at["x3"] < 0.9)
    assert len(trials) > 15 and min(map(gap, trials[-5:])) < 0.7 * gap(trials[0])


def test_it_does_not_go_on_from_a_body_that_has_gone_over_a_cliff():
    trials = climbed(cliff=lambda at: 0.55 < at["x1"] < 0.57 or at["x3"] > 0.6)
    fallen = {trial.name for trial in trials if trial.values == [0]}
    assert fallen and not fallen & {trial.parent for trial in trials}


@pytest.mark.parametrize(
    ("more", "need"),
    [
        ({"vary": {"kind": ["a", "b"]}}, "ranges alone"),
        ({"vary": {"legs": (2, 6)}}, "ranges alone, each of 25 values"),
        ({"rank_by": "distance / wall_s"}, "a --rank-by that one episode can tell"),
        ({"rank_by": lambda record: record.curve[-1][1]}, "a --rank-by that one episode can tell"),
    ],
)
def test_it_says_what_it_needs(more, need):
    with pytest.raises(UsageError, match=f"climb needs {need}"):
        SearchRequest({"template": lambda _: WORM, "vary": {"x": (0.0, 1.0)}, "sampler": "climb", **more})


@pytest.mark.parametrize(
    ("ranges", "more", "begun_by", "sampler"),
    [
        (10, {}, None, "climb"),
        (9, {}, None, "tpe"),
        (10, {}, "tpe", "tpe"),
        (10, {"deadline": "8h"}, None, "tpe"),
        (10, {"rank_by": ["distance", "-mass"]}, None, "tpe"),
        (10, {"command": SCRIPT}, None, "tpe"),
    ],
)
def test_it_is_chosen_for_many_ranges_unless_the_folders_search_began_otherwise(
    ranges, more, begun_by, sampler, tmp_path
):
    if begun_by:
        SearchRecord({"--sampler": begun_by}, 1, [Trial(0, {}, name="start")]).write(OutputFolder(tmp_path))
    vary = {f"x{nth}": (0.0, 1.0) for nth in range(ranges)}
    assert SearchRequest({"template": lambda _: WORM, "vary": vary, "out": tmp_path, **more}).bodies.method == sampler


def test_a_probe_scores_as_its_parents_evaluation_and_leaves_no_run(tmp_path, monkeypatch):
    """Only a tag differs between these bodies."""
    heard, plan = [], Climber._plan_a_step
    monkeypatch.setattr(Climber, "_plan_a_step", lambda *given: heard.append(given[-1]) or plan(*given))
    how = {**TINY, "eval_episodes": 1, "steps": 256, "jobs": 1, "final_seeds": 2, "rank_by": "eval_mean / mass + x"}
    found = sweeprun.search(
        lambda _: WORM, vary={"x": (0.0, 1.0)}, start={"x": 0.5}, sampler="climb", trials=2, out=tmp_path, **how
    )
    start = found.trials[0].fitness
    assert sorted(value for (value,) in heard[0]) == pytest.approx([start - 0.08] * 8 + [start + 0.08] * 8)
    assert found.trials[1].tags["x"] > 0.5 and not [*tmp_path.glob("checks/*/")]
    assert {path.name for path in tmp_path.glob("runs/*")} == {record.run_id for record in found.results}


def test_it_says_why_no_nearby_body_has_a_score(cli):
    (cli.folder / "worm.xml").write_text(WORM)
    flags = "--vary size=0.5:1.5 --where abs(size-1)<0.05 --sampler climb --trials 2 --final-seeds 2 -j 1"
    said = cli("search", "worm.xml", "--steps", 256, *flags.split(), *TINY_FLAGS)
    assert "bodies near start has a score with its policy, mostly because it does not meet abs(size" in said.stderr
    assert "Trials go on from their parents' policies" in " ".join(cli("results").stdout.split())


@pytest.mark.in_process
def test_after_a_kill_the_policy_is_still_handed_on_and_the_final_is_from_scratch(cli):
    (cli.folder / "worm.xml").write_text(WORM)
    flags = "--vary torque:*=0.5:2 --vary size=0.8:1.2 --where size<1.1 --sampler climb --trials 5 --final-seeds 2 -j 1"
    launcher = cli.start("search", "worm.xml", "--steps", 512, *flags.split(), *TINY_FLAGS)
    wait_until(lambda: len(list(cli.folder.glob("runs/runs/*/result.json"))) > 2)
    launcher.send_signal(signal.SIGKILL)
    launcher.communicate()
    cli("continue", "-j", 1)
    records, search = sweeprun.read_results(out := cli.folder / "runs"), read_search(OutputFolder(out))
    assert [trial.inherits for trial in search.counted] == [False, *[True] * 4]
    assert all(trial.parameters["size"] < 1.1 for trial in search.counted)
    assert sum(record.settings["init_from"] == INHERITED for record in records) == 4
    assert {record.settings["init_from"] for record in records if (record.race or {}).get("fresh")} == {None}
