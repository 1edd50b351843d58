"""`sweeprun continue`. It imports what it needs when it runs."""

import os
from typing import Any

import click

from sweeprun.cli.flags import deadline_flag, given, json_flag, reading_flags, robots_named
from sweeprun.errors import UsageError


@click.command("continue")
@click.argument("arguments", metavar="[DIR]", nargs=-1)
@click.option("--top", metavar="N", help="Give more only to the first N robots.  [default: all]")
@click.option("--steps", metavar="+N", help="More steps, each seed from its own policy.")
@click.option("--seeds", metavar="N", help="Seeds for each of them, in all.")
@click.option("--env-kwarg", "env_kwargs", metavar="KEY=VALUE", multiple=True, help="Train them on under this change.")
@click.option("--add", metavar="FILE...", multiple=True, help="Enter these robots in the last launch or race.")
@reading_flags
@click.option("--trials", metavar="+N", help="Extend a search.")
@deadline_flag
@click.option("-j", "--jobs", metavar="N", help="Runs at once.  [default: one for each usable core]")
@click.option("--cpus", metavar="LIST", help="Use only these CPUs, as in 0-15,32.")
@click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--detach", is_flag=True, help="Return at once and carry on in the background.")
@json_flag
def carry_on(
    arguments: tuple[str, ...],
    top: str | None,
    steps: str | None,
    seeds: str | None,
    add: tuple[str, ...],
    trials: str | None,
    detach: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Finish what a folder was asked to do, or give its leaders more.

    It needs neither the earlier options nor the robots' files.
    """
    from sweeprun.cli import launching
    from sweeprun.cli.viewing import view_of
    from sweeprun.study.commands.leaders import Wish

    # A shell gives `--add new/*.xml` as one value and several arguments.
    is_a_folder = bool(arguments) and (not add or os.path.isdir(os.path.join(arguments[0], "launches")))
    folder, add = arguments[0] if is_a_folder else "runs", add + arguments[is_a_folder:]
    if arguments[1:] and len(add) < len(arguments):
        raise UsageError("continue takes one folder. New robots go after --add.")
    view, machine = view_of(folder), given(flags)
    wish = Wish.read(top, steps, seeds, machine.pop("env_kwargs", None), trials)
    if detach and as_json:
        raise UsageError("--detach prints no results, so it does not go with --json.")
    return launching.carry_on(view, machine, robots_named(add) if add else [], wish, detach=detach, as_json=as_json)
