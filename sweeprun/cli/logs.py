"""`sweeprun logs`: a run's log, as text that cannot drive the terminal."""

import codecs
import contextlib
import io
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sweeprun.cli.terminal import stderr, stdout
from sweeprun.machine.logs import SIZE_AFTER_CUT
from sweeprun.results import Result
from sweeprun.results.collection import best_of, find_runs
from sweeprun.results.record import FAILURES
from sweeprun.results.view import FolderView
from sweeprun.store.launch import live_launches
from sweeprun.store.layout import RunFolder
from sweeprun.store.locks import is_locked
from sweeprun.values import printable

_POLL_S, _WAITING_POLL_S = 0.2, 1.0
_OVERLAP = 256
_SKIPPED = b"\n[... the log grew too fast to follow, and a part was dropped ...]\n"


class Tail:
    """Reads each byte of a log once, although the launcher replaces the file to cap its size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: BinaryIO | None = None
        self._last = b""

    def read(self) -> bytes:
        try:
            newest = self.path.open("rb")
        except FileNotFoundError:
            return b""
        old, self._file = self._file, newest
        if old is None:
            return self._rest_of(newest)
        with old:
            now = os.fstat(newest.fileno())
            if os.path.samestat(now, os.fstat(old.fileno())):
                newest.seek(old.tell() if old.tell() <= now.st_size else 0)
                return self._rest_of(newest)
            unread = self._rest_of(old)
        if now.st_size < SIZE_AFTER_CUT:
            return unread + self._rest_of(newest)
        # The new file is the old one cut short. If that has happened twice, it no longer ends as we have read.
        newest.seek(SIZE_AFTER_CUT - len(self._last))
        return unread + _SKIPPED * (newest.read(len(self._last)) != self._last) + self._rest_of(newest)

    def _rest_of(self, file: BinaryIO) -> bytes:
        data = file.read()
        self._last = (self._last + data)[-_OVERLAP:]
        return data

    def close(self) -> None:
        if self._file:
            self._file.close()


def print_log(view: FolderView, name: str, seed: str | None, *, follow: bool) -> None:
    records = view.read()
    runs = find_runs(records, name, seed)
    urgent = (record for statuses in (("running",), FAILURES) for record in runs if record.status in statuses)
    record = next(urgent, None) or best_of(runs, records.criterion)
    if len(runs) > 1:
        stderr.line(f"{record.name}, seed {record.seed} ({record.run_id}). --seed or a run's id picks another.", "dim")
    # A progress bar's carriage returns become lines.
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("backslashreplace"), translate=True)
    is_empty = True
    for data in _chunks(view, record, follow):
        is_empty = is_empty and not data
        stdout.write(_as_text(decoder.decode(data)))
    stdout.write(_as_text(decoder.decode(b"", final=True)))
    if is_empty:
        record = _now(view, record)
        reason = f": {record.reason}" if record.reason else "."
        stderr.line(f"{record.name} has logged nothing. Its status is {record.status}{reason}")


def _as_text(text: str) -> str:
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in text.split("\n"))


def _chunks(view: FolderView, record: Result, follow: bool) -> Iterator[bytes]:
    while record.dir is not None:
        folder = RunFolder(Path(record.dir))
        with contextlib.closing(Tail(folder.log)) as tail:
            # Under halving the run carries on in another folder at each rung.
            while record.dir == str(folder.path):
                running = follow and is_locked(folder.lock)
                if follow and not running:
                    record = _now(view, record)
                    follow = record.status in ("pending", "running") and bool(live_launches(view.out))
                yield tail.read()
                if not follow and record.dir == str(folder.path):
                    return
                time.sleep(_POLL_S if running else _WAITING_POLL_S)


def _now(view: FolderView, record: Result) -> Result:
    same = (r for r in view.read() if (r.name, r.seed, r.settings) == (record.name, record.seed, record.settings))
    return next(same, record)
