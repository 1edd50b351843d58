"""A job's output: kept in a file of bounded size, and quoted when the job fails."""

import contextlib
import re
import signal
from pathlib import Path

from sweeprun.store.atomic import write_atomically

MAX_LOG_BYTES = 2**20
_KEPT_AT_EACH_END = MAX_LOG_BYTES // 4
_CUT = b"\n[... the middle of this log was dropped to keep it small ...]\n"
SIZE_AFTER_CUT = 2 * _KEPT_AT_EACH_END + len(_CUT)
_TAIL_BYTES = 8192
_ERROR_LINE = re.compile(r"^[\w.]*(Error|Exception|Exit|Interrupt)\b|^ERROR\b|^Fatal Python error")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class CappedLog:
    """Opens its file for each write: the launcher may have hundreds of these, and few descriptors."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._tail = b""

    def write(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        if self._path is None:
            return
        # A log that cannot be written is no reason to end the run.
        with contextlib.suppress(OSError):
            with self._path.open("ab") as file:
                file.write(data)
                size = file.tell()
            if size > MAX_LOG_BYTES:
                whole = self._path.read_bytes()
                kept = whole[:_KEPT_AT_EACH_END] + _CUT + whole[-_KEPT_AT_EACH_END:]
                write_atomically(self._path, kept, durable=False)

    def describe_exit(self, status: int) -> str:
        words = self._last_words(errors_only=status < 0)
        if status >= 0:
            return f"{words} (exit status {status})" if words else f"exited with status {status}"
        names = {member.value: member.name for member in signal.Signals}
        killed = f"killed by {names.get(-status, f'signal {-status}')}"
        return f"{killed} ({words})" if words else killed

    def _last_words(self, *, errors_only: bool) -> str:
        """From the last line that names an error onwards, or else the last line."""
        text = _ESCAPES.sub("", self._tail.decode(errors="replace"))
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        errors = [index for index, line in enumerate(lines) if _ERROR_LINE.search(line)]
        if errors:
            following = 1 if lines[errors[-1]].startswith("Fatal Python error") else 3
            return " ".join(lines[errors[-1] : errors[-1] + following])[:500]
        return lines[-1][:500] if lines and not errors_only else ""
