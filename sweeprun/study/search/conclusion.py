"""What a search has found: its verdict, and its winners as best.xml and best-front."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sweeprun.errors import InvalidRobot, SweeprunError
from sweeprun.results import Result, Results, Verdict
from sweeprun.results.grouping import unless_dropped
from sweeprun.results.ranking import rank
from sweeprun.results.record import snapshot_of
from sweeprun.results.verdict import interval_text, verdict_of
from sweeprun.results.view import FolderView
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.source import Robot
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import holding
from sweeprun.store.outputs import Output
from sweeprun.store.trials import SearchRecord, read_search
from sweeprun.study.rules.rule import Entrant
from sweeprun.study.search.choices import undominated
from sweeprun.study.search.request import SearchRequest
from sweeprun.values import score_text


def conclude(
    request: SearchRequest, record: SearchRecord, finalists: Sequence[Entrant], dropped: set[str]
) -> dict[str, Any]:
    runs = {each.name: [unless_dropped(run, dropped) for run in each.records] for each in finalists}
    ranking = rank([run for own in runs.values() for run in own], request.criteria[0])[0]
    verdict, leader = verdict_of(ranking), ranking.leader
    if leader is None:
        raise SweeprunError(f"no finalist held up on fresh seeds. {verdict}")
    winner = record.named[leader.name]
    start = next((row for row in ranking.contenders if record.named[row.name].is_a_start), None)
    fresh = [(name, scores) for name, own in runs.items() if (scores := request.scores_of(own))]
    front = [fresh[index] for index in undominated([scores for _, scores in fresh])] if request.criteria[1:] else []
    found: dict[str, Any] = {
        "verdict": asdict(verdict),
        "parameters": winner.parameters,
        "gain": leader.seeds.lead_over(start.seeds)[0] if start else None,
        "gain_interval": leader.seeds.lead_interval(start.seeds) if start and start is not leader else None,
        "importances": {},
        "at_edge": {},
        **request.bodies.findings(record, winner),
        "front": [{"name": n, "parameters": record.named[n].parameters, "values": scores} for n, scores in front],
    }
    lines = [verdict.text, winner.introduction]
    if winner.is_a_start:
        lines.append("No trial beat the starting body on fresh seeds.")
    elif start:
        unit = f" {ranking.unit}" * bool(ranking.unit)
        within = f" ({interval_text(interval)})" if (interval := found["gain_interval"]) else ""
        lines.append(f"Its gain over the starting body: {score_text(found['gain'])}{unit}{within}.")
    lines += found["lines"]
    if front:
        both = (each.text + f" ({each.fitness.unit})" * bool(each.fitness.unit) for each in request.criteria)
        lines.append(f"The Pareto front of {' and '.join(both)}, on fresh seeds:")
    lines += [f"  {name} ({record.named[name].words}): {', '.join(map(score_text, own))}" for name, own in front]
    return {**found, "lines": lines}


def _files(out: OutputFolder, records: Sequence[Result], winner: str, front: Sequence[str]) -> dict[str, bytes]:
    """From the snapshots that were trained."""
    named = (record for record in records if record.name in (winner, *front))
    robots = {record.name: Robot.from_path(path) for record in named if (path := snapshot_of(record))}
    files = published_files(robots[winner], out.best.name, "best-")
    for name in front:
        own = published_files(robots[name], "robot.xml")
        files |= {f"{out.front.name}/{name}/{path}": data for path, data in own.items()}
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
    records = (view := FolderView(out, warns=False)).read()
    tasks = {cell.task for each in view.manifests if each.terms.rule == "search" for cell in each.terms.cells}
    trials = [record for record in records if record.name in search.named and record.task in tasks]
    criterion = records.criterion.but(search.terms["--rank-by"][0] if records.criterion.fitness.names else None)
    verdict, earlier = Results(trials, criterion).verdict, Verdict(**found["verdict"])
    front = [name for name in _front(search) if name not in out.dropped_names()]
    if not verdict.winner or (verdict.text, front) == (earlier.text, _front(search)):
        return
    if (verdict.winner, front) != (earlier.winner, _front(search)):
        check_best(out)
        write_best(out, trials, verdict.winner, front)
    if (verdict.winner, verdict.score, front) != (earlier.winner, earlier.score, _front(search)):
        winner, mattered = search.named[verdict.winner], [each for each in found["lines"] if "mattered" in each]
        found.update(parameters=winner.parameters, gain=None, gain_interval=None, at_edge={})
        found["lines"] = ["", winner.introduction, *mattered]
        found["front"] = [point for point in found["front"] if point["name"] in front]
    found["verdict"], found["lines"][0] = asdict(verdict), verdict.text
    with holding(out.search_lock) as is_ours:
        if is_ours:
            search.write(out)
