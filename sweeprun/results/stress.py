"""The ladders of `eval --stress`, and what the scores on them show."""

import contextlib
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sweeprun.results.ranking import Ranking, Row
from sweeprun.results.record import SCORED, Result
from sweeprun.store.atomic import read_sealed, write_sealed
from sweeprun.store.layout import RunFolder
from sweeprun.values import listed

# From mild to harsh. Friction and strength are factors, and the rest are added: a payload as a share of the leader's
# mass, and a push as a share of a brisk walk's speed.
LADDERS = {
    "payload": (0.1, 0.25, 0.5, 1.0),
    "friction": (0.6, 0.4, 0.2, 0.1),
    "motor_strength": (0.85, 0.7, 0.5, 0.3),
    "latency": (0.01, 0.02, 0.04, 0.08),
    "noise": (0.01, 0.03, 0.1, 0.3),
    "push": (0.125, 0.25, 0.5, 1.0),
}
_LEAST_FACTOR, _MOST = 1e-3, {"latency": 1.0, "noise": 10.0, "push": 100.0}  # that the tasks take
_UNITS = {"payload": " kg", "latency": " s", "noise": " rad", "push": " m/s"}


def change_text(kind: str, value: float) -> str:
    return f"{kind}={value:g}{_UNITS.get(kind, '')}"


def ladders_for(leader: Result, trained: Mapping[str, Any]) -> dict[str, list[float]]:
    """All robots meet the same. Each ladder goes on from the harsh end of what was trained."""
    mass, length = leader.metrics.get("mass") or 1.0, leader.metrics.get("length") or 1.0
    units, ladders = {"payload": mass, "push": (9.81 * length) ** 0.5}, {}
    for kind, steps in LADDERS.items():
        ends = given if isinstance(given := trained.get(kind), list) else [given]
        if kind in ("friction", "motor_strength"):
            start = min(ends[0] or 1.0, 1.0 if kind == "friction" else math.inf)
            values = [max(_LEAST_FACTOR, float(f"{start * step:.3g}")) for step in steps]
        else:
            added = [float(f"{step * units.get(kind, 1.0):.2g}") for step in steps]
            values = [min(_MOST.get(kind, math.inf), float(f"{(ends[-1] or 0) + each:.6g}")) for each in added]
        ladders[kind] = list(dict.fromkeys(values))
    return ladders


def keep_stress(records: Sequence[Result]) -> None:
    """With the first run, whose robot the others were measured against. A test of other robots leaves it alone."""
    with contextlib.suppress(OSError):  # a folder may be read-only
        write_sealed(_stress_file(records[0]), {"runs": {record.run_id: record.stress for record in records}})


def stored_stress(ranking: Ranking) -> list[Result]:
    """For a `StressTest`: its runs that were tested against its leader. Empty unless all of the leader's were."""
    if not (ranking.leader and _scored(ranking.leader)):
        return []
    content, intact = read_sealed(_stress_file(_scored(ranking.leader)[0]))
    runs = content["runs"] if content and intact else {}
    rows = [row for row in ranking.rows if all(run.run_id in runs for run in _scored(row))]
    tested = [run.but(stress=runs[run.run_id]) for row in rows for run in _scored(row)]
    return tested if ranking.leader in rows else []


def _scored(row: Row) -> list[Result]:
    return [run for run in row.counted if run.status in SCORED]


def _stress_file(record: Result) -> Path:
    return RunFolder(Path(record.dir or "")).stress


def _mean(values: Sequence[float | None]) -> float | None:
    """A run with no score there counts against its robot."""
    return None if None in values or not values else statistics.fmean(value or 0.0 for value in values)


def _is_halved(score: float | None, usual: float | None) -> bool:
    """A cost, which is below zero, is as bad at twice its size."""
    return score is None or score < ((usual or 0) / 2 if (usual or 0) > 0 else 2 * (usual or 0))


class StressTest:
    """From records that `evaluate(stress=True)` gave, best robot first."""

    def __init__(self, records: Sequence[Result]) -> None:
        runs: dict[str, list[Any]] = {}
        for record in records:
            runs.setdefault(record.name, []).append(record.stress)
        self.ladders: dict[str, list[float]] = next(iter(runs.values()))[0]["ladders"]
        self.usual = {name: _mean([each["score"] for each in own]) for name, own in runs.items()}
        self.changes = [(kind, step, value) for kind, own in self.ladders.items() for step, value in enumerate(own)]
        self.winner = records[0].name
        self._winners_runs = [record for record in records if record.name == self.winner]
        self.scores = {
            kind: {
                name: [_mean([each["scores"][kind][step] for each in own]) for step in range(len(steps))]
                for name, own in runs.items()
            }
            for kind, steps in self.ladders.items()
        }

    def halved_at(self, kind: str, name: str) -> float | None:
        pairs = zip(self.ladders[kind], self.scores[kind][name], strict=True)
        return next((value for value, score in pairs if _is_halved(score, self.usual[name])), None)

    def upset_at(self, kind: str, step: int) -> str | None:
        """The robot that beats the winner there, and is still going itself."""
        scores = {name: score for name, own in self.scores[kind].items() if (score := own[step]) is not None}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or (self.winner in scores and math.isclose(scores[best], scores[self.winner])):
            return None
        return None if _is_halved(scores[best], self.usual[best]) else best

    def upsets(self) -> dict[str, tuple[float, str]]:
        """The mildest of each kind."""
        found: dict[str, tuple[float, str]] = {}
        for kind, step, value in self.changes:
            if best := self.upset_at(kind, step):
                found.setdefault(kind, (value, best))
        return found

    def verdict(self) -> str:
        return self._who_wins() + self._heat()

    def _heat(self) -> str:
        """A score that holds is no comfort if the motors do not."""
        if any("overheats" in run.flags for run in self._winners_runs):
            return f" {self.winner} overheats even as trained."
        hot = [run.stress["overheats"] for run in self._winners_runs if run.stress]
        first: dict[str, str] = {}
        for kind, step, value in self.changes:
            if any(each[kind][step] for each in hot):
                first.setdefault(kind, change_text(kind, value))
        return f" {self.winner} overheats at {listed([*first.values()], 6)}." * bool(first)

    def _who_wins(self) -> str:
        if len(self.usual) == 1:
            return f"Only {self.winner} was tested."
        if not (upsets := self.upsets()):
            return f"{self.winner} stays the winner wherever any robot keeps half its score."
        changes: dict[str, list[str]] = {}
        for kind, (value, name) in upsets.items():
            changes.setdefault(name, []).append(change_text(kind, value))
        where = "; and by ".join(f"{name} at {listed(own, 6)}" for name, own in changes.items())
        return f"{self.winner} does not stay the winner. It is beaten by {where}."
