"""What a search has found, from its final."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sweeprun.errors import SweeprunError
from sweeprun.results.grouping import unless_dropped
from sweeprun.results.ranking import rank
from sweeprun.results.verdict import interval_text, verdict_of
from sweeprun.store.trials import START, SearchRecord
from sweeprun.study.rules.rule import Entrant
from sweeprun.study.search.choices import undominated
from sweeprun.study.search.importance import importances
from sweeprun.study.search.request import SearchRequest
from sweeprun.study.search.rule import scores_of
from sweeprun.values import score_text


def conclude(
    request: SearchRequest, record: SearchRecord, finalists: Sequence[Entrant], dropped: set[str]
) -> dict[str, Any]:
    runs = {each.name: [unless_dropped(run, dropped) for run in each.records] for each in finalists}
    ranking = rank([run for own in runs.values() for run in own], request.criteria[0])[0]
    verdict, leader, space = verdict_of(ranking), ranking.leader, request.space
    if leader is None:
        raise SweeprunError(f"no finalist held up on fresh seeds. {verdict}")
    winner, start = record.named[leader.name], next((row for row in ranking.contenders if row.name == START), None)
    fresh = [(name, scores) for name, own in runs.items() if (scores := scores_of(own, request))]
    front = [fresh[index] for index in undominated([scores for _, scores in fresh])] if request.criteria[1:] else []
    edges = {name: space[name].edge(value) for name, value in winner.parameters.items() if space[name].holds(value)}
    shares = importances(record.trials, space)
    found: dict[str, Any] = {
        "verdict": asdict(verdict),
        "parameters": winner.parameters,
        "gain": leader.seeds.lead_over(start.seeds)[0] if start else None,
        "gain_interval": leader.seeds.lead_interval(start.seeds) if start else None,
        "importances": shares or {},
        "at_edge": {name: edge for name, edge in edges.items() if edge},
        "front": [{"name": n, "parameters": record.named[n].parameters, "values": scores} for n, scores in front],
    }
    lines = [verdict.text, winner.introduction]
    if winner.name == START:
        lines.append("No trial beat the starting body.")
    elif start:
        within = f" ({interval_text(interval)})" if (interval := found["gain_interval"]) else ""
        lines.append(f"Its gain over the starting body: {score_text(found['gain'])}{within}.")
    if shares:
        which = f" for {request.criteria[0].text}" * (len(request.criteria) > 1)
        lines.append(f"What mattered{which}: {', '.join(f'{name} {share:.0%}' for name, share in shares.items())}.")
    else:
        unknown = "The trials do not" if shares is None else "Too few trials have a score to"
        lines.append(f"{unknown} tell which parameters mattered.")
    for name, edge in found["at_edge"].items():
        lines.append(f"{name} is at the {edge} end of {space[name]}. A wider range may hold a better body.")
    if front:
        lines.append(f"The Pareto front of {' and '.join(each.text for each in request.criteria)}, on fresh seeds:")
    lines += [f"  {name} ({record.named[name].words}): {', '.join(map(score_text, own))}" for name, own in front]
    return {**found, "lines": lines}
