"""The commands that take a result away, or tidy up after it. Each imports what it needs when it runs."""

import os
import shlex
from pathlib import Path

import click

from sweeprun.cli.flags import folder_argument, out_flag
from sweeprun.cli.viewing import destination, view_of


@click.command()
@click.argument("name")
@out_flag
@click.option("-o", "--output", metavar="DIR", required=True, help="A new folder, or that of an earlier export.")
@click.option("--seed", metavar="S", help="Which seed's policy.  [default: the best]")
def export(name: str, folder: str, output: str, seed: str | None) -> None:
    """Write a robot and its policy, with a play.py that needs only numpy and mujoco.

    NAME is a robot's name, its path, a run's id or `best`.
    """
    from sweeprun.cli.terminal import stdout
    from sweeprun.export.folder import export_run
    from sweeprun.results.lookup import best_of, find_runs

    records, target = view_of(folder).read(), Path(os.path.expanduser(output))
    record = best_of(find_runs(records, name, seed), records.criterion)
    export_run(record, target)
    stdout.line(f"Wrote {record.name}, seed {record.seed}. Play it with: python {shlex.quote(str(target / 'play.py'))}")


@click.command()
@folder_argument
@click.option("--x", metavar="EXPRESSION", help="With --y: one expression against another, in place of curves.")
@click.option("--y", metavar="EXPRESSION", help="As in 'distance / mass'.")
@click.option("--loads", metavar="NAME", help="Draw this robot's torques against speed, and its footfalls.")
@click.option("--top", metavar="N", default="10", help="Draw the curves of the first N robots.  [default: 10]")
@click.option("-o", "--output", metavar="FILE.pdf|.svg|.png", required=True, help="Where to write it.")
def plot(folder: str, x: str | None, y: str | None, loads: str | None, top: str, output: str) -> None:
    """Draw learning curves, one expression against another, or a robot's loads."""
    from sweeprun.cli.terminal import stdout
    from sweeprun.report.figures import write_figure
    from sweeprun.values import parse_count

    target = destination(output, (".pdf", ".svg", ".png"))
    write_figure(view_of(folder).read(), target, x, y, parse_count("--top", top), loads)
    stdout.line(f"Wrote {target}.")


@click.command()
@folder_argument
@click.option("--keep-best", metavar="N", required=True, help="Keep the policies of each ranking's first N robots.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def clean(folder: str, keep_best: str, dry_run: bool) -> None:
    """Free the losers' policies and checkpoints. Their scores stay."""
    from sweeprun.cli.terminal import stdout
    from sweeprun.store.layout import OutputFolder
    from sweeprun.study.commands import cleaning
    from sweeprun.values import count_text, parse_count, plural

    done = cleaning.clean(OutputFolder(folder), parse_count("--keep-best", keep_best, minimum=0), dry_run=dry_run)
    what = f"{plural(done.files, 'file')}, with the policies of {plural(done.runs, 'run')}"
    stdout.line(f"{'Would free' if dry_run else 'Freed'} {count_text(done.size)}B in {what}. The scores stay.")
    for note in done.notes:
        stdout.line(note)


COMMANDS = (export, plot, clean)
