"""The header that says what a launch is about to do."""

from collections.abc import Iterable

from sweeprun.cli.terminal import stdout
from sweeprun.machine.jobs import Capacity
from sweeprun.results.grouping import task_of
from sweeprun.results.variants import Variants
from sweeprun.settings import Options
from sweeprun.study.commands.preview import DryRun
from sweeprun.study.commands.prior_work import PriorWork
from sweeprun.study.planning.plan import Plan
from sweeprun.study.rules.rule import Rule
from sweeprun.values import format_duration, plural

_VARIANTS_SHOWN = 4


def plan_lines(plan: Plan, prior: PriorWork, capacity: Capacity, options: Options, rule: Rule) -> list[str]:
    every = plan.settings
    robots = plural(plan.count, "robot")
    runs = plural(len(plan.items), "run")
    begun = {
        "already finished": sum(item.finished is not None for item in plan.items),
        f"already stopped by {rule.name}": sum(record.status == "stopped" for record in prior.stopped.values()),
        "to continue from a checkpoint": len(prior.continuing),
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


def _state(dry: DryRun, place: int) -> str:
    item = dry.plan.items[place]
    if place in dry.prior.stopped:
        return dry.prior.stopped[place].status
    if item.finished:
        return "finished" if item.finished.status == "done" else f"finished as {item.finished.status}"
    if reason := dry.reason_invalid(item):
        return f"invalid: {reason}"
    return "to continue" if place in dry.prior.continuing else "to train"


def print_dry_run(dry: DryRun, options: Options) -> None:
    for line in plan_lines(dry.plan, dry.prior, dry.capacity, options, dry.rule):
        stdout.line(line)
    stdout.line()
    variants = Variants((item.entry.name, item.entry.settings) for item in dry.plan.items)
    rows = [
        [
            variants.label(item.entry.name, item.entry.settings),
            str(item.entry.seed),
            f"{item.entry.planned_steps:,}" if item.entry.settings["steps"] else "",
            item.entry.run_id,
            _state(dry, place),
        ]
        for place, item in enumerate(dry.plan.items)
    ]
    stdout.table(["robot", "seed", "steps", "run", "state"], rows, left={"robot", "run", "state"})
    stdout.line()
    if dry.estimated_s is None:
        time = "unknown, as every robot that was checked is invalid" if dry.checked else "unknown for your own script"
    else:
        time = f"about {format_duration(dry.estimated_s)}"
    stdout.line(f"Estimated time: {time}. Nothing was trained.")
