"""A row for each robot, as CSV, Markdown or LaTeX."""

import re
from collections.abc import Iterator
from typing import Any

from sweeprun.results.collection import Results
from sweeprun.results.ranking import rank
from sweeprun.results.table import csv_text
from sweeprun.results.variants import Variants
from sweeprun.values import printable, score_text

_WHO = ("task", "rank", "robot", "measure")
COLUMNS = (*_WHO, "mean", "low", "high", "seeds", "which_seeds", "other_seeds", "steps", "flags")
_IN_LATEX = {**{each: f"\\{each}" for each in "&%$#_{}"}, "\\": r"\textbackslash{}", "~": r"\textasciitilde{}"}
_IN_LATEX |= {"^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}


def robot_rows(records: Results) -> Iterator[dict[str, Any]]:
    """`seeds` are those that its mean and its 95% interval are from."""
    for ranking in rank(records, records.criterion):
        variants = Variants((row.name, row.records[0].settings) for row in ranking.robots)
        for row in ranking.robots:
            low, high = row.interval or (None, None)
            others = sorted({record.seed for record in row.records} - set(row.seeds.seeds))
            which = "the final's fresh seeds" if row.on_fresh_seeds else "all that have a score which counts"
            flags = list(dict.fromkeys(flag for record in row.records for flag in record.flags))
            who = ranking.task, row.rank, variants.label(row.name, row.records[0].settings), ranking.measure
            figures = row.mean, low, high, sorted(row.seeds.seeds), which, others, row.steps, flags
            yield dict(zip(COLUMNS, (*who, *figures), strict=True))


def as_csv(records: Results) -> str:
    def cell(value: Any) -> Any:
        return " ".join(map(str, value)) if isinstance(value, list) else value

    return csv_text(COLUMNS, (map(cell, row.values()) for row in robot_rows(records)))


def _tables(records: Results) -> Iterator[tuple[str, list[list[str]]]]:
    tables: dict[str, list[list[str]]] = {}
    for row in robot_rows(records):
        header = ["rank", "robot", row["measure"], "95% interval", "seeds that count", "steps"]
        interval = "" if row["low"] is None else f"{score_text(row['low'])} to {score_text(row['high'])}"
        seeds = ", ".join(map(str, row["seeds"])) + " (fresh)" * row["which_seeds"].endswith("fresh seeds")
        cells = [
            str(row["rank"] or ""),
            row["robot"] + " (dropped)" * ("dropped" in row["flags"]),
            score_text(row["mean"]) or "null",
            interval,
            seeds,
            f"{row['steps']:,}",
        ]
        tables.setdefault(row["task"], [header]).append([printable(cell) for cell in cells])
    yield from ((printable(task), rows) for task, rows in tables.items())


def as_markdown(records: Results) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)

    def table(task: str, rows: list[list[str]]) -> str:
        header, *body = (f"| {' | '.join(map(plain, row))} |" for row in rows)
        return "\n".join([plain(task), "", header, "|--:|---|--:|--:|---|--:|", *body, ""])

    return "\n".join(table(*each) for each in _tables(records))


def as_latex(records: Results) -> str:
    def table(task: str, rows: list[list[str]]) -> str:
        header, *body = (" & ".join(cell.translate(str.maketrans(_IN_LATEX)) for cell in row) + r" \\" for row in rows)
        return "\n".join([f"% {task}", r"\begin{tabular}{rlrrlr}", header, r"\hline", *body, r"\end{tabular}", ""])

    return "\n".join(table(*each) for each in _tables(records))
