"""`plot`: figures for a paper, drawn by matplotlib."""

import io
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.report.content import curve_across_seeds
from sweeprun.report.load_figure import draw_loads
from sweeprun.results import Results
from sweeprun.results.fitness import Formula, Vocabulary
from sweeprun.results.lookup import best_of, find_runs
from sweeprun.results.ranking import Ranking, Row, rank
from sweeprun.results.seed_scores import SeedScores
from sweeprun.results.variants import Variants
from sweeprun.store.outputs import Output
from sweeprun.values import printable

_MOST_LABELS = 25
_CORNERS = [
    {"position": (across, up), "ha": side, "va": edge}
    for across, side in ((4, "left"), (-4, "right"))
    for up, edge in ((2, "bottom"), (-2, "top"))
]
# Text stays text: editable in the file, and never read as mathematics.
_STYLE = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "svg.fonttype": "none", "font.size": 9}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False}


def write_figure(
    records: Results, target: Path, x: str | None, y: str | None, top: int, loads: str | None = None
) -> None:
    """A panel for each ranking: learning curves, or else `y` against `x`. Or the `loads` of the robot of that name."""
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise UsageError("plot needs matplotlib: pip install matplotlib") from None
    if loads:
        if x or y:
            raise UsageError("--loads is a figure of its own. Drop --x and --y.")
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = Figure(layout="constrained")
            draw_loads(figure, best_of(find_runs(records, loads, None), records.criterion))
            return _save(figure, target)
    if (x is None) != (y is None):
        raise UsageError("give both --x and --y, or neither for learning curves.")
    formulas = [Formula(text, flag) for text, flag in ((x, "--x"), (y, "--y")) if text is not None]
    for formula in formulas:
        formula.require(Vocabulary.of(records))
    rankings = [each for each in rank(records, records.criterion) if any(row.steps or row.rank for row in each.rows)]
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(6, 3.4 * max(1, len(rankings))), layout="constrained")
        drawn = 0
        for place, ranking in enumerate(rankings, 1):
            axes = figure.add_subplot(len(rankings), 1, place)
            axes.set_title(printable(ranking.task), loc="left", fontsize=9)
            drawn += _scatter(axes, ranking, formulas) if formulas else _curves(axes, ranking, top)
        if not drawn:
            raise SweeprunError(f"there is nothing to plot: no run has {f'both {x} and {y}' if x else 'a curve'} yet.")
        spread_labels(figure)
        return _save(figure, target)


def _save(figure: Any, target: Path) -> None:
    figure.savefig(content := io.BytesIO(), format=target.suffix[1:].lower(), dpi=200)
    Output(target).write(content.getvalue())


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


def _labels(rows: Sequence[Row]) -> list[str]:
    variants = Variants((row.name, row.records[0].settings) for row in rows)
    return [printable(variants.label(row.name, row.records[0].settings)) for row in rows]


def _curves(axes: Any, ranking: Ranking, top: int) -> int:
    from matplotlib.ticker import EngFormatter

    looks, lines, labels = itertools.cycle(itertools.product(("-", "--", ":", "-."), range(10))), [], []
    for row, label in zip(ranking.rows[:top], _labels(ranking.rows), strict=False):
        for task in ranking.tasks or [""]:
            own = [record for record in row.records if not task or (record.combined or {})["task"] == task]
            if curve := curve_across_seeds(own):
                dashes, colour = next(looks)
                lines += axes.plot(curve["steps"], curve["mean"], dashes, color=f"C{colour}", linewidth=1.3)
                labels.append(f"{label}, {printable(task)}" if task else label)
                if "low" in curve:
                    axes.fill_between(curve["steps"], curve["low"], curve["high"], color=f"C{colour}", alpha=0.15, lw=0)
    axes.set(xlabel="env steps", ylabel="eprewmean")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if lines:
        axes.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    return len(lines)


def _scatter(axes: Any, ranking: Ranking, formulas: Sequence[Formula]) -> int:
    """A point for each robot, with the 95% intervals over its seeds. One that may not win is a cross."""
    drawn = 0
    for row, label in zip(ranking.rows, _labels(ranking.rows), strict=True):
        pairs = [pair for record in row.records if None not in (pair := [each.of(record) for each in formulas])]
        if pairs:
            across, up = (SeedScores.of_values(values) for values in zip(*pairs, strict=True))
            place, colour = (
                (statistics.fmean(across.values), statistics.fmean(up.values)),
                "C3" if row.barring else "C0",
            )
            marker, fill = "x" if row.barring else "o", "none" if row.stopped_at else colour
            axes.errorbar(*place, up.margin, across.margin, marker, color=colour, mfc=fill, ms=4, elinewidth=0.7)
            if len(ranking.rows) <= _MOST_LABELS or row.rank == 1:
                axes.annotate(label, place, xytext=(4, 3), textcoords="offset points", fontsize=7)
            drawn += 1
    names = [printable(each.text) + f" ({each.unit})" * bool(each.unit) for each in formulas]
    axes.set(xlabel=names[0], ylabel=names[1])
    return drawn
