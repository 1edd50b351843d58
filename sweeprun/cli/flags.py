"""The flags that become settings. They pass on text as it was typed: `Settings` reads and checks it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sweeprun.errors import UsageError
from sweeprun.values import parse_assignments, parse_literal

if TYPE_CHECKING:
    from sweeprun.robot.source import Robot

Command = TypeVar("Command", bound=Callable[..., Any])
# The flags that take KEY=VALUE, each with what reads its values.
_ASSIGNING: dict[str, Callable[[str], Any]] = dict.fromkeys(("ppo", "env_kwargs", "start"), parse_literal)
_ASSIGNING |= {"package": str, "vary": str}


def _flags(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _switch(declaration: str, text: str) -> Callable[[Any], Any]:
    return click.option(declaration, is_flag=True, default=None, help=text)


jobs_flag = click.option("-j", "--jobs", metavar="N", help="Runs at once.  [default: one for each usable core]")
core_flags = _flags(jobs_flag, click.option("--cpus", metavar="LIST", help="Use only these CPUs, as in 0-15,32."))
cluster_flag = click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
detach_flag = click.option("--detach", is_flag=True, help="Return at once and carry on in the background.")
motors_flag = click.option("--motors", metavar="FILE.toml", help="Real motors and gear ratios for the joints.")

ranking_flags = _flags(
    click.option(
        "--rank-by",
        metavar="EXPRESSION",
        help="As in 'distance / volume'. Higher is better.  [default: the folder's or the task's]",
    ),
    click.option("--allow", metavar="CODE", multiple=True, help="Let runs with this warning code win, as in no_floor."),
    click.option("--group-by", metavar="tags.KEY", help="A ranking for each value of this tag."),
)

package_flag = click.option(
    "--package", metavar="NAME=DIR", multiple=True, help="Where a URDF's package is; repeatable."
)
reading_flags = _flags(
    package_flag,
    click.option("--up", metavar="AXIS", help="The file's axis that points up, as in y or -z.  [default: worked out]"),
    click.option("--forward", metavar="AXIS", help="The file's axis that points forward.  [default: worked out]"),
    click.option("--passive", metavar="PATTERN", multiple=True, help="Joints that have no motor; repeatable."),
)

task_flags = _flags(
    click.option(
        "--env",
        metavar="ID",
        help="march, walk, track, reach, FILE.py, a gymnasium id that takes xml_file, module:Id or module:factory.  "
        "[default: march]",
    ),
    click.option("--env-kwarg", "env_kwargs", metavar="KEY=VALUE", multiple=True, help="For the env; repeatable."),
    click.option("--reward", metavar="FILE.py[:FUNCTION]", help="Your own pay for march, walk, track or reach."),
    motors_flag,
    reading_flags,
    click.option(
        "--steps", metavar="N", help="Env steps for each run, as in 200k or 1e6.  [default: 1M; evolve's is 200k]"
    ),
    click.option("--preset", metavar="sb3|tuned|swift|bold", help="PPO's defaults.  [default: the task's]"),
    click.option("--ppo", metavar="KEY=VALUE", multiple=True, help="A PPO setting under SB3's name; repeatable."),
    click.option("--engine", metavar="auto|fused|sb3", help="auto is fused wherever it applies.  [default: auto]"),
    core_flags,
    click.option("--timeout", metavar="T", help="The longest that one run may take, as in 90s, 15m or 8h."),
)

training_flags = _flags(
    click.option("--out", metavar="DIR", help="The output folder.  [default: runs]"),
    click.option("--seed", metavar="S", help="The first seed.  [default: 0]"),
    click.option("--seeds", metavar="N", help="Seeds for each robot.  [default: 1]"),
    _switch("--normalize/--no-normalize", "Normalise observations and rewards.  [default: on]"),
    click.option("--eval-episodes", metavar="N", help="Deterministic episodes after training.  [default: 10]"),
    click.option("--n-envs", metavar="N", help="Envs in each run; the rollout stays as long.  [default: the preset's]"),
    _switch("--scale-lr", "Multiply the learning rate by sqrt(rollout / the preset's rollout)."),
    click.option("--cores-per-job", metavar="K", help="Step a run's envs on K cores.  [default: 1]"),
    click.option("--stall-timeout", metavar="T", help="Kill a run that makes no progress for T.  [default: 10m]"),
    click.option("--retries", metavar="N", help="Further tries after a crash or a kill.  [default: 2]"),
    click.option("--checkpoint-every", metavar="T", help="Time between checkpoints.  [default: 60s]"),
    click.option("--init-from", metavar="best|NAME|FILE|RUN_DIR", help="Start from a relative's policy."),
    click.option("--init-steps", metavar="N", help="For a robot FILE, which is trained first.  [default: --steps]"),
    click.option("--command", metavar="TEMPLATE", help="Run your own trainer, with {xml} {dir} {steps} {seed} {name}."),
    cluster_flag,
    _switch("--no-lease", "Do not share cores with other sweeps on this host."),
    _switch("--tensorboard", "Write TensorBoard events in each run's folder."),
)

deadline_flag = click.option("--deadline", metavar="HH:MM|T", help="Have a verdict by then, as in 07:00 or 8h.")

launch_flags = _flags(
    training_flags,
    deadline_flag,
    click.option("--halving", metavar="FACTOR", help="At each rung, keep training only the best 1/FACTOR."),
    click.option("--min-steps", metavar="N", help="The first rung.  [default: steps / FACTOR^2, at least 100k]"),
    _switch("--race", "Find the winner for few steps. --steps and --seeds (5) are the most that a robot gets."),
    ranking_flags,
    _switch("--skip-flagged", "Do not train robots whose check shows that they may not win."),
    click.option("--shard", metavar="I/N", help="Run only part I of N, counting from 0."),
)

search_flags = _flags(
    click.option(
        "--where", metavar="EXPRESSION", multiple=True, help="Train only bodies that meet it, as in 'mass <= 12'."
    ),
    click.option(
        "--rank-by", metavar="EXPRESSION", multiple=True, help="Twice for a Pareto front.  [default: the task's]"
    ),
    click.option(
        "--allow", metavar="CODE", multiple=True, help="Let bodies with this warning code win, as in no_floor."
    ),
    click.option("--final-seeds", metavar="N", help="Fresh seeds for each finalist.  [default: 3]"),
    task_flags,
    training_flags,
    deadline_flag,
)

out_flag = click.option("--out", "folder", metavar="DIR", default="runs", help="The output folder.  [default: runs]")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
folders_argument = click.argument("folders", metavar="[DIR...]", nargs=-1)
folder_argument = click.argument("folder", metavar="[DIR]", default="runs")


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed, so that a job file can fill in the rest."""
    from sweeprun.settings import flag_of

    typed = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name in _ASSIGNING.keys() & typed.keys():
        typed[name] = parse_assignments(flag_of(name), typed[name], _ASSIGNING[name])
    if typed.pop("no_lease", False):
        typed["lease"] = False
    return typed


def robots_named(arguments: tuple[str, ...]) -> "list[Robot]":
    from sweeprun.robot.discover import expand
    from sweeprun.robot.source import Robot

    if not arguments:
        raise UsageError("no robots were given. Name XML files, folders or globs, as in robots/*.xml.")
    for argument in arguments:
        if argument.lower().endswith(".toml"):
            raise UsageError(f"{argument} is a job file, not a robot. Use `sweeprun launch --job {argument}`.")
    return [Robot.from_path(path) for argument in arguments for path in expand(argument)]
