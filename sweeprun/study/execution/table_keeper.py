"""Keeping results.csv up to date, for a small share of the launcher's time however large the sweep is."""

import errno
import time
from collections.abc import Callable
from dataclasses import replace

from sweeprun.machine.child import DISK_FULL_ERRORS
from sweeprun.results.table import write_table
from sweeprun.results.view import FolderView
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_state import FINAL, RunState

_EVERY_S = 30.0
_PAUSE_S = 5.0
_SHARE_OF_TIME = 0.002


class TableKeeper:
    def __init__(self, out: OutputFolder, notice: Callable[[str], None]) -> None:
        self._out, self._notice = out, notice
        self._finished: dict[str, RunState] = {}
        self._due, self._is_stale = time.monotonic() + _EVERY_S, False

    def heard(self, run_id: str, state: RunState) -> None:
        if state.cached:
            # More are likely on their way, and a table written before they arrive would read each a second time.
            self._due = max(self._due, time.monotonic() + _PAUSE_S)
        self._is_stale = True
        if state.status in FINAL:
            self._finished[run_id] = replace(state, cached=False) if state.cached else state

    def write_if_due(self) -> None:
        if self._is_stale and (started := time.monotonic()) >= self._due:
            self.write()
            self._due = started + max(_EVERY_S, (time.monotonic() - started) / _SHARE_OF_TIME)

    def write(self) -> None:
        self._is_stale = False
        try:
            write_table(FolderView(self._out, self._finished, warns=False))
        except OSError as error:
            if error.errno not in (*DISK_FULL_ERRORS, errno.ENOENT):
                self._notice(f"{self._out.table} could not be written: {error.strerror}.")
