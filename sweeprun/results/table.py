"""Records as CSV, for pandas and for spreadsheets."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

from sweeprun.results.record import FIELDS, Result, nested_columns
from sweeprun.results.view import FolderView
from sweeprun.store.atomic import write_atomically
from sweeprun.store.locks import try_lock

_FIRST = ("name", "seed", "status", "eprewmean")
_CURVE_COLUMNS = ("name", "seed", "run_id", "steps", "eprewmean")
COLUMNS = (*_FIRST, *(name for name in FIELDS if name not in (*_FIRST, "curve", "spans")))


def _cell(name: str, value: Any) -> Any:
    if name in ("warnings", "flags"):
        value = " ".join(value)
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet would take these for the start of a formula.
    guarded = "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r") else value
    return guarded.encode(errors="backslashreplace").decode()


def as_csv(records: Sequence[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    nested = nested_columns(records)
    writer.writerow([*COLUMNS, *(_cell("", column) for column in nested)])
    for record in records:
        own = (_cell("", getattr(record, table).get(key)) for table, key in nested.values())
        writer.writerow([*(_cell(name, getattr(record, name)) for name in COLUMNS), *own])
    return text.getvalue()


def curve_points(records: Sequence[Result]) -> Iterator[dict[str, Any]]:
    for record in records:
        for point in record.curve:
            yield dict(zip(_CURVE_COLUMNS, (record.name, record.seed, record.run_id, *point), strict=True))


def curves_as_csv(records: Sequence[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_CURVE_COLUMNS)
    writer.writerows([_cell(*item) for item in point.items()] for point in curve_points(records))
    return text.getvalue()


def write_table(view: FolderView) -> None:
    """Under a lock, so that of two launches that end together the later view is the one that stays."""
    lock = try_lock(view.out.table_lock, wait=True)
    assert lock is not None
    try:
        write_atomically(view.out.table, as_csv(view.read()).encode())
    finally:
        lock.release()
