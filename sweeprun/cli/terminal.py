"""Writing to a terminal, a pipe or nothing at all, with users' text kept as text."""

import contextlib
import errno
import json
import os
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from rich.cells import cell_len

from sweeprun.values import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}


class Stream:
    """stdout or stderr. If its reader has gone, the sweep goes on without it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.failure: OSError | None = None  # of a write that somebody still wanted

    @property
    def _file(self) -> TextIO | None:
        file: TextIO | None = getattr(sys, self._name)
        return file

    @property
    def encoding(self) -> str:
        return getattr(self._file, "encoding", None) or "utf-8"

    def isatty(self) -> bool:
        return self._file is not None and self._file.isatty() and os.environ.get("TERM") != "dumb"

    def write(self, text: str) -> int:
        if self._file is not None:
            try:
                self._file.write(text.encode(self.encoding, "backslashreplace").decode(self.encoding))
                self._file.flush()
            except OSError as error:
                if error.errno not in (errno.EPIPE, errno.EBADF, errno.EIO):
                    self.failure = error
                # Or Python's own last flush would fail, and change the exit status.
                with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), self._file.fileno())
        return len(text)

    def flush(self) -> None:
        pass

    def styled(self, text: str, style: str | None) -> str:
        coloured = style and self.isatty() and not os.environ.get("NO_COLOR")
        return f"\x1b[{_STYLES[style or '']}m{text}\x1b[0m" if coloured else text

    def line(self, text: str = "", style: str | None = None) -> None:
        self.write(self.styled(printable(text), style) + "\n")

    def json_array(self, items: Sequence[Any]) -> None:
        """One item to a line, which keeps it fit for grep."""
        self.write(
            "[\n" + ",\n".join(json.dumps(item, allow_nan=False) for item in items) + "\n]\n" if items else "[]\n"
        )

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], left: set[str]) -> None:
        """Columns named in `left` are text; the rest are numbers. A column with nothing in it is left out."""
        columns = []
        for index, title in enumerate(header):
            cells = [title, *(printable(row[index]) for row in rows)]
            if any(cells[1:]):
                sizes = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
                gaps = (" " * (width - size) for width in [max(sizes)] for size in sizes)
                columns.append([c + gap if title in left else gap + c for c, gap in zip(cells, gaps, strict=True)])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        if lines:
            self.write("\n".join([self.styled(lines[0], "bold"), *lines[1:]]) + "\n")


stdout, stderr = Stream("stdout"), Stream("stderr")
