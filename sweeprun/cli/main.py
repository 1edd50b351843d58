"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import gc
import os
import shlex
import signal
import sys
from typing import Any

import click

from sweeprun.cli import judging, preparing, searching, viewing
from sweeprun.cli.continuing import carry_on
from sweeprun.cli.flags import given, json_flag, launch_flags, robots_named, task_flags
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.store.layout import working_folder
from sweeprun.version import __version__

_TOPICS = {
    "Prepare robots": ("check", "convert", "variants"),
    "Train them": ("launch", "search", "continue", "compare"),
    "While they train": ("status", "logs", "stop"),
    "Judge the results": ("results", "report", "replay", "eval", "plot"),
    "Finish": ("export", "clean"),
    "The machine": ("doctor",),
}


class _ByTopic(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for topic, names in _TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl([(name.ljust(8), self.commands[name].get_short_help_str(95)) for name in names])


@click.group(
    cls=_ByTopic,
    commands=(
        *preparing.COMMANDS,
        *viewing.COMMANDS,
        *judging.COMMANDS,
        searching.search,
        carry_on,
    ),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="sweeprun")
def cli() -> None:
    """Score many MuJoCo robots: one PPO policy per robot, one pinned core per policy."""


@cli.command()
@click.argument("robots", metavar="ROBOT...", nargs=-1)
@task_flags
@launch_flags
@click.option("--job", metavar="FILE.toml", help="Read robots and settings from a job file; options override it.")
@click.option("--dry-run", is_flag=True, help="Show the runs and the estimated time, and train nothing.")
@click.option("--detach", is_flag=True, help="Return at once and carry on in the background.")
@json_flag
def launch(robots: tuple[str, ...], job: str | None, dry_run: bool, detach: bool, as_json: bool, **flags: Any) -> int:
    """Train a policy for each robot and rank them.

    ROBOT is an MJCF or URDF file, a folder or a glob. Finished runs are reused and interrupted ones continue, so the
    same command always finishes the rest.
    """
    from sweeprun.cli import launching
    from sweeprun.settings import split_keywords
    from sweeprun.study.errands import errand_for
    from sweeprun.study.jobfile import read_job

    if detach and (as_json or dry_run):
        raise UsageError("--detach prints no results, so it goes with neither --json nor --dry-run.")
    bodies, keywords = read_job(job, given(flags), robots) if job else (robots_named(robots), given(flags))
    if dry_run:
        return launching.preview(bodies, *split_keywords(keywords), as_json=as_json)
    return launching.launch(errand_for(bodies, *split_keywords(keywords)), detach=detach, as_json=as_json)


@cli.command()
@click.argument("which", metavar="[NAME]", required=False)
@click.option("--out", "folder", metavar="DIR", help="The output folder.  [default: runs]")
def stop(which: str | None, folder: str | None) -> None:
    """Stop a running sweep, or drop one robot from it for good.

    Its runs save checkpoints first. In place of NAME, an output folder stands for its whole sweep.
    """
    from sweeprun.cli.terminal import stdout
    from sweeprun.store.layout import OutputFolder
    from sweeprun.study.commands.stopping import drop_robot, stop_launches

    out = OutputFolder(folder or "runs")
    if which and (folder or (out.launches.is_dir() and not OutputFolder(which).launches.is_dir())):
        stdout.line(f"Dropped {drop_robot(out.open_existing(), which)}. The other robots carry on.")
        return
    folder = which or folder or "runs"
    stopped = stop_launches(OutputFolder(folder).open_existing())
    advice = f"`sweeprun continue {shlex.quote(folder)}` finishes the rest."
    stdout.line(f"Stopped. {advice}" if stopped else f"Nothing runs in {folder}.")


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
