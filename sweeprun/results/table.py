"""Records as CSV, for pandas and for spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from sweeprun.results.record import FIELDS, Result
from sweeprun.results.view import FolderView
from sweeprun.store.atomic import write_atomically
from sweeprun.store.locks import try_lock

_FIRST = ("name", "seed", "status", "eprewmean")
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


def as_csv(records: Iterable[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows([_cell(name, getattr(record, name)) for name in COLUMNS] for record in records)
    return text.getvalue()


def write_table(view: FolderView) -> None:
    """Under a lock, so that of two launches that end together the later view is the one that stays."""
    lock = try_lock(view.out.table_lock, wait=True)
    assert lock is not None
    try:
        write_atomically(view.out.table, as_csv(view.read()).encode())
    finally:
        lock.release()
