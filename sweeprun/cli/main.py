"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import argparse
import gc
import os
import signal
import sys
from typing import Any

import click

from sweeprun.cli import checking, preparing, training, viewing
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.store.layout import working_folder
from sweeprun.version import __version__

_TOPICS = {
    "Prepare robots": ("check", "convert", "variants"),
    "Train them": ("launch", "search", "evolve", "continue", "compare"),
    "While they train": ("status", "logs", "stop"),
    "Judge the results": ("results", "report", "replay", "eval", "plot"),
    "Finish": ("export", "clean"),
    "The machine": ("doctor",),
}


class _ByTopic(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[str | None, Any, list[str]]:
        """A command that takes its folder as an argument also takes it as the others do, after --out."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and any(str(each.metavar).startswith("[DIR") for each in command.params):
            options = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
            options.add_argument("--out", nargs="?", const="--out", action="append", default=[])
            found, others = options.parse_known_args(rest)
            rest = [*found.out, *others]
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for topic, names in _TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl([(name.ljust(8), self.commands[name].get_short_help_str(95)) for name in names])


@click.group(
    cls=_ByTopic,
    commands=(checking.check, *preparing.COMMANDS, *training.COMMANDS, *viewing.COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="sweeprun")
def cli() -> None:
    """Score many MuJoCo robots: one PPO policy per robot, one pinned core per policy."""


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
        if stdout.failure:
            raise SweeprunError(f"the output is incomplete: {stdout.failure.strerror}.")
        sys.exit(status)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(128 + signal.SIGINT)
    except (SweeprunError, OSError) as error:
        stderr.line(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
