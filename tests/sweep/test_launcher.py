"""The launcher with selectors and observers of our own."""

import pytest

import sweeprun
from sweeprun.settings import split_keywords
from sweeprun.sweep import launcher as launcher_module
from sweeprun.sweep.launcher import Launcher
from sweeprun.sweep.observer import Observer
from sweeprun.sweep.selection.selector import Selector
from tests.support import SCRIPT, TINY, repeatable, worm


def run(robots, observer=None, selector=None, **keywords):
    launcher = Launcher(*split_keywords(keywords), observer, selector=selector)
    try:
        return launcher.run([sweeprun.Robot.from_xml(r) if isinstance(r, str) else r for r in robots])
    finally:
        launcher.close()


def test_a_selector_adds_seeds_from_the_snapshot_that_was_planned(tmp_path):
    paths = [tmp_path / "a.xml", tmp_path / "b.xml"]
    for path, gear in zip(paths, (3, 4), strict=True):
        path.write_text(worm(gear))

    class RetestTheFirst(Selector):
        compares_robots = True

        def decide(self, roster):
            roster.wait(roster.train(roster.items))
            paths[0].unlink()
            roster.train(roster.add_seeds(roster.items[0], [7]))

    keywords = {**TINY, "steps": 128, "out": tmp_path / "runs"}
    results = run(map(sweeprun.Robot.from_path, paths), selector=RetestTheFirst(), **keywords)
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
    def make_record(out, entry, state, real=launcher_module.make_record):
        return real(out, entry, state) if entry.name == "good" else 1 / 0

    monkeypatch.setattr(launcher_module, "make_record", make_record)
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
