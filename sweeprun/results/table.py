"""Tables of runs, curves and robots: CSV for pandas and spreadsheets, and Markdown or LaTeX for a paper."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results.collection import Results
from sweeprun.results.ranking import Ranking, Row, rank
from sweeprun.results.record import FIELDS, Result, as_table
from sweeprun.results.view import FolderView
from sweeprun.store.locks import holding
from sweeprun.values import printable, score_text

Table = tuple[Sequence[str], Iterable[Sequence[Any]]]  # a header and rows

_FIRST = ("name", "seed", "status", "eprewmean")
_COLUMNS = (*_FIRST, *(name for name in FIELDS if name not in (*_FIRST, "curve", "spans", "loads", "stress")))
_IN_LATEX = {**{each: f"\\{each}" for each in "&%$#_{}"}, "\\": r"\textbackslash{}", "~": r"\textasciitilde{}"}
_IN_LATEX |= {"^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
_warn_once = cache(logging.getLogger("sweeprun").warning)


def runs(records: Sequence[Result]) -> Table:
    return as_table(records, _COLUMNS)


def curves(records: Sequence[Result]) -> Table:
    points = ((record.name, record.seed, record.run_id, *point) for record in records for point in record.curve)
    return ("name", "seed", "run_id", "steps", "eprewmean"), points


def robots(records: Results) -> Table:
    """`seeds` are those that its mean and its 95% interval are from."""

    def cells(ranking: Ranking, row: Row) -> tuple[Any, ...]:
        which = "the final's fresh seeds" if row.on_fresh_seeds else "all that have a score which counts"
        seeds = sorted(row.seeds.seeds), which, sorted({record.seed for record in row.records} - set(row.seeds.seeds))
        figures = row.mean, *(row.interval or (None, None))
        return ranking.task, row.rank, row.label, ranking.measure, *figures, *seeds, row.steps, row.flags

    header = ["task", "rank", "robot", "measure", "mean", "low", "high", "seeds", "which_seeds", "other_seeds"]
    rankings = rank(records, records.criterion)
    return [*header, "steps", "flags"], (cells(ranking, row) for ranking in rankings for row in ranking.robots)


def _cell(name: str, value: Any) -> Any:
    if isinstance(value, list) and name in ("warnings", "flags", "seeds", "other_seeds"):
        value = " ".join(map(str, value))
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet would take these for the start of a formula.
    guarded = "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r") else value
    return guarded.encode(errors="backslashreplace").decode()


def as_csv(table: Table) -> str:
    (header, rows), text = table, io.StringIO()
    csv.writer(text).writerows(map(_cell, header, row) for row in (header, *rows))
    return text.getvalue()


def _for_a_paper(ranking: Ranking) -> Iterator[list[str]]:
    yield ["rank", "robot", printable(ranking.measure), "95% interval", "seeds that count", "steps"]
    for row in ranking.robots:
        name = printable(row.label) + " (dropped)" * ("dropped" in row.flags)
        score, interval = score_text(row.mean) or "null", " to ".join(map(score_text, row.interval or ()))
        seeds = ", ".join(map(str, sorted(row.seeds.seeds))) + " (fresh)" * row.on_fresh_seeds
        yield [str(row.rank or ""), name, score, interval, seeds, f"{row.steps:,}"]


def as_markdown(ranking: Ranking) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)

    header, *body = (f"| {' | '.join(map(plain, row))} |" for row in _for_a_paper(ranking))
    return "\n".join([plain(printable(ranking.task)), "", header, "|--:|---|--:|--:|---|--:|", *body, ""])


def as_latex(ranking: Ranking) -> str:
    escapes, title = str.maketrans(_IN_LATEX), f"% {printable(ranking.task)}"
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in _for_a_paper(ranking))
    return "\n".join([title, r"\begin{tabular}{rlrrlr}", header, r"\hline", *body, r"\end{tabular}", ""])


def write_table(view: FolderView) -> None:
    """Under a lock, so that of two launches that end together the later view is the one that stays."""
    with holding(view.out.table_lock, wait=True):
        table = as_csv(runs(view.read())).encode()
        try:
            view.out.table_output().write(table)
        except UsageError:  # the runs go on, and the next launch is refused
            _warn_once(f"{view.out.table} was edited, so it is left alone. `sweeprun results --csv` is up to date.")
