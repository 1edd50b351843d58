"""The commands that read an output folder. Each imports what it needs when it runs."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sweeprun.cli.flags import (
    folder_argument,
    folders_argument,
    given,
    jobs_flag,
    json_flag,
    out_flag,
    package_flag,
    ranking_flags,
)
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.errors import UsageError
from sweeprun.store.layout import OutputFolder
from sweeprun.store.outputs import Output
from sweeprun.values import count_text, named_score, parse_count, parse_duration, plural, score_text

if TYPE_CHECKING:
    from sweeprun.results.collection import Results
    from sweeprun.results.record import Result
    from sweeprun.results.view import FolderView


def view_of(folder: str) -> "FolderView":
    from sweeprun.results.view import FolderView

    return FolderView(OutputFolder(folder).open_existing())


def _called(run: "Result", records: "Results") -> str:
    from sweeprun.results.grouping import Variants
    from sweeprun.store.trials import INHERITED

    # A finalist's brief trial is no variant of it.
    rivals = (record for record in records if record is run or record.settings.get("init_from") != INHERITED)
    label = Variants((record.name, record.settings) for record in rivals).label(run.name, run.settings)
    return f"{run.name} on {run.combined['task']}, seed {run.seed}" if run.combined else f"{label}, seed {run.seed}"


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
    from sweeprun.results import table
    from sweeprun.results.ranking import in_rank_order, rank
    from sweeprun.results.view import read_together

    form, *others = [name for name in ("as_json", "as_csv", "markdown", "latex") if flags.pop(name)] or [""]
    if others or (curves and (by_robot or form in ("markdown", "latex"))):
        raise UsageError("choose one of --json and --csv, or for --by-robot also --markdown or --latex.")
    views = [view_of(folder) for folder in folders or ["runs"]]
    records = read_together(views, everything=everything, launch=launch).ranked_by(**flags)
    ordered = in_rank_order(records, records.criterion) if flags["rank_by"] else records
    if form in ("markdown", "latex"):
        write = table.as_markdown if form == "markdown" else table.as_latex
        stdout.write("\n".join(map(write, rank(records, records.criterion))))
    elif by_robot or curves:
        header, rows = table.robots(records) if by_robot else table.curves(ordered)
        if form == "as_json":
            stdout.json_array(dict(zip(header, row, strict=True)) for row in rows)
        else:
            stdout.write(table.as_csv((header, rows)))
    elif form == "as_json":
        stdout.json_array(record.to_dict() for record in ordered)
    elif form:
        stdout.write(table.as_csv(table.runs(ordered)))
    else:
        print_rankings(records, records.criterion)


@click.command()
@folder_argument
@click.option("--watch", is_flag=True, help="Keep it up to date until the sweep ends.")
@json_flag
def status(folder: str, watch: bool, as_json: bool) -> None:
    """Show what is running, who leads, what failed and the time left."""
    from sweeprun.cli.status import print_status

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
    from sweeprun.report.page import looks_like_a_report, write_report

    views = [view_of(folder) for folder in folders or ["runs"]]
    usual = Path(*folders[:1] or ["runs"], "report.html").expanduser()
    if not output and os.access(usual.parent, os.W_OK):
        Output(usual).set_aside(looks_like_a_report)
    target = destination(output or usual, (".html", ".htm"))
    drawn, filmed = parse_count("--pictures", pictures, minimum=0), parse_count("--clips", clips, minimum=0)
    for notice in write_report(views, target, pictures=drawn, clips=filmed):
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
    from sweeprun.report import filming
    from sweeprun.results.collection import best_run

    seconds, pixels = parse_duration("--duration", duration), filming.parse_size(size)
    records = view_of(folder).read()
    runs = [best_run(records, name, seed) for name in names]
    stem = re.sub(r"[^\w.-]", "_", runs[0].name).lstrip(".-")[:60] if len(runs) == 1 else ""
    suffix = ".mp4" if filming.can_write_mp4() else ".gif"
    target = destination(output or (stem or "replay") + suffix, (".mp4", ".gif"))
    for run, played in zip(runs, filming.film(runs, target, seconds, pixels), strict=True):
        score, metres = (score_text(figure) or "null" for figure in (played.score, played.distance))
        own = "".join(f", {named_score(name, value)}" for name, value in played.metrics.items())
        stdout.line(f"{_called(run, records)}: return {score}, {metres} m in {played.seconds:.3g} s{own}")
        for warning in played.warnings:
            stderr.line(f"{run.name}: {warning}", "yellow")
    stdout.line(f"Wrote {target}.")


@click.command("eval")
@click.argument("names", metavar="[NAME...]", nargs=-1)
@out_flag
@click.option("--env-kwarg", "env_kwargs", metavar="KEY=VALUE", multiple=True, help="As in terrain=rough; repeatable.")
@click.option("--episodes", metavar="N", help="Episodes for each policy.  [default: as after its training]")
@click.option("--rank-by", metavar="EXPRESSION", help="For the table.  [default: the folder's, or eval_mean]")
@click.option("--loads", is_flag=True, help="Show what each joint and foot has to bear.")
@click.option("--stress", is_flag=True, help="Play the best few with payloads, ice, weak motors, latency and more.")
@jobs_flag
@json_flag
def evaluate(
    names: tuple[str, ...], folder: str, episodes: str | None, as_json: bool, loads: bool, stress: bool, **flags: Any
) -> int:
    """Score trained policies again, without training.

    NAME is a robot's name, its path, a run's id or `best`. Without one, it takes all.
    """
    from sweeprun.cli.load_tables import print_loads, print_stress
    from sweeprun.cli.tables import print_rankings
    from sweeprun.study.commands import evaluating

    wanted: dict[str, Any] = {"loads": loads, "stress": stress, "best_seeds": loads and not (stress or as_json)}
    records = evaluating.evaluate(names, out=folder, episodes=episodes, **wanted, **given(flags))
    if as_json:
        stdout.json_array([record.to_dict() for record in records])
    elif loads or stress:
        if loads:
            print_loads(records)
        if stress:
            print_stress(records, folder)
    else:
        print_rankings(records, records.criterion)
    return int(any(record.status == "failed" for record in records))


@click.command()
@click.argument("name")
@out_flag
@click.option("-o", "--output", metavar="DIR", required=True, help="A new folder, or that of an earlier export.")
@click.option("--seed", metavar="S", help="Which seed's policy.  [default: the best]")
@click.option("--against", metavar="FILE", help="The robot to compare it with.  [default: the one it was made from]")
@package_flag
def export(name: str, folder: str, output: str, seed: str | None, against: str | None, **flags: Any) -> None:
    """Write a robot for its builder: a README, MJCF, URDF, its policy as ONNX, and a play.py.

    NAME is a robot's name, its path, a run's id or `best`.
    """
    from sweeprun.export.folder import export_run
    from sweeprun.results.collection import best_run
    from sweeprun.robot.source import Robot

    if given(flags) and not against:
        raise UsageError("--package says where the meshes of --against are. Give that too, or drop it.")
    record, target = best_run(records := view_of(folder).read(), name, seed), Path(os.path.expanduser(output))
    other = Robot.from_path(Path(against).expanduser(), **given(flags)) if against else None
    for notice in export_run(record, target, records, other):
        stderr.line(notice, "yellow")
    stdout.line(f"Wrote {_called(record, records)}. To build it, read {target / 'README.md'}.")
    stdout.line(f"Play it with: python {shlex.quote(str(target / 'play.py'))}")


@click.command()
@folder_argument
@click.option("--x", metavar="EXPRESSION", help="With --y: one expression against another, in place of curves.")
@click.option("--y", metavar="EXPRESSION", help="As in 'distance / mass'.")
@click.option("--loads", metavar="NAME", help="Draw this robot's torques against speed, and its footfalls.")
@click.option("--top", metavar="N", default="10", help="Draw the curves of the first N robots.  [default: 10]")
@click.option("-o", "--output", metavar="FILE.pdf|.svg|.png", required=True, help="Where to write it.")
def plot(folder: str, x: str | None, y: str | None, loads: str | None, top: str, output: str) -> None:
    """Draw learning curves, one expression against another, or a robot's loads."""
    from sweeprun.report.figures import write_figure

    target = destination(output, (".pdf", ".svg", ".png"))
    write_figure(view_of(folder).read(), target, x, y, parse_count("--top", top), loads)
    stdout.line(f"Wrote {target}.")


@click.command()
@folder_argument
@click.option("--keep-best", metavar="N", required=True, help="Keep the policies of each ranking's first N robots.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def clean(folder: str, keep_best: str, dry_run: bool) -> None:
    """Free the losers' policies and checkpoints. Their scores stay."""
    from sweeprun.study.commands import cleaning

    done = cleaning.clean(OutputFolder(folder), parse_count("--keep-best", keep_best, minimum=0), dry_run=dry_run)
    what = f"{plural(done.files, 'file')}, with the policies of {plural(done.runs, 'run')}"
    stdout.line(f"{'Would free' if dry_run else 'Freed'} {count_text(done.size)}B in {what}. The scores stay.")
    for note in done.notes:
        stdout.line(note)


COMMANDS = (results, status, logs, report, replay, evaluate, export, plot, clean)
