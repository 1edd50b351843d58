"""Looking before training: `check` and `--dry-run`. Neither writes to the output folder."""

import math
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from sweeprun.errors import UsageError
from sweeprun.machine.jobs import Capacity
from sweeprun.results.view import control_step_warning
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.findings import Findings, read_findings
from sweeprun.study.commands.prior_work import PriorWork, find_prior_work
from sweeprun.study.errands import terms_of
from sweeprun.study.execution.backends import make_backend
from sweeprun.study.launcher import Launcher
from sweeprun.study.planning.cells import Cells
from sweeprun.study.planning.plan import Plan, Planner
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.rules.elimination import rule_of
from sweeprun.study.rules.rule import Rule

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


def check_robots(robots: Sequence[Robot], settings: Settings, options: Options) -> list[CheckedRobot]:
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as scratch:
        # Checks are brief, so they need not queue behind another sweep's hour-long runs.
        local = Options(out=scratch, jobs=options.jobs, cpus=options.cpus, lease=False, grid=options.grid)
        with Launcher(local) as launcher:
            singles = [replace(robot, settings={**robot.settings, **_ONE_RUN}) for robot in robots]
            items = launcher.plan(launcher.planner.resolve(singles, Cells.asked_for(settings, local))).items
            records = [future.result() for future in launcher.check(items)]
        checked = []
        for item, record in zip(items, records, strict=True):
            key = item.run and item.run.check_key
            found = (read_findings(launcher.out.findings(key)) if key else None) or Findings()
            reason = None if record.status == "pending" else record.reason
            facts = found.controls, found.mass, found.control_step, item.settings.trainer.estimate_seconds(found)
            warnings = [*item.entry.notices, *found.warnings]
            status = "invalid" if reason else "ok"
            chosen = found.flags, found.choices, found.mirror, found.draft
            checked.append(CheckedRobot(record.robot, record.name, status, reason, warnings, *facts, *chosen))
    usable = [robot for robot in checked if robot.control_step and not robot.reason]
    if len(steps := {round(robot.control_step or 0, 9) for robot in usable}) > 1:
        for robot in usable:
            robot.warnings.append(control_step_warning(steps))
    return checked


@dataclass(frozen=True)
class DryRun:
    plan: Plan
    rule: Rule
    prior: PriorWork
    capacity: Capacity
    estimated_s: float | None
    checked: dict[tuple[str, str], CheckedRobot] = field(default_factory=dict)  # by robot and settings

    def reason_invalid(self, item: PlannedRun) -> str | None:
        robot = self.checked.get(item.entry.key[:2])
        return robot.reason if robot else item.entry.problem


def dry_run(robots: Sequence[Robot], settings: Settings, options: Options) -> DryRun:
    if options.deadline:
        raise UsageError("--deadline plans from what it measures, so it has no dry run. Give --steps instead.")
    rule, planner = rule_of(terms_of(options), options.criterion), Planner(options, keep_file=lambda *_: None)
    requests = planner.resolve(robots, Cells.asked_for(settings, options), first_seeds=rule.adds_seeds)
    rule.validate([request.cell.setup.settings for request in requests])
    backend = make_backend(options)
    capacity = backend.capacity()
    backend.close()
    plan = planner.plan(requests)
    plan.notes, prior = planner.notes(plan.items), find_prior_work(plan, options, rule)
    places = [i for i, item in enumerate(plan.items) if item.run and not item.finished and i not in prior.stopped]
    open_items = [plan.items[place] for place in places]
    if not open_items or not all(item.settings.trainer.is_ours for item in open_items):
        return DryRun(plan, rule, prior, capacity, None if open_items else 0.0)
    keys = {item.entry.key[:2] for item in open_items}
    robots_by_key = {
        (r.identity, r.cell.setup.stored.key): replace(r.robot, settings=asdict(r.cell.setup.settings))
        for r in requests
    }
    sample = [key for key in robots_by_key if key in keys][:: math.ceil(len(keys) / _SAMPLED_ROBOTS)]
    found = check_robots([robots_by_key[key] for key in sample], settings, replace(options, grid=({},)))
    checked = dict(zip(sample, found, strict=True))
    times = [robot.estimated_s or 0.0 for robot in checked.values()]
    costs = {id(each): rule.cost(plan.count, each) for each in plan.settings}
    shares = [
        max(0, costs[id(item.settings)] - prior.continuing.get(place, 0) / item.entry.planned_steps)
        for place, item in zip(places, open_items, strict=True)
    ]
    core_seconds, longest = statistics.fmean(times) * sum(shares), max(times) * min(1, max(shares))
    slots = max(1, capacity.slots(settings.cores_per_job))
    return DryRun(plan, rule, prior, capacity, max(core_seconds / slots, longest) if any(times) else None, checked)
