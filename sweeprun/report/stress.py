"""What the report shows of `eval --stress`: its result, or else the command."""

from typing import Any

from sweeprun.results.ranking import Ranking
from sweeprun.results.record import Result, why_no_policy
from sweeprun.results.stress import LADDERS, StressTest, change_text, stored_stress
from sweeprun.task.registry import find_task

_RIVALS = 3


def runs_to_stress(ranking: Ranking) -> list[Result]:
    """None if its leader cannot be tested."""
    leader = ranking.leader and ranking.leader.shown
    if not leader or why_no_policy(leader) or not LADDERS.keys() <= find_task(leader.env or "").kwargs.keys():
        return []
    return [run for row in ranking.robots[:_RIVALS] for run in row.counted if not why_no_policy(run)]


def describe_stress(ranking: Ranking) -> dict[str, Any] | None:
    if not (records := stored_stress(ranking)):
        return None
    test, terms = StressTest(records), records[0].stress or {}
    lines = [
        {
            "change": change_text(kind, value),
            "scores": [own[step] for own in test.scores[kind].values()],
            "halved": [test.halved_at(kind, name) == value for name in test.usual],
            "beatenBy": test.upset_at(kind, step),
        }
        for kind, step, value in test.changes
    ]
    return {
        **{name: terms[name] for name in ("measure", "episodes")},
        "verdict": test.verdict(),
        "robots": [*test.usual],
        "lines": [{"change": "as trained", "scores": [*test.usual.values()]}, *lines],
    }
