"""`sweeprun check`. It imports what it needs when it runs."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sweeprun.cli.flags import given, json_flag, robots_named, task_flags
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.errors import UsageError
from sweeprun.store.outputs import Output
from sweeprun.values import format_duration, listed

if TYPE_CHECKING:
    from sweeprun.study.commands.preview import CheckedRobot

_MOST_PICTURED = 144


@click.command()
@click.argument("robots", metavar="ROBOT...", nargs=-1)
@click.option("--picture", metavar="FILE.png", help="Draw each robot as it will start.")
@task_flags
@json_flag
def check(robots: tuple[str, ...], picture: str | None, as_json: bool, **flags: Any) -> int:
    """Find robots that cannot be scored, or whose score would mislead."""
    from sweeprun.report.rendering import draw_starts
    from sweeprun.settings import split_keywords
    from sweeprun.study.commands.preview import check_robots

    named, output = robots_named(robots), None if picture is None else Output(Path(picture).expanduser(), "--picture")
    if output and output.main.suffix.lower() != ".png":
        raise UsageError(f"--picture writes a PNG, so its name must end in .png, unlike {picture!r}.")
    if output:
        output.check()
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as jobs:
        checked = check_robots(named, *split_keywords(given(flags)), keep=Path(jobs) if output else None)
        if as_json:
            stdout.json_array([asdict(robot) for robot in checked])
        else:
            print_checks(checked)
        if output:
            shown = [
                (robot.name, _refusal(robot) if robot.reason else Path(jobs, str(nth)))
                for nth, robot in enumerate(checked[:_MOST_PICTURED])
            ]
            png = draw_starts(shown)
            try:
                output.write(png)
            except OSError as error:
                raise UsageError(f"cannot write {picture!r}: {error.strerror}. Choose another --picture.") from None
            some = f", with the first {len(shown)} robots" if len(shown) < len(checked) else ""
            stderr.line(f"Wrote {output.main}{some}.")
    return int(any(robot.reason for robot in checked))


def _refusal(robot: "CheckedRobot") -> str:
    """Without its folder, for which a picture has no room."""
    return f"invalid: {robot.reason}".replace(robot.robot, Path(robot.robot).name)


def print_checks(checked: Sequence["CheckedRobot"]) -> None:
    from sweeprun.cli.tables import Footnotes

    notes = Footnotes()
    rows = [
        [
            robot.name,
            robot.status,
            "" if robot.controls is None else str(robot.controls),
            f"{robot.mass:.3g} kg" if robot.mass else "",
            f"{robot.control_step:.4g} s" if robot.control_step else "",
            format_duration(robot.estimated_s) if robot.estimated_s else "",
            (robot.mirror or "").partition(":")[0],
            robot.draft or "",
            notes.marks(robot.name, dict.fromkeys(filter(None, [robot.reason, *robot.warnings]), "")),
        ]
        for robot in checked
    ]
    header = ["robot", "status", "controls", "mass", "control step", "est. training", "mirror", "draft", "notes"]
    stdout.table(header, rows, left={"robot", "status", "mirror", "draft", "notes"})
    notes.print()
    lacking = defaultdict(list)
    for robot in checked:
        lacking[(robot.mirror or "").partition(": ")[2]].append(robot.name)
    for why, names in lacking.items():
        if why:
            stdout.line(f"No mirror for {listed(names)}: {why}.")
    _print_choices([robot for robot in checked if robot.choices])


def _print_choices(checked: Sequence["CheckedRobot"]) -> None:
    if checked:
        kwargs = list(checked[0].choices)
        stdout.line()
        stdout.line("What the task chose. Override any of it with --env-kwarg NAME=VALUE.")
        rows = [[robot.name, *(robot.choices[name] for name in kwargs)] for robot in checked]
        stdout.table(["robot", *kwargs], rows, left={"robot", *kwargs})
