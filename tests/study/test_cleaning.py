import shutil
from pathlib import Path

import pytest

import sweeprun
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import try_lock
from sweeprun.study.commands.cleaning import clean
from tests.support import SCRIPT, TINY, repeatable, worm, write_worms


def size_of(folder):
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()}.values())


def test_the_losers_policies_go_and_their_scores_stay(cli):
    out, robots = cli.folder / "runs", [worm(gear) for gear in (2, 4, 6, 8)]
    with sweeprun.Sweep(out=out, steps=256, halving=2, min_steps=128, **TINY) as sweep:
        results = sweep.launch(robots)
    best, second, busy, last = (robot.runs[0] for robot in results.ranking())
    before = size_of(out)
    promised = clean(OutputFolder(out), 1, dry_run=True)
    assert "Would free" in cli("clean", "--keep-best", 1, "--dry-run").stdout and size_of(out) == before
    lock = try_lock(Path(busy.dir, "lock"))
    freed = clean(OutputFolder(out), 1, dry_run=False).size
    assert {path.parent.name for path in out.glob("runs/*/model.zip")} == {best.run_id, busy.run_id}
    lock.release()
    freed += clean(OutputFolder(out), 1, dry_run=False).size
    assert freed == promised.size == pytest.approx(before - size_of(out), rel=0.001) and freed > before / 2

    with sweeprun.Sweep(out=out, steps=256, halving=2, min_steps=128, **TINY) as sweep:
        again = sweep.launch(robots)
        assert all(record.cached for record in again) and list(map(repeatable, again)) == list(map(repeatable, results))
        assert again.best.load_policy() and again.ranking()[-1].runs[0].run_id == last.run_id
        with pytest.raises(sweeprun.SweeprunError, match=f"clean` removed it.*delete {second.dir} and repeat"):
            again.ranking()[1].best.load_policy()
    shutil.rmtree(second.dir)
    restored = sweeprun.launch(robots, out=out, steps=256, halving=2, min_steps=128, **TINY).ranking()[1].best
    assert repeatable(restored) == repeatable(second) and restored.load_policy()


def test_a_parent_stays_and_so_does_all_of_a_ranking_without_scores(tmp_path):
    with sweeprun.Sweep(out=tmp_path, steps=128, rank_by="1 / bonus", **TINY) as sweep:
        parent = sweep.submit(worm(1), tags={"bonus": 0}).result()
        assert clean(OutputFolder(tmp_path), 1, dry_run=False).runs == 0
        sweep.submit(worm(2), tags={"bonus": 1}, init_from=parent).result()
    assert clean(OutputFolder(tmp_path), 1, dry_run=False).runs == 0


def test_a_child_outlives_its_parent_whichever_way_that_was_named(tmp_path):
    with sweeprun.Sweep(out=tmp_path / "first", steps=128, **TINY) as sweep:
        kept, lost = sweep.launch([worm(1), worm(2)])
        sweep.submit(worm(3), init_from=f"{kept.dir}/model.zip").result()
    keywords = {"steps": 128, "init_from": lost.dir, **TINY}
    (child,) = sweeprun.launch([worm(4)], out=tmp_path / "second", **keywords)
    clean(OutputFolder(tmp_path / "first"), 0, dry_run=False)
    assert Path(kept.dir, "model.zip").exists() and not Path(lost.dir, "model.zip").exists()
    (again,) = sweeprun.launch([worm(4)], out=tmp_path / "second", **keywords)
    assert (again.run_id, again.cached) == (child.run_id, True)
    with pytest.raises(sweeprun.UsageError, match=f"clean` removed it.*delete {lost.dir}"):
        sweeprun.launch([worm(4)], out=tmp_path / "third", **keywords)


def test_the_parent_that_a_robots_file_stands_for_stays(tmp_path):
    parent, child, latecomer = (tmp_path / name for name in write_worms(tmp_path, 3))
    keywords = {"out": tmp_path / "runs", "init_from": parent, "steps": 128, **TINY}
    sweeprun.launch([child], **keywords)
    clean(OutputFolder(tmp_path / "runs"), 1, dry_run=False)
    assert sweeprun.launch([latecomer], **keywords)[0].status == "done"


def test_an_interrupted_sweep_can_be_finished_after_it(tmp_path):
    paths, out = [tmp_path / name for name in write_worms(tmp_path, 3)], OutputFolder(tmp_path / "runs")
    *_, never_begun = sweeprun.launch(paths, out=out.path, command=SCRIPT)
    shutil.rmtree(never_begun.dir)
    for path in paths:
        path.unlink()
    assert clean(out, 1, dry_run=False).files == 2
    assert [record.status for record in sweeprun.carry_on(out.path)] == ["done"] * 3


def test_a_policy_that_the_user_replaced_stays(tmp_path):
    (record,) = sweeprun.launch([worm()], out=tmp_path, steps=128, **TINY)
    Path(record.dir, "model.zip").write_text("fine-tuned")
    clean(OutputFolder(tmp_path), 0, dry_run=False)
    assert Path(record.dir, "model.zip").read_text() == "fine-tuned"
