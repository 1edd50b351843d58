"""What the report shows, as plain data for its scripts."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sweeprun.report.overview import Overview, current_span
from sweeprun.results.ranking import Ranking, Row
from sweeprun.results.record import SCORED, Result
from sweeprun.results.variants import flatten, setting_text
from sweeprun.store.manifest import Manifest

_CURVE_POINTS = 120
_MEANS = ("eprewmean", "recent_return", "eval_mean", "distance", "zero_action_return", "steps_per_s")


def describe_ranking(ranking: Ranking, pictures: Mapping[int, str]) -> dict[str, Any]:
    """`pictures` are keyed by the row's place in the ranking."""
    rows = [{**_row(row), "picture": pictures.get(index)} for index, row in enumerate(ranking.rows)]
    return {"task": ranking.task, "varied": ranking.varied, "notes": ranking.notes, "rows": rows}


def _row(row: Row) -> dict[str, Any]:
    records = row.records
    return {
        "name": row.name,
        "robot": records[0].robot,
        "rank": row.rank,
        "score": row.mean,
        "margin": row.margin,
        "scores": row.seeds.values,
        "tied": row.ties_with_best,
        "varied": {name: setting_text(value) for name, value in row.varied.items()},
        "tags": [f"{name}={setting_text(value)}" for name, value in records[0].tags.items()],
        "steps": row.steps,
        "statuses": row.statuses,
        "warnings": [f"{seeds.capitalize()}: " * bool(seeds) + warning for warning, seeds in row.warnings.items()],
        "curve": curve_across_seeds(records),
        "time": time_split(records),
        **{name: row.mean_of(name) for name in _MEANS},
    }


def curve_across_seeds(records: Sequence[Result]) -> dict[str, Any] | None:
    """Over the steps that every seed has reached: a mean over changing seeds would jump."""
    scored = [record for record in records if record.status in SCORED]
    points = ([point for point in record.curve if point[1] is not None] for record in scored or records)
    curves = [np.array(curve, dtype=float).T for curve in points if curve]
    if not curves:
        return None
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    if first > last:
        curves = [max(curves, key=lambda curve: curve[0, -1])]
        first, last = curves[0][0, [0, -1]]
    shared = np.unique(np.concatenate([curve[0] for curve in curves]).clip(first, last))
    steps = shared[np.linspace(0, len(shared) - 1, min(len(shared), _CURVE_POINTS)).round().astype(int)]
    scores = np.array([np.interp(steps, *curve) for curve in curves])
    band = {"low": scores.min(axis=0).tolist(), "high": scores.max(axis=0).tolist()} if len(curves) > 1 else {}
    return {"steps": steps.astype(int).tolist(), "mean": scores.mean(axis=0).tolist(), "final": bool(scored), **band}


def time_split(records: Iterable[Result]) -> dict[str, float] | None:
    """Seconds, summed over the runs that measured them."""
    timed = {record.run_id: record for record in records if record.rollout_s and record.wall_s}.values()
    rollout, update, wall = (
        sum(getattr(record, name) or 0.0 for record in timed) for name in ("rollout_s", "update_s", "wall_s")
    )
    return {"rollout": rollout, "update": update, "other": max(0.0, wall - rollout - update)} if timed else None


def describe_failures(overview: Overview) -> list[list[dict[str, Any]]]:
    return [
        [{"name": r.name, "seed": r.seed, "status": r.status, "reason": r.reason} for r in group]
        for group in overview.failures
    ]


def describe_timeline(records: Iterable[Result]) -> list[dict[str, Any]]:
    """A lane for each core. Times are in milliseconds since 1970."""
    lanes: defaultdict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)
    for record in {record.run_id: record for record in records}.values():
        spans = [span for span in (*record.spans, current_span(record)) if span and span["end"] is not None]
        for span in spans:
            status = "continued later" if span is not spans[-1] else record.status
            bar = {"run": f"{record.name}, seed {record.seed}", "status": status}
            times = {"start": int(span["start"] * 1000), "end": int((span["end"] or 0) * 1000)}
            for cpu in span["cpus"] or [-1]:
                lanes[span["host"] or "", cpu].append({**bar, **times})
    several_hosts = len({host for host, _ in lanes}) > 1
    return [
        {
            "core": f"{host} " * several_hosts + (f"cpu {cpu}" if cpu >= 0 else "unpinned"),
            "spans": sorted(bars, key=lambda bar: bar["start"]),
        }
        for (host, cpu), bars in sorted(lanes.items())
    ]


def describe_setup(records: Sequence[Result], manifests: Sequence[Manifest]) -> dict[str, Any]:
    distinct = {id(record.settings): record.settings for record in records}.values()
    seeds = [{"seeds": ", ".join(map(str, sorted({record.seed for record in records})))}]
    headers = [manifest.header for manifest in manifests if manifest.header.get("command")]
    # What the runs really used; the launcher's own until one has started.
    versions = [record.versions for record in records if record.versions] or [h["versions"] for h in headers]
    commands = [f"cd {shlex.quote(header['cwd'])} && {shlex.join(header['command'])}" for header in headers]
    return {
        "commands": list(dict.fromkeys(commands)),
        "settings": _values_by_name([*seeds, *map(flatten, distinct)]),
        "versions": _values_by_name(versions),
    }


def _values_by_name(mappings: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    values: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for mapping in mappings:
        for name, value in mapping.items():
            values[name][setting_text(value)] = None
    return {name: list(texts) for name, texts in values.items()}
