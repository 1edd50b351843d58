"""The commands that judge trained robots anew. Each imports what it needs when it runs."""

from typing import Any

import click

from sweeprun.cli.flags import given, json_flag, ranking_flags, task_flags, training_flags


@click.command()
@click.argument("names", metavar="A B", nargs=2)
@task_flags
@training_flags
@ranking_flags
@json_flag
def compare(names: tuple[str, str], as_json: bool, **flags: Any) -> int:
    """Train two robots on fresh seeds (5 by default), and say which is better.

    Each is a name in the output folder, which is trained as it was there, or an XML file.
    """
    from sweeprun.cli import launching
    from sweeprun.study.commands.comparing import comparison

    return launching.launch(comparison(names, given(flags)), detach=False, as_json=as_json)


COMMANDS = (compare,)
