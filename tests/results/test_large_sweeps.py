from types import SimpleNamespace

import sweeprun
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import RunState
from sweeprun.study.execution import table_keeper

SCRIPT = """sh -c 'echo {\\"eprewmean\\": 3, \\"curve\\": [[1, 2], [2, 3]]} > "$0"/score.json' {dir} {xml} {seed}"""


def test_racing_and_ranking_leave_the_curves_as_text(tmp_path):
    """Parsed, they take several times the memory of all else in a large sweep."""
    for index in range(4):
        (tmp_path / f"b{index}.xml").write_text(str(index))
    launched = sweeprun.launch(sorted(tmp_path.glob("*.xml")), out=tmp_path / "out", command=SCRIPT, race=True)
    for results in (launched, sweeprun.read_results(tmp_path / "out")):
        ranked = [run for robot in results.ranking() for run in robot.runs]
        assert results.verdict.winner and len(ranked) == len(results)
        assert all(isinstance(vars(record)["curve"], str) for record in [*results, *ranked])
        assert results[0].curve == [[1, 2], [2, 3]]


def test_the_table_waits_while_finished_runs_are_being_listed(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr(table_keeper, "time", SimpleNamespace(monotonic=lambda: now[0]))
    out = OutputFolder(tmp_path / "out")
    out.create()
    keeper = table_keeper.TableKeeper(out, print)
    for now[0] in range(100):
        keeper.heard(f"run{now[0]}", RunState(status="done", cached=True))
        keeper.write_if_due()
    assert not out.table.exists()
    now[0] += 10
    keeper.write_if_due()
    assert out.table.exists()
