"""The commands that come before training. Each imports what it needs when it runs."""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from sweeprun.cli.flags import given, motors_flag, reading_flags
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.values import parse_assignments, parse_count, plural


@click.command()
@click.argument("old", metavar="FILE")
@click.option(
    "-o", "--output", "new", metavar="NEW.xml|NEW.urdf|DIR/", required=True, help="Where to write the new file."
)
@reading_flags
@motors_flag
def convert(old: str, new: str, **flags: Any) -> None:
    """Write the MJCF that is trained, from a URDF or old syntax; or any robot as URDF. Also called upgrade."""
    from sweeprun.design import converting
    from sweeprun.robot.reading import Reading

    path, notices = converting.convert(old, new, Reading.among(given(flags)), flags["motors"])
    for notice in notices or ["Nothing in it needed an upgrade or a repair."]:
        stdout.line(notice)
    stdout.line(f"Wrote {path}.")


upgrade = click.Command("upgrade", params=convert.params, callback=convert.callback, help=convert.help)


@click.command()
@click.argument("file", metavar="FILE")
@click.option(
    "--vary", metavar="KIND:PATTERN=VALUES", multiple=True, help="As in 'length:*_calf=0.8,1,1.2'; repeatable."
)
@click.option(
    "--sample", metavar="N", help="Draw N bodies from the ranges.  [default: a grid, with 5 values of a range]"
)
@click.option("--seed", metavar="S", default="0", help="For the sample.  [default: 0]")
@click.option("-o", "--output", metavar="DIR", required=True, help="A new folder, or that of its earlier variants.")
@reading_flags
@motors_flag
def variants(file: str, vary: tuple[str, ...], sample: str | None, seed: str, output: str, **flags: Any) -> None:
    """Write bodies that differ from a robot's file or a template, ready for launch.

    KIND is length, mass, torque, stiffness, damping or size, and each value is a factor on the file's own.
    """
    from sweeprun.robot.reading import Reading
    from sweeprun.study.search.varied import require_extra

    require_extra("jinja2")
    from sweeprun.study.search.maker import Maker
    from sweeprun.study.search.variants import write_variants

    count, first = None if sample is None else parse_count("--sample", sample), parse_count("--seed", seed, minimum=0)
    make = Maker(file, parse_assignments("--vary", vary, read=str), flags["motors"], Reading.among(given(flags)))
    paths, problems = write_variants(make, file, Path(os.path.expanduser(output)), count, first)
    for line in (*(make.plain.notices if make.plain else ()), *problems):
        stderr.line(line, "yellow")
    stdout.line(f"Wrote {plural(len(paths), 'robot')}. To rank them: sweeprun launch {shlex.quote(output)}")


COMMANDS = (convert, upgrade, variants)
