"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import gc
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from sweeprun.cli import judging, searching, taking_away, viewing
from sweeprun.cli.flags import folder_argument, given, json_flag, launch_flags, ranking_flags, task_flags
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.store.layout import working_folder
from sweeprun.version import __version__

if TYPE_CHECKING:
    from sweeprun.robot.source import Robot


@click.group(
    commands=(*viewing.COMMANDS, *judging.COMMANDS, *taking_away.COMMANDS, searching.search),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="sweeprun")
def cli() -> None:
    """Score many MuJoCo robots: one PPO policy per robot, one pinned core per policy."""


def _robots(arguments: tuple[str, ...]) -> "list[Robot]":
    from sweeprun.robot.discover import expand
    from sweeprun.robot.source import Robot

    if not arguments:
        raise UsageError("no robots were given. Name XML files, folders or globs, as in robots/*.xml.")
    for argument in arguments:
        if argument.lower().endswith(".toml"):
            raise UsageError(f"{argument} is a job file, not a robot. Use `sweeprun launch --job {argument}`.")
    return [Robot.from_path(path) for argument in arguments for path in expand(argument)]


@cli.command()
@click.argument("robots", metavar="ROBOT...", nargs=-1)
@task_flags
@launch_flags
@click.option("--job", metavar="FILE.toml", help="Read robots and settings from a job file; flags override it.")
@click.option("--dry-run", is_flag=True, help="Show the runs and the estimated time, and train nothing.")
@click.option("--detach", is_flag=True, help="Return at once and carry on in the background.")
@json_flag
def launch(robots: tuple[str, ...], job: str | None, dry_run: bool, detach: bool, as_json: bool, **flags: Any) -> int:
    """Train a policy for each robot and rank them.

    ROBOT is a file, a folder or a glob. Finished runs are reused and interrupted ones continue, so the
    same command always finishes the rest.
    """
    from sweeprun.cli import launching
    from sweeprun.settings import split_keywords
    from sweeprun.sweep.jobfile import read_job

    if detach and (as_json or dry_run):
        raise UsageError("--detach prints no results, so it goes with neither --json nor --dry-run.")
    bodies, keywords = read_job(job, given(flags), robots) if job else (_robots(robots), given(flags))
    if dry_run:
        return launching.preview(bodies, *split_keywords(keywords), as_json=as_json)
    return launching.launch(bodies, *split_keywords(keywords), detach=detach, as_json=as_json)


@cli.command()
@click.argument("robots", metavar="ROBOT...", nargs=-1)
@task_flags
@json_flag
def check(robots: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Find robots that cannot be scored, or whose score would mislead."""
    from dataclasses import asdict

    from sweeprun.cli.tables import print_checks
    from sweeprun.cli.terminal import stdout
    from sweeprun.settings import split_keywords
    from sweeprun.sweep.commands.preview import check_robots

    checked = check_robots(_robots(robots), *split_keywords(given(flags)))
    if as_json:
        stdout.json_array([asdict(robot) for robot in checked])
    else:
        print_checks(checked)
    return int(any(robot.reason for robot in checked))


@cli.command()
@click.argument("old", metavar="OLD.xml")
@click.option("-o", "--output", "new", metavar="NEW.xml", required=True, help="Where to write the new file.")
def upgrade(old: str, new: str) -> None:
    """Rewrite a file in MuJoCo's old syntax so that today's loads it."""
    from pathlib import Path

    from sweeprun.cli.terminal import stdout
    from sweeprun.robot.upgrade import upgrade_file

    for notice in upgrade_file(Path(old), Path(new)) or ["Nothing in it needed an upgrade."]:
        stdout.line(notice)
    stdout.line(f"Wrote {new}.")


@cli.command()
@folder_argument
@json_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--curves", is_flag=True, help="Print the learning curves: a row for each run and step.")
@ranking_flags
@click.option("--all", "everything", is_flag=True, help="Also show runs that a newer one has replaced.")
def results(folder: str, as_json: bool, as_csv: bool, curves: bool, everything: bool, **ranking: Any) -> None:
    """Print the ranking of an output folder."""
    from sweeprun.cli.tables import print_rankings
    from sweeprun.cli.terminal import stdout
    from sweeprun.results import table
    from sweeprun.results.ranking import in_rank_order
    from sweeprun.results.view import FolderView
    from sweeprun.store.layout import OutputFolder

    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv.")
    records = FolderView(OutputFolder(folder).open_existing()).read(everything=everything)
    records = records.ranked_by(**ranking)
    ordered = in_rank_order(records, records.criterion) if ranking["rank_by"] else records
    if curves and as_json:
        stdout.json_array(list(table.curve_points(ordered)))
    elif curves:
        stdout.write(table.curves_as_csv(ordered))
    elif as_json:
        stdout.json_array([record.to_dict() for record in ordered])
    elif as_csv:
        stdout.write(table.as_csv(ordered))
    else:
        print_rankings(records, records.criterion)


@cli.command()
@folder_argument
def stop(folder: str) -> None:
    """Stop a running sweep. Its runs save checkpoints first."""
    from sweeprun.cli.terminal import stdout
    from sweeprun.store.layout import OutputFolder
    from sweeprun.sweep.commands.stopping import stop_launches

    stopped = stop_launches(OutputFolder(folder).open_existing())
    stdout.line("Stopped. The same launch command finishes the rest." if stopped else f"Nothing runs in {folder}.")


@cli.command()
def doctor() -> None:
    """Show this machine's cores, limits and leases, and what would slow a sweep."""
    from sweeprun.cli.doctor import print_doctor

    print_doctor()


def _fill_closed_streams() -> None:
    """Or the next file that we open would become stdout."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def main() -> None:
    _fill_closed_streams()
    gc.set_threshold(100_000)  # a large sweep's records are millions of small lists, none of them garbage
    try:
        working_folder()
        status = cli.main(prog_name="sweeprun", standalone_mode=False) or 0
        terminal = sys.modules.get("sweeprun.cli.terminal")  # --help does without it
        if terminal and terminal.stdout.failure:
            raise SweeprunError(f"the output is incomplete: {terminal.stdout.failure.strerror}.")
        sys.exit(status)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(128 + signal.SIGINT)
    except (SweeprunError, OSError) as error:
        from sweeprun.cli.terminal import stderr

        stderr.line(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
