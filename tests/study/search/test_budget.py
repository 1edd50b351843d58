import pytest

import sweeprun
from benchmarks.evolving import Machine
from sweeprun.settings import Settings
from sweeprun.study.search.budget import steps_for_a_trial
from tests.support import WORM


@pytest.mark.parametrize("steps", [100, 4000, 20_000])
def test_with_time_to_spare_a_trial_gets_the_steps_that_were_asked_for(steps):
    assert steps_for_a_trial(10**8, Settings(steps=steps), is_given=True) == steps


@pytest.mark.parametrize("is_given", [True, False])
def test_with_less_time_it_gets_whole_rollouts_or_none(is_given):
    settings = Settings(steps=100_000)
    steps = steps_for_a_trial(50_001, settings, is_given=is_given)
    assert 50_001 - settings.rollout < steps == settings.trainer.rounded(steps) <= 50_001
    assert steps_for_a_trial(1000, settings, is_given=is_given) is None


def test_a_distant_deadline_changes_no_trial(tmp_path):
    (path := tmp_path / "t.xml").write_text('{"eprewmean": {{ x }}}')
    how = {"vary": {"x": [1, 2]}, "command": "sh -c 'cp $0 $1/score.json' {xml} {dir} {steps}", "sampler": "grid"}
    how |= {"steps": 4000, "trials": 2, "final_seeds": 2, "jobs": 1, "out": tmp_path / "runs"}
    timed = sweeprun.search(path, deadline="8h", **how)
    assert {record.run_id for record in timed.trials} == {
        record.run_id for record in sweeprun.search(path, **how).trials
    }


def test_after_a_search_that_had_no_time_continue_does_not_call_it_done(tmp_path):
    (path := tmp_path / "t.xml").write_text('{"eprewmean": {{ x }}}')
    how = {"vary": {"x": (0.0, 1.0)}, "command": "sh -c 'cp $0 $1/score.json' {xml} {dir} {steps}", "jobs": 1}
    with pytest.raises(sweeprun.UsageError, match="too short"):
        sweeprun.search(path, deadline="2s", out=tmp_path / "runs", **how)
    with pytest.raises(sweeprun.UsageError, match="nothing to go on with"):
        sweeprun.carry_on(tmp_path / "runs")


def test_when_time_is_short_an_evolution_has_fewer_trials_and_not_a_final_too_short_to_learn_in(tmp_path):
    with Machine(2, lambda xml, seed, steps: (len(xml), 2e-4)).in_use():
        found = sweeprun.evolve(WORM, deadline="6m", out=tmp_path / "runs")
    assert found.trials[0].steps > 99_000 and 24 < len(found.trials) < 200
