import shutil
import statistics

import pytest

import sweeprun
from sweeprun.results.ranking import rank
from tests.support import TINY, repeatable, worm


def test_survivors_equal_a_plain_run_and_a_plain_launch_continues_the_stopped(tmp_path):
    bodies = [*map(worm, range(2, 10)), "<broken"]
    keywords = {**TINY, "steps": 1152, "seeds": 2, "ppo": {"n_steps": 128, "lr_schedule": "linear"}}
    plain = sweeprun.launch(bodies, out=tmp_path / "plain", **keywords)
    halved = sweeprun.launch(bodies, out=tmp_path / "halved", halving=3, min_steps=128, jobs=1, **keywords)

    def best(robots, rollout, count):
        return sorted(robots, key=lambda i: -statistics.fmean(r.curve[rollout][1] for r in plain[2 * i : 2 * i + 2]))[
            :count
        ]

    three = best(range(8), 0, 3)
    (winner,) = best(three, 2, 1)
    expected = [("done", 1152) if i == winner else ("stopped", 384 if i in three else 128) for i in range(8)]
    assert [(r.status, r.steps) for r in halved[:16:2]] == [(r.status, r.steps) for r in halved[1:16:2]] == expected
    assert (repeatable(halved[2 * winner]), halved[2 * winner].resumed_from) == (repeatable(plain[2 * winner]), 384)
    assert [row.stopped_at for row in rank(halved, "eprewmean")[0].rows] == [None, 384, 384, *[128] * 5, None]
    assert [r.to_dict() for r in sweeprun.read_results(tmp_path / "halved")] == [r.to_dict() for r in halved]

    again = sweeprun.launch(bodies, out=tmp_path / "halved", halving=3, min_steps=128, **keywords)
    assert [(repeatable(r), r.cached) for r in again[:16]] == [(repeatable(r), True) for r in halved[:16]]
    # Where the full runs exist, nothing is trained.
    shutil.copytree(tmp_path / "plain", tmp_path / "copy")
    assert all(
        r.cached for r in sweeprun.launch(bodies, out=tmp_path / "copy", halving=3, min_steps=128, **keywords)[:16]
    )

    continued = sweeprun.launch(bodies, out=tmp_path / "halved", **keywords)
    assert [repeatable(r) for r in continued[:16]] == [repeatable(r) for r in plain[:16]]
    assert [r.resumed_from for r in continued[:16:2]] == [384 if i in three else 128 for i in range(8)]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"command": "true {xml}"}, "cannot go with --command"), ({"steps": "50k"}, "smaller --min-steps")],
)
def test_halving_that_could_do_nothing_is_refused(tmp_path, keywords, message):
    with pytest.raises(sweeprun.UsageError, match=message):
        sweeprun.launch([worm()], out=tmp_path / "runs", halving=3, **keywords)
    assert not (tmp_path / "runs").exists()


def test_with_no_scores_all_go_on_and_a_finished_run_is_never_shown_as_stopped(tmp_path):
    bodies, keywords = [worm(2), worm(3)], {**TINY, "steps": 512, "env_kwargs": {"episode_seconds": 8}, "out": tmp_path}
    assert [r.status for r in sweeprun.launch(bodies, halving=4, min_steps=128, **keywords)] == ["done"] * 2
    again = sweeprun.launch(bodies, halving=4, min_steps=128, rank_by="distance", **keywords)
    assert [(r.status, r.steps) for r in (*again, *sweeprun.read_results(tmp_path))] == [("done", 512)] * 4
