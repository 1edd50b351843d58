"""best.xml and best-front: a search's winners as files."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict

from sweeprun.errors import InvalidRobot
from sweeprun.results.ranking import rank
from sweeprun.results.record import Result, snapshot_of
from sweeprun.results.verdict import verdict_of
from sweeprun.results.view import FolderView
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.source import Robot
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import holding
from sweeprun.store.outputs import Output
from sweeprun.store.trials import SearchRecord, read_search


def _files(out: OutputFolder, records: Sequence[Result], winner: str, front: Sequence[str]) -> dict[str, bytes]:
    """From the snapshots that were trained."""
    named = (record for record in records if record.name in (winner, *front))
    robots = {record.name: Robot.from_path(path) for record in named if (path := snapshot_of(record))}
    files = published_files(robots[winner], out.best.name, "best-")
    for name in front:
        files |= {
            f"{out.front.name}/{name}/{path}": data for path, data in published_files(robots[name], "robot.xml").items()
        }
    return files


def _front(search: SearchRecord) -> list[str]:
    return [point["name"] for point in (search.conclusion or {}).get("front", ())]


def write_best(out: OutputFolder, records: Sequence[Result], winner: str, front: Sequence[str]) -> None:
    Output(out.best, "--out").write(_files(out, records, winner, front))


def check_best(out: OutputFolder) -> None:
    """Before a search writes anything: raises UsageError if a file of the user's is in its way."""
    out.check_for_a_search()
    output = Output(out.best, "--out")
    if out.best.exists() and not output.unchanged() and (search := read_search(out)) and search.winners:
        # Without a receipt, its last winners' own files show what it wrote.
        with contextlib.suppress(KeyError, InvalidRobot):
            output.claim(_files(out, FolderView(out).read(), search.winners[-1], _front(search)))
    output.check("best-include-*.xml", "best-files/**/*", f"{out.front.name}/**/*", out.front.name)


def follow_the_leader(out: OutputFolder) -> None:
    """Keeps a search's conclusion and best.xml true, after its trials have had more or one has been dropped."""
    if not ((search := read_search(out)) and (found := search.conclusion)):
        return
    records, earlier = FolderView(out, warns=False).read(), found["verdict"]["winner"]
    trials = [record for record in records if record.name in search.named]
    # Under other conditions its leaders have a ranking of their own, which comes later.
    ranking = rank(
        trials, records.criterion.but(search.terms["--rank-by"][0] if records.criterion.fitness.names else None)
    )[0]
    if not ranking.leader or (verdict := verdict_of(ranking)).text == found["verdict"]["text"]:
        return
    winner, front = (
        search.named[ranking.leader.name],
        [name for name in _front(search) if name not in out.dropped_names()],
    )
    if winner.name != earlier or front != _front(search):
        check_best(out)
        write_best(out, trials, ranking.leader.name, front)
    mattered = [line for line in found["lines"] if line.startswith("What mattered")]
    found |= {
        "verdict": asdict(verdict),
        "parameters": winner.parameters,
        "lines": [verdict.text, winner.introduction, *mattered],
    }
    found |= {"gain": None, "gain_interval": None, "at_edge": found["at_edge"] if winner.name == earlier else {}}
    found["front"] = [point for point in found["front"] if point["name"] in front]
    with holding(out.search_lock) as is_ours:
        if is_ours:
            search.write(out)
