"""Records as CSV, for pandas and for spreadsheets."""

import csv
import io
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results.record import FIELDS, Result, nested_columns
from sweeprun.results.view import FolderView
from sweeprun.store.locks import holding

_FIRST = ("name", "seed", "status", "eprewmean")
_CURVE_COLUMNS = ("name", "seed", "run_id", "steps", "eprewmean")
_warn_once = cache(logging.getLogger("sweeprun").warning)
COLUMNS = (*_FIRST, *(name for name in FIELDS if name not in (*_FIRST, "curve", "spans", "loads", "stress")))


def _cell(name: str, value: Any) -> Any:
    if name in ("warnings", "flags") and isinstance(value, list):
        value = " ".join(value)
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet would take these for the start of a formula.
    guarded = "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r") else value
    return guarded.encode(errors="backslashreplace").decode()


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, header, row) for row in chain([header], rows))
    return text.getvalue()


def as_csv(records: Sequence[Result]) -> str:
    nested = nested_columns(records)
    rows = (
        [*(getattr(record, name) for name in COLUMNS), *(getattr(record, at).get(key) for at, key in nested.values())]
        for record in records
    )
    return csv_text([*COLUMNS, *nested], rows)


def curve_points(records: Sequence[Result]) -> Iterator[dict[str, Any]]:
    for record in records:
        for point in record.curve:
            yield dict(zip(_CURVE_COLUMNS, (record.name, record.seed, record.run_id, *point), strict=True))


def curves_as_csv(records: Sequence[Result]) -> str:
    return csv_text(_CURVE_COLUMNS, (point.values() for point in curve_points(records)))


def write_table(view: FolderView) -> None:
    """Under a lock, so that of two launches that end together the later view is the one that stays."""
    with holding(view.out.table_lock, wait=True):
        table = as_csv(view.read()).encode()
        try:
            view.out.table_output().write(table)
        except UsageError:  # the runs go on, and the next launch is refused
            _warn_once(f"{view.out.table} was edited, so it is left alone. `sweeprun results --csv` is up to date.")
