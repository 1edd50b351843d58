"""Looking before training: `check` and `--dry-run`. Neither writes to the output folder."""

import math
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from sweeprun.machine.jobs import Capacity
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.findings import Findings, read_findings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.view import control_step_warning
from sweeprun.sweep.halving import rung_budgets
from sweeprun.sweep.launcher import Launcher, make_backend
from sweeprun.sweep.outlook import Outlook, look_ahead
from sweeprun.sweep.plan import Plan, Planned, Planner
from sweeprun.task.catalog import BUILT_IN, LOCOMOTION

# Rough costs in seconds, for estimates alone. The env's own step is timed by the checks.
_FUSED_MULTIPLY_ADD, _FUSED_PYTHON_STEP = 2e-11, 2e-5
_STOCK_STEP, _STOCK_MINIBATCH = 3.5e-4, 2.5e-3
_SAVED_BY_COMPILING, _SAVED_ON_LOCOMOTION = 4e-5, 2e-5
_SAMPLED_ROBOTS = 8


@dataclass(frozen=True)
class Verdict:
    robot: str
    name: str
    status: str  # ok or invalid
    reason: str | None
    warnings: list[str]
    controls: int | None
    mass: float | None
    control_step: float | None
    estimated_s: float | None


def estimate_seconds(settings: Settings, findings: Findings) -> float | None:
    if findings.reason or findings.env_step_s is None:
        return None
    hyper, step = settings.hyper, findings.env_step_s
    nets = hyper.net_arch.values() if isinstance(hyper.net_arch, dict) else [hyper.net_arch] * 2
    weights = sum(a * b for widths in nets for a, b in pairwise([findings.observations or 0, *widths]))
    learning = 3 * weights * hyper.n_epochs * _FUSED_MULTIPLY_ADD
    if settings.resolved_engine == "sb3":
        learning += _STOCK_STEP / settings.n_envs + _STOCK_MINIBATCH * hyper.n_epochs / hyper.batch_size
    elif settings.env in BUILT_IN:
        saved = _SAVED_ON_LOCOMOTION if settings.env == LOCOMOTION else _SAVED_BY_COMPILING
        step = max(step - saved, step / 3) / settings.cores_per_job
    else:
        learning += _FUSED_PYTHON_STEP
    return settings.rounded(settings.steps) * (step + learning)


def check_robots(robots: Sequence[Robot], settings: Settings, options: Options) -> list[Verdict]:
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as scratch:
        # Checks are brief, so they need not queue behind another sweep's hour-long runs.
        local = Options(out=scratch, jobs=options.jobs, cpus=options.cpus, lease=False)
        launcher = Launcher(settings, local, checks_only=True)
        try:
            items = launcher.plan([replace(r, settings={**r.settings, "seeds": 1}) for r in robots]).items
            records = [ticket.result() for ticket in launcher.submit(items)]
        finally:
            launcher.halt("the check has ended.")
            launcher.close()
        verdicts = []
        for item, record in zip(items, records, strict=True):
            key = item.run and item.run.check_key
            found = (read_findings(launcher.out.findings(key)) if key else None) or Findings()
            reason = None if record.status == "pending" else record.reason
            facts = found.controls, found.mass, found.control_step, estimate_seconds(item.settings, found)
            warnings = [*item.entry.notices, *found.warnings]
            verdicts.append(Verdict(record.robot, record.name, "invalid" if reason else "ok", reason, warnings, *facts))
    usable = [verdict for verdict in verdicts if verdict.control_step and not verdict.reason]
    if len(steps := {round(verdict.control_step or 0, 9) for verdict in usable}) > 1:
        for verdict in usable:
            verdict.warnings.append(control_step_warning(steps))
    return verdicts


@dataclass(frozen=True)
class DryRun:
    plan: Plan
    outlook: Outlook
    capacity: Capacity
    estimated_s: float | None
    checked: dict[tuple[str, str], Verdict] = field(default_factory=dict)  # by robot and settings

    def reason_invalid(self, item: Planned) -> str | None:
        verdict = self.checked.get(item.entry.key[:2])
        return verdict.reason if verdict else item.entry.problem


def dry_run(robots: Sequence[Robot], settings: Settings, options: Options) -> DryRun:
    planner = Planner(OutputFolder(options.out), settings, options)
    requests = planner.resolve(robots)
    backend = make_backend(options)
    capacity = backend.capacity()
    backend.close()
    plan = planner.plan(requests, keep_file=lambda *_: None)
    outlook = look_ahead(plan, options)
    places = [i for i, item in enumerate(plan.items) if item.run and not item.finished and i not in outlook.stopped]
    open_items = [plan.items[place] for place in places]
    if not open_items or any(item.settings.command for item in open_items):
        return DryRun(plan, outlook, capacity, None if open_items else 0.0)
    keys = {item.entry.key[:2] for item in open_items}
    robots_by_key = {(request.identity, request.recipe.settings_key): request.robot for request in requests}
    sample = [key for key in robots_by_key if key in keys][:: math.ceil(len(keys) / _SAMPLED_ROBOTS)]
    checked = dict(zip(sample, check_robots([robots_by_key[key] for key in sample], settings, options), strict=True))
    times = [verdict.estimated_s or 0.0 for verdict in checked.values()]
    shares = [_share_left(outlook.continuing.get(i, 0), plan.items[i].entry.planned_steps, options) for i in places]
    core_seconds, longest = statistics.fmean(times) * sum(shares), max(times) * max(shares)
    slots = max(1, capacity.slots(settings.cores_per_job))
    return DryRun(plan, outlook, capacity, max(core_seconds / slots, longest) if any(times) else None, checked)


def _share_left(reached: int, steps: int, options: Options) -> float:
    """Of a run's full length. Each rung ahead lowers the chance that it goes on."""
    rungs = [budget for budget in rung_budgets(steps, options) if budget > reached] if options.halving else []
    spans = enumerate(pairwise([reached, *rungs, steps]))
    return float(sum((end - start) / steps / (options.halving or 1) ** rung for rung, (start, end) in spans))
