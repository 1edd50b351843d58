"""Where a sweep stands, for `status` and the report: what runs, what failed, and how long the rest will take."""

import re
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

from sweeprun.results import Results
from sweeprun.results.record import FAILURES, SCORED, Result
from sweeprun.results.view import FolderView
from sweeprun.store.launch import live_launches
from sweeprun.store.layout import RunFolder
from sweeprun.store.manifest import Manifest
from sweeprun.store.run_ids import steps_of
from sweeprun.store.run_state import Span
from sweeprun.store.trials import read_search
from sweeprun.study.rules.rounds import STANDARD_RACE, runs_in_all

# An exit status is no mere figure: it is the cause.
_FIGURE = re.compile(r"(?<![\w.])(?<!status )-?\d[\d,]*(\.\d+)?(e[-+]?\d+)?")


class Overview:
    def __init__(self, view: FolderView) -> None:
        # Launches first: one that ends in between then shows as live once more, and not as having left runs undone.
        live = live_launches(view.out)
        self.view, self.is_live, self.records, self.search = view, bool(live), view.read(), read_search(view.out)
        launches = [each for each in view.manifests if each.launch_id in live]
        wanted = {entry.current_run_id for each in launches for entry in each.entries}
        due = {r.run_id: r for r in self.records if r.status in ("pending", "running") and r.run_id in wanted}
        self.eta_s, self.eta_is_for_rung = _eta(self.records, list(due.values())), False
        if deadlines := [each.terms.deadline for each in launches if each.terms.deadline]:
            self.eta_s = max(deadlines) - time.time()
        elif races := [each for each in launches if each.terms.rule == "race" and each.entries]:
            if self.eta_s is not None and (rate := sum(record.steps_per_s or 0 for record in self.running)):
                self.eta_s += sum(map(_steps_of_later_rounds, races)) / rate
        else:  # halving may have yet to decide what comes next
            self.eta_is_for_rung = any(steps_of(run_id) < (each.planned_steps or 0) for run_id, each in due.items())

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter[str](record.status for record in self.records)
        return {status: counts[status] for status in (*SCORED, "running", "pending", *FAILURES) if counts[status]}

    @property
    def running(self) -> list[Result]:
        """Each run once, even if two names share it."""
        return list({record.run_id: record for record in self.records if record.status == "running"}.values())

    @property
    def failures(self) -> list[list[Result]]:
        """Grouped by reason, the commonest first. Reasons that differ only in names and figures are one."""
        groups: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
        for record in self.records:
            if record.status in FAILURES:
                cause = (record.reason or "").removeprefix(record.robot)
                groups[record.status, _FIGURE.sub("#", cause)].append(record)
        return sorted(groups.values(), key=len, reverse=True)


def _steps_of_later_rounds(race: Manifest) -> float:
    """Beyond the runs that it has asked for so far."""
    robots, first = len({entry.key[:2] for entry in race.entries}), race.entries[0]
    runs = runs_in_all(STANDARD_RACE.rounds(robots, first.setup.spelt_out["seeds"]), robots, first.planned_steps)
    return max(0.0, runs * first.planned_steps - sum(entry.steps for entry in race.entries))


def _eta(records: Results, due: list[Result]) -> float | None:
    running = [record for record in due if record.status == "running"]
    paces = [r.wall_s / (r.steps or steps_of(r.run_id)) for r in records if r.wall_s and r.status in SCORED]
    paces += [1 / record.steps_per_s for record in running if record.steps_per_s]
    if not running or not paces:
        return None
    usual_pace = statistics.fmean(paces)
    rungs = {record.steps or 0 for record in records if record.status == "stopped"}

    def seconds_left(record: Result) -> float:
        target = steps_of(record.run_id)
        if record.steps is None:  # a script's steps cannot be seen
            span = current_span(record)
            return max(0, target * usual_pace - ((span["end"] or 0) - span["start"] if span else 0))
        reached = record.steps or max((rung for rung in rungs if rung < target), default=0)
        return max(0, target - reached) * (1 / record.steps_per_s if record.steps_per_s else usual_pace)

    left = [seconds_left(record) for record in due]
    return max(sum(left) / len(running), *left)


def current_span(record: Result) -> Span | None:
    """The attempt under way, which is stored only once it ends."""
    if record.status != "running" or record.dir is None or record.host is None:
        return None
    folder = RunFolder(Path(record.dir))
    try:
        prepared, reported = folder.job.stat().st_mtime, folder.live.stat().st_mtime
    except OSError:
        return None
    # wall_s includes earlier attempts, and job.json is written before the wait for a core.
    start = max(prepared, reported - (record.wall_s or 0))
    return {"host": record.host, "cpus": record.cpus or [], "start": start, "end": max(start, time.time())}
