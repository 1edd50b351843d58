"""Looking before training: `check` and `--dry-run`. Neither writes to the output folder."""

import contextlib
import math
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results.peers import with_sweep_warnings
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.findings import Findings, read_findings
from sweeprun.store.layout import JobFolder
from sweeprun.study.errands import terms_of
from sweeprun.study.execution.work import CHECK_MODULE, lay_out_check
from sweeprun.study.launcher import Launcher, make_backend
from sweeprun.study.observer import Plan
from sweeprun.study.planning.plan import Planner
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells
from sweeprun.study.rules.elimination import rule_of

_SAMPLED_ROBOTS = 8
_ONE_RUN = {"seeds": 1, "init_from": None, "init_steps": None}


@dataclass(frozen=True)
class CheckedRobot:
    robot: str
    name: str
    status: str  # ok or invalid
    reason: str | None
    warnings: list[str]
    controls: int | None
    mass: float | None
    control_step: float | None
    estimated_s: float | None
    flags: list[str]
    choices: dict[str, str]
    mirror: str | None
    draft: str | None


def check_robots(
    robots: Sequence[Robot], settings: Settings, options: Options, keep: Path | None = None
) -> list[CheckedRobot]:
    """In `keep`, each sound robot leaves the job of its check, under its place in the list."""
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as scratch:
        # Checks are brief, so they need not queue behind another sweep's hour-long runs.
        local = Options(out=scratch, jobs=options.jobs, cpus=options.cpus, lease=False, grid=options.grid)
        with Launcher(local) as launcher:
            singles = [replace(robot, settings={**robot.settings, **_ONE_RUN}) for robot in robots]
            requests = launcher.planner.resolve(singles, Cells.asked_for(settings, local))
            # The checking process imports its libraries while the robots are being built.
            tasks = (request.setup.settings.task for request in requests if request.setup.settings.trainer.is_ours)
            launcher.open([request.setup for request in requests], {task.warmed_for(CHECK_MODULE) for task in tasks})
            runs = launcher.plan(requests)
            records = [future.result() for future in launcher.check(runs)]
        findings = [read_findings(launcher.out.findings(run.check_key or "")) or Findings() for run in runs]
        records = [
            record.but(control_step=found.control_step, warnings=[*run.notices, *found.warnings])
            for run, record, found in zip(runs, records, findings, strict=True)
        ]
        checked: list[CheckedRobot] = []
        for run, record, found in zip(runs, with_sweep_warnings(records), findings, strict=True):
            reason = None if record.status == "pending" else record.reason
            if keep and not reason:
                lay_out_check(run, JobFolder(keep / str(len(checked))))
            facts = found.controls, found.mass, found.control_step, run.setup.settings.trainer.estimate_seconds(found)
            status = "invalid" if reason else "ok"
            chosen = found.flags, found.choices, found.mirror, found.draft
            checked.append(CheckedRobot(record.robot, record.name, status, reason, record.warnings, *facts, *chosen))
    return checked


class DryRun(NamedTuple):
    plan: Plan
    estimated_s: float | None
    checked: dict[tuple[str, str], CheckedRobot]  # a sample, by robot and settings

    def reason_invalid(self, run: Run) -> str | None:
        robot = self.checked.get(run.key[:2])
        return robot.reason if robot else run.problem


def dry_run(robots: Sequence[Robot], settings: Settings, options: Options) -> DryRun:
    if options.deadline:
        raise UsageError("--deadline plans from what it measures, so it has no dry run. Give --steps instead.")
    rule, planner = rule_of(terms_of(options), options.criterion), Planner(options, keep_file=lambda *_: None)
    requests = planner.resolve(robots, Cells.asked_for(settings, options), first_seeds=rule.adds_seeds)
    rule.validate([request.setup.settings for request in requests])
    with contextlib.closing(make_backend(options)) as backend:
        runs = planner.plan(requests)
        plan = Plan(runs, rule, backend.capacity(), options, list(planner.history.notes(runs)))
    left = [run for run in plan.runs if not (run.problem or run.finished or run in plan.stopped)]
    if not left or not all(run.setup.settings.trainer.is_ours for run in left):
        return DryRun(plan, None if left else 0.0, {})
    keys, by_key = list(dict.fromkeys(run.key[:2] for run in left)), {(r.identity, r.setup.key): r for r in requests}
    sample = {key: by_key[key] for key in keys[:: math.ceil(len(keys) / _SAMPLED_ROBOTS)]}
    singles = [replace(each.robot, settings=asdict(each.setup.settings)) for each in sample.values()]
    checked = dict(zip(sample, check_robots(singles, settings, replace(options, grid=({},))), strict=True))
    times = [robot.estimated_s or 0.0 for robot in checked.values()]
    shares = [max(0, plan.expected_steps[run] - plan.continuing.get(run, 0)) / run.planned_steps for run in left]
    core_seconds, longest = statistics.fmean(times) * sum(shares), max(times) * min(1, max(shares))
    slots = max(1, plan.capacity.slots(settings.cores_per_job))
    return DryRun(plan, max(core_seconds / slots, longest) if any(times) else None, checked)
