"""The commands that look at an output folder. Each imports what it needs when it runs."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sweeprun.cli.flags import folder_argument, folders_argument, json_flag, out_flag, ranking_flags
from sweeprun.errors import UsageError
from sweeprun.store.outputs import Output

if TYPE_CHECKING:
    from sweeprun.results.view import FolderView


def view_of(folder: str) -> "FolderView":
    from sweeprun.results.view import FolderView
    from sweeprun.store.layout import OutputFolder

    return FolderView(OutputFolder(folder).open_existing())


def destination(path: str | Path, suffixes: tuple[str, ...]) -> Path:
    """Checked before the slow work, and not after it."""
    target = Path(os.path.expanduser(path))
    if target.suffix.lower() not in suffixes or target.is_dir():
        raise UsageError(f"-o must name a file that ends in {' or '.join(suffixes)}, not {str(path)!r}.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise UsageError(f"cannot write {target}: its folder is missing or read-only. Choose another with -o.")
    Output(target).check()
    return target


@click.command()
@folders_argument
@json_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--by-robot", is_flag=True, help="A row for each robot, with its seeds, mean and interval.")
@click.option("--markdown", is_flag=True, help="Print those rows as Markdown.")
@click.option("--latex", is_flag=True, help="Print those rows as LaTeX.")
@click.option("--curves", is_flag=True, help="Print the learning curves: a row for each run and step.")
@ranking_flags
@click.option("--launch", metavar="N", type=int, help="Only the folder's Nth launch, or with -1 its last.")
@click.option("--all", "everything", is_flag=True, help="Also show runs that a newer one has replaced.")
def results(
    folders: tuple[str, ...], by_robot: bool, curves: bool, everything: bool, launch: int | None, **flags: Any
) -> None:
    """Print the ranking of an output folder, or of several together."""
    from sweeprun.cli.tables import print_rankings
    from sweeprun.cli.terminal import stdout
    from sweeprun.results import by_robot as robots
    from sweeprun.results import table
    from sweeprun.results.ranking import in_rank_order
    from sweeprun.results.view import read_together

    form, *others = [name for name in ("as_json", "as_csv", "markdown", "latex") if flags.pop(name)] or [""]
    if others or (curves and (by_robot or form in ("markdown", "latex"))):
        raise UsageError("choose one of --json and --csv, or for --by-robot also --markdown or --latex.")
    views = [view_of(folder) for folder in folders or ["runs"]]
    records = read_together(views, everything=everything, launch=launch).ranked_by(**flags)
    ordered = in_rank_order(records, records.criterion) if flags["rank_by"] else records
    if form == "as_json":
        rows = table.curve_points(ordered) if curves else (record.to_dict() for record in ordered)
        stdout.json_array(list(robots.robot_rows(records) if by_robot else rows))
    elif by_robot or form in ("markdown", "latex"):
        stdout.write({"markdown": robots.as_markdown, "latex": robots.as_latex}.get(form, robots.as_csv)(records))
    elif curves or form:
        stdout.write((table.curves_as_csv if curves else table.as_csv)(ordered))
    else:
        print_rankings(records, records.criterion)


@click.command()
@folder_argument
@click.option("--watch", is_flag=True, help="Keep it up to date until the sweep ends.")
@json_flag
def status(folder: str, watch: bool, as_json: bool) -> None:
    """Show what is running, who leads, what failed and the time left."""
    from sweeprun.cli.status import print_status
    from sweeprun.cli.terminal import stdout

    if watch and as_json:
        raise UsageError("choose one of --watch and --json.")
    if as_json:
        stdout.json_array([record.to_dict() for record in view_of(folder).read()])
    else:
        print_status(view_of(folder), watch=watch)


@click.command()
@click.argument("name")
@out_flag
@click.option("--seed", metavar="S", help="Which seed.  [default: a running one, else a failed one, else the best]")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
def logs(name: str, folder: str, seed: str | None, follow: bool) -> None:
    """Print a run's log.

    NAME is a robot's name, its path, a run's id or `best`.
    """
    from sweeprun.cli.logs import print_log

    print_log(view_of(folder), name, seed, follow=follow)


@click.command()
@folders_argument
@click.option("-o", "--output", metavar="FILE.html", help="Where to write it.  [default: DIR/report.html]")
@click.option("--pictures", metavar="N", default="25", help="Draw the first N robots of each ranking.  [default: 25]")
@click.option("--clips", metavar="N", default="3", help="Film the first N, and draw their loads.  [default: 3]")
def report(folders: tuple[str, ...], output: str | None, pictures: str, clips: str) -> None:
    """Write one HTML file with the verdict, the robots in motion, curves and failures."""
    from sweeprun.cli.terminal import stderr, stdout
    from sweeprun.report.page import looks_like_a_report, write_report
    from sweeprun.values import parse_count

    views = [view_of(folder) for folder in folders or ["runs"]]
    usual = Path(*folders[:1] or ["runs"], "report.html").expanduser()
    if not output and os.access(usual.parent, os.W_OK):
        Output(usual).set_aside(looks_like_a_report)
    target = destination(output or usual, (".html", ".htm"))
    for notice in write_report(
        views,
        target,
        pictures=parse_count("--pictures", pictures, minimum=0),
        clips=parse_count("--clips", clips, minimum=0),
    ):
        stderr.line(notice, "yellow")
    stdout.line(f"Wrote {target}.")


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@out_flag
@click.option("-o", "--output", metavar="FILE.mp4|FILE.gif", help="Where to write it.  [default: NAME.mp4]")
@click.option("--seed", metavar="S", help="Which seed's policy.  [default: the best]")
@click.option("--duration", metavar="T", default="60s", help="The most of the episode to show.  [default: 60s]")
@click.option("--size", metavar="WxH", default="640x360", help="Pixels for each robot.  [default: 640x360]")
def replay(names: tuple[str, ...], folder: str, output: str | None, seed: str | None, duration: str, size: str) -> None:
    """Film a trained policy.

    NAME is a robot's name, its path, a run's id or `best`. Several are shown side by side.
    """
    from sweeprun.cli.terminal import stderr, stdout
    from sweeprun.report import rendering
    from sweeprun.results.lookup import best_of, find_runs
    from sweeprun.results.variants import Variants
    from sweeprun.values import parse_duration, score_text

    seconds, pixels = parse_duration("--duration", duration), rendering.parse_size(size)
    records = view_of(folder).read()
    runs = [best_of(find_runs(records, name, seed), records.criterion) for name in names]
    stem = re.sub(r"[^\w.-]", "_", runs[0].name).lstrip(".-")[:60] if len(runs) == 1 else ""
    suffix = ".mp4" if rendering.can_write_mp4() else ".gif"
    target = destination(output or (stem or "replay") + suffix, (".mp4", ".gif"))
    variants = Variants((record.name, record.settings) for record in records)
    for run, played in zip(runs, rendering.film(runs, target, seconds, pixels), strict=True):
        stdout.line(
            f"{variants.label(run.name, run.settings)}, seed {run.seed}: "
            f"return {score_text(played['score']) or 'null'}, "
            f"{score_text(played['distance']) or 'null'} m in {played['seconds']:.3g} s"
        )
        for warning in played["warnings"]:
            stderr.line(f"{run.name}: {warning}", "yellow")
    stdout.line(f"Wrote {target}.")


COMMANDS = (results, status, logs, report, replay)
