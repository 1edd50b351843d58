"""The header that says what a launch is about to do."""

from collections.abc import Iterable

from sweeprun.cli.terminal import stdout
from sweeprun.results.grouping import Variants, task_of
from sweeprun.study.commands.preview import DryRun
from sweeprun.study.observer import Plan
from sweeprun.study.planning.runs import Run
from sweeprun.values import format_duration, plural

_VARIANTS_SHOWN = 4


def plan_lines(plan: Plan) -> list[str]:
    every, capacity, options, rule = plan.settings, plan.capacity, plan.options, plan.rule
    robots = plural(plan.count, "robot")
    runs = plural(len(plan.runs), "run")
    begun = {
        "already finished": sum(run.finished is not None for run in plan.runs),
        f"already stopped by {rule.name}": sum(record.status == "stopped" for record in plan.stopped.values()),
        "to continue from a checkpoint": len(plan.continuing),
    }
    shard = " in shard {}/{}".format(*options.shard) if options.shard else ""
    wide = max((settings.cores_per_job for settings in every), default=1)
    cores = plural(capacity.cores, "core")
    lines = {
        "robots": f"{robots}, {runs}{shard}" + "".join(f", {count:,} {how}" for how, count in begun.items() if count),
        "task": _variants(task_of(settings.recorded) for settings in every),
        "steps": "as many as fit, after a first look at each robot's pace"
        if options.deadline
        else _variants(settings.trainer.describe_steps() for settings in every),
        "engine": _variants(settings.trainer.describe_engine() for settings in every),
        "cores": f"{capacity.slots(wide)} at once on {cores}, limited by {capacity.limited_by}",
        "out": options.out,
    }
    if every:
        lines.update(rule.describe(max(every, key=lambda settings: settings.steps)))
    cautions = dict.fromkeys(caution for settings in every for caution in settings.trainer.remarks())
    return [f"{label:<8}{text}" for label, text in lines.items() if text] + [*cautions, *plan.notes]


def _variants(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    more = len(distinct) - _VARIANTS_SHOWN
    return "; ".join(distinct[:_VARIANTS_SHOWN]) + f"; and {more} more" * (more > 0)


def _state(dry: DryRun, run: Run) -> str:
    if run in dry.plan.stopped:
        return dry.plan.stopped[run].status
    if run.finished:
        return "finished" if run.finished.status == "done" else f"finished as {run.finished.status}"
    if reason := dry.reason_invalid(run):
        return f"invalid: {reason}"
    return "to continue" if run in dry.plan.continuing else "to train"


def print_dry_run(dry: DryRun, *, as_json: bool) -> None:
    if as_json:
        stdout.json_array((dry.plan.stopped.get(run) or run.record()).to_dict() for run in dry.plan.runs)
        return
    for line in plan_lines(dry.plan):
        stdout.line(line)
    stdout.line()
    variants = Variants((run.name, run.settings) for run in dry.plan.runs)
    rows = []
    for run in dry.plan.runs:
        steps = f"{run.planned_steps:,}" if run.settings["steps"] else ""
        rows.append([variants.label(run.name, run.settings), str(run.seed), steps, run.run_id, _state(dry, run)])
    stdout.table(["robot", "seed", "steps", "run", "state"], rows, left={"robot", "run", "state"})
    stdout.line()
    if dry.estimated_s is None:
        time = "unknown, as every robot that was checked is invalid" if dry.checked else "unknown for your own script"
    else:
        time = f"about {format_duration(dry.estimated_s)}"
    stdout.line(f"Estimated time: {time}. Nothing was trained.")
