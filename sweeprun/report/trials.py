"""What the report shows of a search's or an evolution's trials."""

from collections.abc import Sequence
from typing import Any

from sweeprun.results.ranking import Ranking, Row, measure_of
from sweeprun.results.seed_scores import SeedScores
from sweeprun.results.verdict import verdict_of
from sweeprun.store.trials import NO_LIMIT, SearchRecord, Trial

_SHOWN = ("name", "parameters", "state", "values", "early_values", "core_seconds", "parent", "change")


def ranking_of(search: SearchRecord, rankings: Sequence[Ranking]) -> Ranking:
    """Its folder may hold other launches too."""
    return max(rankings, key=lambda ranking: sum(row.name in search.named for row in ranking.rows))


def descent_of(search: SearchRecord, ranking: Ranking) -> list[Trial]:
    """The leader's, in an evolution. In a search for parameters a parent lends only its policy."""
    leader = search.named.get(ranking.leader.name) if ranking.leader else None
    return search.descent(leader) if leader and leader.change else []


def describe_search(search: SearchRecord, ranking: Ranking) -> dict[str, Any]:
    ended = sorted((trial for trial in search.counted if trial.finished_as), key=lambda trial: trial.finished_as or 0)
    # A Python function is known only by its name, and by the scores that the launch kept.
    texts = search.terms["--rank-by"]
    others = [None if text.endswith("()") else ranking.criterion.but(text) for text in texts[1:]]
    units = [ranking.unit, *(measure_of(ranking.rows[0].shown, each)[1] if each else "" for each in others)]

    def finalist(row: Row) -> dict[str, Any]:
        further = [SeedScores.of(row.counted, each).mean if each else None for each in others]
        return {"name": row.name, "values": [row.seeds.mean, *further], "margin": row.margin}

    return {
        "ranges": search.terms.get("--vary", {}),
        "parameters": list({name: None for trial in ended for name in trial.parameters}),
        "measures": list(zip([ranking.measure, *texts[1:]], units, strict=True)),
        "wanted": search.wanted if search.wanted < NO_LIMIT else len(search.counted),
        "rejected": len(search.trials) - len(search.counted),
        "trials": [{name: getattr(trial, name) for name in _SHOWN} for trial in ended],
        "lines": (search.conclusion or {}).get("lines", []),
        "finalists": [finalist(row) for row in ranking.robots if row.on_fresh_seeds and row.seeds.may_win],
        "task": ranking.task,
        "descent": [trial.name for trial in descent_of(search, ranking)],
        "inherits": any(trial.inherits for trial in ended),
        "leader": (verdict := verdict_of(ranking)).winner,
        "sure": verdict.sure,
    }
