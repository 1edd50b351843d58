"""A temporary folder that goes away however its owner ends."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# It waits for its input to close, which even a kill does. Then it tries twice, since a dying child may still write.
_JANITOR = 'read _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }'


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        quiet = subprocess.DEVNULL
        command = ["sh", "-c", _JANITOR, folder]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as janitor:
            try:
                yield Path(folder)
            finally:
                janitor.kill()
