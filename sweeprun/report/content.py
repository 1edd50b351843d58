"""What the report shows, as plain data for its scripts."""

import itertools
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from sweeprun.report.media import Media
from sweeprun.report.overview import current_span
from sweeprun.report.stress import describe_stress, runs_to_stress
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import UNITS
from sweeprun.results.grouping import flatten, setting_text
from sweeprun.results.ranking import SECOND_ROW, Ranking, Row, measure_of, pay_unit
from sweeprun.results.record import SCORED, Result, snapshot_of, why_no_policy
from sweeprun.results.verdict import doubted_for, verdict_of
from sweeprun.results.view import FolderView
from sweeprun.store.layout import RunFolder
from sweeprun.store.manifest import Header, Manifest
from sweeprun.task.registry import find_task
from sweeprun.values import is_number, plural

_CURVE_POINTS = 120
_MEANS = ("eprewmean", "recent_return", "eval_mean", "distance", "zero_action_return")


class Links(NamedTuple):
    report_folder: Path

    def _way_to(self, path: Path) -> str | None:
        """Relative, so that the report can move with the folder. None if it would spell out the user's home."""
        if path.is_relative_to(home := Path.home()) and not self.report_folder.is_relative_to(home):
            return None
        return os.path.relpath(path, self.report_folder)

    def to(self, path: Path | None) -> str | None:
        return quote(os.fsencode(way)) if path and path.exists() and (way := self._way_to(path)) else None

    def folder(self, path: Path) -> tuple[str, str | None]:
        """Its name, and the way there as a shell takes it, if it is still there."""
        way = self._way_to(path) if os.path.isdir(path) else None
        return "~" if path == Path.home() else path.name or "/", way and shlex.quote(way)

    def _out(self, record: Result) -> str:
        return f"--out {shlex.quote((self._way_to(Path(record.dir).parents[1]) if record.dir else '.') or 'DIR')}"

    def stress_command(self, runs: Sequence[Result], *, is_alone: bool) -> str:
        """Among several rankings, it needs the runs' ids. It reads one folder."""
        ids = [run.run_id for run in runs if not is_alone and self._out(run) == self._out(runs[0])]
        return " ".join(["sweeprun eval", *ids, "--stress", self._out(runs[0])])

    def commands(self, record: Result) -> dict[str, str]:
        """By the run's id, which is one run and needs no quoting. They are to be run in the report's folder."""
        run = f"{record.run_id} {self._out(record)}"
        commands = {"Its log": f"sweeprun logs {run}"}
        if not why_no_policy(record):
            commands |= {"Film it": f"sweeprun replay {run}", "Score it again": f"sweeprun eval {run} --episodes 50"}
            if find_task(record.env or "").is_built_in:
                commands["Take it away"] = f"sweeprun export {run} -o exported"
        return commands


def describe_ranking(ranking: Ranking, media: Media, links: Links, *, is_alone: bool) -> dict[str, Any]:
    records = [record for row in ranking.rows for record in row.records]
    settings = {id(record.settings): record.settings for record in records}.values()
    pay_units, seeds = set(map(pay_unit, settings)), ", ".join(map(str, sorted({record.seed for record in records})))
    units = {**dict.fromkeys(_MEANS, pay_units.pop() if len(pay_units) == 1 else ""), **UNITS}
    by_task = {_task_name(record): measure_of(record, ranking.criterion) for record in ranking.rows[0].records}
    why, testable = _reasons_for_places(ranking), runs_to_stress(ranking)
    return {
        **{name: getattr(ranking, name) for name in ("task", "measure", "varied")},
        "notes": [note for note in ranking.notes if note != SECOND_ROW],  # the page has one row for each
        "tasks": {task: by_task.get(task, ("score", "")) for task in ranking.tasks},
        "units": {**units, ranking.measure: ranking.unit},
        "lowestWins": ranking.rows[0].sign < 0,
        "verdict": asdict(verdict_of(ranking)),
        "stress": describe_stress(ranking),
        "stressCommand": links.stress_command(testable, is_alone=is_alone) if testable else None,
        "settings": _values_by_name([{"seeds": seeds}, *map(flatten, settings)]),
        "rows": [{**_row(row, ranking, media, links), "why": why.get(row)} for row in ranking.robots],
    }


def _reasons_for_places(ranking: Ranking) -> dict[Row, str]:
    """For each robot whose score is better than that of one above it. Of those that left together, for the first."""
    reasons, worst_above, told = {}, None, set()
    for row in (row for row in ranking.rows if row.rank):
        if worst_above is None or (row.seeds.mean or 0) <= (worst_above.seeds.mean or 0):
            worst_above = row
            continue
        if row.seeds.barred:
            reason = "it may not win"
        elif row.reached == worst_above.reached:
            reason = f"{plural(row.seeds.nulls, 'run')} of it gave no score that counts"
        elif row.reached in told:
            continue
        else:
            told.add(row.reached)
            reason = "it was stopped early" if row.stopped_at else "it went out earlier, so its score may be luck"
        reasons[row] = f"Ranked below worse scores, since {reason}."
    return reasons


def _row(row: Row, ranking: Ranking, media: Media, links: Links) -> dict[str, Any]:
    records, criterion = row.records, ranking.criterion
    counted = [record for task in ranking.tasks or [""] for record in row.runs_behind(task)]
    reasons = (criterion.scored(each).fitness_reason if each.status in SCORED else each.reason for each in records)
    return {
        "name": row.name,
        "otherNames": row.names[1:],
        "robot": records[0].robot,
        "rank": row.rank,
        "score": row.mean,
        "margin": row.margin,
        "interval": row.interval,
        "scores": [row.sign * value for value in row.seeds.values],
        "tied": row.ties_with_best,
        "barring": row.barring,
        "doubts": [flag for flag in doubted_for(row) if flag not in row.barring],
        "flags": [flag for flag in row.flags if flag not in (*row.barring, *doubted_for(row))],
        "stage": _stage(row),
        "seeds": sorted(row.seeds.seeds),
        "loads": media.loads.get(row),
        "taskScores": {task: scores.mean for task, scores in row.by_task.items()},
        "varied": {name: setting_text(value) for name, value in row.varied.items()},
        "tags": {name: value if is_number(value) else setting_text(value) for name, value in records[0].tags.items()},
        "metrics": {name: row.mean_of(f"metrics.{name}") for name in {key: 0 for r in records for key in r.metrics}},
        "steps": row.steps,
        "statuses": row.statuses,
        "reasons": list(dict.fromkeys(filter(None, reasons))),
        "warnings": [f"{seeds.capitalize()}: " * bool(seeds) + warning for warning, seeds in row.warnings.items()],
        "curve": curve_of(row, *ranking.tasks[:1]),
        "time": time_split(records),
        "runs": [_run(record, counted, criterion, links) for record in records],
        "shown": records.index(row.shown),
        "commands": links.commands(row.shown),
        "picture": media.pictures.get(row),
        "clip": media.clips.get(row),
        **{name: row.mean_of(name) for name in _MEANS},
    }


def _stage(row: Row) -> str | None:
    if row.on_fresh_seeds:
        return "finalist"
    return f"out after round {row.left_after}" if row.left_after and row.mean is not None else None


def _task_name(record: Result) -> str | None:
    return record.combined["task"] if record.combined else None


def _run(record: Result, counted: Sequence[Result], criterion: Criterion, links: Links) -> dict[str, Any]:
    folder = RunFolder(Path(record.dir)) if record.dir else None
    files = {"XML": snapshot_of(record), **({"policy": folder.model, "log": folder.log} if folder else {})}
    return {
        **{name: getattr(record, name) for name in ("seed", "status", "steps")},
        "task": _task_name(record),
        "fresh": bool(record.race and record.race.get("fresh")),
        "counts": record in counted,
        "score": criterion.value(record),
        "files": {name: link for name, path in files.items() if (link := links.to(path))},
    }


def curve_of(row: Row, task: str = "") -> dict[str, Any] | None:
    """From the seeds that its score is from. Until it has one, from all."""
    begun = [record for record in row.records if not task or _task_name(record) == task]
    return curve_across_seeds(row.runs_behind(task) or begun)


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
    # Numbered, since a report is passed on.
    hosts = sorted({host for host, _ in lanes})
    return [
        {
            "core": f"host {hosts.index(host) + 1} " * (len(hosts) > 1) + (f"cpu {cpu}" if cpu >= 0 else "unpinned"),
            "spans": sorted(bars, key=lambda bar: bar["start"]),
        }
        for (host, cpu), bars in sorted(lanes.items())
    ]


def describe_setup(records: Sequence[Result], manifests: Sequence[Manifest], links: Links) -> dict[str, Any]:
    headers = [manifest.header for manifest in manifests if manifest.header]
    # What the runs really used; the launcher's own until one has started.
    versions = [record.versions for record in records if record.versions] or [h.versions for h in headers]
    commands = [(links.folder(Path(header.cwd)), _command(header)) for header in headers]
    return {"commands": list(dict.fromkeys(commands)), "versions": _values_by_name(versions)}


def _command(header: Header) -> str:
    """A script's own arguments may be secrets, and a cluster's address names a host."""
    if header.from_python:
        return " ".join(["python", *[os.path.basename(word) for word in header.command if word.endswith(".py")][:1]])
    return shlex.join(
        "ADDRESS" if before == "--cluster" else re.sub(r"^(--cluster=).*", r"\1ADDRESS", word)
        for before, word in itertools.pairwise(["", *header.command])
    )


def without_folders(views: Sequence[FolderView]) -> Callable[[str], str]:
    """A report is passed on, so in its texts a path from the root keeps only what follows a working folder or home."""
    folders = {str(Path.home()): "~/", **{str(view.out.path.parent): "" for view in views}}
    folders |= {each.header.cwd: "" for view in views for each in view.manifests if each.header}
    known = "|".join(re.escape(folder) for folder in sorted(folders.keys() - {"/"}, key=len, reverse=True))
    # Any other path keeps its last name.
    path = re.compile(rf"""(?<![^\s'"=(\[])(?:({known or "/"})/|(?:/[\w.@+-]+)+/)""")
    return lambda text: path.sub(lambda match: folders.get(match[1], ".../"), text) if "/" in text else text


def _values_by_name(mappings: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    values: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for mapping in mappings:
        for name, value in mapping.items():
            values[name][setting_text(value)] = None
    return {name: list(texts) for name, texts in values.items()}
