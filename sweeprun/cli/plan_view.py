"""The header that says what a launch is about to do."""

from collections.abc import Iterable

from sweeprun.cli.terminal import count_text, stdout
from sweeprun.machine.jobs import Capacity
from sweeprun.report.variants import Variants
from sweeprun.settings import DEFAULT_ROLLOUT, Options, Settings
from sweeprun.sweep.halving import rung_budgets
from sweeprun.sweep.outlook import Outlook
from sweeprun.sweep.plan import Plan
from sweeprun.sweep.preview import DryRun
from sweeprun.task.catalog import BUILT_IN
from sweeprun.values import format_duration, plural

_VARIANTS_SHOWN = 4


def plan_lines(plan: Plan, outlook: Outlook, capacity: Capacity, options: Options) -> list[str]:
    every = list({id(item.settings): item.settings for item in plan.items}.values())
    robots = plural(len({item.entry.identity for item in plan.items}), "robot")
    runs = plural(len(plan.items), "run")
    begun = {
        "already finished": sum(item.finished is not None for item in plan.items),
        "already stopped by halving": sum(record.status == "stopped" for record in outlook.stopped.values()),
        "to continue from a checkpoint": len(outlook.continuing),
    }
    shard = " in shard {}/{}".format(*options.shard) if options.shard else ""
    wide = max((settings.cores_per_job for settings in every), default=1)
    cores = plural(capacity.cores, "core")
    lines = {
        "robots": f"{robots}, {runs}{shard}" + "".join(f", {count:,} {how}" for how, count in begun.items() if count),
        "task": _variants(map(_task, every)),
        "steps": _variants(map(_steps, every)),
        "engine": _variants(map(_engine, every)),
        "cores": f"{capacity.slots(wide)} at once on {cores}, limited by {capacity.limited_by}",
        "out": options.out,
    }
    if options.halving and every:
        steps = max(settings.steps for settings in every)
        rungs = ", ".join(map(count_text, rung_budgets(steps, options)))
        lines["halving"] = f"the best 1/{options.halving} by {options.rank_by} go on at {rungs} steps"
    cautions = dict.fromkeys(caution for settings in every for caution in _cautions(settings))
    return [f"{label:<8}{text}" for label, text in lines.items() if text] + [*cautions, *plan.notes]


def _variants(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    more = len(distinct) - _VARIANTS_SHOWN
    return "; ".join(distinct[:_VARIANTS_SHOWN]) + f"; and {more} more" * (more > 0)


def _task(settings: Settings) -> str:
    return settings.command or " ".join([settings.env, *(f"{k}={v}" for k, v in settings.env_kwargs.items())])


def _steps(settings: Settings) -> str:
    steps = settings.rounded(settings.steps)
    if settings.command:
        return "as the script decides" if settings.script_sets_steps else f"{steps:,}"
    text = f"{steps:,} in {plural(steps // settings.rollout, 'update')} of {settings.rollout:,}"
    if settings.n_envs > 1:
        text += f" ({settings.n_envs} envs x {settings.hyper.n_steps:,} steps)"
    return text + f", learning rate scaled to {settings.hyper.learning_rate:.3g}" * settings.scale_lr


def _engine(settings: Settings) -> str:
    if settings.engine == "auto" and settings.resolved_engine == "sb3":
        return f"sb3, because the fused engine does not cover {settings.hyper.beyond_fused}"
    if settings.resolved_engine == "fused" and settings.env not in BUILT_IN:
        return "fused, with the env's own Python step"
    return settings.resolved_engine


def _cautions(settings: Settings) -> Iterable[str]:
    if settings.command:
        if "{xml}" not in settings.command:
            yield "The command has no {xml}, so the script is not told which robot to train."
        if "{seed}" not in settings.command and (settings.seeds > 1 or settings.seed):
            yield "The command has no {seed}, so the script is not told its seed."
        if settings.script_sets_steps and settings.steps != Settings.steps:
            yield "The command has no {steps}, so the script is not told how long to train."
        return
    if settings.n_envs > 1 and settings.rollout > DEFAULT_ROLLOUT and not settings.scale_lr:
        growth = settings.rollout / DEFAULT_ROLLOUT
        yield f"The rollout is {growth:.3g} times the default, so updates are as much fewer. See --scale-lr."
    if rest := settings.rollout % settings.hyper.batch_size:
        yield f"batch_size {settings.hyper.batch_size} does not divide the rollout: each epoch ends on {rest} samples."


def _state(dry: DryRun, place: int) -> str:
    item = dry.plan.items[place]
    if place in dry.outlook.stopped:
        return dry.outlook.stopped[place].status
    if item.finished:
        return "finished" if item.finished["status"] == "done" else f"finished as {item.finished['status']}"
    if reason := dry.reason_invalid(item):
        return f"invalid: {reason}"
    return "to continue" if place in dry.outlook.continuing else "to train"


def print_dry_run(dry: DryRun, options: Options) -> None:
    for line in plan_lines(dry.plan, dry.outlook, dry.capacity, options):
        stdout.line(line)
    stdout.line()
    variants = Variants((item.entry.name, item.entry.settings) for item in dry.plan.items)
    rows = [
        [
            variants.label(item.entry.name, item.entry.settings),
            str(item.entry.seed),
            "" if item.settings.script_sets_steps else f"{item.entry.planned_steps:,}",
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
