"""`plot`: figures for a paper, drawn by matplotlib."""

import io
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.report.content import curve_of
from sweeprun.results import Result, Results
from sweeprun.results.collection import best_run
from sweeprun.results.fitness import Formula, Vocabulary
from sweeprun.results.loads import motor_curve
from sweeprun.results.ranking import Ranking, rank
from sweeprun.results.record import why_no_policy
from sweeprun.results.seed_scores import SeedScores
from sweeprun.store.outputs import Output
from sweeprun.study.commands.evaluating import loads_of
from sweeprun.values import printable

_MOST_LABELS = 25
_CORNERS = [
    {"position": (across, up), "ha": side, "va": edge}
    for across, side in ((4, "left"), (-4, "right"))
    for up, edge in ((2, "bottom"), (-2, "top"))
]
# Text stays text: editable in the file, and never read as mathematics.
_STYLE = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "svg.fonttype": "none", "font.size": 9}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "figure.titlesize": 9, "figure.labelsize": 9}


def write_figure(records: Results, target: Path, x: str | None, y: str | None, top: int, loads: str | None) -> None:
    """A panel for each ranking: learning curves, or else `y` against `x`. Or the `loads` of the robot of that name."""
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise UsageError("plot needs matplotlib: pip install matplotlib") from None
    if loads and (x or y):
        raise UsageError("--loads is a figure of its own. Drop --x and --y.")
    if (x is None) != (y is None):
        raise UsageError("give both --x and --y, or neither for learning curves.")
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(layout="constrained")
        if loads:
            _draw_loads(figure, best_run(records, loads))
        else:
            _draw_rankings(figure, records, x, y, top)
        figure.savefig(content := io.BytesIO(), format=target.suffix[1:].lower(), dpi=200)
    Output(target).write(content.getvalue())


def _draw_rankings(figure: Any, records: Results, x: str | None, y: str | None, top: int) -> None:
    formulas = [Formula(text, flag) for text, flag in ((x, "--x"), (y, "--y")) if text is not None]
    for formula in formulas:
        formula.require(Vocabulary.of(records))
    rankings = [each for each in rank(records, records.criterion) if any(row.steps or row.rank for row in each.rows)]
    figure.set_size_inches(6, 3.4 * max(1, len(rankings)))
    for place, ranking in enumerate(rankings, 1):
        axes = figure.add_subplot(len(rankings), 1, place)
        axes.set_title(printable(ranking.task), loc="left", fontsize=9)
        if formulas:
            _scatter(axes, ranking, formulas)
        else:
            _curves(axes, ranking, top)
    if not any(axes.has_data() for axes in figure.axes):
        raise SweeprunError(f"there is nothing to plot: no run has {f'both {x} and {y}' if x else 'a curve'} yet.")
    spread_labels(figure)


def spread_labels(figure: Any) -> None:
    """Moves each point's label to the corner where it hides the fewest points and earlier labels."""
    figure.draw_without_rendering()
    for axes in figure.axes:
        points, placed = [axes.transData.transform(label.xy) for label in axes.texts], list[Any]()
        for label in axes.texts:
            hidden = []
            for corner in _CORNERS:
                label.set(**corner)
                box = label.get_window_extent()
                hidden.append(box.count_overlaps(placed) + box.count_contains(points))
            label.set(**_CORNERS[hidden.index(min(hidden))])
            placed.append(label.get_window_extent())


def _curves(axes: Any, ranking: Ranking, top: int) -> None:
    from matplotlib.ticker import EngFormatter

    looks, labels = itertools.cycle(itertools.product(("-", "--", ":", "-."), range(10))), []
    for row, task in itertools.product(ranking.rows[:top], ranking.tasks or [""]):
        if curve := curve_of(row, task):
            dashes, colour = next(looks)
            axes.plot(curve["steps"], curve["mean"], dashes, color=f"C{colour}", linewidth=1.3)
            labels.append(printable(f"{row.label}, {task}" if task else row.label))
            if "low" in curve:
                axes.fill_between(curve["steps"], curve["low"], curve["high"], color=f"C{colour}", alpha=0.15, lw=0)
    axes.set(xlabel="env steps", ylabel="eprewmean")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if labels:
        axes.legend(axes.lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _scatter(axes: Any, ranking: Ranking, formulas: Sequence[Formula]) -> None:
    """A point for each robot, with the 95% intervals over its seeds. One that may not win is a cross."""
    for row in ranking.rows:
        if pairs := [pair for record in row.records if None not in (pair := [each.of(record) for each in formulas])]:
            across, up = (SeedScores.of_values(values) for values in zip(*pairs, strict=True))
            place, (marker, colour) = (across.mean, up.mean), ("x", "C3") if row.barring else ("o", "C0")
            fill = "none" if row.stopped_at else colour
            axes.errorbar(*place, up.margin, across.margin, marker, color=colour, mfc=fill, ms=4, elinewidth=0.7)
            if len(ranking.rows) <= _MOST_LABELS or row.rank == 1:
                axes.annotate(printable(row.label), place, xytext=(4, 3), textcoords="offset points", fontsize=7)
    names = [printable(each.text) + f" ({each.unit})" * bool(each.unit) for each in formulas]
    axes.set(xlabel=names[0], ylabel=names[1])


def _draw_loads(figure: Any, record: Result) -> None:
    """Each joint's torque against its speed under its motor's curve, and the footfalls."""
    if why := why_no_policy(record):
        raise SweeprunError(f"{record.name} has no policy to play: {why}.")
    if not (loads := loads_of([record])[0]) or not loads["joints"]:
        raise SweeprunError(f"{record.name} has no loads to draw. `sweeprun eval --loads` says why.")
    joints, feet = loads["joints"], loads["feet"]
    columns = next((count for count in (3, 4, 2) if len(joints) % count == 0), min(4, len(joints)))
    rows = math.ceil(len(joints) / columns)
    figure.set_size_inches(7, 1.5 * rows + 0.5 + 1.4 * bool(feet))
    upper, lower = figure.subfigures(2, height_ratios=(1.5 * rows + 0.5, 1.4)) if feet else (figure, None)
    for place, joint in enumerate(joints, 1):
        axes = upper.add_subplot(rows, columns, place)
        axes.plot(*zip(*joint["points"], strict=True), ".", markersize=2, alpha=0.5)
        if curve := motor_curve(joint):
            axes.plot(*zip(*curve, strict=True), color="C3", linewidth=1)
        if joint["continuous_torque"]:
            axes.axhline(joint["continuous_torque"], color="C1", linewidth=0.8, linestyle="--")
        axes.set_title(printable(joint["name"]), fontsize=8, loc="left")
        axes.set_ylim(bottom=0)
    upper.suptitle(f"{printable(record.name)}. Red: what the motor can give. Dashed: its continuous torque.")
    upper.supxlabel("speed in the torque's direction (rad/s)")
    upper.supylabel("torque (N m)")
    if lower:
        axes = lower.add_subplot()
        for lane, foot in enumerate(feet):
            axes.broken_barh([(down, up - down) for down, up in foot["footfalls"]], (lane - 0.35, 0.7))
        axes.set_yticks(range(len(feet)), [printable(foot["name"]) for foot in feet])
        axes.set_xlabel("on the ground (s)")
