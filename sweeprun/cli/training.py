"""The commands that train robots, or stop that. Each imports what it needs when it runs."""

import os
import shlex
from typing import Any

import click

from sweeprun.cli import flags as shared
from sweeprun.cli.flags import detach_flag, given, json_flag, robots_named, task_flags, training_flags
from sweeprun.cli.terminal import stdout
from sweeprun.cli.viewing import view_of
from sweeprun.errors import UsageError
from sweeprun.store.layout import OutputFolder


@click.command()
@click.argument("robots", metavar="ROBOT...", nargs=-1)
@task_flags
@shared.launch_flags
@click.option("--job", metavar="FILE.toml", help="Read robots and settings from a job file; options override it.")
@click.option("--dry-run", is_flag=True, help="Show the runs and the estimated time, and train nothing.")
@detach_flag
@json_flag
def launch(robots: tuple[str, ...], job: str | None, dry_run: bool, detach: bool, as_json: bool, **flags: Any) -> int:
    """Train a policy for each robot and rank them.

    ROBOT is an MJCF or URDF file, a folder or a glob. Finished runs are reused and interrupted ones continue, so the
    same command always finishes the rest.
    """
    from sweeprun.cli.launching import Supervision
    from sweeprun.cli.plan_view import print_dry_run
    from sweeprun.settings import split_keywords
    from sweeprun.study.commands import preview
    from sweeprun.study.errands import errand_for
    from sweeprun.study.jobfile import read_job

    if detach and dry_run:
        raise UsageError("--detach prints no results, so it does not go with --dry-run.")
    bodies, keywords = read_job(job, given(flags), robots) if job else (robots_named(robots), given(flags))
    settings, options = split_keywords(keywords)
    if dry_run:
        print_dry_run(preview.dry_run(bodies, settings, options), as_json=as_json)
        return 0
    return Supervision(options.out, detach=detach, as_json=as_json).launch(errand_for(bodies, settings, options))


@click.command()
@click.argument("which", metavar="[NAME]", required=False)
@click.option("--out", "folder", metavar="DIR", help="The output folder.  [default: runs]")
def stop(which: str | None, folder: str | None) -> None:
    """Stop a running sweep, or drop one robot from it for good.

    Its runs save checkpoints first. In place of NAME, an output folder stands for its whole sweep.
    """
    from sweeprun.study.commands.stopping import drop_robot, stop_launches

    out = OutputFolder(folder or "runs")
    if which and (folder or (out.launches.is_dir() and not OutputFolder(which).launches.is_dir())):
        stdout.line(f"Dropped {drop_robot(out.open_existing(), which)}. The other robots carry on.")
        return
    folder = which or folder or "runs"
    stopped = stop_launches(OutputFolder(folder).open_existing())
    advice = f"`sweeprun continue {shlex.quote(folder)}` finishes the rest."
    stdout.line(f"Stopped. {advice}" if stopped else f"Nothing runs in {folder}.")


@click.command()
@click.argument("template", metavar="FILE", required=False)
@click.option(
    "--vary", metavar="WHAT=VALUES", multiple=True, help="KIND:PATTERN or a template's name; LOW:HIGH[:log] or A,B,C."
)
@click.option("--start", metavar="NAME=VALUE", multiple=True, help="The body to begin from and to compare with.")
@click.option("--trials", metavar="N", help="Bodies to train.  [default: 50, or 20 by climb]")
@click.option(
    "--sampler",
    metavar="tpe|climb|cmaes|random|grid",
    help="[default: tpe, or climb where it suits ten ranges or more]",
)
@click.option("--stop-early/--no-stop-early", default=None, help="Stop trials that are far behind.  [default: on]")
@shared.search_flags
@click.option("--job", metavar="FILE.toml", help="Read the search from a job file; options override it.")
@detach_flag
@json_flag
def search(job: str | None, detach: bool, as_json: bool, **flags: Any) -> int:
    """Find the best body that a robot's file or a template can be made into.

    FILE is MJCF, URDF or a Jinja template. KIND is length, mass, torque, stiffness, damping, size, motor or ratio, as
    in --vary 'length:*_thigh=0.8:1.3'. `sweeprun continue` carries on after a kill, or extends it.
    """
    from sweeprun.cli.launching import Supervision
    from sweeprun.study.search.running import Search

    errand = Search(given(flags), job)
    return Supervision(errand.options.out, detach=detach, as_json=as_json).search(errand)


@click.command()
@click.argument("robots", metavar="ROBOT...", nargs=-1)
@click.option("--limbs", metavar="LOW:HIGH", help="How many a body may have.  [default: up to 8, or the robot's own]")
@click.option("--mutate", metavar="FILE.py[:FUNCTION]", help="Your own mutation, from an MjSpec to an MjSpec.")
@click.option("--trials", metavar="N", help="Bodies to train.  [default: 200]")
@click.option(
    "--child-steps", metavar="N", help="Twice as many after a joint has come or gone.  [default: steps/16, or 8k]"
)
@click.option("--inherit/--no-inherit", default=None, help="Start a child from its parent's policy.  [default: on]")
@shared.search_flags
@click.option("--job", metavar="FILE.toml", help="Read it from a job file's [evolve] table; options override that.")
@detach_flag
@json_flag
def evolve(robots: tuple[str, ...], job: str | None, detach: bool, as_json: bool, **flags: Any) -> int:
    """Grow, prune and reshape a robot's limbs, to find a better body that is no heavier.

    ROBOT is an MJCF or URDF file, a folder or a glob. A --where or --rank-by that names mass lifts the limit on it.
    `sweeprun continue` carries on after a kill, or extends it.
    """
    from sweeprun.cli.launching import Supervision
    from sweeprun.study.search.evolved import Evolved
    from sweeprun.study.search.running import Search

    ancestors = None if job and not robots else robots_named(robots)
    errand = Search({"robots": ancestors, **given(flags)}, job, Evolved)
    return Supervision(errand.options.out, detach=detach, as_json=as_json).search(errand)


@click.command("continue")
@click.argument("arguments", metavar="[DIR]", nargs=-1)
@click.option("--top", metavar="N", help="Give more only to the first N robots.  [default: all]")
@click.option("--steps", metavar="+N", help="More steps, each seed from its own policy.")
@click.option("--seeds", metavar="N", help="Seeds for each of them, in all.")
@click.option("--env-kwarg", "env_kwargs", metavar="KEY=VALUE", multiple=True, help="Train them on under this change.")
@click.option("--add", metavar="FILE...", multiple=True, help="Enter these robots in the last launch or race.")
@shared.reading_flags
@click.option("--trials", metavar="+N", help="Extend a search or an evolution.")
@shared.deadline_flag
@shared.core_flags
@shared.cluster_flag
@detach_flag
@json_flag
def carry_on(arguments: tuple[str, ...], add: tuple[str, ...], detach: bool, as_json: bool, **flags: Any) -> int:
    """Finish what a folder was asked to do, or give its leaders more.

    It needs neither the earlier options nor the robots' files.
    """
    from sweeprun.cli.launching import Supervision
    from sweeprun.study.commands.continuing import Continuation, Wish

    # A shell gives `--add new/*.xml` as one value and several arguments.
    is_a_folder = bool(arguments) and (not add or os.path.isdir(os.path.join(arguments[0], "launches")))
    folder, add = arguments[0] if is_a_folder else "runs", add + arguments[is_a_folder:]
    if arguments[1:] and len(add) < len(arguments):
        raise UsageError("continue takes one folder. New robots go after --add.")
    top, steps, seeds, trials = map(flags.pop, ("top", "steps", "seeds", "trials"))
    view, machine, added = view_of(folder), given(flags), robots_named(add) if add else []
    wish = Wish.read(top, steps, seeds, machine.pop("env_kwargs", None), trials)
    supervision = Supervision(str(view.out.path), detach=detach, as_json=as_json)
    return supervision.carry_on(Continuation(view, machine).errands(added, wish))


@click.command()
@click.argument("names", metavar="A B", nargs=2)
@task_flags
@training_flags
@shared.ranking_flags
@json_flag
def compare(names: tuple[str, str], as_json: bool, **flags: Any) -> int:
    """Train two robots on fresh seeds (5 by default), and say which is better.

    Each is a name in the output folder, which is trained as it was there, or an XML file.
    """
    from sweeprun.cli.launching import Supervision
    from sweeprun.study.commands.comparing import comparison

    errand = comparison(names, given(flags))
    return Supervision(errand.options.out, detach=False, as_json=as_json).launch(errand)


COMMANDS = (launch, stop, search, evolve, carry_on, compare)
