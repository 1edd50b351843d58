"""Writing to a terminal, a pipe or nothing at all, with users' text kept as text."""

import contextlib
import errno
import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TextIO

from sweeprun.values import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}


class Stream:
    """stdout or stderr. If its reader has gone, the sweep goes on without it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._panel: Sequence[str] = ()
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

    def write(self, text: str) -> None:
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

    def styled(self, text: str, style: str | None) -> str:
        coloured = style and self.isatty() and not os.environ.get("NO_COLOR")
        return f"\x1b[{_STYLES[style or '']}m{text}\x1b[0m" if coloured else text

    def line(self, text: str = "", style: str | None = None) -> None:
        self.show_panel(self._panel, above=self.styled(printable(text), style) + "\n")

    def show_panel(self, lines: Sequence[str], above: str = "") -> None:
        """These stay at the foot of a terminal, in place of the last ones. It leaves no mode for a kill to strand."""
        erased = "\r\x1b[2K\x1b[1A\x1b[2K" * len(self._panel)
        unwrapped = "".join(f"\x1b[?7l{line}\x1b[?7h\n" for line in lines)
        self._panel = lines
        self.write(erased + above + unwrapped)

    def json_array(self, items: Iterable[Any]) -> None:
        """One item to a line, which keeps it fit for grep."""
        lines = ",\n".join(json.dumps(item, allow_nan=False) for item in items)
        self.write(f"[\n{lines}\n]\n" if lines else "[]\n")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[str]) -> None:
        if lines := aligned(header, rows, left):
            self.write("\n".join([self.styled(lines[0], "bold"), *lines[1:]]) + "\n")

    def fitted(self, text: str, width: int) -> str:
        """As it will be printed, and cut to that many columns."""
        text = printable(text).encode(self.encoding, "backslashreplace").decode(self.encoding)
        if width_of(text) <= width:
            return text
        from rich.cells import set_cell_size

        return set_cell_size(text, max(0, width - 3)) + "..."


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # --help does without it

    return cell_len(text)


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[str], gap: str = "  ") -> list[str]:
    """Columns named in `left` are text; the rest are numbers. A column with nothing in it is left out."""
    columns = []
    for index, title in enumerate(header):
        cells = [title, *(printable(row[index]) for row in rows)]
        if any(cells[1:]):
            width = max(map(width_of, cells))
            spaces = (" " * (width - width_of(cell)) for cell in cells)
            columns.append([c + space if title in left else space + c for c, space in zip(cells, spaces, strict=True)])
    return [gap.join(cells).rstrip() for cells in zip(*columns, strict=True)]


stdout, stderr = Stream("stdout"), Stream("stderr")
