"""The launcher and the loop, with a rule, a proposer and observers of our own."""

import pytest

import sweeprun
from sweeprun.settings import split_keywords
from sweeprun.study.errands import errand_for
from sweeprun.study.launcher import Launcher
from sweeprun.study.loop import Budget, Proposal, Proposer, run_study
from sweeprun.study.observer import Observer
from sweeprun.study.planning import runs
from sweeprun.study.planning.setups import Cells
from sweeprun.study.rules.rounds import Round
from sweeprun.study.rules.rule import Cohort, Entrant, Rule
from tests.support import SCRIPT, TINY, repeatable, worm


def run(robots, observer, **keywords):
    errand = errand_for([sweeprun.Robot.from_xml(xml) for xml in robots], *split_keywords(keywords))
    with Launcher(errand.options, observer) as launcher:
        return errand.run(launcher)


def test_a_new_proposer_and_a_new_rule_need_nothing_of_the_loop(tmp_path):
    paths = [tmp_path / "a.xml", tmp_path / "b.xml"]
    for path, gear in zip(paths, (3, 4), strict=True):
        path.write_text(worm(gear))
    keywords = {**TINY, "steps": 128, "out": tmp_path / "runs"}
    settings, options = split_keywords(keywords)

    class OneByOne(Proposer):
        def begin(self, stage):
            self.left = paths[::-1]

        def ask(self):
            if not self.left:
                return None
            requests = launcher.planner.resolve([sweeprun.Robot.from_path(self.left[-1])], cells)
            plan = launcher.plan(requests)
            self.left.pop().unlink()  # further seeds are of the snapshot
            return Proposal(lambda _: plan)

    class RetestA(Rule):
        def cohorts(self, items):
            return [Cohort([Entrant(items)], [Round(), *[Round(range(7, 8))] * (items[0].name == "a")])]

    with Launcher(options) as launcher:
        cells = Cells.asked_for(settings, options)
        launcher.open(cells.of({}))
        results = list(run_study(launcher, OneByOne(), RetestA(), Budget()).records.values())
    assert [(r.name, r.seed, r.status) for r in results] == [("a", 0, "done"), ("a", 7, "done"), ("b", 0, "done")]
    assert sorted((r.name, r.seed) for r in sweeprun.read_results(tmp_path / "runs")) == [("a", 0), ("a", 7), ("b", 0)]
    (plain,) = sweeprun.launch([worm(3)], seed=7, **keywords)
    assert plain.cached and repeatable(plain) == repeatable(results[1])


@pytest.mark.parametrize("hook", ["queued", "started", "finished"])
def test_an_observers_exception_reaches_the_caller(tmp_path, hook):
    def fail(*_):
        raise RuntimeError("the observer broke")

    observer = Observer()
    setattr(observer, hook, fail)
    with pytest.raises(RuntimeError, match="the observer broke"):
        run([worm(3), worm(4), worm(5)], observer, out=tmp_path, command=SCRIPT)


def test_a_record_that_cannot_be_made_fails_only_its_own_future(tmp_path, monkeypatch):
    def make_record(out, entry, state, real=runs.make_record):
        return real(out, entry, state) if entry.name == "good" else 1 / 0

    monkeypatch.setattr(runs, "make_record", make_record)
    with sweeprun.Sweep(out=tmp_path, command=SCRIPT) as sweep:
        bad, good = sweep.submit(worm(3), name="bad"), sweep.submit(worm(4), name="good")
        assert isinstance(bad.exception(timeout=120), ZeroDivisionError)
        assert good.result(timeout=120).eprewmean == 4


def test_one_text_with_different_included_files_is_two_robots(tmp_path):
    def body(folder, gear):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "part.xml").write_text(worm(gear))
        return sweeprun.Robot.from_xml('<mujoco><include file="part.xml"/></mujoco>', base_dir=tmp_path / folder)

    with sweeprun.Sweep(out=tmp_path / "runs", command=SCRIPT) as sweep:
        ids = [sweep.submit(body(*where)).result().run_id for where in [("a", 3), ("b", 4), ("a", 5), ("c", 3)]]
    assert len(set(ids)) == 3
    assert sorted(result.run_id for result in sweeprun.read_results(tmp_path / "runs")) == sorted(set(ids))
