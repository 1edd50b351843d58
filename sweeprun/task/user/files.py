"""A Python file of the user's, as the launcher sees it: read and frozen, but never run."""

from pathlib import Path

from sweeprun.encoding import to_utf8
from sweeprun.errors import UsageError
from sweeprun.task.user.sources import imports_in


def read_user_file(flag: str, path: str) -> bytes:
    """As UTF-8. It need not parse: whoever runs it says what is wrong, and at which line."""
    try:
        data = to_utf8((file := Path(path).expanduser()).read_bytes())
    except OSError as error:
        raise UsageError(f"{flag}: {path} cannot be read: {error.strerror}.") from None
    for other in imports_in(data, file.parent, [file.parent, Path()]):
        module = other.parent.name if other.stem == "__init__" else other.stem
        raise UsageError(f"{flag}: {path} imports your {module}, but only the one file is kept. Copy that code in.")
    return data
